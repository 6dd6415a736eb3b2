#include "onnx/export/rows.h"

#include "onnx/export/sizes.h"
#include "onnx/export/stored.h"
#include "ops/arrange.h"
#include "ops/bits.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/lines.h"
#include "ops/matmul.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/stored.h"
#include "ops/view.h"
#include "ops/window.h"
#include "tensor/narrow.h"

#include <math.h>

/* Types that an operator takes at every opset from 13. */
#define TYPE(dtype) (UINT32_C(1) << (dtype))
#define ANY UINT32_MAX
#define FLOATS (TYPE(CM_F16) | TYPE(CM_F32) | TYPE(CM_F64))
#define SIGNED (FLOATS | TYPE(CM_I32) | TYPE(CM_I64))
#define NUMBERS (SIGNED | TYPE(CM_U64))
#define POOLED (FLOATS | TYPE(CM_I8) | TYPE(CM_U8))

/* ---- Writers ---- */

static const char *plain(cm_builder *builder, const cm_export_task *task) {
    return cm_emit(builder, task->op_type, task->inputs);
}

static const char *along_axis(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_emit_integer(builder, "axis", ((const cm_axis_attributes *)task->request->attributes)->axis);
    return result;
}

static const char *cast(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_dtype dtype = builder->type->dtype;
    cm_emit_integer(builder, "to", dtype);
    if (cm_dtype_is_float(dtype) && cm_dtype_bits(dtype) == 8)
        cm_emit_integer(builder, "saturate", 0);
    if (dtype == CM_F8_E8M0) cm_emit_text(builder, "round_mode", "nearest");
    return result;
}

static const char *gemm(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_emit_integer(builder, "transB", 1);
    return result;
}

static const char *scatter_add(cm_builder *builder, const cm_export_task *task) {
    const char *result = along_axis(builder, task);
    cm_emit_text(builder, "reduction", "add");
    return result;
}

static const char *shift(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_emit_text(builder, "direction",
                 task->request->op->variant == CM_SHIFT_LEFT ? "LEFT" : "RIGHT");
    return result;
}

static const char *loss(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_emit_text(builder, "reduction", "none");
    return result;
}

/* The operator's loss has the type of its logits. */
static cm_tensor *wide_loss(const cm_request *request, int opset) {
    (void)opset;
    return cm_dtype_is_half(request->inputs[0]->type.dtype) ? cm_decompose(request) : NULL;
}

static const char *reduce(cm_builder *builder, const cm_export_task *task) {
    const cm_reduce_attributes *attributes = task->request->attributes;
    int64_t axes[CM_MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < CM_MAX_RANK; axis++)
        if (attributes->axes >> axis & 1) axes[count++] = axis;
    const cm_op *op = task->request->op;
    bool position =
        op == &cm_reduce_ops[CM_REDUCE_ARGMAX] || op == &cm_reduce_ops[CM_REDUCE_ARGMIN];
    bool as_input = !position && (builder->opset >= 18 || op == &cm_reduce_ops[CM_REDUCE_SUM]);
    const char *list = as_input ? cm_emit_vector(builder, axes, count) : NULL;
    const char *result = cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], list));
    if (position) cm_emit_integer(builder, "axis", axes[0]);
    if (!position && !as_input) cm_emit_integers(builder, "axes", axes, count);
    cm_emit_integer(builder, "keepdims", attributes->keep_dims != 0);
    return result;
}

static const char *dims(cm_builder *builder, const cm_export_task *task) {
    const cm_dims_attributes *attributes = task->request->attributes;
    const cm_shape *values = &attributes->values;
    return attributes->is_scalar ? cm_emit_size_scalar(builder, values->dims[0])
                                 : cm_emit_sizes(builder, values->dims, values->rank);
}

static const char *range(cm_builder *builder, const cm_export_task *task) {
    const char *start = cm_emit_size_scalar(builder, cm_fixed(0));
    const char *limit = cm_emit_size_scalar(builder, builder->type->shape.dims[0]);
    const char *step = cm_emit_size_scalar(builder, cm_fixed(1));
    return cm_emit(builder, task->op_type, CM_NAMES(start, limit, step));
}

