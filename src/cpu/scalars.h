/* The scalar functions in C, as X(function, its value from a, b and c). MATH(name) is the maths
 * function for the lane's type. */
#ifndef CM_CPU_SCALARS_H
#define CM_CPU_SCALARS_H

/* clang-format off */
#define CM_SCALARS_OF_ANY_LANE(X) \
    X(CM_EQUAL, a == b) \
    X(CM_LESS, a < b) \
    X(CM_LESS_EQUAL, a <= b) \
    X(CM_RELU, a <= 0 ? 0 : a) \
    X(CM_WHERE, a != 0 ? b : c)

#define CM_SCALARS_OF_FLOATS(X) \
    X(CM_NEG, -a) \
    X(CM_ABS, MATH(fabs)(a)) \
    X(CM_SIGN, a > 0 ? 1 : a < 0 ? -1 : a) \
    X(CM_FLOOR, MATH(floor)(a)) \
    X(CM_CEIL, MATH(ceil)(a)) \
    X(CM_SQRT, MATH(sqrt)(a)) \
    X(CM_EXP, MATH(exp)(a)) \
    X(CM_LOG, MATH(log)(a)) \
    X(CM_SIN, MATH(sin)(a)) \
    X(CM_COS, MATH(cos)(a)) \
    X(CM_ERF, MATH(erf)(a)) \
    X(CM_TANH, MATH(tanh)(a)) \
    X(CM_SIGMOID, 1 / (1 + MATH(exp)(-a))) \
    X(CM_ROUND, MATH(rint)(a)) \
    X(CM_RECIPROCAL, 1 / a) \
    X(CM_EXPM1, MATH(expm1)(a)) \
    X(CM_LOG1P, MATH(log1p)(a)) \
    X(CM_LOG2, MATH(log2)(a)) \
    X(CM_LOG10, MATH(log10)(a)) \
    X(CM_TAN, MATH(tan)(a)) \
    X(CM_ASIN, MATH(asin)(a)) \
    X(CM_ACOS, MATH(acos)(a)) \
    X(CM_ATAN, MATH(atan)(a)) \
    X(CM_SINH, MATH(sinh)(a)) \
    X(CM_COSH, MATH(cosh)(a)) \
    X(CM_ASINH, MATH(asinh)(a)) \
    X(CM_ACOSH, MATH(acosh)(a)) \
    X(CM_ATANH, MATH(atanh)(a)) \
    X(CM_IS_NAN, a != a) \
    X(CM_IS_INFINITE, MATH(fabs)(a) == INFINITY) \
    X(CM_ATAN2, MATH(atan2)(a, b)) \
    X(CM_FMOD, MATH(fmod)(a, b)) \
    X(CM_ADD, a + b) \
    X(CM_SUB, a - b) \
    X(CM_MUL, a * b) \
    X(CM_DIV, a / b) \
    X(CM_POW, MATH(pow)(a, b)) \
    X(CM_MINIMUM, a < b || a != a ? a : b) \
    X(CM_MAXIMUM, a > b || a != a ? a : b) \
    X(CM_RELU_GRADIENT, b <= 0 ? 0 : a)

/* Unsigned arithmetic wraps. */
#define CM_SCALARS_OF_INTEGERS(X) \
    X(CM_NEG, -(uint64_t)a) \
    X(CM_ABS, a > 0 ? (uint64_t)a : -(uint64_t)a) \
    X(CM_SIGN, a > 0 ? 1 : a == 0 ? 0 : -1) \
    X(CM_NOT, !a) \
    X(CM_ADD, (uint64_t)a + (uint64_t)b) \
    X(CM_SUB, (uint64_t)a - (uint64_t)b) \
    X(CM_MUL, (uint64_t)a * (uint64_t)b) \
    X(CM_DIV, MATH(divide)(a, b)) \
    X(CM_POW, MATH(power)(a, b)) \
    X(CM_MINIMUM, a < b ? a : b) \
    X(CM_MAXIMUM, a > b ? a : b) \
    X(CM_BIT_AND, a & b) \
    X(CM_BIT_OR, a | b) \
    X(CM_BIT_XOR, a ^ b) \
    X(CM_SHIFT_LEFT, (uint64_t)b < 64 ? (uint64_t)a << b : 0) \
    X(CM_SHIFT_RIGHT, (uint64_t)b < 64 ? (uint64_t)a >> b : 0) \
    X(CM_AND, a && b) \
    X(CM_OR, a || b) \
    X(CM_XOR, a != b)
/* clang-format on */

/* Defines a cm_map_loop. */
#define CM_DEFINE_MAP_LOOP(name, type, value)                          \
    static void name(void *y, const void *const x[3], int64_t count) { \
        const type *first = x[0], *second = x[1], *third = x[2];       \
        for (int64_t i = 0; i < count; i++) {                          \
            type a = first[i], b = second[i], c = third[i];            \
            (void)b, (void)c;                                          \
            ((type *)y)[i] = (type)(value);                            \
        }                                                              \
    }

#endif
