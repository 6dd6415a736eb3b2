/* Decision trees. A band of rows goes down one tree at a time, while that is in the cache. */
#include "ops/forest.h"

#include "cpu/cpu.h"

#include <math.h>

enum { BAND = 64 };

struct forest {
    cm_combination combination;
    cm_dtype dtype;
    const int32_t *roots, *features, *next;
    const void *x, *splits, *leaves;
    char *y;
    int64_t rows, width, trees, leaf_count, targets;
};

static inline double number_at(const struct forest *f, const void *numbers, int64_t at) {
    return f->dtype == CM_F32 ? ((const float *)numbers)[at] : ((const double *)numbers)[at];
}

/* The rows step in turn, so that their loads overlap. */
static void descend(const struct forest *f, int32_t root, int64_t top, int64_t count,
                    int64_t nodes[]) {
    for (int64_t i = 0; i < count; i++) nodes[i] = root;
    for (bool inside = root >= f->leaf_count; inside;) {
        inside = false;
        for (int64_t i = 0; i < count; i++) {
            double value = number_at(f, f->x, (top + i) * f->width + f->features[nodes[i]]);
            double split = number_at(f, f->splits, nodes[i]);
            int outcome = isnan(value) ? CM_MISSING : (value >= split) + (value > split);
            nodes[i] = f->next[nodes[i] * CM_OUTCOME_COUNT + outcome];
            inside |= nodes[i] >= f->leaf_count;
        }
    }
}

static void combine(const struct forest *f, int64_t leaf, double totals[]) {
    for (int64_t target = 0; target < f->targets; target++) {
        double value = number_at(f, f->leaves, leaf * f->targets + target), total = totals[target];
        bool beats = f->combination == CM_COMBINE_MIN ? value < total : value > total;
        totals[target] = f->combination == CM_COMBINE_SUM ? total + value
                         : beats || isnan(value)          ? value
                                                          : total;
    }
}

static void run_bands(void *context, int64_t first, int64_t end, void *scratch) {
    static const double starts[] = {[CM_COMBINE_MIN] = INFINITY, [CM_COMBINE_MAX] = -INFINITY};
    const struct forest *f = context;
    double *totals = scratch;
    for (int64_t top = first * BAND; top < CM_MIN(end * BAND, f->rows); top += BAND) {
        int64_t count = CM_MIN(f->rows - top, BAND), nodes[BAND];
        for (int64_t i = 0; i < count * f->targets; i++) totals[i] = starts[f->combination];
        for (int64_t tree = 0; tree < f->trees; tree++) {
            descend(f, f->roots[tree], top, count, nodes);
            for (int64_t i = 0; i < count; i++) combine(f, nodes[i], totals + i * f->targets);
        }
        cm_convert(f->dtype, f->y + top * f->targets * (int64_t)cm_dtype_size(f->dtype), 1, CM_F64,
                   totals, 1, count * f->targets);
    }
}

cm_status cm_cpu_forest(const cm_task *task, cm_storage *const slots[]) {
    const cm_operand *in = task->inputs;
    const cm_layout *x = &in[CM_FOREST_X].layout, *leaves = &in[CM_FOREST_LEAVES].layout;
    struct forest f = {
        .combination =
            (cm_combination)((const cm_forest_attributes *)task->attributes)->combination,
        .dtype = x->dtype,
        .roots = cm_first(&in[CM_FOREST_ROOTS], slots),
        .features = cm_first(&in[CM_FOREST_FEATURES], slots),
        .next = cm_first(&in[CM_FOREST_NEXT], slots),
        .x = cm_first(&in[CM_FOREST_X], slots),
        .splits = cm_first(&in[CM_FOREST_SPLITS], slots),
        .leaves = cm_first(&in[CM_FOREST_LEAVES], slots),
        .y = cm_first(task->outputs, slots),
        .rows = x->sizes[0],
        .width = x->sizes[1],
        .trees = in[CM_FOREST_ROOTS].layout.sizes[0],
        .leaf_count = leaves->sizes[0],
        .targets = leaves->sizes[1],
    };
    return cm_cpu_ranges(cm_ceil_div(f.rows, BAND), BAND * f.trees * (8 + f.targets),
                         (size_t)(BAND * f.targets) * sizeof(double), run_bands, &f);
}
