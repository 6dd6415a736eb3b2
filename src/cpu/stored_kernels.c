/* Loops over weights in small storage. Compiled once for each instruction set, as kernels.c is. */
#include "cpu/kernels.h"
#include "cpu/vector.h"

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
    if (dtype == CM_F32) return load((const float *)values + at);
    if (dtype == CM_I8) return load_i8((const int8_t *)values + at);
    const uint16_t *halves = (const uint16_t *)values + at;
    return dtype == CM_F16 ? load_f16(halves) : (vector)(load_halves(halves) << 16);
}

ALWAYS_INLINE float one_stored(cm_dtype dtype, const void *values, int64_t at) {
    if (dtype == CM_F32) return ((const float *)values)[at];
    if (dtype == CM_I8) return ((const int8_t *)values)[at];
    uint16_t bits = ((const uint16_t *)values)[at];
    return dtype == CM_F16 ? cm_f16_to_float(bits) : cm_bf16_to_float(bits);
}

/* Calls an inlined function with the type as a constant. */
#define BY_TYPE(function, w, ...)                                 \
    ((w)->dtype == CM_F32   ? function(CM_F32, *(w), __VA_ARGS__) \
     : (w)->dtype == CM_I8  ? function(CM_I8, *(w), __VA_ARGS__)  \
     : (w)->dtype == CM_F16 ? function(CM_F16, *(w), __VA_ARGS__) \
                            : function(CM_BF16, *(w), __VA_ARGS__))

/* ---- Walking along a few rows together, a block at a time ---- */

enum { ROWS = 4, RUN = 32, LINE = 64 };

struct walk {
    int64_t starts[ROWS]; /* of each row among the values */
    const float *scales[ROWS];
    int64_t at, end, limit; /* `at` to `end` - 1 share a scale */
    int64_t block;
};

/* Past the last of `count` rows, that one is repeated. */
ALWAYS_INLINE struct walk start_walk(cm_dtype dtype, const cm_stored_rows *w, int rows, int64_t row,
                                     int64_t count, int64_t first, int64_t length) {
    int64_t block = dtype == CM_I8 && first ? first / w->block : 0;
    struct walk walk = {.limit = length, .block = -1};
    walk.end = dtype == CM_I8 ? block * w->block - first : 0;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        int64_t own = row + CM_MIN(r, count - 1);
        walk.starts[r] = own * w->length + first;
        if (dtype == CM_I8) walk.scales[r] = w->scales + own * w->blocks + block;
    }
    return walk;
}

ALWAYS_INLINE bool next_block(cm_dtype dtype, const cm_stored_rows *w, struct walk *walk) {
    walk->end = dtype == CM_I8 ? CM_MIN(walk->end + w->block, walk->limit) : walk->limit;
    walk->block++;
    return walk->at < walk->limit;
}

ALWAYS_INLINE float scale_of(cm_dtype dtype, const struct walk *walk, int r) {
    return dtype == CM_I8 ? walk->scales[r][walk->block] : 1;
}

/* The same run of the rows that come next. Rows are too short for the processor to foresee that. */
ALWAYS_INLINE void fetch_next(cm_dtype dtype, const cm_stored_rows *w, const struct walk *walk,
                              int r) {
    uintptr_t size = dtype == CM_F32 ? 4 : dtype == CM_I8 ? 1 : 2;
    uintptr_t rows = dtype == CM_I8 ? 2 * ROWS : ROWS;
    uintptr_t next = (uintptr_t)w->values +
                     ((uintptr_t)(walk->starts[r] + walk->at) + rows * (uintptr_t)w->length) * size;
    UNROLLED
    for (uintptr_t byte = 0; byte < RUN * size; byte += LINE)
        __builtin_prefetch((const void *)(next + byte)); // NOLINT(performance-no-int-to-ptr)
}

#define EACH_ROW UNROLLED for (int r = 0; r < ROWS; r++)
#define EACH_VECTOR UNROLLED for (int64_t n = 0, v = walk.at; n < RUN / LANES; n++, v += LANES)

/* ---- Expanding ---- */

ALWAYS_INLINE void expand_rows(cm_dtype dtype, cm_stored_rows w, float *y, int64_t y_down,
                               int64_t row, int64_t rows, int64_t first, int64_t length) {
    for (int64_t i = 0; i < rows; i++, y += y_down) {
        struct walk walk = start_walk(dtype, &w, 1, row + i, 1, first, length);
        while (next_block(dtype, &w, &walk)) {
            float scale = scale_of(dtype, &walk, 0);
            for (; walk.at + RUN <= walk.end; walk.at += RUN) {
                EACH_VECTOR
                store(y + v, load_stored(dtype, w.values, walk.starts[0] + v) * scale);
            }
            for (; walk.at + LANES <= walk.end; walk.at += LANES)
                store(y + walk.at, load_stored(dtype, w.values, walk.starts[0] + walk.at) * scale);
            for (; walk.at < walk.end; walk.at++)
                y[walk.at] = one_stored(dtype, w.values, walk.starts[0] + walk.at) * scale;
        }
    }
}

