/* Loops over weights in small storage. Compiled once for each instruction set, as kernels.c is. */
#include "cpu/kernels.h"
#include "cpu/vector.h"

#include <math.h>

/* ---- Widening ---- */

ALWAYS_INLINE vector load_i8(const int8_t *from) {
#if defined(__AVX512F__)
    mask wide = (mask)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(__AVX2__)
    mask wide = (mask)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
#else
    mask wide = {from[0], from[1], from[2], from[3]};
#endif
    return __builtin_convertvector(wide, vector);
}

/* Elements from `at`, and one of them, before their scale. */
ALWAYS_INLINE vector load_stored(cm_dtype dtype, const void *values, int64_t at) {
    if (dtype == CM_I8) return load_i8((const int8_t *)values + at);
    const uint16_t *halves = (const uint16_t *)values + at;
    return dtype == CM_F16 ? load_f16(halves) : (vector)(load_halves(halves) << 16);
}

ALWAYS_INLINE float one_stored(cm_dtype dtype, const void *values, int64_t at) {
    if (dtype == CM_I8) return ((const int8_t *)values)[at];
    uint16_t bits = ((const uint16_t *)values)[at];
    return dtype == CM_F16 ? cm_f16_to_float(bits) : cm_bf16_to_float(bits);
}

/* Calls an inlined function with the type as a constant. */
#define BY_TYPE(function, w, ...)                                 \
    ((w)->dtype == CM_I8    ? function(CM_I8, *(w), __VA_ARGS__)  \
     : (w)->dtype == CM_F16 ? function(CM_F16, *(w), __VA_ARGS__) \
                            : function(CM_BF16, *(w), __VA_ARGS__))

/* ---- Along one row ---- */

ALWAYS_INLINE void scale_row(cm_dtype dtype, cm_stored_rows w, float *y, float factor, bool adds,
                             int64_t row, int64_t first, int64_t count) {
    int64_t start = row * w.length + first, block = dtype == CM_I8 ? first / w.block : 0;
    for (int64_t i = 0; i < count; block++) {
        int64_t end = dtype == CM_I8 ? CM_MIN((block + 1) * w.block - first, count) : count;
        float scale = dtype == CM_I8 ? factor * w.scales[row * w.blocks + block] : factor;
        for (; i + LANES <= end; i += LANES) {
            vector value = load_stored(dtype, w.values, start + i) * scale;
            store(y + i, adds ? load(y + i) + value : value);
        }
        for (; i < end; i++) {
            float value = one_stored(dtype, w.values, start + i) * scale;
            y[i] = adds ? y[i] + value : value;
        }
    }
}

static void expand(float *y, const cm_stored_rows *w, int64_t row, int64_t first, int64_t count) {
    BY_TYPE(scale_row, w, y, 1, false, row, first, count);
}

static void add_row(float *y, float factor, const cm_stored_rows *w, int64_t row, int64_t first,
                    int64_t count) {
    BY_TYPE(scale_row, w, y, factor, true, row, first, count);
}

/* ---- Dot products, with four rows at a time. Past the last, that row is repeated. ---- */

enum { ROWS = 4 };

ALWAYS_INLINE void choose_rows(int64_t rows[], int64_t first, int64_t count) {
    UNROLLED
    for (int r = 0; r < ROWS; r++) rows[r] = first + CM_MIN(r, count - 1);
}

ALWAYS_INLINE void add_totals(float *y, const vector sums[], quarter rest, int64_t count) {
    rest += totals(sums[0], sums[1], sums[2], sums[3]);
    for (int r = 0; r < ROWS && r < count; r++) y[r] += rest[r];
}

ALWAYS_INLINE void add_four_dots(cm_dtype dtype, cm_stored_rows w, float *y, const float *x,
                                 int64_t first, int64_t count) {
    int64_t rows[ROWS];
    choose_rows(rows, first, count);
    vector sums[ROWS] = {{0}};
    quarter rest = {0};
    for (int64_t k = 0, block = 0; k < w.length; block++) {
        int64_t end = dtype == CM_I8 ? CM_MIN(k + w.block, w.length) : w.length;
        vector parts[ROWS] = {{0}};
        float scales[ROWS];
        for (; k + LANES <= end; k += LANES) {
            vector xs = load(x + k);
            UNROLLED
            for (int r = 0; r < ROWS; r++)
                parts[r] += xs * load_stored(dtype, w.values, rows[r] * w.length + k);
        }
        UNROLLED
        for (int r = 0; r < ROWS; r++) {
            scales[r] = dtype == CM_I8 ? w.scales[rows[r] * w.blocks + block] : 1;
            sums[r] += parts[r] * scales[r];
        }
        for (; k < end; k++) {
            UNROLLED
            for (int r = 0; r < ROWS; r++)
                rest[r] += x[k] * (one_stored(dtype, w.values, rows[r] * w.length + k) * scales[r]);
        }
    }
    add_totals(y, sums, rest, count);
}

static void add_dots(float *y, const float *x, const cm_stored_rows *w, int64_t first,
                     int64_t count) {
    for (int64_t i = 0; i < count; i += ROWS)
        BY_TYPE(add_four_dots, w, y + i, x, first + i, count - i);
}

/* ---- Integers ---- */

