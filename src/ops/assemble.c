#include "ops/assemble.h"

#include "ops/view.h"

#include <cameo/ops.h>

/* ---- Concat ---- */

static const char *infer_concat(const cm_signature *signature, cm_type outputs[]) {
    int64_t along = ((const cm_axis_attributes *)signature->attributes)->axis;
    cm_shape *shape = &outputs[0].shape;
    outputs[0] = *signature->inputs[0];
    for (int i = 1; i < signature->input_count; i++) {
        const cm_type *part = signature->inputs[i];
        if (part->dtype != outputs[0].dtype) return "the types differ";
        if (part->shape.rank != shape->rank) return "the ranks differ";
        for (int axis = 0; axis < shape->rank; axis++) {
            cm_dim a = shape->dims[axis], b = part->shape.dims[axis];
            if (axis != along && cm_dim_differs(a, b))
                return cm_problem("the sizes differ on axis %d", axis);
            shape->dims[axis] = axis == along ? cm_dim_add(a, b) : cm_dim_either(a, b);
        }
    }
    return NULL;
}

static void place_concat(const void *attributes, const cm_layout *input, int64_t *cursor,
                         cm_layout *window) {
    int64_t axis = ((const cm_axis_attributes *)attributes)->axis;
    window->offset += *cursor * window->strides[axis];
    window->sizes[axis] = input->sizes[axis];
    *cursor += input->sizes[axis];
}

static void concat_gradient(const cm_pullback *pullback) {
    int axis = (int)((const cm_axis_attributes *)pullback->attributes)->axis;
    cm_dim start = cm_fixed(0);
    for (int i = 0; i < pullback->input_count; i++) {
        cm_dim length = pullback->inputs[i]->type.shape.dims[axis];
        if (pullback->needs[i])
            pullback->results[i] = cm_narrow(pullback->upstream[0], axis, start, length);
        start = cm_dim_add(start, length);
    }
}

const cm_op cm_op_concat = {
    .name = "concat",
    CM_AXIS_ATTRIBUTES,
    .infer = infer_concat,
    .family = CM_FAMILY_ASSEMBLE,
    .place = place_concat,
    .gradient = concat_gradient,
    .strided = true,
    .moves = UINT32_MAX,
};

cm_tensor *cm_concat(cm_tensor *const parts[], int axis) {
    int count = cm_list_length(parts);
    if (!count) return cm_fail(CM_ERROR_ARGUMENT, "cm_concat: there is nothing to join");
    cm_dtype dtype = CM_NO_DTYPE;
    for (int i = 0; i < count; i++) {
        CM_REQUIRE_TENSOR(parts[i]);
        dtype = i ? cm_dtype_promote(dtype, parts[i]->type.dtype) : parts[i]->type.dtype;
    }
    CM_REQUIRE(cm_resolve_axis(&axis, parts[0]->type.shape.rank, __func__));
    cm_tensor *few[CM_FEW_INPUTS], **alike = CM_ROOM(few, count);
    if (!alike) return cm_failure();
    for (int i = 0; i < count; i++) alike[i] = cm_cast(parts[i], dtype);
    return cm_apply(&cm_op_concat, &(cm_axis_attributes){axis}, alike, count);
}

/* ---- Pad ---- */

static const char *infer_pad(const cm_signature *signature, cm_type outputs[]) {
    const cm_pad_attributes *pad = signature->attributes;
    const cm_type *value = signature->inputs[0];
    outputs[0] = *signature->inputs[1];
    if (value->dtype != outputs[0].dtype || value->shape.rank)
        return "the value must be a scalar of the tensor's type";
    for (int axis = 0; axis < outputs[0].shape.rank; axis++) {
        cm_dim before = pad->before.dims[axis], after = pad->after.dims[axis];
        if ((!before.expression && before.size < 0) || (!after.expression && after.size < 0))
            return "a count is negative";
        cm_dim *size = &outputs[0].shape.dims[axis];
        *size = cm_dim_add(*size, cm_dim_add(before, after));
    }
    return NULL;
}

static void place_pad(const void *attributes, const cm_layout *input, int64_t *cursor,
                      cm_layout *window) {
    const cm_pad_attributes *pad = attributes;
    if ((*cursor)++ == 0) return; /* the value fills everything first */
    for (int axis = 0; axis < input->rank; axis++) {
        window->offset += pad->before.dims[axis].size * window->strides[axis];
        window->sizes[axis] = input->sizes[axis];
    }
}

