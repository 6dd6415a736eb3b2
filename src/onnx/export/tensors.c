/* Writers for clamping, ordering, running totals, tiles, edges and triangles. */
#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/lines.h"

#include <cameo/ops.h>

/* An open side is written too: left out, it would be the type's largest finite value. */
const char *cm_write_clamp(cm_builder *builder, const cm_export_task *task) {
    const cm_clamp_attributes *clamp = task->request->attributes;
    const char *low = cm_emit_constant(builder, cm_constant(builder->type->dtype, clamp->low));
    const char *high = cm_emit_constant(builder, cm_constant(builder->type->dtype, clamp->high));
    return cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], low, high));
}

const char *cm_write_fmod(cm_builder *builder, const cm_export_task *task) {
    const char *result = cm_emit(builder, task->op_type, task->inputs);
    cm_emit_integer(builder, "fmod", 1);
    return result;
}

const char *cm_write_argsort(cm_builder *builder, const cm_export_task *task) {
    const cm_sort_attributes *sort = task->request->attributes;
    cm_type values = {task->request->inputs[0]->type.dtype, builder->type->shape};
    const char *count = cm_emit_sizes(builder, &sort->count, 1);
    cm_emit_step(builder, task->op_type, CM_NAMES(task->inputs[0], count), values);
    cm_emit_integer(builder, "axis", sort->axis);
    cm_emit_integer(builder, "largest", sort->descending);
    return cm_emit_second_output(builder, *builder->type);
}

const char *cm_write_cumsum(cm_builder *builder, const cm_export_task *task) {
    cm_dim axis = cm_fixed(((const cm_axis_attributes *)task->request->attributes)->axis);
    return cm_emit(builder, task->op_type,
                   CM_NAMES(task->inputs[0], cm_emit_size_scalar(builder, axis)));
}

const char *cm_write_tile(cm_builder *builder, const cm_export_task *task) {
    const cm_shape *counts = &((const cm_tile_attributes *)task->request->attributes)->counts;
    return cm_emit(builder, task->op_type,
                   CM_NAMES(task->inputs[0], cm_emit_sizes(builder, counts->dims, counts->rank)));
}

const char *cm_write_pad_edges(cm_builder *builder, const cm_export_task *task) {
    static const char *const modes[] = {
        [CM_PAD_REFLECT] = "reflect", [CM_PAD_REPLICATE] = "edge", [CM_PAD_CIRCULAR] = "wrap"};
    const cm_pad_edges_attributes *pad = task->request->attributes;
    int rank = pad->before.rank;
    cm_dim counts[2 * CM_MAX_RANK] = {{0}};
    for (int axis = 0; axis < rank; axis++) {
        counts[axis] = pad->before.dims[axis];
        counts[rank + axis] = pad->after.dims[axis];
    }
    const char *pads = cm_emit_sizes(builder, counts, 2 * rank);
    const char *result = cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], pads));
    cm_emit_text(builder, "mode", modes[pad->mode]);
    return result;
}

cm_tensor *cm_pad_edges_fallback(const cm_request *request, int opset) {
    const cm_pad_edges_attributes *pad = request->attributes;
    bool has_mode = pad->mode != CM_PAD_CIRCULAR || opset >= 19;
    return has_mode && pad->before.rank ? NULL : request->op->body(request);
}

const char *cm_write_triangle(cm_builder *builder, const cm_export_task *task) {
    const cm_triangle_attributes *triangle = task->request->attributes;
    const char *diagonal =
        cm_dim_is(triangle->diagonal, 0) ? NULL : cm_emit_size_scalar(builder, triangle->diagonal);
    const char *result = cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], diagonal));
    cm_emit_integer(builder, "upper", triangle->upper);
    return result;
}

/* Trilu takes every type, but runtimes have kernels only for these. */
cm_tensor *cm_triangle_fallback(const cm_request *request, int opset) {
    (void)opset;
    cm_dtype dtype = request->inputs[0]->type.dtype;
    bool common = dtype == CM_F32 || dtype == CM_F64 || dtype == CM_I64 || dtype == CM_BOOL;
    return common ? NULL : cm_decompose(request);
}
