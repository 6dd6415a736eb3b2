/* The descriptor sets of one recording, which all end together. */
#ifndef CM_VULKAN_DESCRIPTORS_H
#define CM_VULKAN_DESCRIPTORS_H

#include "vulkan/pipelines.h"

typedef struct cm_vk_descriptors {
    CM_VECTOR(VkDescriptorPool) pools;
    size_t sets;
    CM_VECTOR(VkBufferView) views;
} cm_vk_descriptors;

/* `ranges` has one for each binding, which is empty just if the module lacks that binding. */
cm_status cm_vk_describe(cm_vk_device *device, cm_vk_descriptors *descriptors,
                         const cm_vk_module *module, const cm_vk_range ranges[],
                         VkDescriptorSet *set);

/* The first keeps the pools for further sets. */
void cm_vk_descriptors_clear(cm_vk_device *device, cm_vk_descriptors *descriptors);
void cm_vk_descriptors_free(cm_vk_device *device, cm_vk_descriptors *descriptors);

#endif
