/* A run of tasks that is recorded once, and replayed. These are cm_provider's `compile`, `launch`
 * and `discard`. A launch is one submission, with the uploads that came before it. */
#ifndef CM_VULKAN_PROGRAM_H
#define CM_VULKAN_PROGRAM_H

#include "vulkan/run.h"

typedef struct cm_vk_program cm_vk_program;

/* NULL on failure. */
cm_vk_program *cm_vk_program_new(cm_vk_device *device, const cm_task tasks[], size_t count);
cm_status cm_vk_launch(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]);
void cm_vk_program_free(cm_vk_device *device, cm_vk_program *program);

/* Notes that the host is waiting, to read those bytes unless `from` is NULL. Once it has done so
 * after each of a program's last launches, the next brings the bytes down in its own submission. */
void cm_vk_note_wait(cm_vk_device *device, const cm_storage *from, size_t offset, size_t bytes);

#endif
