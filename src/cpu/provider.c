#include "cpu/cpu.h"

#include "base/system.h"
#include "cpu/image.h"
#include "cpu/shortcut.h"
#include "ops/assemble.h"
#include "ops/custom.h"

#include <stdio.h>

static cm_dtype dtype_of(const cm_request *request) {
    return request->inputs[0]->type.dtype;
}

static bool is_f32(const cm_request *request) {
    return dtype_of(request) == CM_F32;
}

static bool has_no_body(const cm_request *request) {
    return !request->op->body;
}

static bool is_not_half(const cm_request *request) {
    return !cm_dtype_is_half(dtype_of(request));
}

static bool has_pool(const cm_request *request) {
    if (request->op->variant >= CM_POOL_AVERAGE) return false;
    return request->op->variant == CM_POOL_GRADIENT ? is_f32(request) : is_not_half(request);
}

static cm_status run_custom(const cm_task *task, cm_storage *const slots[]) {
    cm_array few[CM_FEW_INPUTS] = {{0}}, outputs[CM_MAX_OUTPUTS];
    cm_array *inputs = CM_ROOM(few, task->input_count);
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < task->input_count; i++) inputs[i] = cm_task_input(task, slots, i);
    for (int i = 0; i < cm_output_count(task->op); i++) outputs[i] = cm_task_output(task, slots, i);
    return cm_run_custom_kernel(task->op, inputs, task->input_count, outputs);
}

static const struct {
    cm_cpu_kernel *run;
    bool (*takes)(const cm_request *request); /* NULL for everything */
} families[CM_FAMILY_COUNT] = {
    [CM_FAMILY_COPY] = {cm_cpu_copy, NULL},
    [CM_FAMILY_ASSEMBLE] = {cm_cpu_assemble, NULL},
    [CM_FAMILY_ELEMENTWISE] = {cm_cpu_elementwise, NULL},
    [CM_FAMILY_CHAIN] = {cm_cpu_any_chain, cm_cpu_takes_chain},
    [CM_FAMILY_REDUCE] = {cm_cpu_reduce, cm_cpu_takes_reduction},
    [CM_FAMILY_GATHER] = {cm_cpu_gather, NULL},
    [CM_FAMILY_SCATTER_ADD] = {cm_cpu_scatter_add, is_not_half},
    [CM_FAMILY_SORT] = {cm_cpu_argsort, NULL},
    [CM_FAMILY_CUMSUM] = {cm_cpu_cumsum, NULL},
    [CM_FAMILY_MATMUL] = {cm_cpu_matmul, is_not_half},
    [CM_FAMILY_CONV] = {cm_cpu_conv, is_not_half},
    [CM_FAMILY_POOL] = {cm_cpu_pool, has_pool},
    [CM_FAMILY_CHANNELS_LAST] = {cm_cpu_channels_last, NULL},
    [CM_FAMILY_SOFTMAX] = {cm_cpu_softmax, cm_cpu_takes_softmax},
    [CM_FAMILY_NORM] = {cm_cpu_norm, cm_cpu_takes_norm},
    [CM_FAMILY_ATTENTION] = {cm_cpu_attention, cm_cpu_takes_attention},
    [CM_FAMILY_RECURRENT] = {cm_cpu_recurrent, is_f32},
    [CM_FAMILY_RANDOM] = {cm_cpu_uniform, has_no_body},
    [CM_FAMILY_STORED] = {cm_cpu_stored, NULL},
    [CM_FAMILY_PACKED] = {cm_cpu_packed, NULL},
    [CM_FAMILY_FOREST] = {cm_cpu_forest, is_not_half},
    [CM_FAMILY_OPTIMIZER] = {cm_cpu_optimizer, cm_cpu_takes_optimizer},
    [CM_FAMILY_CUSTOM] = {run_custom, NULL},
};

static cm_status open_cpu(cm_device *device, int index) {
    (void)index;
    cm_cpu_prepare_blas();
    cm_offer_shortcut(cm_cpu_shortcut);
    snprintf(device->description, sizeof device->description, "cpu (%s)",
             cm_kernels_in_use()->name);
    return CM_OK;
}

static bool describe(int index, cm_device_properties *properties) {
    if (index) return false;
    snprintf(properties->hardware, sizeof properties->hardware, "%.200s",
             cm_processor_name().chars);
    snprintf(properties->driver, sizeof properties->driver, "%s kernels",
             cm_kernels_in_use()->name);
    snprintf(properties->features, sizeof properties->features, "%.200s", cm_feature_names().chars);
    properties->speed = CM_SPEED_CPU;
    properties->memory_bytes = cm_host_memory_now().total;
    return true;
}

static bool takes(cm_device *device, const cm_request *request) {
    (void)device;
    cm_family family = request->op->family;
    return families[family].run && (!families[family].takes || families[family].takes(request));
}

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device;
    return families[task->op->family].run(task, slots);
}

const cm_provider cm_cpu_provider = {
    .version = CM_PROVIDER_VERSION,
    .name = "cpu",
    .describe = describe,
    .open = open_cpu,
    .takes = takes,
    .run = run,
};

struct ranges {
    cm_range_work *work;
    void *context;
    int64_t count, each;
};

static void run_range(void *context, int64_t item, void *scratch) {
    const struct ranges *ranges = context;
    int64_t first = item * ranges->each;
    ranges->work(ranges->context, first, CM_MIN(first + ranges->each, ranges->count), scratch);
}

cm_status cm_cpu_ranges(int64_t count, int64_t cost, size_t scratch, cm_range_work *work,
                        void *context) {
    struct ranges ranges = {work, context, count, cm_ceil_div(CM_GRAIN, CM_MAX(cost, 1))};
    return cm_cpu_parallel(cm_ceil_div(count, ranges.each), scratch, run_range, &ranges);
}
