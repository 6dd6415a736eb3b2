/* Operators that join, cut, mark and pad. */
#include "onnx/import/common.h"
#include "ops/assemble.h"

static cm_tensor *concat(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_axis_attributes along;
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 1, x[0]->type.shape.rank, &axis));
    along.axis = axis;
    return cm_apply(&cm_op_concat, &along, x, cm_list_length(x));
}

static cm_tensor *split(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis, count = (int)node->proto->n_output;
    cm_dim_list lengths;
    cm_tensor *given = x[1] ? cm_cast(x[1], CM_I64) : NULL; /* floats, at opset 1 */
    CM_REQUIRE(cm_axis_attribute(node, 0, x[0]->type.shape.rank, &axis) || cm_status_of(given) ||
               cm_read_list(node, "split", given, &lengths));
    if ((lengths.items && lengths.count != (size_t)count) ||
        cm_integer_attribute(node, "num_outputs", count) != count)
        return cm_fail(CM_ERROR_SHAPE, "it has %d outputs, and another number of parts", count);
    cm_tensor **parts = cm_temporary((size_t)count, sizeof(cm_tensor *));
    if (!parts) return cm_failure();
    cm_dim size = x[0]->type.shape.dims[axis], start = cm_fixed(0);
    /* From opset 18 the last part may be shorter. */
    bool uneven = node->opset >= 18;
    cm_dim each = cm_dim_div(cm_dim_add(size, cm_fixed(uneven ? count - 1 : 0)), cm_fixed(count));
    for (int i = 0; i < count; i++) {
        cm_dim length = lengths.items ? lengths.items[i] : each;
        if (!lengths.items && uneven && i == count - 1) length = cm_dim_sub(size, start);
        cm_dim end = cm_dim_add(start, length);
        CM_REQUIRE(cm_dim_is_invalid(end));
        parts[i] = cm_narrow(x[0], axis, start, length);
        CM_REQUIRE(cm_status_of(parts[i]));
        start = end;
    }
    if (cm_dim_differs(start, size))
        return cm_fail(CM_ERROR_SHAPE, "the parts do not add up to axis %d of %s", axis,
                       cm_shape_text(&x[0]->type.shape).chars);
    return cm_tuple_new(parts, count);
}

static cm_tensor *slice(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *shape = &x[0]->type.shape;
    cm_shape starts, ends, steps;
    cm_axes axes;
    CM_REQUIRE(cm_read_shape(node, "starts", x[1], &starts) ||
               cm_read_shape(node, "ends", x[2], &ends) ||
               cm_read_axes(node, "axes", x[3], shape->rank, &axes) ||
               cm_read_shape(node, "steps", x[4], &steps));
    if (!x[3] && !cm_attribute(node, "axes"))
        axes = cm_axes_between(0, CM_MIN(starts.rank, shape->rank));
    if (ends.rank != starts.rank || axes.count != starts.rank ||
        (x[4] && steps.rank != starts.rank))
        return cm_fail(CM_ERROR_SHAPE, "its starts, ends, axes and steps differ in number");
    if (!cm_shape_is_fixed(&steps))
        return cm_fail(CM_ERROR_TRACE, "a graph cannot hold a dynamic step");
    cm_tensor *y = x[0];
    for (int i = 0; i < axes.count; i++) {
        cm_dim start = starts.dims[i], size = shape->dims[axes.items[i]];
        int64_t step = x[4] ? steps.dims[i].size : 1;
        /* Going backward, a start before the first element means the first, unlike in Python. */
        if (step < 0 && !cm_dim_is_nonnegative(start) && !cm_dim_is(start, -1))
            start = cm_dim_max(start, cm_dim_sub(cm_fixed(0), size));
        y = cm_slice_by(y, axes.items[i], start, ends.dims[i], step);
    }
    return y;
}

/* ---- Marking places ---- */

static cm_tensor *triangle(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *rows = cm_count_along(cm_dim_of(x[0], -2), 0, 2, x[0]);
    cm_tensor *diagonals = cm_sub(cm_count_along(cm_dim_of(x[0], -1), 1, 2, x[0]), rows);
    cm_tensor *edge = x[1] ? cm_reshape(x[1], CM_SCALAR_SHAPE) : cm_scalar(0);
    cm_tensor *kept = cm_integer_attribute(node, "upper", 1) ? cm_greater_equal(diagonals, edge)
                                                             : cm_less_equal(diagonals, edge);
    return cm_where(kept, x[0], cm_constant(x[0]->type.dtype, 0));
}

/* An index out of range marks nothing. From opset 11, a negative one counts from the end. */
static cm_tensor *one_hot(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank + 1, axis;
    cm_shape depth;
    CM_REQUIRE(cm_axis_attribute(node, -1, rank, &axis) ||
               cm_read_shape(node, "depth", cm_flatten(cm_cast(x[1], CM_I64), 0), &depth));
    if (depth.rank != 1 || cm_shape_differs(&x[2]->type.shape, &CM_SHAPE(2)))
        return cm_fail(CM_ERROR_SHAPE, "it needs one depth and two values");
    cm_tensor *index = cm_unsqueeze(cm_cast(x[0], CM_I64), axis);
    if (node->opset >= 11)
        index = cm_where(cm_less(index, cm_scalar(0)), cm_add(index, cm_dim_tensor(depth.dims[0])),
                         index);
    cm_tensor *classes = cm_count_along(depth.dims[0], axis, rank, x[0]);
    return cm_where(cm_equal(index, classes), cm_select(x[2], 0, 1), cm_select(x[2], 0, 0));
}