/* The numbers are those of whatever runs the file, so the generator's state is left out. */
static const char *uniform(cm_builder *builder, const cm_export_task *task) {
    const cm_shape *shape = &builder->type->shape;
    const char *sizes = cm_emit_sizes(builder, shape->dims, shape->rank);
    const char *like = cm_emit_step(builder, "ConstantOfShape", CM_NAMES(sizes), *builder->type);
    return cm_emit(builder, task->op_type, CM_NAMES(like));
}

static const char *recurrent(cm_builder *builder, const cm_export_task *task) {
    const cm_recurrent_attributes *attributes = task->request->attributes;
    const char *const *in = task->inputs, *no_lengths = "";
    const char *result = cm_emit(builder, task->op_type,
                                 CM_NAMES(in[0], in[1], in[2], in[3], no_lengths, in[4], in[5]));
    cm_emit_integer(builder, "hidden_size", attributes->hidden);
    if (task->request->op == &cm_op_gru)
        cm_emit_integer(builder, "linear_before_reset", !attributes->resets_first);
    return result;
}

/* ---- Fallbacks ---- */

static cm_tensor *unsigned_neg(const cm_request *request, int opset) {
    (void)opset;
    cm_tensor *x = request->inputs[0];
    return cm_dtype_kind(x->type.dtype) == CM_KIND_UNSIGNED ? cm_sub(cm_scalar(0), x) : NULL;
}

/* What ONNX makes of a float that a narrow integer cannot hold is not defined. */
static cm_tensor *saturating_cast(const cm_request *request, int opset) {
    (void)opset;
    cm_dtype to = (cm_dtype)((const cm_cast_attributes *)request->attributes)->dtype;
    cm_tensor *x = request->inputs[0];
    if (!cm_dtype_is_narrow(to) || cm_dtype_is_float(to) || !cm_dtype_is_float(x->type.dtype))
        return NULL;
    x = cm_clamp(cm_cast(x, CM_F32), (int8_t)cm_narrow_store(to, -INFINITY),
                 cm_narrow_store(to, INFINITY));
    return cm_cast(cm_cast(x, CM_I8), to);
}

static cm_tensor *integer_relu(const cm_request *request, int opset) {
    (void)opset;
    cm_tensor *x = request->inputs[0];
    return cm_dtype_is_float(x->type.dtype) ? NULL : cm_maximum(x, cm_scalar(0));
}

static cm_tensor *integer_linear(const cm_request *request, int opset) {
    (void)opset;
    return cm_dtype_is_float(request->inputs[0]->type.dtype) ? NULL : cm_decompose(request);
}

/* A cast between integers keeps the bits. */
static cm_tensor *bit_cast_by_value(const cm_request *request, int opset) {
    cm_dtype to = (cm_dtype)((const cm_cast_attributes *)request->attributes)->dtype;
    if (!cm_dtype_is_float(to) && !cm_dtype_is_float(request->inputs[0]->type.dtype))
        return cm_cast(request->inputs[0], to);
    if (opset >= 26) return NULL;
    return cm_fail(CM_ERROR_UNSUPPORTED, "bit_cast of floats needs opset 26 or later, not %d",
                   opset);
}

/* To ONNX, no axes would mean all. */
static cm_tensor *no_axes(const cm_request *request, int opset) {
    (void)opset;
    return ((const cm_reduce_attributes *)request->attributes)->axes ? NULL : request->inputs[0];
}

/* The extreme of no elements is that of the type, which a wider type would overshoot. */
static cm_tensor *narrow_extreme(const cm_request *request, int opset) {
    cm_dtype dtype = request->inputs[0]->type.dtype;
    if (cm_dtype_is_float(dtype) || NUMBERS & TYPE(dtype)) return no_axes(request, opset);
    bool is_max = request->op->variant == CM_REDUCE_MAX;
    double extreme = !is_max ? INFINITY : dtype == CM_BOOL ? 0 : -INFINITY;
    cm_tensor *bound = cm_cast(cm_constant(dtype, extreme), CM_I64);
    cm_tensor *y = CM_APPLY(request->op, request->attributes, cm_cast(request->inputs[0], CM_I64));
    return cm_cast(CM_MAP(is_max ? CM_MAXIMUM : CM_MINIMUM, y, bound), dtype);
}

/* ---- The table ---- */

#define MAP(function) &cm_elementwise_ops[function].op

