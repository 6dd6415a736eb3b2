/* The optimizers' passes over a parameter. */
#include "cpu/cpu.h"

#include "ops/update.h"

#include <math.h>

struct update {
    cm_update_loop *loop;
    int count;
    float *out[CM_MOST_UPDATED];
    const float *in[CM_MOST_UPDATED], *gradient;
    cm_update_factors factors;
};

static void update_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    struct update update = *(const struct update *)context;
    for (int i = 0; i < update.count; i++) {
        update.out[i] += first;
        update.in[i] += first;
    }
    update.loop(update.out, update.in, update.gradient + first, &update.factors, end - first);
}

static double scalar_at(const cm_task *task, int input, cm_storage *const slots[]) {
    return *(const float *)cm_first(&task->inputs[input], slots);
}

static cm_update_factors factors_of(const cm_task *task, cm_storage *const slots[]) {
    const cm_update_attributes *with = task->attributes;
    double rate = scalar_at(task, CM_UPDATE_RATE, slots);
    double step = scalar_at(task, CM_UPDATE_STEP, slots);
    bool is_adam = task->op->variant == CM_UPDATE_ADAM;
    return (cm_update_factors){
        .scale = with->rescales ? (float)scalar_at(task, CM_UPDATE_FACTOR, slots) : 1,
        .limit = with->limit > 0 ? (float)with->limit : INFINITY,
        .penalty = (float)with->penalty,
        .beta1 = (float)with->beta1,
        .rest1 = (float)(1 - with->beta1),
        .beta2 = (float)with->beta2,
        .rest2 = (float)(1 - with->beta2),
        .shrink = (float)(1 - rate * with->decay),
        .step_size = (float)(is_adam ? rate / (1 - pow(with->beta1, step)) : rate),
        .unbias = is_adam ? (float)(1 / sqrt(1 - pow(with->beta2, step))) : 1,
        .epsilon = (float)with->epsilon,
        .nesterov = with->nesterov,
    };
}

static cm_status run_update(const cm_task *task, cm_storage *const slots[]) {
    struct update update = {
        .loop = cm_kernels_in_use()->updates[task->op->variant],
        .count = cm_output_count(task->op),
        .gradient = cm_first(&task->inputs[CM_UPDATE_GRADIENT], slots),
        .factors = factors_of(task, slots),
    };
    bool skips = update.factors.scale < 0;
    for (int i = 0; i < update.count; i++) {
        update.out[i] = cm_first(&task->outputs[i], slots);
        update.in[i] = cm_first(&task->inputs[CM_UPDATE_VALUES + i], slots);
    }
    /* The first output may be in the place of any input, so it is written last. */
    for (int i = update.count; skips && i--;)
        if (update.out[i] != update.in[i])
            memcpy(update.out[i], update.in[i], cm_layout_bytes(&task->outputs[i].layout));
    if (skips) return CM_OK;
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout), 2, 0, update_range, &update);
}

/* ---- The sum of squares, in a number of parts that depends on the size alone ---- */

enum { MOST_PARTS = 64 };

struct squares {
    const float *x;
    float factor;
    int64_t count, part;
    double sums[MOST_PARTS];
};

static void sum_parts(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    struct squares *squares = context;
    for (int64_t part = first; part < end; part++) {
        int64_t stop = CM_MIN(squares->count, (part + 1) * squares->part);
        double sum = 0;
        for (int64_t at = part * squares->part; at < stop; at += CM_BLOCK)
            sum += cm_kernels_in_use()->sum_of_squares(squares->x + at, squares->factor,
                                                       CM_MIN(stop - at, CM_BLOCK));
        squares->sums[part] = sum;
    }
}

static cm_status run_squares(const cm_task *task, cm_storage *const slots[]) {
    int64_t count = cm_layout_count(&task->inputs[0].layout);
    struct squares squares = {count ? cm_first(&task->inputs[0], slots) : NULL,
                              (float)scalar_at(task, 1, slots), count,
                              CM_MAX(cm_ceil_div(count, MOST_PARTS), 4 * (int64_t)CM_GRAIN)};
    CM_TRY(cm_cpu_ranges(cm_ceil_div(count, squares.part), CM_GRAIN, 0, sum_parts, &squares));
    double total = 0;
    for (int part = 0; part < MOST_PARTS; part++) total += squares.sums[part];
    *(float *)cm_first(task->outputs, slots) = (float)total;
    return CM_OK;
}

bool cm_cpu_takes_optimizer(const cm_request *request) {
    int variant = request->op->variant;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->type.dtype != CM_F32) return false;
    return variant != CM_UPDATE_REPLACE && variant != CM_STEP_CONTROLS;
}

cm_status cm_cpu_optimizer(const cm_task *task, cm_storage *const slots[]) {
    return (task->op->variant == CM_SUM_OF_SQUARES ? run_squares : run_update)(task, slots);
}
