/* Failures that shaders find. A run that can fail has a status on the device, which starts as
 * zeros; the first shader to meet a bad index fills it in, and those that commit look at it. After
 * the run it is copied out as a report, which the thread that gave the work gets when it waits. */
#ifndef CM_VULKAN_FAILURES_H
#define CM_VULKAN_FAILURES_H

#include "trace/provider.h"
#include "vulkan/recording.h"

/* As in shaders/failure.glsl. */
typedef struct cm_vk_status {
    uint32_t task; /* counting from 1 */
    int32_t size;
    int64_t index;
} cm_vk_status;

static inline cm_vk_range cm_vk_status_range(cm_vk_buffer *status) {
    return (cm_vk_range){status, 0, status ? sizeof(cm_vk_status) : 0};
}

/* What a message needs to know of a run's tasks, which may be gone by then. It is an object. */
typedef struct cm_vk_sites cm_vk_sites;

/* For the caller to release; NULL on failure. */
cm_vk_sites *cm_vk_sites_new(const cm_task tasks[], size_t count);

typedef struct cm_vk_failures {
    struct cm_vk_report *awaited; /* oldest first */
    struct cm_vk_report *failed;  /* the first of each thread that has not been told */
} cm_vk_failures;

/* Adds the copy of `status` to the open batch, whose recording is given. */
cm_status cm_vk_request_report(cm_vk_recording *batch, cm_vk_buffer *status, cm_vk_sites *sites);

/* Reads the reports that have arrived. */
void cm_vk_failures_collect(cm_vk_device *device);

/* Raises this thread's failure, if it has one, and forgets it. */
cm_status cm_vk_raise_failure(cm_vk_device *device);

#endif
