/* One step of a chain. A value is as element.glsl has it, except that a half is held as F32.
 *
 * The driver folds the choices here once it has unrolled the chain's loop. Until then it would copy
 * every function for each step, so constants tell it at once which are never used.
 *
 * A pipeline costs time by the size of the whole shader, so the common build has only floats, BOOL
 * and the common functions. RARE_FUNCTIONS and EVERY_TYPE add to it: see cm_vk_needs_of. */
#include "element.glsl"
#include "convert.glsl"
#include "halves.glsl"
#include "math.glsl"

/* cm_scalar_function */
const uint CM_NEG = 0, CM_ABS = 1, CM_SIGN = 2, CM_FLOOR = 3, CM_CEIL = 4, CM_SQRT = 5, CM_EXP = 6,
           CM_LOG = 7, CM_SIN = 8, CM_COS = 9, CM_ERF = 10, CM_TANH = 11, CM_SIGMOID = 12,
           CM_RELU = 13, CM_ROUND = 14, CM_RECIPROCAL = 15, CM_EXPM1 = 16, CM_LOG1P = 17,
           CM_LOG2 = 18, CM_LOG10 = 19, CM_TAN = 20, CM_ASIN = 21, CM_ACOS = 22, CM_ATAN = 23,
           CM_SINH = 24, CM_COSH = 25, CM_ASINH = 26, CM_ACOSH = 27, CM_ATANH = 28, CM_IS_NAN = 29,
           CM_IS_INFINITE = 30, CM_NOT = 31, CM_ADD = 32, CM_SUB = 33, CM_MUL = 34, CM_DIV = 35,
           CM_POW = 36, CM_ATAN2 = 37, CM_FMOD = 38, CM_MINIMUM = 39, CM_MAXIMUM = 40,
           CM_RELU_GRADIENT = 41, CM_EQUAL = 42, CM_LESS = 43, CM_LESS_EQUAL = 44, CM_AND = 45,
           CM_OR = 46, CM_XOR = 47, CM_BIT_AND = 48, CM_BIT_OR = 49, CM_BIT_XOR = 50,
           CM_SHIFT_LEFT = 51, CM_SHIFT_RIGHT = 52, CM_WHERE = 53;
const uint CM_CHAIN_CAST = 127;

/* A bit for each function that is used, modulo 64. */
layout(constant_id = 24) const uint LOW_FUNCTIONS = 0;
layout(constant_id = 25) const uint HIGH_FUNCTIONS = 0;

#define USES(f) ((((f) % 64 < 32 ? LOW_FUNCTIONS : HIGH_FUNCTIONS) & 1u << (f) % 32) != 0)
#define CASE(f, value) \
    if (USES(f) && function == f) y = value
/* The same without a branch, which is quicker to compile. */
#define PICK(f, value) y = mix(y, value, bvec2(function == f && USES(f)))

/* These are never contracted or regrouped, so a chain rounds as its ops would one by one. */
float exact_sum(float a, float b) {
    precise float y = a + b;
    return y;
}

float exact_product(float a, float b) {
    precise float y = a * b;
    return y;
}

float exact_quotient(float a, float b) {
    precise float y = a / b;
    return y;
}

float of_rare_functions(uint function, float a, float b, float y) {
    CASE(CM_LOG, logarithm(a));
    CASE(CM_SIN, sine(a));
    CASE(CM_COS, cosine(a));
    CASE(CM_EXPM1, exponential_minus_one(a));
    CASE(CM_LOG1P, logarithm_of_one_plus(a));
    CASE(CM_LOG2, logarithm_to_base(a, 2, 1.44269504));
    CASE(CM_LOG10, logarithm_to_base(a, 10, 0.434294482));
    CASE(CM_TAN, sine(a) / cosine(a));
    CASE(CM_ASIN, angle_of(a, other_leg(a)));
    CASE(CM_ACOS, angle_of(other_leg(a), a));
    CASE(CM_ATAN, angle_of(a, 1));
    CASE(CM_SINH, hyperbolic_sine(a));
    CASE(CM_COSH, hyperbolic_cosine(a));
    CASE(CM_ASINH, inverse_hyperbolic_sine(a));
    CASE(CM_ACOSH, inverse_hyperbolic_cosine(a));
    CASE(CM_ATANH, inverse_hyperbolic_tangent(a));
    CASE(CM_ATAN2, angle_of(a, b));
    CASE(CM_FMOD, truncated_remainder(a, b));
    CASE(CM_POW, power(a, b));
    return y;
}

uvec2 integer_size(uint type, uvec2 a) {
    return negate64_if(is_signed(type) && is_negative(a), a);
}

uvec2 integer_quotient(uint type, uvec2 a, uvec2 b) {
    if (b == ZERO) return ZERO;
    uvec2 top = integer_size(type, a), bottom = integer_size(type, b);
    uvec2 size = bits_of(type) < 64 ? uvec2(top.x / bottom.x, 0) : divide64(top, bottom);
    return negate64_if(is_signed(type) && is_negative(a ^ b), size);
}

uvec2 integer_power(uint type, uvec2 base, uvec2 exponent) {
    if (is_signed(type) && is_negative(exponent))
        return integer_size(type, base) != ONE ? ZERO : (exponent.x & 1) != 0 ? base : ONE;
    uvec2 result = ONE;
    for (; exponent != ZERO; exponent = shift_right64(exponent, 1)) {
        if ((exponent.x & 1) != 0) result = multiply64(result, base);
        base = multiply64(base, base);
    }
    return result;
}

