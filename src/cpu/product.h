/* F32 products of any size, cut into blocks for the caches and shared among threads. The depth is
 * cut by shape alone, and rows and columns never affect each other, so bits do not depend on the
 * number of threads. */
#ifndef CM_CPU_PRODUCT_H
#define CM_CPU_PRODUCT_H

#include "cpu/epilogue.h"
#include "cpu/factor.h"

typedef struct cm_multiplication {
    cm_tiles tiles; /* its sizes, a, y and `adds` */
    cm_factor b;
    cm_epilogue epilogue;  /* a chain needs a y without a table */
    bool by_column;        /* see multiply_columns */
    bool is_thin;          /* b is read where it lies, by each row of a in turn */
    bool rounds;           /* both factors, to 16-bit integers */
    int64_t later_columns; /* of b past these, which are probably wanted next */
} cm_multiplication;

/* These set what follows from the sizes, so that all parts of a product go the same way. */
void cm_choose_method(cm_multiplication *product, bool may_round);
cm_multiplication cm_multiplication_part(const cm_multiplication *product, int64_t row,
                                         int64_t rows, int64_t column, int64_t columns);

/* One thread's scratch. It remembers which panels it holds, for a factor that is used again. */
typedef struct cm_workspace {
    float *memory;
    struct cm_held {
        const void *values;
        int64_t row, column, depth, columns;
    } held;
} cm_workspace;

/* A multiple of 64. */
size_t cm_workspace_bytes(void);

/* On this thread; and on all of them. */
void cm_multiply(const cm_multiplication *product, cm_workspace *workspace);
cm_status cm_multiply_in_parallel(const cm_multiplication *product);

/* ---- Sharing a result among threads ---- */

typedef struct cm_share_axis {
    int64_t count, unit; /* a share starts at a multiple of the unit */
    double size;         /* the rows or columns that each of `count` stands for */
    double cost;         /* of taking one in hand, in multiplications for each step of the depth */
    int64_t shares;
} cm_share_axis;

/* Sets the shares of both. Each pair of shares is an item of work. */
void cm_choose_shares(cm_share_axis *rows, cm_share_axis *columns, int64_t depth);

/* Where a share starts, or with `share` one past the last, the count. */
static inline int64_t cm_share_start(const cm_share_axis *axis, int64_t share) {
    int64_t start = cm_ceil_div(axis->count, axis->unit) * share / axis->shares * axis->unit;
    return CM_MIN(start, axis->count);
}

#endif
