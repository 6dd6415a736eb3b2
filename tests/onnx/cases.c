#include "onnx/cases.h"

#include "ops/elementwise.h"

#include <math.h>
#include <string.h>

/* ---- Cases that are hard for an exporter ---- */

static cm_tensor *input_itself(cm_tensor *const x[]) {
    return x[0];
}

static cm_tensor *constant_alone(cm_tensor *const x[]) {
    (void)x;
    return FLOATS(1, 2, 3);
}

static cm_tensor *sizes_alone(cm_tensor *const x[]) {
    return cm_dim_tensor(cm_dim_of(x[0], 1));
}

/* The numerator is negative at some sizings. */
static cm_tensor *size_rounds_down(cm_tensor *const x[]) {
    cm_dim gap = cm_dim_sub(cm_dim_of(x[0], 0), cm_dim_of(x[0], 1));
    return cm_add(x[0], cm_dim_tensor(cm_dim_div(gap, CM_DIM(4))));
}

/* The divisor is negative at some sizings. */
static cm_tensor *range_by_a_difference(cm_tensor *const x[]) {
    cm_dim n = cm_dim_of(x[0], 0), m = cm_dim_of(x[0], 1);
    cm_dim divisor = cm_dim_sub(cm_dim_mul(n, CM_DIM(2)), m);
    cm_tensor *truncated = CM_MAP(CM_DIV, cm_dim_tensor(m), cm_dim_tensor(divisor));
    return cm_add(cm_arange(cm_dim_add(cm_dim_div(m, divisor), m)), truncated);
}

/* Written out, the size that a reader of the file finds would have millions of terms. */
static cm_tensor *sizes_upon_sizes(cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    for (int round = 0; round < 12; round++) {
        cm_dim have = cm_dim_of(y, 0), want = cm_dim_add(have, CM_DIM(round % 2 ? -1 : 2));
        cm_dim copies = cm_dim_add(cm_dim_div(want, have), CM_DIM(1));
        y = cm_slice(cm_flatten(cm_expand(y, CM_SHAPE(copies, have)), 0), 0, 0, want);
    }
    return y;
}

/* min(n, 2) is 1 or 2, so only a run tells whether it broadcasts. */
static cm_tensor *axes_that_may_broadcast(cm_tensor *const x[]) {
    return cm_mul(cm_slice(x[0], 0, 0, 2), cm_slice(x[1], 0, 0, 2));
}

static cm_tensor *broadcast_size(cm_tensor *const x[]) {
    return cm_add(x[0], cm_dim_tensor(cm_dim_of(axes_that_may_broadcast(x), 0)));
}

static cm_tensor *reshape_swaps_sizes(cm_tensor *const x[]) {
    return cm_reshape(x[0], CM_SHAPE(cm_dim_of(x[0], 1), 2, cm_dim_of(x[0], 0)));
}

static cm_tensor *reshape_of_nothing(cm_tensor *const x[]) {
    cm_tensor *nothing = cm_reshape(cm_slice(x[0], 1, 0, 0), CM_SHAPE(0, 7));
    return cm_concat(CM_TENSORS(cm_ones(CM_SHAPE(1, 7)), nothing), 0);
}

static cm_tensor *reverse(cm_tensor *const x[]) {
    return cm_slice_by(x[0], 1, CM_DIM(-1), CM_DIM(INT64_MIN), -1);
}

/* It is empty when n is 1. */
static cm_tensor *backward_slice_of_nothing(cm_tensor *const x[]) {
    return cm_concat(CM_TENSORS(x[0], cm_slice_by(x[0], 0, CM_DIM(-2), CM_DIM(-100), -1)), 0);
}

static cm_tensor *strided_slice_of_rank_5(cm_tensor *const x[]) {
    return cm_slice_by(x[0], 4, CM_DIM(1), CM_DIM(CM_END), 3);
}

static cm_tensor *sum_of_a_scalar(cm_tensor *const x[]) {
    return cm_add(cm_sum(x[0]), cm_mean(cm_max(x[0])));
}

static cm_tensor *pool_that_hangs_over(cm_tensor *const x[]) {
    return cm_max_pool(x[0], 3, .stride = 2, .ceil_mode = true);
}

static cm_tensor *pool_with_a_window_in_padding(cm_tensor *const x[]) {
    return cm_max_pool(x[0], 2, .padding = 1, .ceil_mode = true);
}

static cm_tensor *stacked_windows(cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    for (int layer = 0; layer < 5; layer++)
        y = cm_tanh(cm_conv(y, x[1], NULL, .stride = 2, .padding = 1));
    return cm_flatten(y, 1);
}

static cm_tensor *slope_of_a_cube(cm_tensor *const x[]) {
    cm_tensor *watched = cm_watch(x[0]);
    return cm_gradient(cm_mul(watched, cm_mul(watched, watched)), watched);
}

/* Scaled back up, so that the tolerance is relative. 1 + x alone would round all of these away. */
static cm_tensor *precision_near_zero(cm_tensor *const x[]) {
    cm_tensor *scales = cm_unsqueeze(FLOATS(1e-3f, 1e-5f, 1e-7f, 1e-20f), 1);
    cm_tensor *small = cm_mul(x[0], scales);
    return cm_div(cm_stack(CM_TENSORS(cm_log1p(small), cm_expm1(small)), 0), scales);
}

