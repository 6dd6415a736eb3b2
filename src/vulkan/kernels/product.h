/* Dispatching a shader that is built on the tiled product (shaders/product.glsl). */
#ifndef CM_VULKAN_KERNELS_PRODUCT_H
#define CM_VULKAN_KERNELS_PRODUCT_H

#include "vulkan/kernels/kernels.h"

enum { CM_VK_PRODUCT_WORDS = 23 };

typedef struct cm_vk_product {
    cm_vk_shader shader, texel_shader; /* the second is for a software device */
    int64_t matrices, rows, columns, depth;
    cm_vk_view c, a, b, bias;
    bool a_runs_deep, b_runs_deep; /* its neighbours in memory lie along the depth */
    /* The shader's own. */
    uint32_t constants[4];
    const void *parameters;
    size_t parameter_bytes;
} cm_vk_product;

#define CM_VK_PRODUCT_PARAMETERS(type)                                                     \
    _Static_assert(sizeof(type) <= CM_VK_PRODUCT_WORDS * sizeof(int32_t), "too many push " \
                                                                          "constants")

cm_status cm_vk_product_record(const cm_vk_job *job, const cm_vk_product *product);

#endif
