/* Operators that read a shape, or give the same elements another one. */
#include "onnx/import/common.h"

static int clamp_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return (int)CM_MIN(CM_MAX(axis, 0), rank);
}

static cm_tensor *shape(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *whole = &x[0]->type.shape;
    int end = clamp_axis(cm_integer_attribute(node, "end", whole->rank), whole->rank);
    cm_shape part = {0};
    for (int axis = clamp_axis(cm_integer_attribute(node, "start", 0), whole->rank); axis < end;
         axis++)
        part.dims[part.rank++] = whole->dims[axis];
    return cm_dims_tensor(part, false);
}

static cm_tensor *size(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return cm_dim_tensor(cm_shape_count(&x[0]->type.shape));
}

static cm_tensor *reshape(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *from = &x[0]->type.shape;
    cm_shape to;
    CM_REQUIRE(cm_read_shape(node, "shape", x[1], &to));
    for (int axis = 0; axis < to.rank; axis++) {
        if (!cm_dim_is(to.dims[axis], 0) || cm_integer_attribute(node, "allowzero", 0)) continue;
        if (axis >= from->rank)
            return cm_fail(CM_ERROR_SHAPE, "%s has no axis %d to copy the size of",
                           cm_shape_text(from).chars, axis);
        to.dims[axis] = from->dims[axis];
    }
    return cm_reshape(x[0], to);
}

static cm_tensor *flatten(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *from = &x[0]->type.shape;
    int axis = from->rank;
    if (cm_integer_attribute(node, "axis", 1) != from->rank)
        CM_REQUIRE(cm_axis_attribute(node, 1, from->rank, &axis));
    return cm_reshape(
        x[0], CM_SHAPE(cm_shape_product(from, 0, axis), cm_shape_product(from, axis, from->rank)));
}

static bool lists(const cm_axes *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->items[i] == axis) return true;
    return false;
}

static cm_tensor *squeeze(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *from = &x[0]->type.shape;
    cm_shape to = {0};
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axes", x[1], from->rank, &axes));
    if (!axes.count && !cm_shape_is_fixed(from))
        return cm_fail(CM_ERROR_TRACE,
                       "squeezing %s without axes gives a rank that depends on the sizes",
                       cm_shape_text(from).chars);
    for (int axis = 0; axis < from->rank; axis++) {
        if (axes.count ? !lists(&axes, axis) : !cm_dim_is(from->dims[axis], 1))
            to.dims[to.rank++] = from->dims[axis];
        else if (cm_dim_differs(from->dims[axis], cm_fixed(1)))
            return cm_fail(CM_ERROR_SHAPE, "axis %d of %s does not have size 1", axis,
                           cm_shape_text(from).chars);
    }
    return cm_reshape(x[0], to);
}

static cm_tensor *unsqueeze(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *from = &x[0]->type.shape;
    cm_shape to;
    cm_axes axes;
    CM_REQUIRE(cm_read_shape(node, "axes", x[1], &to));
    to.rank += from->rank;
    CM_REQUIRE(cm_check_rank(to.rank, "unsqueeze") ||
               cm_read_axes(node, "axes", x[1], to.rank, &axes));
    for (int axis = 0, next = 0; axis < to.rank; axis++)
        to.dims[axis] = lists(&axes, axis) ? cm_fixed(1) : from->dims[next++];
    return cm_reshape(x[0], to);
}

static cm_tensor *transpose(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank;
    cm_axes order;
    CM_REQUIRE(cm_read_axes(node, "perm", NULL, rank, &order));
    if (!cm_attribute(node, "perm"))
        for (int axis = rank; axis--;) order.items[order.count++] = axis;
    return cm_permute(x[0], order);
}

static cm_tensor *expand(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape to;
    CM_REQUIRE(cm_read_shape(node, "shape", x[1], &to));
    cm_shape joint = to;
    /* If they do not broadcast, the op says so. */
    return cm_expand(x[0], cm_shape_broadcast(&joint, &x[0]->type.shape) ? joint : to);
}

static cm_tensor *tile(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape repeats;
    CM_REQUIRE(cm_read_shape(node, "repeats", x[1], &repeats));
    if (repeats.rank != x[0]->type.shape.rank)
        return cm_fail(CM_ERROR_SHAPE, "it needs a count for each axis");
    return cm_tile(x[0], repeats);
}

static cm_tensor *tile_one_axis(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape repeats = x[0]->type.shape;
    cm_tensor *axis = cm_reshape(cm_cast(x[2], CM_I64), CM_SCALAR_SHAPE);
    cm_axes axes;
    for (int i = 0; i < repeats.rank; i++) repeats.dims[i] = cm_fixed(1);
    CM_REQUIRE(cm_status_of(axis) || cm_read_axes(node, "axis", axis, repeats.rank, &axes) ||
               cm_read_size(node, "tiles", x[1], &repeats.dims[axes.items[0]]));
    return cm_tile(x[0], repeats);
}

const cm_operator cm_shape_operators[] = {
    {"Shape", 1, 14, "L", "", shape},
    {"Shape", 15, 0, "L", "start:i end:i", shape},
    {"Size", 1, 0, "L", "", size},
    {"Reshape", 1, 4, "T", "shape:I consumed_inputs:I", reshape},
    {"Reshape", 5, 13, "TH", "", reshape},
    {"Reshape", 14, 0, "TH", "allowzero:b", reshape},
    {"Flatten", 1, 0, "T", "axis:i", flatten},
    {"Squeeze", 1, 12, "T", "axes:I", squeeze},
    {"Squeeze", 13, 0, "Th", "", squeeze},
    {"Unsqueeze", 1, 12, "T", "axes:I!", unsqueeze},
    {"Unsqueeze", 13, 0, "TH", "", unsqueeze},
    {"Transpose", 1, 0, "T", "perm:I", transpose},
    {"Expand", 8, 0, "TH", "", expand},
    {"Tile", 1, 5, "THH", "", tile_one_axis},
    {"Tile", 6, 0, "TH", "", tile},
    {0},
};
