/* Views of parts of an axis. */
#include "ops/view.h"

#include <cameo/ops.h>

#include <limits.h>

static cm_status check_axis(const cm_tensor *x, int *axis, const char *function) {
    CM_TRY(cm_check_tensor(x, function));
    return cm_resolve_axis(axis, x->type.shape.rank, function);
}

cm_tensor *cm_unflatten(cm_tensor *x, int axis, cm_shape sizes) {
    CM_REQUIRE(check_axis(x, &axis, __func__) || cm_check_rank(sizes.rank, __func__));
    /* -1 is worked out from this axis alone, since another may be empty. */
    cm_shape others = sizes;
    for (int i = 0; i < sizes.rank; i++) {
        if (!cm_dim_is(sizes.dims[i], -1)) continue;
        others.dims[i] = cm_fixed(1);
        cm_dim rest = cm_shape_count(&others);
        if (rest.expression || rest.size > 0) sizes.dims[i] = cm_dim_div(cm_dim_of(x, axis), rest);
        others.dims[i] = cm_fixed(-1);
        break;
    }
    if (cm_dim_differs(cm_shape_count(&sizes), cm_dim_of(x, axis)))
        return cm_fail(CM_ERROR_SHAPE, "unflatten of %s: axis %d does not split into %s",
                       cm_type_text(&x->type).chars, axis, cm_shape_text(&others).chars);
    return cm_reshape_axes(x, axis, 1, sizes);
}

cm_tensor *cm_select(cm_tensor *x, int axis, int64_t index) {
    CM_REQUIRE(check_axis(x, &axis, __func__));
    cm_dim size = x->type.shape.dims[axis];
    if (!size.expression && (index < -size.size || index >= size.size))
        return cm_fail(CM_ERROR_RANGE, "select of %s: index %lld is out of range on axis %d",
                       cm_type_text(&x->type).chars, (long long)index, axis);
    cm_dim start = cm_dim_add(index < 0 ? size : cm_fixed(0), cm_fixed(index));
    return cm_squeeze(cm_narrow(x, axis, start, cm_fixed(1)), axis);
}

cm_tensor *cm_flip(cm_tensor *x, cm_axes axes) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_check_rank(axes.count, __func__));
    cm_tensor *y = cm_share(cm_resolve(x, __func__));
    for (int i = 0, seen = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        CM_REQUIRE(check_axis(x, &axis, __func__));
        if (seen >> axis & 1) return cm_fail(CM_ERROR_SHAPE, "flip: axis %d is named twice", axis);
        seen |= 1 << axis;
        cm_dim size = x->type.shape.dims[axis];
        if (!size.expression && size.size <= 1) continue;
        cm_slice_attributes reverse = {axis, -1, cm_dim_sub(size, cm_fixed(1)), size};
        y = CM_APPLY(&cm_op_slice, &reverse, y);
    }
    return y;
}

/* ---- Tuples ---- */

cm_tensor *cm_split_sizes(cm_tensor *x, cm_shape lengths, int axis) {
    CM_REQUIRE(check_axis(x, &axis, __func__) || cm_check_rank(lengths.rank, __func__));
    cm_dim starts[CM_MAX_RANK + 1] = {{0}};
    for (int i = 0; i < lengths.rank; i++) starts[i + 1] = cm_dim_add(starts[i], lengths.dims[i]);
    if (cm_dim_differs(starts[lengths.rank], x->type.shape.dims[axis]))
        return cm_fail(CM_ERROR_SHAPE, "split of %s: the lengths %s do not add up to axis %d",
                       cm_type_text(&x->type).chars, cm_shape_text(&lengths).chars, axis);
    /* For dynamic sizes, this makes the same check when they are bound. */
    x = cm_reshape_axes(x, axis, 1, CM_SHAPE(starts[lengths.rank]));
    cm_tensor *parts[CM_MAX_RANK] = {NULL};
    for (int i = 0; i < lengths.rank; i++)
        parts[i] = cm_narrow(x, axis, starts[i], lengths.dims[i]);
    return cm_tuple_new(parts, lengths.rank);
}

static cm_status fixed_size(const cm_tensor *x, int *axis, const char *function, int64_t *size) {
    CM_TRY(check_axis(x, axis, function));
    cm_dim dim = x->type.shape.dims[*axis];
    *size = dim.size;
    if (!dim.expression) return CM_OK;
    return cm_raise(
        CM_ERROR_TRACE,
        "%s: the number of parts would depend on the dynamic size %s: use cm_split_sizes", function,
        cm_dim_text(dim).chars);
}

static cm_tensor *cut(cm_tensor *x, int axis, int64_t length, int64_t count, bool drops_axis) {
    if (count > INT_MAX)
        return cm_fail(CM_ERROR_SHAPE, "a tuple cannot hold %lld parts", (long long)count);
    cm_scope scope = cm_scope_begin();
    cm_tensor **parts = cm_temporary((size_t)count, sizeof(cm_tensor *));
    int64_t size = x->type.shape.dims[axis].size;
    for (int64_t i = 0; parts && i < count; i++) {
        int64_t start = i * length;
        parts[i] = cm_narrow(x, axis, cm_fixed(start), cm_fixed(CM_MIN(length, size - start)));
        if (drops_axis) parts[i] = cm_squeeze(parts[i], axis);
    }
    return cm_scope_return(scope, parts ? cm_tuple_new(parts, (int)count) : NULL);
}

cm_tensor *cm_split(cm_tensor *x, int64_t length, int axis) {
    int64_t size;
    CM_REQUIRE(fixed_size(x, &axis, __func__, &size));
    if (length < 1)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_split: %lld is not a length", (long long)length);
    return cut(x, axis, length, CM_MAX(cm_ceil_div(size, length), 1), false);
}

cm_tensor *cm_chunk(cm_tensor *x, int count, int axis) {
    int64_t size;
    CM_REQUIRE(fixed_size(x, &axis, __func__, &size));
    if (count < 1) return cm_fail(CM_ERROR_ARGUMENT, "cm_chunk: %d is not a count", count);
    int64_t length = cm_ceil_div(size, count);
    return cut(x, axis, length, length ? cm_ceil_div(size, length) : count, false);
}

cm_tensor *cm_unbind(cm_tensor *x, int axis) {
    int64_t size;
    CM_REQUIRE(fixed_size(x, &axis, __func__, &size));
    return cut(x, axis, 1, size, true);
}
