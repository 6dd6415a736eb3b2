/* Rounding the factors of a product to pairs of 16-bit integers. Compiled once for each instruction
 * set, as kernels.c is. */
#include "base/memory.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

#include <math.h>

#ifdef PAIRWISE
/* What one step is worth. The margin is for squares that were too small to count. */
ALWAYS_INLINE float step_for(float squares) {
    return sqrtf(squares + 1e-35f) / 32000;
}

static void round_rows(float *to, int64_t to_down, float *scales, const float *from,
                       int64_t from_down, int64_t rows, int64_t depth) {
    typedef int16_t shorts __attribute__((vector_size(LANES * sizeof(int16_t))));
    for (int64_t i = 0; i < rows; i++, from += from_down, to += to_down) {
        vector squares[4] = {{0}};
        int64_t k = 0;
        for (; k + 4 * LANES <= depth; k += 4 * LANES) {
            UNROLLED
            for (int64_t v = 0; v < 4 * LANES; v += CM_PANEL)
                fetch((uintptr_t)(from + k + v) + (uintptr_t)from_down * 2 * sizeof(float));
            UNROLLED
            for (int64_t v = 0; v < 4; v++)
                squares[v] += load(from + k + v * LANES) * load(from + k + v * LANES);
        }
        for (; k < depth; k += LANES) {
            vector x = load_part(from + k, CM_MIN(depth - k, LANES));
            squares[0] += x * x;
        }
        quarter four = fold((squares[0] + squares[1]) + (squares[2] + squares[3]));
        float step = step_for((four[0] + four[1]) + (four[2] + four[3])), factor = 1 / step;
        scales[i] = step < INFINITY ? step : NAN;
        for (k = 0; k < depth; k += LANES) {
            vector x = k + LANES <= depth ? load(from + k) : load_part(from + k, depth - k);
            shorts steps = __builtin_convertvector((mask)PAIRWISE(cvtps_epi32)(x * factor), shorts);
            memcpy(to + k / 2, &steps, sizeof steps);
        }
    }
}

static void round_panels(float *panels, float *scales, int64_t depth, int64_t columns) {
    enum { VECTORS = CM_PANEL / LANES };
    float *to = panels;
    for (int64_t column = 0; column < columns; column += CM_PANEL, scales += CM_PANEL) {
        const float *from = panels + column * depth;
        vector squares[4][VECTORS] = {{{0}}}, factors[VECTORS];
        for (int64_t k = 0; k < depth; k += 4) {
            UNROLLED
            for (int64_t n = 0; n < 4 * VECTORS; n++) {
                vector x =
                    k + n / VECTORS < depth ? load(from + k * CM_PANEL + n * LANES) : splat(0);
                squares[n / VECTORS][n % VECTORS] += x * x;
            }
        }
        UNROLLED
        for (int64_t v = 0; v < VECTORS; v++) {
            vector steps = (squares[0][v] + squares[1][v]) + (squares[2][v] + squares[3][v]);
            for (int j = 0; j < LANES; j++) steps[j] = step_for(steps[j]);
            factors[v] = 1 / steps;
            store(scales + v * LANES, choose(steps < INFINITY, steps, splat(NAN)));
        }
        for (int64_t k = 0; k < depth; k += 2, from += 2L * CM_PANEL, to += CM_PANEL) {
            UNROLLED
            for (int64_t v = 0; v < VECTORS; v++) {
                vector odd = k + 1 < depth ? load(from + CM_PANEL + v * LANES) : splat(0);
                mask low = (mask)PAIRWISE(cvtps_epi32)(load(from + v * LANES) * factors[v]);
                integers high = PAIRWISE(slli_epi32)(PAIRWISE(cvtps_epi32)(odd * factors[v]), 16);
                store(to + v * LANES, (vector)((low & 0xffff) | (mask)high));
            }
        }
    }
}

/* A weight is its integer times its block's scale. So scales that are rounded to a norm of 32,000,
 * times integers of at most 128, over 128, have no greater norm. */
static void round_blocks(float *to, float *scales, const cm_stored_rows *w, int64_t row,
                         int64_t depth, int64_t column, int64_t columns) {
    float factors[CM_MOST_DEPTH / 2];
    float step = 0;
    for (int64_t end = column + columns, block = -1; column < end; column += CM_PANEL) {
        if (block != column / w->block) {
            block = column / w->block;
            float own[CM_MOST_DEPTH];
            for (int64_t k = 0; k < depth; k++) own[k] = w->scales[(row + k) * w->blocks + block];
            round_rows(factors, 0, &step, own, 0, 1, depth);
        }
        for (int j = 0; j < CM_PANEL; j++) *scales++ = 128 * step;
        const int8_t *even = (const int8_t *)w->values + row * w->length + column;
        for (int64_t k = 0; k < depth; k += 2, to += CM_PANEL) {
            const int8_t *low = even + k * w->length, *high = k + 1 < depth ? low + w->length : low;
            int32_t pair;
            memcpy(&pair, factors + k / 2, sizeof pair);
            __m128i lows = _mm_loadu_si128((const void *)low),
                    highs = _mm_loadu_si128((const void *)high);
            __m128i halves[] = {_mm_unpacklo_epi8(lows, highs), _mm_unpackhi_epi8(lows, highs)};
            UNROLLED
            for (int half = 0; half < 2; half++) {
                __m256i wide = _mm256_slli_epi16(_mm256_cvtepi8_epi16(halves[half]), 8);
                _mm256_storeu_si256((void *)(to + half * CM_PANEL / 2),
                                    _mm256_mulhrs_epi16(wide, _mm256_set1_epi32(pair)));
            }
        }
    }
}
#endif

extern const cm_pair_kernels JOIN(cm_pair_kernels_, CM_ISA);
const cm_pair_kernels JOIN(cm_pair_kernels_, CM_ISA) = {
#ifdef PAIRWISE
    round_rows,
    round_panels,
    round_blocks,
#else
    NULL,
#endif
};
