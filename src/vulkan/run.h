/* A run: tasks that succeed or fail together, and their commands. */
#ifndef CM_VULKAN_RUN_H
#define CM_VULKAN_RUN_H

#include "vulkan/device.h"

typedef struct cm_vk_run {
    const cm_task *tasks;
    size_t count;
    /* If any of the tasks can fail. */
    cm_vk_buffer *status;
    cm_vk_sites *sites;
} cm_vk_run;

/* Fills in the rest from the tasks. End it even if this fails. */
cm_status cm_vk_run_start(cm_vk_device *device, cm_vk_run *run);
void cm_vk_run_end(cm_vk_device *device, cm_vk_run *run);

cm_status cm_vk_run_record(const cm_vk_run *run, cm_vk_recording *recording,
                           cm_storage *const slots[]);
/* Follows each time that it is queued, to bring its status to this thread. */
cm_status cm_vk_run_report(cm_vk_device *device, const cm_vk_run *run);

/* As cm_provider's `run`. */
cm_status cm_vk_run_task(cm_vk_device *device, const cm_task *task, cm_storage *const slots[]);

/* Runs it and waits. `costs` has one for each task, and starts as zeros. */
cm_status cm_vk_run_timed(cm_vk_device *device, const cm_vk_run *run, cm_storage *const slots[],
                          cm_vk_cost costs[]);

#endif
