#include "ops/view.h"

#include "ops/assemble.h"
#include "ops/stored.h"

#include <cameo/ops.h>

/* ---- Reshape ---- */

static const char *infer_reshape(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0];
    const cm_shape *shape = &((const cm_shape_attributes *)signature->attributes)->shape;
    outputs[0] = (cm_type){x->dtype, *shape};
    if (!cm_dim_differs(cm_shape_count(&x->shape), cm_shape_count(shape))) return NULL;
    return cm_problem("%s has another number of elements", cm_shape_text(shape).chars);
}

static bool view_reshape(const void *attributes, const cm_layout *input, cm_layout *output) {
    (void)attributes;
    return cm_layout_reshape(input, output);
}

static void reshape_gradient(const cm_pullback *pullback) {
    pullback->results[0] = cm_reshape(pullback->upstream[0], pullback->inputs[0]->type.shape);
}

const cm_op cm_op_reshape = {
    .name = "reshape",
    CM_ATTRIBUTES(cm_shape_attributes, CM_FIELD(cm_shape_attributes, SHAPE, shape)),
    .infer = infer_reshape,
    .view = view_reshape,
    .gradient = reshape_gradient,
    .moves = 1,
};

/* Dynamic sizes on both sides cancel first, which division alone cannot always see. */
static cm_dim missing_size(cm_shape from, cm_shape to) {
    for (int i = 0; i < to.rank; i++)
        for (int j = 0; to.dims[i].expression && j < from.rank; j++)
            if (cm_dim_same(to.dims[i], from.dims[j])) to.dims[i] = from.dims[j] = cm_fixed(1);
    cm_dim others = cm_shape_count(&to);
    return cm_dim_is(others, 0) ? cm_fixed(-1) : cm_dim_div(cm_shape_count(&from), others);
}

cm_tensor *cm_reshape(cm_tensor *x, cm_shape shape) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_check_rank(shape.rank, __func__));
    cm_shape others = shape;
    int open = -1, negatives = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        negatives += !shape.dims[axis].expression && shape.dims[axis].size < 0;
        if (cm_dim_is(shape.dims[axis], -1)) others.dims[open = axis] = cm_fixed(1);
    }
    if (negatives) {
        cm_shape asked = shape;
        if (open >= 0) shape.dims[open] = missing_size(x->type.shape, others);
        if (open < 0 || negatives > 1 || cm_dim_is(shape.dims[open], -1) ||
            cm_dim_differs(cm_shape_count(&shape), cm_shape_count(&x->type.shape)))
            return cm_fail(CM_ERROR_SHAPE, "reshape of %s: no single size completes %s",
                           cm_type_text(&x->type).chars, cm_shape_text(&asked).chars);
    }
    if (cm_shape_same(&shape, &x->type.shape)) return cm_share(cm_resolve(x, __func__));
    return CM_APPLY(&cm_op_reshape, &(cm_shape_attributes){shape}, x);
}

cm_tensor *cm_reshape_axes(cm_tensor *x, int axis, int removed, cm_shape inserted) {
    CM_REQUIRE_TENSOR(x);
    return cm_reshape(x, cm_shape_splice(x->type.shape, axis, removed, inserted));
}

cm_tensor *cm_flatten(cm_tensor *x, int first) {
    CM_REQUIRE_TENSOR(x);
    const cm_shape *shape = &x->type.shape;
    CM_REQUIRE(cm_resolve_axis(&first, CM_MAX(shape->rank, 1), __func__));
    cm_dim merged = cm_shape_product(shape, first, shape->rank);
    return cm_reshape_axes(x, first, shape->rank - first, CM_SHAPE(merged));
}

cm_tensor *cm_squeeze(cm_tensor *x, int axis) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_resolve_axis(&axis, x->type.shape.rank, __func__));
    if (cm_dim_differs(x->type.shape.dims[axis], cm_fixed(1)))
        return cm_fail(CM_ERROR_SHAPE, "squeeze of %s: axis %d does not have size 1",
                       cm_type_text(&x->type).chars, axis);
    return cm_reshape_axes(x, axis, 1, CM_SCALAR_SHAPE);
}

cm_tensor *cm_unsqueeze(cm_tensor *x, int axis) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_resolve_axis(&axis, x->type.shape.rank + 1, __func__));
    return cm_reshape_axes(x, axis, 0, CM_SHAPE(1));
}

/* ---- Expand ---- */

static const char *infer_expand(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0];
    const cm_shape *shape = &((const cm_shape_attributes *)signature->attributes)->shape;
    cm_shape joint = *shape;
    outputs[0] = (cm_type){x->dtype, *shape};
    if (cm_shape_broadcast(&joint, &x->shape) && !cm_shape_differs(&joint, shape)) return NULL;
    return cm_problem("it does not broadcast to %s", cm_shape_text(shape).chars);
}

