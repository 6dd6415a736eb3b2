#include "vulkan/description.h"

#include <stdio.h>

static uint64_t own_memory(const cm_vk_instance *instance, const cm_vk_adapter *adapter) {
    VkPhysicalDeviceMemoryProperties memory;
    instance->vk.GetPhysicalDeviceMemoryProperties(adapter->handle, &memory);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            largest = CM_MAX(largest, memory.memoryHeaps[i].size);
    return largest;
}

static void name_driver(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                        cm_device_properties *properties) {
    uint32_t version = adapter->properties.apiVersion;
    VkPhysicalDeviceDriverProperties driver = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &driver};
    if (version >= VK_API_VERSION_1_2)
        instance->vk.GetPhysicalDeviceProperties2(adapter->handle, &all);
    snprintf(properties->driver, sizeof properties->driver, "%.100s%s%.100s%sVulkan %u.%u",
             driver.driverName, *driver.driverInfo ? " " : "", driver.driverInfo,
             *driver.driverName ? ", " : "", VK_API_VERSION_MAJOR(version),
             VK_API_VERSION_MINOR(version));
}

static cm_status name_features(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                               cm_device_properties *properties) {
    cm_vk_features features = {true, true};
    CM_TRY(cm_vk_find_features(instance, adapter, &features));
    snprintf(properties->features, sizeof properties->features, "subgroup-size-%u%s%s%s",
             features.subgroup_size, features.full ? " subgroup-operations narrow-storage" : "",
             features.matrices ? " cooperative-matrices" : "",
             adapter->timestamp_bits ? " timestamps" : "");
    return CM_OK;
}

bool cm_vk_describe_device(int index, cm_device_properties *properties) {
    const cm_vk_instance *instance = cm_vk_instance_get();
    size_t place = (size_t)index, usable = instance ? instance->adapters.count : 0;
    if (!instance || place >= usable + instance->unusable.count) return false;
    const cm_vk_adapter *adapter = place < usable ? &instance->adapters.items[place]
                                                  : &instance->unusable.items[place - usable];
    VkPhysicalDeviceType type = adapter->properties.deviceType;
    if (cm_vk_is_gpu(type))
        properties->speed =
            cm_vk_preference(type) ? CM_SPEED_INTEGRATED_GPU : CM_SPEED_DISCRETE_GPU;
    snprintf(properties->hardware, sizeof properties->hardware, "%s",
             adapter->properties.deviceName);
    properties->memory_bytes = own_memory(instance, adapter);
    name_driver(instance, adapter, properties);
    if (!adapter->problem) return !name_features(instance, adapter, properties);
    snprintf(properties->problem, sizeof properties->problem, "%s", adapter->problem);
    return true;
}

cm_device_memory cm_vk_memory_now(const cm_vk_device *device) {
    uint64_t total = device->limits.memory, used = device->memory.pools[CM_VK_ON_DEVICE].bytes;
    return (cm_device_memory){total, used, total - CM_MIN(total, used)};
}
