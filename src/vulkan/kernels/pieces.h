/* For kernels that cut their operands into pieces, or read them in whole vectors. */
#ifndef CM_VULKAN_KERNELS_PIECES_H
#define CM_VULKAN_KERNELS_PIECES_H

#include "vulkan/kernels/kernels.h"

/* `count` places along an axis, from `first`. */
cm_vk_view cm_vk_narrow(cm_vk_view view, int axis, int64_t first, int64_t count);

/* The length of the stretches in which an axis can be bound, with room left for the other axes. */
int64_t cm_vk_longest_stretch(const cm_vk_job *job, const cm_layout *layout, int axis);

/* The most elements of F32, or of halves, that can be bound, such that the next start as aligned.
 */
int64_t cm_vk_longest_piece(const cm_vk_job *job);

/* A dense input as a vector that starts on a multiple of `alignment` bytes: a copy, if need be. */
cm_status cm_vk_aligned_input(const cm_vk_job *job, int index, size_t alignment, cm_vk_view *view);

/* The same elements as (the axes before, the axis, the axes after). False if they do not merge. */
bool cm_vk_around_axis(const cm_vk_view *view, int axis, cm_vk_view *merged);

/* A temporary with the sizes of such a view, in which each line of the middle axis is dense. */
cm_status cm_vk_temporary_lines(const cm_vk_job *job, const cm_vk_view *like, cm_vk_view *lines);

#endif
