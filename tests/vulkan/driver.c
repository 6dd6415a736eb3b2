#include "vulkan/driver.h"

static driver_quirks quirks;

#define EACH_MAKER(X)                                                                    \
    X(AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)                              \
    X(CreateBuffer, VkBufferCreateInfo, VkBuffer)                                        \
    X(CreateBufferView, VkBufferViewCreateInfo, VkBufferView)                            \
    X(CreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool)                         \
    X(CreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool)                \
    X(CreateDescriptorSetLayout, VkDescriptorSetLayoutCreateInfo, VkDescriptorSetLayout) \
    X(CreateFence, VkFenceCreateInfo, VkFence)                                           \
    X(CreatePipelineCache, VkPipelineCacheCreateInfo, VkPipelineCache)                   \
    X(CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout)                \
    X(CreateQueryPool, VkQueryPoolCreateInfo, VkQueryPool)                               \
    X(CreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule)

#define EACH_OTHER(X)                     \
    X(AllocateCommandBuffers)             \
    X(AllocateDescriptorSets)             \
    X(BeginCommandBuffer)                 \
    X(BindBufferMemory)                   \
    X(CreateComputePipelines)             \
    X(CreateDevice)                       \
    X(CreateInstance)                     \
    X(EndCommandBuffer)                   \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices)           \
    X(GetDeviceProcAddr)                  \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(MapMemory)                          \
    X(QueueSubmit)                        \
    X(ResetFences)

#define DECLARE_MAKER(name, Info, Made) CM_VK_DECLARE(name)
static struct {
    PFN_vkGetInstanceProcAddr look_up;
    EACH_MAKER(DECLARE_MAKER) EACH_OTHER(CM_VK_DECLARE)
} real;

/* ---- Running out of memory ---- */

static bool runs_out(void) {
    return quirks.runs_out && quirks.runs_out();
}

/* Vulkan leaves the result of a failed call undefined, unless it says that it is null. */
#define UNDEFINED(result, Type) memset(result, 0x5a, sizeof(Type))
#define MAY_FAIL(name, parameters, arguments, spoil)              \
    static VKAPI_ATTR VkResult VKAPI_CALL own_##name parameters { \
        if (!runs_out()) return real.name arguments;              \
        spoil;                                                    \
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;                     \
    }
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_MAKER(name, Info, Made)                                                   \
    MAY_FAIL(name, (VkDevice a, const Info *b, const VkAllocationCallbacks *c, Made *d), \
             (a, b, c, d), UNDEFINED(d, Made))
// NOLINTEND(bugprone-macro-parentheses)

EACH_MAKER(DEFINE_MAKER)
MAY_FAIL(AllocateCommandBuffers,
         (VkDevice a, const VkCommandBufferAllocateInfo *b, VkCommandBuffer *c), (a, b, c),
         *c = VK_NULL_HANDLE)
MAY_FAIL(AllocateDescriptorSets,
         (VkDevice a, const VkDescriptorSetAllocateInfo *b, VkDescriptorSet *c), (a, b, c),
         *c = VK_NULL_HANDLE)
MAY_FAIL(BeginCommandBuffer, (VkCommandBuffer a, const VkCommandBufferBeginInfo *b), (a, b), )
MAY_FAIL(BindBufferMemory, (VkDevice a, VkBuffer b, VkDeviceMemory c, VkDeviceSize d),
         (a, b, c, d), )
MAY_FAIL(CreateComputePipelines,
         (VkDevice a, VkPipelineCache b, uint32_t c, const VkComputePipelineCreateInfo *d,
          const VkAllocationCallbacks *e, VkPipeline *f),
         (a, b, c, d, e, f), *f = VK_NULL_HANDLE)
MAY_FAIL(CreateDevice,
         (VkPhysicalDevice a, const VkDeviceCreateInfo *b, const VkAllocationCallbacks *c,
          VkDevice *d),
         (a, b, c, d), UNDEFINED(d, VkDevice))
