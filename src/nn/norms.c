/* Layers that normalize. */
#include "nn/module.h"
#include "ops/norm.h"
#include "tensor/tensor.h"

#include <cameo/nn.h>

struct norm {
    cm_norm_options options; /* those that its function takes */
    bool frozen, no_affine, no_bias;
    int64_t groups;
};

static cm_status read_norm(struct norm *norm, const cm_norm_options *given, unsigned taker,
                           const char *type) {
    cm_norm_options options;
    CM_TRY(cm_read_norm_options(&options, given, CM_FOR_NORM_LAYER | taker, type));
    *norm = (struct norm){options, options.frozen, options.no_affine, options.no_bias};
    norm->options.frozen = norm->options.no_affine = norm->options.no_bias = false;
    return CM_OK;
}

/* Its weight starts at one, and its bias at zero. */
static cm_module *with_weights(const char *type, cm_forward_function *forward,
                               const struct norm *norm, cm_shape shape) {
    CM_REQUIRE(cm_check_type(&(cm_type){CM_F32, shape}, type));
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, forward, norm, sizeof *norm);
    if (!norm->no_affine) {
        cm_add_parameter(layer, "weight", cm_ones(shape));
        if (!norm->no_bias) cm_add_parameter(layer, "bias", cm_zeros(shape));
    }
    return cm_scope_return(scope, layer);
}

/* ---- By channel ---- */

static cm_tensor *batch_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_data(self);
    cm_norm_options options = norm->options;
    options.training = !norm->frozen && cm_is_training(self);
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
    struct norm norm;
    CM_REQUIRE(read_norm(&norm, options, CM_FOR_BATCH | CM_FOR_BATCH_LAYER, "BatchNorm"));
    cm_scope scope = cm_scope_begin();
    cm_module *layer = with_weights("BatchNorm", batch_norm, &norm, CM_SHAPE(channels));
    cm_add_buffer(layer, "running_mean", cm_zeros(CM_SHAPE(channels)));
    cm_add_buffer(layer, "running_var", cm_ones(CM_SHAPE(channels)));
    cm_add_buffer(layer, "num_batches_tracked", cm_full(CM_I64, CM_SCALAR_SHAPE, 0));
    return cm_scope_return(scope, layer);
}

static cm_tensor *group_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_data(self);
    return cm_group_norm_with(x[0], norm->groups, cm_optional_member(self, "weight"),
                              cm_optional_member(self, "bias"), &norm->options);
}

cm_module *cm_nn_group_norm_with(int64_t groups, int64_t channels, const cm_norm_options *options) {
    if (groups < 1 || channels % groups)
        return cm_fail(CM_ERROR_ARGUMENT, "GroupNorm: %lld channels do not make %lld groups",
                       (long long)channels, (long long)groups);
    struct norm norm;
    CM_REQUIRE(read_norm(&norm, options, 0, "GroupNorm"));
    norm.groups = groups;
    return with_weights("GroupNorm", group_norm, &norm, CM_SHAPE(channels));
}

/* ---- Over the last axes ---- */

static cm_module *over_last_axes(const char *type, cm_forward_function *forward, int64_t width,
                                 const cm_norm_options *options, bool has_bias) {
    struct norm norm;
    CM_REQUIRE(read_norm(&norm, options, CM_FOR_LAST_AXES, type));
    norm.no_bias |= !has_bias;
    if (width && norm.options.shape.rank)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: give a width or a shape, and not both", type);
    if (!norm.options.shape.rank) norm.options.shape = CM_SHAPE(width);
    return with_weights(type, forward, &norm, norm.options.shape);
}

static cm_tensor *layer_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_data(self);
    return cm_layer_norm_with(x[0], cm_optional_member(self, "weight"),
                              cm_optional_member(self, "bias"), &norm->options);
}

cm_module *cm_nn_layer_norm_with(int64_t width, const cm_norm_options *options) {
    return over_last_axes("LayerNorm", layer_norm, width, options, true);
}

static cm_tensor *rms_norm(cm_module *self, cm_tensor *const x[]) {
    const struct norm *norm = cm_module_data(self);
    return cm_rms_norm_with(x[0], cm_optional_member(self, "weight"), &norm->options);
}

cm_module *cm_nn_rms_norm_with(int64_t width, const cm_norm_options *options) {
    return over_last_axes("RMSNorm", rms_norm, width, options, false);
}
