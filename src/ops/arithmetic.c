/* The public elementwise functions: PyTorch's type promotion in front of the table. */
#include "ops/elementwise.h"

#include "tensor/narrow.h"

#include <cameo/ops.h>

#include <float.h>
#include <math.h>

static int category(cm_dtype dtype) {
    return dtype == CM_BOOL ? 0 : cm_dtype_is_float(dtype) ? 2 : 1;
}

/* A literal gives way to a tensor, and a scalar to a tensor with axes, unless of a higher category.
 */
static int standing(const cm_tensor *x) {
    return x->is_literal ? 0 : x->type.shape.rank == 0 ? 1 : 2;
}

static bool holds(cm_dtype dtype, double value) {
    cm_element element;
    cm_element_store(dtype, &element, value);
    return cm_element_load(dtype, &element) == value;
}

static cm_dtype common_dtype(const cm_tensor *a, const cm_tensor *b) {
    if (standing(a) == standing(b)) return cm_dtype_promote(a->type.dtype, b->type.dtype);
    const cm_tensor *weak = standing(a) < standing(b) ? a : b;
    cm_dtype strong = (weak == a ? b : a)->type.dtype;
    if (weak->is_literal && !cm_dtype_is_float(strong)) {
        if (strong != CM_BOOL && holds(strong, weak->literal)) return strong;
        return holds(CM_I64, weak->literal) ? CM_I64 : CM_F32;
    }
    return category(weak->type.dtype) > category(strong) ? weak->type.dtype : strong;
}

/* The nearest type that the function takes. */
static cm_dtype fitted(cm_scalar_function function, cm_dtype dtype) {
    cm_kind takes = cm_elementwise_ops[function].takes;
    if (function == CM_DIV) takes = CM_KIND_FLOAT;
    if (cm_dtype_kind(dtype) & takes) return dtype;
    return takes == CM_KIND_BOOL ? CM_BOOL : takes == CM_KIND_FLOAT ? CM_F32 : CM_I64;
}

static cm_tensor *as(cm_tensor *x, cm_dtype dtype) {
    return x->type.dtype == dtype ? x : cm_cast(x, dtype);
}

static cm_tensor *unary(cm_scalar_function function, cm_tensor *x, const char *name) {
    CM_REQUIRE(cm_check_tensor(x, name));
    return CM_MAP(function, as(x, fitted(function, x->type.dtype)));
}

static cm_tensor *binary(cm_scalar_function function, cm_tensor *a, cm_tensor *b,
                         const char *name) {
    CM_REQUIRE(cm_check_tensor(a, name) || cm_check_tensor(b, name));
    cm_dtype dtype = fitted(function, common_dtype(a, b));
    /* A half would round a literal such as 1e-8 or 1e5 away before it is used. */
    bool widens = cm_dtype_is_float(dtype) && cm_dtype_size(dtype) < 4 &&
                  !cm_elementwise_ops[function].compares &&
                  ((a->is_literal && !holds(dtype, a->literal)) ||
                   (b->is_literal && !holds(dtype, b->literal)));
    if (widens) return cm_cast(CM_MAP(function, as(a, CM_F32), as(b, CM_F32)), dtype);
    return CM_MAP(function, as(a, dtype), as(b, dtype));
}

