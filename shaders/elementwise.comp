#version 450
#extension GL_GOOGLE_include_directive : require
/* One scalar function of up to three broadcast inputs. */
#include "common.glsl"
#include "element.glsl"
#include "gate.glsl"
#include "math.glsl"
#include "walk.glsl"

/* cm_scalar_function */
const uint NEG = 0, ABS = 1, SIGN = 2, FLOOR = 3, CEIL = 4, SQRT = 5, EXP = 6, LOG = 7, SIN = 8,
           COS = 9, ERF = 10, TANH = 11, SIGMOID = 12, RELU = 13, ROUND = 14, RECIPROCAL = 15,
           EXPM1 = 16, LOG1P = 17, LOG2 = 18, LOG10 = 19, TAN = 20, ASIN = 21, ACOS = 22, ATAN = 23,
           SINH = 24, COSH = 25, ASINH = 26, ACOSH = 27, ATANH = 28, IS_NAN = 29, IS_INFINITE = 30,
           NOT = 31, ADD = 32, SUB = 33, MUL = 34, DIV = 35, POW = 36, ATAN2 = 37, FMOD = 38,
           MINIMUM = 39, MAXIMUM = 40, RELU_GRADIENT = 41, EQUAL = 42, LESS = 43, LESS_EQUAL = 44,
           AND = 45, OR = 46, XOR = 47, BIT_AND = 48, BIT_OR = 49, BIT_XOR = 50, SHIFT_LEFT = 51,
           SHIFT_RIGHT = 52, WHERE = 53;

layout(constant_id = 2) const uint FUNCTION = NEG;
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint RESULT_TYPE = F32;
layout(constant_id = 5) const uint INPUTS = 1;

OUTPUT(1, y)
INPUT(2, first)
INPUT(3, second)
INPUT(4, third)

float of_floats(float a, float b) {
    switch (FUNCTION) {
    case NEG: return with_sign(a, true);
    case ABS: return abs(a);
    case SIGN: return is_nan(a) ? a : float(a > 0) - float(a < 0);
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case SQRT: return a < 0 ? NAN : is_finite(a) ? sqrt(a) : a;
    case EXP: return exponential(a);
    case LOG: return logarithm(a);
    case SIN: return sine(a);
    case COS: return cosine(a);
    case ERF: return error_function(a);
    case TANH: return hyperbolic_tangent(a);
    case SIGMOID: return sigmoid(a);
    case ROUND: return roundEven(a);
    case RECIPROCAL: return 1 / a;
    case EXPM1: return exponential_minus_one(a);
    case LOG1P: return logarithm_of_one_plus(a);
    case LOG2: return logarithm_to_base(a, 2, 1.44269504);
    case LOG10: return logarithm_to_base(a, 10, 0.434294482);
    case TAN: return sine(a) / cosine(a);
    case ASIN: return angle_of(a, other_leg(a));
    case ACOS: return angle_of(other_leg(a), a);
    case ATAN: return angle_of(a, 1);
    case SINH: return hyperbolic_sine(a);
    case COSH: return hyperbolic_cosine(a);
    case ASINH: return inverse_hyperbolic_sine(a);
    case ACOSH: return inverse_hyperbolic_cosine(a);
    case ATANH: return inverse_hyperbolic_tangent(a);
    case ATAN2: return angle_of(a, b);
    case FMOD: return truncated_remainder(a, b);
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case POW: return power(a, b);
    case RELU_GRADIENT: return !is_nan(b) && b <= 0 ? 0 : a;
    }
    return NAN;
}

bool is_below_zero(uvec2 a) {
    return is_signed(TYPE) && is_negative(a);
}

uvec2 magnitude(uvec2 a) {
    return negate64_if(is_below_zero(a), a);
}

uvec2 integer_power(uvec2 base, uvec2 exponent) {
    if (is_below_zero(exponent))
        return magnitude(base) != ONE ? ZERO : (exponent.x & 1) != 0 ? base : ONE;
    uvec2 result = ONE;
    for (; exponent != ZERO; exponent = exponent >> 1 | uvec2(exponent.y << 31, 0)) {
        if ((exponent.x & 1) != 0) result = multiply64(result, base);
        base = multiply64(base, base);
    }
    return result;
}

uvec2 of_integers(uvec2 a, uvec2 b) {
    switch (FUNCTION) {
    case NEG: return negate64(a);
    case ABS: return magnitude(a);
    case SIGN: return negate64_if(is_below_zero(a), from_bool(a != ZERO));
    case NOT: return a ^ ONE;
    case SUB: return add64(a, negate64(b));
    case MUL: return multiply64(a, b);
    case DIV:
        if (b == ZERO) return ZERO;
        return negate64_if(is_below_zero(a ^ b), divide64(magnitude(a), magnitude(b)));
    case POW: return integer_power(a, b);
    case AND: case BIT_AND: return a & b;
    case OR: case BIT_OR: return a | b;
    case XOR: case BIT_XOR: return a ^ b;
    case SHIFT_LEFT: return b.y == 0 && b.x < 64 ? shift_left64(a, int(b.x)) : ZERO;
    case SHIFT_RIGHT: return b.y == 0 && b.x < 64 ? shift_right64(a, int(b.x)) : ZERO;
    }
    return ZERO;
}

bool are_equal(uvec2 a, uvec2 b) {
    if (is_nan(TYPE, a) || is_nan(TYPE, b)) return false;
    return TYPE == F32 ? as_float(a) == as_float(b) : a == b;
}

uvec2 apply(uvec2 a, uvec2 b, uvec2 c) {
    switch (FUNCTION) {
    case RELU: return less(TYPE, a, ZERO) ? ZERO : a;
    case IS_NAN: return from_bool(is_nan(TYPE, a));
    case IS_INFINITE: return from_bool(a.x << 1 == 0xff000000u);
    case ADD: return add(TYPE, a, b);
    case MINIMUM: return beats(TYPE, false, b, a) ? b : a;
    case MAXIMUM: return beats(TYPE, true, b, a) ? b : a;
    case EQUAL: return from_bool(are_equal(a, b));
    case LESS: return from_bool(less(TYPE, a, b));
    case LESS_EQUAL: return from_bool(less(TYPE, a, b) || are_equal(a, b));
    case WHERE: return a != ZERO ? b : c;
    }
    return TYPE == F32 ? from_float(of_floats(as_float(a), as_float(b))) : of_integers(a, b);
}

void main() {
    if (is_cancelled()) return;
    FOR_EACH_ELEMENT(index) {
        ivec4 at = locate(index);
        uvec2 a = load_first(FUNCTION == WHERE ? BOOL : TYPE, at[1]);
        uvec2 b = INPUTS > 1 ? load_second(TYPE, at[2]) : ZERO;
        uvec2 c = INPUTS > 2 ? load_third(TYPE, at[3]) : ZERO;
        store_y(RESULT_TYPE, at[0], apply(a, b, c));
    }
}
