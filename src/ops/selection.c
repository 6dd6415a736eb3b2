#include "ops/selection.h"

#include "trace/apply.h"

#include <cameo/ops.h>

#include <math.h>
#include <stdlib.h>

static cm_status check_readable(cm_tensor *x, const char *function) {
    CM_TRY(cm_check_tensor(x, function));
    if (!x->trace) return CM_OK;
    return cm_raise(CM_ERROR_TRACE,
                    "%s: the size of its result depends on the elements of %s, which a trace lacks",
                    function, cm_type_text(&x->type).chars);
}

/* ---- Nonzero elements ---- */

static cm_tensor *nonzero(cm_tensor *x, const char *function) {
    CM_REQUIRE(check_readable(x, function));
    const bool *flags = cm_data(cm_cast(cm_on_host(x, function), CM_BOOL));
    if (!flags) return cm_failure();
    const cm_shape *shape = &x->type.shape;
    int64_t total = cm_shape_count(shape).size, count = 0;
    for (int64_t i = 0; i < total; i++) count += flags[i];
    cm_tensor *places = cm_tensor_blank(&(cm_type){CM_I64, CM_SHAPE(count, shape->rank)}, function);
    CM_REQUIRE(cm_status_of(places));
    int64_t *row = cm_elements(places);
    for (int64_t i = 0; i < total; i++) {
        if (!flags[i]) continue;
        for (int64_t axis = shape->rank - 1, rest = i; axis >= 0; rest /= shape->dims[axis--].size)
            row[axis] = rest % shape->dims[axis].size;
        row += shape->rank;
    }
    return places;
}

cm_tensor *cm_nonzero(cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_to(nonzero(x, __func__), cm_device_of(x)));
}

static cm_tensor *masked_select(cm_tensor *x, cm_tensor *mask, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function) || check_readable(mask, function));
    cm_shape shape = x->type.shape;
    if (mask->type.dtype != CM_BOOL || !cm_shape_broadcast(&shape, &mask->type.shape))
        return cm_fail(CM_ERROR_SHAPE, "%s: the mask must be BOOL and broadcast with %s, not %s",
                       function, cm_shape_text(&x->type.shape).chars,
                       cm_type_text(&mask->type).chars);
    cm_tensor *places = nonzero(cm_flatten(cm_expand(mask, shape), 0), function);
    return cm_index_select(cm_flatten(cm_expand(x, shape), 0), 0,
                           cm_to(cm_flatten(places, 0), cm_device_of(x)));
}

cm_tensor *cm_masked_select(cm_tensor *x, cm_tensor *mask) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, masked_select(x, mask, __func__));
}

/* ---- Distinct slices ---- */

/* Elements are compared in the widest type of their kind, all of which take eight bytes. */
typedef union wide {
    double f64;
    int64_t i64;
    uint64_t u64;
    const char *string;
} wide;

struct slices {
    cm_dtype dtype;
    const wide *elements; /* (count, width) */
    int64_t width;
};

struct slice {
    const struct slices *of;
    int64_t index;
    int64_t count, group; /* for the first of its kind */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int order_of(cm_dtype dtype, wide a, wide b) {
    if (dtype == CM_STRING) return strcmp(a.string, b.string);
    if (dtype != CM_F64) return dtype == CM_I64 ? ORDER(a.i64, b.i64) : ORDER(a.u64, b.u64);
    return isnan(a.f64) || isnan(b.f64) ? !isnan(b.f64) - !isnan(a.f64) : ORDER(a.f64, b.f64);
}

static int compare_slices(const struct slice *a, const struct slice *b) {
    const struct slices *all = a->of;
    int order = 0;
    for (int64_t i = 0; !order && i < all->width; i++)
        order = order_of(all->dtype, all->elements[a->index * all->width + i],
                         all->elements[b->index * all->width + i]);
    return order;
}

static int by_index(const void *a, const void *b) {
    return ORDER(((const struct slice *)a)->index, ((const struct slice *)b)->index);
}

static int by_elements(const void *a, const void *b) {
    int order = compare_slices(a, b);
    return order ? order : by_index(a, b);
}

static cm_tensor *group_slices(cm_tensor *x, int axis, bool sorted, const struct slices *all) {
    int64_t count = x->type.shape.dims[axis].size, groups = 0;
    struct slice *list = cm_temporary((size_t)count, sizeof *list);
    int64_t *inverse = cm_temporary((size_t)count, 4 * sizeof *inverse);
    if (!list || !inverse) return cm_failure();
    int64_t *counts = inverse + count, *firsts = counts + count, *places = firsts + count;
    for (int64_t i = 0; i < count; i++) list[i] = (struct slice){all, i};
    qsort(list, (size_t)count, sizeof *list, by_elements);
    for (int64_t i = 0; i < count; i++) {
        struct slice slice = list[i];
        if (!groups || compare_slices(&list[groups - 1], &slice)) {
            slice.group = groups;
            list[groups++] = slice;
        }
        list[groups - 1].count++;
        inverse[slice.index] = groups - 1;
    }
    if (!sorted) qsort(list, (size_t)groups, sizeof *list, by_index);
    for (int64_t i = 0; i < groups; i++) {
        places[list[i].group] = i;
        counts[i] = list[i].count;
        firsts[i] = list[i].index;
    }
    for (int64_t i = 0; i < count; i++) inverse[i] = places[inverse[i]];
    cm_device *device = cm_device_of(x);
    cm_tensor *index = cm_to(cm_tensor_new(CM_I64, CM_SHAPE(groups), firsts), device);
    return cm_tuple(cm_index_select(x, axis, index),
                    cm_to(cm_tensor_new(CM_I64, CM_SHAPE(count), inverse), device),
                    cm_to(cm_tensor_new(CM_I64, CM_SHAPE(groups), counts), device), index);
}

cm_tensor *cm_distinct_slices(cm_tensor *x, int axis, bool sorted) {
    const char *function = "cm_unique";
    CM_REQUIRE(check_readable(x, function) || cm_resolve_axis(&axis, cm_rank(x), function));
    cm_dtype dtype = x->type.dtype;
    if (dtype != CM_STRING && dtype != CM_U64) dtype = cm_dtype_is_float(dtype) ? CM_F64 : CM_I64;
    cm_axes order = {x->type.shape.rank, {axis}};
    for (int i = 1; i < order.count; i++) order.items[i] = i - (i <= axis);
    cm_tensor *rows = cm_permute(cm_cast(cm_on_host(x, function), dtype), order);
    struct slices all = {dtype, cm_data(rows)};
    if (!all.elements) return cm_failure();
    all.width = cm_shape_product(&rows->type.shape, 1, order.count).size;
    return group_slices(x, axis, sorted, &all);
}

cm_tensor *cm_unique(cm_tensor *x) {
    CM_REQUIRE(check_readable(x, __func__));
    cm_scope scope = cm_scope_begin();
    cm_tensor *found = cm_distinct_slices(cm_flatten(x, 0), 0, true);
    return cm_scope_return(
        scope,
        cm_tuple(cm_at(found, 0), cm_reshape(cm_at(found, 1), x->type.shape), cm_at(found, 2)));
}

cm_tensor *cm_unique_slices(cm_tensor *x, int axis) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *found = cm_distinct_slices(x, axis, true);
    return cm_scope_return(scope, cm_tuple(cm_at(found, 0), cm_at(found, 1), cm_at(found, 2)));
}
