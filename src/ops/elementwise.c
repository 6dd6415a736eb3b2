/* The table of scalar functions: the types that each takes, and its derivative. */
#include "ops/elementwise.h"

#include "ops/assemble.h"

#include <cameo/ops.h>

#include <math.h>

static const cm_elementwise *row_of(const cm_op *op) {
    return &cm_elementwise_ops[op->variant];
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_elementwise *row = row_of(signature->op);
    int first = signature->op->variant == CM_WHERE;
    cm_dtype dtype = signature->inputs[first]->dtype;
    if (first && signature->inputs[0]->dtype != CM_BOOL) return "the condition must be BOOL";
    if (!(cm_dtype_kind(dtype) & row->takes))
        return cm_problem("it is not defined for %s", cm_dtype_name(dtype));
    outputs[0] = *signature->inputs[0];
    outputs[0].dtype = row->compares ? CM_BOOL : dtype;
    for (int i = 1; i < signature->input_count; i++) {
        if (signature->inputs[i]->dtype != dtype) return "the types differ";
        if (!cm_shape_broadcast(&outputs[0].shape, &signature->inputs[i]->shape))
            return "the shapes do not broadcast";
    }
    return NULL;
}

static void gradient(const cm_pullback *pullback) {
    for (int i = 0; i < pullback->input_count; i++)
        if (pullback->needs[i])
            pullback->results[i] =
                row_of(pullback->op)
                    ->derivative(pullback->inputs, pullback->outputs[0], pullback->upstream[0], i);
}

/* ---- Derivatives ---- */

#define DERIVATIVE(name, formula)                                                         \
    static cm_tensor *d_##name(cm_tensor *const x[], cm_tensor *y, cm_tensor *g, int i) { \
        (void)x, (void)y, (void)i;                                                        \
        return formula;                                                                   \
    }

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

/* `value` where x is zero, so that a factor beside it which is zero there stays zero. */
static cm_tensor *unless_zero(cm_tensor *x, cm_tensor *value, cm_tensor *elsewhere) {
    return cm_where(cm_equal(x, ZERO), value, elsewhere);
}

/* All of g to the winner, and half to each in a tie. */
static cm_tensor *share_of(cm_tensor *g, cm_tensor *loses, cm_tensor *const x[]) {
    return cm_where(loses, ZERO, cm_where(cm_equal(x[0], x[1]), cm_mul(g, cm_scalar(0.5)), g));
}

static const double two_over_root_pi = 1.1283791670955126;

DERIVATIVE(neg, cm_neg(g))
DERIVATIVE(abs, cm_mul(g, cm_sign(x[0])))
DERIVATIVE(sqrt, cm_div(g, cm_add(y, y)))
DERIVATIVE(exp, cm_mul(g, y))
DERIVATIVE(log, cm_div(g, x[0]))
DERIVATIVE(sin, cm_mul(g, cm_cos(x[0])))
DERIVATIVE(cos, cm_neg(cm_mul(g, cm_sin(x[0]))))
DERIVATIVE(erf, cm_mul(cm_mul(g, cm_scalar(two_over_root_pi)), cm_exp(cm_neg(cm_mul(x[0], x[0])))))
DERIVATIVE(tanh, cm_mul(g, cm_sub(ONE, cm_mul(y, y))))
DERIVATIVE(sigmoid, cm_mul(g, cm_mul(y, cm_sub(ONE, y))))
DERIVATIVE(relu, CM_MAP(CM_RELU_GRADIENT, g, y))
DERIVATIVE(relu_gradient, i ? NULL : CM_MAP(CM_RELU_GRADIENT, g, x[1]))
DERIVATIVE(add, g)
DERIVATIVE(sub, i ? cm_neg(g) : g)
DERIVATIVE(mul, cm_mul(g, x[!i]))
DERIVATIVE(div, i ? cm_neg(cm_mul(g, cm_div(y, x[1]))) : cm_div(g, x[1]))
DERIVATIVE(pow,
           i ? cm_mul(cm_mul(g, y), cm_log(unless_zero(x[0], ONE, x[0])))
             : cm_mul(cm_mul(g, x[1]), cm_pow(x[0], unless_zero(x[1], ZERO, cm_sub(x[1], ONE)))))
