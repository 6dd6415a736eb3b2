/* Sums, means, moments and extremes of F32. Short stretches are summed in F32, and those sums in
 * double. Where there are few outputs, each is reduced in parts, whose number depends on the shape
 * alone. */
#include "cpu/reduce.h"

#include <math.h>

enum { ENOUGH_ITEMS = 32 };

/* Of neighbouring outputs. The squares are of the distance from the mean. */
struct totals {
    double values[CM_BLOCK], squares[CM_BLOCK];
};

struct tally {
    const cm_reduction_axes *axes;
    cm_reducer reducer;
    cm_tally_kind kind;
    const float *x;
    float *y, *variances;
    int64_t outputs, size; /* and the elements of each */
    int64_t width, blocks; /* outputs that are taken together, and such blocks in a run of them */
    int64_t parts, each;
    struct totals *partials; /* for each block's parts, if there are several */
};

static int64_t last_size(const cm_layout *layout) {
    return layout->sizes[layout->rank - 1];
}

static int64_t last_stride(const cm_layout *layout) {
    return layout->strides[layout->rank - 1];
}

/* Returns its first output. */
static int64_t block_at(const struct tally *t, int64_t block, int64_t *count) {
    int64_t run = last_size(&t->axes->kept), within = block % t->blocks * t->width;
    *count = CM_MIN(t->width, run - within);
    return block / t->blocks * run + within;
}

/* Returns the number of outputs. */
static int64_t tally_part(const struct tally *t, cm_tally_kind kind, double totals[],
                          const float centres[], int64_t block, int64_t part) {
    const cm_reduction_axes *axes = t->axes;
    cm_lines lines = {.stride = last_stride(axes->across ? &axes->reduced : &axes->kept),
                      .across = axes->across};
    const float *x = t->x + cm_layout_locate(&axes->kept, block_at(t, block, &lines.count));
    for (int64_t i = 0; i < lines.count; i++)
        totals[i] = kind == CM_TALLY_MAX ? -INFINITY : kind == CM_TALLY_MIN ? INFINITY : 0;
    int64_t run = last_size(&axes->reduced), end = CM_MIN((part + 1) * t->each, t->size);
    for (int64_t at = part * t->each; at < end; at += lines.size) {
        lines.size = CM_MIN(end - at, run - at % run);
        cm_kernels_in_use()->rows->tally(kind, totals, x + cm_layout_locate(&axes->reduced, at),
                                         centres, &lines);
    }
    return lines.count;
}

static double size_of_part(const struct tally *t, int64_t part) {
    return (double)CM_MIN(t->each, t->size - part * t->each);
}

static void finish(const struct tally *t, int64_t block, const struct totals *totals) {
    int64_t count, first = block_at(t, block, &count);
    double share = t->reducer >= CM_REDUCE_MEAN ? 1 / (double)t->size : 1;
    for (int64_t i = 0; i < count; i++) t->y[first + i] = (float)(totals->values[i] * share);
    for (int64_t i = 0; t->variances && i < count; i++)
        t->variances[first + i] = (float)(totals->squares[i] * share);
}

static void tally_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct tally *t = context;
    for (int64_t item = first; item < end; item++) {
        int64_t block = item / t->parts, part = item % t->parts;
        struct totals own, *totals = t->partials ? &t->partials[item] : &own;
        int64_t count = tally_part(t, t->kind, totals->values, NULL, block, part);
        if (t->variances) {
            float means[CM_BLOCK];
            for (int64_t i = 0; i < count; i++)
                means[i] = (float)(totals->values[i] / size_of_part(t, part));
            tally_part(t, CM_TALLY_SQUARES, totals->squares, means, block, part);
        }
        if (!t->partials) finish(t, block, totals);
    }
}

/* Squares about two means join by the distance between those (Chan, Golub and LeVeque). */
static void join_parts(const struct tally *t, int64_t block) {
    struct totals *all = &t->partials[block * t->parts];
    int64_t count;
    block_at(t, block, &count);
    for (int64_t part = 1; part < t->parts; part++) {
        double before = (double)(part * t->each), added = size_of_part(t, part);
        for (int64_t i = 0; i < count; i++) {
            double value = all[part].values[i], *total = &all->values[i];
            if (t->variances) {
                double distance = value / added - *total / before;
                all->squares[i] +=
                    all[part].squares[i] + distance * distance * before * added / (before + added);
            }
            if (t->kind == CM_TALLY_SUM)
                *total += value;
            else if (isnan(value) || (t->kind == CM_TALLY_MAX ? value > *total : value < *total))
                *total = value;
        }
    }
    finish(t, block, all);
}

cm_status cm_cpu_tally(const cm_task *task, cm_storage *const slots[],
                       const cm_reduction_axes *axes) {
    cm_reducer reducer = (cm_reducer)task->op->variant;
    struct tally t = {axes,
                      reducer,
                      reducer == CM_REDUCE_MAX   ? CM_TALLY_MAX
                      : reducer == CM_REDUCE_MIN ? CM_TALLY_MIN
                                                 : CM_TALLY_SUM,
                      cm_first(task->inputs, slots),
                      cm_first(task->outputs, slots),
                      reducer == CM_REDUCE_MOMENTS ? cm_first(&task->outputs[1], slots) : NULL,
                      cm_layout_count(&axes->kept),
                      cm_layout_count(&axes->reduced)};
    int64_t run = last_size(&axes->kept);
    t.width =
        CM_MIN(run, axes->across ? CM_BLOCK : CM_MIN(cm_ceil_div(CM_GRAIN, t.size + 1), CM_BLOCK));
    t.blocks = cm_ceil_div(run, t.width);
    int64_t blocks = t.outputs / run * t.blocks;
    int64_t parts = CM_MIN(ENOUGH_ITEMS / blocks, t.width * t.size / (2 * (int64_t)CM_GRAIN));
    t.each = CM_MAX(cm_ceil_div(t.size, CM_MAX(parts, 1)), 1);
    t.parts = CM_MAX(cm_ceil_div(t.size, t.each), 1);
    if (t.parts > 1) {
        t.partials = cm_shared_scratch((size_t)(blocks * t.parts) * sizeof *t.partials);
        if (!t.partials) return CM_ERROR_MEMORY;
    }
    CM_TRY(cm_cpu_ranges(blocks * t.parts, t.width * t.each + 64, 0, tally_range, &t));
    for (int64_t block = 0; t.partials && block < blocks; block++) join_parts(&t, block);
    return CM_OK;
}
