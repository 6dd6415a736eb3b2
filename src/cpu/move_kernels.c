/* Compiled once for each instruction set, as kernels.c is. */
#include "cpu/kernels.h"
#include "cpu/maths.h"

/* ---- Matrices ----
 * Rows are often short, so the last group of a row overlaps the one before it. */

struct matrix {
    float *to;
    const float *from;
    int64_t to_stride, row_stride, column_stride, rows, columns;
};

ALWAYS_INLINE void move_group(float *to, const float *from, int64_t step, int width) {
    if (width == 1 || step == 1) {
        memcpy(to, from, (size_t)width * sizeof *to);
    } else if (step == 0) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        words repeated = word | (words){0};
        memcpy(to, &repeated, (size_t)width * sizeof *to);
    } else {
        quarter low, high;
        memcpy(&low, from, sizeof low);
        memcpy(&high, from + 3, sizeof high);
        memcpy(to, &(quarter){low[0], low[2], high[1], high[3]}, sizeof low);
    }
}

/* `step` is the column stride, which is 0, 1 or 2 unless the width is 1. */
ALWAYS_INLINE void move_rows(struct matrix m, int64_t step, int width) {
    int64_t last = m.columns - width;
    for (int64_t row = 0; row < m.rows; row++) {
        float *to = m.to + row * m.to_stride;
        const float *from = m.from + row * m.row_stride;
        for (int64_t at = 0; at < last; at += width)
            move_group(to + at, from + at * step, step, width);
        move_group(to + last, from + last * step, step, width);
    }
}

ALWAYS_INLINE void move_rows_by_width(struct matrix m, int64_t step) {
    if (m.columns >= LANES)
        move_rows(m, step, LANES);
    else
        move_rows(m, step, 4);
}

/* As a shuffle of two groups of channels does, or doubling a row's elements. */
static void interleave(struct matrix m) {
    INDEPENDENT
    for (int64_t i = 0; i < m.rows; i++) {
        uint32_t first, second;
        memcpy(&first, m.from + i, sizeof first);
        memcpy(&second, m.from + i + m.column_stride, sizeof second);
        memcpy(m.to + 2 * i, &first, sizeof first);
        memcpy(m.to + 2 * i + 1, &second, sizeof second);
    }
}

static void matrix(void *to, int64_t to_stride, const void *from, int64_t row_stride,
                   int64_t column_stride, int64_t rows, int64_t columns) {
    struct matrix m = {to, from, to_stride, row_stride, column_stride, rows, columns};
    if (columns >= 4 && column_stride == 1)
        move_rows_by_width(m, 1);
    else if (columns >= 4 && column_stride == 0)
        move_rows_by_width(m, 0);
    else if (columns >= 4 && column_stride == 2)
        move_rows(m, 2, 4);
    else if (columns == 2 && to_stride == 2 && row_stride == 1)
        interleave(m);
    else if (rows >= 4 && row_stride == 1)
        cm_kernels_in_use()->tiles->transpose(to, to_stride, from, column_stride, columns, rows);
    else if (columns)
        move_rows(m, column_stride, 1);
}

/* ---- Conversions ---- */

#define EACH(statement) \
    for (; i < count; i++) statement
#define EACH_VECTOR(statement) \
    for (; i + LANES <= count; i += LANES) statement

static bool widen(float *restrict to, cm_dtype dtype, const void *restrict from, int64_t count) {
    const uint16_t *halves = from;
    int64_t i = 0;
    if (dtype == CM_F16) {
        EACH_VECTOR(store(to + i, load_f16(halves + i)));
        EACH(to[i] = cm_f16_to_float(halves[i]));
    }
    if (dtype == CM_BF16) EACH(to[i] = cm_bf16_to_float(halves[i]));
    if (dtype == CM_BOOL || dtype == CM_U8) EACH(to[i] = ((const uint8_t *)from)[i]);
    if (dtype == CM_I8) EACH(to[i] = ((const int8_t *)from)[i]);
    if (dtype == CM_I32) EACH(to[i] = (float)((const int32_t *)from)[i]);
    return i == count;
}

static bool narrow(cm_dtype dtype, void *restrict to, const float *restrict from, int64_t count) {
    uint16_t *halves = to;
    int64_t i = 0;
    if (dtype == CM_F16) {
        EACH_VECTOR(store_f16(halves + i, load(from + i)));
        EACH(halves[i] = cm_float_to_f16(from[i]));
    }
    if (dtype == CM_BF16) {
        EACH_VECTOR(store_bf16(halves + i, load(from + i)));
        EACH(halves[i] = cm_float_to_bf16(from[i]));
    }
    if (dtype == CM_BOOL) EACH(((uint8_t *)to)[i] = from[i] != 0);
    if (dtype == CM_U8) EACH(((uint8_t *)to)[i] = CM_SATURATE(uint8_t, 0, UINT8_MAX, from[i]));
    if (dtype == CM_I8) EACH(((int8_t *)to)[i] = CM_SATURATE(int8_t, INT8_MIN, INT8_MAX, from[i]));
    if (dtype == CM_I32)
        EACH(((int32_t *)to)[i] = CM_SATURATE(int32_t, INT32_MIN, INT32_MAX, from[i]));
    return i == count;
}

extern const cm_move_kernels JOIN(cm_move_kernels_, CM_ISA);
const cm_move_kernels JOIN(cm_move_kernels_, CM_ISA) = {matrix, widen, narrow};
