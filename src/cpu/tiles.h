/* The innermost loops of products and convolutions, on one thread and on data in its caches. */
#ifndef CM_CPU_TILES_H
#define CM_CPU_TILES_H

#include <cameo/base.h>

/* A tile has at most these many rows. Columns come in panels, which fill a cache line. */
enum { CM_TILE_ROWS = 6, CM_PANEL = 16 };

/* Of a block of a product. */
enum { CM_MOST_DEPTH = 384 };

/* What becomes of a sum before it is stored: clamp(sum + bias + addend). */
typedef struct cm_finish {
    const float *bias;   /* for each column, or NULL */
    const float *addend; /* a matrix, or NULL */
    int64_t addend_down;
    bool clamps;
    float low, high;
} cm_finish;

/* The same for the part of the result that starts at this row and column. */
static inline cm_finish cm_finish_from(cm_finish finish, int64_t row, int64_t column) {
    if (finish.bias) finish.bias += column;
    if (finish.addend) finish.addend += row * finish.addend_down + column;
    return finish;
}

/* Memory that is wanted next: `runs` runs of bytes. Tiles fetch it a few lines at a time,
 * since a burst would stall them. */
typedef struct cm_ahead {
    uintptr_t line, end; /* of the run in hand */
    uintptr_t run_bytes, gap;
    int64_t runs;
    int64_t lines, period; /* so many lines, for every so many steps of the depth */
} cm_ahead;

/* y(i, j) = the sum over k of a(i, k) b(k, j), taken in order. So its bits do not depend on the
 * other rows and columns that it is computed with. */
typedef struct cm_tiles {
    int64_t rows, columns, depth;

    /* a(i, k) = a[i a_down + k a_right], or with tables in place of the strides,
     * a[a_rows[i] + a_offsets[k]]. */
    const float *a;
    int64_t a_down, a_right;
    const int64_t *a_rows, *a_offsets;

    /* b(k, j) = b[j / CM_PANEL * b_panel + k b_down + j % CM_PANEL], so a row-major matrix has a
     * b_panel of CM_PANEL. Nothing past the last column is read. With tables for a, b_down is
     * CM_PANEL. */
    const float *b;
    int64_t b_down, b_panel;

    /* y(i, j) = y[i y_down + j], or y[y_rows[i] + j]. */
    float *y;
    int64_t y_down;
    const int64_t *y_rows;

    bool adds; /* to what y holds, before the finish */
    cm_finish finish;
    cm_ahead *ahead;                         /* or NULL */
    const float *row_scales, *column_scales; /* for multiply_pairs */
} cm_tiles;

typedef struct cm_tile_kernels {
    int width; /* of a tile */
    void (*multiply)(const cm_tiles *tiles);
    /* Each column has an `a` of its own, which starts j floats on. It needs the tables. */
    void (*multiply_columns)(const cm_tiles *tiles);

    /* to[j to_down + i] = from[i from_down + j] */
    void (*transpose)(float *to, int64_t to_down, const float *from, int64_t from_down,
                      int64_t rows, int64_t columns);
    /* Copies rows to panels, in which they are CM_PANEL apart. */
    void (*to_panels)(float *to, int64_t to_panel, const float *from, int64_t from_down,
                      int64_t rows, int64_t columns);

    /* Each float's room in a and b holds two I16 that are neighbours in depth, and a sum is
     * multiplied by its row's and its column's scale. It is there only where that is faster. */
    void (*multiply_pairs)(const cm_tiles *tiles);
    bool (*has_pairs)(void);
} cm_tile_kernels;

#endif
