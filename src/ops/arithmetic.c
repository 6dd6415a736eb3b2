/* The public elementwise functions: PyTorch's type promotion in front of the table. */
#include "ops/elementwise.h"

#include <cameo/ops.h>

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
    bool widens = cm_dtype_is_half(dtype) && !cm_elementwise_ops[function].compares &&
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
UNARY(cm_not, CM_NOT)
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
BINARY(cm_and, CM_AND, a, b)
BINARY(cm_or, CM_OR, a, b)

cm_tensor *cm_pow(cm_tensor *base, cm_tensor *exponent) {
    return binary(CM_POW, base, exponent, __func__);
}

cm_tensor *cm_not_equal(cm_tensor *a, cm_tensor *b) {
    return cm_not(binary(CM_EQUAL, a, b, __func__));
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

cm_tensor *cm_where(cm_tensor *condition, cm_tensor *if_true, cm_tensor *if_false) {
    CM_REQUIRE_TENSOR(condition);
    CM_REQUIRE_TENSOR(if_true);
    CM_REQUIRE_TENSOR(if_false);
    cm_dtype dtype = common_dtype(if_true, if_false);
    return CM_MAP(CM_WHERE, condition, as(if_true, dtype), as(if_false, dtype));
}
