/* An open Vulkan device. */
#ifndef CM_VULKAN_DEVICE_H
#define CM_VULKAN_DEVICE_H

#include "base/threads.h"
#include "vulkan/cache.h"
#include "vulkan/costs.h"
#include "vulkan/features.h"
#include "vulkan/pipelines.h"
#include "vulkan/queue.h"
#include "vulkan/switches.h"
#include "vulkan/transfer.h"

#define CM_VK_DEVICE_FUNCTIONS(X)  \
    X(AllocateCommandBuffers)      \
    X(AllocateDescriptorSets)      \
    X(AllocateMemory)              \
    X(BeginCommandBuffer)          \
    X(BindBufferMemory)            \
    X(CmdBindDescriptorSets)       \
    X(CmdBindPipeline)             \
    X(CmdCopyBuffer)               \
    X(CmdDispatch)                 \
    X(CmdDispatchBase)             \
    X(CmdFillBuffer)               \
    X(CmdPipelineBarrier)          \
    X(CmdPushConstants)            \
    X(CmdResetQueryPool)           \
    X(CmdWriteTimestamp)           \
    X(CreateBuffer)                \
    X(CreateBufferView)            \
    X(CreateCommandPool)           \
    X(CreateComputePipelines)      \
    X(CreateDescriptorPool)        \
    X(CreateDescriptorSetLayout)   \
    X(CreateFence)                 \
    X(CreatePipelineCache)         \
    X(CreatePipelineLayout)        \
    X(CreateQueryPool)             \
    X(CreateShaderModule)          \
    X(DestroyBuffer)               \
    X(DestroyBufferView)           \
    X(DestroyCommandPool)          \
    X(DestroyDescriptorPool)       \
    X(DestroyDevice)               \
    X(DestroyFence)                \
    X(DestroyPipeline)             \
    X(DestroyPipelineCache)        \
    X(DestroyQueryPool)            \
    X(DeviceWaitIdle)              \
    X(EndCommandBuffer)            \
    X(FreeCommandBuffers)          \
    X(FreeMemory)                  \
    X(GetBufferMemoryRequirements) \
    X(GetDeviceQueue)              \
    X(GetFenceStatus)              \
    X(GetPipelineCacheData)        \
    X(GetQueryPoolResults)         \
    X(MapMemory)                   \
    X(MergePipelineCaches)         \
    X(QueueSubmit)                 \
    X(ResetCommandBuffer)          \
    X(ResetDescriptorPool)         \
    X(ResetFences)                 \
    X(UpdateDescriptorSets)        \
    X(WaitForFences)

/* Shaders count in 32 bits, and this leaves them room. */
enum { CM_VK_MOST_ELEMENTS = 1 << 30 };

enum { CM_VK_MOST_TICKETS = 16384 };

typedef struct cm_vk_limits {
    size_t binding_range, binding_alignment;
    size_t allocation, memory; /* the bytes in one of the driver's, and in one of ours */
    double work;               /* of one submission, in multiply-adds */
    uint32_t groups[2];
    uint32_t group_size, shared_bytes; /* of a workgroup: at least 128 and 16 KiB */
} cm_vk_limits;

/* Meant to take well under a second on the slowest GPUs of each kind. */
static inline double cm_vk_most_work(bool is_discrete) {
    return is_discrete ? 0x1p38 : 0x1p34;
}

struct cm_vk_device {
    cm_mutex lock;
    const cm_vk_instance *instance;
    const cm_vk_adapter *adapter;
    VkDevice handle;
    struct {
        CM_VK_DEVICE_FUNCTIONS(CM_VK_DECLARE)
    } vk;
    cm_vk_switches switches;
    cm_vk_limits limits;
    cm_vk_features features;
    bool is_gpu;
    /* Whether kernels share work through workgroup memory, as suits a GPU. A software device is
     * faster when each invocation works alone. */
    bool cooperates;
    VkCommandPool command_pool;
    cm_vk_memory memory;
    cm_vk_pipelines pipelines;
    cm_vk_cache cache;
    cm_vk_queue queue;
    cm_vk_fetches fetches;
    struct cm_vk_program *launched; /* if that is the last that was asked of the device */
    cm_vk_failures failures;
    cm_vk_counts counts;
    cm_vk_observer observer;
    cm_vk_buffer *blank;   /* bound where a shader has a buffer that it will not use */
    cm_vk_buffer *tickets; /* see cm_vk_tickets */
    size_t next_ticket;
    cm_vk_device *next;
};

/* It lasts as long as the process, whose exit waits for its work. NULL on failure. */
cm_vk_device *cm_vk_device_open(int index);

/* The error callback may use the device, so it hears of errors only once the lock is let go. */
static inline void cm_vk_lock(cm_vk_device *device) {
    cm_postpone_callback();
    cm_lock(&device->lock);
}

static inline void cm_vk_unlock(cm_vk_device *device) {
    cm_unlock(&device->lock);
    cm_resume_callback();
}

#endif
