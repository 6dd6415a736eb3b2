#include "vulkan/device.h"

#include <stdlib.h>

enum { SETS_PER_POOL = 64 };

static cm_status add_pool(cm_vk_device *device, cm_vk_descriptors *descriptors) {
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * CM_VK_MOST_BINDINGS},
        {VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, SETS_PER_POOL * CM_VK_MOST_BINDINGS},
    };
    VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = SETS_PER_POOL, .poolSizeCount = CM_COUNT(sizes),
                                       .pPoolSizes = sizes};
    VkDescriptorPool pool;
    CM_TRY(cm_vk_check(device->vk.CreateDescriptorPool(device->handle, &info, NULL, &pool),
                       "make a descriptor pool"));
    if (cm_push(&descriptors->pools, pool)) return CM_OK;
    device->vk.DestroyDescriptorPool(device->handle, pool, NULL);
    return CM_ERROR_MEMORY;
}

static cm_status add_view(cm_vk_device *device, cm_vk_descriptors *descriptors,
                          const VkDescriptorBufferInfo *bytes, VkBufferView *view) {
    VkBufferViewCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                   .buffer = bytes->buffer, .format = VK_FORMAT_R32_UINT,
                                   .offset = bytes->offset, .range = bytes->range};
    CM_TRY(cm_vk_check(device->vk.CreateBufferView(device->handle, &info, NULL, view),
                       "make a buffer view"));
    if (cm_push(&descriptors->views, *view)) return CM_OK;
    device->vk.DestroyBufferView(device->handle, *view, NULL);
    return CM_ERROR_MEMORY;
}

cm_status cm_vk_describe(cm_vk_device *device, cm_vk_descriptors *descriptors,
                         const cm_vk_module *module, const cm_vk_range ranges[],
                         VkDescriptorSet *set) {
    size_t pool = descriptors->sets / SETS_PER_POOL;
    if (pool == descriptors->pools.count) CM_TRY(add_pool(device, descriptors));
    VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                        descriptors->pools.items[pool], 1, &module->set_layout};
    CM_TRY(cm_vk_check(device->vk.AllocateDescriptorSets(device->handle, &info, set),
                       "make a descriptor set"));
    descriptors->sets++;
    VkDescriptorBufferInfo buffers[CM_VK_MOST_BINDINGS];
    VkWriteDescriptorSet writes[CM_VK_MOST_BINDINGS];
    VkBufferView views[CM_VK_MOST_BINDINGS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        if (!ranges[i].size) continue;
        const cm_vk_buffer *buffer = ranges[i].buffer;
        buffers[i] = (VkDescriptorBufferInfo){buffer->handle, buffer->offset + ranges[i].offset,
                                              ranges[i].size};
        if (module->bindings.texels >> i & 1)
            CM_TRY(add_view(device, descriptors, &buffers[i], &views[i]));
        writes[count++] =
            (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = *set,
                                   .dstBinding = i,
                                   .descriptorCount = 1,
                                   .descriptorType = cm_vk_descriptor_type(module->bindings, i),
                                   .pBufferInfo = &buffers[i],
                                   .pTexelBufferView = &views[i]};
    }
    device->vk.UpdateDescriptorSets(device->handle, count, writes, 0, NULL);
    return CM_OK;
}

void cm_vk_descriptors_clear(cm_vk_device *device, cm_vk_descriptors *descriptors) {
    for (size_t i = 0; i * SETS_PER_POOL < descriptors->sets; i++)
        device->vk.ResetDescriptorPool(device->handle, descriptors->pools.items[i], 0);
    for (size_t i = 0; i < descriptors->views.count; i++)
        device->vk.DestroyBufferView(device->handle, descriptors->views.items[i], NULL);
    descriptors->sets = descriptors->views.count = 0;
}

void cm_vk_descriptors_free(cm_vk_device *device, cm_vk_descriptors *descriptors) {
    cm_vk_descriptors_clear(device, descriptors);
    for (size_t i = 0; i < descriptors->pools.count; i++)
        device->vk.DestroyDescriptorPool(device->handle, descriptors->pools.items[i], NULL);
    free(descriptors->pools.items);
    free(descriptors->views.items);
}
