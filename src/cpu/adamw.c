#include "cpu/cpu.h"

#include "ops/adamw.h"

#include <math.h>

struct update {
    float *out[3];
    const float *in[4];
    cm_adamw_factors factors;
};

static void update_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    struct update update = *(const struct update *)context;
    for (size_t i = 0; i < CM_COUNT(update.out); i++) update.out[i] += first;
    for (size_t i = 0; i < CM_COUNT(update.in); i++) update.in[i] += first;
    cm_kernels_in_use()->adamw(update.out, update.in, &update.factors, end - first);
}

cm_status cm_cpu_adamw(const cm_task *task, cm_storage *const slots[]) {
    const cm_adamw_attributes *adamw = task->attributes;
    double rate = *(const float *)cm_first(&task->inputs[CM_ADAMW_RATE], slots);
    double step = *(const float *)cm_first(&task->inputs[CM_ADAMW_STEP], slots);
    struct update update = {.factors = {
                                .beta1 = (float)adamw->beta1,
                                .rest1 = (float)(1 - adamw->beta1),
                                .beta2 = (float)adamw->beta2,
                                .rest2 = (float)(1 - adamw->beta2),
                                .shrink = (float)(1 - rate * adamw->decay),
                                .step_size = (float)(rate / (1 - pow(adamw->beta1, step))),
                                .unbias = (float)(1 / sqrt(1 - pow(adamw->beta2, step))),
                                .epsilon = (float)adamw->epsilon,
                            }};
    for (size_t i = 0; i < CM_COUNT(update.out); i++)
        update.out[i] = cm_first(&task->outputs[i], slots);
    for (size_t i = 0; i < CM_COUNT(update.in); i++)
        update.in[i] = cm_first(&task->inputs[i], slots);
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout), 2, 0, update_range, &update);
}
