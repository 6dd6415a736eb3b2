/* The right factor of a product, as it lies in memory, and the panels that tiles read it from.
 * Panels are made as they are needed, while the next ones are fetched. That costs a few percent,
 * and no weight is kept twice. */
#ifndef CM_CPU_FACTOR_H
#define CM_CPU_FACTOR_H

#include "cpu/kernels.h"
#include "trace/provider.h"

typedef struct cm_factor {
    cm_stored_rows rows;
    bool by_rows;        /* each of its rows gives a column of the result, as in a linear layer */
    int64_t step;        /* along a row; only F32 has another than 1 */
    int64_t row, column; /* where the factor starts among those rows */
} cm_factor;

/* b(k, j) = elements[k down + j right] */
cm_factor cm_factor_of(const float *elements, int64_t down, int64_t right);

/* The weight among a task's inputs: its values in F32, halves or I8, and then any scales. */
cm_factor cm_factor_stored(const cm_task *task, cm_storage *const slots[], int input, bool by_rows);

/* The part that starts at b(k, column). */
static inline cm_factor cm_factor_from(cm_factor b, int64_t k, int64_t column) {
    b.row += b.by_rows ? column : k;
    b.column += b.by_rows ? k : column;
    return b;
}

/* Each panel takes `depth` lines. */
void cm_factor_pack(const cm_factor *b, int64_t depth, int64_t columns, float *panels);

/* The same in pairs of integers, with a scale for each column. It needs as much room. */
void cm_factor_round(const cm_factor *b, int64_t depth, int64_t columns, float *panels,
                     float *scales);

/* What packing that much reads, to be fetched over so many tiles of so many steps. */
cm_ahead cm_factor_ahead(const cm_factor *b, int64_t depth, int64_t columns, int64_t tiles,
                         int64_t steps);

#endif
