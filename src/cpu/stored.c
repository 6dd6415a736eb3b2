/* Weights in small storage. A few rows of x meet the weight in registers. For more, each thread
 * expands a panel that fits its cache, and hands that to OpenBLAS. */
#include "cpu/cpu.h"

#include "ops/stored.h"

#include <cblas.h>

#include <limits.h>

enum { MOST_THIN_ROWS = 4, TILE_ROWS = 256, PANEL_DEPTH = 256 };

/* A tile is narrow where it covers whole rows of the weight, and wide where it cuts across them. */
enum { NARROW_TILE = 64, WIDE_TILE = 256 };

struct product {
    const cm_stored_kernels *kernels;
    cm_stored_rows w;
    bool by_rows;
    const float *x, *bias;
    float *y;
    int64_t m, n, k, tile_n;
    int8_t *values; /* x as Q8, or NULL */
    float *scales;
};

struct tile {
    int64_t top, left, m, n;
    float *y;
};

cm_stored_rows cm_stored_rows_of(const cm_task *task, cm_storage *const slots[]) {
    const cm_operand *parts = task->inputs + (task->op->variant != CM_STORED_EXPAND);
    int64_t block = ((const cm_packing *)task->attributes)->block;
    cm_stored_rows rows = {parts->layout.dtype, cm_first(parts, slots), .length = 1,
                           .block = block};
    for (int axis = 1; axis < parts->layout.rank; axis++) rows.length *= parts->layout.sizes[axis];
    if (!block) return rows;
    rows.scales = cm_first(&parts[1], slots);
    rows.blocks = parts[1].layout.sizes[1];
    return rows;
}

static void expand_rows(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct product *p = context;
    for (int64_t row = first; row < end; row++)
        p->kernels->expand(p->y + row * p->w.length, &p->w, row, 0, p->w.length);
}

static void quantize_rows(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct product *p = context;
    for (int64_t row = first; row < end; row++)
        p->kernels->quantize(p->values + row * p->k, p->scales + row * p->w.blocks,
                             p->x + row * p->k, p->k, p->w.block);
}

static void multiply_row(const struct product *p, const struct tile *tile, int64_t row) {
    float *y = tile->y + row * p->n;
    row += tile->top;
    if (p->values)
        p->kernels->add_integer_dots(y, p->values + row * p->k, p->scales + row * p->w.blocks,
                                     &p->w, tile->left, tile->n);
    else if (p->by_rows)
        p->kernels->add_dots(y, p->x + row * p->k, &p->w, tile->left, tile->n);
    else
        for (int64_t k = 0; k < p->k; k++)
            p->kernels->add_row(y, p->x[row * p->k + k], &p->w, k, tile->left, tile->n);
}

static void multiply_panel(const struct product *p, const struct tile *tile, int64_t k,
                           float *panel) {
    int64_t depth = CM_MIN(p->k - k, PANEL_DEPTH);
    int64_t top = p->by_rows ? tile->left : k, rows = p->by_rows ? tile->n : depth;
    int64_t left = p->by_rows ? k : tile->left, columns = p->by_rows ? depth : tile->n;
    for (int64_t row = 0; row < rows; row++)
        p->kernels->expand(panel + row * columns, &p->w, top + row, left, columns);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, p->by_rows ? CblasTrans : CblasNoTrans, (int)tile->m,
                (int)tile->n, (int)depth, 1, p->x + tile->top * p->k + k, (int)p->k, panel,
                (int)columns, 1, tile->y, (int)p->n);
}

static bool uses_panels(const struct product *p) {
    return p->m > MOST_THIN_ROWS && !p->values;
}

static void multiply_tiles(void *context, int64_t first, int64_t end, void *scratch) {
    const struct product *p = context;
    int64_t across = cm_ceil_div(p->n, p->tile_n);
    for (int64_t at = first; at < end; at++) {
        int64_t top = at / across * TILE_ROWS, left = at % across * p->tile_n;
        struct tile tile = {top, left, CM_MIN(p->m - top, TILE_ROWS),
                            CM_MIN(p->n - left, p->tile_n), p->y + top * p->n + left};
        for (int64_t row = 0; row < tile.m; row++)
            for (int64_t i = 0; i < tile.n; i++)
                tile.y[row * p->n + i] = p->bias ? p->bias[left + i] : 0;
        if (uses_panels(p))
            for (int64_t k = 0; k < p->k; k += PANEL_DEPTH) multiply_panel(p, &tile, k, scratch);
        else
            for (int64_t row = 0; row < tile.m; row++) multiply_row(p, &tile, row);
    }
}

static cm_status multiply(struct product *p, const cm_task *task, cm_storage *const slots[]) {
    const cm_stored_product *attributes = task->attributes;
    int bias = 1 + cm_part_count(&attributes->packing);
    p->by_rows = attributes->by_rows;
    p->x = cm_first(task->inputs, slots);
    p->bias = task->input_count > bias ? cm_first(&task->inputs[bias], slots) : NULL;
    p->m = task->outputs->layout.sizes[0];
    p->n = task->outputs->layout.sizes[1];
    p->k = task->inputs->layout.sizes[1];
    if (CM_MAX(p->n, p->k) > INT_MAX)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%s: a matrix has over %d rows or columns",
                        task->op->name, INT_MAX);
    if (attributes->packing.quantizes && p->by_rows && p->k) {
        p->scales =
            cm_shared_scratch((size_t)p->m * ((size_t)p->w.blocks * sizeof(float) + (size_t)p->k));
        if (!p->scales) return CM_ERROR_MEMORY;
        p->values = (int8_t *)(p->scales + p->m * p->w.blocks);
        CM_TRY(cm_cpu_ranges(p->m, p->k, 0, quantize_rows, p));
    }
    p->tile_n = p->by_rows && !uses_panels(p) ? NARROW_TILE : WIDE_TILE;
    int64_t cost = CM_MIN(p->m, TILE_ROWS) * CM_MIN(p->n, p->tile_n) * (1 + p->k / 16);
    size_t room = uses_panels(p) ? sizeof(float[PANEL_DEPTH][WIDE_TILE]) : 0;
    return cm_cpu_ranges(cm_ceil_div(p->m, TILE_ROWS) * cm_ceil_div(p->n, p->tile_n), cost, room,
                         multiply_tiles, p);
}

cm_status cm_cpu_stored(const cm_task *task, cm_storage *const slots[]) {
    if (task->op->variant == CM_STORED_CONV) return cm_cpu_stored_conv(task, slots);
    struct product p = {cm_kernels_in_use()->stored, cm_stored_rows_of(task, slots),
                        .y = cm_first(task->outputs, slots)};
    if (task->op->variant == CM_STORED_PRODUCT) return multiply(&p, task, slots);
    return cm_cpu_ranges(task->outputs->layout.sizes[0], p.w.length, 0, expand_rows, &p);
}
