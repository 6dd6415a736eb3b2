/* Rows of op_cases.c: the primitives, and the composites that an MLP and a CNN need. */
#include "ops/assemble.h"
#include "ops/elementwise.h"
#include "ops/window.h"

static cm_tensor *split_heads(cm_tensor *x) {
    return cm_transpose(cm_reshape(x, CM_SHAPE(cm_dim_of(x, 0), cm_dim_of(x, 1), 2, -1)), 1, 2);
}

static cm_tensor *pad_with(cm_tensor *value, cm_tensor *x) {
    return CM_APPLY(&cm_op_pad, (&(cm_pad_attributes){CM_SHAPE(1), CM_SHAPE(2)}), value, x);
}

static const cm_window plain = {{1, 1, 1}, {1, 1, 1}, .groups = 1};
static const cm_window padded = {{1, 1}, {1, 1}, {1, 1}, {1, 1}, .groups = 1};
static const cm_window strided = {{2, 3}, {1, 1}, {1, 2}, {1, 2}, .groups = 1};
static const cm_window dilated = {{2, 1}, {2, 2}, {2, 0}, {2, 0}, .groups = 2};
static const cm_window lopsided = {{3}, {2}, {3}, {1}, .groups = 3};
static const cm_window halving = {{2, 2}, {1, 1}, .kernels = {2, 2}};
static const cm_window overlapping = {{2, 2}, {1, 1}, {1, 1}, {1, 1}, {3, 3}};
static const cm_window sparse = {{1, 1, 2}, {1, 2, 1}, .kernels = {2, 2, 2}};
static const cm_window hanging = {{2}, {1}, {1}, {1}, {2}};

