/* F32 functions with C's special cases, and small relative errors. GLSL's own promise neither: its
 * sine may be off by 2^-11, and its pow of a negative number is undefined. */
#ifndef MATH_GLSL
#define MATH_GLSL

/* `size` is not negative. */
float signed_like(float size, float x) {
    return uintBitsToFloat(floatBitsToUint(size) | floatBitsToUint(x) & 0x80000000u);
}

/* x log2(e) is taken in two parts, of which the first is exact, so no error grows with x. */
float exponential(float x) {
    float bounded = clamp(x, -104.0, 89.0);
    float top = uintBitsToFloat(floatBitsToUint(bounded) & 0xfffff000u);
    precise float rest = bounded - top, most = top * 1.4423828125;
    precise float y = exp2(most) * exp2(fma(rest, 1.4423828125, bounded * 3.12228389e-4));
    return is_nan(x) ? x : y;
}

float exponential_minus_one(float x) {
    float series =
        x * (1 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 +
            x * (1.0 / 720 + x * (1.0 / 5040 + x * (1.0 / 40320))))))));
    return abs(x) < 0.5 ? series : exponential(x) - 1;
}

float logarithm(float x) {
    int bits = floatBitsToInt(x);
    if (bits << 1 == 0) return -INFINITY;
    if (bits < 0) return NAN;
    if (!is_finite(x)) return x;
    /* x = 2^n m, with m between the roots of 1/2 and 2. A subnormal is its bits times 2^-149. */
    bool subnormal = bits < 0x800000;
    if (subnormal) bits = floatBitsToInt(float(bits));
    int n = (bits - 0x3f3504f3) >> 23;
    float m = intBitsToFloat(bits - (n << 23));
    /* log m = 2 atanh s */
    float s = (m - 1) / (m + 1), q = s * s;
    float series = 2 * s * (1 + q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9)))));
    return float(subnormal ? n - 149 : n) * 0.693147181 + series;
}

float power(float x, float y) {
    if (!is_nan(y) && y == 0 || !is_nan(x) && x == 1) return 1;
    if (is_nan(x) || is_nan(y)) return NAN;
    bool whole = floor(y) == y, odd = whole && abs(y) < 16777216.0 && (int(y) & 1) != 0;
    if (x < 0 && is_finite(x) && !whole) return NAN;
    float size = abs(x), result = 1;
    if (whole && abs(y) < 16) {
        /* By multiplying, so that squares and the like are exact. */
        if (y < 0) size = 1 / size;
        [[unroll]] for (int bit = 0; bit < 4; bit++, size *= size)
            result = (int(abs(y)) >> bit & 1) != 0 ? result * size : result;
    } else if (size != 1) {
        result = exponential(y * logarithm(size));
    }
    return with_sign(result, odd && has_sign(x));
}

/* The 32 bits of 1 / (2 pi) that follow the first `skipped`, which is -32 to 191. */
uint turn_bits(int skipped) {
    const uint words[8] = {0u,          0x28be60dbu, 0x9391054au, 0x7f09d5f4u,
                           0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau};
    int word = (skipped + 32) >> 5;
    return shift_left64(uvec2(words[word + 1], words[word]), skipped & 31).y;
}

/* sin(x + quarters pi / 2) for x >= 0. The angle is reduced in fixed point (Payne and Hanek), which
 * is as good for large angles as for small. */
float shifted_sine(float x, uint quarters) {
    if (!is_finite(x)) return NAN;
    if (x > 0.785398163) {
        uint bits = floatBitsToUint(x), mantissa = (bits & 0x7fffff) | 0x800000;
        int scale = int(bits >> 23) - 150;
        uvec2 turns = add64(
            multiply64(uvec2(mantissa, 0), uvec2(turn_bits(scale + 32), turn_bits(scale))),
            uvec2(full_product(mantissa, turn_bits(scale + 64)).y, 0));
        quarters += (turns.y + 0x20000000u) >> 30;
        turns = shift_left64(turns, 2);
        uvec2 size = negate64_if(is_negative(turns), turns);
        const float unit = 1.0 / 4294967296.0;
        x = with_sign((float(size.y) + float(size.x) * unit) * (unit * 1.57079633),
                      is_negative(turns));
    }
    float q = x * x;
    float sine = x + x * q * (-1.0 / 6 + q * (1.0 / 120 + q * (-1.0 / 5040 + q * (1.0 / 362880))));
    float cosine = 1 + q * (-1.0 / 2 + q * (1.0 / 24 + q * (-1.0 / 720 + q * (1.0 / 40320))));
    return with_sign((quarters & 1) != 0 ? cosine : sine, (quarters & 2) != 0);
}

float sine(float x) {
    return with_sign(shifted_sine(abs(x), 0), has_sign(x));
}

float cosine(float x) {
    return shifted_sine(abs(x), 1);
}

/* Minimax polynomials: for erf(x) / x below 0.5, and for log2(1 - erf(x)) from there to 4. */
float error_function(float x) {
    float size = min(abs(x), 4.0), q = x * x;
    float near = x * (1.12837917 + q * (-0.376126086 + q * (0.112828225 + q * (-0.0267571591 +
                 q * 0.00471793007))));
    float far = 1 - exp2(3.14963483e-5 + size * (-1.62825736 + size * (-0.916874476 +
                size * (-0.152069541 + size * (0.0330812094 + size * (-0.00463294295 +
                size * 0.000305011005))))));
    return mix(mix(signed_like(far, x), near, size < 0.5), x, is_nan(x));
}

