/* Products, normalizations, dropout and losses. */
#include "onnx/import/operators.h"
#include "ops/index.h"
#include "ops/norm.h"

#include <cameo/random.h>

#include <inttypes.h>

/* ---- Products ---- */

static cm_tensor *matmul(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return cm_matmul(x[0], x[1]);
}

static cm_tensor *scaled(cm_tensor *x, double factor) {
    return factor == 1 ? x : cm_mul(x, cm_scalar(factor));
}

static cm_tensor *gemm(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (x[0]->type.shape.rank != 2 || x[1]->type.shape.rank != 2)
        return cm_fail(CM_ERROR_SHAPE, "it needs two matrices");
    double alpha = cm_float_attribute(node, "alpha", 1), beta = cm_float_attribute(node, "beta", 1);
    cm_tensor *a = cm_integer_attribute(node, "transA", 0) ? cm_transpose(x[0], 0, 1) : x[0];
    bool by_rows = cm_integer_attribute(node, "transB", 0);
    bool is_bias = x[2] && by_rows && alpha == 1 && beta == 1 &&
                   cm_shape_same(&x[2]->type.shape, &CM_SHAPE(x[1]->type.shape.dims[0]));
    cm_tensor *y = by_rows ? cm_linear(a, x[1], is_bias ? x[2] : NULL) : cm_matmul(a, x[1]);
    y = scaled(y, alpha);
    if (x[2] && !is_bias) y = cm_add(y, cm_expand(scaled(x[2], beta), cm_shape_of(y)));
    return cm_cast(y, x[0]->type.dtype);
}

/* ---- Normalizations ---- */

static cm_norm_attributes norm_of(const cm_onnx_node *node, int axis) {
    return (cm_norm_attributes){cm_float_attribute(node, "epsilon", 1e-5f), axis,
                                cm_integer_attribute(node, "num_groups", 0)};
}

static cm_status check_stash_type(const cm_onnx_node *node) {
    int64_t type = cm_integer_attribute(node, "stash_type", CM_F32);
    if (type == CM_F32) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "the stash_type %" PRId64 " is not supported", type);
}

/* The momentum matters only in training mode. */
static cm_tensor *batch_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (cm_integer_attribute(node, "training_mode", 0) || cm_wants_output(node, 1) ||
        !cm_integer_attribute(node, "is_test", node->opset > 6))
        return cm_fail(CM_ERROR_UNSUPPORTED, "training mode is not supported");
    if (!cm_integer_attribute(node, "spatial", 1))
        return cm_fail(CM_ERROR_UNSUPPORTED, "statistics that are not spatial are not supported");
    return cm_normalize(&cm_op_batch_norm, norm_of(node, 0), x);
}

/* Without "num_groups", each channel is a group. */
static cm_tensor *group_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    CM_REQUIRE(check_stash_type(node));
    const cm_op *op = cm_attribute(node, "num_groups") ? &cm_op_group_norm : &cm_op_instance_norm;
    return cm_normalize(op, norm_of(node, 0), x);
}

static cm_tensor *layer_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[0]->type.shape.rank, &axis) || check_stash_type(node));
    cm_norm_attributes norm = norm_of(node, axis);
    cm_tensor *y = cm_normalize(&cm_op_layer_norm, norm, x);
    if (!cm_wants_output(node, 1) && !cm_wants_output(node, 2)) return y;
    cm_tensor *moments = cm_moments_from(cm_cast(x[0], CM_F32), axis, norm.epsilon);
    return cm_tuple(y, cm_at(moments, 0), cm_at(moments, 1));
}

/* Its result has the type of the scale. */
static cm_tensor *rms_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[0]->type.shape.rank, &axis) || check_stash_type(node));
    cm_tensor *wide = cm_cast(x[0], cm_dtype_promote(x[0]->type.dtype, x[1]->type.dtype));
    return cm_cast(cm_normalize(&cm_op_rms_norm, norm_of(node, axis), CM_TENSORS(wide, x[1])),
                   x[1]->type.dtype);
}

/* ---- Dropout. The file says whether it is active, and before opset 12 it never is. ---- */

static cm_tensor *dropout(const cm_onnx_node *node, cm_tensor *const x[]) {
    double training = 0;
    CM_REQUIRE(cm_read_number(x[2], "training_mode", &training));
    cm_dtype dtype = x[0]->type.dtype;
    if (training == 0)
        return cm_tuple(x[0], cm_full(node->opset < 10 ? dtype : CM_BOOL, x[0]->type.shape, 1));
    if (cm_attribute(node, "seed"))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the attribute 'seed' is not supported");
    cm_tensor *ratio = x[1] ? cm_cast(cm_reshape(x[1], CM_SCALAR_SHAPE), CM_F32) : cm_scalar(0.5);
    cm_tensor *kept = cm_greater_equal(cm_rand_like(x[0]), ratio);
    cm_tensor *y = cm_where(kept, cm_div(x[0], cm_sub(cm_scalar(1), ratio)), cm_scalar(0));
    return cm_tuple(y, kept);
}

