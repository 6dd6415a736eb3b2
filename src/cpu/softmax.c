/* The softmax family, along the last axis. */
#include "cpu/cpu.h"

#include "ops/index.h"
#include "ops/softmax.h"

#include <math.h>

struct rows {
    cm_softmax_variant variant;
    int64_t width;
    const float *x, *g;
    const int64_t *labels;
    float *y;
    int64_t g_stride;
};

static void softmax_row(const struct rows *rows, int64_t row) {
    const cm_kernels *kernels = cm_kernels_in_use();
    int64_t width = rows->width;
    const float *x = rows->x + row * width;
    bool keeps_powers = rows->variant == CM_SOFTMAX || rows->variant == CM_CROSS_ENTROPY_GRADIENT;
    float *y = rows->y + (rows->variant == CM_CROSS_ENTROPY ? row : row * width);
    float top = kernels->largest(x, width), block[CM_BLOCK];
    double total = 0;
    for (int64_t at = 0; at < width; at += CM_BLOCK) {
        float *powers = keeps_powers ? y + at : block;
        kernels->exp_shifted(powers, x + at, top, CM_MIN(width - at, CM_BLOCK));
        total += kernels->sum(powers, CM_MIN(width - at, CM_BLOCK));
    }
    if (keeps_powers) {
        float g = rows->g ? rows->g[row * rows->g_stride] : 1;
        kernels->affine(y, y, (float)(g / total), 0, width);
        if (rows->g) y[rows->labels[row]] -= g;
    } else if (rows->variant == CM_CROSS_ENTROPY) {
        *y = (float)(log(total) - (x[rows->labels[row]] - top));
    } else {
        /* In two steps, since a large maximum would swallow the logarithm. */
        kernels->affine(y, x, 1, -top, width);
        kernels->affine(y, y, 1, (float)-log(total), width);
    }
}

static void softmax_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t row = first; row < end; row++) softmax_row(context, row);
}

cm_status cm_cpu_softmax(const cm_task *task, cm_storage *const slots[]) {
    cm_layout leading = task->inputs->layout;
    struct rows rows = {(cm_softmax_variant)task->op->variant, leading.sizes[--leading.rank],
                        cm_first(task->inputs, slots), .y = cm_first(task->outputs, slots)};
    int64_t count = cm_layout_count(&leading);
    if (task->input_count > 1) rows.labels = cm_first(&task->inputs[1], slots);
    if (task->input_count > 2) {
        rows.g = cm_first(&task->inputs[2], slots);
        rows.g_stride = task->inputs[2].layout.sizes[0] > 1;
    }
    for (int64_t row = 0; rows.labels && row < count; row++)
        if (rows.labels[row] < 0 || rows.labels[row] >= rows.width)
            return cm_raise_index(task->op, rows.labels[row], rows.width);
    return cm_cpu_ranges(count, 4 * rows.width + 32, 0, softmax_range, &rows);
}
