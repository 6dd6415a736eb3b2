/* A pipeline is a shader with values for its specialization constants. Each is made on first use,
 * and kept. */
#ifndef CM_VULKAN_PIPELINES_H
#define CM_VULKAN_PIPELINES_H

#include "base/map.h"
#include "vulkan/memory.h"
#include "vulkan/shaders.h"

/* Every device has room for this many bytes of push constants. */
enum { CM_VK_MOST_BINDINGS = 24, CM_VK_MOST_CONSTANTS = 82, CM_VK_PARAMETER_BYTES = 128 };

/* The constant of shaders/halves.glsl, which every pipeline is given. */
enum { CM_VK_PACKS_TO_NEAREST = 26 };

typedef struct cm_vk_variant {
    cm_vk_shader shader;
    uint32_t constants[CM_VK_MOST_CONSTANTS]; /* by constant_id */
} cm_vk_variant;

static inline VkDescriptorType cm_vk_descriptor_type(cm_vk_bindings bindings, uint32_t binding) {
    return bindings.texels >> binding & 1 ? VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER
                                          : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

/* What a shader's variants share. */
typedef struct cm_vk_module {
    VkShaderModule handle;
    cm_vk_bindings bindings;
    bool uses_subgroups;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
} cm_vk_module;

typedef struct cm_vk_pipeline {
    VkPipeline handle;
    const cm_vk_module *module;
    cm_vk_variant variant;
    struct cm_vk_pipeline *alike,
        *older; /* the last made before it: with the same hash, and at all */
} cm_vk_pipeline;

typedef struct cm_vk_pipelines {
    cm_vk_module modules[CM_VK_SHADER_COUNT];
    cm_map by_hash;
    cm_vk_pipeline *newest;
} cm_vk_pipelines;

/* NULL on failure. */
const cm_vk_pipeline *cm_vk_pipeline_for(cm_vk_device *device, const cm_vk_variant *variant);

/* For a device that will run nothing more. */
void cm_vk_pipelines_free(cm_vk_device *device);

#endif
