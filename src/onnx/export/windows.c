/* Writers for convolutions and pools. */
#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "ops/view.h"
#include "ops/window.h"

static int spatial_axes(const cm_request *request) {
    return request->inputs[0]->type.shape.rank - 2;
}

static void emit_window(cm_builder *builder, const cm_request *request) {
    const cm_window *window = request->attributes;
    int count = spatial_axes(request);
    int64_t pads[2 * CM_MAX_SPATIAL] = {0};
    for (int i = 0; i < count; i++) {
        pads[i] = window->before[i];
        pads[count + i] = window->after[i];
    }
    cm_emit_integers(builder, "strides", window->strides, count);
    if (request->op != &cm_op_average_pool || builder->opset >= 19)
        cm_emit_integers(builder, "dilations", window->dilations, count);
    cm_emit_integers(builder, "pads", pads, 2 * count);
}

/* ---- Convolutions ---- */

const char *cm_write_conv(cm_builder *builder, const cm_export_task *task) {
    const char *result = cm_emit(builder, task->op_type, task->inputs);
    const cm_shape *weight = &task->request->inputs[1]->type.shape;
    int64_t kernels[CM_MAX_SPATIAL] = {0};
    for (int axis = 2; axis < weight->rank; axis++) kernels[axis - 2] = weight->dims[axis].size;
    if (cm_shape_is_fixed(weight))
        cm_emit_integers(builder, "kernel_shape", kernels, weight->rank - 2);
    emit_window(builder, task->request);
    cm_emit_integer(builder, "group", ((const cm_window *)task->request->attributes)->groups);
    return result;
}

/* How much longer a transposed convolution's result is than its windows reach, along spatial axis
 * `i`: from 0 to the stride less 1. */
static cm_dim output_padding(const cm_request *request, int i) {
    const cm_window *window = request->attributes;
    cm_dim one = cm_fixed(1);
    cm_dim steps = cm_dim_sub(request->inputs[0]->type.shape.dims[2 + i], one);
    cm_dim taps = cm_dim_sub(request->inputs[1]->type.shape.dims[2 + i], one);
    cm_dim last = cm_dim_add(cm_dim_mul(steps, cm_fixed(window->strides[i])),
                             cm_dim_mul(taps, cm_fixed(window->dilations[i])));
    cm_dim reached = cm_dim_add(last, cm_fixed(1 - window->before[i] - window->after[i]));
    return cm_dim_sub(window->result.dims[2 + i], reached);
}

const char *cm_write_conv_transpose(cm_builder *builder, const cm_export_task *task) {
    const char *result = cm_write_conv(builder, task);
    int64_t extra[CM_MAX_SPATIAL] = {0};
    int count = spatial_axes(task->request);
    for (int i = 0; i < count; i++) extra[i] = output_padding(task->request, i).size;
    cm_emit_integers(builder, "output_padding", extra, count);
    return result;
}

/* Output padding is an attribute. Where it would vary, take the most and cut the result. */
cm_tensor *cm_conv_transpose_fallback(const cm_request *request, int opset) {
    (void)opset;
    cm_window window = *(const cm_window *)request->attributes;
    for (int i = 0; i < spatial_axes(request); i++) {
        cm_dim extra = output_padding(request, i), size = window.result.dims[2 + i];
        if (!extra.expression) continue;
        cm_window longer = window;
        longer.result.dims[2 + i] =
            cm_dim_add(cm_dim_sub(size, extra), cm_fixed(window.strides[i] - 1));
        if (output_padding(&(cm_request){request->op, &longer, request->inputs, 2}, i).expression)
            return cm_fail(CM_ERROR_UNSUPPORTED, "%s: the formula of a size is too long",
                           cm_request_text(request).chars);
        return cm_narrow(cm_apply(request->op, &longer, request->inputs, request->input_count),
                         2 + i, cm_fixed(0), size);
    }
    return NULL;
}

/* ---- Pools ---- */

static void emit_pool(cm_builder *builder, const cm_request *request) {
    const cm_window *window = request->attributes;
    cm_emit_integers(builder, "kernel_shape", window->kernels, spatial_axes(request));
    emit_window(builder, request);
    if (window->ceil_mode) cm_emit_integer(builder, "ceil_mode", 1);
}

const char *cm_write_pool(cm_builder *builder, const cm_export_task *task) {
    const char *result = cm_emit(builder, task->op_type, task->inputs);
    emit_pool(builder, task->request);
    return result;
}

/* ONNX counts through the whole tensor, and the op through one plane. */
const char *cm_write_pool_indices(cm_builder *builder, const cm_export_task *task) {
    const cm_type *x = &task->request->inputs[0]->type;
    cm_emit_step(builder, task->op_type, task->inputs, (cm_type){x->dtype, builder->type->shape});
    emit_pool(builder, task->request);
    const char *places = cm_emit_second_output(builder, *builder->type);
    cm_dim plane = cm_shape_product(&x->shape, 2, x->shape.rank);
    return cm_emit(builder, "Mod", CM_NAMES(places, cm_emit_sizes(builder, &plane, 1)));
}

/* Before opset 22, ceil_mode keeps a last window that starts in the padding. Where there could be
 * one, more padding and no ceil_mode give the right windows at every size. */
cm_tensor *cm_pool_fallback(const cm_request *request, int opset) {
    cm_window window = *(const cm_window *)request->attributes;
    if (!window.ceil_mode || opset >= 22) return NULL;
    bool could = false;
    for (int i = 0; i < spatial_axes(request); i++) {
        int64_t reach = (window.kernels[i] - 1) * window.dilations[i];
        int64_t overhang = window.after[i] + window.strides[i] - 1;
        could |= overhang > reach;
        window.after[i] = CM_MIN(overhang, reach);
    }
    window.ceil_mode = false;
    return could ? CM_APPLY(request->op, &window, request->inputs[0]) : NULL;
}

const char *cm_write_average_pool(cm_builder *builder, const cm_export_task *task) {
    const char *result = cm_write_pool(builder, task);
    if (((const cm_window *)task->request->attributes)->counts_padding)
        cm_emit_integer(builder, "count_include_pad", 1);
    return result;
}

/* Opset 19 brought dilations, and 22 settled what ceil_mode keeps and counts at the edge. */
cm_tensor *cm_average_pool_fallback(const cm_request *request, int opset) {
    const cm_window *window = request->attributes;
    bool too_new = window->counts_padding && window->ceil_mode && opset < 22;
    for (int i = 0; i < spatial_axes(request); i++)
        too_new |= window->dilations[i] > 1 && opset < 19;
    return too_new ? cm_decompose(request) : cm_pool_fallback(request, opset);
}
