#include "vulkan/kernels/optimizer.h"

#include "ops/step_controls.h"

int cm_vk_fit_window(const cm_vk_job *job, cm_vk_range windows[], int count,
                     const cm_vk_view *view) {
    cm_vk_range own;
    if (cm_vk_bind(job, view, &own, &(int32_t){0})) return -1;
    for (int i = 0; i < count; i++) {
        cm_vk_range window = windows[i].size ? windows[i] : own;
        size_t start = CM_MIN(window.offset, own.offset);
        size_t end = CM_MAX(window.offset + window.size, own.offset + own.size);
        cm_vk_range both = {own.buffer, start, end - start};
        if (window.buffer != own.buffer || both.size > job->device->limits.binding_range) continue;
        /* A binding that reaches across two allocations costs a copy. */
        if (windows[i].size && cm_vk_first_piece(both).size < both.size) continue;
        windows[i] = both;
        return i;
    }
    return -1;
}

uint32_t cm_vk_place_in(const cm_vk_range *window, const cm_vk_view *view, size_t unit) {
    size_t start = (size_t)view->layout.offset * cm_dtype_size(view->layout.dtype);
    return (uint32_t)((start - window->offset) / unit);
}

static bool takes(const cm_request *request) {
    bool decides = request->op->variant == CM_STEP_CONTROLS;
    for (int i = 0; i < request->input_count; i++) {
        cm_dtype dtype = request->inputs[i]->type.dtype;
        bool is_gradient = decides ? i >= CM_STEP_GRADIENTS : i == CM_UPDATE_GRADIENT;
        if (dtype != CM_F32 && !(is_gradient && dtype == CM_F16)) return false;
    }
    return request->op->variant != CM_SUM_OF_SQUARES;
}

static cm_status record(const cm_vk_job *job) {
    bool decides = job->task->op->variant == CM_STEP_CONTROLS;
    return decides ? cm_vk_record_step_controls(job) : cm_vk_record_update(job);
}

const cm_vk_kernel cm_vk_optimizer_kernel = {takes, record};
