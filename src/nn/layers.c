#include "nn/layers.h"

#include "base/options.h"
#include "nn/module.h"
#include "ops/embedding.h"
#include "ops/window.h"

#include <cameo/nn.h>
#include <cameo/random.h>

#include <math.h>
#include <stdio.h>

/* ---- Layers with weights ---- */

cm_tensor *cm_uniform_within(cm_shape shape, double bound) {
    return cm_sub(cm_mul(cm_rand(shape), cm_scalar(2 * bound)), cm_scalar(bound));
}

/* A weight, and a bias unless its size is negative. Both are uniform within 1 / sqrt(fan in), which
 * counts the weight's axes after the first. */
static cm_module *with_weights(const char *type, cm_forward_function *forward, const void *settings,
                               size_t settings_size, cm_shape shape, int64_t bias_size) {
    CM_REQUIRE(cm_check_type(&(cm_type){CM_F32, shape}, type));
    int64_t fan_in = cm_shape_product(&shape, 1, shape.rank).size;
    double bound = fan_in ? 1 / sqrt((double)fan_in) : 0;
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, forward, settings, settings_size);
    cm_add_parameter(layer, "weight", cm_uniform_within(shape, bound));
    if (bias_size >= 0)
        cm_add_parameter(layer, "bias", cm_uniform_within(CM_SHAPE(bias_size), bound));
    return cm_scope_return(scope, layer);
}

static cm_tensor *linear(cm_module *self, cm_tensor *const x[]) {
    return cm_linear(x[0], cm_member(self, "weight"), cm_optional_member(self, "bias"));
}

cm_module *cm_nn_linear_with(int64_t in, int64_t out, const cm_linear_options *given) {
    CM_READ_OPTIONS(cm_linear_options, options, given, cm_failure());
    return with_weights("Linear", linear, NULL, 0, CM_SHAPE(out, in), options.no_bias ? -1 : out);
}

static cm_tensor *conv(cm_module *self, cm_tensor *const x[]) {
    return cm_conv_with(x[0], cm_member(self, "weight"), cm_optional_member(self, "bias"),
                        cm_module_data(self));
}

static cm_tensor *conv_transpose(cm_module *self, cm_tensor *const x[]) {
    return cm_conv_transpose_with(x[0], cm_member(self, "weight"), cm_optional_member(self, "bias"),
                                  cm_module_data(self));
}

static cm_module *convolution(bool transposed, int spatial_axes, int64_t in, int64_t out,
                              int kernel, const cm_window_options *given) {
    if (spatial_axes < 1 || spatial_axes > CM_MAX_SPATIAL)
        return cm_fail(CM_ERROR_ARGUMENT, "a convolution has 1 to 3 spatial axes, not %d",
                       spatial_axes);
    cm_text type = {0};
    cm_append(&type, "Conv%s%dd", transposed ? "Transpose" : "", spatial_axes);
    unsigned taker = CM_FOR_CONV_LAYER | (transposed ? CM_FOR_TRANSPOSE : CM_FOR_CONV);
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, taker, type.chars));
    cm_window window = cm_window_from(&options, kernel);
    if (window.groups < 1 || in % window.groups || out % window.groups)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %lld and %lld channels do not make %d groups",
                       type.chars, (long long)in, (long long)out, options.groups);
    cm_shape shape =
        transposed ? CM_SHAPE(in, out / window.groups) : CM_SHAPE(out, in / window.groups);
    for (int i = 0; i < spatial_axes; i++) shape.dims[shape.rank++] = cm_fixed(window.kernels[i]);
    int64_t biases = options.no_bias ? -1 : out;
    options.no_bias = false;
    return with_weights(type.chars, transposed ? conv_transpose : conv, &options, sizeof options,
                        shape, biases);
}

cm_module *cm_nn_conv_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                           const cm_window_options *options) {
    return convolution(false, spatial_axes, in, out, kernel, options);
}

cm_module *cm_nn_conv_transpose_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                                     const cm_window_options *options) {
    return convolution(true, spatial_axes, in, out, kernel, options);
}

static cm_tensor *embedding(cm_module *self, cm_tensor *const x[]) {
    return cm_embedding_with(x[0], cm_member(self, "weight"), cm_module_data(self));
}

cm_module *cm_nn_embedding_with(int64_t count, int64_t width, const cm_embedding_options *given) {
    CM_READ_OPTIONS(cm_embedding_options, options, given, cm_failure());
    cm_shape shape = CM_SHAPE(count, width);
    CM_REQUIRE(cm_check_type(&(cm_type){CM_F32, shape}, "Embedding") ||
               cm_resolve_padding_index(&options.padding_index, cm_fixed(count)));
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new("Embedding", embedding, &options, sizeof options);
    cm_tensor *weight = cm_randn(shape);
    if (options.padding_index.is_set) {
        cm_tensor *is_padding = cm_index_equals(cm_arange(count), options.padding_index.value);
        weight = cm_where(cm_unsqueeze(is_padding, 1), cm_scalar(0), weight);
    }
    cm_add_parameter(layer, "weight", weight);
    return cm_scope_return(scope, layer);
}

/* ---- Layers without ---- */

struct pool {
    cm_tensor *(*function)(cm_tensor *x, int kernel, const cm_window_options *options);
    int kernel;
    cm_window_options options;
};

static cm_tensor *pool_forward(cm_module *self, cm_tensor *const x[]) {
    const struct pool *pool = cm_module_data(self);
    return pool->function(x[0], pool->kernel, &pool->options);
}

