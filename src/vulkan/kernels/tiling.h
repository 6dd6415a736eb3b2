/* Choosing how a product's work is shared among workgroups. */
#ifndef CM_VULKAN_KERNELS_TILING_H
#define CM_VULKAN_KERNELS_TILING_H

#include "vulkan/kernels/product.h"

typedef struct cm_vk_tiling {
    cm_vk_engine engine;
    /* A workgroup has `rows` by `columns` results, and reads a `slab` of the depth at a time. */
    uint32_t rows, columns, slab;
    uint32_t own_rows, own_columns; /* an invocation's, or with matrices a subgroup's */
    uint32_t buffers;               /* slabs in workgroup memory */
    /* In nanoseconds: a workgroup's slab on a busy processor and on an idle one, and the rest of
     * its work. */
    float busy, idle, rest;
} cm_vk_tiling;

/* The last has no rows. */
extern const cm_vk_tiling cm_vk_tilings[];

typedef struct cm_vk_sharing {
    cm_vk_tiling tiling; /* as fitted to the device and the product */
    uint32_t threads;
    int64_t a_width, b_width; /* of their reads */
    int64_t slice_depth;
} cm_vk_sharing;

/* False if the tiling is not for this device or this product. */
bool cm_vk_fit_tiling(const cm_vk_device *device, const cm_vk_product *product,
                      const cm_vk_tiling *tiling, int64_t slices, cm_vk_sharing *sharing);

/* The one that is estimated to be quickest. It depends on nothing but the device, types and
 * layouts. */
cm_vk_sharing cm_vk_share_product(const cm_vk_device *device, const cm_vk_product *product);

/* For tests and tuning: a tiling to use wherever it fits, and with how many slices. */
extern struct cm_vk_tiling_hooks {
    const cm_vk_tiling *tiling;
    int64_t slices;
    int64_t uses; /* counts up */
} cm_vk_tiling_hooks;

#endif
