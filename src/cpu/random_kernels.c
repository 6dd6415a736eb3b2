/* Compiled once for each instruction set, as kernels.c is. */
#include "ops/random.h"

#include "cpu/kernels.h"
#include "cpu/vector.h"

/* A block's word is the low half of a lane. The high half is of no account. */
typedef uint64_t pairs __attribute__((vector_size(sizeof(vector))));

enum { BLOCKS = LANES / 2, GROUPS = 3, AT_ONCE = 4 * BLOCKS * GROUPS };

ALWAYS_INLINE pairs times(pairs x, uint32_t factor) {
#if defined(__AVX512F__)
    return (pairs)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
#elif defined(__AVX2__)
    return (pairs)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
#else
    return (x & UINT32_MAX) * factor;
#endif
}

ALWAYS_INLINE pairs as_fractions(pairs first, pairs second) {
    words both = (words)((first & UINT32_MAX) | second << 32);
    return (pairs)(__builtin_convertvector((mask)(both >> 8), vector) * 0x1p-24f);
}

/* cm_philox, for many blocks side by side. */
static void draw_some(float *y, cm_key key, uint64_t block) {
    pairs a[GROUPS], b[GROUPS], c[GROUPS], d[GROUPS], steps = {0};
    for (int i = 0; i < BLOCKS; i++) steps[i] = (uint64_t)i;
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        a[g] = steps + (block + (uint64_t)g * BLOCKS);
        b[g] = a[g] >> 32;
        c[g] = key.draw + (pairs){0};
        d[g] = c[g] >> 32;
    }
    pairs low = key.seed + (pairs){0}, high = low >> 32;
    for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
        UNROLLED
        for (int g = 0; g < GROUPS; g++) {
            pairs first = times(a[g], 0xd2511f53), second = times(c[g], 0xcd9e8d57);
            a[g] = second >> 32 ^ b[g] ^ low;
            b[g] = second;
            c[g] = first >> 32 ^ d[g] ^ high;
            d[g] = first;
        }
    }
    UNROLLED
    for (int64_t g = 0; g < GROUPS; g++) {
        pairs front = as_fractions(a[g], b[g]), back = as_fractions(c[g], d[g]);
        UNROLLED
        for (int64_t i = 0; i < BLOCKS; i++)
            memcpy(y + 4 * (g * BLOCKS + i), (uint64_t[]){front[i], back[i]}, 4 * sizeof *y);
    }
}

cm_uniform_loop JOIN(cm_uniform_, CM_ISA);
void JOIN(cm_uniform_, CM_ISA)(float *y, const struct cm_key *key, int64_t block, int64_t count) {
    for (int64_t at = 0; at < count; at += AT_ONCE) {
        float last[AT_ONCE];
        bool is_whole = at + AT_ONCE <= count;
        draw_some(is_whole ? y + at : last, *key, (uint64_t)(block + at / 4));
        if (!is_whole) memcpy(y + at, last, (size_t)(count - at) * sizeof *y);
    }
}