/* A minimax polynomial where the closed form would cancel. */
float hyperbolic_tangent(float x) {
    float size = min(abs(x), 10.0), q = x * x;
    float near = x * (1 + q * (-0.333329573 + q * (0.133209372 + q * (-0.0526838238 +
                 q * 0.0164581135))));
    float far = 1 - 2 / (exp2(size * 2.88539008) + 1);
    return mix(mix(signed_like(far, x), near, size < 0.55), x, is_nan(x));
}

float sigmoid(float x) {
    float small = exponential(-abs(x));
    return (has_sign(x) ? small : 1) / (1 + small);
}

/* x / (u - 1) makes up for the rounding of u = 1 + x. */
float logarithm_of_one_plus(float x) {
    precise float u = 1 + x, kept = u - 1;
    if (!is_finite(x)) return logarithm(x);
    return kept == 0 ? x : logarithm(u) * (x / kept);
}

/* `scale` is 1 / log(base). A small whole power of the base gives a whole number. */
float logarithm_to_base(float x, float base, float scale) {
    float y = logarithm(x) * scale, whole = roundEven(y);
    if (!is_finite(y)) return y;
    bool exact = base == 2 ? floatBitsToUint(x) << 9 == 0 : power(base, whole) == x;
    return exact ? whole : y;
}

/* atan2(y, x). The slope is brought below tan(pi / 8), where the series is short. */
float angle_of(float y, float x) {
    if (is_nan(x) || is_nan(y)) return NAN;
    float low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
    float slope = low == high ? float(high != 0) : is_finite(high) ? low / high : 0;
    bool turned = slope > 0.414213562;
    float t = turned ? (slope - 1) / (slope + 1) : slope, q = t * t;
    float angle = t + t * q * (-1.0 / 3 + q * (1.0 / 5 + q * (-1.0 / 7 + q * (1.0 / 9 +
        q * (-1.0 / 11 + q * (1.0 / 13 + q * (-1.0 / 15 + q * (1.0 / 17))))))));
    if (turned) angle += 0.785398163;
    if (abs(y) > abs(x)) angle = 1.57079633 - angle;
    return with_sign(has_sign(x) ? 3.14159265 - angle : angle, has_sign(y));
}

/* The root of 1 - x^2. */
float other_leg(float x) {
    return is_nan(x) || abs(x) > 1 ? NAN : sqrt((1 - x) * (1 + x));
}

/* exp(x) / 2, which is finite a little further than exp(x). */
float half_exponential(float x) {
    float root = exponential(x / 2);
    precise float y = root / 2 * root;
    return x < 88 ? exponential(x) / 2 : y;
}

float hyperbolic_sine(float x) {
    float grown = exponential_minus_one(abs(x));
    float y = abs(x) < 10 ? (grown + grown / (grown + 1)) / 2 : half_exponential(abs(x));
    return is_nan(x) ? x : with_sign(y, has_sign(x));
}

float hyperbolic_cosine(float x) {
    return half_exponential(abs(x)) + exponential(-abs(x)) / 2;
}

/* log(|x| + root(x^2 + 1)), arranged so that nothing cancels or overflows; and likewise below. */
float inverse_hyperbolic_sine(float x) {
    float size = abs(x), q = x * x;
    float y = size < 4096 ? logarithm_of_one_plus(size + q / (1 + sqrt(1 + q)))
                          : logarithm(size) + 0.693147181;
    return is_nan(x) ? x : with_sign(y, has_sign(x));
}

float inverse_hyperbolic_cosine(float x) {
    if (is_nan(x) || x < 1) return NAN;
    precise float t = x - 1;
    return x < 4096 ? logarithm_of_one_plus(t + sqrt(t * (t + 2))) : logarithm(x) + 0.693147181;
}

float inverse_hyperbolic_tangent(float x) {
    float size = abs(x);
    if (is_nan(x) || size > 1) return NAN;
    float y = size == 1 ? INFINITY : logarithm_of_one_plus(2 * size / (1 - size)) / 2;
    return with_sign(y, has_sign(x));
}

/* C's fmod, exactly: long division of the significands, eight bits at a step. */
float truncated_remainder(float a, float b) {
    uint top = floatBitsToUint(a) & 0x7fffffffu, bottom = floatBitsToUint(b) & 0x7fffffffu;
    if (!is_finite(a) || is_nan(b) || bottom == 0) return NAN;
    if (top < bottom) return a;
    int scale = max(int(bottom >> 23), 1), top_scale = max(int(top >> 23), 1);
    uint divisor = bottom - (uint(scale - 1) << 23);
    uint rest = (top - (uint(top_scale - 1) << 23)) % divisor;
    for (int gap = top_scale - scale; gap > 0; gap -= 8) rest = (rest << min(gap, 8)) % divisor;
    int shift = min(23 - findMSB(rest), scale - 1);
    uint bits = rest == 0 ? 0 : (rest << shift) + (uint(scale - 1 - shift) << 23);
    return with_sign(uintBitsToFloat(bits), has_sign(a));
}

#endif
