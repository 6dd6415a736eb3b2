/* Dispatching a shader that is built on the shared product (shaders/product/frame.glsl). */
#ifndef CM_VULKAN_KERNELS_PRODUCT_H
#define CM_VULKAN_KERNELS_PRODUCT_H

#include "vulkan/kernels/kernels.h"

enum { CM_VK_PRODUCT_WORDS = 11, CM_VK_PRODUCT_CONSTANTS = 12 };

enum { CM_VK_MATRIX, CM_VK_ROW, CM_VK_COLUMN, CM_VK_DEPTH, CM_VK_PRODUCT_AXES };

/* The files in shaders/product that do the arithmetic. TEXELS is DIRECT for a software device. */
typedef enum cm_vk_engine {
    CM_VK_TEXELS,
    CM_VK_DIRECT,
    CM_VK_TILES,
    CM_VK_THIN,
    CM_VK_MATRICES,
    CM_VK_INTEGERS,
    CM_VK_ENGINES
} cm_vk_engine;

#define CM_VK_PRODUCT_SHADERS(name) \
    { name##_TEXELS, name##_DIRECT, name##_TILES, name##_THIN, name##_MATRICES, name##_INTEGERS }

/* One of the three matrices. Index i of an axis moves i / period * outer + i % period * inner
 * through memory, and an element lies at most `slack` past where its indices lead. */
typedef struct cm_vk_factor {
    cm_vk_view view; /* only its type and offset are read */
    struct cm_vk_course {
        int64_t outer, period, inner; /* a period of 0 is 1 */
    } axes[CM_VK_PRODUCT_AXES];
    int64_t slack;
    bool runs_deep; /* its neighbours in memory lie along the depth */
} cm_vk_factor;

typedef struct cm_vk_product {
    cm_vk_shader shaders[CM_VK_ENGINES];
    int64_t sizes[CM_VK_PRODUCT_AXES];
    cm_vk_factor a, b, c;
    cm_vk_view bias;
    cm_vk_view scales; /* of a factor that is Q8 */
    int64_t block;
    /* The shader's own. */
    uint32_t constants[CM_VK_PRODUCT_CONSTANTS];
    int32_t parameters[CM_VK_PRODUCT_WORDS];
} cm_vk_product;

/* A product's second input, which is a stored weight if the job's op says so: this then sets the
 * scales and the block. It sets the bias too. */
cm_vk_view cm_vk_product_weight(const cm_vk_job *job, cm_vk_product *product);

bool cm_vk_takes_product(const cm_request *request);
cm_status cm_vk_record_stored_product(const cm_vk_job *job);
cm_status cm_vk_record_stored_conv(const cm_vk_job *job);

cm_status cm_vk_product_record(const cm_vk_job *job, const cm_vk_product *product);

/* How many of a factor's neighbours along `axis` are always one aligned vector: `most`, or 1. */
int64_t cm_vk_vector_width(const cm_vk_product *product, const cm_vk_factor *factor, int axis,
                           int64_t most);

#endif
