#include "vulkan/kernels/pieces.h"

#include <stdlib.h>

cm_vk_view cm_vk_narrow(cm_vk_view view, int axis, int64_t first, int64_t count) {
    view.layout.offset += first * view.layout.strides[axis];
    view.layout.sizes[axis] = count;
    return view;
}

int64_t cm_vk_longest_stretch(const cm_vk_job *job, const cm_layout *layout, int axis) {
    int64_t stride = llabs(layout->strides[axis]);
    if (!stride || cm_vk_can_bind(job, layout)) return CM_MAX(layout->sizes[axis], 1);
    return CM_MAX(cm_vk_most_bound(job, layout->dtype) / 2 / stride, 1);
}

int64_t cm_vk_longest_piece(const cm_vk_job *job) {
    int64_t unit = (int64_t)job->device->limits.binding_alignment / 2;
    return cm_vk_most_bound(job, CM_F32) / unit * unit;
}

cm_status cm_vk_aligned_input(const cm_vk_job *job, int index, size_t alignment, cm_vk_view *view) {
    cm_vk_view given = cm_vk_input(job, index);
    int64_t count = cm_layout_count(&given.layout);
    *view = given = cm_vk_stretch(&given, 0, count);
    size_t start = (size_t)given.layout.offset * cm_dtype_size(given.layout.dtype);
    if (!count || start % alignment == 0) return CM_OK;
    CM_TRY(cm_vk_temporary(job, given.layout.dtype, count, view));
    return cm_vk_copy(job, view, &given);
}

bool cm_vk_around_axis(const cm_vk_view *view, int axis, cm_vk_view *merged) {
    const cm_layout from = view->layout;
    *merged = (cm_vk_view){view->buffer, {from.dtype, 3, from.offset, {1, 1, 1}}};
    for (int i = from.rank; i--;) {
        int part = i < axis ? 0 : i == axis ? 1 : 2;
        int64_t *size = &merged->layout.sizes[part], *stride = &merged->layout.strides[part];
        if (from.sizes[i] == 1) continue;
        if (*size == 1) *stride = from.strides[i];
        if (from.strides[i] != *stride * *size) return false;
        *size *= from.sizes[i];
    }
    return true;
}

cm_status cm_vk_temporary_lines(const cm_vk_job *job, const cm_vk_view *like, cm_vk_view *lines) {
    cm_layout layout = like->layout;
    CM_TRY(cm_vk_temporary(job, layout.dtype, cm_layout_count(&layout), lines));
    layout.offset = lines->layout.offset;
    layout.strides[1] = 1;
    layout.strides[2] = layout.sizes[1];
    layout.strides[0] = layout.sizes[1] * layout.sizes[2];
    lines->layout = layout;
    return CM_OK;
}
