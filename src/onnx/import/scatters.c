/* Operators that read or write at the places that a tensor of indices names. */
#include "onnx/import/common.h"
#include "ops/index.h"

/* ---- Along one axis ---- */

enum { WHOLE_SLICES, ELEMENTS };

static cm_tensor *gather(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 0, x[0]->type.shape.rank, &axis));
    return node->variant == ELEMENTS ? cm_gather(x[0], axis, x[1])
                                     : cm_index_select(x[0], axis, x[1]);
}

/* Sorting brings the updates of each place together. The last of them then holds their result, and
 * the others go to a spare place past the end. */
static cm_tensor *combine_at(cm_scalar_function function, cm_tensor *x, int axis, cm_tensor *index,
                             cm_tensor *updates) {
    cm_dim size = cm_dim_of(x, axis), zero = cm_fixed(0), one = cm_fixed(1);
    cm_shape shape = cm_shape_of(updates);
    index = cm_checked_places(index, size, true);
    cm_tensor *order = cm_argsort(index, axis), *places = cm_gather(index, axis, order);
    cm_tensor *totals =
        cm_running(function, cm_gather(updates, axis, cm_expand(order, shape)), axis, places);
    cm_tensor *next = cm_pad_axis(cm_add(places, cm_scalar(1)), axis, zero, one);
    next = cm_sub(cm_narrow(next, axis, one, cm_dim_of(places, axis)), cm_scalar(1));
    cm_tensor *targets = cm_where(cm_equal(next, places), cm_dim_tensor(size), places);
    totals = CM_MAP(function, cm_gather(x, axis, cm_expand(places, shape)), totals);
    cm_tensor *y =
        cm_scatter(cm_pad_axis(x, axis, zero, one), axis, cm_expand(targets, shape), totals);
    return cm_narrow(y, axis, zero, size);
}

/* `index` has the rank of `updates`, and broadcasts to them. */
static cm_tensor *scatter_as_asked(const cm_onnx_node *node, cm_tensor *x, int axis,
                                   cm_tensor *index, cm_tensor *updates) {
    static const cm_scalar_function functions[] = {[1] = CM_ADD, CM_MUL, CM_MAXIMUM, CM_MINIMUM};
    const char *newer = node->opset >= 18 ? "max" : NULL;
    int reduction;
    CM_REQUIRE(cm_scope_status() ||
               cm_choice_attribute(node, "reduction", CM_NAMES("none", "add", "mul", newer, "min"),
                                   &reduction));
    cm_dtype dtype = x->type.dtype;
    if (updates->type.dtype != dtype)
        return cm_fail(CM_ERROR_SHAPE, "the updates must have the data's type");
    cm_tensor *spread = cm_expand(index, updates->type.shape);
    if (!reduction) return cm_scatter(x, axis, spread, updates);
    cm_dtype wide = dtype == CM_BOOL ? CM_I32 : cm_dtype_is_half(dtype) ? CM_F32 : dtype;
    x = cm_cast(x, wide), updates = cm_cast(updates, wide);
    return cm_cast(functions[reduction] == CM_ADD
                       ? cm_scatter_add(x, axis, spread, updates)
                       : combine_at(functions[reduction], x, axis, index, updates),
                   dtype);
}

static cm_tensor *scatter(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 0, x[0]->type.shape.rank, &axis));
    if (x[1]->type.shape.rank != x[0]->type.shape.rank)
        return cm_fail(CM_ERROR_SHAPE, "the indices must have the data's rank");
    return scatter_as_asked(node, x[0], axis, x[1], cm_shaped(x[2], x[1]->type.shape, "updates"));
}

/* ---- By a list of coordinates, on the last axis of the indices ---- */

/* The data with the axes that are indexed merged into one, and each list as a place along that. */
struct rows {
    cm_tensor *table, *places;
};

static cm_status find_rows(cm_tensor *data, cm_tensor *indices, int64_t batch_axes,
                           struct rows *rows) {
    const cm_shape *shape = &data->type.shape;
    int last = indices->type.shape.rank - 1;
    int64_t count = cm_size(indices, -1);
    CM_TRY(cm_scope_status());
    if (batch_axes < 0 || batch_axes > last || batch_axes + count > shape->rank)
        return cm_raise(CM_ERROR_SHAPE, "indices %s do not fit data %s",
                        cm_shape_text(&indices->type.shape).chars, cm_shape_text(shape).chars);
    int batches = (int)batch_axes, used = batches + (int)count;
    cm_shape lists = cm_shape_splice(indices->type.shape, last, 1, CM_SCALAR_SHAPE), batch = lists;
    for (int axis = 0; axis < last; axis++)
        batch.dims[axis] = axis < batches ? shape->dims[axis] : cm_fixed(1);
    memcpy(lists.dims, shape->dims, (size_t)batches * sizeof(cm_dim));
    indices = cm_shaped(indices, cm_shape_splice(lists, last, 0, CM_SHAPE(count)), "indices");
    cm_tensor *places = cm_reshape(cm_count_along(cm_shape_count(&batch), 0, 1, data), batch);
    for (int axis = batches; axis < used; axis++) {
        cm_dim size = shape->dims[axis];
        cm_tensor *own = cm_checked_places(cm_select(indices, last, axis - batches), size, true);
        places = axis ? cm_add(cm_mul(places, cm_dim_tensor(size)), own) : own;
    }
    rows->table = cm_reshape_axes(data, 0, used, CM_SHAPE(cm_shape_product(shape, 0, used)));
    rows->places = cm_expand(places, lists);
    return cm_scope_status();
}

