#include "ops/lines.h"

#include "base/options.h"

#include <cameo/ops.h>

/* ---- Sorting ---- */

static const char *infer_argsort(const cm_signature *signature, cm_type outputs[]) {
    const cm_sort_attributes *sort = signature->attributes;
    outputs[0] = (cm_type){CM_I64, signature->inputs[0]->shape};
    cm_dim size = outputs[0].shape.dims[sort->axis];
    outputs[0].shape.dims[sort->axis] = sort->count;
    if (!cm_dim_differs(size, sort->count) || sort->count.size < size.size) return NULL;
    return cm_problem("axis %d has fewer than the %lld elements asked for", (int)sort->axis,
                      (long long)sort->count.size);
}

const cm_op cm_op_argsort = {
    .name = "argsort",
    CM_ATTRIBUTES(cm_sort_attributes, CM_FIELD(cm_sort_attributes, INTEGER, axis),
                  CM_FIELD(cm_sort_attributes, INTEGER, descending),
                  CM_FIELD(cm_sort_attributes, DIM, count)),
    .infer = infer_argsort,
    .family = CM_FAMILY_SORT,
    .no_gradient = "its result is positions",
};

/* `count` is NULL for all. */
static cm_tensor *order(cm_tensor *x, int axis, bool descending, const cm_dim *count,
                        const char *name) {
    CM_REQUIRE(cm_check_tensor(x, name) || cm_resolve_axis(&axis, x->type.shape.rank, name));
    cm_sort_attributes sort = {axis, descending, count ? *count : x->type.shape.dims[axis]};
    return CM_APPLY(&cm_op_argsort, &sort, x);
}

static cm_tensor *with_values(cm_tensor *x, int axis, cm_tensor *places) {
    return cm_status_of(places) ? places : cm_tuple(cm_gather(x, axis, places), places);
}

cm_tensor *cm_argsort_with(cm_tensor *x, int axis, const cm_sort_options *options) {
    CM_READ_OPTIONS(cm_sort_options, sort, options, cm_failure());
    return order(x, axis, sort.descending, NULL, "cm_argsort");
}

cm_tensor *cm_sort_with(cm_tensor *x, int axis, const cm_sort_options *options) {
    CM_READ_OPTIONS(cm_sort_options, sort, options, cm_failure());
    return with_values(x, axis, order(x, axis, sort.descending, NULL, "cm_sort"));
}

cm_tensor *cm_topk_with(cm_tensor *x, cm_dim k, int axis, const cm_topk_options *options) {
    CM_READ_OPTIONS(cm_topk_options, top, options, cm_failure());
    return with_values(x, axis, order(x, axis, !top.smallest, &k, "cm_topk"));
}

/* ---- Running totals ---- */

static void cumsum_gradient(const cm_pullback *pullback) {
    int axis = (int)((const cm_axis_attributes *)pullback->attributes)->axis;
    cm_tensor *backward = cm_flip(pullback->upstream[0], CM_AXES(axis));
    pullback->results[0] = cm_flip(cm_cumsum(backward, axis), CM_AXES(axis));
}

const cm_op cm_op_cumsum = {
    .name = "cumsum",
    CM_AXIS_ATTRIBUTES,
    .infer = cm_infer_same,
    .family = CM_FAMILY_CUMSUM,
    .gradient = cumsum_gradient,
};

cm_tensor *cm_cumsum(cm_tensor *x, int axis) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_resolve_axis(&axis, x->type.shape.rank, __func__));
    return CM_APPLY(&cm_op_cumsum, &(cm_axis_attributes){axis},
                    cm_dtype_is_float(x->type.dtype) ? x : cm_cast(x, CM_I64));
}