/* ---- Pad. A negative count crops. ---- */

enum { CONSTANT, EDGE, REFLECT, WRAP };

static cm_dim positive_part(cm_dim count) {
    return cm_dim_max(count, cm_fixed(0));
}

static cm_tensor *crop(cm_tensor *x, const cm_pad_attributes *pad) {
    for (int axis = 0; axis < pad->before.rank && !cm_status_of(x); axis++) {
        cm_dim front = positive_part(cm_dim_sub(cm_fixed(0), pad->before.dims[axis]));
        cm_dim back = positive_part(cm_dim_sub(cm_fixed(0), pad->after.dims[axis]));
        x = cm_narrow(x, axis, front, cm_dim_sub(cm_dim_of(x, axis), cm_dim_add(front, back)));
    }
    return x;
}

static cm_tensor *repeat_edges(cm_tensor *x, int axis, cm_dim before, cm_dim after, int mode) {
    if (cm_status_of(x) || (cm_dim_is(before, 0) && cm_dim_is(after, 0))) return x;
    cm_dim size = cm_dim_of(x, axis), whole = cm_dim_add(size, cm_dim_add(before, after));
    cm_tensor *at = cm_sub(cm_count_along(whole, 0, 1, x), cm_dim_tensor(before));
    at = mode == EDGE   ? cm_nearest_inside(at, size)
         : mode == WRAP ? cm_remainder(at, cm_dim_tensor(size))
                        : cm_mirrored(at, size, false);
    return cm_index_select(x, axis, at);
}

static cm_tensor *pad(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank, mode;
    cm_dim_list counts;
    cm_axes axes = cm_axes_between(0, rank);
    const char *wrap = node->opset >= 19 ? "wrap" : NULL;
    CM_REQUIRE(
        cm_choice_attribute(node, "mode", CM_NAMES("constant", "edge", "reflect", wrap), &mode) ||
        cm_read_list(node, node->opset < 2 ? "paddings" : "pads", x[1], &counts) ||
        (x[3] && cm_read_axes(node, "axes", x[3], rank, &axes)));
    if (counts.count != 2 * (size_t)axes.count)
        return cm_fail(CM_ERROR_SHAPE, "it needs two counts for each axis");
    cm_pad_attributes given = {{.rank = rank}, {.rank = rank}}, added = given;
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        added.before.dims[axis] = positive_part(given.before.dims[axis] = counts.items[i]);
        added.after.dims[axis] =
            positive_part(given.after.dims[axis] = counts.items[axes.count + i]);
    }
    if (mode == CONSTANT) {
        cm_tensor *value =
            x[2] ? cm_reshape(x[2], CM_SCALAR_SHAPE)
                 : cm_constant(x[0]->type.dtype, cm_float_attribute(node, "value", 0));
        return crop(CM_APPLY(&cm_op_pad, &added, value, x[0]), &given);
    }
    cm_tensor *y = crop(x[0], &given);
    for (int axis = 0; axis < rank; axis++)
        y = repeat_edges(y, axis, added.before.dims[axis], added.after.dims[axis], mode);
    return y;
}

/* An odd element is cut from the end, or added there. */
static cm_tensor *centre(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank;
    cm_shape sizes;
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axes", NULL, rank, &axes) ||
               cm_read_shape(node, "shape", x[1], &sizes));
    if (!cm_attribute(node, "axes")) axes = cm_axes_between(0, rank);
    if (sizes.rank != axes.count) return cm_fail(CM_ERROR_SHAPE, "it needs a size for each axis");
    cm_shape before = {.rank = rank}, after = before;
    cm_tensor *y = x[0];
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        cm_dim size = x[0]->type.shape.dims[axis], kept = cm_dim_min(size, sizes.dims[i]);
        cm_dim added = cm_dim_sub(sizes.dims[i], kept), two = cm_fixed(2);
        y = cm_narrow(y, axis, cm_dim_div(cm_dim_sub(size, kept), two), kept);
        before.dims[axis] = cm_dim_div(added, two);
        after.dims[axis] = cm_dim_sub(added, before.dims[axis]);
    }
    return cm_pad(y, before, after, 0);
}

const cm_operator cm_indexing_operators[] = {
    {"Concat", 1, 3, "T*", "axis:i", concat},
    {"Concat", 4, 0, "T*", "axis:i!", concat},
    {"Split", 1, 1, "Th", "axis:i split:I", split},
    {"Split", 2, 12, "T", "axis:i split:I", split},
    {"Split", 13, 17, "Th", "axis:i", split},
    {"Split", 18, 0, "Th", "axis:i num_outputs:i", split},
    {"Slice", 1, 9, "T", "starts:I! ends:I! axes:I", slice},
    {"Slice", 10, 0, "THHhh", "", slice},
    {"OneHot", 9, 0, "THT", "axis:i", one_hot},
    {"Trilu", 14, 0, "Tt", "upper:b", triangle},
    {"CenterCropPad", 18, 0, "TH", "axes:I", centre},
    {"Pad", 1, 1, "T", "paddings:I! mode:s value:f", pad},
    {"Pad", 2, 10, "T", "pads:I! mode:s value:f", pad},
    {"Pad", 11, 17, "THs", "mode:s", pad},
    {"Pad", 18, 0, "THsh", "mode:s", pad},
    {0},
};
