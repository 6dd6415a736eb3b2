#include "vulkan/device.h"

#include "base/library.h"

#include <stdatomic.h>
#include <stdlib.h>

static cm_vk_device *_Atomic open_devices;

/* A driver that is still at work while the process takes its libraries down can crash it. So the
 * work is waited for, and no more is taken. */
static void stop_at_exit(void) {
    for (cm_vk_device *device = open_devices; device; device = device->next) {
        if (device->instance->process != cm_process_id()) return;
        cm_lock(&device->lock);
        device->vk.DeviceWaitIdle(device->handle);
        cm_vk_cache_close(device);
        device->queue.is_lost = true;
        /* Leak checkers report lavapipe's pipelines even while they are held, and it lets go of
         * destroyed ones only at a submission. */
        cm_vk_pipelines_free(device);
        VkSubmitInfo nothing = {VK_STRUCTURE_TYPE_SUBMIT_INFO};
        device->vk.QueueSubmit(device->queue.handle, 1, &nothing, VK_NULL_HANDLE);
        device->vk.DeviceWaitIdle(device->handle);
        cm_unlock(&device->lock);
    }
}

static cm_vk_limits limits_of(const cm_vk_device *device) {
    const VkPhysicalDeviceProperties *properties = &device->adapter->properties;
    const cm_vk_switches *switches = &device->switches;
    VkPhysicalDeviceLimits limits = properties->limits;
    if (switches->smallest) {
        limits.minStorageBufferOffsetAlignment = CM_VK_ALIGNMENT;
        limits.maxComputeWorkGroupInvocations = 128;
        limits.maxComputeSharedMemorySize = 16384;
    }
    size_t range = CM_MIN(limits.maxStorageBufferRange, (uint32_t)CM_VK_MOST_ELEMENTS);
    /* Shaders read vectors of 16 bytes. */
    size_t alignment = CM_MAX(limits.minStorageBufferOffsetAlignment, 16);
    if (!device->cooperates) { /* its products read texels */
        range = CM_MIN(range, limits.maxTexelBufferElements * sizeof(float));
        alignment = CM_MAX(alignment, limits.minTexelBufferOffsetAlignment);
    }
    size_t allocation = cm_vk_lowered(CM_MIN(device->features.largest_buffer, SIZE_MAX / 2),
                                      switches->most_allocation);
    bool is_discrete = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    double work = switches->most_work ? (double)switches->most_work : cm_vk_most_work(is_discrete);
    return (cm_vk_limits){
        .binding_range = cm_vk_lowered(CM_MIN(range, allocation / 2), switches->most_binding),
        .binding_alignment = alignment,
        .allocation = allocation / CM_VK_ALIGNMENT * CM_VK_ALIGNMENT,
        .work = work,
        .groups = {(uint32_t)cm_vk_lowered(limits.maxComputeWorkGroupCount[0],
                                           switches->most_groups),
                   limits.maxComputeWorkGroupCount[1]},
        .group_size =
            CM_MIN(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
        .shared_bytes = limits.maxComputeSharedMemorySize,
    };
}

static cm_status make_tickets(cm_vk_device *device) {
    size_t bytes = CM_VK_MOST_TICKETS * sizeof(uint32_t);
    CM_TRY(cm_vk_allocate(device, CM_VK_ON_DEVICE, bytes, &device->tickets));
    cm_vk_recording *batch = cm_vk_batch(device);
    if (!batch) return cm_last_status();
    CM_TRY(cm_vk_record_zeros(batch, (cm_vk_range){device->tickets, 0, bytes}));
    return cm_vk_submit(device);
}

static cm_status start(cm_vk_device *device) {
    const cm_vk_instance *instance = device->instance;
    uint32_t family = device->adapter->queue_family;
    CM_TRY(cm_vk_read_switches(&device->switches));
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = family, .queueCount = 1,
                                     .pQueuePriorities = &(float){0.5f}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    device->features = (cm_vk_features){!device->switches.basic, !device->switches.no_matrices,
                                        !device->switches.basic};
    CM_TRY(
        cm_vk_create_device(instance, device->adapter, info, &device->features, &device->handle));
#define LOAD(name) \
    device->vk.name = (PFN_vk##name)instance->vk.GetDeviceProcAddr(device->handle, "vk" #name);
    CM_VK_DEVICE_FUNCTIONS(LOAD)

    device->is_gpu = cm_vk_is_gpu(device->adapter->properties.deviceType);
    device->cooperates = device->is_gpu || device->switches.gpu_kernels;
    device->limits = limits_of(device);
    device->vk.GetDeviceQueue(device->handle, family, 0, &device->queue.handle);
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = family};
    VkCommandPool made; /* a failed call leaves it undefined */
    CM_TRY(cm_vk_check(device->vk.CreateCommandPool(device->handle, &pool, NULL, &made),
                       "make a command pool"));
    device->command_pool = made;
    CM_TRY(cm_vk_memory_start(device));
    CM_TRY(cm_vk_check(cm_vk_buffer_new(device, CM_VK_ON_DEVICE, 0, &device->blank),
                       "allocate memory"));
    return make_tickets(device);
}

static cm_status keep(cm_vk_device *device) {
    /* Handlers run last in, first out, so each driver's own come after this one. */
    if (atexit(stop_at_exit)) return cm_status_of(cm_fail_memory());
    pthread_mutex_init(&device->lock, NULL);
    device->next = open_devices;
    while (!atomic_compare_exchange_weak(&open_devices, &device->next, device)) continue;
    return CM_OK;
}

cm_vk_device *cm_vk_device_open(int index) {
    const cm_vk_instance *instance = cm_vk_instance_get();
    if (!instance) return NULL;
    size_t past = (size_t)index - instance->adapters.count;
    if ((size_t)index >= instance->adapters.count && past < instance->unusable.count) {
        cm_fail(CM_ERROR_DEVICE, "vulkan:%d cannot be used: %s", index,
                instance->unusable.items[past].problem);
        return NULL;
    }
    if ((size_t)index >= instance->adapters.count) {
        cm_fail(CM_ERROR_DEVICE, "there is no vulkan:%d; the last device is vulkan:%zu", index,
                instance->adapters.count - 1);
        return NULL;
    }
    cm_vk_device *device = cm_allocate(1, sizeof *device);
    if (!device) return NULL;
    device->instance = instance;
    device->adapter = &instance->adapters.items[index];
    if (!start(device) && !keep(device)) return device;
    if (device->vk.DestroyDevice) {
        cm_vk_queue_end(device);
        cm_vk_buffer_free(device, device->blank);
        cm_vk_buffer_free(device, device->tickets);
        cm_vk_memory_trim(device);
        device->vk.DestroyCommandPool(device->handle, device->command_pool, NULL);
        device->vk.DestroyDevice(device->handle, NULL);
    }
    free(device);
    return NULL;
}
