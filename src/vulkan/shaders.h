/* The shaders in shaders/, which the build compiles to SPIR-V as meson.build lists them. */
#ifndef CM_VULKAN_SHADERS_H
#define CM_VULKAN_SHADERS_H

#include "vulkan/shader_names.h"

#include <cameo/base.h>

typedef struct cm_vk_code {
    uint32_t *words;
    size_t bytes;
} cm_vk_code;

/* As pack_shaders.py writes it. The sizes are in bytes: as stored, inflated, and as SPIR-V. */
typedef struct cm_vk_packed {
    const uint8_t *data;
    uint32_t size, encoded_size, code_size;
} cm_vk_packed;

/* Those that a shader lacks are empty. */
typedef struct cm_vk_builds {
    const char *name;
    cm_vk_packed basic, full, matrices;
} cm_vk_builds;

extern const cm_vk_builds cm_vk_shaders[CM_VK_SHADER_COUNT];

/* The caller frees the words, which are NULL when memory has run out. */
cm_vk_code cm_vk_unpack(const cm_vk_packed *packed);

/* A bit for each binding. */
typedef struct cm_vk_bindings {
    uint32_t used;
    uint32_t writes; /* it is not readonly */
    uint32_t texels; /* it is a texel buffer of words, and not a storage buffer */
} cm_vk_bindings;

cm_vk_bindings cm_vk_bindings_of(const cm_vk_code *code);

bool cm_vk_uses_subgroups(const cm_vk_code *code);

#endif