DERIVATIVE(minimum, share_of(g, cm_less(x[!i], x[i]), x))
DERIVATIVE(maximum, share_of(g, cm_less(x[i], x[!i]), x))
DERIVATIVE(where, i == 1 ? cm_where(x[0], g, ZERO) : cm_where(x[0], ZERO, g))

/* The root of 1 - x^2, which does not cancel near 1. */
static cm_tensor *other_leg(cm_tensor *x) {
    return cm_sqrt(cm_mul(cm_sub(ONE, x), cm_add(ONE, x)));
}

/* 1 / (a^2 + b^2), times `factor`; and 0 at the origin. */
static cm_tensor *over_squared_length(cm_tensor *factor, cm_tensor *const x[]) {
    cm_tensor *squares = cm_add(cm_square(x[0]), cm_square(x[1]));
    return cm_div(factor, unless_zero(squares, ONE, squares));
}

DERIVATIVE(reciprocal, cm_neg(cm_mul(cm_mul(g, y), y)))
DERIVATIVE(expm1, cm_mul(g, cm_exp(x[0])))
DERIVATIVE(log1p, cm_div(g, cm_add(x[0], ONE)))
DERIVATIVE(log2, cm_div(g, cm_mul(x[0], cm_scalar(M_LN2))))
DERIVATIVE(log10, cm_div(g, cm_mul(x[0], cm_scalar(M_LN10))))
DERIVATIVE(tan, cm_mul(g, cm_add(cm_square(y), ONE)))
DERIVATIVE(asin, cm_div(g, other_leg(x[0])))
DERIVATIVE(acos, cm_neg(cm_div(g, other_leg(x[0]))))
DERIVATIVE(atan, cm_div(g, cm_add(cm_square(x[0]), ONE)))
DERIVATIVE(sinh, cm_mul(g, cm_cosh(x[0])))
DERIVATIVE(cosh, cm_mul(g, cm_sinh(x[0])))
DERIVATIVE(asinh, cm_div(g, cm_cosh(y)))
DERIVATIVE(acosh, cm_div(g, cm_sinh(y)))
DERIVATIVE(atanh, cm_div(g, cm_mul(cm_sub(ONE, x[0]), cm_add(ONE, x[0]))))
DERIVATIVE(atan2, cm_mul(g, over_squared_length(i ? cm_neg(x[0]) : x[1], x)))
DERIVATIVE(fmod, i ? cm_mul(g, cm_round(cm_div(cm_sub(y, x[0]), x[1]))) : g)

/* ---- Bodies, for the functions that ONNX lacks ---- */

/* u - 1 is exact for the rounded u = exp(x), and x / log(u) makes up for the rounding (Kahan). */
static cm_tensor *expm1_body(const cm_request *request) {
    cm_tensor *x = request->inputs[0], *u = cm_exp(x), *rough = cm_sub(u, ONE);
    cm_tensor *fine = unless_zero(rough, x, cm_mul(rough, cm_div(x, cm_log(u))));
    return cm_where(cm_less(cm_abs(x), ONE), fine, rough);
}

/* Likewise, x / (u - 1) makes up for the rounding of u = 1 + x. */
static cm_tensor *log1p_body(const cm_request *request) {
    cm_tensor *x = request->inputs[0], *u = cm_add(x, ONE), *kept = cm_sub(u, ONE);
    cm_tensor *ratio = cm_where(cm_equal(kept, x), ONE, cm_div(x, kept));
    return unless_zero(kept, x, cm_mul(cm_log(u), ratio));
}

