/* The optional features that kernels use, and opening a device with them. */
#ifndef CM_VULKAN_FEATURES_H
#define CM_VULKAN_FEATURES_H

#include "vulkan/loader.h"

typedef struct cm_vk_features {
    /* What a shader's FULL build may use: 8- and 16-bit storage buffers, and the basic, vote,
     * arithmetic, ballot and shuffle subgroup operations, in whole subgroups. */
    bool full;
    /* With it, cooperative matrices of F16 that sum in F32, in tiles of this size each way; or 0.
     * Their shaders have F16 arithmetic, and whole subgroups of exactly `subgroup_size`. */
    uint32_t matrices;
    /* A workgroup can read what another of the same dispatch has written to coherent memory. */
    bool coherence;
    uint32_t subgroup_size;
    uint64_t largest_buffer; /* in bytes, with one allocation behind it */
    /* Multiprocessors or compute units, which it takes that many workgroups to fill. Where the
     * driver does not say, it is a guess by the device's type. */
    uint32_t processors;
} cm_vk_features;

/* Keeps those of `full`, `matrices` and `coherence` that are set and that the adapter has. */
cm_status cm_vk_find_features(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                              cm_vk_features *features);

/* Does that, and makes the device that `info` describes, with the extensions that they need. */
cm_status cm_vk_create_device(const cm_vk_instance *instance, const cm_vk_adapter *adapter,
                              VkDeviceCreateInfo info, cm_vk_features *features, VkDevice *device);

#endif