static bool view_expand(const void *attributes, const cm_layout *input, cm_layout *output) {
    (void)attributes;
    cm_layout_broadcast(input, output);
    return true;
}

const cm_op cm_op_expand = {
    .name = "expand",
    CM_ATTRIBUTES(cm_shape_attributes, CM_FIELD(cm_shape_attributes, SHAPE, shape)),
    .infer = infer_expand,
    .view = view_expand,
    .gradient = cm_pass_gradient,
    .moves = 1,
};

cm_tensor *cm_expand(cm_tensor *x, cm_shape shape) {
    CM_REQUIRE_TENSOR(x);
    if (cm_shape_same(&shape, &x->type.shape)) return cm_share(cm_resolve(x, __func__));
    return CM_APPLY(&cm_op_expand, &(cm_shape_attributes){shape}, x);
}

/* ---- Permute ---- */

static const char *infer_permute(const cm_signature *signature, cm_type outputs[]) {
    const int64_t *order = ((const cm_permute_attributes *)signature->attributes)->order;
    const cm_type *x = signature->inputs[0];
    unsigned seen = 0;
    outputs[0] = *x;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (seen >> order[axis] & 1) return "the order names an axis twice";
        seen |= 1u << order[axis];
        outputs[0].shape.dims[axis] = x->shape.dims[order[axis]];
    }
    return NULL;
}

static bool view_permute(const void *attributes, const cm_layout *input, cm_layout *output) {
    const int64_t *order = ((const cm_permute_attributes *)attributes)->order;
    for (int axis = 0; axis < input->rank; axis++)
        output->strides[axis] = input->strides[order[axis]];
    output->offset = input->offset;
    return true;
}

static void permute_gradient(const cm_pullback *pullback) {
    const int64_t *order = ((const cm_permute_attributes *)pullback->attributes)->order;
    cm_axes inverse = {.count = pullback->inputs[0]->type.shape.rank};
    for (int axis = 0; axis < inverse.count; axis++) inverse.items[order[axis]] = axis;
    pullback->results[0] = cm_permute(pullback->upstream[0], inverse);
}

const cm_op cm_op_permute = {
    .name = "permute",
    CM_ATTRIBUTES(cm_permute_attributes, CM_FIELD(cm_permute_attributes, INTEGER, order)),
    .infer = infer_permute,
    .view = view_permute,
    .gradient = permute_gradient,
};

cm_tensor *cm_permute(cm_tensor *x, cm_axes order) {
    CM_REQUIRE_TENSOR(x);
    if (order.count != x->type.shape.rank)
        return cm_fail(CM_ERROR_SHAPE, "permute of %s: the order has %d axes",
                       cm_type_text(&x->type).chars, order.count);
    cm_permute_attributes permute = {{0}};
    bool moves = false;
    for (int axis = 0; axis < order.count; axis++) {
        CM_REQUIRE(cm_resolve_axis(&order.items[axis], order.count, __func__));
        permute.order[axis] = order.items[axis];
        moves |= order.items[axis] != axis;
    }
    return moves ? CM_APPLY(&cm_op_permute, &permute, x) : cm_share(cm_resolve(x, __func__));
}

cm_tensor *cm_transpose(cm_tensor *x, int a, int b) {
    CM_REQUIRE_TENSOR(x);
    cm_axes order = {.count = x->type.shape.rank};
    CM_REQUIRE(cm_resolve_axis(&a, order.count, __func__) ||
               cm_resolve_axis(&b, order.count, __func__));
    for (int axis = 0; axis < order.count; axis++)
        order.items[axis] = axis == a ? b : axis == b ? a : axis;
    return cm_permute(x, order);
}

/* ---- Slice ---- */

static const char *infer_slice(const cm_signature *signature, cm_type outputs[]) {
    const cm_slice_attributes *slice = signature->attributes;
    cm_dim size = signature->inputs[0]->shape.dims[slice->axis];
    outputs[0] = *signature->inputs[0];
    outputs[0].shape.dims[slice->axis] = slice->length;
    if (size.expression || slice->start.expression || slice->length.expression ||
        slice->length.size <= 0)
        return NULL;
    int64_t first = slice->start.size, last = first + (slice->length.size - 1) * slice->step;
    bool inside = CM_MIN(first, last) >= 0 && CM_MAX(first, last) < size.size;
    return inside ? NULL : "the slice reaches outside its axis";
}

static bool view_slice(const void *attributes, const cm_layout *input, cm_layout *output) {
    const cm_slice_attributes *slice = attributes;
    *output = *input;
    output->sizes[slice->axis] = slice->length.size;
    if (slice->length.size) output->offset += slice->start.size * input->strides[slice->axis];
    if (slice->length.size > 1) output->strides[slice->axis] *= slice->step;
    return true;
}