/* A whole power of the base gives a whole number, so that rounding the result down is safe. */
static cm_tensor *logarithm_body(const cm_request *request) {
    double base = request->op->variant == CM_LOG2 ? 2 : 10;
    cm_tensor *x = request->inputs[0], *y = cm_div(cm_log(x), cm_scalar(log(base)));
    cm_tensor *whole = cm_round(y);
    return cm_where(cm_equal(cm_pow(cm_scalar(base), whole), x), whole, y);
}

/* The reciprocal shows the sign of a zero, and the number that of an infinity. */
static cm_tensor *has_minus_sign(cm_tensor *x) {
    return cm_less(cm_add(x, cm_reciprocal(x)), ZERO);
}

static cm_tensor *atan2_body(const cm_request *request) {
    cm_tensor *y = request->inputs[0], *x = request->inputs[1];
    cm_tensor *rise = cm_abs(y), *run = cm_abs(x);
    /* Two zeros have a slope of 0, and two infinities of 1. */
    cm_tensor *angle = cm_atan(cm_where(cm_equal(rise, run), cm_sign(run), cm_div(rise, run)));
    angle = cm_where(has_minus_sign(x), cm_sub(cm_scalar(M_PI), angle), angle);
    return cm_where(has_minus_sign(y), cm_neg(angle), angle);
}

static cm_tensor *relu_gradient_body(const cm_request *request) {
    return cm_where(cm_less_equal(request->inputs[1], ZERO), ZERO, request->inputs[0]);
}

/* A bit at a time, from the lowest. What is left of a signed number in the end is 0 or -1. */
static cm_tensor *bit_and_body(const cm_request *request) {
    cm_tensor *a = request->inputs[0], *b = request->inputs[1];
    cm_dtype dtype = a->type.dtype;
    cm_tensor *two = cm_constant(dtype, 2), *y = cm_constant(dtype, 0);
    int top = 8 * (int)cm_dtype_size(dtype) - 1;
    for (int bit = 0; bit < top; bit++) {
        cm_tensor *of_a = cm_abs(cm_fmod(a, two)), *of_b = cm_abs(cm_fmod(b, two));
        y = cm_add(y, cm_mul(cm_mul(of_a, of_b), cm_constant(dtype, ldexp(1, bit))));
        a = CM_MAP(CM_DIV, cm_sub(a, of_a), two);
        b = CM_MAP(CM_DIV, cm_sub(b, of_b), two);
    }
    double worth = ldexp(cm_dtype_kind(dtype) == CM_KIND_SIGNED ? -1 : 1, top);
    return cm_add(y, cm_mul(cm_mul(a, b), cm_constant(dtype, worth)));
}

/* The sum counts the shared bits twice. */
static cm_tensor *bit_or_body(const cm_request *request) {
    cm_tensor *const *x = request->inputs, *shared = CM_MAP(CM_BIT_AND, x[0], x[1]);
    cm_tensor *y = cm_add(cm_sub(x[0], shared), x[1]);
    return request->op->variant == CM_BIT_XOR ? cm_sub(y, shared) : y;
}

/* ---- On dynamic sizes ---- */

#define FOLD(name, condition, value)                              \
    static bool fold_##name(cm_dim a, cm_dim b, cm_dim *result) { \
        if (!(condition)) return false;                           \
        *result = value;                                          \
        return true;                                              \
    }

/* A size is never the -1 that exporters compare it with. */
static bool known_apart(cm_dim a, cm_dim b) {
    bool a_negative = !a.expression && a.size < 0, b_negative = !b.expression && b.size < 0;
    return cm_dim_differs(a, b) || (a_negative && cm_dim_is_nonnegative(b)) ||
           (b_negative && cm_dim_is_nonnegative(a));
}

/* Toward zero: the quotient of the positive part, less that of the negative part. The divisor may
 * have either sign. */
