/* For kernels whose shaders store through shaders/epilogue.glsl, and so can be a chain's head. Such
 * a kernel is given the head's own task. Its output then has a layout but no buffer. */
#ifndef CM_VULKAN_KERNELS_EPILOGUE_H
#define CM_VULKAN_KERNELS_EPILOGUE_H

#include "vulkan/kernels/encode.h"

/* As cm_vk_bind, for a dense stretch of the task's output or of a temporary, in F32 or a half type:
 * the shader finishes its element i at index `*offset` + i. It sets the dispatch's constants from
 * 24 and bindings from 6. */
cm_status cm_vk_bind_epilogue(const cm_vk_job *job, const cm_vk_view *result,
                              cm_vk_dispatch *dispatch, uint32_t words[CM_VK_EPILOGUE_WORDS],
                              int32_t *offset);

/* The longest stretch that it can bind. */
int64_t cm_vk_most_finished(const cm_vk_job *job);

/* ---- For the kernel of chains ---- */

bool cm_vk_takes_epilogue(const cm_request *request);
cm_status cm_vk_record_with_epilogue(const cm_vk_job *job);

#endif