cm_module *cm_nn_max_pool_with(int kernel, const cm_window_options *given) {
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_MAX_POOL, "MaxPool"));
    struct pool pool = {cm_max_pool_with, kernel, options};
    return cm_module_new("MaxPool", pool_forward, &pool, sizeof pool);
}

cm_module *cm_nn_avg_pool_with(int kernel, const cm_window_options *given) {
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_AVERAGE_POOL, "AvgPool"));
    struct pool pool = {cm_avg_pool_with, kernel, options};
    return cm_module_new("AvgPool", pool_forward, &pool, sizeof pool);
}

static cm_tensor *upsample(cm_module *self, cm_tensor *const x[]) {
    return cm_interpolate_with(x[0], cm_module_data(self));
}

cm_module *cm_nn_upsample_with(const cm_interpolate_options *given) {
    CM_READ_OPTIONS(cm_interpolate_options, options, given, cm_failure());
    return cm_module_new("Upsample", upsample, &options, sizeof options);
}

static cm_tensor *dropout(cm_module *self, cm_tensor *const x[]) {
    return cm_dropout(x[0], cm_is_training(self) ? *(const double *)cm_module_data(self) : 0);
}

cm_module *cm_nn_dropout(double probability) {
    if (!(probability >= 0 && probability <= 1))
        return cm_fail(CM_ERROR_ARGUMENT, "Dropout: %g is not a probability", probability);
    return cm_module_new("Dropout", dropout, &probability, sizeof probability);
}

#define PLAIN_LAYER(name, type, formula)                                      \
    static cm_tensor *name##_forward(cm_module *self, cm_tensor *const x[]) { \
        (void)self;                                                           \
        return formula;                                                       \
    }                                                                         \
    cm_module *cm_nn_##name(void) {                                           \
        return cm_module_new(type, name##_forward, NULL, 0);                  \
    }

PLAIN_LAYER(flatten, "Flatten", cm_flatten(x[0], 1))
PLAIN_LAYER(identity, "Identity", x[0])
PLAIN_LAYER(relu, "ReLU", cm_relu(x[0]))
PLAIN_LAYER(relu6, "ReLU6", cm_relu6(x[0]))
PLAIN_LAYER(selu, "SELU", cm_selu(x[0]))
PLAIN_LAYER(gelu, "GELU", cm_gelu(x[0]))
PLAIN_LAYER(gelu_tanh, "GELU", cm_gelu_tanh(x[0]))
PLAIN_LAYER(silu, "SiLU", cm_silu(x[0]))
PLAIN_LAYER(softplus, "Softplus", cm_softplus(x[0]))
PLAIN_LAYER(mish, "Mish", cm_mish(x[0]))
PLAIN_LAYER(hardsigmoid, "Hardsigmoid", cm_hardsigmoid(x[0]))
PLAIN_LAYER(hardswish, "Hardswish", cm_hardswish(x[0]))
PLAIN_LAYER(tanh, "Tanh", cm_tanh(x[0]))
PLAIN_LAYER(sigmoid, "Sigmoid", cm_sigmoid(x[0]))

/* A layer that is cm_NAME(x, setting). */
#define LAYER_WITH(name, type, setting_type, setting)                            \
    static cm_tensor *name##_forward(cm_module *self, cm_tensor *const x[]) {    \
        return cm_##name(x[0], *(const setting_type *)cm_module_data(self));     \
    }                                                                            \
    cm_module *cm_nn_##name(setting_type setting) {                              \
        return cm_module_new(type, name##_forward, &(setting), sizeof(setting)); \
    }

LAYER_WITH(leaky_relu, "LeakyReLU", double, slope)
LAYER_WITH(elu, "ELU", double, alpha)
LAYER_WITH(softmax, "Softmax", int, axis)
LAYER_WITH(log_softmax, "LogSoftmax", int, axis)
LAYER_WITH(adaptive_avg_pool, "AdaptiveAvgPool", cm_shape, sizes)
LAYER_WITH(adaptive_max_pool, "AdaptiveMaxPool", cm_shape, sizes)

struct unflatten {
    int axis;
    cm_shape sizes;
};

static cm_tensor *unflatten(cm_module *self, cm_tensor *const x[]) {
    const struct unflatten *settings = cm_module_data(self);
    return cm_unflatten(x[0], settings->axis, settings->sizes);
}

cm_module *cm_nn_unflatten(int axis, cm_shape sizes) {
    struct unflatten settings = {axis, sizes};
    return cm_module_new("Unflatten", unflatten, &settings, sizeof settings);
}

/* ---- Sequential ---- */

/* Each result is let go once the next layer has run, so inference holds two at a time. */
static cm_tensor *sequential(cm_module *self, cm_tensor *const inputs[]) {
    cm_tensor *x = cm_retain(inputs[0]);
    cm_module *layer;
    for (size_t i = 0; !cm_status_of(x) && (layer = cm_child_at(self, i)); i++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *y = cm_forward_list(layer, i ? CM_TENSORS(x) : inputs);
        cm_replace(&x, y);
        cm_scope_leave(scope);
    }
    return x ? cm_own(x) : NULL;
}

cm_module *cm_nn_sequential_list(cm_module *const layers[]) {
    cm_scope scope = cm_scope_begin();
    cm_module *module = cm_module_new("Sequential", sequential, NULL, 0);
    for (size_t i = 0; layers && layers[i]; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        cm_add_child(module, name, layers[i]);
    }
    return cm_scope_return(scope, module);
}