static cm_dim truncated(cm_dim a, cm_dim b) {
    cm_dim zero = cm_fixed(0), down = cm_dim_div(a, b);
    if (cm_dim_same(cm_dim_mul(down, b), a)) return down;
    if (!cm_dim_is_nonnegative(b)) {
        cm_dim sign = cm_dim_max(cm_dim_min(b, cm_fixed(1)), cm_fixed(-1));
        return cm_dim_mul(sign, truncated(a, cm_dim_max(cm_dim_max(b, cm_dim_sub(zero, b)), zero)));
    }
    return cm_dim_sub(cm_dim_div(cm_dim_max(a, zero), b),
                      cm_dim_div(cm_dim_max(cm_dim_sub(zero, a), zero), b));
}

FOLD(add, true, cm_dim_add(a, b))
FOLD(sub, true, cm_dim_sub(a, b))
FOLD(mul, true, cm_dim_mul(a, b))
FOLD(div, !cm_dim_is(b, 0), truncated(a, b))
FOLD(minimum, true, cm_dim_min(a, b))
FOLD(maximum, true, cm_dim_max(a, b))
FOLD(equal, cm_dim_same(a, b) || known_apart(a, b), cm_fixed(cm_dim_same(a, b)))

/* ---- The table ---- */

#define OP(function, its_name, ...)                                                             \
    {                                                                                           \
        .name = its_name, .infer = infer, .family = CM_FAMILY_ELEMENTWISE, .variant = function, \
        .strided = true, .pointwise = true, __VA_ARGS__                                         \
    }