static cm_tensor *logarithms_of_whole_powers(cm_tensor *const x[]) {
    cm_tensor *powers = cm_cast(x[0], CM_F32);
    return cm_add(cm_floor(cm_log2(cm_pow(cm_scalar(2), powers))),
                  cm_floor(cm_log10(cm_cast(cm_pow(cm_scalar(10), x[1]), CM_F32))));
}

/* The input picks them, so that nothing is computed before the file is written. */
static cm_tensor *special_values(cm_tensor *const x[]) {
    cm_tensor *values = FLOATS(0, -0.0f, 1, -1, 200, -200, INFINITY, -INFINITY, NAN);
    cm_tensor *a = cm_index_select(values, 0, x[0]), *b = cm_index_select(values, 0, x[1]);
    cm_tensor *ordered =
        cm_masked_fill(cm_stack(CM_TENSORS(a, b), 0), cm_isnan(cm_sub(a, b)), -INFINITY);
    return cm_stack(CM_TENSORS(cm_atan2(a, b), cm_log1p(a), cm_expm1(a), cm_log2(a),
                               cm_remainder(a, b), cm_floor_divide(a, b), cm_clamp(a, 0, INFINITY),
                               cm_logsumexp(ordered, .axes = CM_AXES(0))),
                    0);
}

/* It is empty when n is 1. */
static cm_tensor *lines_of_nothing(cm_tensor *const x[]) {
    cm_tensor *rest = cm_slice(x[0], 0, 1, CM_END);
    cm_tensor *lines = cm_cumsum(cm_at(cm_sort(cm_roll(rest, 1, 0), 0), 0), 0);
    return cm_stack(CM_TENSORS(cm_vector_norm(cm_tile(lines, CM_SHAPE(2, 2)), 2), cm_prod(rest),
                               cm_logsumexp(cm_tril(rest, 0))),
                    0);
}

#define CASE(function, inputs, output) \
    { #function, function, NULL, inputs, output }

/* Only the first letter of an output is read: F asks for the gradient too. */
static const op_case hard_cases[] = {
    CASE(input_itself, "f(n,2)", "F"),
    CASE(constant_alone, "f(n)", "F"),
    CASE(sizes_alone, "f(n,m)", "I"),
    CASE(size_rounds_down, "f(n,m)", "F"),
    CASE(range_by_a_difference, "f(n,m)", "I"),
    CASE(sizes_upon_sizes, "f(n)", "-"),
    CASE(axes_that_may_broadcast, "f(n,3) f(m,3)", "F"),
    CASE(broadcast_size, "f(n,3) f(m,3)", "F"),
    CASE(reshape_swaps_sizes, "f(n,m,2)", "F"),
    CASE(reshape_of_nothing, "f(3,4)", "F"),
    CASE(reverse, "f(n,m)", "F"),
    CASE(backward_slice_of_nothing, "f(n,2)", "F"),
    CASE(strided_slice_of_rank_5, "f(n,1,2,1,m)", "F"),
    CASE(sum_of_a_scalar, "f()", "F"),
    CASE(pool_that_hangs_over, "f(n,1,m,6)", "F"),
    CASE(pool_with_a_window_in_padding, "f(2,1,5,5)", "F"),
    CASE(stacked_windows, "f(1,1,m,n) f(1,1,3,3)", "F"),
    CASE(slope_of_a_cube, "f(n)", "-"),
    CASE(precision_near_zero, "f(50)", "-"),
    CASE(logarithms_of_whole_powers, "i127(400) i10(400)", "-"),
    CASE(special_values, "i9(600) i9(600)", "-"),
    CASE(lines_of_nothing, "f(n,2)", "-"),
};

int export_case_count(void) {
    return op_case_count + (int)COUNT(hard_cases);
}

const op_case *export_case(int index) {
    return index < op_case_count ? &op_cases[index] : &hard_cases[index - op_case_count];
}

bool is_random(const op_case *which) {
    for (int i = 0; i < op_case_count; i++)
        if (which == &op_cases[i]) return !which->reference;
    return false;
}

bool export_if_possible(cm_callback *callback, void *context, const char *path,
                        const cm_port inputs[], int opset) {
    cm_scope scope = cm_scope_begin();
    cm_export_function(callback, context, path, inputs, .opset = opset);
    cm_status status = cm_scope_end(scope);
    bool too_old = opset && opset < 16 && strstr(cm_last_error(), "scatter_add needs opset 16");
    ck_assert_msg(!status || too_old, "at opset %d: %s", opset, cm_last_error());
    return !status;
}

/* ---- Every type ---- */

#define TYPED(name, formula)                                     \
    static cm_tensor *typed_##name(cm_tensor *a, cm_tensor *b) { \
        (void)b;                                                 \
        return formula;                                          \
    }

