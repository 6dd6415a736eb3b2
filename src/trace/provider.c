/* The accessors of the provider table's opaque types, and what a plug-in is offered. Names and
 * attributes are in ops/published.c. */
#include "trace/registry.h"

cm_tensor *cm_request_input(const cm_request *request, int index) {
    return index >= 0 && index < request->input_count ? request->inputs[index] : NULL;
}

bool cm_request_is_constant(const cm_request *request, int index) {
    const cm_tensor *x = cm_request_input(request, index);
    return x && x->storage;
}

const cm_task *cm_task_at(const cm_task *tasks, size_t index) {
    return &tasks[index];
}

const cm_request *cm_task_request(const cm_task *task) {
    return task->request;
}

static cm_array array_of(const cm_operand operands[], int count, cm_storage *const slots[],
                         int index) {
    if (index < 0 || index >= count) return (cm_array){CM_NO_DTYPE};
    const cm_layout *layout = &operands[index].layout;
    cm_array array = {layout->dtype, layout->rank, .count = cm_layout_count(layout)};
    memcpy(array.sizes, layout->sizes, (size_t)layout->rank * sizeof *array.sizes);
    const cm_storage *storage = slots ? slots[operands[index].slot] : NULL;
    if (!storage) return array;
    array.memory = storage->memory;
    array.offset = (size_t)layout->offset * cm_dtype_size(layout->dtype);
    if (!storage->device) array.data = (char *)array.memory + array.offset;
    return array;
}

cm_array cm_task_input(const cm_task *task, cm_storage *const slots[], int index) {
    return array_of(task->inputs, task->input_count, slots, index);
}

cm_array cm_task_output(const cm_task *task, cm_storage *const slots[], int index) {
    return array_of(task->outputs, cm_output_count(task->op), slots, index);
}

void *cm_storage_memory(const cm_storage *storage) {
    return storage->memory;
}

bool cm_storage_is_host(const cm_storage *storage) {
    return !storage->device;
}

bool cm_is_listed(const char *const names[], const char *name) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names;
}

static bool has_dtype(const cm_provider *provider, cm_dtype dtype) {
    const cm_dtype *listed = provider->dtypes;
    while (listed && *listed && *listed != dtype) listed++;
    return !listed || *listed;
}

bool cm_plugin_has_kernel(cm_device *device, const cm_request *request) {
    const cm_provider *provider = device->provider;
    const char *name = cm_request_operator(request);
    cm_type outputs[CM_MAX_OUTPUTS];
    if (!name || !cm_is_listed(provider->operators, name) || cm_infer_request(request, outputs))
        return false;
    for (int i = 0; i < request->input_count; i++)
        if (!has_dtype(provider, request->inputs[i]->type.dtype)) return false;
    for (int i = 0; i < cm_output_count(request->op); i++)
        if (!has_dtype(provider, outputs[i].dtype)) return false;
    return !provider->takes || provider->takes(device, request);
}

cm_status cm_provider_failure(const cm_device *device, cm_status status) {
    if (!cm_is_plugin(device) || cm_scope_status()) return status;
    return cm_raise(status, "%s failed, and did not say why", device->name);
}
