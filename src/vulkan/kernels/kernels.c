#include "vulkan/kernels/kernels.h"

#include <stdlib.h>

static const cm_vk_kernel *const kernels[CM_FAMILY_COUNT] = {
    [CM_FAMILY_COPY] = &cm_vk_copy_kernel,
    [CM_FAMILY_ASSEMBLE] = &cm_vk_assemble_kernel,
    [CM_FAMILY_ELEMENTWISE] = &cm_vk_elementwise_kernel,
    [CM_FAMILY_CHAIN] = &cm_vk_chain_kernel,
    [CM_FAMILY_REDUCE] = &cm_vk_reduce_kernel,
    [CM_FAMILY_GATHER] = &cm_vk_gather_kernel,
    [CM_FAMILY_SCATTER_ADD] = &cm_vk_scatter_add_kernel,
    [CM_FAMILY_SORT] = &cm_vk_argsort_kernel,
    [CM_FAMILY_CUMSUM] = &cm_vk_cumsum_kernel,
    [CM_FAMILY_MATMUL] = &cm_vk_matmul_kernel,
    [CM_FAMILY_CONV] = &cm_vk_conv_kernel,
    [CM_FAMILY_STORED] = &cm_vk_stored_kernel,
    [CM_FAMILY_POOL] = &cm_vk_pool_kernel,
    [CM_FAMILY_SOFTMAX] = &cm_vk_softmax_kernel,
    [CM_FAMILY_NORM] = &cm_vk_norm_kernel,
    [CM_FAMILY_ATTENTION] = &cm_vk_attention_kernel,
    [CM_FAMILY_RANDOM] = &cm_vk_random_kernel,
    [CM_FAMILY_OPTIMIZER] = &cm_vk_optimizer_kernel,
};

const cm_vk_kernel *cm_vk_kernel_of(const cm_op *op) {
    return kernels[op->family];
}

bool cm_vk_takes(const cm_request *request) {
    const cm_vk_kernel *kernel = kernels[request->op->family];
    return kernel && kernel->takes(request);
}

cm_status cm_vk_record_task(const cm_vk_job *job) {
    const cm_op *op = job->task->op;
    size_t outer = cm_path_enter(job->task->path);
    cm_status status = kernels[op->family]->record(job);
    cm_path_leave(outer);
    if (!status) return CM_OK;
    cm_type type;
    cm_type_of(&job->task->inputs[0].layout, &type);
    return cm_explain("%s of %s", op->name, cm_type_text(&type).chars);
}

bool cm_vk_takes_any(const cm_request *request) {
    (void)request;
    return true;
}

bool cm_vk_takes_f32(const cm_request *request) {
    return request->inputs[0]->type.dtype == CM_F32;
}

bool cm_vk_takes_arithmetic(const cm_request *request) {
    return cm_vk_takes_f32(request) || !cm_dtype_is_float(request->inputs[0]->type.dtype);
}

bool cm_vk_takes_all_but_f64(const cm_request *request) {
    return request->inputs[0]->type.dtype != CM_F64;
}

cm_status cm_vk_check_limit(const char *what, int64_t count, int64_t limit) {
    if (count <= limit) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "%s is %lld, and the limit on this Vulkan device is %lld",
                    what, (long long)count, (long long)limit);
}

/* ---- Operands ---- */

static cm_vk_view view_of(const cm_vk_job *job, const cm_operand *operand) {
    const cm_storage *storage = job->slots[operand->slot];
    return (cm_vk_view){storage ? storage->memory : NULL, operand->layout};
}

static cm_vk_view vector(cm_vk_buffer *buffer, cm_dtype dtype, int64_t offset, int64_t count) {
    return (cm_vk_view){buffer, {dtype, 1, offset, {count}, {1}}};
}

cm_vk_view cm_vk_input(const cm_vk_job *job, int index) {
    if (index >= job->task->input_count) return vector(NULL, CM_F32, 0, 0);
    return view_of(job, &job->task->inputs[index]);
}

cm_vk_view cm_vk_output(const cm_vk_job *job, int index) {
    return view_of(job, &job->task->outputs[index]);
}

cm_status cm_vk_temporary(const cm_vk_job *job, cm_dtype dtype, int64_t count, cm_vk_view *view) {
    size_t size = cm_dtype_size(dtype);
    cm_vk_range range;
    CM_TRY(cm_vk_scratch(job->recording, (size_t)count * size, &range));
    *view = vector(range.buffer, dtype, (int64_t)(range.offset / size), count);
    return CM_OK;
}

/* They are taken in turn, so that neighbouring tasks need no barrier. */
cm_vk_range cm_vk_tickets(const cm_vk_job *job, int64_t count) {
    cm_vk_device *device = job->device;
    size_t bytes = cm_round_up((size_t)count * sizeof(uint32_t), CM_ARENA_ALIGNMENT);
    if (device->next_ticket + bytes > CM_VK_MOST_TICKETS * sizeof(uint32_t))
        device->next_ticket = 0;
    device->next_ticket += bytes;
    return (cm_vk_range){device->tickets, device->next_ticket - bytes, bytes};
}

cm_vk_view cm_vk_stretch(const cm_vk_view *view, int64_t first, int64_t count) {
    return vector(view->buffer, view->layout.dtype, view->layout.offset + first, count);
}

cm_vk_view cm_vk_broadcast(const cm_vk_view *view, const cm_layout *like) {
    cm_vk_view wide = {view->buffer, *like};
    wide.layout.dtype = view->layout.dtype;
    cm_layout_broadcast(&view->layout, &wide.layout);
    return wide;
}

int cm_vk_longest_axis(const cm_layout *layout) {
    int longest = 0;
    for (int axis = 1; axis < layout->rank; axis++)
        if (llabs(layout->strides[axis]) * (layout->sizes[axis] - 1) >
            llabs(layout->strides[longest]) * (layout->sizes[longest] - 1))
            longest = axis;
    return longest;
}

/* From an offset that a descriptor may have, to the end of a 16-byte vector. */
static cm_vk_range bytes_of(const cm_vk_job *job, const cm_layout *layout) {
    int64_t first, span = cm_layout_span(layout, &first);
    if (!span) return (cm_vk_range){0};
    size_t size = cm_dtype_size(layout->dtype), alignment = job->device->limits.binding_alignment;
    size_t start = (size_t)first * size / alignment * alignment;
    return (cm_vk_range){NULL, start, cm_round_up((size_t)(first + span) * size, 16) - start};
}

bool cm_vk_can_bind(const cm_vk_job *job, const cm_layout *layout) {
    return bytes_of(job, layout).size <= job->device->limits.binding_range;
}

int64_t cm_vk_most_bound(const cm_vk_job *job, cm_dtype dtype) {
    const cm_vk_limits *limits = &job->device->limits;
    return (int64_t)((limits->binding_range - 2 * limits->binding_alignment) /
                     cm_dtype_size(dtype));
}

cm_status cm_vk_bind(const cm_vk_job *job, const cm_vk_view *view, cm_vk_range *binding,
                     int32_t *offset) {
    *binding = bytes_of(job, &view->layout);
    binding->buffer = view->buffer;
    int64_t skipped = (int64_t)(binding->offset / cm_dtype_size(view->layout.dtype));
    *offset = binding->size ? (int32_t)(view->layout.offset - skipped) : 0;
    return cm_vk_check_limit("an operand's size in bytes", (int64_t)binding->size,
                             (int64_t)job->device->limits.binding_range);
}
