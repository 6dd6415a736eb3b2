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

/* ---- Walking along a few rows together ----
 * Most of the way goes in whole runs. The rest, and all of a row whose blocks are not whole runs,
 * goes in steps of a vector or of one element. */

enum { ROWS = LANES == 16 ? 8 : 4, RUN = 32 };

struct walk {
    const char *values[ROWS];
    const float *scales[ROWS];
    int64_t at, runs_end, length;
    int64_t block, block_end;
    uintptr_t ahead; /* in bytes */
};

#define EACH_ROW UNROLLED for (int r = 0; r < rows; r++)
#define EACH_VECTOR UNROLLED for (int64_t n = 0, v = walk.at; n < RUN / LANES; n++, v += LANES)

ALWAYS_INLINE int64_t size_of(cm_dtype dtype) {
    return dtype == CM_F32 ? 4 : dtype == CM_I8 ? 1 : 2;
}

/* For row 0. It fetches a little way along the row or, for short pieces of rows, from the next. */
ALWAYS_INLINE struct walk plan_walk(cm_dtype dtype, const cm_stored_rows *w, int64_t first,
                                    int64_t length) {
    enum { AHEAD = 512 };
    struct walk walk = {.runs_end = length / RUN * RUN, length, 0, INT64_MAX, AHEAD};
    if (length < w->length && length * size_of(dtype) < 8 * AHEAD)
        walk.ahead = (uintptr_t)(w->length * size_of(dtype));
    if (dtype != CM_I8) return walk;
    walk.block = first / w->block;
    walk.block_end = (walk.block + 1) * w->block - first;
    if (walk.block_end < length && (w->block % RUN || first % RUN)) walk.runs_end = 0;
    return walk;
}

/* Rows are `apart`, since memory is fastest for a few streams that are far from each other. None is
 * past `last`. */
ALWAYS_INLINE struct walk start_walk(cm_dtype dtype, const cm_stored_rows *w, struct walk walk,
                                     int rows, int64_t row, int64_t apart, int64_t last,
                                     int64_t first) {
    EACH_ROW {
        int64_t own = CM_MIN(row + r * apart, last);
        walk.values[r] = (const char *)w->values + (own * w->length + first) * size_of(dtype);
        if (dtype == CM_I8) walk.scales[r] = w->scales + own * w->blocks;
    }
    return walk;
}

ALWAYS_INLINE void advance(cm_dtype dtype, const cm_stored_rows *w, struct walk *walk,
                           int64_t step) {
    walk->at += step;
    if (dtype != CM_I8 || walk->at < walk->block_end) return;
    walk->block++;
    walk->block_end += w->block;
}

ALWAYS_INLINE vector scale_of(cm_dtype dtype, const struct walk *walk, int r) {
    return splat(dtype == CM_I8 ? walk->scales[r][walk->block] : 1);
}

/* Sets the step, and gives that many elements of each row before their scale, and then zeros. */
ALWAYS_INLINE int64_t load_step(cm_dtype dtype, const struct walk *walk, int rows,
                                vector values[]) {
    bool is_whole = walk->at + LANES <= CM_MIN(walk->length, walk->block_end);
    EACH_ROW values[r] = is_whole ? load_stored(dtype, walk->values[r], walk->at)
                                  : (vector){one_stored(dtype, walk->values[r], walk->at)};
    return is_whole ? LANES : 1;
}

/* With F32 the loads themselves run far enough ahead. Two runs of I8 make a line. */
ALWAYS_INLINE void fetch_run(cm_dtype dtype, const struct walk *walk, int rows) {
    if (dtype != CM_F32 && (dtype != CM_I8 || walk->at & RUN))
        EACH_ROW fetch((uintptr_t)(walk->values[r] + walk->at * size_of(dtype)) + walk->ahead);
}

/* ---- Expanding ---- */

ALWAYS_INLINE void expand_rows(cm_dtype dtype, cm_stored_rows w, float *y, int64_t y_down,
                               int64_t row, int64_t rows, int64_t first, int64_t length) {
    const struct walk plan = plan_walk(dtype, &w, first, length);
    for (int64_t i = 0; i < rows; i++, y += y_down) {
        struct walk walk = start_walk(dtype, &w, plan, 1, row + i, 0, row + i, first);
        for (; walk.at < walk.runs_end; advance(dtype, &w, &walk, RUN)) {
            vector scale = scale_of(dtype, &walk, 0);
            EACH_VECTOR store(y + v, load_stored(dtype, walk.values[0], v) * scale);
        }
        for (int64_t step; walk.at < length; advance(dtype, &w, &walk, step)) {
            vector values;
            step = load_step(dtype, &walk, 1, &values);
            store_part(y + walk.at, values * scale_of(dtype, &walk, 0), step);
        }
    }
}

