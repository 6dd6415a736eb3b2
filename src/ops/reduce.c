#include "ops/reduce.h"

#include "ops/view.h"

#include <cameo/ops.h>

static cm_shape reduced_shape(const cm_shape *shape, int64_t axes, bool keep_dims) {
    cm_shape result = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes >> axis & 1))
            result.dims[result.rank++] = shape->dims[axis];
        else if (keep_dims)
            result.dims[result.rank++] = cm_fixed(1);
    }
    return result;
}

static cm_dim reduced_count(const cm_shape *shape, int64_t axes) {
    cm_shape reduced = reduced_shape(shape, ~axes, false);
    return cm_shape_count(&reduced);
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_reduce_attributes *reduce = signature->attributes;
    const cm_type *x = signature->inputs[0];
    outputs[0] = (cm_type){x->dtype, reduced_shape(&x->shape, reduce->axes, reduce->keep_dims)};
    if (signature->op == &cm_op_mean) return cm_dtype_is_float(x->dtype) ? NULL : "it needs floats";
    if (signature->op->variant == CM_REDUCE_SUM && x->dtype == CM_BOOL) return "it needs numbers";
    if (signature->op->variant < CM_REDUCE_ARGMAX) return NULL;
    outputs[0].dtype = CM_I64;
    return cm_dim_is(reduced_count(&x->shape, reduce->axes), 0) ? "the axis is empty" : NULL;
}

static cm_tensor *sum_over(cm_tensor *x, int64_t axes, bool keep_dims) {
    return CM_APPLY(&cm_reduce_ops[CM_REDUCE_SUM], (&(cm_reduce_attributes){axes, keep_dims}), x);
}

/* ---- Gradients ---- */

static int64_t axes_of(const cm_pullback *pullback) {
    return ((const cm_reduce_attributes *)pullback->attributes)->axes;
}

/* Something of the result's shape, with the reduced axes back at size 1. */
static cm_tensor *kept(const cm_pullback *pullback, cm_tensor *y) {
    return cm_reshape(y, reduced_shape(&pullback->inputs[0]->type.shape, axes_of(pullback), true));
}

/* A half cannot count past 2048. */
static cm_dtype counting_dtype(const cm_tensor *x) {
    return cm_dtype_promote(x->type.dtype, CM_F32);
}

static cm_tensor *divide_by_count(cm_tensor *y, const cm_tensor *x, int64_t axes) {
    cm_tensor *count = cm_dim_tensor(reduced_count(&x->type.shape, axes));
    return cm_div(cm_cast(y, counting_dtype(x)), cm_cast(count, counting_dtype(x)));
}

static void sum_gradient(const cm_pullback *pullback) {
    pullback->results[0] =
        cm_expand(kept(pullback, pullback->upstream[0]), pullback->inputs[0]->type.shape);
}

static void mean_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0];
    cm_tensor *each = divide_by_count(pullback->upstream[0], x, axes_of(pullback));
    pullback->results[0] = cm_expand(kept(pullback, cm_cast(each, x->type.dtype)), x->type.shape);
}

static void extreme_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0];
    cm_tensor *wins = cm_cast(cm_equal(x, kept(pullback, pullback->outputs[0])), counting_dtype(x));
    cm_tensor *g = cm_cast(kept(pullback, pullback->upstream[0]), counting_dtype(x));
    pullback->results[0] = cm_mul(wins, cm_div(g, sum_over(wins, axes_of(pullback), true)));
}

static cm_tensor *mean_body(const cm_request *request) {
    const cm_reduce_attributes *reduce = request->attributes;
    cm_tensor *x = request->inputs[0];
    return divide_by_count(sum_over(x, reduce->axes, reduce->keep_dims), x, reduce->axes);
}

#define REDUCTION(its_name, ...)                                                           \
    {                                                                                      \
        .name = its_name,                                                                  \
        CM_ATTRIBUTES(cm_reduce_attributes, CM_FIELD(cm_reduce_attributes, INTEGER, axes), \
                      CM_FIELD(cm_reduce_attributes, INTEGER, keep_dims)),                 \
        .infer = infer, __VA_ARGS__                                                        \
    }
