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

/* Of one task. A command's time runs from the end of the one before it, so that times add up to the
 * whole even where commands overlap. A barrier counts for the command that follows it. */
typedef struct cm_vk_cost {
    double start, seconds;
    size_t dispatches, barriers;
} cm_vk_cost;

/* While a device has one, each program is timed, and its tasks are reported. */
typedef struct cm_vk_observer {
    void (*report)(void *context, const cm_task *task, const cm_vk_cost *cost);
    void *context;
} cm_vk_observer;

/* The timestamps that cm_vk_encode needs for a recording. */
cm_status cm_vk_timestamps_new(const cm_vk_recording *recording, VkQueryPool *timestamps);
/* Once it has run, adds to `costs`, which has one for each of its tasks. */
cm_status cm_vk_add_costs(const cm_vk_recording *recording, VkQueryPool timestamps,
                          cm_vk_cost costs[]);

#endif
