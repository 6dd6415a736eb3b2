/* Normalizations. */
#include "onnx/import/common.h"
#include "onnx/import/module.h"
#include "onnx/import/run.h"
#include "onnx/tensor.h"
#include "ops/assemble.h"
#include "ops/norm.h"

static cm_norm_attributes norm_of(const cm_onnx_node *node, int axis) {
    return (cm_norm_attributes){cm_float_attribute(node, "epsilon", 1e-5f), axis,
                                cm_integer_attribute(node, "num_groups", 0)};
}

/* ---- By channel ---- */

enum { X, SCALE, SHIFT, MEAN, VARIANCE, BATCH_NORM_INPUTS };

static bool is_training(const cm_onnx_node *node) {
    if (node->opset < 7) return !cm_integer_attribute(node, "is_test", 0);
    if (node->opset >= 14) return cm_integer_attribute(node, "training_mode", 0);
    for (size_t i = 1; i < node->proto->n_output; i++)
        if (cm_wants_output(node, i)) return true;
    return false;
}

/* Gives y, the running mean and variance, and those of the batch. */
static cm_tensor *norm_by_batch(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = cm_rank(x[X]);
    cm_axes others = {rank - 1, {0, 2, 3, 4, 5, 6, 7}};
    cm_tensor *wide = cm_cast(x[X], cm_working_float(cm_dtype_of(x[X])));
    cm_tensor *own[] = {cm_mean(wide, .axes = others),
                        cm_var(wide, .axes = others, .biased = true)};
    cm_tensor *results[6] = {cm_normalize(&cm_op_batch_norm, norm_of(node, 0),
                                          CM_TENSORS(x[X], x[SCALE], x[SHIFT], own[0], own[1]))};
    double momentum = cm_float_attribute(node, "momentum", 0.9f);
    for (int i = 0; i < 2; i++) {
        cm_tensor *running = cm_shaped(x[MEAN + i], cm_shape_of(own[i]), i ? "var" : "mean");
        cm_tensor *kept = cm_mul(cm_cast(running, cm_dtype_of(wide)), cm_scalar(momentum));
        results[1 + i] =
            cm_cast(cm_add(kept, cm_mul(own[i], cm_scalar(1 - momentum))), cm_dtype_of(running));
        results[3 + i] = cm_cast(own[i], cm_dtype_of(running));
    }
    return cm_tuple_list(results);
}

/* Whether the module's mode decides, which it cannot where the file uses the batch's statistics. */
static bool follows_module(const cm_onnx_node *node) {
    if (!cm_options_of_node(node)->train_batch_norm) return false;
    for (size_t i = 1; i < node->proto->n_output; i++)
        if (cm_wants_output(node, i) &&
            node->program->uses[cm_place_of(node->program, node->proto->output[i])].end)
            return false;
    return true;
}

/* As the layer that the node was exported from: the running variance is the unbiased one. The
 * outputs after y are not used. */
static cm_tensor *norm_as_layer(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_module *module = node->frame->module;
    bool training = cm_is_training(module);
    double share = 1 - cm_float_attribute(node, "momentum", 0.9f);
    cm_tensor *running[2] = {NULL};
    for (int i = 0; i < 2 && share != 0; i++) {
        size_t place = cm_initializer_behind(node->program, node->proto->input[MEAN + i], NULL);
        running[i] = cm_member(module, node->program->model->values.list.items[place].name);
    }
    cm_tensor *y =
        training ? cm_batch_norm(x[X], running[0], running[1], x[SCALE], x[SHIFT], .training = true,
                                 .momentum = share, .epsilon = norm_of(node, 0).epsilon)
                 : cm_normalize(&cm_op_batch_norm, norm_of(node, 0), x);
    return cm_tuple(y, x[MEAN], x[VARIANCE], x[MEAN], x[VARIANCE]);
}

