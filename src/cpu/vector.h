/* All that the kernels know of the instruction set that they are being compiled for: the width of a
 * vector, and how many vectors of sums a tile of a product can keep in registers. The portable
 * build is SSE2 on x86-64 and NEON on Arm. */
#ifndef CM_CPU_VECTOR_H
#define CM_CPU_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16, TILE_ROWS = 8, TILE_VECTORS = 3 };
#elif defined(__AVX2__)
enum { LANES = 8, TILE_ROWS = 4, TILE_VECTORS = 3 };
#elif defined(__aarch64__)
enum { LANES = 4, TILE_ROWS = 8, TILE_VECTORS = 3 };
#else
enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 2 };
#endif

/* The width of a tile in tile_kernels.c, which has six rows. */
enum { PRODUCT_VECTORS = TILE_ROWS == 8 ? 4 : 2 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t mask __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef float quarter __attribute__((vector_size(4 * sizeof(float))));

/* Names an intrinsic, where there are those that multiply pairs of 16-bit integers. */
#if defined(__AVX512BW__)
#define PAIRWISE(name) _mm512_##name
typedef __m512i integers;
#elif defined(__AVX2__) && !defined(__AVX512F__)
#define PAIRWISE(name) _mm256_##name
typedef __m256i integers;
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

/* With a sanitizer's checks in every copy, these would take minutes to compile. */
#ifdef CM_SANITIZED
#define ALWAYS_INLINE static inline
#define UNROLLED
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 24")
#endif

/* No turn of the next loop needs another's result, even where its output is its input. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Keeps a compiler from loading a vector again at each use. */
#ifdef __AVX2__
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define IN_REGISTER(v) (void)(v)
#endif

ALWAYS_INLINE vector load(const float *from) {
    vector v;
    memcpy(&v, from, sizeof v);
    return v;
}

ALWAYS_INLINE void store(float *to, vector v) {
    memcpy(to, &v, sizeof v);
}

/* A hint, so the address need not be that of anything. */
ALWAYS_INLINE void fetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

ALWAYS_INLINE vector splat(float value) {
    return value - (vector){0};
}

/* The first `count` lanes, from 1 to all of them. The rest load as zeros. */
ALWAYS_INLINE vector load_part(const float *from, int64_t count) {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1 << count) - 1), from);
#elif defined(__AVX2__) && !defined(CM_SANITIZED)
    return _mm256_maskload_ps(from, (__m256i)((mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    if (count == LANES) return load(from);
    vector v = {0};
    for (int i = 0; i < count; i++) v[i] = from[i];
    return v;
#endif
}

ALWAYS_INLINE void store_part(float *to, vector v, int64_t count) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1 << count) - 1), v);
#else
    float all[LANES];
    const float *from = all;
    store(all, v);
    UNROLLED
    for (int size = LANES; size; size /= 2) {
        if (!(count & size)) continue;
        memcpy(to, from, (size_t)size * sizeof(float));
        to += size;
        from += size;
    }
#endif
}

/* Calls an inlined function for each whole vector of `count` floats, and then for the rest. Its
 * last arguments are where it is, and how many lanes it has. */
#define ALONG(count, function, ...)                                                  \
    do {                                                                             \
        int64_t at = 0;                                                              \
        for (; at + LANES <= (count); at += LANES) function(__VA_ARGS__, at, LANES); \
        if (at < (count)) function(__VA_ARGS__, at, (count)-at);                     \
    } while (0)

ALWAYS_INLINE vector load_lanes(const float *from, int64_t lanes) {
    return lanes == LANES ? load(from) : load_part(from, lanes);
}

ALWAYS_INLINE void store_lanes(float *to, vector v, int64_t lanes) {
    if (lanes == LANES)
        store(to, v);
    else
        store_part(to, v, lanes);
}

ALWAYS_INLINE vector choose(mask where, vector yes, vector no) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_blendv_ps(no, yes, (vector)where);
#else
    return (vector)(((mask)yes & where) | ((mask)no & ~where));
#endif
}

/* These give x where either is NaN. */
#if defined(__AVX512F__)
#define at_least(x, bound) ((vector)_mm512_max_ps(bound, x))
#define at_most(x, bound) ((vector)_mm512_min_ps(bound, x))
#elif defined(__AVX2__)
#define at_least(x, bound) ((vector)_mm256_max_ps(bound, x))
#define at_most(x, bound) ((vector)_mm256_min_ps(bound, x))
#else
ALWAYS_INLINE vector at_least(vector x, vector bound) {
    return choose(bound > x, bound, x);
}

ALWAYS_INLINE vector at_most(vector x, vector bound) {
    return choose(bound < x, bound, x);
}
#endif

ALWAYS_INLINE vector between(vector low, vector x, vector high) {
    return at_most(at_least(x, low), high);
}

ALWAYS_INLINE words load_halves(const uint16_t *from) {
#if defined(__AVX512F__)
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(__AVX2__)
    return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
#else
    return (words){from[0], from[1], from[2], from[3]};
#endif
}

ALWAYS_INLINE vector load_f16(const uint16_t *from) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#else
    words bits = load_halves(from), size = bits & 0x7fff;
    words tiny = (words)(size < 0x400), special = (words)(size >= 0x7c00);
    words normal = ((size << 13) + ((127 - 15) << 23)) | (special & 0x7f800000);
    words subnormal = (words)(__builtin_convertvector((mask)size, vector) * 0x1p-24f);
    return (vector)((bits & 0x8000) << 16 | (tiny & subnormal) | (~tiny & normal));
#endif
}

ALWAYS_INLINE bool any(mask m) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)m, (__m512i)m);
#elif defined(__AVX2__)
    return _mm256_movemask_ps((vector)m);
#else
    return m[0] | m[1] | m[2] | m[3];
#endif
}

/* Adds its groups of four lanes together. */
ALWAYS_INLINE quarter fold(vector v) {
    quarter sum = {v[0], v[1], v[2], v[3]};
    UNROLLED
    for (int i = 4; i < LANES; i += 4) sum += (quarter){v[i], v[i + 1], v[i + 2], v[i + 3]};
    return sum;
}

/* The sums of the lanes of four vectors. */
ALWAYS_INLINE quarter totals(vector first, vector second, vector third, vector fourth) {
    quarter a = fold(first), b = fold(second), c = fold(third), d = fold(fourth);
    quarter ab = (quarter){a[0], b[0], a[1], b[1]} + (quarter){a[2], b[2], a[3], b[3]};
    quarter cd = (quarter){c[0], d[0], c[1], d[1]} + (quarter){c[2], d[2], c[3], d[3]};
    return (quarter){ab[0], ab[1], cd[0], cd[1]} + (quarter){ab[2], ab[3], cd[2], cd[3]};
}

#endif