/* clang-format off */
#define UNARY(CASE, name, kind, value) \
    CASE(name, kind "(n,11)", "F32 [3, 11]", cm_##name(x[0]), value)
#define BINARY(CASE, name, kinds, output, value) \
    CASE(name, kinds, output " [3, 2, 5]", cm_##name(x[0], x[1]), value)
#define FLOAT_PAIR "f(n,1,m) f(2,m)"
#define INTEGER_PAIR "s(n,1,m) s(2,m)"

/* CASE(name, inputs, output, function, reference) */
#define CORE_CASES(CASE) \
    UNARY(CASE, neg, "f", -A) \
    UNARY(CASE, abs, "f", fabs(A)) \
    UNARY(CASE, sign, "f", A > 0 ? 1 : -1) \
    UNARY(CASE, floor, "f", floor(A)) \
    UNARY(CASE, ceil, "f", ceil(A)) \
    UNARY(CASE, sqrt, "p", sqrt(A)) \
    UNARY(CASE, exp, "f", exp(A)) \
    UNARY(CASE, log, "p", log(A)) \
    UNARY(CASE, sin, "f", sin(A)) \
    UNARY(CASE, cos, "f", cos(A)) \
    UNARY(CASE, erf, "f", erf(A)) \
    UNARY(CASE, tanh, "f", tanh(A)) \
    UNARY(CASE, sigmoid, "f", 1 / (1 + exp(-A))) \
    UNARY(CASE, relu, "f", fmax(A, 0)) \
    BINARY(CASE, add, FLOAT_PAIR, "F32", A + B) \
    BINARY(CASE, sub, FLOAT_PAIR, "F32", A - B) \
    BINARY(CASE, mul, FLOAT_PAIR, "F32", A * B) \
    BINARY(CASE, div, "f(n,1,m) p(2,m)", "F32", A / B) \
    BINARY(CASE, pow, "p(n,1,m) f(2,m)", "F32", pow(A, B)) \
    BINARY(CASE, minimum, FLOAT_PAIR, "F32", fmin(A, B)) \
    BINARY(CASE, maximum, FLOAT_PAIR, "F32", fmax(A, B)) \
    BINARY(CASE, equal, INTEGER_PAIR, "BOOL", A == B) \
    BINARY(CASE, not_equal, INTEGER_PAIR, "BOOL", A != B) \
    BINARY(CASE, less, FLOAT_PAIR, "BOOL", A < B) \
    BINARY(CASE, less_equal, INTEGER_PAIR, "BOOL", A <= B) \
    BINARY(CASE, greater, INTEGER_PAIR, "BOOL", A > B) \
    BINARY(CASE, greater_equal, FLOAT_PAIR, "BOOL", A >= B) \
    BINARY(CASE, logical_and, "b(n,1,m) b(2,m)", "BOOL", A != 0 && B != 0) \
    BINARY(CASE, logical_or, "b(n,1,m) b(2,m)", "BOOL", A != 0 || B != 0) \
    CASE(where, "b(n,m) f(m) f(n,1)", "F32 [3, 5]", cm_where(x[0], x[1], x[2]), A != 0 ? B : C) \
    CASE(relu_gradient, "f(n,m) f(n,m)", "F32 [3, 5]", CM_MAP(CM_RELU_GRADIENT, x[0], x[1]), B > 0 ? A : 0) \
    CASE(square_of_negatives, "f(n,m)", "F32 [3, 5]", cm_pow(x[0], cm_scalar(2)), A * A) \
    CASE(integer_arithmetic, INTEGER_PAIR, "I32 [3, 2, 5]", \
         cm_maximum(cm_mul(cm_abs(x[0]), cm_neg(x[1])), cm_sub(x[1], cm_scalar(3))), fmax(fabs(A) * -B, B - 3)) \
    CASE(integer_quotient, "s(n,m)", "I32 [3, 5]", CM_MAP(CM_DIV, x[0], cm_constant(CM_I32, -4)), trunc(A / -4)) \
    CASE(promotion, "s(n,m) f(m)", "F32 [3, 5]", cm_add(cm_div(x[0], cm_scalar(4)), x[1]), A / 4 + B) \
    CASE(cast_to_integer, "f(n,m)", "I64 [3, 5]", cm_cast(cm_mul(x[0], cm_scalar(4)), CM_I64), trunc(A * 4)) \
    CASE(cast_from_bool, "b(n,m)", "F32 [3, 5]", cm_cast(x[0], CM_F32), A) \
    CASE(cast_from_bytes, "i256(n,m)", "F32 [3, 5]", cm_cast(cm_cast(x[0], CM_U8), CM_F32), A) \
    CASE(cast_through_half, "s(n,m)", "F32 [3, 5]", cm_cast(cm_cast(x[0], CM_F16), CM_F32), A) \
    CASE(watch, "f(n)", "F32 [3]", cm_watch(x[0]), A) \
    CASE(sizes, "f(n,m)", "F32 [3, 5]", \
         cm_mul(x[0], cm_dim_tensor(cm_dim_div(cm_dim_mul(cm_dim_of(x[0], 0), cm_dim_of(x[0], 1)), CM_DIM(2)))), A * 7) \
    CASE(arange, "f(n,m)", "F32 [3, 5]", \
         cm_add(x[0], cm_to(cm_arange(cm_dim_of(x[0], 1)), cm_device_of(x[0]))), A + (double)j) \
    CASE(full, "f(n,m)", "F32 [3, 5]", cm_mul(x[0], cm_full(CM_F32, cm_shape_of(x[0]), 2.5)), A * 2.5) \
    \
    CASE(reshape, "f(n,6)", "F32 [9, 2]", cm_reshape(x[0], CM_SHAPE(-1, 2)), x[0].values[i * 2 + j]) \
    CASE(flatten, "f(n,2,m)", "F32 [3, 10]", cm_flatten(x[0], 1), X(0, i, j / 5, j % 5)) \
    CASE(flatten_a_view, "f(n,m)", "F32 [15]", cm_flatten(cm_transpose(x[0], 0, 1), 0), X(0, i % 3, i / 3)) \
    CASE(squeeze, "f(n,1,m)", "F32 [3, 5, 1]", cm_unsqueeze(cm_squeeze(x[0], 1), -1), X(0, i, 0, j)) \
    CASE(permute, "f(n,2,m)", "F32 [5, 3, 2]", cm_permute(x[0], CM_AXES(2, 0, 1)), X(0, j, k, i)) \
    CASE(split_heads, "f(n,m,8)", "F32 [3, 2, 5, 4]", split_heads(x[0]), X(0, i, k, j * 4 + l)) \
    CASE(expand, "f(n,1)", "F32 [2, 3, 4]", cm_expand(x[0], CM_SHAPE(2, cm_dim_of(x[0], 0), 4)), X(0, j, 0)) \
    CASE(slice, "f(n,m)", "F32 [3, 3]", cm_slice(x[0], 1, 1, -1), X(0, i, j + 1)) \
    CASE(slice_by_two, "f(n,m)", "F32 [3, 3]", cm_slice_by(x[0], 1, CM_DIM(0), CM_DIM(CM_END), 2), X(0, i, j * 2)) \
    CASE(slice_backwards, "f(m,n)", "F32 [2, 3]", cm_slice_by(x[0], 0, CM_DIM(-2), CM_DIM(-100), -3), X(0, 3 - i * 3, j)) \
    CASE(slice_to_a_size, "f(8,2) f(m,2)", "F32 [5, 2]", cm_add(cm_slice(x[0], 0, 0, cm_dim_of(x[1], 0)), x[1]), X(0, i, j) + B) \
    CASE(concat, "f(n,m) f(n,2)", "F32 [3, 12]", cm_concat(CM_TENSORS(x[0], x[1], x[0]), 1), \
         j < 5 ? X(0, i, j) : j < 7 ? X(1, i, j - 5) : X(0, i, j - 7)) \
    CASE(pad, "f(n,m)", "F32 [4, 8]", cm_pad(x[0], CM_SHAPE(0, 2), CM_SHAPE(1, 1), 0.5), \
         i < 3 && j >= 2 && j < 7 ? X(0, i, j - 2) : 0.5) \
    CASE(pad_with_a_tensor, "f() f(m)", "F32 [8]", pad_with(x[0], x[1]), i >= 1 && i < 6 ? X(1, i - 1) : X(0, 0)) \
    CASE(gather, "f(n,4) i4(n,m)", "F32 [3, 5]", cm_gather(x[0], 1, x[1]), X(0, i, (int64_t)B)) \
    CASE(gather_from_the_end, "f(4,m) i4(n,m)", "F32 [3, 5]", cm_gather(x[0], 0, cm_sub(x[1], cm_scalar(4))), X(0, (int64_t)B, j)) \
    CASE(scatter_add, "f(n,4) i4(n,m) f(n,m)", "F32 [3, 4]", cm_scatter_add(x[0], 1, x[1], x[2]), scattered(x, i, j)) \
    CASE(index_select, "f(4,3) i4(n,m)", "F32 [3, 5, 3]", cm_index_select(x[0], 0, x[1]), X(0, (int64_t)X(1, i, j), k)) \
    \
    CASE(sum, "f(n,m)", "F32 []", cm_sum(x[0]), OVER(1 | 2).sum) \
    CASE(sum_of_outer_axes, "f(n,4,m)", "F32 [4]", cm_sum(x[0], .axes = CM_AXES(0, -1)), OVER(1 | 4).sum) \
    CASE(sum_of_columns, "f(n,m)", "F32 [1, 5]", cm_sum(x[0], .axes = CM_AXES(0), .keep_dims = true), OVER(1).sum) \
    CASE(count, "b(n,m)", "I64 [3]", cm_sum(x[0], .axes = CM_AXES(1)), OVER(2).sum) \
    CASE(mean, "f(n,m,2)", "F32 [3, 2]", cm_mean(x[0], .axes = CM_AXES(1)), OVER(2).sum / 5) \
    CASE(max, "f(n,m)", "F32 [3]", cm_max(x[0], .axes = CM_AXES(1)), OVER(2).max) \
    CASE(min, "f(n,m)", "F32 [5]", cm_min(x[0], .axes = CM_AXES(0)), OVER(1).min) \
    CASE(argmax, "f(n,m)", "I64 [3]", cm_argmax(x[0], -1), OVER(2).argmax) \
    CASE(argmin_with_ties, "i3(m,n)", "I64 [3]", cm_argmin(cm_cast(x[0], CM_F32), 0), OVER(1).argmin) \
    \
    CASE(matmul, "f(n,m) f(m,4)", "F32 [3, 4]", cm_matmul(x[0], x[1]), dot(&x[0], i * 5, 1, &x[1], j, 4, 5)) \
    CASE(matmul_of_views, "f(m,n) f(4,m)", "F32 [3, 4]", cm_matmul(cm_transpose(x[0], 0, 1), cm_transpose(x[1], 0, 1)), \
         dot(&x[0], i, 3, &x[1], j * 5, 1, 5)) \
    CASE(matmul_of_batches, "f(n,1,2,m) f(4,m,3)", "F32 [3, 4, 2, 3]", cm_matmul(x[0], x[1]), \
         dot(&x[0], (i * 2 + k) * 5, 1, &x[1], j * 15 + l, 3, 5)) \
    CASE(matmul_by_a_vector, "f(n,2,m) f(m)", "F32 [3, 2]", cm_matmul(x[0], x[1]), dot(&x[0], (i * 2 + j) * 5, 1, &x[1], 0, 1, 5)) \
    CASE(linear, "f(n,6) f(4,6) f(4)", "F32 [3, 4]", cm_linear(x[0], x[1], x[2]), dot(&x[0], i * 6, 1, &x[1], j * 6, 1, 6) + C) \
    CASE(linear_of_sequences, "f(n,m,2) f(4,2)", "F32 [3, 5, 4]", cm_linear(x[0], x[1], NULL), \
         dot(&x[0], (i * 5 + j) * 2, 1, &x[1], k * 2, 1, 2)) \
    \
    CASE(conv, "f(n,2,m,4) f(3,2,3,3) f(3)", "F32 [3, 3, 5, 4]", cm_conv(x[0], x[1], x[2], .padding = 1), \
         convolved(&x[0], &x[1], &padded, at) + X(2, j)) \
    CASE(conv_with_strides, "f(n,2,m,7) f(2,2,3,2)", "F32 [3, 2, 3, 4]", \
         cm_conv(x[0], x[1], NULL, .strides = {2, 3}, .paddings = {1, 2}), convolved(&x[0], &x[1], &strided, at)) \
    CASE(conv_with_groups, "f(n,4,m,5) f(2,2,3,2)", "F32 [3, 2, 3, 3]", \
         cm_conv(x[0], x[1], NULL, .strides = {2}, .dilation = 2, .paddings = {2}, .groups = 2), convolved(&x[0], &x[1], &dilated, at)) \
    CASE(conv_1d_depthwise, "f(n,3,m) f(3,1,3)", "F32 [3, 3, 2]", CM_APPLY(&cm_op_conv, &lopsided, x[0], x[1]), \
         convolved(&x[0], &x[1], &lopsided, at)) \
    CASE(conv_3d, "f(n,1,3,2,m) f(2,1,2,1,3)", "F32 [3, 2, 2, 2, 3]", cm_conv(x[0], x[1], NULL), convolved(&x[0], &x[1], &plain, at)) \
    CASE(max_pool, "f(n,2,m,4)", "F32 [3, 2, 2, 2]", cm_max_pool(x[0], 2), pooled(&x[0], &halving, at)) \
    CASE(max_pool_overlapping, "f(n,1,m,4)", "F32 [3, 1, 3, 2]", cm_max_pool(x[0], 3, .stride = 2, .padding = 1), \
         pooled(&x[0], &overlapping, at)) \
    CASE(max_pool_3d, "f(n,1,2,3,m)", "F32 [3, 1, 1, 1, 2]", cm_max_pool(x[0], 2, .strides = {1, 1}, .dilations = {1, 2}), \
         pooled(&x[0], &sparse, at)) \
    CASE(max_pool_ceil, "f(n,2,m)", "F32 [3, 2, 3]", cm_max_pool(x[0], 2, .padding = 1, .ceil_mode = true), pooled(&x[0], &hanging, at)) \
    \
    CASE(softmax, "f(n,m)", "F32 [3, 5]", cm_softmax(x[0], -1), exp(A) / OVER(2).sum_of_powers) \
    CASE(softmax_of_columns, "f(m,n)", "F32 [5, 3]", cm_softmax(x[0], 0), exp(A) / OVER(1).sum_of_powers) \
    CASE(log_softmax, "f(n,2,m)", "F32 [3, 2, 5]", cm_log_softmax(x[0], 2), A - log(OVER(4).sum_of_powers)) \
    CASE(cross_entropy, "f(n,4) i4(n)", "F32 []", cm_cross_entropy(x[0], x[1]), mean_cross_entropy(x)) \
    CASE(cross_entropy_of_each, "f(n,m,4) i4(n,m)", "F32 [3, 5]", cm_cross_entropy(x[0], x[1], .reduction = CM_REDUCTION_NONE), \
         log(OVER(4).sum_of_powers) - X(0, i, j, (int64_t)B)) \
    CASE(mse_loss, "f(n,m) f(n,m)", "F32 [3, 5]", cm_mse_loss(x[0], x[1], .reduction = CM_REDUCTION_NONE), (A - B) * (A - B))
/* clang-format on */
