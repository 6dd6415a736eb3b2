/* Layers that normalize. */
#include "nn/module.h"
#include "tensor/tensor.h"

#include <cameo/nn.h>

struct norm {
    cm_norm_options options;
    int64_t size; /* the channels, or the width */
    int64_t groups;
};

static struct norm norm_of(const cm_norm_options *given, int64_t size) {
    CM_READ_OPTIONS(cm_norm_options, options, given);
    options.size = CM_OPTIONS_SIZE(cm_norm_options);
    return (struct norm){options, size};
}

/* Its weight starts at one, and its bias at zero. */
static cm_module *with_weights(const char *type, cm_forward_function *forward,
                               const struct norm *norm, cm_shape shape) {
    CM_REQUIRE(cm_check_type(&(cm_type){CM_F32, shape}, type));
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, forward, norm, sizeof *norm);
    if (!norm->options.no_affine) {
        cm_add_parameter(layer, "weight", cm_ones(shape));
        if (!norm->options.no_bias) cm_add_parameter(layer, "bias", cm_zeros(shape));
    }
    return cm_scope_return(scope, layer);
}

/* ---- By channel ---- */

static cm_tensor *batch_norm(cm_module *self, cm_tensor *const x[]) {
    cm_norm_options options = ((const struct norm *)cm_module_settings(self))->options;
    options.training = !options.frozen && cm_is_training(self);
    cm_tensor *y = cm_batch_norm_with(
        x[0], cm_member(self, "running_mean"), cm_member(self, "running_var"),
        cm_optional_member(self, "weight"), cm_optional_member(self, "bias"), &options);
    if (options.training && !cm_status_of(y)) {
        cm_tensor *batches = cm_member(self, "num_batches_tracked");
        cm_assign(batches, cm_add(batches, cm_scalar(1)));
    }
    return y;
}

cm_module *cm_nn_batch_norm_with(int64_t channels, const cm_norm_options *options) {
    struct norm norm = norm_of(options, channels);
    cm_scope scope = cm_scope_begin();
    cm_module *layer = with_weights("BatchNorm", batch_norm, &norm, CM_SHAPE(channels));
    cm_add_buffer(layer, "running_mean", cm_zeros(CM_SHAPE(channels)));
    cm_add_buffer(layer, "running_var", cm_ones(CM_SHAPE(channels)));
    cm_add_buffer(layer, "num_batches_tracked", cm_full(CM_I64, CM_SCALAR_SHAPE, 0));
    return cm_scope_return(scope, layer);
}

static cm_tensor *group_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_settings(self);
    return cm_group_norm_with(x[0], norm->groups, cm_optional_member(self, "weight"),
                              cm_optional_member(self, "bias"), &norm->options);
}

cm_module *cm_nn_group_norm_with(int64_t groups, int64_t channels, const cm_norm_options *options) {
    if (groups < 1 || channels % groups)
        return cm_fail(CM_ERROR_ARGUMENT, "GroupNorm: %lld channels do not make %lld groups",
                       (long long)channels, (long long)groups);
    struct norm norm = norm_of(options, channels);
    norm.groups = groups;
    return with_weights("GroupNorm", group_norm, &norm, CM_SHAPE(channels));
}

/* ---- Over the last axes ---- */

static cm_module *over_last_axes(const char *type, cm_forward_function *forward, struct norm norm) {
    if (norm.size && norm.options.shape.rank)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: give a width or a shape, and not both", type);
    if (!norm.options.shape.rank) norm.options.shape = CM_SHAPE(norm.size);
    return with_weights(type, forward, &norm, norm.options.shape);
}

static cm_tensor *layer_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_settings(self);
    return cm_layer_norm_with(x[0], cm_optional_member(self, "weight"),
                              cm_optional_member(self, "bias"), &norm->options);
}

cm_module *cm_nn_layer_norm_with(int64_t width, const cm_norm_options *options) {
    return over_last_axes("LayerNorm", layer_norm, norm_of(options, width));
}

static cm_tensor *rms_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_settings(self);
    return cm_rms_norm_with(x[0], cm_optional_member(self, "weight"), &norm->options);
}

cm_module *cm_nn_rms_norm_with(int64_t width, const cm_norm_options *options) {
    struct norm norm = norm_of(options, width);
    norm.options.no_bias = true;
    return over_last_axes("RMSNorm", rms_norm, norm);
}