/* ---- Losses, with the classes on axis 1 ---- */

static cm_status read_reduction(const cm_onnx_node *node, cm_reduction *reduction) {
    int choice;
    CM_TRY(cm_choice_attribute(node, "reduction", CM_NAMES("mean", "sum", "none"), &choice));
    *reduction = choice == 0 ? CM_MEAN : choice == 1 ? CM_SUM : CM_NO_REDUCTION;
    return CM_OK;
}

static cm_tensor *likelihood_loss(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_reduction reduction;
    CM_REQUIRE(cm_status_of(x[0]) || read_reduction(node, &reduction));
    const cm_attribute_proto *ignored = cm_attribute(node, "ignore_index");
    cm_tensor *zero = cm_scalar(0), *labels = cm_as_index(x[1], "a loss");
    cm_tensor *counts =
        ignored ? cm_not_equal(labels, cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &ignored->i))
                : cm_full(CM_BOOL, x[1]->type.shape, 1);
    /* A negative label is out of range, rather than counted from the end. */
    labels = cm_where(cm_less(labels, zero), cm_dim_tensor(cm_dim_of(x[0], 1)), labels);
    labels = cm_where(counts, labels, zero);
    cm_tensor *weights = x[2] ? cm_where(counts, cm_index_select(x[2], 0, labels), zero)
                              : cm_cast(counts, x[0]->type.dtype);
    cm_tensor *chosen = cm_squeeze(cm_gather(x[0], 1, cm_unsqueeze(labels, 1)), 1);
    cm_tensor *losses = cm_mul(cm_where(counts, cm_neg(chosen), zero), weights);
    if (reduction == CM_NO_REDUCTION) return losses;
    return reduction == CM_SUM ? cm_sum(losses) : cm_div(cm_sum(losses), cm_sum(weights));
}

static cm_tensor *cross_entropy(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (x[2] || cm_attribute(node, "ignore_index") || cm_wants_output(node, 1) ||
        x[0]->type.shape.rank != 2) {
        cm_tensor *logarithms = cm_log_softmax(x[0], 1);
        return cm_tuple(likelihood_loss(node, CM_TENSORS(logarithms, x[1], x[2])), logarithms);
    }
    cm_reduction reduction;
    CM_REQUIRE(read_reduction(node, &reduction));
    return cm_cross_entropy(x[0], x[1], .reduction = reduction);
}

/* The same with halves widened here, since both of its outputs have the scores' type. */
static cm_tensor *cross_entropy_in_f32(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype = x[0]->type.dtype, wide = cm_dtype_promote(dtype, CM_F32);
    cm_tensor *scores = cm_cast(x[0], wide), *weights = x[2] ? cm_cast(x[2], wide) : NULL;
    CM_REQUIRE(cm_scope_status());
    cm_tensor *y = cross_entropy(node, CM_TENSORS(scores, x[1], weights));
    if (!cm_is_tuple(y)) return cm_cast(y, dtype);
    return cm_tuple(cm_cast(cm_at(y, 0), dtype), cm_cast(cm_at(y, 1), dtype));
}

const cm_operator cm_layer_operators[] = {
    {"MatMul", 1, 0, "TT", "", matmul},
    {"Gemm", 1, 6, "TTT", "alpha:f beta:f transA:i transB:i broadcast:i", gemm},
    {"Gemm", 7, 0, "TTt", "alpha:f beta:f transA:i transB:i", gemm},

    {"BatchNormalization", 6, 6, "TTTSS", "epsilon:f momentum:f spatial:i is_test:i", batch_norm},
    {"BatchNormalization", 7, 8, "TTTSS", "epsilon:f momentum:f spatial:i", batch_norm},
    {"BatchNormalization", 9, 13, "TTTSS", "epsilon:f momentum:f", batch_norm},
    {"BatchNormalization", 14, 0, "TTTSS", "epsilon:f momentum:f training_mode:i", batch_norm},
    {"InstanceNormalization", 6, 0, "TTT", "epsilon:f", group_norm},
    {"GroupNormalization", 21, 0, "TTT", "num_groups:i! epsilon:f stash_type:i", group_norm},
    {"LayerNormalization", 17, 0, "TTt", "axis:i epsilon:f stash_type:i", layer_norm},
    {"RMSNormalization", 23, 0, "TT", "axis:i epsilon:f stash_type:i", rms_norm},

    {"Dropout", 7, 11, "T", "ratio:f", dropout},
    {"Dropout", 12, 0, "Tsh", "seed:i", dropout},

    {"NegativeLogLikelihoodLoss", 12, 0, "TTs", "reduction:s ignore_index:i", likelihood_loss,
     .in_f32 = true},
    {"SoftmaxCrossEntropyLoss", 12, 0, "TTs", "reduction:s ignore_index:i", cross_entropy_in_f32},
    {0},
};
