/* Writers for the ops that rearrange elements. Each keeps dynamic sizes out of the file if it can.
 */
#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "ops/assemble.h"
#include "ops/view.h"

#include <cameo/ops.h>

static const cm_shape *input_shape(const cm_request *request) {
    return &request->inputs[0]->type.shape;
}

/* ---- Reshape ---- */

/* Where Flatten would cut `from` to make the matrix `to`, or 0. */
static int flatten_axis(const cm_shape *from, const cm_shape *to) {
    for (int axis = 1; to->rank == 2 && from->rank > 2 && axis < from->rank; axis++)
        if (cm_dim_same(to->dims[0], cm_shape_product(from, 0, axis)) &&
            cm_dim_same(to->dims[1], cm_shape_product(from, axis, from->rank)))
            return axis;
    return 0;
}

/* If `longer` is `shorter` with some axes of size 1 added, lists them and returns how many. */
static int added_axes(const cm_shape *longer, const cm_shape *shorter, int64_t axes[]) {
    int count = 0, matched = 0;
    for (int axis = 0; axis < longer->rank; axis++) {
        if (matched < shorter->rank && cm_dim_same(longer->dims[axis], shorter->dims[matched]))
            matched++;
        else if (cm_dim_is(longer->dims[axis], 1))
            axes[count++] = axis;
        else
            return 0;
    }
    return matched == shorter->rank ? count : 0;
}

/* `to` as constants, where 0 copies a size and -1 is worked out. The two do not mix, since beside
 * an empty axis -1 could be anything. */
static bool as_pattern(const cm_shape *from, const cm_shape *to, int64_t pattern[]) {
    int copied = 0, open = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        cm_dim size = to->dims[axis];
        if (cm_dim_is(size, 0)) return false;
        bool copies = size.expression && axis < from->rank && cm_dim_same(size, from->dims[axis]);
        pattern[axis] = !size.expression ? size.size : copies ? 0 : -1;
        copied += copies;
        open += pattern[axis] < 0;
    }
    return !open || open + copied == 1;
}

const char *cm_write_reshape(cm_builder *builder, const cm_export_task *task) {
    const cm_shape *from = input_shape(task->request), *to = &builder->type->shape;
    const char *x = task->inputs[0];
    int64_t list[CM_MAX_RANK] = {0};
    int cut = flatten_axis(from, to);
    if (cut) {
        const char *result = cm_emit(builder, "Flatten", task->inputs);
        cm_emit_integer(builder, "axis", cut);
        return result;
    }
    bool grows = to->rank > from->rank;
    int count = grows ? added_axes(to, from, list) : added_axes(from, to, list);
    if (count)
        return cm_emit(builder, grows ? "Unsqueeze" : "Squeeze",
                       CM_NAMES(x, cm_emit_vector(builder, list, count)));
    if (as_pattern(from, to, list))
        return cm_emit(builder, "Reshape", CM_NAMES(x, cm_emit_vector(builder, list, to->rank)));
    const char *result =
        cm_emit(builder, "Reshape", CM_NAMES(x, cm_emit_sizes(builder, to->dims, to->rank)));
    if (builder->opset >= 14) cm_emit_integer(builder, "allowzero", 1);
    return result;
}

/* Before opset 14, Reshape cannot be given a size of zero. */
cm_tensor *cm_reshape_fallback(const cm_request *request, int opset) {
    const cm_shape *to = &((const cm_shape_attributes *)request->attributes)->shape;
    if (opset >= 14 || !cm_dim_is(cm_shape_count(to), 0)) return NULL;
    return cm_full(request->inputs[0]->type.dtype, *to, 0);
}

/* ---- Expand, permute and pad ---- */

const char *cm_write_expand(cm_builder *builder, const cm_export_task *task) {
    const cm_shape *from = input_shape(task->request);
    cm_shape to = builder->type->shape;
    /* Expand broadcasts both ways, so 1 keeps a size. */
    for (int axis = 0; axis < from->rank; axis++) {
        cm_dim *size = &to.dims[to.rank - from->rank + axis];
        if (size->expression && cm_dim_same(*size, from->dims[axis])) *size = cm_fixed(1);
    }
    return cm_emit(builder, task->op_type,
                   CM_NAMES(task->inputs[0], cm_emit_sizes(builder, to.dims, to.rank)));
}

const char *cm_write_permute(cm_builder *builder, const cm_export_task *task) {
    const cm_permute_attributes *permute = task->request->attributes;
    const char *result = cm_emit(builder, task->op_type, task->inputs);
    cm_emit_integers(builder, "perm", permute->order, builder->type->shape.rank);
    return result;
}

const char *cm_write_pad(cm_builder *builder, const cm_export_task *task) {
    const cm_pad_attributes *pad = task->request->attributes;
    int rank = builder->type->shape.rank;
    cm_dim counts[2 * CM_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        counts[axis] = pad->before.dims[axis];
        counts[rank + axis] = pad->after.dims[axis];
    }
    const char *pads = cm_emit_sizes(builder, counts, 2 * rank);
    return cm_emit(builder, task->op_type, CM_NAMES(task->inputs[1], pads, task->inputs[0]));
}

/* ---- Slice ---- */

static bool reverses(const cm_slice_attributes *slice, cm_dim size) {
    return slice->step == -1 && cm_dim_same(slice->length, size);
}

const char *cm_write_slice(cm_builder *builder, const cm_export_task *task) {
    const cm_slice_attributes *slice = task->request->attributes;
    cm_dim size = input_shape(task->request)->dims[slice->axis], start = slice->start;
    cm_dim stop = cm_dim_add(start, cm_dim_mul(slice->length, cm_fixed(slice->step)));
    if (reverses(slice, size)) start = stop = cm_fixed(-1);
    /* A stop of -1 would count from the end. */
    if (slice->step < 0 && stop.size < 0) stop = cm_fixed(INT64_MIN);
    if (slice->step > 0 && size.expression && cm_dim_same(stop, size)) stop = cm_fixed(INT64_MAX);
    const char *starts = cm_emit_sizes(builder, &start, 1);
    const char *stops = cm_emit_sizes(builder, &stop, 1);
    const char *axes = cm_emit_vector(builder, &slice->axis, 1);
    const char *steps = slice->step == 1 ? NULL : cm_emit_vector(builder, &slice->step, 1);
    return cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], starts, stops, axes, steps));
}

/* A dynamic slice that runs backward may have -1 for either bound, so it runs forward over the
 * reversed axis instead. */
cm_tensor *cm_slice_fallback(const cm_request *request, int opset) {
    (void)opset;
    const cm_slice_attributes *slice = request->attributes;
    cm_dim size = input_shape(request)->dims[slice->axis];
    if (slice->step > 0 || reverses(slice, size) ||
        !(slice->start.expression || slice->length.expression))
        return NULL;
    cm_dim last = cm_dim_sub(size, cm_fixed(1));
    cm_slice_attributes reverse = {slice->axis, -1, last, size};
    cm_slice_attributes forward = {slice->axis, -slice->step, cm_dim_sub(last, slice->start),
                                   slice->length};
    return CM_APPLY(&cm_op_slice, &forward, CM_APPLY(&cm_op_slice, &reverse, request->inputs[0]));
}
