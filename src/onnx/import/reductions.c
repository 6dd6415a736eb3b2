/* Reductions. Each keeps its input's type. */
#include "onnx/import/operators.h"
#include "ops/reduce.h"

/* Those from MEAN on compute in floats. */
enum { SUM, PRODUCT, MAX, MIN, L1, SUM_SQUARE, MEAN, L2, LOG_SUM, LOG_SUM_EXP };

static cm_tensor *over(const cm_op *op, cm_tensor *x, cm_reduce_attributes along) {
    return along.axes ? CM_APPLY(op, &along, x) : x;
}

static cm_tensor *sum_over(cm_tensor *x, cm_reduce_attributes along) {
    return over(&cm_reduce_ops[CM_REDUCE_SUM], x, along);
}

static cm_tensor *reduce_as(int kind, cm_tensor *x, cm_reduce_attributes along) {
    if (kind >= MEAN && !cm_dtype_is_float(x->type.dtype)) x = cm_cast(x, CM_F64);
    if (kind == MAX) return over(&cm_reduce_ops[CM_REDUCE_MAX], x, along);
    if (kind == MIN) return over(&cm_reduce_ops[CM_REDUCE_MIN], x, along);
    if (kind == MEAN) return over(&cm_op_mean, x, along);
    if (kind == LOG_SUM_EXP) return over(&cm_op_logsumexp, x, along);
    if (kind == L2) return CM_APPLY(&cm_op_norm, &along, x);
    if (kind == PRODUCT) return over(&cm_reduce_ops[CM_REDUCE_PRODUCT], x, along);
    cm_tensor *sum = sum_over(kind == L1           ? cm_abs(x)
                              : kind == SUM_SQUARE ? cm_square(x)
                                                   : x,
                              along);
    return kind == LOG_SUM ? cm_log(sum) : sum;
}

static int64_t bits_of(cm_axes axes) {
    int64_t bits = 0;
    for (int i = 0; i < axes.count; i++) bits |= INT64_C(1) << axes.items[i];
    return bits;
}

static cm_tensor *reduce(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank;
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axes", x[1], rank, &axes));
    if (!axes.count && !cm_integer_attribute(node, "noop_with_empty_axes", 0))
        axes = cm_axes_between(0, rank);
    cm_reduce_attributes along = {bits_of(axes), cm_integer_attribute(node, "keepdims", 1) != 0};
    return reduce_as(node->variant, x[0], along);
}

static cm_tensor *global_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_axes spatial = cm_axes_between(2, x[0]->type.shape.rank);
    return reduce_as(node->variant, x[0], (cm_reduce_attributes){bits_of(spatial), true});
}

static cm_tensor *global_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    double p = node->opset < 2 ? cm_float_attribute(node, "p", 2)
                               : (double)cm_integer_attribute(node, "p", 2);
    if (!(p > 0)) return cm_fail(CM_ERROR_FORMAT, "'p' must be positive");
    cm_axes spatial = cm_axes_between(2, x[0]->type.shape.rank);
    return spatial.count ? cm_vector_norm(x[0], p, .axes = spatial, .keep_dims = true)
                         : cm_abs(x[0]);
}

static cm_tensor *position(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 0, x[0]->type.shape.rank, &axis));
    cm_reduce_attributes along = {INT64_C(1) << axis,
                                  cm_integer_attribute(node, "keepdims", 1) != 0};
    const cm_op *op = &cm_reduce_ops[node->variant];
    if (!cm_integer_attribute(node, "select_last_index", 0)) return over(op, x[0], along);
    cm_tensor *reversed = cm_slice_by(x[0], axis, cm_fixed(-1), cm_fixed(INT64_MIN), -1);
    cm_dim last = cm_dim_sub(cm_dim_of(x[0], axis), cm_fixed(1));
    return cm_sub(cm_dim_tensor(last), over(op, reversed, along));
}

static cm_tensor *einsum(const cm_onnx_node *node, cm_tensor *const x[]) {
    ProtobufCBinaryData text = cm_attribute(node, "equation")->s;
    char *equation = cm_temporary(text.len + 1, 1);
    if (!equation) return cm_failure();
    if (text.len) memcpy(equation, text.data, text.len);
    return cm_einsum_list(equation, x);
}

/* The axes are an attribute until they become an input. */
#define REDUCTION(name, kind, input_from)                                                \
    {name, 1, (input_from)-1, "T", "axes:I keepdims:b", reduce, kind, .in_f32 = true}, { \
        name, input_from, 0, "Th", "keepdims:b noop_with_empty_axes:b", reduce, kind,    \
            .in_f32 = true                                                               \
    }

const cm_operator cm_reduction_operators[] = {
    REDUCTION("ReduceSum", SUM, 13),
    REDUCTION("ReduceProd", PRODUCT, 18),
    REDUCTION("ReduceMax", MAX, 18),
    REDUCTION("ReduceMin", MIN, 18),
    REDUCTION("ReduceMean", MEAN, 18),
    REDUCTION("ReduceL1", L1, 18),
    REDUCTION("ReduceL2", L2, 18),
    REDUCTION("ReduceSumSquare", SUM_SQUARE, 18),
    REDUCTION("ReduceLogSum", LOG_SUM, 18),
    REDUCTION("ReduceLogSumExp", LOG_SUM_EXP, 18),
    {"GlobalMaxPool", 1, 0, "T", "", global_pool, MAX},
    {"GlobalLpPool", 1, 1, "T", "p:f", global_norm, .in_f32 = true},
    {"GlobalLpPool", 2, 0, "T", "p:i", global_norm, .in_f32 = true},
    {"ArgMax", 1, 11, "T", "axis:i keepdims:b", position, CM_REDUCE_ARGMAX},
    {"ArgMax", 12, 0, "T", "axis:i keepdims:b select_last_index:b", position, CM_REDUCE_ARGMAX},
    {"ArgMin", 1, 11, "T", "axis:i keepdims:b", position, CM_REDUCE_ARGMIN},
    {"ArgMin", 12, 0, "T", "axis:i keepdims:b select_last_index:b", position, CM_REDUCE_ARGMIN},
    {"Einsum", 12, 0, "T*", "equation:s!", einsum, .in_f32 = true},
    {0},
};
