/* Running a chain by itself, which is also how single functions, casts and copies run. */
#ifndef CM_VULKAN_KERNELS_CHAIN_H
#define CM_VULKAN_KERNELS_CHAIN_H

#include "vulkan/kernels/encode.h"

/* Adds an input, by way of a dense copy if the chain cannot read it as it is, or only slowly. */
cm_status cm_vk_chain_read(const cm_vk_job *job, cm_vk_chain *chain, cm_vk_view view);

/* In as many dispatches as the binding range makes it take. */
cm_status cm_vk_chain_record(const cm_vk_job *job, const cm_vk_chain *chain);

/* ---- In copy.c ---- */

/* Points the view at a dense temporary with its elements. */
cm_status cm_vk_make_dense(const cm_vk_job *job, cm_vk_view *view);

/* Whether a copy of it would go through tiles, as its neighbours in memory are not those in order.
 */
bool cm_vk_lies_across(const cm_vk_job *job, const cm_layout *layout);

/* Gives layouts of one type and shape the widest unsigned elements, of up to `most_bytes`, that
 * runs of theirs along the last axis make. Returns the bytes, which past 8 no type has. */
size_t cm_vk_coarsen(cm_layout layouts[], int count, size_t most_bytes);

#endif
