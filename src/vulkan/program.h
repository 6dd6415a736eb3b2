/* Running tasks: one now, or many as a recording that is replayed. These are cm_provider's `run`,
 * `compile`, `launch` and `discard`. */
#ifndef CM_VULKAN_PROGRAM_H
#define CM_VULKAN_PROGRAM_H

#include "vulkan/device.h"

typedef struct cm_vk_program cm_vk_program;

cm_status cm_vk_run(cm_vk_device *device, const cm_task *task, cm_storage *const slots[]);

/* NULL on failure. */
cm_vk_program *cm_vk_program_new(cm_vk_device *device, const cm_task tasks[], size_t count);
cm_status cm_vk_launch(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]);
void cm_vk_program_free(cm_vk_device *device, cm_vk_program *program);

#endif
