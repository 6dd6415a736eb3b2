/* Products, determinants and losses. */
#include "onnx/import/common.h"
#include "ops/index.h"

#include <cameo/control.h>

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

/* ---- Determinants, by Gaussian elimination with the largest pivot ---- */

/* The states are the matrices (count, n, n), and the product so far (count, 1, 1). Step k leaves
 * zeros below the diagonal of column k, and no later one reads the rows up to k. */
static cm_tensor *eliminate(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *a = x[0], *k = x[2], *zero = cm_scalar(0), *one = cm_scalar(1);
    cm_shape line = CM_SHAPE(cm_dim_of(a, 0), 1, cm_dim_of(a, 2));
    cm_tensor *rows = cm_count_along(cm_dim_of(a, 1), 0, 2, a);
    cm_tensor *at = cm_to(cm_unsqueeze(k, 0), cm_device_of(a));
    cm_tensor *sizes =
        cm_where(cm_less(rows, at), cm_scalar(-1), cm_abs(cm_index_select(a, 2, at)));
    cm_tensor *best = cm_unsqueeze(cm_argmax(sizes, 1), 1);
    cm_tensor *leader = cm_gather(a, 1, cm_expand(best, line));
    cm_tensor *pivot = cm_index_select(leader, 2, at);
    a = cm_where(cm_equal(rows, best), cm_index_select(a, 1, at), a);
    cm_tensor *shares =
        cm_div(cm_index_select(a, 2, at), cm_where(cm_equal(pivot, zero), one, pivot));
    a = cm_sub(a, cm_mul(shares, leader));
    cm_tensor *product = cm_mul(x[1], cm_where(cm_equal(best, at), pivot, cm_neg(pivot)));
    return cm_tuple(cm_reshape(a, cm_shape_of(x[0])), cm_reshape(product, cm_shape_of(x[1])));
}

static cm_tensor *determinant(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    const cm_shape *shape = &x[0]->type.shape;
    int rows = shape->rank - 2;
    if (rows < 0 || cm_dim_differs(shape->dims[rows], shape->dims[rows + 1]) ||
        !cm_dtype_is_float(x[0]->type.dtype))
        return cm_fail(CM_ERROR_SHAPE, "it needs square matrices of floats");
    cm_dim count = cm_shape_product(shape, 0, rows), size = shape->dims[rows];
    cm_tensor *y = cm_to(cm_full(x[0]->type.dtype, CM_SHAPE(count, 1, 1), 1), cm_device_of(x[0]));
    cm_tensor *matrices = cm_reshape(x[0], CM_SHAPE(count, size, size));
    if (!cm_dim_is(size, 0))
        y = cm_at(cm_scan(eliminate, NULL, CM_TENSORS(matrices, y), CM_TENSORS(cm_arange(size))),
                  1);
    return cm_reshape(y, cm_shape_splice(*shape, rows, 2, CM_SCALAR_SHAPE));
}

/* ---- Losses, with the classes on axis 1 ---- */

static cm_status read_reduction(const cm_onnx_node *node, cm_reduction *reduction) {
    int choice;
    CM_TRY(cm_choice_attribute(node, "reduction", CM_NAMES("mean", "sum", "none"), &choice));
    *reduction = choice == 0   ? CM_REDUCTION_MEAN
                 : choice == 1 ? CM_REDUCTION_SUM
                               : CM_REDUCTION_NONE;
    return CM_OK;
}

static cm_tensor *likelihood_loss(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_reduction reduction;
    CM_REQUIRE(cm_status_of(x[0]) || read_reduction(node, &reduction));
    const cm_shape *shape = &x[0]->type.shape;
    if (shape->rank < 2 || !cm_dtype_is_float(x[0]->type.dtype))
        return cm_fail(CM_ERROR_SHAPE, "its scores must be floats with classes on axis 1, not %s",
                       cm_type_text(&x[0]->type).chars);
    const cm_attribute_proto *ignored = cm_attribute(node, "ignore_index");
    cm_tensor *zero = cm_scalar(0), *labels = cm_as_index(x[1], "a loss");
    /* With dynamic sizes this checks how many there are, and meeting `labels` checks each axis. */
    cm_tensor *shaped = cm_shaped(labels, cm_shape_splice(*shape, 1, 1, CM_SCALAR_SHAPE), "target");
    cm_tensor *table = x[2] ? cm_shaped(x[2], CM_SHAPE(shape->dims[1]), "weight") : NULL;
    cm_tensor *counts =
        ignored ? cm_not_equal(shaped, cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &ignored->i))
                : cm_equal(shaped, shaped);
    /* A negative label is out of range, rather than counted from the end. */
    labels = cm_where(cm_less(labels, zero), cm_dim_tensor(cm_dim_of(x[0], 1)), labels);
    labels = cm_where(counts, labels, zero);
    cm_tensor *weights = table ? cm_where(counts, cm_index_select(table, 0, labels), zero)
                               : cm_cast(counts, x[0]->type.dtype);
    cm_tensor *chosen = cm_squeeze(cm_gather(x[0], 1, cm_unsqueeze(labels, 1)), 1);
    cm_tensor *losses = cm_mul(cm_where(counts, cm_neg(chosen), zero), weights);
    if (reduction == CM_REDUCTION_NONE) return losses;
    return reduction == CM_REDUCTION_SUM ? cm_sum(losses) : cm_div(cm_sum(losses), cm_sum(weights));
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
    {"Det", 11, 0, "T", "", determinant, .in_f32 = true},

    {"NegativeLogLikelihoodLoss", 12, 0, "TTs", "reduction:s ignore_index:i", likelihood_loss,
     .in_f32 = true},
    {"SoftmaxCrossEntropyLoss", 12, 0, "TTs", "reduction:s ignore_index:i", cross_entropy_in_f32},
    {0},
};