MAY_FAIL(CreateInstance,
         (const VkInstanceCreateInfo *a, const VkAllocationCallbacks *b, VkInstance *c), (a, b, c),
         UNDEFINED(c, VkInstance))
MAY_FAIL(EndCommandBuffer, (VkCommandBuffer a), (a), )
MAY_FAIL(MapMemory,
         (VkDevice a, VkDeviceMemory b, VkDeviceSize c, VkDeviceSize d, VkMemoryMapFlags e,
          void **f),
         (a, b, c, d, e, f), UNDEFINED(f, void *))
MAY_FAIL(QueueSubmit, (VkQueue a, uint32_t b, const VkSubmitInfo *c, VkFence d), (a, b, c, d), )
MAY_FAIL(ResetFences, (VkDevice a, uint32_t b, const VkFence *c), (a, b, c), )

/* ---- Being another device ---- */

static VKAPI_ATTR VkResult VKAPI_CALL own_EnumerateDeviceExtensionProperties(
    VkPhysicalDevice adapter, const char *layer, uint32_t *count, VkExtensionProperties *all) {
    if (runs_out()) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkResult result = real.EnumerateDeviceExtensionProperties(adapter, layer, count, all);
    for (uint32_t i = 0; all && quirks.hidden_extension && i < *count; i++)
        if (!strcmp(all[i].extensionName, quirks.hidden_extension)) all[i] = all[--*count];
    return result;
}

static VKAPI_ATTR VkResult VKAPI_CALL own_EnumeratePhysicalDevices(VkInstance instance,
                                                                   uint32_t *count,
                                                                   VkPhysicalDevice *all) {
    if (runs_out()) return VK_ERROR_OUT_OF_HOST_MEMORY;
    uint32_t room = *count;
    VkResult result = real.EnumeratePhysicalDevices(instance, count, all);
    if (result || !quirks.has_twin || !all || !*count || *count == room) return result;
    all[*count] = all[*count - 1];
    ++*count;
    return result;
}

static void disguise(VkPhysicalDeviceProperties *properties) {
    if (quirks.is_discrete) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static VKAPI_ATTR void VKAPI_CALL own_GetPhysicalDeviceProperties(VkPhysicalDevice adapter,
                                                                  VkPhysicalDeviceProperties *all) {
    real.GetPhysicalDeviceProperties(adapter, all);
    disguise(all);
}

static VKAPI_ATTR void VKAPI_CALL
own_GetPhysicalDeviceProperties2(VkPhysicalDevice adapter, VkPhysicalDeviceProperties2 *all) {
    real.GetPhysicalDeviceProperties2(adapter, all);
    disguise(&all->properties);
    for (VkBaseOutStructure *more = all->pNext; more && quirks.largest_buffer; more = more->pNext)
        if (more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
            ((VkPhysicalDeviceMaintenance4Properties *)more)->maxBufferSize = quirks.largest_buffer;
}

/* ---- Finding functions ---- */

static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction found);

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL own_GetDeviceProcAddr(VkDevice device,
                                                                      const char *name) {
    return replace(name, real.GetDeviceProcAddr(device, name));
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL look_up(VkInstance instance, const char *name) {
    return replace(name, real.look_up(instance, name));
}

static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction found) {
#define ROW(name) {"vk" #name, &real.name, (PFN_vkVoidFunction)own_##name},
#define MAKER_ROW(name, Info, Made) ROW(name)
    static const struct {
        const char *name;
        void *real;
        PFN_vkVoidFunction own;
    } table[] = {EACH_MAKER(MAKER_ROW) EACH_OTHER(ROW)};
    for (size_t i = 0; found && i < COUNT(table); i++) {
        if (strcmp(table[i].name, name) != 0) continue;
        memcpy(table[i].real, &found, sizeof found);
        return table[i].own;
    }
    return found;
}

static PFN_vkGetInstanceProcAddr interpose(PFN_vkGetInstanceProcAddr loaders) {
    real.look_up = loaders;
    return look_up;
}

void stand_in_for_driver(driver_quirks given) {
    quirks = given;
    cm_vk_hooks.interpose = interpose;
}
