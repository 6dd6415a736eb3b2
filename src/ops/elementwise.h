/* Ops that apply one scalar function across broadcast inputs. The inputs have one type, except for
 * the condition of `where`; the public functions promote them first. */
#ifndef CM_OPS_ELEMENTWISE_H
#define CM_OPS_ELEMENTWISE_H

#include "trace/apply.h"

/* An op's variant. Integer arithmetic wraps. Integer DIV rounds toward zero, and gives 0 for a zero
 * divisor; integer POW gives what 1 / x^n rounds to for a negative exponent. MINIMUM, MAXIMUM, SIGN
 * and RELU pass NaN on. RELU_GRADIENT(g, y) is 0 where y <= 0, else g. The shifts are of unsigned
 * integers, and give 0 for as many places as the type has bits, or more. */
typedef enum cm_scalar_function {
    CM_NEG,
    CM_ABS,
    CM_SIGN,
    CM_FLOOR,
    CM_CEIL,
    CM_SQRT,
    CM_EXP,
    CM_LOG,
    CM_SIN,
    CM_COS,
    CM_ERF,
    CM_TANH,
    CM_SIGMOID,
    CM_RELU,
    CM_ROUND,
    CM_RECIPROCAL,
    CM_EXPM1,
    CM_LOG1P,
    CM_LOG2,
    CM_LOG10,
    CM_TAN,
    CM_ASIN,
    CM_ACOS,
    CM_ATAN,
    CM_SINH,
    CM_COSH,
    CM_ASINH,
    CM_ACOSH,
    CM_ATANH,
    CM_IS_NAN,
    CM_IS_INFINITE,
    CM_NOT,
    CM_ADD,
    CM_SUB,
    CM_MUL,
    CM_DIV,
    CM_POW,
    CM_ATAN2,
    CM_FMOD,
    CM_MINIMUM,
    CM_MAXIMUM,
    CM_RELU_GRADIENT,
    CM_EQUAL,
    CM_LESS,
    CM_LESS_EQUAL,
    CM_AND,
    CM_OR,
    CM_XOR,
    CM_BIT_AND,
    CM_BIT_OR,
    CM_BIT_XOR,
    CM_SHIFT_LEFT,
    CM_SHIFT_RIGHT,
    CM_WHERE,
    CM_SCALAR_FUNCTION_COUNT,
} cm_scalar_function;

typedef struct cm_elementwise {
    cm_op op;
    cm_kind takes;
    bool compares; /* its result is BOOL */
    /* The gradient of input `i`, from the inputs `x`, the result `y` and its gradient `g`. */
    cm_tensor *(*derivative)(cm_tensor *const x[], cm_tensor *y, cm_tensor *g, int i);
} cm_elementwise;

extern const cm_elementwise cm_elementwise_ops[CM_SCALAR_FUNCTION_COUNT];

/* Applies one as it is, with no promotion. */
#define CM_MAP(function, ...) CM_APPLY(&cm_elementwise_ops[function].op, NULL, __VA_ARGS__)

/* A composite: min(max(x, low), high), with each bound converted to the type of x. */
typedef struct cm_clamp_attributes {
    double low, high;
} cm_clamp_attributes;
extern const cm_op cm_op_clamp;

#endif