static void pad_gradient(const cm_pullback *pullback) {
    const cm_pad_attributes *pad = pullback->attributes;
    const cm_shape *shape = &pullback->inputs[1]->type.shape;
    cm_tensor *inside = pullback->upstream[0];
    for (int axis = 0; axis < shape->rank; axis++)
        inside = cm_narrow(inside, axis, pad->before.dims[axis], shape->dims[axis]);
    pullback->results[1] = inside;
    if (pullback->needs[0])
        pullback->results[0] = cm_sub(cm_sum(pullback->upstream[0]), cm_sum(inside));
}

const cm_op cm_op_pad = {
    .name = "pad",
    CM_ATTRIBUTES(cm_pad_attributes, CM_FIELD(cm_pad_attributes, SHAPE, before),
                  CM_FIELD(cm_pad_attributes, SHAPE, after)),
    .infer = infer_pad,
    .family = CM_FAMILY_ASSEMBLE,
    .place = place_pad,
    .gradient = pad_gradient,
    .strided = true,
};

cm_tensor *cm_pad(cm_tensor *x, cm_shape before, cm_shape after, double value) {
    CM_REQUIRE_TENSOR(x);
    int rank = x->type.shape.rank;
    if (before.rank != after.rank || before.rank < 0 || before.rank > rank)
        return cm_fail(CM_ERROR_SHAPE, "pad of %s: there are %d counts before and %d after",
                       cm_type_text(&x->type).chars, before.rank, after.rank);
    cm_shape none = {.rank = rank};
    cm_pad_attributes pad = {cm_shape_splice(none, rank - before.rank, before.rank, before),
                             cm_shape_splice(none, rank - after.rank, after.rank, after)};
    if (cm_shape_same(&pad.before, &none) && cm_shape_same(&pad.after, &none))
        return cm_share(cm_resolve(x, __func__));
    return CM_APPLY(&cm_op_pad, &pad, cm_constant(x->type.dtype, value), x);
}

cm_tensor *cm_pad_axis(cm_tensor *x, int axis, cm_dim before, cm_dim after) {
    CM_REQUIRE_TENSOR(x);
    int rank = x->type.shape.rank - axis;
    return cm_pad(x, (cm_shape){rank, {before}}, (cm_shape){rank, {after}}, 0);
}

/* ---- Sums of padded tensors ---- */

static const cm_request *made_by(const cm_op *op, const cm_tensor *x) {
    return x->node && !x->storage && x->node->request.op == op ? &x->node->request : NULL;
}

struct padded {
    cm_tensor *inside;
    int axis;
    cm_dim before, after;
};

/* Whether `x` is padded with zeros along one axis alone. */
static bool find_padded(const cm_tensor *x, struct padded *padded) {
    const cm_request *pad = made_by(&cm_op_pad, x);
    cm_tensor *value = pad ? pad->inputs[0] : NULL;
    if (!value || !value->storage || value->storage->device ||
        cm_element_load(value->type.dtype, cm_elements(value)) != 0)
        return false;
    const cm_pad_attributes *counts = pad->attributes;
    int axes = 0;
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        cm_dim before = counts->before.dims[axis], after = counts->after.dims[axis];
        if (cm_dim_is(before, 0) && cm_dim_is(after, 0)) continue;
        *padded = (struct padded){pad->inputs[1], axis, before, after};
        axes++;
    }
    return axes == 1;
}

static bool is_followed_by(const struct padded *a, const struct padded *b) {
    return a->axis == b->axis &&
           cm_dim_same(cm_dim_add(a->before, a->inside->type.shape.dims[a->axis]), b->before);
}

/* Appends `x`, or the parts that it was joined from along the same axis if they are few. */
static int add_parts(cm_tensor *parts[], int count, cm_tensor *x, int axis) {
    const cm_request *concat = made_by(&cm_op_concat, x);
    bool opens = concat && concat->input_count <= CM_FEW_INPUTS &&
                 ((const cm_axis_attributes *)concat->attributes)->axis == axis;
    for (int i = 0; i < (opens ? concat->input_count : 1); i++)
        parts[count++] = opens ? concat->inputs[i] : x;
    return count;
}

cm_tensor *cm_fuse_padded_sum(const cm_request *request, cm_device *device) {
    cm_tensor *const *x = request->inputs;
    struct padded both[2];
    if (!device || !find_padded(x[0], &both[0]) || !find_padded(x[1], &both[1]) ||
        !cm_shape_same(&x[0]->type.shape, &x[1]->type.shape))
        return NULL;
    bool swapped = is_followed_by(&both[1], &both[0]);
    const struct padded *first = &both[swapped], *second = &both[!swapped];
    if (!is_followed_by(first, second)) return NULL;
    cm_tensor *parts[2 * CM_FEW_INPUTS + 1] = {NULL};
    add_parts(parts, add_parts(parts, 0, first->inside, first->axis), second->inside, first->axis);
    return cm_pad_axis(cm_concat(parts, first->axis), first->axis, first->before, second->after);
}
