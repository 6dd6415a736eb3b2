/* Functions of vectors, for the kernels. Each has a relative error under 4 FLT_EPSILON, passes NaN
 * on, and gives a lane the same bits whatever its neighbours hold. */
#ifndef CM_CPU_MATHS_H
#define CM_CPU_MATHS_H

#include "cpu/vector.h"
#include "tensor/dtype.h"

#include <math.h>

ALWAYS_INLINE vector magnitude(vector x) {
    return (vector)((mask)x & INT32_MAX);
}

/* For a y without a sign. */
ALWAYS_INLINE vector with_sign_of(vector x, vector y) {
    return (vector)((mask)y | ((mask)x & INT32_MIN));
}

ALWAYS_INLINE vector square_root(vector x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#else
    return (vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

/* Keeps a product from being contracted with the sum that it goes into. */
ALWAYS_INLINE vector rounded(vector product) {
#if defined(__x86_64__)
    __asm__("" : "+v"(product));
#elif defined(__aarch64__)
    __asm__("" : "+w"(product));
#else
    __asm__("" : "+m"(product));
#endif
    return product;
}

/* ---- Parts of vectors, and halves ---- */

/* True in the first `count` lanes. */
ALWAYS_INLINE mask first_lanes(int64_t count) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    mask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < (int32_t)count;
}

ALWAYS_INLINE void store_f16(uint16_t *to, vector v) {
#if defined(__AVX512F__)
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#else
    for (int i = 0; i < LANES; i++) to[i] = cm_float_to_f16(v[i]);
#endif
}

ALWAYS_INLINE void store_bf16(uint16_t *to, vector v) {
    typedef uint16_t halves __attribute__((vector_size(LANES * sizeof(uint16_t))));
    words bits = (words)v, even = bits + 0x7fff + (bits >> 16 & 1);
    bits = (words)choose(v == v, (vector)even, (vector)(bits | 0x400000));
    halves narrow = __builtin_convertvector(bits >> 16, halves);
    memcpy(to, &narrow, sizeof narrow);
}

/* ---- Polynomials ---- */

/* c[0] + c[1] x + c[2] x^2 + ... */
#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

ALWAYS_INLINE vector horner(vector x, const float c[], int count) {
    vector sum = splat(c[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--) sum = sum * x + c[i];
    return sum;
}

/* ---- Exponentials ---- */

#define ROUNDER 0x1.8p23f /* adding it leaves the nearest integer in the low bits */
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

/* exp(r) - 1, where x = n ln(2) + r and |r| <= ln(2) / 2. `*n` is right in its low 22 bits. The
 * polynomial is a minimax fit. */
ALWAYS_INLINE vector reduced_exp(vector x, words *n) {
    vector shifted = x * 1.44269504f + ROUNDER, whole = shifted - ROUNDER;
    vector r = x - whole * LN2_HIGH - whole * LN2_LOW;
    *n = (words)shifted;
    return r + r * r * POLYNOMIAL(r, 0.5f, 0.166665436f, 0.0416672f, 0.00836652541f, 0.0013882537f);
}

ALWAYS_INLINE vector power_of_two(words n) {
    return (vector)((n + 127) << 23);
}

/* Scaling in two halves reaches subnormals and infinity. */
ALWAYS_INLINE vector vector_exp(vector x) {
    words n;
    vector rest = reduced_exp(at_most(at_least(x, splat(-105)), splat(89)), &n);
    vector first = power_of_two(n >> 1);
    return (rest * first + first) * power_of_two(n - (n >> 1));
}

/* For x <= 0. It gives zero for what would be near or among the subnormals, which are slow. */
ALWAYS_INLINE vector falling_exp(vector x) {
    words n;
    vector rest = reduced_exp(at_least(x, splat(-86)), &n), scale = power_of_two(n);
    return (vector)((mask)(rest * scale + scale) & ~(x < -86));
}

/* For x from -87 to 87. */
ALWAYS_INLINE vector bounded_expm1(vector x) {
    words n;
    vector rest = reduced_exp(x, &n), scale = power_of_two(n);
    return rest * scale + (scale - 1);
}

ALWAYS_INLINE vector vector_expm1(vector x) {
    vector near = bounded_expm1(at_least(x, splat(-20)));
    return choose(x == 0, x, choose(x > 20, vector_exp(x), near));
}

ALWAYS_INLINE vector vector_tanh(vector x) {
    vector m = bounded_expm1(2 * at_most(magnitude(x), splat(10)));
    return with_sign_of(x, magnitude(m / (m + 2)));
}

ALWAYS_INLINE vector vector_sigmoid(vector x) {
    return 1 / (1 + vector_exp(-x));
}

/* erfc(t) = 1 / (1 + w)^8, where w is a minimax fit. Squaring 1 + w as w (w + 2) keeps the small
 * results exact, and the large ones reach 1. */
ALWAYS_INLINE vector vector_erf(vector x) {
    vector t = at_most(magnitude(x), splat(4));
    vector w = t * POLYNOMIAL(t, 0.141047398f, 0.0895244125f, 0.0245421985f, 0.00337401722f,
                              0.00132814474f, 0.000262866039f, 3.16528756e-05f, -3.268256e-06f,
                              4.66955385e-06f);
    w = rounded(w);
    UNROLLED
    for (int i = 0; i < 3; i++) w = rounded(w * (w + 2));
    return with_sign_of(x, w / (w + 1));
}

/* ---- Logarithms ---- */

/* x = 2^n (1 + f), with 1 + f within a factor of sqrt(2) of 1. Then log(1 + f) = 2 atanh(s) for
 * s = f / (2 + f), and 2 s = f - s f. */
ALWAYS_INLINE vector vector_log(vector x) {
    mask is_subnormal = x < 0x1p-126f;
    words bits = (words)choose(is_subnormal, x * 0x1p23f, x);
    mask n = (mask)(bits - 0x3f3504f3) >> 23;
    vector f = (vector)(bits - ((words)n << 23)) - 1, s = f / (2 + f), z = s * s;
    vector whole = __builtin_convertvector(n - (is_subnormal & 23), vector);
    vector tail = z * POLYNOMIAL(z, 2 / 3.0f, 2 / 5.0f, 2 / 7.0f, 2 / 9.0f);
    vector y = whole * LN2_HIGH + (f - (s * (f - tail) - whole * LN2_LOW));
    y = choose(x == 0, splat(-INFINITY), choose(x == INFINITY, x, y));
    return choose(x >= 0, y, splat(NAN));
}

/* The quotient makes up for the rounding of u. */
ALWAYS_INLINE vector vector_log1p(vector x) {
    vector u = 1 + x, lost = (x - (u - 1)) / u;
    return choose(u == 1, x, vector_log(u) + (vector)((mask)lost & (lost == lost)));
}

/* ---- Waves ---- */

/* sin(x + quarters * pi / 2). The angle is reduced in double precision, which is enough below 2^20.
 */
ALWAYS_INLINE vector vector_wave(vector x, int quarters) {
    typedef double wide __attribute__((vector_size(LANES * sizeof(double))));
    vector shifted = x * 0.636619772f + ROUNDER;
    wide n = __builtin_convertvector(shifted - ROUNDER, wide);
    wide rest = __builtin_convertvector(x, wide) - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34;
    vector r = __builtin_convertvector(rest, vector), z = r * r;
    vector sine = r + r * z * POLYNOMIAL(z, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f, 1 / 362880.0f);
    vector cosine =
        POLYNOMIAL(z, 1, -1 / 2.0f, 1 / 24.0f, -1 / 720.0f, 1 / 40320.0f, -1 / 3628800.0f);
    words turn = (words)shifted + (uint32_t)quarters;
    vector y = choose((turn & 1) != 0, cosine, choose(r == 0, x, sine));
    y = (vector)((words)y ^ (turn & 2) << 30);
    mask is_far = magnitude(x) > 0x1p20f;
    for (int i = 0; any(is_far) && i < LANES; i++)
        if (is_far[i]) y[i] = quarters ? cosf(x[i]) : sinf(x[i]);
    return y;
}

#endif
