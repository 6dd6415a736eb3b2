#include "onnx/import/common.h"

#include "ops/embedding.h"
#include "ops/index.h"

#include <cameo/control.h>

#include <inttypes.h>

/* ---- Reading a node ---- */

cm_status cm_read_integers(const cm_onnx_node *node, const char *name, int count, int64_t lowest,
                           int64_t values[]) {
    const cm_attribute_proto *given = cm_attribute(node, name);
    if (!given) return CM_OK;
    bool single = given->type == CM_ATTRIBUTE_TYPE(INT);
    if (!single && given->n_ints != (size_t)count)
        return cm_raise(CM_ERROR_SHAPE, "'%s' needs %d numbers, not %zu", name, count,
                        given->n_ints);
    for (int i = 0; i < count; i++) {
        values[i] = single ? given->i : given->ints[i];
        if (values[i] < lowest || values[i] > INT32_MAX)
            return cm_raise(CM_ERROR_SHAPE, "'%s' cannot hold %" PRId64, name, values[i]);
    }
    return CM_OK;
}

cm_status cm_read_size(const cm_onnx_node *node, const char *role, cm_tensor *input,
                       cm_dim *value) {
    if (!input) return CM_OK;
    cm_shape list;
    input = cm_flatten(cm_cast(input, CM_I64), 0);
    CM_TRY(cm_status_of(input));
    CM_TRY(cm_read_shape(node, role, input, &list));
    *value = list.dims[0];
    if (list.rank == 1) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "its input '%s' must be one integer, not %d", role, list.rank);
}

cm_tensor *cm_shaped(cm_tensor *x, cm_shape shape, const char *role) {
    CM_REQUIRE(cm_scope_status());
    if (!cm_shape_differs(&x->type.shape, &shape)) return cm_reshape(x, shape);
    return cm_fail(CM_ERROR_SHAPE, "its input '%s' must be %s, not %s", role,
                   cm_shape_text(&shape).chars, cm_shape_text(&x->type.shape).chars);
}

cm_dtype cm_working_float(cm_dtype dtype) {
    return dtype == CM_F32 || cm_dtype_size(dtype) < 4 ? CM_F32 : CM_F64;
}

/* ---- Positions ---- */

cm_tensor *cm_count_along(cm_dim size, int axis, int rank, cm_tensor *beside) {
    cm_shape line = CM_SHAPE(size);
    while (line.rank < rank - axis) line.dims[line.rank++] = cm_fixed(1);
    return cm_reshape(cm_to(cm_arange(size), cm_device_of(beside)), line);
}

cm_tensor *cm_checked_places(cm_tensor *index, cm_dim size, bool from_end) {
    index = cm_as_index(index, "an index");
    if (!from_end) index = CM_APPLY(&cm_op_row_number, &(cm_row_number_attributes){size}, index);
    return cm_index_select(cm_count_along(size, 0, 1, index), 0, index);
}

cm_tensor *cm_nearest_inside(cm_tensor *places, cm_dim size) {
    return cm_minimum(cm_relu(places), cm_dim_tensor(cm_dim_sub(size, cm_fixed(1))));
}

cm_tensor *cm_is_inside(cm_tensor *places, cm_dim size) {
    return cm_logical_and(cm_greater_equal(places, cm_scalar(0)),
                          cm_less(places, cm_dim_tensor(size)));
}

cm_tensor *cm_mirrored(cm_tensor *places, cm_dim size, bool about_edges) {
    cm_dim half = cm_dim_sub(size, cm_fixed(!about_edges));
    cm_dim period = cm_dim_max(cm_dim_add(half, half), cm_fixed(1));
    places = cm_remainder(places, cm_dim_tensor(period));
    return cm_minimum(places,
                      cm_sub(cm_dim_tensor(cm_dim_sub(period, cm_fixed(about_edges))), places));
}

/* ---- Running results. After a step, each element covers twice as many as before. ---- */

struct running {
    cm_scalar_function function;
    int axis;
    cm_tensor *keys;
};

/* The states are the results so far, and how many elements each covers. */
static cm_tensor *reach_further(void *context, cm_tensor *const states[]) {
    const struct running *running = context;
    cm_tensor *x = states[0], *covered = states[1], *keys = running->keys;
    int axis = running->axis;
    cm_tensor *back = cm_sub(cm_count_along(cm_dim_of(x, axis), axis, cm_rank(x), x), covered);
    cm_tensor *joins = cm_greater_equal(back, cm_scalar(0)), *from = cm_flatten(cm_relu(back), 0);
    if (keys) joins = cm_logical_and(joins, cm_equal(cm_index_select(keys, axis, from), keys));
    cm_tensor *both = CM_MAP(running->function, cm_index_select(x, axis, from), x);
    return cm_tuple(cm_reshape(cm_where(joins, both, x), cm_shape_of(x)), cm_add(covered, covered));
}

static cm_tensor *falls_short(void *context, cm_tensor *const states[]) {
    const struct running *running = context;
    return cm_less(states[1], cm_dim_tensor(cm_dim_of(states[0], running->axis)));
}

cm_tensor *cm_running(cm_scalar_function function, cm_tensor *x, int axis, cm_tensor *keys) {
    struct running running = {function, axis, keys};
    cm_dim size = cm_dim_of(x, axis);
    cm_tensor *states = cm_tuple(x, cm_constant(CM_I64, 1));
    CM_REQUIRE(cm_scope_status());
    if (size.expression)
        return cm_at(
            cm_while(falls_short, reach_further, &running, CM_TENSORS(x, cm_at(states, 1))), 0);
    for (int64_t left = size.size - 1; left > 0; left /= 2)
        states = reach_further(&running, CM_TENSORS(cm_at(states, 0), cm_at(states, 1)));
    return cm_at(states, 0);
}
