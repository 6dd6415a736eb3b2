/* Matrix products and convolutions of 8-bit integers. F32 holds every integer up to 2^24, so short
 * sums of such products are exact in its tuned kernels, in any order and on any processor. A long
 * sum is cut into short ones, which are added in I32. */
#include "onnx/import/quantized.h"
#include "ops/assemble.h"
#include "ops/norm.h"
#include "ops/stored.h"
#include "ops/view.h"

/* Of terms up to 255 * 255, and up to 255 * 128. */
enum { EXACT_TERMS = 256, EXACT_CENTRED_TERMS = 512 };

/* times_matrix makes nodes for each short sum, and an input can claim any depth. */
enum { DEEPEST_WEIGHT = 1 << 18 };

/* With `zero` in the shape that it should have against x. */
struct factor {
    cm_tensor *x, *zero;
};

static cm_status check_factor(struct factor factor) {
    CM_TRY(cm_pass(factor.x));
    if (factor.zero) CM_TRY(cm_pass(factor.zero));
    cm_dtype dtype = factor.x->type.dtype;
    if (dtype != CM_U8 && dtype != CM_I8)
        return cm_raise(CM_ERROR_UNSUPPORTED, "a factor of %s is not supported",
                        cm_dtype_name(dtype));
    if (!factor.zero || factor.zero->type.dtype == dtype) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "the zero points of %s must have its type",
                    cm_dtype_name(dtype));
}

static cm_tensor *steps_of(struct factor factor) {
    return cm_dequantized(factor.x, NULL, factor.zero);
}

static cm_tensor *add_part(cm_tensor *sum, cm_tensor *part) {
    part = cm_cast(part, CM_I32);
    return sum ? cm_add(sum, part) : part;
}

/* Mixed precision would round the sums. */
static cm_scope begin_exact(void) {
    cm_scope scope = cm_scope_begin();
    cm_set_precision(NULL);
    return scope;
}

/* ---- Matrix products ---- */

static bool is_all(cm_tensor *zero, int value) {
    if (!zero) return !value;
    if (zero->trace || !zero->storage || zero->storage->device) return false;
    const uint8_t *bytes = cm_data(zero);
    for (int64_t i = 0; bytes && i < cm_layout_count(&zero->layout); i++)
        if (bytes[i] != value) return false;
    return true;
}

/* The matrix is read as a Q8 weight with scales of 1, and so is never expanded. Its zero points
 * come off afterwards. */
static cm_tensor *times_matrix(cm_tensor *a, struct factor b) {
    int64_t depth = cm_size(b.x, 0), centre = b.x->type.dtype == CM_U8 ? 128 : 0;
    cm_tensor *values = cm_cast(b.x, CM_I8), *sum = NULL;
    if (centre) values = cm_add(values, cm_constant(CM_I8, -128)); /* it wraps */
    for (int64_t first = 0; first < depth; first += EXACT_CENTRED_TERMS) {
        cm_dim start = cm_fixed(first),
               length = cm_fixed(CM_MIN(depth - first, EXACT_CENTRED_TERMS));
        cm_tensor *ones = cm_to(cm_ones(CM_SHAPE(length, 1)), cm_device_of(b.x));
        cm_tensor *rows = cm_weight_from(&(cm_packing){cm_size(b.x, 1), CM_NEVER_QUANTIZES},
                                         CM_TENSORS(cm_narrow(values, 0, start, length), ones));
        sum = add_part(sum, cm_matmul(cm_narrow(a, cm_rank(a) - 1, start, length), rows));
    }
    if (is_all(b.zero, (int)centre)) return sum;
    cm_tensor *zero = b.zero ? cm_cast(b.zero, CM_I32) : cm_constant(CM_I32, 0);
    cm_tensor *totals = cm_sum(cm_cast(a, CM_I32), .axes = CM_AXES(-1), .keep_dims = true);
    return cm_sub(sum, cm_mul(cm_cast(totals, CM_I32), cm_sub(zero, cm_scalar((double)centre))));
}

