#include "vulkan/features.h"

#include "vulkan/shaders.h"

#include <stdlib.h>
#include <string.h>

/* VK_KHR_cooperative_matrix, which is newer than some distributions' headers. */
#define MATRIX_FEATURES ((VkStructureType)1000506000)
#define MATRIX_PROPERTIES ((VkStructureType)1000506001)
enum { COMPONENT_F16 = 0, COMPONENT_F32 = 1, SCOPE_SUBGROUP = 3 };

struct matrix_features {
    VkStructureType type;
    void *next;
    VkBool32 matrices, robust_access;
};

struct matrix_shape {
    VkStructureType type;
    void *next;
    uint32_t rows, columns, depth, a, b, c, result, saturates, scope;
};

typedef VkResult(VKAPI_PTR *list_shapes)(VkPhysicalDevice, uint32_t *, struct matrix_shape *);

/* Each group's extensions, and the chain of structures that ask for its features. */
static const char *const full_extensions[] = {"VK_KHR_8bit_storage", "VK_EXT_subgroup_size_control",
                                              NULL};
static const char *const matrix_extensions[] = {
    "VK_KHR_cooperative_matrix", "VK_KHR_shader_float16_int8", "VK_KHR_vulkan_memory_model", NULL};
/* A device that has this one must be told that its gaps are understood. */
static const char *const portability_extensions[] = {"VK_KHR_portability_subset", NULL};

struct chain {
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control;
    VkPhysicalDeviceShaderFloat16Int8Features arithmetic;
    VkPhysicalDeviceVulkanMemoryModelFeatures model;
    struct matrix_features matrix;
};

static void *link_chain(struct chain *chain, const cm_vk_features *features) {
    *chain = (struct chain){
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, &chain->storage8, true},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, &chain->control, true},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
         features->matrices ? &chain->arithmetic : NULL, true, true},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, &chain->model, true},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, &chain->matrix, true,
         true},
        {MATRIX_FEATURES, NULL, true},
    };
    return features->full ? chain : NULL;
}

struct extensions {
    VkExtensionProperties *offered;
    uint32_t offered_count, count;
    const char *names[16];
};

static bool offers(const struct extensions *extensions, const char *const names[]) {
    for (; *names; names++) {
        uint32_t i = 0;
        while (i < extensions->offered_count &&
               strcmp(extensions->offered[i].extensionName, *names) != 0)
            i++;
        if (i == extensions->offered_count) return false;
    }
    return true;
}

static void enable(struct extensions *extensions, const char *const names[]) {
    while (*names) extensions->names[extensions->count++] = *names++;
}

/* The largest square tile, of 16 or 8. */
static uint32_t matrix_size(const cm_vk_instance *instance, const cm_vk_adapter *adapter) {
    list_shapes list = (list_shapes)instance->look_up(
        instance->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    struct matrix_shape shapes[128];
    uint32_t count = CM_COUNT(shapes), best = 0;
    for (uint32_t i = 0; i < count; i++) shapes[i] = (struct matrix_shape){MATRIX_PROPERTIES};
    if (!list || list(adapter->handle, &count, shapes) < 0) return 0;
    for (const struct matrix_shape *s = shapes; s < shapes + count; s++)
        if (s->a == COMPONENT_F16 && s->b == COMPONENT_F16 && s->c == COMPONENT_F32 &&
            s->result == COMPONENT_F32 && s->scope == SCOPE_SUBGROUP && s->rows == s->columns &&
            s->rows == s->depth && (s->rows == 8 || s->rows == 16))
            best = CM_MAX(best, s->rows);
    return best;
}

static uint32_t count_processors(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                                 const struct extensions *extensions) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    if (offers(extensions, (const char *[]){"VK_NV_shader_sm_builtins", NULL})) all.pNext = &nvidia;
    if (offers(extensions, (const char *[]){"VK_AMD_shader_core_properties2", NULL}))
        all.pNext = &amd;
    instance->vk.GetPhysicalDeviceProperties2(adapter->handle, &all);
    uint32_t told = nvidia.shaderSMCount + amd.activeComputeUnitCount;
    return told ? told : all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static uint64_t largest_buffer(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                               const struct extensions *extensions) {
    VkPhysicalDeviceMaintenance4Properties buffers = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, .maxBufferSize = UINT64_MAX};
    VkPhysicalDeviceMaintenance3Properties memory = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
        offers(extensions, (const char *[]){"VK_KHR_maintenance4", NULL}) ? &buffers : NULL};
    instance->vk.GetPhysicalDeviceProperties2(
        adapter->handle,
        &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &memory});
    return CM_MIN(memory.maxMemoryAllocationSize, buffers.maxBufferSize);
}

