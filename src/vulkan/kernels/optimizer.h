/* What the optimizer's kernels share. One dispatch reads many gradients, through a few windows:
 * bindings that grow to hold what lies near each other in one buffer. */
#ifndef CM_VULKAN_KERNELS_OPTIMIZER_H
#define CM_VULKAN_KERNELS_OPTIMIZER_H

#include "vulkan/kernels/pieces.h"

/* Finds room for a dense view that is not empty, and returns in which window, or -1. */
int cm_vk_fit_window(const cm_vk_job *job, cm_vk_range windows[], int count,
                     const cm_vk_view *view);

/* Where a view starts in a window that has stopped growing, in units of so many bytes. */
uint32_t cm_vk_place_in(const cm_vk_range *window, const cm_vk_view *view, size_t unit);

cm_status cm_vk_record_update(const cm_vk_job *job);
cm_status cm_vk_record_step_controls(const cm_vk_job *job);

#endif
