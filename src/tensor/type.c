#include "tensor/type.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdio.h>

cm_status cm_check_rank(int rank, const char *function) {
    if (rank >= 0 && rank <= CM_MAX_RANK) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "%s: a tensor has 0 to %d axes, not %d", function, CM_MAX_RANK,
                    rank);
}

cm_status cm_check_type(const cm_type *type, const char *function) {
    int64_t bytes = (int64_t)cm_dtype_size(type->dtype);
    if (type->dtype == CM_Q8)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: Q8 is a storage and not a type: see cm_store_as",
                        function);
    if (type->dtype == CM_STRING)
        return cm_raise(CM_ERROR_SHAPE, "%s: it cannot be of strings", function);
    if (!bytes)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: %d is not an element type", function, type->dtype);
    CM_TRY(cm_check_rank(type->shape.rank, function));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        cm_dim dim = type->shape.dims[axis];
        if (cm_dim_is_invalid(dim)) return cm_status_of(cm_failure());
        if (dim.expression || !dim.size) continue;
        if (dim.size < 0 || __builtin_mul_overflow(bytes, dim.size, &bytes))
            return cm_raise(CM_ERROR_SHAPE, "%s: the shape %s %s", function,
                            cm_shape_text(&type->shape).chars,
                            dim.size < 0 ? "has a negative size" : "is too large");
    }
    return CM_OK;
}

bool cm_shape_is_fixed(const cm_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis].expression) return false;
    return true;
}

bool cm_shape_same(const cm_shape *a, const cm_shape *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!cm_dim_same(a->dims[axis], b->dims[axis])) return false;
    return true;
}

bool cm_shape_differs(const cm_shape *a, const cm_shape *b) {
    if (a->rank != b->rank) return true;
    for (int axis = 0; axis < a->rank; axis++)
        if (cm_dim_differs(a->dims[axis], b->dims[axis])) return true;
    return false;
}

cm_dim cm_shape_product(const cm_shape *shape, int first, int end) {
    cm_dim product = cm_fixed(1);
    for (int axis = first; axis < end; axis++) product = cm_dim_mul(product, shape->dims[axis]);
    return product;
}

cm_dim cm_shape_count(const cm_shape *shape) {
    return cm_shape_product(shape, 0, shape->rank);
}

bool cm_shape_broadcast(cm_shape *shape, const cm_shape *other) {
    int rank = CM_MAX(shape->rank, other->rank);
    for (int back = 1; back <= rank; back++) {
        cm_dim a = back <= shape->rank ? shape->dims[shape->rank - back] : cm_fixed(1);
        cm_dim b = back <= other->rank ? other->dims[other->rank - back] : cm_fixed(1);
        if (cm_dim_differs(a, b) && a.size != 1 && b.size != 1) return false;
        shape->dims[rank - back] = cm_dim_combine(CM_DIM_BROADCAST, a, b);
    }
    shape->rank = rank;
    return true;
}

cm_shape cm_shape_splice(cm_shape shape, int axis, int removed, cm_shape inserted) {
    cm_shape result = {.rank = shape.rank - removed + inserted.rank};
    if (CM_MAX(result.rank, shape.rank) > CM_MAX_RANK) return (cm_shape){.rank = CM_MAX_RANK + 1};
    for (int at = 0; at < result.rank; at++)
        result.dims[at] = at < axis                   ? shape.dims[at]
                          : at < axis + inserted.rank ? inserted.dims[at - axis]
                                                      : shape.dims[at - inserted.rank + removed];
    return result;
}

cm_status cm_resolve_axis(int *axis, int rank, const char *function) {
    if (*axis < -rank || *axis >= rank)
        return cm_raise(CM_ERROR_SHAPE, "%s: axis %d is out of range for rank %d", function, *axis,
                        rank);
    if (*axis < 0) *axis += rank;
    return CM_OK;
}

cm_text cm_shape_text(const cm_shape *shape) {
    cm_text text = {0};
    cm_append(&text, shape->rank < 0 ? "[..." : "[");
    for (int axis = 0; axis < CM_MIN(shape->rank, CM_MAX_RANK); axis++)
        cm_append(&text, "%s%s", axis ? ", " : "", cm_dim_text(shape->dims[axis]).chars);
    cm_append(&text, "]");
    return text;
}

cm_text cm_type_text(const cm_type *type) {
    cm_text text = {0};
    cm_append(&text, "%s %s", cm_dtype_name(type->dtype), cm_shape_text(&type->shape).chars);
    return text;
}

char *cm_shape_format(cm_shape shape, char *buffer, size_t capacity) {
    snprintf(buffer, capacity, "%s", cm_shape_text(&shape).chars);
    return buffer;
}
