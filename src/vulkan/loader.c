#include "vulkan/loader.h"

#include "base/library.h"
#include "base/threads.h"
#include "vulkan/pipelines.h"

#include <stdlib.h>
#include <string.h>

#if defined(__APPLE__)
#define LIBRARY "libvulkan.1.dylib"
#else
#define LIBRARY "libvulkan.so.1"
#endif

struct cm_vk_hooks cm_vk_hooks;

cm_status cm_vk_check(VkResult result, const char *action) {
    static const struct {
        VkResult result;
        cm_status status;
        const char *cause;
    } known[] = {
        {VK_ERROR_OUT_OF_HOST_MEMORY, CM_ERROR_MEMORY, "the host is out of memory"},
        {VK_ERROR_OUT_OF_DEVICE_MEMORY, CM_ERROR_MEMORY, "the device is out of memory"},
        {VK_ERROR_DEVICE_LOST, CM_ERROR_DEVICE, "the device was lost"},
        {VK_ERROR_INCOMPATIBLE_DRIVER, CM_ERROR_DEVICE, "no driver is installed"},
        {VK_ERROR_INITIALIZATION_FAILED, CM_ERROR_DEVICE, "no driver could start"},
        {VK_ERROR_LAYER_NOT_PRESENT, CM_ERROR_DEVICE, "a layer is not installed"},
        {VK_ERROR_EXTENSION_NOT_PRESENT, CM_ERROR_DEVICE, "an extension is missing"},
    };
    if (result >= 0) return CM_OK;
    for (size_t i = 0; i < CM_COUNT(known); i++)
        if (known[i].result == result)
            return cm_raise(known[i].status, "Vulkan failed to %s: %s", action, known[i].cause);
    return cm_raise(CM_ERROR_DEVICE, "Vulkan failed to %s: VkResult %d", action, result);
}

cm_status cm_vk_check_process(const cm_vk_instance *instance) {
    if (instance->process == cm_process_id()) return CM_OK;
    return cm_raise(CM_ERROR_DEVICE, "Vulkan cannot be used in a process that was forked after its "
                                     "parent had started it");
}

/* ---- The instance ---- */

#define LOOK_UP(instance, name) ((PFN_vk##name)look_up(instance, "vk" #name))

/* Without it, drivers such as MoltenVK are not listed. */
static bool has_portability(PFN_vkGetInstanceProcAddr look_up) {
    VkExtensionProperties extensions[128];
    uint32_t count = CM_COUNT(extensions);
    if (LOOK_UP(NULL, EnumerateInstanceExtensionProperties)(NULL, &count, extensions) < 0)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(extensions[i].extensionName, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME))
            return true;
    return false;
}

static VKAPI_ATTR VkBool32 VKAPI_CALL pass_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                   VkDebugUtilsMessageTypeFlagsEXT types,
                                                   const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                   void *context) {
    (void)severity, (void)types, (void)context;
    cm_vk_hooks.on_message(data->pMessage);
    return VK_FALSE;
}

static cm_status pass_messages_on(cm_vk_instance *instance, PFN_vkGetInstanceProcAddr look_up) {
    VkDebugUtilsMessengerCreateInfoEXT info = {
        VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = pass_message,
    };
    return cm_vk_check(LOOK_UP(instance->handle, CreateDebugUtilsMessengerEXT)(
                           instance->handle, &info, NULL, &instance->messenger),
                       "listen to the validation layer");
}

static cm_status create(cm_vk_instance *instance, PFN_vkGetInstanceProcAddr look_up) {
    if (!LOOK_UP(NULL, EnumerateInstanceVersion))
        return cm_raise(CM_ERROR_DEVICE, "the Vulkan loader is older than version 1.1");
    const char *extensions[3], *layer = "VK_LAYER_KHRONOS_validation";
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Cameo",
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application, .ppEnabledLayerNames = &layer,
                                 .ppEnabledExtensionNames = extensions};
    if (has_portability(look_up)) {
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
        extensions[info.enabledExtensionCount++] = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    }
    VkValidationFeatureEnableEXT check =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    /* With the driver's own handles, a leak checker can see which of its objects are still held. */
    VkValidationFeatureDisableEXT wrapping = VK_VALIDATION_FEATURE_DISABLE_UNIQUE_HANDLES_EXT;
    VkValidationFeaturesEXT features = {
        VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT, .enabledValidationFeatureCount = 1,
        .pEnabledValidationFeatures = &check, .disabledValidationFeatureCount = 1,
        .pDisabledValidationFeatures = &wrapping};
    if (cm_vk_hooks.on_message) {
        info.pNext = &features;
        info.enabledLayerCount = 1;
        extensions[info.enabledExtensionCount++] = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
        extensions[info.enabledExtensionCount++] = VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME;
    }
    CM_TRY(cm_vk_check(LOOK_UP(NULL, CreateInstance)(&info, NULL, &instance->handle), "start"));
