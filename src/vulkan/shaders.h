/* The shaders in shaders/, which the build compiles to SPIR-V. */
#ifndef CM_VULKAN_SHADERS_H
#define CM_VULKAN_SHADERS_H

#include <cameo/base.h>

typedef enum cm_vk_shader {
    CM_VK_ADAMW,
    CM_VK_CONV,
    CM_VK_CONV_TEXELS,
    CM_VK_COPY,
    CM_VK_ELEMENTWISE,
    CM_VK_GATHER,
    CM_VK_LINES,
    CM_VK_MATMUL,
    CM_VK_MATMUL_TEXELS,
    CM_VK_POOL,
    CM_VK_REDUCE,
    CM_VK_SCATTER_ADD,
    CM_VK_SOFTMAX,
    CM_VK_UNIFORM,
    CM_VK_SHADER_COUNT,
} cm_vk_shader;

typedef struct cm_vk_code {
    const uint32_t *words;
    size_t bytes;
    uint32_t bindings;
    uint32_t writes; /* a bit for each binding that is not readonly */
    uint32_t texels; /* and for each that is a texel buffer of F32, and not a storage buffer */
} cm_vk_code;

extern const cm_vk_code cm_vk_shaders[CM_VK_SHADER_COUNT];

#endif
