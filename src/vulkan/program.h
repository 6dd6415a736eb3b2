/* A run of tasks that is recorded once, and replayed. These are cm_provider's `compile`, `launch`,
 * `time` and `discard`. A launch is one submission, with the uploads that came before it. */
#ifndef CM_VULKAN_PROGRAM_H
#define CM_VULKAN_PROGRAM_H

#include "vulkan/run.h"

typedef struct cm_vk_program cm_vk_program;

/* NULL on failure. */
cm_vk_program *cm_vk_program_new(cm_vk_device *device, const cm_task tasks[], size_t count);
cm_status cm_vk_launch(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]);
cm_status cm_vk_launch_timed(cm_vk_device *device, cm_vk_program *program,
                             cm_storage *const slots[], cm_interval times[]);
void cm_vk_program_free(cm_vk_device *device, cm_vk_program *program);

/* Notes that the host reads those bytes. Once it has read after each of a program's last launches,
 * the next brings the same bytes down in its own submission. */
void cm_vk_note_read(cm_vk_device *device, const cm_storage *from, size_t offset, size_t bytes);

#endif
