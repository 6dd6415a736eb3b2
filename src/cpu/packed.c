/* Products with a packed weight. Each thread expands a panel that fits its cache, and hands that
 * to OpenBLAS. */
#include "ops/packed.h"

#include "cpu/cpu.h"

#include <cblas.h>

#include <limits.h>

/* A lone row of x reads a panel once, so that is kept to the first cache. */
enum { THIN_PANEL_ROWS = 8, PANEL_ROWS = 128, PANEL_DEPTH = 512 };

struct product {
    const cm_task *task;
    cm_storage *const *slots;
    int bits;
    int64_t m, n, k, block, blocks, panel_rows, panel_blocks;
};

/* `count` scales or zero points of a row, from block `first`. */
static void read_factors(const struct product *p, int input, int64_t row, int64_t first,
                         int64_t count, float *factors) {
    if (input >= p->task->input_count) {
        for (int64_t i = 0; i < count; i++) factors[i] = (float)(1 << (p->bits - 1));
        return;
    }
    const cm_layout *layout = &p->task->inputs[input].layout;
    int64_t size = (int64_t)cm_dtype_size(layout->dtype);
    const uint8_t *line = (const uint8_t *)cm_first(&p->task->inputs[input], p->slots) +
                          row * layout->sizes[1] * size;
    if (layout->dtype != CM_U8) {
        cm_convert(CM_F32, factors, 1, layout->dtype, line + first * size, 1, count);
        return;
    }
    for (int64_t i = 0, bit = first * p->bits; i < count; i++, bit += p->bits)
        factors[i] = (float)(line[bit / 8] >> bit % 8 & ((1 << p->bits) - 1));
}

static void multiply_panel(const struct product *p, int64_t top, int64_t first, float *panel) {
    const uint8_t *values = cm_first(&p->task->inputs[1], p->slots);
    int64_t rows = CM_MIN(p->n - top, p->panel_rows);
    int64_t blocks = CM_MIN(p->blocks - first, p->panel_blocks), width = blocks * p->block;
    float scales[PANEL_DEPTH / 8], zeros[PANEL_DEPTH / 8];
    for (int64_t row = top; row < top + rows; row++) {
        read_factors(p, 2, row, first, blocks, scales);
        read_factors(p, 3, row, first, blocks, zeros);
        cm_kernels_in_use()->stored->expand_packed(panel + (row - top) * width,
                                                   values + (row * p->blocks + first) * p->block *
                                                                p->bits / 8,
                                                   p->bits, scales, zeros, blocks, p->block);
    }
    const float *x = (const float *)cm_first(p->task->inputs, p->slots) + first * p->block;
    float *y = (float *)cm_first(p->task->outputs, p->slots) + top;
    int depth = (int)CM_MIN(width, p->k - first * p->block);
    if (p->m == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, (int)rows, depth, 1, panel, (int)width, x, 1, 1, y,
                    1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)p->m, (int)rows, depth, 1, x,
                    (int)p->k, panel, (int)width, 1, y, (int)p->n);
}

static void multiply_range(void *context, int64_t first, int64_t end, void *scratch) {
    const struct product *p = context;
    for (int64_t panel = first; panel < end; panel++)
        for (int64_t block = 0; block < p->blocks; block += p->panel_blocks)
            multiply_panel(p, panel * p->panel_rows, block, scratch);
}

cm_status cm_cpu_packed(const cm_task *task, cm_storage *const slots[]) {
    const int64_t *x = task->inputs[0].layout.sizes, *values = task->inputs[1].layout.sizes;
    int bits = (int)((const cm_packed_attributes *)task->attributes)->bits;
    struct product p = {task, slots, bits, x[0], values[0], x[1], values[2] * 8 / bits, values[1]};
    if (CM_MAX(CM_MAX(p.m, p.n), p.k) > INT_MAX)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%s: a matrix has over %d rows or columns",
                        task->op->name, INT_MAX);
    p.panel_rows = p.m == 1 ? THIN_PANEL_ROWS : PANEL_ROWS;
    p.panel_blocks = CM_MAX(PANEL_DEPTH / p.block, 1);
    memset(cm_first(task->outputs, slots), 0, cm_layout_bytes(&task->outputs->layout));
    return cm_cpu_ranges(cm_ceil_div(p.n, p.panel_rows), p.m * p.panel_rows * (1 + p.k / 16),
                         (size_t)(p.panel_rows * p.panel_blocks * p.block) * sizeof(float),
                         multiply_range, &p);
}