static void quantize(int8_t *values, float *scales, const float *x, int64_t length, int64_t block) {
    for (int64_t first = 0; first < length; first += block) {
        int64_t end = CM_MIN(first + block, length);
        /* As integers, magnitudes keep their order, with infinity and NaN on top. */
        uint32_t top = 0;
        for (int64_t i = first; i < end; i++) {
            uint32_t bits;
            memcpy(&bits, x + i, sizeof bits);
            top = CM_MAX(top, bits & 0x7fffffff);
        }
        float largest;
        memcpy(&largest, &top, sizeof largest);
        float scale = *scales++ = isfinite(largest) ? largest / 127 : NAN;
        for (int64_t i = first; i < end; i++) {
            float steps = scale > 0 ? rintf(x[i] / scale) : 0;
            values[i] = (int8_t)CM_MAX(CM_MIN(steps, 127), -127);
        }
    }
}

enum { RUN = 32 };

#ifdef __AVX2__
typedef float run_sums __attribute__((vector_size(8 * sizeof(float))));

/* The signs go to x, which is never -128. A pair of products is then at most 2 * 128 * 127, which
 * fits the 16 bits that the instruction saturates at. */
ALWAYS_INLINE run_sums multiply_run(const int8_t *x, const int8_t *w) {
    __m256i xs = _mm256_loadu_si256((const void *)x), ws = _mm256_loadu_si256((const void *)w);
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(ws), _mm256_sign_epi8(xs, ws));
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}
#else
typedef float run_sums __attribute__((vector_size(sizeof(float))));

ALWAYS_INLINE run_sums multiply_run(const int8_t *x, const int8_t *w) {
    int32_t sum = 0;
    for (int i = 0; i < RUN; i++) sum += x[i] * w[i];
    return (run_sums){(float)sum};
}
#endif

ALWAYS_INLINE void add_four_integer_dots(cm_stored_rows w, float *y, const int8_t *x,
                                         const float *x_scales, int64_t first, int64_t count) {
    const int8_t *values = w.values;
    int64_t rows[ROWS];
    choose_rows(rows, first, count);
    run_sums sums[ROWS] = {{0}};
    float rest[ROWS] = {0};
    for (int64_t k = 0, block = 0; k < w.length; block++) {
        int64_t end = CM_MIN(k + w.block, w.length);
        float scales[ROWS];
        UNROLLED
        for (int r = 0; r < ROWS; r++)
            scales[r] = x_scales[block] * w.scales[rows[r] * w.blocks + block];
        for (; k + RUN <= end; k += RUN) {
            UNROLLED
            for (int r = 0; r < ROWS; r++)
                sums[r] += multiply_run(x + k, values + rows[r] * w.length + k) * scales[r];
        }
        if (k == end) continue;
        UNROLLED
        for (int r = 0; r < ROWS; r++) {
            int32_t sum = 0;
            for (int64_t i = k; i < end; i++) sum += x[i] * values[rows[r] * w.length + i];
            rest[r] += (float)sum * scales[r];
        }
        k = end;
    }
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        for (size_t i = 0; i < sizeof(run_sums) / sizeof(float); i++) rest[r] += sums[r][i];
        if (r < count) y[r] += rest[r];
    }
}

static void add_integer_dots(float *y, const int8_t *values, const float *scales,
                             const cm_stored_rows *w, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; i += ROWS)
        add_four_integer_dots(*w, y + i, values, scales, first + i, count - i);
}

/* ---- Packed fields, eight at a time ---- */

typedef int32_t eight_fields __attribute__((vector_size(8 * sizeof(int32_t))));
typedef float eight_floats __attribute__((vector_size(8 * sizeof(float))));

ALWAYS_INLINE void expand_fields(float *y, const uint8_t *from, int bits, const float *scales,
                                 const float *zeros, int64_t blocks, int64_t block) {
    const eight_fields shifts = (eight_fields){0, 1, 2, 3, 4, 5, 6, 7} * bits % 32;
    const int32_t low_bits = (1 << bits) - 1;
    for (int64_t b = 0; b < blocks; b++) {
        float scale = scales[b], zero = zeros[b];
        for (int64_t i = 0; i < block; i += 8, from += bits, y += 8) {
            int32_t source[2] = {0};
            memcpy(source, from, (size_t)bits);
            int32_t low = source[0], high = source[bits / 8];
            eight_fields fields = {low, low, low, low, high, high, high, high};
            fields = fields >> shifts & low_bits;
            eight_floats values = (__builtin_convertvector(fields, eight_floats) - zero) * scale;
            memcpy(y, &values, sizeof values);
        }
    }
}

static void expand_packed(float *y, const uint8_t *fields, int bits, const float *scales,
                          const float *zeros, int64_t blocks, int64_t block) {
    if (bits == 2) expand_fields(y, fields, 2, scales, zeros, blocks, block);
    if (bits == 4) expand_fields(y, fields, 4, scales, zeros, blocks, block);
    if (bits == 8) expand_fields(y, fields, 8, scales, zeros, blocks, block);
}

extern const cm_stored_kernels JOIN(cm_stored_kernels_, CM_ISA);
const cm_stored_kernels JOIN(cm_stored_kernels_, CM_ISA) = {
    .expand = expand,
    .add_row = add_row,
    .add_dots = add_dots,
    .quantize = quantize,
    .add_integer_dots = add_integer_dots,
    .expand_packed = expand_packed,
};