#define UNARY(name, function)             \
    cm_tensor *name(cm_tensor *x) {       \
        return unary(function, x, #name); \
    }
#define BINARY(name, function, first, second)          \
    cm_tensor *name(cm_tensor *a, cm_tensor *b) {      \
        return binary(function, first, second, #name); \
    }

UNARY(cm_neg, CM_NEG)
UNARY(cm_abs, CM_ABS)
UNARY(cm_sign, CM_SIGN)
UNARY(cm_sqrt, CM_SQRT)
UNARY(cm_exp, CM_EXP)
UNARY(cm_log, CM_LOG)
UNARY(cm_sin, CM_SIN)
UNARY(cm_cos, CM_COS)
UNARY(cm_erf, CM_ERF)
UNARY(cm_tanh, CM_TANH)
UNARY(cm_sigmoid, CM_SIGMOID)
UNARY(cm_relu, CM_RELU)
UNARY(cm_reciprocal, CM_RECIPROCAL)
UNARY(cm_expm1, CM_EXPM1)
UNARY(cm_log1p, CM_LOG1P)
UNARY(cm_log2, CM_LOG2)
UNARY(cm_log10, CM_LOG10)
UNARY(cm_tan, CM_TAN)
UNARY(cm_asin, CM_ASIN)
UNARY(cm_acos, CM_ACOS)
UNARY(cm_atan, CM_ATAN)
UNARY(cm_sinh, CM_SINH)
UNARY(cm_cosh, CM_COSH)
UNARY(cm_isnan, CM_IS_NAN)
UNARY(cm_isinf, CM_IS_INFINITE)
UNARY(cm_logical_not, CM_NOT)
BINARY(cm_add, CM_ADD, a, b)
BINARY(cm_sub, CM_SUB, a, b)
BINARY(cm_mul, CM_MUL, a, b)
BINARY(cm_div, CM_DIV, a, b)
BINARY(cm_minimum, CM_MINIMUM, a, b)
BINARY(cm_maximum, CM_MAXIMUM, a, b)
BINARY(cm_equal, CM_EQUAL, a, b)
BINARY(cm_less, CM_LESS, a, b)
BINARY(cm_less_equal, CM_LESS_EQUAL, a, b)
BINARY(cm_greater, CM_LESS, b, a)
BINARY(cm_greater_equal, CM_LESS_EQUAL, b, a)
BINARY(cm_logical_and, CM_AND, a, b)
BINARY(cm_logical_or, CM_OR, a, b)
BINARY(cm_logical_xor, CM_XOR, a, b)

cm_tensor *cm_atan2(cm_tensor *y, cm_tensor *x) {
    return binary(CM_ATAN2, y, x, __func__);
}

cm_tensor *cm_square(cm_tensor *x) {
    return binary(CM_MUL, x, x, __func__);
}

cm_tensor *cm_rsqrt(cm_tensor *x) {
    return cm_reciprocal(unary(CM_SQRT, x, __func__));
}

cm_tensor *cm_isfinite(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    return cm_less(cm_abs(x), cm_scalar(INFINITY));
}

cm_tensor *cm_pow(cm_tensor *base, cm_tensor *exponent) {
    return binary(CM_POW, base, exponent, __func__);
}

cm_tensor *cm_not_equal(cm_tensor *a, cm_tensor *b) {
    return cm_logical_not(binary(CM_EQUAL, a, b, __func__));
}

/* Integers are already whole. */
static cm_tensor *rounded(cm_scalar_function function, cm_tensor *x, const char *name) {
    CM_REQUIRE(cm_check_tensor(x, name));
    return cm_dtype_is_float(x->type.dtype) ? CM_MAP(function, x) : cm_cast(x, x->type.dtype);
}

cm_tensor *cm_floor(cm_tensor *x) {
    return rounded(CM_FLOOR, x, __func__);
}

cm_tensor *cm_ceil(cm_tensor *x) {
    return rounded(CM_CEIL, x, __func__);
}

cm_tensor *cm_round(cm_tensor *x) {
    return rounded(CM_ROUND, x, __func__);
}

cm_tensor *cm_trunc(cm_tensor *x) {
    cm_tensor *below = rounded(CM_FLOOR, x, __func__);
    if (cm_status_of(below) || !cm_dtype_is_float(x->type.dtype)) return below;
    return cm_where(cm_less(x, cm_scalar(0)), cm_ceil(x), below);
}

/* ---- Division with a remainder ---- */

/* Each takes two numbers of one type. */
typedef cm_tensor *division(cm_tensor *a, cm_tensor *b);

static cm_tensor *truncated_rest(cm_tensor *a, cm_tensor *b) {
    if (cm_dtype_is_float(cm_dtype_of(a))) return CM_MAP(CM_FMOD, a, b);
    return cm_sub(a, cm_mul(CM_MAP(CM_DIV, a, b), b));
}

/* Where rounding toward zero has rounded up. */
static cm_tensor *overshoots(cm_tensor *rest, cm_tensor *b) {
    cm_tensor *zero = cm_scalar(0);
    return cm_logical_or(cm_logical_and(cm_less(rest, zero), cm_greater(b, zero)),
                         cm_logical_and(cm_greater(rest, zero), cm_less(b, zero)));
}

static cm_tensor *floored_rest(cm_tensor *a, cm_tensor *b) {
    cm_tensor *rest = truncated_rest(a, b);
    return cm_where(overshoots(rest, b), cm_add(rest, b), rest);
}

/* Flooring a / b would be wrong where that rounds up to a whole number, as 1 / 0.1 does. */
static cm_tensor *floored_quotient(cm_tensor *a, cm_tensor *b) {
    cm_dtype dtype = cm_dtype_of(a);
    cm_tensor *rest = truncated_rest(a, b), *quotient = CM_MAP(CM_DIV, a, b);
    if (cm_dtype_is_float(dtype))
        quotient = cm_round(
            cm_where(cm_equal(b, cm_scalar(0)), cm_round(quotient), cm_div(cm_sub(a, rest), b)));
    return cm_sub(quotient, cm_cast(overshoots(rest, b), dtype));
}

static cm_tensor *divide(division *how, cm_tensor *a, cm_tensor *b, const char *name) {
    CM_REQUIRE(cm_check_tensor(a, name) || cm_check_tensor(b, name));
    cm_dtype dtype = fitted(CM_MUL, common_dtype(a, b));
    cm_dtype working = cm_dtype_is_half(dtype) ? CM_F32 : dtype;
    cm_scope scope = cm_scope_begin();
    a = cm_cast(a, working), b = cm_cast(b, working);
    return cm_scope_return(scope, cm_cast(how(a, b), dtype));
}

cm_tensor *cm_fmod(cm_tensor *a, cm_tensor *b) {
    return divide(truncated_rest, a, b, __func__);
}

cm_tensor *cm_remainder(cm_tensor *a, cm_tensor *b) {
    return divide(floored_rest, a, b, __func__);
}

cm_tensor *cm_floor_divide(cm_tensor *a, cm_tensor *b) {
    return divide(floored_quotient, a, b, __func__);
}

/* ---- Choosing ---- */

cm_tensor *cm_where(cm_tensor *condition, cm_tensor *if_true, cm_tensor *if_false) {
    CM_REQUIRE_TENSOR(condition);
    CM_REQUIRE_TENSOR(if_true);
    CM_REQUIRE_TENSOR(if_false);
    cm_dtype dtype = common_dtype(if_true, if_false);
    return CM_MAP(CM_WHERE, condition, as(if_true, dtype), as(if_false, dtype));
}

cm_tensor *cm_masked_fill(cm_tensor *x, cm_tensor *mask, double value) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE_TENSOR(mask);
    cm_shape joint = x->type.shape;
    if (mask->type.dtype != CM_BOOL || !cm_shape_broadcast(&joint, &mask->type.shape) ||
        cm_shape_differs(&joint, &x->type.shape))
        return cm_fail(
            CM_ERROR_SHAPE,
            "masked_fill of %s and %s: the mask must be BOOL, and broadcast to the tensor",
            cm_type_text(&x->type).chars, cm_type_text(&mask->type).chars);
    return CM_MAP(CM_WHERE, mask, cm_constant(x->type.dtype, value), x);
}

cm_tensor *cm_clamp(cm_tensor *x, double low, double high) {
    CM_REQUIRE_TENSOR(x);
    if (isnan(low) || isnan(high)) return cm_fail(CM_ERROR_ARGUMENT, "cm_clamp: a bound is NaN");
    bool whole = floor(low) == low && floor(high) == high;
    cm_dtype dtype = fitted(whole ? CM_MAXIMUM : CM_DIV, x->type.dtype);
    return CM_APPLY(&cm_op_clamp, (&(cm_clamp_attributes){low, high}), as(x, dtype));
}

cm_tensor *cm_nan_to_num(cm_tensor *x, double for_nan, double for_positive, double for_negative) {
    static const double largest[CM_DTYPE_LIMIT] = {
        [CM_F16] = 65504, [CM_BF16] = 0x1.fep127, [CM_F32] = FLT_MAX, [CM_F64] = DBL_MAX};
    CM_REQUIRE_TENSOR(x);
    if (!cm_dtype_is_float(x->type.dtype)) return cm_cast(x, x->type.dtype);
    cm_dtype dtype = x->type.dtype;
    double limit = cm_dtype_is_narrow(dtype) ? cm_narrow_largest(dtype) : largest[dtype];
    double values[] = {for_nan, for_positive, for_negative};
    cm_scope scope = cm_scope_begin();
    cm_tensor *y = x, *masks[] = {cm_isnan(x), cm_equal(x, cm_scalar(INFINITY)),
                                  cm_equal(x, cm_scalar(-INFINITY))};
    for (size_t i = 0; i < CM_COUNT(values); i++)
        y = cm_masked_fill(y, masks[i],
                           fabs(values[i]) > limit ? copysign(limit, values[i]) : values[i]);
    return cm_scope_return(scope, y);
}