static void expand(float *y, int64_t y_down, const cm_stored_rows *w, int64_t row, int64_t rows,
                   int64_t first, int64_t length) {
    BY_TYPE(expand_rows, w, y, y_down, row, rows, first, length);
}

/* ---- Sums of rows. Each element takes the same steps, wherever its vector starts. ---- */

ALWAYS_INLINE void add_some_rows(cm_dtype dtype, const cm_stored_rows *w, struct walk walk,
                                 float *y, const float *x, int64_t apart, int rows) {
    vector xs[ROWS], factors[ROWS], values[ROWS];
    EACH_ROW xs[r] = splat(x[r * apart]);
    for (; walk.at < walk.runs_end; advance(dtype, w, &walk, RUN)) {
        fetch_run(dtype, &walk, rows);
        EACH_ROW factors[r] = xs[r] * scale_of(dtype, &walk, r);
        EACH_VECTOR {
            vector sum = load(y + v);
            EACH_ROW sum += factors[r] * load_stored(dtype, walk.values[r], v);
            store(y + v, sum);
        }
    }
    for (int64_t step; walk.at < walk.length; advance(dtype, w, &walk, step)) {
        step = load_step(dtype, &walk, rows, values);
        vector sum = step == LANES ? load(y + walk.at) : splat(y[walk.at]);
        EACH_ROW sum += xs[r] * scale_of(dtype, &walk, r) * values[r];
        store_part(y + walk.at, sum, step);
    }
}

ALWAYS_INLINE void add_all_rows(cm_dtype dtype, cm_stored_rows w, float *y, const float *x,
                                int64_t row, int64_t rows, int64_t first, int64_t length) {
    const struct walk plan = plan_walk(dtype, &w, first, length);
    int64_t apart = rows / ROWS, last = row + rows - 1;
    for (int64_t i = 0; i < apart; i++)
        add_some_rows(dtype, &w, start_walk(dtype, &w, plan, ROWS, row + i, apart, last, first), y,
                      x + i, apart, ROWS);
    for (int64_t i = apart * ROWS; i < rows; i++)
        add_some_rows(dtype, &w, start_walk(dtype, &w, plan, 1, row + i, 0, last, first), y, x + i,
                      0, 1);
}

static void add_rows(float *y, const float *x, const cm_stored_rows *w, int64_t row, int64_t rows,
                     int64_t first, int64_t length) {
    BY_TYPE(add_all_rows, w, y, x, row, rows, first, length);
}

/* ---- Dot products ---- */

ALWAYS_INLINE void some_dots(cm_dtype dtype, const cm_stored_rows *w, struct walk walk,
                             const float *x, quarter dots[]) {
    const int rows = ROWS;
    vector sums[ROWS] = {{0}}, values[ROWS];
    for (; walk.at < walk.runs_end; advance(dtype, w, &walk, RUN)) {
        fetch_run(dtype, &walk, rows);
        EACH_ROW {
            vector part = {0};
            EACH_VECTOR part += load(x + v) * load_stored(dtype, walk.values[r], v);
            sums[r] += part * scale_of(dtype, &walk, r);
        }
    }
    for (int64_t step; walk.at < walk.length; advance(dtype, w, &walk, step)) {
        step = load_step(dtype, &walk, rows, values);
        vector xs = step == LANES ? load(x + walk.at) : (vector){x[walk.at]};
        EACH_ROW sums[r] += xs * values[r] * scale_of(dtype, &walk, r);
    }
    for (int r = 0; r < ROWS; r += 4)
        dots[r / 4] = totals(sums[r], sums[r + 1], sums[r + 2], sums[r + 3]);
}

ALWAYS_INLINE void add_all_dots(cm_dtype dtype, cm_stored_rows w, float *y, const float *x,
                                int64_t row, int64_t rows, int64_t first, int64_t length) {
    const struct walk plan = plan_walk(dtype, &w, first, length);
    int64_t apart = cm_ceil_div(rows, ROWS), last = row + rows - 1;
    for (int64_t i = 0; i < apart; i++) {
        quarter dots[ROWS / 4];
        some_dots(dtype, &w, start_walk(dtype, &w, plan, ROWS, row + i, apart, last, first), x,
                  dots);
        for (int r = 0; r < ROWS && i + r * apart < rows; r++)
            y[i + r * apart] += dots[r / 4][r % 4];
    }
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