/* The short sums are one more axis of the batch, so their number may be dynamic. */
static cm_tensor *times_batch(cm_tensor *a, cm_tensor *b) {
    CM_REQUIRE_TENSOR(b);
    cm_dim one = cm_fixed(1), depth = cm_dim_of(a, -1), last = cm_dim_sub(depth, one);
    if (!depth.expression && depth.size <= EXACT_TERMS) return cm_cast(cm_matmul(a, b), CM_I32);
    cm_dim count =
        cm_dim_add(cm_dim_div(cm_dim_max(last, cm_fixed(0)), cm_fixed(EXACT_TERMS)), one);
    cm_dim length = cm_dim_add(cm_dim_div(last, count), one);
    cm_dim spare = cm_dim_sub(cm_dim_mul(count, length), depth);
    int across = cm_rank(a) - 1, down = cm_rank(b) - 2;
    a = cm_reshape_axes(cm_pad_axis(a, across, cm_fixed(0), spare), across, 1,
                        CM_SHAPE(count, length));
    b = cm_reshape_axes(cm_pad_axis(b, down, cm_fixed(0), spare), down, 1, CM_SHAPE(count, length));
    cm_tensor *parts = cm_cast(cm_matmul(cm_transpose(a, -3, -2), b), CM_I32);
    return cm_cast(cm_sum(parts, .axes = CM_AXES(-3)), CM_I32);
}

static cm_tensor *multiply(struct factor a, struct factor b) {
    CM_REQUIRE(check_factor(a) || check_factor(b));
    const cm_shape *left = &a.x->type.shape, *right = &b.x->type.shape;
    if (left->rank < 2 || right->rank < 2 ||
        cm_dim_differs(left->dims[left->rank - 1], right->dims[right->rank - 2]))
        return cm_matmul(cm_cast(steps_of(a), CM_I32), cm_cast(steps_of(b), CM_I32));
    cm_scope scope = begin_exact();
    bool is_weight = right->rank == 2 && cm_shape_is_fixed(right) && cm_shape_count(right).size &&
                     right->dims[0].size <= DEEPEST_WEIGHT && (!b.zero || cm_rank(b.zero) < 2);
    /* A dynamic depth is checked against the other, before either is cut. */
    cm_tensor *steps =
        cm_reshape_axes(steps_of(a), left->rank - 1, 1, CM_SHAPE(right->dims[right->rank - 2]));
    CM_REQUIRE(cm_status_of(steps) && cm_scope_leave(scope));
    return cm_scope_return(scope,
                           is_weight ? times_matrix(steps, b) : times_batch(steps, steps_of(b)));
}

/* A vector of scales or zero points has one for each row of a. Those of b's columns broadcast. */
static cm_tensor *by_row(cm_tensor *each, const cm_tensor *a) {
    if (!each || each->type.shape.rank != 1) return each;
    return a->type.shape.rank > 1 ? cm_unsqueeze(each, 1) : cm_per_tensor(each);
}

static cm_tensor *matmul_integer(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return multiply((struct factor){x[0], by_row(x[2], x[0])}, (struct factor){x[1], x[3]});
}

/* The order of a QLinear operator's inputs. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static cm_tensor *product_of(cm_tensor *a, cm_tensor *b) {
    return cm_mul(cm_cast(a, CM_F32), cm_cast(b, CM_F32));
}

static cm_tensor *requantized(cm_tensor *sums, cm_tensor *scale, cm_tensor *y_scale,
                              cm_tensor *y_zero) {
    CM_REQUIRE(check_factor((struct factor){y_zero}));
    scale = cm_div(scale, cm_cast(cm_per_tensor(y_scale), CM_F32));
    return cm_from_steps(cm_dequantized(sums, scale, NULL), cm_per_tensor(y_zero),
                         y_zero->type.dtype);
}

static cm_tensor *linear_matmul(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *sums = matmul_integer(node, CM_TENSORS(x[A], x[B], x[A_ZERO], x[B_ZERO]));
    return requantized(sums, product_of(by_row(x[A_SCALE], x[A]), x[B_SCALE]), x[Y_SCALE],
                       x[Y_ZERO]);
}

/* Of a, b, their scales, their zero points, and a bias. */
static cm_tensor *matmul_to_float(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *sums = matmul_integer(node, CM_TENSORS(x[0], x[1], x[4], x[5]));
    cm_tensor *y = cm_dequantized(sums, product_of(x[2], x[3]), NULL);
    return cm_cast(x[6] ? cm_add(y, x[6]) : y, cm_dtype_of(x[2]));
}

static cm_tensor *dynamic_matmul(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *a = cm_quantized_to_range(x[0]);
    CM_REQUIRE(cm_status_of(a));
    return matmul_to_float(
        node, CM_TENSORS(cm_at(a, 0), x[1], cm_at(a, 1), x[2], cm_at(a, 2), x[3], x[4]));
}