static void expand(float *y, int64_t y_down, const cm_stored_rows *w, int64_t row, int64_t rows,
                   int64_t first, int64_t length) {
    BY_TYPE(expand_rows, w, y, y_down, row, rows, first, length);
}

/* ---- Sums of rows ---- */

/* Every element takes the same steps, so its bits do not depend on where a vector starts. */
ALWAYS_INLINE vector add_terms(vector sum, const vector factors[], const vector values[],
                               int rows) {
    UNROLLED
    for (int r = 0; r < rows; r++) sum += factors[r] * values[r];
    return sum;
}

ALWAYS_INLINE void add_some_rows(cm_dtype dtype, const cm_stored_rows *w, float *y, const float *x,
                                 int rows, int64_t row, int64_t first, int64_t length) {
    struct walk walk = start_walk(dtype, w, rows, row, rows, first, length);
    while (next_block(dtype, w, &walk)) {
        vector factors[ROWS], values[ROWS];
        EACH_ROW if (r < rows) factors[r] = splat(x[r]) * splat(scale_of(dtype, &walk, r));
        for (; walk.at + RUN <= walk.end; walk.at += RUN) {
            EACH_ROW if (r < rows) fetch_next(dtype, w, &walk, r);
            EACH_VECTOR {
                EACH_ROW if (r < rows) values[r] =
                    load_stored(dtype, w->values, walk.starts[r] + v);
                store(y + v, add_terms(load(y + v), factors, values, rows));
            }
        }
        for (int64_t step; walk.at < walk.end; walk.at += step) {
            step = walk.at + LANES <= walk.end ? LANES : 1;
            EACH_ROW if (r < rows) values[r] =
                step == 1 ? splat(one_stored(dtype, w->values, walk.starts[r] + walk.at))
                          : load_stored(dtype, w->values, walk.starts[r] + walk.at);
            store_part(y + walk.at, add_terms(load_part(y + walk.at, step), factors, values, rows),
                       step);
        }
    }
}

ALWAYS_INLINE void add_all_rows(cm_dtype dtype, cm_stored_rows w, float *y, const float *x,
                                int64_t row, int64_t rows, int64_t first, int64_t length) {
    int64_t i = 0;
    for (; i + ROWS <= rows; i += ROWS)
        add_some_rows(dtype, &w, y, x + i, ROWS, row + i, first, length);
    for (; i < rows; i++) add_some_rows(dtype, &w, y, x + i, 1, row + i, first, length);
}

static void add_rows(float *y, const float *x, const cm_stored_rows *w, int64_t row, int64_t rows,
                     int64_t first, int64_t length) {
    BY_TYPE(add_all_rows, w, y, x, row, rows, first, length);
}

/* ---- Dot products ---- */

ALWAYS_INLINE void add_some_dots(cm_dtype dtype, const cm_stored_rows *w, float *y, const float *x,
                                 int64_t row, int64_t count, int64_t first, int64_t length) {
    struct walk walk = start_walk(dtype, w, ROWS, row, count, first, length);
    vector sums[ROWS] = {{0}};
    quarter rest = {0};
    while (next_block(dtype, w, &walk)) {
        for (; walk.at + RUN <= walk.end; walk.at += RUN) {
            EACH_ROW {
                vector part = {0};
                fetch_next(dtype, w, &walk, r);
                EACH_VECTOR
                part += load(x + v) * load_stored(dtype, w->values, walk.starts[r] + v);
                sums[r] += part * scale_of(dtype, &walk, r);
            }
        }
        for (; walk.at + LANES <= walk.end; walk.at += LANES)
            EACH_ROW sums[r] += load(x + walk.at) * scale_of(dtype, &walk, r) *
                                load_stored(dtype, w->values, walk.starts[r] + walk.at);
        for (; walk.at < walk.end; walk.at++) {
            quarter values;
            EACH_ROW values[r] =
                one_stored(dtype, w->values, walk.starts[r] + walk.at) * scale_of(dtype, &walk, r);
            rest += x[walk.at] * values;
        }
    }
    rest += totals(sums[0], sums[1], sums[2], sums[3]);
    EACH_ROW if (r < count) y[r] += rest[r];
}

ALWAYS_INLINE void add_all_dots(cm_dtype dtype, cm_stored_rows w, float *y, const float *x,
                                int64_t row, int64_t rows, int64_t first, int64_t length) {
    for (int64_t i = 0; i < rows; i += ROWS)
        add_some_dots(dtype, &w, y + i, x, row + i, rows - i, first, length);
}

static void add_dots(float *y, const float *x, const cm_stored_rows *w, int64_t row, int64_t rows,
                     int64_t first, int64_t length) {
    BY_TYPE(add_all_dots, w, y, x, row, rows, first, length);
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
    .add_rows = add_rows,
    .add_dots = add_dots,
    .expand_packed = expand_packed,
};
