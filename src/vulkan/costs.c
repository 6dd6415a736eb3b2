#include "vulkan/device.h"

#include <stdlib.h>

/* How many bits of a timestamp count. */
static uint32_t valid_bits(const cm_vk_device *device) {
    VkQueueFamilyProperties families[32];
    uint32_t count = CM_COUNT(families);
    device->instance->vk.GetPhysicalDeviceQueueFamilyProperties(device->adapter->handle, &count,
                                                                families);
    return families[device->adapter->queue_family].timestampValidBits;
}

static void stamp(cm_vk_stopwatch *watch, cm_vk_recording *recording) {
    recording->device->vk.CmdWriteTimestamp(recording->handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                            watch->pool, watch->tasks);
    watch->dispatches = recording->dispatches;
    watch->barriers = recording->barriers;
}

cm_status cm_vk_stopwatch_start(cm_vk_stopwatch *watch, cm_vk_recording *recording, size_t tasks) {
    cm_vk_device *device = recording->device;
    *watch = (cm_vk_stopwatch){0};
    if (!valid_bits(device))
        return cm_raise(CM_ERROR_UNSUPPORTED, "this Vulkan device has no timestamps");
    if (!(watch->costs = cm_allocate(tasks + 1, sizeof *watch->costs))) return CM_ERROR_MEMORY;
    VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = (uint32_t)tasks + 1};
    VkQueryPool pool;
    CM_TRY(cm_vk_check(device->vk.CreateQueryPool(device->handle, &info, NULL, &pool),
                       "make timestamps"));
    watch->pool = pool;
    device->vk.CmdResetQueryPool(recording->handle, pool, 0, info.queryCount);
    stamp(watch, recording);
    return CM_OK;
}

void cm_vk_stopwatch_lap(cm_vk_stopwatch *watch, cm_vk_recording *recording) {
    watch->costs[watch->tasks++] = (cm_vk_cost){0, recording->dispatches - watch->dispatches,
                                                recording->barriers - watch->barriers};
    stamp(watch, recording);
}

cm_status cm_vk_stopwatch_read(cm_vk_stopwatch *watch, cm_vk_device *device) {
    uint32_t count = watch->tasks + 1;
    uint64_t *ticks = cm_allocate(count, sizeof *ticks);
    if (!ticks) return CM_ERROR_MEMORY;
    VkResult result = device->vk.GetQueryPoolResults(
        device->handle, watch->pool, 0, count, count * sizeof *ticks, ticks, sizeof *ticks,
        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    uint64_t mask = UINT64_MAX >> (64 - CM_MAX(valid_bits(device), 1));
    double tick = 1e-9 * device->adapter->properties.limits.timestampPeriod;
    for (uint32_t i = 0; i < watch->tasks; i++)
        watch->costs[i].seconds = tick * (double)((ticks[i + 1] - ticks[i]) & mask);
    free(ticks);
    return cm_vk_check(result, "read timestamps");
}

void cm_vk_stopwatch_end(cm_vk_stopwatch *watch, cm_vk_device *device) {
    device->vk.DestroyQueryPool(device->handle, watch->pool, NULL);
    free(watch->costs);
}