/* Statistics that are not spatial are for each element of a sample, which so becomes a channel. */
static cm_tensor *batch_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *flat[BATCH_NORM_INPUTS + 1] = {NULL};
    bool each = !cm_integer_attribute(node, "spatial", 1) && x[SCALE]->type.shape.rank > 1;
    for (int i = 0; i < BATCH_NORM_INPUTS; i++) flat[i] = each ? cm_flatten(x[i], !i) : x[i];
    if (x[X]->type.shape.rank == 1) flat[X] = cm_unsqueeze(x[X], 1);
    CM_REQUIRE(cm_scope_status() || cm_status_of(cm_slice(flat[X], 1, 0, CM_END)));
    cm_tensor *all = follows_module(node) ? norm_as_layer(node, flat)
                     : is_training(node)  ? norm_by_batch(node, flat)
                                          : cm_normalize(&cm_op_batch_norm, norm_of(node, 0), flat);
    cm_tensor *results[BATCH_NORM_INPUTS + 1] = {cm_reshape(cm_at(all, 0), x[X]->type.shape)};
    for (int i = 1; i < cm_tuple_size(all); i++)
        results[i] = cm_reshape(cm_at(all, i), x[MEAN]->type.shape);
    return cm_tuple_list(results);
}

/* ---- With a type for the statistics, which are never less precise than F32 ---- */

static cm_tensor *stashed(const cm_onnx_node *node, cm_tensor *x, cm_dtype *stash) {
    CM_REQUIRE(cm_require_dtype(cm_integer_attribute(node, "stash_type", CM_F32), stash));
    if (!cm_dtype_is_float(*stash)) return cm_fail(CM_ERROR_FORMAT, "'stash_type' must be a float");
    return *stash == CM_F64 ? cm_cast(x, CM_F64) : x;
}

/* Without "num_groups", each channel is a group. Before opset 21 a group has one weight. */
static cm_tensor *group_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype stash;
    int64_t groups = 0;
    CM_REQUIRE(cm_read_integers(node, "num_groups", 1, 1, &groups));
    cm_tensor *inputs[] = {stashed(node, x[X], &stash), x[SCALE], x[SHIFT], NULL};
    for (int i = SCALE; groups && node->opset < 21 && i <= SHIFT; i++)
        inputs[i] = cm_repeat_interleave(x[i], cm_dim_div(cm_dim_of(x[X], 1), cm_fixed(groups)), 0);
    const cm_op *op = groups ? &cm_op_group_norm : &cm_op_instance_norm;
    return cm_cast(cm_normalize(op, norm_of(node, 0), inputs), x[X]->type.dtype);
}

static cm_tensor *layer_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    cm_dtype stash = CM_F32, dtype = x[X]->type.dtype;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[X]->type.shape.rank, &axis));
    cm_norm_attributes norm = norm_of(node, axis);
    cm_tensor *wide = stashed(node, x[X], &stash);
    cm_tensor *y =
        cm_cast(cm_normalize(&cm_op_layer_norm, norm, CM_TENSORS(wide, x[SCALE], x[SHIFT])), dtype);
    if (!cm_wants_output(node, 1) && !cm_wants_output(node, 2)) return y;
    cm_tensor *moments =
        cm_moments_from(cm_cast(wide, cm_working_float(cm_dtype_of(wide))), axis, norm.epsilon);
    return cm_tuple(y, cm_cast(cm_at(moments, 0), stash), cm_cast(cm_at(moments, 1), stash));
}

/* Its result has the type of the scale. */
static cm_tensor *rms_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    cm_dtype stash, dtype = x[SCALE]->type.dtype;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[X]->type.shape.rank, &axis));
    cm_tensor *wide =
        stashed(node, cm_cast(x[X], cm_dtype_promote(x[X]->type.dtype, dtype)), &stash);
    return cm_cast(cm_normalize(&cm_op_rms_norm, norm_of(node, axis), CM_TENSORS(wide, x[SCALE])),
                   dtype);
}

/* ---- Without weights ---- */

