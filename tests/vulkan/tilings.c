/* Every tiling of the products, against the CPU. */
#include "vulkan/factors.h"
#include "vulkan/kernels/tiling.h"

#include <stdlib.h>

enum { SLICED = 1, NO_VECTORS = 2, ALL_TURNED = 4, WAYS = 8 };

/* Its sizes are past a tile's each way. */
static void check_matrices(cm_device *vulkan, cm_dtype dtype, int way) {
    const int odd = way & NO_VECTORS ? 1 : 0, rows = 136 + odd, depth = 200 + odd,
              columns = 264 + odd;
    cm_tensor *x = whole(dtype, CM_SHAPE(rows, depth)), *w = whole(dtype, CM_SHAPE(columns, depth));
    cm_tensor *bias = whole(dtype, CM_SHAPE(columns)), *g = whole(dtype, CM_SHAPE(rows, columns));
    if (way & ALL_TURNED)
        assert_agrees(cm_matmul(turned(ON(g)), ON(x)), 0);
    else
        assert_agrees(cm_linear(ON(x), ON(w), ON(bias)), 0);
}

static void check_convolutions(cm_device *vulkan, cm_dtype dtype) {
    cm_tensor *x = whole(dtype, CM_SHAPE(3, 16, 9, 8)), *w = whole(dtype, CM_SHAPE(38, 8, 3, 2));
    cm_tensor *bias = whole(dtype, CM_SHAPE(38));
    assert_agrees(
        conv_all(ON(x), ON(w), ON(bias), WINDOW(.groups = 2, .padding = 1, .strides = {2, 1})), 0);
}

/* A GPU has time for every way of every tiling. Software compiles slowly, so there an engine's
 * tilings share the ways, and the first does the convolutions. */
static void check_engine(cm_device *vulkan, cm_vk_engine engine, cm_dtype dtype) {
    bool is_gpu = state_of(vulkan)->is_gpu;
    const cm_vk_tiling *first = cm_vk_tilings;
    while (first->engine != engine) first++;
    int count = 0;
    while (first[count].rows && first[count].engine == engine) count++;
    const int shared_ways[] = {0, SLICED | ALL_TURNED, NO_VECTORS | ALL_TURNED,
                               SLICED | NO_VECTORS};
    for (int i = 0; i < (is_gpu ? count * WAYS : CM_MAX(count, 4)); i++) {
        int way = is_gpu ? i / count : shared_ways[i % 4];
        const cm_vk_tiling *tiling = &first[i % count];
        cm_vk_tiling_hooks = (struct cm_vk_tiling_hooks){tiling, way & SLICED ? 3 : 1};
        check_matrices(vulkan, dtype, way);
        if (is_gpu ? way <= SLICED : !i) check_convolutions(vulkan, dtype);
        /* Only the largest may be over the device's limits. */
        ck_assert(cm_vk_tiling_hooks.uses || tiling->rows * tiling->columns >= 128 * 128);
    }
}

/* In place of an engine that this run is not for, F16 goes wherever it is sent. */
TEST_EACH(every_tiling_is_right, 4) {
    const cm_vk_engine engines[] = {CM_VK_DIRECT, CM_VK_TILES, CM_VK_THIN, CM_VK_MATRICES};
    cm_device *vulkan = open_vulkan(AS_GPU);
    if (engines[_i] != CM_VK_MATRICES && !getenv("CAMEO_TEST_MATRICES"))
        check_engine(vulkan, engines[_i], CM_F32);
    else if (engines[_i] == CM_VK_MATRICES && state_of(vulkan)->features.matrices)
        check_engine(vulkan, CM_VK_MATRICES, CM_F16);
    else
        check_matrices(vulkan, CM_F16, _i * 2);
}
