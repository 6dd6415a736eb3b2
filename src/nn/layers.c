#include "nn/module.h"
#include "ops/window.h"

#include <cameo/nn.h>
#include <cameo/random.h>

#include <math.h>
#include <stdio.h>

/* ---- Layers with weights ---- */

static cm_tensor *uniform_within(cm_shape shape, double bound) {
    return cm_sub(cm_mul(cm_rand(shape), cm_scalar(2 * bound)), cm_scalar(bound));
}

/* A weight (out, in...) and perhaps a bias (out), both uniform within 1 / sqrt(fan in). */
static cm_module *with_weights(const char *type, cm_forward_function *forward, const void *settings,
                               size_t settings_size, cm_shape shape, bool bias) {
    CM_REQUIRE(cm_check_type(&(cm_type){CM_F32, shape}, type));
    int64_t fan_in = cm_shape_product(&shape, 1, shape.rank).size;
    double bound = fan_in ? 1 / sqrt((double)fan_in) : 0;
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, forward, settings, settings_size);
    cm_add_parameter(layer, "weight", uniform_within(shape, bound));
    if (bias) cm_add_parameter(layer, "bias", uniform_within(CM_SHAPE(shape.dims[0]), bound));
    return cm_scope_return(scope, layer);
}

static cm_tensor *linear(cm_module *self, cm_tensor *const x[]) {
    return cm_linear(x[0], cm_member(self, "weight"), cm_optional_member(self, "bias"));
}

cm_module *cm_nn_linear_with(int64_t in, int64_t out, const cm_linear_options *given) {
    CM_READ_OPTIONS(cm_linear_options, options, given);
    return with_weights("Linear", linear, NULL, 0, CM_SHAPE(out, in), !options.no_bias);
}

static cm_tensor *conv(cm_module *self, cm_tensor *const x[]) {
    return cm_conv_with(x[0], cm_member(self, "weight"), cm_optional_member(self, "bias"),
                        cm_module_settings(self));
}

cm_module *cm_nn_conv_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                           const cm_window_options *given) {
    static const char *const types[] = {"Conv1d", "Conv2d", "Conv3d"};
    CM_READ_OPTIONS(cm_window_options, options, given);
    if (spatial_axes < 1 || spatial_axes > CM_MAX_SPATIAL)
        return cm_fail(CM_ERROR_ARGUMENT, "a convolution has 1 to 3 spatial axes, not %d",
                       spatial_axes);
    const char *type = types[spatial_axes - 1];
    cm_window window = cm_window_from(&options, kernel);
    if (window.groups < 1 || in % window.groups || out % window.groups)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %lld and %lld channels do not make %d groups", type,
                       (long long)in, (long long)out, options.groups);
    cm_shape shape = CM_SHAPE(out, in / window.groups);
    for (int i = 0; i < spatial_axes; i++) shape.dims[shape.rank++] = cm_fixed(window.kernels[i]);
    return with_weights(type, conv, &options, sizeof options, shape, !options.no_bias);
}

/* ---- Layers without ---- */

struct pool {
    int kernel;
    cm_window_options options;
};

static cm_tensor *max_pool(cm_module *self, cm_tensor *const x[]) {
    const struct pool *pool = cm_module_settings(self);
    return cm_max_pool_with(x[0], pool->kernel, &pool->options);
}

cm_module *cm_nn_max_pool_with(int kernel, const cm_window_options *given) {
    CM_READ_OPTIONS(cm_window_options, options, given);
    return cm_module_new("MaxPool", max_pool, &(struct pool){kernel, options}, sizeof(struct pool));
}

static cm_tensor *dropout(cm_module *self, cm_tensor *const x[]) {
    return cm_dropout(x[0], cm_is_training(self) ? *(const double *)cm_module_settings(self) : 0);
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
PLAIN_LAYER(relu, "ReLU", cm_relu(x[0]))
PLAIN_LAYER(tanh, "Tanh", cm_tanh(x[0]))
PLAIN_LAYER(sigmoid, "Sigmoid", cm_sigmoid(x[0]))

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

cm_module *cm_nn_sequential_of(cm_module *const layers[]) {
    cm_scope scope = cm_scope_begin();
    cm_module *module = cm_module_new("Sequential", sequential, NULL, 0);
    for (size_t i = 0; layers && layers[i]; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        cm_add_child(module, name, layers[i]);
    }
    return cm_scope_return(scope, module);
}
