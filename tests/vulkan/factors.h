/* For the tests of sums and products. Operands are small whole numbers, so results are exact in any
 * order, and in F16 too. */
#ifndef TESTS_VULKAN_FACTORS_H
#define TESTS_VULKAN_FACTORS_H

#include "ops/window.h"
#include "vulkan/harness.h"

static inline cm_tensor *whole(cm_dtype dtype, cm_shape shape) {
    return cm_cast(cm_sub(indices(shape, 5), cm_scalar(2)), dtype);
}

static inline cm_tensor *turned(cm_tensor *x) {
    return cm_transpose(x, -1, -2);
}

/* A convolution, and its gradients for an upstream that is a function of its result. */
static inline cm_tensor *conv_under(cm_tensor *(*upstream)(cm_tensor *y), cm_tensor *x,
                                    cm_tensor *w, cm_tensor *bias, cm_window_options options) {
    options.struct_size = CM_OPTIONS_SIZE(cm_window_options);
    cm_window window = cm_window_from(&options, 0);
    cm_tensor *y = cm_conv_with(x, w, bias, &options), *g = upstream(y);
    window.result = cm_shape_of(x);
    cm_tensor *of_x = CM_APPLY(&cm_op_conv_transpose, &window, g, w);
    window.result = cm_shape_of(w);
    return cm_tuple(y, of_x, CM_APPLY(&cm_op_conv_weight_gradient, &window, x, g));
}

#define conv_all(...) conv_under(cm_sign, __VA_ARGS__)
#define WINDOW(...) ((cm_window_options){.struct_size = 0, __VA_ARGS__})

#endif