#define KERNEL(reducer, name, ...) \
    [reducer] = REDUCTION(name, .family = CM_FAMILY_REDUCE, .variant = reducer, __VA_ARGS__)

const cm_op cm_reduce_ops[CM_REDUCER_COUNT] = {
    KERNEL(CM_REDUCE_SUM, "sum", .gradient = sum_gradient),
    KERNEL(CM_REDUCE_MAX, "max", .gradient = extreme_gradient),
    KERNEL(CM_REDUCE_MIN, "min", .gradient = extreme_gradient),
    KERNEL(CM_REDUCE_ARGMAX, "argmax", .no_gradient = "its result is a position"),
    KERNEL(CM_REDUCE_ARGMIN, "argmin", .no_gradient = "its result is a position"),
};

const cm_op cm_op_mean = REDUCTION("mean", .body = mean_body, .gradient = mean_gradient);

cm_tensor *cm_sum_to(cm_tensor *x, const cm_shape *shape) {
    CM_REQUIRE_TENSOR(x);
    int extra = x->type.shape.rank - shape->rank;
    int64_t axes = (INT64_C(1) << extra) - 1;
    for (int axis = extra; axis < extra + shape->rank; axis++) {
        cm_dim from = x->type.shape.dims[axis], to = shape->dims[axis - extra];
        if (cm_dim_same(from, to)) continue;
        if (cm_dim_is(to, 1)) {
            axes |= INT64_C(1) << axis;
        } else if (to.expression) {
            /* It is 1 or it is `from`, and only a run will tell. This sum is right for both. */
            cm_dim copies = cm_dim_div(from, cm_dim_max(to, cm_fixed(1)));
            x = sum_over(cm_reshape_axes(x, axis, 1, CM_SHAPE(copies, to)), INT64_C(1) << axis,
                         false);
            if (cm_status_of(x)) return x;
        }
    }
    bool only_leading = axes == (INT64_C(1) << extra) - 1;
    return cm_reshape(axes ? sum_over(x, axes, !only_leading) : x, *shape);
}

/* ---- Public functions ---- */

static cm_tensor *reduce(const cm_op *op, cm_tensor *x, const cm_reduce_options *given) {
    CM_READ_OPTIONS(cm_reduce_options, options, given);
    CM_REQUIRE(cm_check_tensor(x, op->name) || cm_check_rank(options.axes.count, op->name));
    int rank = x->type.shape.rank;
    cm_reduce_attributes attributes = {options.axes.count ? 0 : (INT64_C(1) << rank) - 1,
                                       options.keep_dims};
    for (int i = 0; i < options.axes.count; i++) {
        int axis = options.axes.items[i];
        CM_REQUIRE(cm_resolve_axis(&axis, rank, op->name));
        if (attributes.axes >> axis & 1)
            return cm_fail(CM_ERROR_SHAPE, "%s: axis %d is named twice", op->name, axis);
        attributes.axes |= INT64_C(1) << axis;
    }
    return CM_APPLY(op, &attributes, x);
}

static cm_tensor *floats_or(cm_dtype dtype, cm_tensor *x, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function));
    return cm_dtype_is_float(x->type.dtype) ? x : cm_cast(x, dtype);
}

cm_tensor *cm_sum_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_reduce_ops[CM_REDUCE_SUM], floats_or(CM_I64, x, "cm_sum"), options);
}

cm_tensor *cm_mean_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_op_mean, floats_or(CM_F32, x, "cm_mean"), options);
}

cm_tensor *cm_max_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_reduce_ops[CM_REDUCE_MAX], x, options);
}

cm_tensor *cm_min_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_reduce_ops[CM_REDUCE_MIN], x, options);
}

static cm_tensor *position(cm_reducer reducer, cm_tensor *x, int axis) {
    cm_reduce_options along = {CM_SIZED_(cm_reduce_options), .axes = CM_AXES(axis)};
    return reduce(&cm_reduce_ops[reducer], x, &along);
}

cm_tensor *cm_argmax(cm_tensor *x, int axis) {
    return position(CM_REDUCE_ARGMAX, x, axis);
}

cm_tensor *cm_argmin(cm_tensor *x, int axis) {
    return position(CM_REDUCE_ARGMIN, x, axis);
}