TYPED(neg, cm_add(cm_neg(a), a))
TYPED(abs, cm_sign(cm_abs(a)))
TYPED(relu, cm_relu(a))
TYPED(product, cm_sub(cm_mul(a, b), cm_mul(a, cm_minimum(a, b))))
TYPED(quotient, CM_MAP(CM_DIV, cm_mul(a, cm_scalar(3)), cm_constant(cm_dtype_of(a), 2)))
TYPED(square, cm_pow(a, cm_scalar(2)))
TYPED(equal, cm_equal(a, b))
TYPED(choice, cm_where(cm_less(a, b), a, b))
TYPED(sum, cm_sum(a, .axes = CM_AXES(2)))
TYPED(max, cm_max(a, .axes = CM_AXES(2)))
TYPED(max_of_nothing, cm_less(cm_max(cm_slice(a, 2, 0, 0), .axes = CM_AXES(2)), cm_scalar(0)))
TYPED(argmax, cm_argmax(a, 2))
TYPED(moves, cm_expand(cm_transpose(cm_concat(CM_TENSORS(a, b), 1), 0, 1), CM_SHAPE(2, 4, 2, 4)))
TYPED(pad, cm_pad(a, CM_SHAPE(1), CM_SHAPE(2), 1))
TYPED(scatter, cm_scatter_add(a, 2, cm_full(CM_I64, cm_shape_of(b), 1), b))
TYPED(matmul, cm_matmul(a, cm_transpose(b, 1, 2)))
TYPED(linear, cm_linear(a, cm_reshape(b, CM_SHAPE(4, 4)), NULL))
TYPED(pool, cm_max_pool(a, 2))
TYPED(remainder, cm_clamp(cm_remainder(a, cm_scalar(3)), 1, INFINITY))
TYPED(order,
      cm_add(cm_prod(b, .keep_dims = true, .axes = CM_AXES(2)), cm_cumsum(cm_argsort(a, 2), 1)))
TYPED(totals, cm_cumsum(a, 2))
TYPED(copies,
      cm_tile(cm_pad_edges(cm_tril(a, 1), CM_SHAPE(1), CM_SHAPE(2), CM_PAD_REFLECT), CM_SHAPE(2)))
TYPED(replace, cm_scatter(a, 2, cm_full(CM_I64, CM_SHAPE(2, 2, 1), 1), cm_slice(b, 2, 0, 1)))
TYPED(tests, cm_logical_or(cm_isnan(cm_div(a, b)), cm_isinf(cm_div(a, b))))

#define ROW(name) \
    { {#name, NULL, NULL, "i5(2,2,4) i5(2,2,4)"}, typed_##name }

bool typed_case_at(int index, typed_case *which) {
    static const typed_case rows[] = {
        ROW(neg),       ROW(abs),    ROW(relu),    ROW(product), ROW(quotient),       ROW(square),
        ROW(equal),     ROW(choice), ROW(sum),     ROW(max),     ROW(max_of_nothing), ROW(argmax),
        ROW(moves),     ROW(pad),    ROW(scatter), ROW(matmul),  ROW(linear),         ROW(pool),
        ROW(remainder), ROW(order),  ROW(totals),  ROW(copies),  ROW(replace),        ROW(tests),
    };
    static const cm_dtype dtypes[] = {CM_F32, CM_F64, CM_F16, CM_BF16, CM_I8,  CM_U8,  CM_I16,
                                      CM_U16, CM_I32, CM_U32, CM_I64,  CM_U64, CM_BOOL};
    _Static_assert(COUNT(rows) * COUNT(dtypes) == TYPED_CASE_COUNT, "one for each pairing");
    *which = rows[index / (int)COUNT(dtypes)];
    cm_dtype dtype = which->dtype = dtypes[index % (int)COUNT(dtypes)];
    const char *name = which->shape.name;
    if (!strcmp(name, "pool")) return dtype != CM_BOOL && dtype != CM_I64 && dtype != CM_U64;
    if (!strcmp(name, "square")) return dtype != CM_U64;
    return dtype != CM_BOOL || !strstr("quotient scatter matmul linear", name);
}

cm_tensor *typed_forward(void *which, cm_tensor *const x[]) {
    const typed_case *typed = which;
    return cm_cast(typed->function(cm_cast(x[0], typed->dtype), cm_cast(x[1], typed->dtype)),
                   CM_F64);
}

/* ---- Networks ---- */

/* A layer draws its weights when it is made, so each is made in a statement of its own. */
cm_module *small_cnn(void) {
    cm_module *first = cm_nn_conv2d(1, 4, 3, .padding = 1);
    cm_module *second = cm_nn_conv2d(4, 6, 3, .stride = 2);
    cm_module *head = cm_nn_linear(24, 10);
    return cm_nn_sequential(first, cm_nn_relu(), cm_nn_max_pool(2), second, cm_nn_relu(),
                            cm_nn_flatten(), cm_nn_dropout(0.5), head);
}

cm_module *small_mlp(void) {
    cm_module *first = cm_nn_linear(6, 300);
    cm_module *second = cm_nn_linear(300, 3);
    return cm_nn_sequential(first, cm_nn_tanh(), second);
}