uvec2 of_integers(uint function, uint type, uvec2 a, uvec2 b) {
    uvec2 y = ZERO;
    CASE(CM_NEG, negate64(a));
    CASE(CM_ABS, integer_size(type, a));
    CASE(CM_SIGN, negate64_if(is_signed(type) && is_negative(a), from_bool(a != ZERO)));
    CASE(CM_ADD, add64(a, b));
    CASE(CM_SUB, add64(a, negate64(b)));
    CASE(CM_MUL, multiply64(a, b));
    CASE(CM_DIV, integer_quotient(type, a, b));
    CASE(CM_POW, integer_power(type, a, b));
    CASE(CM_BIT_AND, a & b);
    CASE(CM_BIT_OR, a | b);
    CASE(CM_BIT_XOR, a ^ b);
    CASE(CM_SHIFT_LEFT, b.y == 0 && b.x < 64 ? shift_left64(a, int(b.x)) : ZERO);
    CASE(CM_SHIFT_RIGHT, b.y == 0 && b.x < 64 ? shift_right64(a, int(b.x)) : ZERO);
    return y;
}

uint held_type(uint type) {
    return is_float(type) ? F32 : type;
}

/* Both are held types. */
uvec2 cast_held(uint from, uint to, uvec2 a) {
#ifdef EVERY_TYPE
    if (from != to) return from == F64 || to == F64 ? convert_f64(from, to, a) : convert(from, to, a);
#endif
    uint truth = uint(a.x << 1 != 0), converted = mix(truth * 0x3f800000u, truth, to == BOOL);
    return mix(uvec2(converted, 0), a, bvec2(from == to));
}

/* Rounds or wraps a result to what its type can hold. */
uvec2 settled(uint type, uvec2 y) {
    y.x = mix(y.x, floatBitsToUint(nearest_f16(as_float(y))), type == F16);
    y.x = mix(y.x, float_to_bf16(as_float(y)) << 16, type == BF16);
#ifdef EVERY_TYPE
    if (!is_float(type) && bits_of(type) < 64) y = extract(type, y.x, 0);
#endif
    return y;
}

uvec2 apply_step(uint function, uint operand_type, uint result_type, uvec2 a, uvec2 b, uvec2 c) {
    uint type = held_type(operand_type);
    float x = as_float(a), z = as_float(b);
    bool floats = type == F32, x_is_nan = is_nan(x) && floats, z_is_nan = is_nan(z) && floats;
    bool ordered = !x_is_nan && !z_is_nan, negative = x < 0 && !x_is_nan;
    bool below = x < z && ordered, equal = mix(a == b, x == z, floats) && ordered;

    uvec2 y = ZERO;
    PICK(CM_NEG, from_float(with_sign(x, true)));
    PICK(CM_ABS, from_float(abs(x)));
    PICK(CM_SIGN, from_float(mix(float(x > 0) - float(x < 0), x, x_is_nan)));
    PICK(CM_FLOOR, from_float(floor(x)));
    PICK(CM_CEIL, from_float(ceil(x)));
    PICK(CM_SQRT, from_float(mix(mix(x, sqrt(x), is_finite(x)), NAN, negative)));
    PICK(CM_EXP, from_float(exponential(x)));
    PICK(CM_ERF, from_float(error_function(x)));
    PICK(CM_TANH, from_float(hyperbolic_tangent(x)));
    PICK(CM_SIGMOID, from_float(sigmoid(x)));
    PICK(CM_ROUND, from_float(roundEven(x)));
    PICK(CM_RECIPROCAL, from_float(1 / x));
    PICK(CM_ADD, from_float(exact_sum(x, z)));
    PICK(CM_SUB, from_float(exact_sum(x, -z)));
    PICK(CM_MUL, from_float(exact_product(x, z)));
    PICK(CM_DIV, from_float(exact_quotient(x, z)));
    PICK(CM_RELU_GRADIENT, from_float(mix(x, 0.0, z <= 0 && !z_is_nan)));
#ifdef RARE_FUNCTIONS
    y = from_float(of_rare_functions(function, x, z, as_float(y)));
#endif
#ifdef EVERY_TYPE
    if (!floats) {
        y = of_integers(function, type, a, b);
        below = less64(a, b, is_signed(type));
        negative = is_signed(type) && is_negative(a);
    }
#endif
    bool above = !below && !equal && ordered, only_z_is_nan = z_is_nan && !x_is_nan;
    PICK(CM_RELU, mix(a, ZERO, bvec2(negative)));
    PICK(CM_IS_NAN, from_bool(x_is_nan));
    PICK(CM_IS_INFINITE, from_bool(a.x << 1 == 0xff000000u));
    PICK(CM_NOT, a ^ ONE);
    PICK(CM_MINIMUM, mix(a, b, bvec2(above || only_z_is_nan)));
    PICK(CM_MAXIMUM, mix(a, b, bvec2(below || only_z_is_nan)));
    PICK(CM_EQUAL, from_bool(equal));
    PICK(CM_LESS, from_bool(below));
    PICK(CM_LESS_EQUAL, from_bool(below || equal));
    PICK(CM_AND, a & b);
    PICK(CM_OR, a | b);
    PICK(CM_XOR, a ^ b);
    PICK(CM_WHERE, mix(c, b, bvec2(a.x != 0)));
    CASE(CM_CHAIN_CAST, cast_held(type, held_type(result_type), a));
    return settled(result_type, y);
}

#undef PICK
#undef CASE
#undef USES
