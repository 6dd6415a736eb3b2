#include "vulkan/device.h"

#include <stdlib.h>

cm_status cm_vk_timestamps_new(const cm_vk_recording *recording, VkQueryPool *timestamps) {
    const cm_vk_device *device = recording->device;
    if (!device->adapter->timestamp_bits)
        return cm_raise(CM_ERROR_UNSUPPORTED, "this Vulkan device has no timestamps");
    VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = (uint32_t)recording->commands.count + 1};
    VkQueryPool made;
    CM_TRY(cm_vk_check(device->vk.CreateQueryPool(device->handle, &info, NULL, &made),
                       "make timestamps"));
    *timestamps = made;
    return CM_OK;
}

cm_status cm_vk_add_costs(const cm_vk_recording *recording, VkQueryPool timestamps,
                          cm_vk_cost costs[]) {
    const cm_vk_device *device = recording->device;
    const cm_vk_command *commands = recording->commands.items;
    size_t count = recording->commands.count;
    if (!count) return CM_OK;
    uint64_t *ticks = cm_allocate(count + 1, sizeof *ticks);
    if (!ticks) return CM_ERROR_MEMORY;
    VkResult result = device->vk.GetQueryPoolResults(
        device->handle, timestamps, 0, (uint32_t)count + 1, (count + 1) * sizeof *ticks, ticks,
        sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    uint64_t mask = UINT64_MAX >> (64 - device->adapter->timestamp_bits);
    double tick = 1e-9 * device->adapter->properties.limits.timestampPeriod;
    for (size_t i = 0; i < count; i++) {
        cm_vk_cost *cost = &costs[commands[i].task ? commands[i].task - 1 : 0];
        if (cost->seconds == 0) cost->start = tick * (double)((ticks[i] - ticks[0]) & mask);
        cost->seconds += tick * (double)((ticks[i + 1] - ticks[i]) & mask);
        cost->dispatches += commands[i].pipeline != NULL;
        cost->barriers += i && commands[i].wave != commands[i - 1].wave;
    }
    free(ticks);
    return cm_vk_check(result, "read timestamps");
}
