#include "vulkan/kernels/walk.h"

#include <stdlib.h>

enum { MOST_RANK = 4 };

struct parameters {
    int32_t offsets[CM_VK_WALK_OPERANDS], strides[MOST_RANK][CM_VK_WALK_OPERANDS];
    int32_t sizes[MOST_RANK - 1], count, own[CM_VK_WALK_WORDS];
};
CM_VK_PARAMETERS(struct parameters);

void cm_vk_walk_add(cm_vk_walk *walk, const cm_vk_view *view) {
    cm_layout *layout = &walk->layouts[walk->count];
    *layout = walk->count ? walk->layouts[0] : view->layout;
    layout->dtype = view->layout.dtype;
    cm_layout_broadcast(&view->layout, layout);
    walk->lines[walk->count] = (struct cm_vk_line){1, 0};
    walk->buffers[walk->count++] = view->buffer;
}

void cm_vk_walk_add_lines(cm_vk_walk *walk, const cm_vk_view *view, int axis,
                          const cm_layout *over) {
    cm_layout *layout = &walk->layouts[walk->count];
    *layout = view->layout;
    memcpy(layout->sizes, over->sizes, sizeof layout->sizes);
    layout->strides[axis] = 0;
    walk->lines[walk->count] =
        (struct cm_vk_line){view->layout.sizes[axis], view->layout.strides[axis]};
    walk->buffers[walk->count++] = view->buffer;
}

/* All that the shader may touch of an operand, in a walk of at most MOST_RANK. */
static cm_vk_view reach_of(const cm_vk_walk *walk, int operand) {
    cm_vk_view view = {walk->buffers[operand], walk->layouts[operand]};
    view.layout.sizes[view.layout.rank] = walk->lines[operand].size;
    view.layout.strides[view.layout.rank++] = walk->lines[operand].stride;
    return view;
}

static cm_status dispatch_whole(const cm_vk_job *job, const cm_vk_walk *walk) {
    const cm_layout *first = &walk->layouts[0];
    int64_t count = cm_layout_count(first);
    cm_vk_dispatch dispatch = {walk->variant, .groups = cm_ceil_div(count, walk->places_per_group)};
    dispatch.variant.constants[0] = (uint32_t)first->rank;
    if (walk->binds_status) dispatch.bindings[0] = cm_vk_status_range(job->status);
    struct parameters parameters = {.count = (int32_t)count};
    memcpy(parameters.own, walk->parameters, sizeof parameters.own);
    for (int i = 0; i < walk->count; i++) {
        cm_vk_view reach = reach_of(walk, i);
        CM_TRY(cm_vk_bind(job, &reach, &dispatch.bindings[1 + i], &parameters.offsets[i]));
        for (int axis = 0, from = first->rank - 1; from >= 0; axis++, from--) {
            if (from) parameters.sizes[axis] = (int32_t)first->sizes[from];
            parameters.strides[axis][i] = (int32_t)walk->layouts[i].strides[from];
        }
    }
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

/* The axis to halve, or -1 if the walk fits one dispatch or never will. */
static int axis_to_cut(const cm_vk_job *job, const cm_vk_walk *walk) {
    const cm_layout *first = &walk->layouts[0];
    if (first->rank > MOST_RANK) {
        int smallest = 0;
        for (int axis = 1; axis < first->rank; axis++)
            if (first->sizes[axis] < first->sizes[smallest]) smallest = axis;
        return smallest;
    }
    for (int i = 0; i < walk->count; i++) {
        cm_vk_view reach = reach_of(walk, i);
        if (cm_vk_can_bind(job, &reach.layout)) continue;
        int axis = cm_vk_longest_axis(&walk->layouts[i]);
        bool helps = walk->layouts[i].sizes[axis] > 1 && walk->layouts[i].strides[axis] &&
                     llabs(walk->lines[i].stride) * (walk->lines[i].size - 1) <
                         cm_vk_most_bound(job, reach.layout.dtype);
        return helps ? axis : -1;
    }
    return -1;
}

cm_status cm_vk_walk_record(const cm_vk_job *job, cm_vk_walk *walk) {
    if (!cm_layout_count(&walk->layouts[0])) return CM_OK;
    cm_layout_collapse(walk->layouts, walk->count);
    int axis = axis_to_cut(job, walk);
    if (axis < 0) return dispatch_whole(job, walk);
    int64_t size = walk->layouts[0].sizes[axis];
    for (int half = 0; half < 2; half++) {
        cm_vk_walk part = *walk;
        for (int i = 0; i < walk->count; i++) {
            part.layouts[i].sizes[axis] = half ? size - size / 2 : size / 2;
            part.layouts[i].offset += half * (size / 2) * part.layouts[i].strides[axis];
        }
        CM_TRY(cm_vk_walk_record(job, &part));
    }
    return CM_OK;
}
