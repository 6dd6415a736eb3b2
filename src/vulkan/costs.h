/* What work costs: counts of commands and bytes, and the device's own times for each task. */
#ifndef CM_VULKAN_COSTS_H
#define CM_VULKAN_COSTS_H

#include "trace/provider.h"
#include "vulkan/recording.h"

/* Since the device was opened. Commands count when they are submitted, a replay's each time. */
typedef struct cm_vk_counts {
    uint64_t dispatches, barriers, submissions;
    uint64_t recordings; /* of replays */
    uint64_t bytes_up, bytes_down;
} cm_vk_counts;

/* Of one task. Its time runs from the end of the task before it, so times add up to the whole even
 * where tasks overlap. */
typedef struct cm_vk_cost {
    double seconds;
    size_t dispatches, barriers;
} cm_vk_cost;

/* While a device has one, each program is waited for, and its tasks are reported. */
typedef struct cm_vk_observer {
    void (*report)(void *context, const cm_task *task, const cm_vk_cost *cost);
    void *context;
} cm_vk_observer;

/* Timestamps before the first of some tasks, and after each. */
typedef struct cm_vk_stopwatch {
    VkQueryPool pool;
    uint32_t tasks;
    cm_vk_cost *costs;
    size_t dispatches, barriers; /* the recording's, at the last timestamp */
} cm_vk_stopwatch;

/* End it even if this fails. */
cm_status cm_vk_stopwatch_start(cm_vk_stopwatch *watch, cm_vk_recording *recording, size_t tasks);
void cm_vk_stopwatch_lap(cm_vk_stopwatch *watch, cm_vk_recording *recording);
/* Fills in the times, once the recording has run. */
cm_status cm_vk_stopwatch_read(cm_vk_stopwatch *watch, cm_vk_device *device);
void cm_vk_stopwatch_end(cm_vk_stopwatch *watch, cm_vk_device *device);

#endif