static void narrow(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                   const struct extensions *extensions, cm_vk_features *features) {
    /* Only drivers with the memory model are tested for it, and Metal long had no such fence. */
    features->coherence &=
        offers(extensions, (const char *[]){"VK_KHR_vulkan_memory_model", NULL}) &&
        !offers(extensions, portability_extensions);
    features->full &= offers(extensions, full_extensions);
    features->matrices = CM_VK_HAS_MATRICES && features->full && features->matrices &&
                         offers(extensions, matrix_extensions);
    struct chain has;
    VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     link_chain(&has, features)};
    instance->vk.GetPhysicalDeviceFeatures2(adapter->handle, &all);
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT control = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
    VkPhysicalDeviceSubgroupProperties subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        features->matrices ? &control : NULL};
    instance->vk.GetPhysicalDeviceProperties2(
        adapter->handle,
        &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups});

    VkSubgroupFeatureFlags operations =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
        VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    features->subgroup_size = subgroups.subgroupSize;
    features->full &= has.storage16.storageBuffer16BitAccess &&
                      has.storage8.storageBuffer8BitAccess && has.control.subgroupSizeControl &&
                      has.control.computeFullSubgroups &&
                      subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                      (subgroups.supportedOperations & operations) == operations;
    bool matrices = features->full && features->matrices && has.matrix.matrices &&
                    has.arithmetic.shaderFloat16 && has.model.vulkanMemoryModel &&
                    has.model.vulkanMemoryModelDeviceScope &&
                    control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    features->matrices = matrices ? matrix_size(instance, adapter) : 0;
}

/* Free `extensions->offered` even if this fails. */
static cm_status find(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                      struct extensions *extensions, cm_vk_features *features) {
    PFN_vkEnumerateDeviceExtensionProperties list = instance->vk.EnumerateDeviceExtensionProperties;
    uint32_t *count = &extensions->offered_count;
    CM_TRY(cm_vk_check(list(adapter->handle, NULL, count, NULL), "list extensions"));
    extensions->offered = cm_allocate(*count + 1, sizeof *extensions->offered);
    if (!extensions->offered) return CM_ERROR_MEMORY;
    CM_TRY(cm_vk_check(list(adapter->handle, NULL, count, extensions->offered), "list extensions"));
    narrow(instance, adapter, extensions, features);
    features->processors = count_processors(instance, adapter, extensions);
    features->largest_buffer = largest_buffer(instance, adapter, extensions);
    return CM_OK;
}

cm_status cm_vk_find_features(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                              cm_vk_features *features) {
    struct extensions extensions = {0};
    cm_status status = find(instance, adapter, &extensions, features);
    free(extensions.offered);
    return status;
}

cm_status cm_vk_create_device(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                              VkDeviceCreateInfo info, cm_vk_features *features, VkDevice *device) {
    struct extensions extensions = {0};
    cm_status status = find(instance, adapter, &extensions, features);
    if (!status) {
        if (features->full) enable(&extensions, full_extensions);
        if (features->matrices) enable(&extensions, matrix_extensions);
        if (offers(&extensions, portability_extensions))
            enable(&extensions, portability_extensions);
        struct chain wanted;
        info.pNext = link_chain(&wanted, features);
        info.enabledExtensionCount = extensions.count;
        info.ppEnabledExtensionNames = extensions.names;
        status = cm_vk_check(instance->vk.CreateDevice(adapter->handle, &info, NULL, device),
                             "open a device");
    }
    free(extensions.offered);
    return status;
}
