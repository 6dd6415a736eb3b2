#include "vulkan/device.h"

#include <stdlib.h>
#include <string.h>

enum { NVIDIA = 0x10de };

/* Makes whatever an earlier try has not. A failed call leaves its result undefined. */
static VkResult complete_module(cm_vk_device *device, const cm_vk_packed *packed,
                                cm_vk_module *module) {
    cm_vk_module made;
    VkResult result;
    if (!module->handle) {
        cm_vk_code code = cm_vk_unpack(packed);
        if (!code.words) return VK_ERROR_OUT_OF_HOST_MEMORY;
        module->bindings = cm_vk_bindings_of(&code);
        module->uses_subgroups = cm_vk_uses_subgroups(&code);
        VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = code.bytes, .pCode = code.words};
        result = device->vk.CreateShaderModule(device->handle, &info, NULL, &made.handle);
        free(code.words);
        if (result) return result;
        module->handle = made.handle;
    }
    if (!module->set_layout) {
        VkDescriptorSetLayoutBinding bindings[CM_VK_MOST_BINDINGS];
        uint32_t count = 0;
        for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++)
            if (module->bindings.used >> i & 1)
                bindings[count++] = (VkDescriptorSetLayoutBinding){
                    i, cm_vk_descriptor_type(module->bindings, i), 1, VK_SHADER_STAGE_COMPUTE_BIT};
        VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = count, .pBindings = bindings};
        result =
            device->vk.CreateDescriptorSetLayout(device->handle, &info, NULL, &made.set_layout);
        if (result) return result;
        module->set_layout = made.set_layout;
    }
    if (module->layout) return VK_SUCCESS;
    VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0, CM_VK_PARAMETER_BYTES};
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = 1, .pSetLayouts = &module->set_layout,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &parameters};
    result = device->vk.CreatePipelineLayout(device->handle, &info, NULL, &made.layout);
    if (!result) module->layout = made.layout;
    return result;
}

static VkResult create(cm_vk_device *device, cm_vk_pipeline *pipeline) {
    cm_vk_variant variant = pipeline->variant;
    variant.constants[CM_VK_PACKS_TO_NEAREST] = device->adapter->properties.vendorID == NVIDIA;
    cm_vk_module *module = &device->pipelines.modules[variant.shader];
    const cm_vk_builds *builds = &cm_vk_shaders[variant.shader];
    const cm_vk_packed *packed = builds->matrices.data                        ? &builds->matrices
                                 : builds->full.data && device->features.full ? &builds->full
                                                                              : &builds->basic;
    VkResult result = complete_module(device, packed, module);
    if (result) return result;
    VkSpecializationMapEntry entries[CM_VK_MOST_CONSTANTS];
    for (uint32_t i = 0; i < CM_VK_MOST_CONSTANTS; i++)
        entries[i] =
            (VkSpecializationMapEntry){i, i * (uint32_t)sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {CM_VK_MOST_CONSTANTS, entries, sizeof variant.constants,
                                      variant.constants};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_DISPATCH_BASE,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module->handle, .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = module->layout,
    };
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroups = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, NULL,
        device->features.subgroup_size};
    if (builds->matrices.data) {
        info.stage.pNext = &subgroups;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    } else if (module->uses_subgroups) {
        /* Unless asked, Intel's and Apple's drivers run fewer lanes than gl_SubgroupSize says. */
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT |
                           VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT_EXT;
    }
    pipeline->module = module;
    return device->vk.CreateComputePipelines(device->handle, cm_vk_cache_for_adding(device), 1,
                                             &info, NULL, &pipeline->handle);
}

const cm_vk_pipeline *cm_vk_pipeline_for(cm_vk_device *device, const cm_vk_variant *variant) {
    uint64_t hash = cm_hash_bytes(0, variant, sizeof *variant);
    cm_vk_pipeline *first = cm_map_get(&device->pipelines.by_hash, hash);
    for (const cm_vk_pipeline *known = first; known; known = known->alike)
        if (!memcmp(&known->variant, variant, sizeof *variant)) return known;

    cm_vk_pipeline *pipeline = cm_allocate(1, sizeof *pipeline);
    if (!pipeline) return NULL;
    *pipeline =
        (cm_vk_pipeline){.variant = *variant, .alike = first, .older = device->pipelines.newest};
    if (!cm_vk_check(create(device, pipeline), "compile a shader") &&
        cm_map_put(&device->pipelines.by_hash, hash, pipeline)) {
        device->pipelines.newest = pipeline;
        return pipeline;
    }
    device->vk.DestroyPipeline(device->handle, pipeline->handle, NULL);
    free(pipeline);
    return NULL;
}

void cm_vk_pipelines_free(cm_vk_device *device) {
    for (cm_vk_pipeline *pipeline; (pipeline = device->pipelines.newest);) {
        device->pipelines.newest = pipeline->older;
        device->vk.DestroyPipeline(device->handle, pipeline->handle, NULL);
        free(pipeline);
    }
    cm_map_free(&device->pipelines.by_hash);
}