/* Its I32 bias comes before the result's scale and zero point, without which it gives floats. */
static cm_tensor *linear_gemm(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *bias = x[6], *y_scale = x[7], *y_zero = x[8];
    if (cm_rank(x[A]) != 2 || cm_rank(x[B]) != 2)
        return cm_fail(CM_ERROR_SHAPE, "it needs two matrices");
    if (!y_scale != !y_zero)
        return cm_fail(CM_ERROR_FORMAT, "it needs both y_scale and y_zero_point, or neither");
    cm_tensor *a = cm_integer_attribute(node, "transA", 0) ? cm_transpose(x[A], 0, 1) : x[A];
    cm_tensor *b = cm_integer_attribute(node, "transB", 0) ? cm_transpose(x[B], 0, 1) : x[B];
    cm_tensor *sums =
        multiply((struct factor){a, cm_per_tensor(x[A_ZERO])}, (struct factor){b, x[B_ZERO]});
    if (bias) sums = cm_add(sums, cm_expand(bias, cm_shape_of(sums)));
    cm_tensor *alpha = cm_scalar(cm_float_attribute(node, "alpha", 1));
    cm_tensor *scale = product_of(cm_mul(cm_per_tensor(x[A_SCALE]), alpha), x[B_SCALE]);
    return y_scale ? requantized(sums, scale, y_scale, y_zero) : cm_dequantized(sums, scale, NULL);
}

/* ---- Convolutions ---- */

/* Takes a few of each group's channels at a time. */
static cm_tensor *convolve(const cm_onnx_node *node, cm_tensor *x, cm_tensor *w) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE_TENSOR(w);
    const cm_shape *shape = &w->type.shape;
    cm_dim taps = cm_shape_product(shape, 2, shape->rank), channels = shape->dims[1];
    if (shape->rank < 3 || cm_rank(x) != shape->rank || taps.expression || channels.expression ||
        !taps.size || taps.size > EXACT_TERMS)
        return cm_cast(
            cm_cast(cm_lower_as(node, "Conv", CM_TENSORS(cm_cast(x, CM_F64), cm_cast(w, CM_F64))),
                    CM_I64),
            CM_I32);
    int64_t step = EXACT_TERMS / taps.size;
    if (channels.size <= step) return add_part(NULL, cm_lower_as(node, "Conv", CM_TENSORS(x, w)));
    cm_dim groups = cm_fixed(cm_integer_attribute(node, "group", 1));
    cm_tensor *grouped = cm_reshape_axes(x, 1, 1, CM_SHAPE(groups, channels)), *sum = NULL;
    for (int64_t first = 0; first < channels.size; first += step) {
        cm_dim start = cm_fixed(first), count = cm_fixed(CM_MIN(channels.size - first, step));
        cm_tensor *part = cm_reshape_axes(cm_narrow(grouped, 2, start, count), 1, 2,
                                          CM_SHAPE(cm_dim_mul(groups, count)));
        sum = add_part(sum,
                       cm_lower_as(node, "Conv", CM_TENSORS(part, cm_narrow(w, 1, start, count))));
    }
    return sum;
}

/* One for all, or one for each channel of a tensor of that rank. */
static cm_tensor *by_channel(cm_tensor *each, int rank) {
    return each && each->type.shape.rank ? cm_by_channel(each, rank) : each;
}

static cm_tensor *conv_integer(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = cm_rank(x[1]);
    struct factor image = {x[0], cm_per_tensor(x[2])}, weight = {x[1], by_channel(x[3], rank + 1)};
    CM_REQUIRE(check_factor(image) || check_factor(weight));
    cm_scope scope = begin_exact();
    return cm_scope_return(scope, convolve(node, steps_of(image), steps_of(weight)));
}

static cm_tensor *linear_conv(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = cm_rank(x[A]);
    cm_tensor *sums = conv_integer(node, CM_TENSORS(x[A], x[B], x[A_ZERO], x[B_ZERO]));
    if (x[BIAS]) sums = cm_add(sums, by_channel(x[BIAS], rank));
    cm_tensor *scale = product_of(cm_per_tensor(x[A_SCALE]), by_channel(x[B_SCALE], rank));
    return requantized(sums, scale, x[Y_SCALE], x[Y_ZERO]);
}

#define CONV "auto_pad:s pads:I strides:I kernel_shape:I dilations:I group:i"

const cm_operator cm_integer_product_operators[] = {
    {"MatMulInteger", 10, 0, "TTtt", "", matmul_integer},
    {"QLinearMatMul", 10, 0, "TSTTSTST", "", linear_matmul},
    {"ConvInteger", 10, 0, "TTtt", CONV, conv_integer},
    {"QLinearConv", 10, 0, "TSTTSTSTt", CONV, linear_conv},
    {"com.microsoft.MatMulIntegerToFloat", 1, 0, "TTSSttt", "", matmul_to_float},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 0, "TTStt", "", dynamic_matmul},
    {"com.microsoft.QGemm", 1, 0, "TSTTSTtst", "alpha:f transA:i transB:i", linear_gemm},
    {0},
};