static cm_tensor *gather_slices(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct rows rows;
    CM_REQUIRE(find_rows(x[0], x[1], cm_integer_attribute(node, "batch_dims", 0), &rows));
    return cm_index_select(rows.table, 0, rows.places);
}

static cm_tensor *scatter_slices(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct rows rows;
    CM_REQUIRE(find_rows(x[0], x[1], 0, &rows));
    cm_shape table = cm_shape_of(rows.table), lists = cm_shape_of(rows.places);
    cm_dim count = cm_shape_count(&lists), width = cm_shape_product(&table, 1, table.rank);
    cm_tensor *updates = cm_shaped(x[2], cm_shape_splice(table, 0, 1, lists), "updates");
    cm_tensor *y = scatter_as_asked(node, cm_reshape(rows.table, CM_SHAPE(table.dims[0], width)), 0,
                                    cm_reshape(rows.places, CM_SHAPE(count, 1)),
                                    cm_reshape(updates, CM_SHAPE(count, width)));
    return cm_reshape(y, x[0]->type.shape);
}

/* ---- By a number for each member of a batch ---- */

/* (batch) as a tensor that broadcasts along an axis of x. */
static cm_tensor *for_each(cm_tensor *numbers, const char *role, cm_tensor *x, int axis) {
    cm_shape line = CM_SHAPE(cm_dim_of(x, axis));
    numbers = cm_shaped(numbers, line, role);
    while (line.rank < cm_rank(x) - axis) line.dims[line.rank++] = cm_fixed(1);
    return cm_reshape(numbers, line);
}

static cm_tensor *write_cache(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape shape = x[0]->type.shape;
    int axis, circular;
    CM_REQUIRE(cm_axis_attribute(node, -2, shape.rank, &axis) ||
               cm_choice_attribute(node, "mode", CM_NAMES("linear", "circular"), &circular));
    if (!axis) return cm_fail(CM_ERROR_SHAPE, "its axis must not be that of the batch");
    cm_dim room = shape.dims[axis];
    shape.dims[axis] = cm_dim_of(x[1], axis);
    cm_tensor *update = cm_shaped(x[1], shape, "update");
    cm_tensor *places = cm_count_along(shape.dims[axis], axis, shape.rank, x[0]);
    if (x[2]) places = cm_add(places, for_each(x[2], "write_indices", x[0], 0));
    places = circular ? cm_remainder(places, cm_dim_tensor(room))
                      : cm_checked_places(places, room, false);
    return cm_scatter(x[0], axis, cm_expand(places, shape), update);
}

static cm_tensor *reverse_sequences(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t time = cm_integer_attribute(node, "time_axis", 0);
    if ((time != 0 && time != 1) || cm_integer_attribute(node, "batch_axis", 1) != !time)
        return cm_fail(CM_ERROR_SHAPE, "its time and batch axes must be 0 and 1, in either order");
    int axis = (int)time;
    cm_dim steps = cm_dim_of(x[0], axis);
    cm_tensor *lengths = cm_checked_places(for_each(x[1], "sequence_lens", x[0], !axis),
                                           cm_dim_add(steps, cm_fixed(1)), false);
    cm_tensor *places = cm_count_along(steps, axis, x[0]->type.shape.rank, x[0]);
    cm_tensor *opposite = cm_sub(cm_sub(lengths, cm_scalar(1)), places);
    places = cm_where(cm_less(places, lengths), opposite, places);
    return cm_gather(x[0], axis, cm_expand(places, x[0]->type.shape));
}

const cm_operator cm_scatter_operators[] = {
    {"Gather", 1, 0, "TT", "axis:i", gather, WHOLE_SLICES},
    {"GatherElements", 11, 0, "TT", "axis:i", gather, ELEMENTS},
    {"Scatter", 9, 10, "TTT", "axis:i", scatter},
    {"ScatterElements", 11, 15, "TTT", "axis:i", scatter},
    {"ScatterElements", 16, 0, "TTT", "axis:i reduction:s", scatter},
    {"GatherND", 11, 11, "TT", "", gather_slices},
    {"GatherND", 12, 0, "TT", "batch_dims:i", gather_slices},
    {"ScatterND", 11, 15, "TTT", "", scatter_slices},
    {"ScatterND", 16, 0, "TTT", "reduction:s", scatter_slices},
    {"TensorScatter", 24, 0, "TTt", "axis:i mode:s", write_cache},
    {"ReverseSequence", 10, 0, "TT", "batch_axis:i time_axis:i", reverse_sequences},
    {0},
};
