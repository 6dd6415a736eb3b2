#include "support/stored.h"

#include "cpu/cpu.h"

static int64_t largest;

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    cm_dtype from = task->input_count ? task->inputs->layout.dtype : CM_NO_DTYPE;
    if (task->outputs->layout.dtype == CM_F32 && (from == CM_I8 || cm_dtype_is_half(from)))
        largest = CM_MAX(largest, cm_layout_count(&task->outputs->layout));
    return cm_cpu_provider.run(device, task, slots);
}

void watch_expansions(void) {
    static cm_provider watched;
    watched = cm_cpu_provider;
    watched.run = run;
    cm_cpu()->provider = &watched;
    largest = 0;
}

int64_t largest_expansion(void) {
    return largest;
}
