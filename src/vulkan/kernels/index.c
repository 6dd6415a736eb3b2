/* gather, scatter and scatter_add. */
#include "ops/index.h"

#include "vulkan/kernels/walk.h"

static int axis_of(const cm_vk_job *job) {
    return (int)((const cm_axis_attributes *)job->task->attributes)->axis;
}

static cm_status record_gather(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), index = cm_vk_input(job, 1), y = cm_vk_output(job, 0);
    int axis = axis_of(job);
    CM_TRY(cm_vk_check_limit("the axis's size", x.layout.sizes[axis], CM_VK_MOST_ELEMENTS));
    cm_vk_walk walk = {
        {CM_VK_GATHER, {[2] = x.layout.dtype}},
        .binds_status = true,
        .places_per_group = CM_VK_RUN,
        .parameters = {(int32_t)job->number, (int32_t)x.layout.sizes[axis],
                       (int32_t)x.layout.strides[axis]},
    };
    cm_vk_walk_add(&walk, &y);
    cm_vk_walk_add_lines(&walk, &x, axis, &y.layout);
    cm_vk_walk_add(&walk, &index);
    return cm_vk_walk_record(job, &walk);
}

static cm_vk_view narrowed(cm_vk_view view, int axis, int64_t first, int64_t count) {
    view.layout.offset += first * view.layout.strides[axis];
    view.layout.sizes[axis] = count;
    return view;
}

static cm_status record_scatter_add(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    cm_vk_view index = cm_vk_input(job, 1), source = cm_vk_input(job, 2);
    CM_TRY(cm_vk_copy(job, &y, &x));
    int axis = axis_of(job);
    cm_layout lines = narrowed(index, axis, 0, 1).layout;
    for (int64_t first = 0; first < index.layout.sizes[axis]; first += CM_VK_LONGEST_LOOP) {
        int64_t steps = CM_MIN(index.layout.sizes[axis] - first, CM_VK_LONGEST_LOOP);
        cm_vk_view places = narrowed(index, axis, first, steps);
        cm_vk_view terms = narrowed(source, axis, first, steps);
        cm_vk_walk walk = {
            {CM_VK_SCATTER_ADD, {[2] = y.layout.dtype, job->task->op == &cm_op_scatter_add}},
            .binds_status = true,
            .places_per_group = CM_VK_GROUP_SIZE,
            .parameters = {(int32_t)job->number, (int32_t)y.layout.sizes[axis],
                           (int32_t)y.layout.strides[axis], (int32_t)index.layout.strides[axis],
                           (int32_t)source.layout.strides[axis], (int32_t)steps},
        };
        cm_vk_walk_add_lines(&walk, &y, axis, &lines);
        cm_vk_walk_add_lines(&walk, &places, axis, &lines);
        cm_vk_walk_add_lines(&walk, &terms, axis, &lines);
        CM_TRY(cm_vk_walk_record(job, &walk));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_gather_kernel = {cm_vk_takes_any, record_gather};
const cm_vk_kernel cm_vk_scatter_add_kernel = {cm_vk_takes_arithmetic, record_scatter_add};