/* Puts zeros between and around the elements of the gradient. */
static void slice_gradient(const cm_pullback *pullback) {
    cm_slice_attributes slice = *(const cm_slice_attributes *)pullback->attributes;
    int axis = (int)slice.axis;
    cm_dim size = pullback->inputs[0]->type.shape.dims[axis], zero = cm_fixed(0);
    cm_tensor *g = pullback->upstream[0];
    if (slice.step < 0) {
        cm_dim last = cm_dim_sub(slice.length, cm_fixed(1));
        g = CM_APPLY(&cm_op_slice, (&(cm_slice_attributes){axis, -1, last, slice.length}), g);
        slice.start = cm_dim_add(slice.start, cm_dim_mul(last, cm_fixed(slice.step)));
        slice.step = -slice.step;
    }
    cm_dim covered = cm_dim_mul(slice.length, cm_fixed(slice.step));
    if (slice.step > 1) {
        g = cm_pad_axis(cm_unsqueeze(g, axis + 1), axis + 1, zero, cm_fixed(slice.step - 1));
        g = cm_reshape_axes(g, axis, 2, CM_SHAPE(covered));
    }
    cm_dim rest = cm_dim_max(cm_dim_sub(size, cm_dim_add(slice.start, covered)), zero);
    pullback->results[0] = cm_narrow(cm_pad_axis(g, axis, slice.start, rest), axis, zero, size);
}

const cm_op cm_op_slice = {
    .name = "slice",
    CM_ATTRIBUTES(cm_slice_attributes, CM_FIELD(cm_slice_attributes, INTEGER, axis),
                  CM_FIELD(cm_slice_attributes, INTEGER, step),
                  CM_FIELD(cm_slice_attributes, DIM, start),
                  CM_FIELD(cm_slice_attributes, DIM, length)),
    .infer = infer_slice,
    .view = view_slice,
    .fuse = cm_fuse_slice,
    .gradient = slice_gradient,
    .moves = 1,
};

cm_tensor *cm_narrow(cm_tensor *x, int axis, cm_dim start, cm_dim length) {
    CM_REQUIRE_TENSOR(x);
    if (cm_dim_is(start, 0) && cm_dim_same(length, x->type.shape.dims[axis]))
        return cm_share(cm_resolve(x, __func__));
    return CM_APPLY(&cm_op_slice, (&(cm_slice_attributes){axis, 1, start, length}), x);
}

/* Counts a negative bound from the end, and clamps it to `low` through size + low. */
static cm_dim clamp_bound(cm_dim bound, cm_dim size, int64_t low) {
    cm_dim high = cm_dim_add(size, cm_fixed(low));
    if (cm_dim_is_nonnegative(bound)) return cm_dim_min(bound, high);
    if (!bound.expression && bound.size < INT64_MIN / 2) return cm_fixed(low);
    if (!bound.expression) return cm_dim_max(cm_dim_add(bound, size), cm_fixed(low));
    cm_dim is_negative =
        cm_dim_min(cm_dim_max(cm_dim_sub(cm_fixed(0), bound), cm_fixed(0)), cm_fixed(1));
    bound = cm_dim_add(bound, cm_dim_mul(is_negative, size));
    return cm_dim_min(cm_dim_max(bound, cm_fixed(low)), high);
}

cm_tensor *cm_slice_by_dims(cm_tensor *x, int axis, cm_dim start, cm_dim stop, int64_t step) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_resolve_axis(&axis, x->type.shape.rank, "cm_slice"));
    if (!step || step == INT64_MIN)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_slice: %lld is not a step", (long long)step);
    cm_dim size = x->type.shape.dims[axis], one = cm_fixed(1);
    bool from_zero = cm_dim_is(start, 0) && step > 0;
    start = from_zero ? start : clamp_bound(start, size, step > 0 ? 0 : -1);
    stop = clamp_bound(stop, size, step > 0 ? 0 : -1);
    cm_dim distance = step > 0 ? cm_dim_sub(stop, start) : cm_dim_sub(start, stop);
    if (!from_zero) distance = cm_dim_max(distance, cm_fixed(0));
    cm_dim length =
        cm_dim_add(cm_dim_div(cm_dim_sub(distance, one), cm_fixed(step > 0 ? step : -step)), one);
    if (cm_dim_is(length, 0)) start = cm_fixed(0);
    if (step == 1 || cm_dim_is(length, 0) || cm_dim_is(length, 1))
        return cm_narrow(x, axis, start, length);
    return CM_APPLY(&cm_op_slice, (&(cm_slice_attributes){axis, step, start, length}), x);
}
