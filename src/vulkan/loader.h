/* The Vulkan loader, which is opened at run time, and the devices that it finds. */
#ifndef CM_VULKAN_LOADER_H
#define CM_VULKAN_LOADER_H

#include "base/error.h"
#include "base/memory.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define CM_VK_INSTANCE_FUNCTIONS(X)       \
    X(CreateDevice)                       \
    X(DestroyInstance)                    \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices)           \
    X(GetDeviceProcAddr)                  \
    X(GetPhysicalDeviceFeatures2)         \
    X(GetPhysicalDeviceMemoryProperties)  \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define CM_VK_DECLARE(name) PFN_vk##name name;

typedef struct cm_vk_adapter {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    uint32_t queue_family, timestamp_bits;
    const char *problem; /* why it cannot run the shaders, or NULL */
} cm_vk_adapter;

/* It lasts as long as the process. */
typedef struct cm_vk_instance {
    VkInstance handle;
    PFN_vkGetInstanceProcAddr look_up;
    struct {
        CM_VK_INSTANCE_FUNCTIONS(CM_VK_DECLARE)
    } vk;
    CM_VECTOR(cm_vk_adapter) adapters; /* those that can run the shaders, best first; never empty */
    CM_VECTOR(cm_vk_adapter) unusable;
    VkDebugUtilsMessengerEXT messenger; /* for cm_vk_hooks */
    int64_t process;
} cm_vk_instance;

/* Made at the first call that succeeds. NULL on failure. */
const cm_vk_instance *cm_vk_instance_get(void);

/* Fails in a child that was forked after the instance was made: the driver would hang there. */
cm_status cm_vk_check_process(const cm_vk_instance *instance);

/* Discrete, integrated, virtual, then the rest. Lower is better. */
int cm_vk_preference(VkPhysicalDeviceType type);
bool cm_vk_is_gpu(VkPhysicalDeviceType type);

/* Raises an error for a negative result: "Vulkan failed to ACTION: cause". */
cm_status cm_vk_check(VkResult result, const char *action);

/* For tests, to set before the instance is made. */
extern struct cm_vk_hooks {
    const char *library; /* in place of the system's loader */
    /* Is given the loader's way to find functions, and returns the one to use. */
    PFN_vkGetInstanceProcAddr (*interpose)(PFN_vkGetInstanceProcAddr look_up);
    /* Turns on the validation layer, with synchronization validation, and gets its warnings and
     * errors, on any thread. */
    void (*on_message)(const char *message);
} cm_vk_hooks;

#endif
