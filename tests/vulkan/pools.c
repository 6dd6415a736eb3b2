/* Pools and their gradients, in each float type, and in pieces past the binding range. */
#include "ops/window.h"
#include "vulkan/harness.h"

typedef cm_tensor *pool_function(cm_tensor *x, int kernel, const cm_window_options *options);

static cm_tensor *both_ways(pool_function *pool, cm_tensor *x, int kernel,
                            cm_window_options options) {
    options.struct_size = CM_OPTIONS_SIZE(cm_window_options);
    options.exclude_padding &= pool == cm_avg_pool_with;
    x = cm_watch(x);
    cm_tensor *y = pool(x, kernel, &options);
    return cm_tuple(y, cm_gradient(cm_mul(y, cm_detach(y)), x));
}

TEST(pools_agree_in_pieces) {
    static const struct {
        cm_dtype dtype;
        int kernel;
        cm_window_options options;
    } rows[] = {
        {CM_F16, 2, {0}},
        {CM_F32, 7, {.stride = 5, .padding = 2}},
        {CM_F16, 3, {.stride = 2, .padding = 1}},
        {CM_F32, 2, {.stride = 3, .padding = 1, .ceil_mode = true, .exclude_padding = true}},
        {CM_F32, 3, {.strides = {2, 3}, .dilations = {1, 2}, .padding = 2, .ceil_mode = true}},
    };
    cm_device *vulkan = open_vulkan(AS_GPU);
    state_of(vulkan)->limits.binding_range = 1 << 13;
    for (size_t i = 0; i < COUNT(rows); i++) {
        cm_tensor *x = cm_cast(indices(CM_SHAPE(3, 7, 15, 17), 9), rows[i].dtype);
        double tolerance = rows[i].dtype == CM_F16 ? 2e-3 : 1e-6;
        assert_agrees(both_ways(cm_max_pool_with, ON(x), rows[i].kernel, rows[i].options), 0);
        assert_agrees(both_ways(cm_avg_pool_with, ON(x), rows[i].kernel, rows[i].options),
                      tolerance);
    }
}