#define LOAD(name) instance->vk.name = LOOK_UP(instance->handle, name);
    CM_VK_INSTANCE_FUNCTIONS(LOAD)
    return CM_OK;
}

/* ---- Its devices ---- */

static const VkPhysicalDeviceType gpu_types[] = {
    VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
};

int cm_vk_preference(VkPhysicalDeviceType type) {
    int place = 0;
    while (place < (int)CM_COUNT(gpu_types) && gpu_types[place] != type) place++;
    return place;
}

bool cm_vk_is_gpu(VkPhysicalDeviceType type) {
    return cm_vk_preference(type) < (int)CM_COUNT(gpu_types);
}

/* Fills in the rest of the adapter, and returns its problem. */
static const char *examine(const cm_vk_instance *instance, cm_vk_adapter *adapter) {
    instance->vk.GetPhysicalDeviceProperties(adapter->handle, &adapter->properties);
    if (adapter->properties.apiVersion < VK_API_VERSION_1_1) return "it lacks Vulkan 1.1";
    if (adapter->properties.limits.maxPerStageDescriptorStorageBuffers < CM_VK_MOST_BINDINGS)
        return "it allows a shader too few storage buffers";
    VkQueueFamilyProperties families[32];
    uint32_t count = CM_COUNT(families);
    instance->vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        adapter->queue_family = i;
        adapter->timestamp_bits = families[i].timestampValidBits;
        return NULL;
    }
    return "it has no compute queue";
}

static cm_status find_adapters(cm_vk_instance *instance) {
    VkPhysicalDevice handles[64];
    uint32_t count = CM_COUNT(handles);
    CM_TRY(cm_vk_check(instance->vk.EnumeratePhysicalDevices(instance->handle, &count, handles),
                       "list its devices"));
    for (int place = 0; place <= (int)CM_COUNT(gpu_types); place++) {
        for (uint32_t i = 0; i < count; i++) {
            cm_vk_adapter adapter = {handles[i]};
            adapter.problem = examine(instance, &adapter);
            if (cm_vk_preference(adapter.properties.deviceType) != place) continue;
            if (adapter.problem ? !cm_push(&instance->unusable, adapter)
                                : !cm_push(&instance->adapters, adapter))
                return CM_ERROR_MEMORY;
        }
    }
    if (instance->adapters.count) return CM_OK;
    if (!count) return cm_raise(CM_ERROR_DEVICE, "no Vulkan driver has a device");
    return cm_raise(CM_ERROR_DEVICE,
                    "no device has Vulkan 1.1, a compute queue and %d storage buffers a shader",
                    CM_VK_MOST_BINDINGS);
}

static cm_status start(cm_vk_instance *instance) {
    PFN_vkGetInstanceProcAddr look_up = (PFN_vkGetInstanceProcAddr)cm_library_function(
        cm_vk_hooks.library ? cm_vk_hooks.library : LIBRARY, "vkGetInstanceProcAddr",
        CM_ERROR_DEVICE);
    if (!look_up) return cm_explain("the Vulkan loader is not installed");
    if (cm_vk_hooks.interpose) look_up = cm_vk_hooks.interpose(look_up);
    instance->look_up = look_up;
    cm_status status = create(instance, look_up);
    if (!status) status = find_adapters(instance);
    if (!status && cm_vk_hooks.on_message) status = pass_messages_on(instance, look_up);
    instance->process = cm_process_id();
    if (!status) return CM_OK;
    if (instance->vk.DestroyInstance) instance->vk.DestroyInstance(instance->handle, NULL);
    free(instance->adapters.items);
    free(instance->unusable.items);
    *instance = (cm_vk_instance){0};
    return status;
}

const cm_vk_instance *cm_vk_instance_get(void) {
    static cm_mutex lock = CM_MUTEX_INIT;
    static cm_vk_instance instance;
    cm_postpone_callback();
    cm_lock(&lock);
    cm_status status = instance.handle ? cm_vk_check_process(&instance) : start(&instance);
    cm_unlock(&lock);
    cm_resume_callback();
    return status ? NULL : &instance;
}