static const cm_export_row rows[] = {
    {MAP(CM_NEG), "Neg", SIGNED, plain, unsigned_neg},
    {MAP(CM_ABS), "Abs", NUMBERS, plain},
    {MAP(CM_SIGN), "Sign", NUMBERS, plain},
    {MAP(CM_FLOOR), "Floor", FLOATS, plain},
    {MAP(CM_CEIL), "Ceil", FLOATS, plain},
    {MAP(CM_SQRT), "Sqrt", FLOATS, plain},
    {MAP(CM_EXP), "Exp", FLOATS, plain},
    {MAP(CM_LOG), "Log", FLOATS, plain},
    {MAP(CM_SIN), "Sin", FLOATS, plain},
    {MAP(CM_COS), "Cos", FLOATS, plain},
    {MAP(CM_ERF), "Erf", FLOATS, plain},
    {MAP(CM_TANH), "Tanh", FLOATS, plain},
    {MAP(CM_SIGMOID), "Sigmoid", FLOATS, plain},
    {MAP(CM_RELU), "Relu", FLOATS, plain, integer_relu},
    {MAP(CM_ROUND), "Round", FLOATS, plain},
    {MAP(CM_RECIPROCAL), "Reciprocal", FLOATS, plain},
    {MAP(CM_TAN), "Tan", FLOATS, plain},
    {MAP(CM_ASIN), "Asin", FLOATS, plain},
    {MAP(CM_ACOS), "Acos", FLOATS, plain},
    {MAP(CM_ATAN), "Atan", FLOATS, plain},
    {MAP(CM_SINH), "Sinh", FLOATS, plain},
    {MAP(CM_COSH), "Cosh", FLOATS, plain},
    {MAP(CM_ASINH), "Asinh", FLOATS, plain},
    {MAP(CM_ACOSH), "Acosh", FLOATS, plain},
    {MAP(CM_ATANH), "Atanh", FLOATS, plain},
    {MAP(CM_BIT_AND), "BitwiseAnd", ANY, plain, .lowest_opset = 18},
    {MAP(CM_BIT_OR), "BitwiseOr", ANY, plain, .lowest_opset = 18},
    {MAP(CM_BIT_XOR), "BitwiseXor", ANY, plain, .lowest_opset = 18},
    {MAP(CM_SHIFT_LEFT), "BitShift", ANY, shift},
    {MAP(CM_SHIFT_RIGHT), "BitShift", ANY, shift},
    {MAP(CM_IS_NAN), "IsNaN", FLOATS, plain},
    {MAP(CM_IS_INFINITE), "IsInf", FLOATS & ~TYPE(CM_F16), plain},
    {MAP(CM_FMOD), "Mod", FLOATS, cm_write_fmod},
    {&cm_op_clamp, "Clip", NUMBERS, cm_write_clamp},
    {MAP(CM_XOR), "Xor", ANY, plain},
    {MAP(CM_NOT), "Not", ANY, plain},
    {MAP(CM_ADD), "Add", NUMBERS, plain},
    {MAP(CM_SUB), "Sub", NUMBERS, plain},
    {MAP(CM_MUL), "Mul", NUMBERS, plain},
    {MAP(CM_DIV), "Div", NUMBERS, plain},
    {MAP(CM_POW), "Pow", SIGNED, plain},
    {MAP(CM_MINIMUM), "Min", NUMBERS, plain},
    {MAP(CM_MAXIMUM), "Max", NUMBERS, plain},
    {MAP(CM_EQUAL), "Equal", NUMBERS | TYPE(CM_BOOL), plain},
    {MAP(CM_LESS), "Less", NUMBERS, plain},
    {MAP(CM_LESS_EQUAL), "LessOrEqual", NUMBERS, plain},
    {MAP(CM_AND), "And", ANY, plain},
    {MAP(CM_OR), "Or", ANY, plain},
    {MAP(CM_WHERE), "Where", NUMBERS, plain},

    {&cm_reduce_ops[CM_REDUCE_SUM], "ReduceSum", NUMBERS, reduce, no_axes},
    {&cm_reduce_ops[CM_REDUCE_MAX], "ReduceMax", NUMBERS, reduce, narrow_extreme},
    {&cm_reduce_ops[CM_REDUCE_MIN], "ReduceMin", NUMBERS, reduce, narrow_extreme},
    {&cm_reduce_ops[CM_REDUCE_ARGMAX], "ArgMax", NUMBERS, reduce},
    {&cm_reduce_ops[CM_REDUCE_ARGMIN], "ArgMin", NUMBERS, reduce},
    {&cm_op_mean, "ReduceMean", FLOATS, reduce, no_axes},
    {&cm_reduce_ops[CM_REDUCE_PRODUCT], "ReduceProd", NUMBERS, reduce, no_axes},
    /* logsumexp is written as its body: ONNX Runtime's ReduceLogSumExp of -inf and -200 is -inf. */
    {&cm_op_norm, "ReduceL2", FLOATS & ~TYPE(CM_F16), reduce},
    {&cm_op_argsort, "TopK", NUMBERS, cm_write_argsort},
    {&cm_op_cumsum, "CumSum", NUMBERS & ~TYPE(CM_F16), cm_write_cumsum},

    {&cm_op_identity, "Identity", ANY, plain},
    {&cm_op_cast, "Cast", ANY, cast, saturating_cast},
    {&cm_op_bit_cast, "BitCast", ANY, cast, bit_cast_by_value},
    {&cm_op_dims, "Shape", ANY, dims},
    {&cm_op_arange, "Range", ANY, range},
    {&cm_op_uniform, "RandomUniformLike", ANY, uniform},

    {&cm_op_reshape, "Reshape", ANY, cm_write_reshape, cm_reshape_fallback},
    {&cm_op_expand, "Expand", ~TYPE(CM_BF16), cm_write_expand},
    {&cm_op_permute, "Transpose", ANY, cm_write_permute},
    {&cm_op_slice, "Slice", ANY, cm_write_slice, cm_slice_fallback},
    {&cm_op_pad, "Pad", NUMBERS, cm_write_pad},
    {&cm_op_pad_edges, "Pad", NUMBERS, cm_write_pad_edges, cm_pad_edges_fallback},
    {&cm_op_tile, "Tile", NUMBERS | TYPE(CM_BOOL), cm_write_tile},
    {&cm_op_triangle, "Trilu", ANY, cm_write_triangle, cm_triangle_fallback, .lowest_opset = 14},
    {&cm_op_scatter, "ScatterElements", NUMBERS | TYPE(CM_BOOL), along_axis},
    {&cm_op_concat, "Concat", ANY, along_axis},
    {&cm_op_gather, "GatherElements", ANY, along_axis},
    {&cm_op_index_select, "Gather", ANY, along_axis},
    {&cm_op_scatter_add, "ScatterElements", NUMBERS & ~TYPE(CM_F16), scatter_add,
     .lowest_opset = 16},

    {&cm_op_matmul, "MatMul", NUMBERS, plain},
    {&cm_op_linear, "Gemm", FLOATS, gemm, integer_linear},
    {&cm_op_dequantize, "DequantizeLinear", ANY, cm_write_dequantize, cm_dequantize_fallback},
    {&cm_op_conv, "Conv", FLOATS, cm_write_conv},
    {&cm_op_conv_transpose, "ConvTranspose", FLOATS, cm_write_conv_transpose,
     cm_conv_transpose_fallback},
    {&cm_op_max_pool, "MaxPool", POOLED, cm_write_pool, cm_pool_fallback},
    {&cm_op_max_pool_indices, "MaxPool", POOLED, cm_write_pool_indices, cm_pool_fallback},
    {&cm_op_lstm, "LSTM", FLOATS, recurrent},
    {&cm_op_gru, "GRU", FLOATS, recurrent},
    {&cm_op_softmax, "Softmax", FLOATS, along_axis},
    {&cm_op_log_softmax, "LogSoftmax", FLOATS, along_axis},
    {&cm_op_cross_entropy, "SoftmaxCrossEntropyLoss", FLOATS, loss, wide_loss},
};

const cm_export_row *cm_find_export_row(const cm_op *op) {
    if (op->owner) return cm_find_control_row(op);
    for (size_t i = 0; i < CM_COUNT(rows); i++)
        if (rows[i].op == op) return &rows[i];
    for (const cm_export_row *row = cm_layer_rows; row->op; row++)
        if (row->op == op) return row;
    return NULL;
}