#define SMOOTH(function, name, kinds, ...)                                                        \
    [function] = {OP(function, #name, .gradient = gradient, __VA_ARGS__), CM_KIND_##kinds, false, \
                  d_##name}
#define FLAT(function, name, kinds)                                                             \
    [function] = {OP(function, #name, .no_gradient = "it is a step function"), CM_KIND_##kinds, \
                  false, NULL}
#define BITWISE(function, name, kinds, ...)                                                  \
    [function] = {OP(function, #name, .no_gradient = "its result is integers", __VA_ARGS__), \
                  CM_KIND_##kinds, false, NULL}
#define LOGICAL(function, name, kinds, ...)                                              \
    [function] = {OP(function, #name, .no_gradient = "its result is BOOL", __VA_ARGS__), \
                  CM_KIND_##kinds, true, NULL}

const cm_elementwise cm_elementwise_ops[CM_SCALAR_FUNCTION_COUNT] = {
    SMOOTH(CM_NEG, neg, NUMBER, ),
    SMOOTH(CM_ABS, abs, NUMBER, ),
    FLAT(CM_SIGN, sign, NUMBER),
    FLAT(CM_FLOOR, floor, FLOAT),
    FLAT(CM_CEIL, ceil, FLOAT),
    SMOOTH(CM_SQRT, sqrt, FLOAT, ),
    SMOOTH(CM_EXP, exp, FLOAT, ),
    SMOOTH(CM_LOG, log, FLOAT, ),
    SMOOTH(CM_SIN, sin, FLOAT, ),
    SMOOTH(CM_COS, cos, FLOAT, ),
    SMOOTH(CM_ERF, erf, FLOAT, ),
    SMOOTH(CM_TANH, tanh, FLOAT, ),
    SMOOTH(CM_SIGMOID, sigmoid, FLOAT, ),
    SMOOTH(CM_RELU, relu, NUMBER, ),
    FLAT(CM_ROUND, round, FLOAT),
    SMOOTH(CM_RECIPROCAL, reciprocal, FLOAT, ),
    SMOOTH(CM_EXPM1, expm1, FLOAT, .body = expm1_body),
    SMOOTH(CM_LOG1P, log1p, FLOAT, .body = log1p_body),
    SMOOTH(CM_LOG2, log2, FLOAT, .body = logarithm_body),
    SMOOTH(CM_LOG10, log10, FLOAT, .body = logarithm_body),
    SMOOTH(CM_TAN, tan, FLOAT, ),
    SMOOTH(CM_ASIN, asin, FLOAT, ),
    SMOOTH(CM_ACOS, acos, FLOAT, ),
    SMOOTH(CM_ATAN, atan, FLOAT, ),
    SMOOTH(CM_SINH, sinh, FLOAT, ),
    SMOOTH(CM_COSH, cosh, FLOAT, ),
    SMOOTH(CM_ASINH, asinh, FLOAT, ),
    SMOOTH(CM_ACOSH, acosh, FLOAT, ),
    SMOOTH(CM_ATANH, atanh, FLOAT, ),
    LOGICAL(CM_IS_NAN, isnan, FLOAT, ),
    LOGICAL(CM_IS_INFINITE, isinf, FLOAT, ),
    LOGICAL(CM_NOT, not, BOOL, ),
    SMOOTH(CM_ADD, add, NUMBER, .fold = fold_add, .fuse = cm_fuse_padded_sum),
    SMOOTH(CM_SUB, sub, NUMBER, .fold = fold_sub),
    SMOOTH(CM_MUL, mul, NUMBER, .fold = fold_mul),
    SMOOTH(CM_DIV, div, NUMBER, .fold = fold_div),
    SMOOTH(CM_POW, pow, NUMBER, ),
    SMOOTH(CM_ATAN2, atan2, FLOAT, .body = atan2_body),
    SMOOTH(CM_FMOD, fmod, FLOAT, ),
    SMOOTH(CM_MINIMUM, minimum, NUMBER, .fold = fold_minimum),
    SMOOTH(CM_MAXIMUM, maximum, NUMBER, .fold = fold_maximum),
    SMOOTH(CM_RELU_GRADIENT, relu_gradient, FLOAT, .body = relu_gradient_body),
    LOGICAL(CM_EQUAL, equal, ANY, .fold = fold_equal),
    LOGICAL(CM_LESS, less, NUMBER, ),
    LOGICAL(CM_LESS_EQUAL, less_equal, NUMBER, ),
    LOGICAL(CM_AND, and, BOOL, ),
    LOGICAL(CM_OR, or, BOOL, ),
    LOGICAL(CM_XOR, xor, BOOL, ),
    BITWISE(CM_BIT_AND, bit_and, INTEGER, .body = bit_and_body),
    BITWISE(CM_BIT_OR, bit_or, INTEGER, .body = bit_or_body),
    BITWISE(CM_BIT_XOR, bit_xor, INTEGER, .body = bit_or_body),
    BITWISE(CM_SHIFT_LEFT, shift_left, UNSIGNED, ),
    BITWISE(CM_SHIFT_RIGHT, shift_right, UNSIGNED, ),
    SMOOTH(CM_WHERE, where, ANY, .moves = 2 | 4),
};

/* ---- Clamp ---- */

static cm_tensor *clamp_body(const cm_request *request) {
    const cm_clamp_attributes *clamp = request->attributes;
    cm_tensor *x = request->inputs[0];
    if (clamp->low > -INFINITY) x = cm_maximum(x, cm_constant(cm_dtype_of(x), clamp->low));
    if (clamp->high < INFINITY) x = cm_minimum(x, cm_constant(cm_dtype_of(x), clamp->high));
    return cm_share(x);
}

/* On a bound it all passes, where cm_maximum would share it. */
static void clamp_gradient(const cm_pullback *pullback) {
    const cm_clamp_attributes *clamp = pullback->attributes;
    if (clamp->low > clamp->high) return;
    cm_tensor *inside = cm_equal(pullback->inputs[0], pullback->outputs[0]);
    pullback->results[0] = cm_where(inside, pullback->upstream[0], ZERO);
}

const cm_op cm_op_clamp = {
    .name = "clamp",
    CM_ATTRIBUTES(cm_clamp_attributes, CM_FIELD(cm_clamp_attributes, FLOAT, low),
                  CM_FIELD(cm_clamp_attributes, FLOAT, high)),
    .infer = cm_infer_same,
    .body = clamp_body,
    .gradient = clamp_gradient,
};
