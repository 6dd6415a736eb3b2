/* Sorting, for the scatter that sums the terms of each index together. */
#ifndef CM_VULKAN_KERNELS_SORT_H
#define CM_VULKAN_KERNELS_SORT_H

#include "vulkan/kernels/kernels.h"

/* Keys in order, and where in its line each came from. */
typedef struct cm_vk_sorted {
    cm_vk_view keys, positions;
} cm_vk_sorted;

/* Sorts each line of `size` in a vector of I64 indices, which can be bound, into U32 temporaries.
 * A key is the position along an axis of `axis_size`. A bad index fails the run, and is past all.
 */
cm_status cm_vk_sort_indices(const cm_vk_job *job, const cm_vk_view *indices, int64_t size,
                             int64_t axis_size, cm_vk_sorted *sorted);

#endif