static cm_tensor *standardize(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axes", NULL, x[0]->type.shape.rank, &axes));
    if (!cm_attribute(node, "axes")) axes = CM_AXES(0, 2, 3);
    cm_tensor *centred = cm_sub(x[0], cm_mean(x[0], .axes = axes, .keep_dims = true));
    cm_tensor *variance = cm_mean(cm_square(centred), .axes = axes, .keep_dims = true);
    return cm_div(centred, cm_add(cm_sqrt(variance), cm_scalar(1e-9)));
}

/* Zeros stay zeros. */
static cm_tensor *to_unit_length(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    int64_t p = 2;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[0]->type.shape.rank, &axis) ||
               cm_read_integers(node, "p", 1, 1, &p));
    cm_tensor *length = cm_vector_norm(x[0], (double)p, .axes = CM_AXES(axis), .keep_dims = true);
    return cm_div(x[0], cm_where(cm_equal(length, cm_scalar(0)), cm_scalar(1), length));
}

static cm_dim one_if_empty(cm_dim size) {
    return cm_dim_max(cm_dim_sub(cm_fixed(1), size), cm_fixed(0));
}

/* By the mean square of the nearby channels, which is a pool along them. A pool needs room for one
 * window. */
static cm_tensor *local_response(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *shape = &x[0]->type.shape;
    int64_t size = 1;
    CM_REQUIRE(cm_read_integers(node, "size", 1, 1, &size));
    if (shape->rank < 2) return cm_fail(CM_ERROR_SHAPE, "it needs a batch axis and a channel axis");
    cm_dim channels = shape->dims[1], places = cm_shape_product(shape, 2, shape->rank);
    cm_tensor *squares = cm_pad(
        cm_reshape(cm_square(x[0]), CM_SHAPE(shape->dims[0], 1, channels, places)),
        CM_SHAPE((size - 1) / 2, 0),
        CM_SHAPE(cm_dim_add(cm_fixed(size / 2), one_if_empty(channels)), one_if_empty(places)), 0);
    cm_tensor *means = cm_avg_pool(squares, 1, .kernels = {(int)size}, .stride = 1);
    means = cm_reshape(cm_slice(cm_slice(means, 2, 0, channels), 3, 0, places), *shape);
    cm_tensor *base = cm_add(cm_mul(means, cm_scalar(cm_float_attribute(node, "alpha", 1e-4f))),
                             cm_scalar(cm_float_attribute(node, "bias", 1)));
    return cm_div(x[0], cm_pow(base, cm_scalar(cm_float_attribute(node, "beta", 0.75))));
}

#define BATCH "epsilon:f momentum:f "

const cm_operator cm_norm_operators[] = {
    CM_ROWS_SINCE_1("BatchNormalization", 6, "TTTSS", BATCH "spatial:b is_test:i", batch_norm),
    {"BatchNormalization", 7, 8, "TTTSS", BATCH "spatial:b", batch_norm},
    {"BatchNormalization", 9, 13, "TTTSS", BATCH, batch_norm},
    {"BatchNormalization", 14, 0, "TTTSS", BATCH "training_mode:b", batch_norm},
    CM_ROWS_SINCE_1("InstanceNormalization", 0, "TTT", "epsilon:f", group_norm),
    {"GroupNormalization", 18, 20, "TTT", "num_groups:i! epsilon:f", group_norm},
    {"GroupNormalization", 21, 0, "TTT", "num_groups:i! epsilon:f stash_type:i", group_norm},
    {"LayerNormalization", 17, 0, "TTt", "axis:i epsilon:f stash_type:i", layer_norm},
    {"RMSNormalization", 23, 0, "TT", "axis:i epsilon:f stash_type:i", rms_norm},
    {"MeanVarianceNormalization", 9, 0, "T", "axes:I", standardize, .in_f32 = true},
    {"LpNormalization", 1, 0, "T", "axis:i p:i", to_unit_length, .in_f32 = true},
    {"LRN", 1, 0, "T", "size:i! alpha:f beta:f bias:f", local_response, .in_f32 = true},
    {0},
};
