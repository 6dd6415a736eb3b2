/* The tasks of CM_FAMILY_CHANNELS_LAST. */
#include "cpu/image.h"

#include "cpu/phases.h"
#include "ops/channels_last.h"

/* The sizes of an image, in the order that has the channels first. */
static cm_layout channels_first(const cm_operand *image) {
    cm_layout layout = image->layout;
    for (int axis = 0; axis < layout.rank; axis++)
        layout.sizes[axis] = image->layout.sizes[cm_axis_when_last(axis, layout.rank)];
    return layout;
}

/* A pool does not read `w`. */
static cm_convolution convolution_of(const cm_task *task, cm_storage *const slots[],
                                     const cm_operand *x, const cm_operand *w,
                                     const cm_operand *y) {
    const cm_channels_last *attributes = task->attributes;
    cm_layout x_sizes = attributes->reads_planes ? x->layout : channels_first(x),
              y_sizes = channels_first(y);
    cm_geometry g =
        cm_geometry_of(&attributes->window, &x_sizes,
                       task->op->variant < CM_LAST_MAX_POOL ? &w->layout : NULL, &y_sizes);
    return (cm_convolution){
        g, cm_image_of(cm_first(x, slots), g.x, x_sizes.sizes[1], attributes->reads_planes),
        cm_image_of(cm_first(y, slots), g.y, y_sizes.sizes[1], false),
        .is_direct = attributes->is_direct};
}

/* Whether it is a plain product of the pixels and the filters. */
static bool is_pointwise(const cm_convolution *conv) {
    const cm_geometry *g = &conv->g;
    bool is_plain = g->groups == 1 && g->taps == 1 && conv->x.axes[2] == g->x_channels;
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++)
        is_plain &= g->strides[axis] == 1 && g->x[axis] == g->y[axis];
    return is_plain;
}

static cm_status multiply_pixels(const cm_convolution *conv, const cm_image *from,
                                 const cm_image *to) {
    cm_multiplication product = {{conv->g.batch * conv->g.y_plane, to->axes[2], from->axes[2],
                                  from->elements, from->axes[2], 1, .y = to->elements, to->axes[2]},
                                 conv->w,
                                 conv->epilogue};
    cm_choose_method(&product, false);
    return cm_multiply_in_parallel(&product);
}

cm_status cm_cpu_channels_last_head(const cm_task *task, cm_storage *const slots[],
                                    const cm_task *chain) {
    cm_convolution conv =
        convolution_of(task, slots, task->inputs, task->inputs + 1, task->outputs);
    int bias = 1 + cm_part_count(task->attributes);
    cm_running_chain room;
    conv.w = cm_factor_stored(task, slots, 1, true);
    conv.epilogue = cm_epilogue_of(
        chain, slots, task->input_count > bias ? cm_first(&task->inputs[bias], slots) : NULL,
        conv.y.axes[2], &room);
    return is_pointwise(&conv) ? multiply_pixels(&conv, &conv.x, &conv.y) : cm_convolve(&conv);
}

static cm_status convolve_phase(void *context, const cm_phase *phase) {
    const cm_convolution *whole = context;
    const cm_geometry *g = &phase->geometry;
    cm_convolution conv = {
        *g, whole->y, whole->x, {{CM_F32, phase->w, .length = g->x_channels * g->taps}, true, 1}};
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++) {
        conv.y.elements += phase->at[axis] * conv.y.axes[axis];
        conv.y.axes[axis] *= whole->g.strides[axis];
    }
    return cm_convolve(&conv);
}

static cm_status transpose(const cm_task *task, cm_storage *const slots[]) {
    cm_convolution conv =
        convolution_of(task, slots, task->outputs, task->inputs + 1, task->inputs);
    conv.w = cm_factor_stored(task, slots, 1, false);
    if (is_pointwise(&conv)) return multiply_pixels(&conv, &conv.y, &conv.x);
    return cm_each_phase(&conv.g, conv.w.rows.values, convolve_phase, &conv);
}

cm_status cm_cpu_channels_last(const cm_task *task, cm_storage *const slots[]) {
    const cm_operand *x = task->inputs, *result = task->outputs;
    int variant = task->op->variant;
    if (variant == CM_LAST_CONV) return cm_cpu_channels_last_head(task, slots, NULL);
    if (variant == CM_LAST_CONV_TRANSPOSE) return transpose(task, slots);
    bool is_gradient = variant != CM_LAST_MAX_POOL;
    cm_convolution conv = convolution_of(task, slots, x, result, is_gradient ? x + 1 : result);
    if (variant == CM_LAST_CONV_WEIGHT) return cm_convolve_back(&conv, cm_first(result, slots));
    return cm_pool_image(&conv.g, conv.x.elements, conv.y.elements,
                         is_gradient ? cm_first(result, slots) : NULL);
}
