/* Included ahead of a kernel file that is compiled for AVX2, this has it take its AVX-512 branches.
 * The compiler splits the wide vectors, and each intrinsic becomes its AVX2 twin on either half. So
 * AVX-512's shapes are tested on any x86 machine; the instructions themselves are not. A kernel
 * that uses another intrinsic will not compile until that has a line here. */
#ifndef TESTS_CPU_WIDE_HALVES_H
#define TESTS_CPU_WIDE_HALVES_H

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CM_WIDE_IN_HALVES
#define __AVX512F__ 1
#define __AVX512BW__ 1

/* The kernels' empty assembly pins a vector in a register, which none of these fits. That is for
 * speed, or to keep a product from being fused, and this build fuses none. */
#define __asm__(...) (void)0

union wide_register {
    __m512 floats;
    __m512i integers;
    __m256 half_floats[2];
    __m256i half_integers[2];
};

/* Defines a function whose result has `half` as its half number i. */
#define IN_HALVES(type, kind, name, parameters, half)               \
    static inline type name##_in_halves parameters {                \
        union wide_register result;                                 \
        for (int i = 0; i < 2; i++) result.half_##kind[i] = (half); \
        return result.kind;                                         \
    }
#define FLOATS(name, parameters, half) IN_HALVES(__m512, floats, name, parameters, half)
#define INTEGERS(name, parameters, half) IN_HALVES(__m512i, integers, name, parameters, half)
#define F(x) ((union wide_register){.floats = (x)}.half_floats[i])
#define N(x) ((union wide_register){.integers = (x)}.half_integers[i])
#define NARROW(x) (i ? _mm256_extracti128_si256(x, 1) : _mm256_castsi256_si128(x))

FLOATS(set1_ps, (float x), _mm256_set1_ps(x))
FLOATS(sqrt_ps, (__m512 x), _mm256_sqrt_ps(F(x)))
FLOATS(max_ps, (__m512 a, __m512 b), _mm256_max_ps(F(a), F(b)))
FLOATS(min_ps, (__m512 a, __m512 b), _mm256_min_ps(F(a), F(b)))
FLOATS(cvtph_ps, (__m256i x), _mm256_cvtph_ps(NARROW(x)))
INTEGERS(set1_epi64, (long long x), _mm256_set1_epi64x(x))
INTEGERS(cvtps_epi32, (__m512 x), _mm256_cvtps_epi32(F(x)))
INTEGERS(cvtepu16_epi32, (__m256i x), _mm256_cvtepu16_epi32(NARROW(x)))
INTEGERS(cvtepi8_epi32, (__m128i x), _mm256_cvtepi8_epi32(i ? _mm_srli_si128(x, 8) : x))
INTEGERS(slli_epi32, (__m512i x, int bits), _mm256_slli_epi32(N(x), bits))
INTEGERS(mul_epu32, (__m512i a, __m512i b), _mm256_mul_epu32(N(a), N(b)))
INTEGERS(madd_epi16, (__m512i a, __m512i b), _mm256_madd_epi16(N(a), N(b)))

#undef FLOATS
#undef INTEGERS
#undef F
#undef N
#undef NARROW

static inline __m256i nearest_f16s(__m512 x) {
    union wide_register both = {x};
    return _mm256_set_m128i(_mm256_cvtps_ph(both.half_floats[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(both.half_floats[0], _MM_FROUND_TO_NEAREST_INT));
}

static inline __m512 masked_floats(__mmask16 lanes, const float *from) {
    __m512 x = {0};
    for (int i = 0; i < 16; i++)
        if (lanes >> i & 1) x[i] = from[i];
    return x;
}

static inline void store_masked_floats(float *to, __mmask16 lanes, __m512 x) {
    for (int i = 0; i < 16; i++)
        if (lanes >> i & 1) to[i] = x[i];
}

static inline __mmask16 lanes_in_common(__m512i a, __m512i b) {
    unsigned lanes = 0;
    for (int i = 0; i < 16; i++) lanes |= (unsigned)(((__v16si)(a & b))[i] != 0) << i;
    return (__mmask16)lanes;
}

#undef _mm512_cvtps_ph
#undef _mm512_slli_epi32
#define _mm512_cvtps_ph(x, nearest) nearest_f16s(x)
#define _mm512_maskz_loadu_ps masked_floats
#define _mm512_mask_storeu_ps store_masked_floats
#define _mm512_test_epi32_mask lanes_in_common
#define _mm512_set1_ps set1_ps_in_halves
#define _mm512_sqrt_ps sqrt_ps_in_halves
#define _mm512_max_ps max_ps_in_halves
#define _mm512_min_ps min_ps_in_halves
#define _mm512_cvtph_ps cvtph_ps_in_halves
#define _mm512_set1_epi64 set1_epi64_in_halves
#define _mm512_cvtps_epi32 cvtps_epi32_in_halves
#define _mm512_cvtepu16_epi32 cvtepu16_epi32_in_halves
#define _mm512_cvtepi8_epi32 cvtepi8_epi32_in_halves
#define _mm512_slli_epi32 slli_epi32_in_halves
#define _mm512_mul_epu32 mul_epu32_in_halves
#define _mm512_madd_epi16 madd_epi16_in_halves

#endif
