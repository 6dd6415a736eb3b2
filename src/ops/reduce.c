#include "ops/reduce.h"

#include "base/options.h"
#include "ops/view.h"
#include "trace/casts.h"

#include <cameo/ops.h>

#include <math.h>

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
    for (int i = 0; i < cm_output_count(signature->op); i++)
        outputs[i] = (cm_type){cm_dtype_or(reduce->dtype, x->dtype),
                               reduced_shape(&x->shape, reduce->axes, reduce->keep_dims)};
    if (signature->op->body) return cm_dtype_is_float(x->dtype) ? NULL : "it needs floats";
    if (signature->op->variant < CM_REDUCE_MAX && x->dtype == CM_BOOL) return "it needs numbers";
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

static void moments_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0], *const *g = pullback->upstream;
    if (g[0]) mean_gradient(pullback);
    if (!g[1]) return;
    cm_tensor *slope = cm_mul(divide_by_count(g[1], x, axes_of(pullback)), cm_scalar(2));
    cm_tensor *spread =
        cm_mul(cm_sub(x, kept(pullback, pullback->outputs[0])), kept(pullback, slope));
    pullback->results[0] = g[0] ? cm_add(pullback->results[0], spread) : spread;
}

static void extreme_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0];
    cm_tensor *wins = cm_cast(cm_equal(x, kept(pullback, pullback->outputs[0])), counting_dtype(x));
    cm_tensor *g = cm_cast(kept(pullback, pullback->upstream[0]), counting_dtype(x));
    pullback->results[0] = cm_mul(wins, cm_div(g, sum_over(wins, axes_of(pullback), true)));
}

/* The product of the others. Zeros are set aside before dividing. Where one other element is zero,
 * its product is written as a sum, which has the right gradient too. */
static void product_gradient(const cm_pullback *pullback) {
    cm_reduce_attributes along = {axes_of(pullback), true};
    cm_tensor *x = cm_cast(pullback->inputs[0], counting_dtype(pullback->inputs[0]));
    cm_tensor *zero = cm_scalar(0), *one = cm_scalar(1), *is_zero = cm_equal(x, zero);
    cm_tensor *factors = cm_where(is_zero, one, x), *zeros = cm_where(is_zero, x, zero);
    cm_tensor *count = cm_cast(is_zero, CM_F32);
    count = cm_sub(sum_over(count, along.axes, true), count);
    zeros = cm_sub(sum_over(zeros, along.axes, true), zeros);
    zeros = cm_where(cm_equal(count, zero), one, cm_where(cm_equal(count, one), zeros, zero));
    cm_tensor *others = cm_div(CM_APPLY(pullback->op, &along, factors), factors);
    pullback->results[0] = cm_mul(kept(pullback, pullback->upstream[0]), cm_mul(others, zeros));
}

static void logsumexp_gradient(const cm_pullback *pullback) {
    cm_tensor *shares = cm_exp(cm_sub(pullback->inputs[0], kept(pullback, pullback->outputs[0])));
    pullback->results[0] = cm_mul(kept(pullback, pullback->upstream[0]), shares);
}

static cm_tensor *one_for_zero(cm_tensor *x) {
    return cm_where(cm_equal(x, cm_scalar(0)), cm_scalar(1), x);
}

static void norm_gradient(const cm_pullback *pullback) {
    cm_tensor *norm = one_for_zero(kept(pullback, pullback->outputs[0]));
    pullback->results[0] =
        cm_mul(kept(pullback, pullback->upstream[0]), cm_div(pullback->inputs[0], norm));
}

/* ---- Bodies ---- */

static cm_tensor *logsumexp_body(const cm_request *request) {
    const cm_reduce_attributes *reduce = request->attributes;
    cm_tensor *x = request->inputs[0];
    cm_tensor *top =
        CM_APPLY(&cm_reduce_ops[CM_REDUCE_MAX], (&(cm_reduce_attributes){reduce->axes, true}), x);
    top = cm_where(cm_isfinite(top), top, cm_scalar(0));
    cm_tensor *y = cm_log(sum_over(cm_exp(cm_sub(x, top)), reduce->axes, reduce->keep_dims));
    return cm_add(y, cm_reshape(top, cm_shape_of(y)));
}

static cm_tensor *norm_body(const cm_request *request) {
    const cm_reduce_attributes *reduce = request->attributes;
    return cm_sqrt(sum_over(cm_square(request->inputs[0]), reduce->axes, reduce->keep_dims));
}

static cm_tensor *mean_body(const cm_request *request) {
    const cm_reduce_attributes *reduce = request->attributes;
    cm_tensor *x = request->inputs[0];
    return divide_by_count(sum_over(x, reduce->axes, reduce->keep_dims), x, reduce->axes);
}

static cm_tensor *moments_body(const cm_request *request) {
    const cm_reduce_attributes *reduce = request->attributes;
    cm_tensor *x = request->inputs[0];
    cm_tensor *mean = CM_APPLY(&cm_op_mean, (&(cm_reduce_attributes){reduce->axes, true}), x);
    cm_tensor *centred = cm_sub(x, mean);
    cm_tensor *variance = CM_APPLY(&cm_op_mean, reduce, cm_mul(centred, centred));
    return cm_tuple(cm_reshape(mean, cm_shape_of(variance)), variance);
}

#define REDUCTION(its_name, ...)                                                           \
    {                                                                                      \
        .name = its_name,                                                                  \
        CM_ATTRIBUTES(cm_reduce_attributes, CM_FIELD(cm_reduce_attributes, INTEGER, axes), \
                      CM_FIELD(cm_reduce_attributes, INTEGER, keep_dims),                  \
                      CM_FIELD(cm_reduce_attributes, INTEGER, dtype)),                     \
        .infer = infer, __VA_ARGS__                                                        \
    }
#define WITH_KERNEL(reducer, name, ...)                                                       \
    REDUCTION(name, .family = CM_FAMILY_REDUCE, .variant = reducer, .fuse = cm_fuse_widening, \
              __VA_ARGS__)
#define KERNEL(reducer, ...) [reducer] = WITH_KERNEL(reducer, __VA_ARGS__)

const cm_op cm_reduce_ops[CM_REDUCER_COUNT] = {
    KERNEL(CM_REDUCE_SUM, "sum", .gradient = sum_gradient),
    KERNEL(CM_REDUCE_PRODUCT, "prod", .gradient = product_gradient),
    KERNEL(CM_REDUCE_MAX, "max", .gradient = extreme_gradient),
    KERNEL(CM_REDUCE_MIN, "min", .gradient = extreme_gradient),
    KERNEL(CM_REDUCE_ARGMAX, "argmax", .no_gradient = "its result is a position"),
    KERNEL(CM_REDUCE_ARGMIN, "argmin", .no_gradient = "its result is a position"),
};

const cm_op cm_op_mean =
    WITH_KERNEL(CM_REDUCE_MEAN, "mean", .body = mean_body, .gradient = mean_gradient);
const cm_op cm_op_logsumexp =
    REDUCTION("logsumexp", .body = logsumexp_body, .gradient = logsumexp_gradient);
const cm_op cm_op_norm =
    WITH_KERNEL(CM_REDUCE_NORM, "norm", .body = norm_body, .gradient = norm_gradient);
const cm_op cm_op_moments = WITH_KERNEL(CM_REDUCE_MOMENTS, "moments", .extra_outputs = 1,
                                        .body = moments_body, .gradient = moments_gradient);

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

static cm_status read_axes(const cm_tensor *x, cm_axes axes, const char *name, int64_t *bits) {
    CM_TRY(cm_check_tensor(x, name));
    CM_TRY(cm_check_rank(axes.count, name));
    int rank = x->type.shape.rank;
    *bits = axes.count ? 0 : (INT64_C(1) << rank) - 1;
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        CM_TRY(cm_resolve_axis(&axis, rank, name));
        if (*bits >> axis & 1)
            return cm_raise(CM_ERROR_SHAPE, "%s: axis %d is named twice", name, axis);
        *bits |= INT64_C(1) << axis;
    }
    return CM_OK;
}

static cm_tensor *reduce_as(const char *name, const cm_op *op, cm_tensor *x,
                            const cm_reduce_options *given) {
    CM_READ_OPTIONS(cm_reduce_options, options, given, cm_failure());
    cm_reduce_attributes attributes = {.keep_dims = options.keep_dims};
    CM_REQUIRE(read_axes(x, options.axes, name, &attributes.axes));
    return CM_APPLY(op, &attributes, x);
}

static cm_tensor *reduce(const cm_op *op, cm_tensor *x, const cm_reduce_options *options) {
    return reduce_as(op->name, op, x, options);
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

cm_tensor *cm_prod_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_reduce_ops[CM_REDUCE_PRODUCT], floats_or(CM_I64, x, "cm_prod"), options);
}

cm_tensor *cm_logsumexp_with(cm_tensor *x, const cm_reduce_options *options) {
    return reduce(&cm_op_logsumexp, floats_or(CM_F32, x, "cm_logsumexp"), options);
}

cm_tensor *cm_any_with(cm_tensor *x, const cm_reduce_options *options) {
    CM_REQUIRE(cm_check_tensor(x, "cm_any"));
    return reduce_as("any", &cm_reduce_ops[CM_REDUCE_MAX], cm_cast(x, CM_BOOL), options);
}

cm_tensor *cm_all_with(cm_tensor *x, const cm_reduce_options *options) {
    CM_REQUIRE(cm_check_tensor(x, "cm_all"));
    return reduce_as("all", &cm_reduce_ops[CM_REDUCE_MIN], cm_cast(x, CM_BOOL), options);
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

/* ---- Norms and spread, which widen halves so that powers do not overflow ---- */

/* x^p, whose gradient is zero where x is. */
static cm_tensor *flat_power(cm_tensor *x, double p) {
    cm_tensor *base = one_for_zero(x), *y = p == 0.5 ? cm_sqrt(base) : cm_pow(base, cm_scalar(p));
    return cm_where(cm_equal(x, cm_scalar(0)), cm_scalar(pow(0, p)), y);
}

static cm_tensor *general_norm(cm_tensor *x, double p, const cm_reduce_options *options) {
    const cm_op *op = &cm_reduce_ops[!isinf(p) ? CM_REDUCE_SUM
                                     : p > 0   ? CM_REDUCE_MAX
                                               : CM_REDUCE_MIN];
    cm_tensor *sizes = cm_cast(p == 0 ? cm_cast(x, CM_BOOL) : cm_abs(x), counting_dtype(x));
    /* The largest of no sizes is 0, not -INFINITY. */
    if (p == INFINITY) return cm_relu(reduce_as("norm", op, sizes, options));
    if (p == 0 || p == 1 || isinf(p)) return reduce_as("norm", op, sizes, options);
    return flat_power(reduce_as("norm", op, flat_power(sizes, p), options), 1 / p);
}

cm_tensor *cm_vector_norm_with(cm_tensor *x, double p, const cm_reduce_options *options) {
    x = floats_or(CM_F32, x, "cm_vector_norm");
    if (cm_status_of(x)) return x;
    if (p == 2) return reduce(&cm_op_norm, x, options);
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_cast(general_norm(x, p, options), x->type.dtype));
}

static cm_tensor *spread(cm_tensor *x, bool root, const cm_variance_options *given) {
    CM_READ_OPTIONS(cm_variance_options, options, given, cm_failure());
    const char *name = root ? "cm_std" : "cm_var";
    if (options.biased && options.correction != 0)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: a biased estimate takes no correction", name);
    double correction = options.biased ? 0 : options.correction != 0 ? options.correction : 1;
    cm_reduce_attributes along = {.keep_dims = true};
    x = floats_or(CM_F32, x, name);
    CM_REQUIRE(read_axes(x, options.axes, name, &along.axes));

    cm_scope scope = cm_scope_begin();
    cm_tensor *wide = cm_cast(x, counting_dtype(x));
    cm_tensor *squares = cm_square(cm_sub(wide, CM_APPLY(&cm_op_mean, &along, wide)));
    cm_tensor *count = cm_dim_tensor(reduced_count(&x->type.shape, along.axes));
    count = cm_relu(cm_sub(cm_cast(count, counting_dtype(x)), cm_scalar(correction)));
    cm_tensor *y = cm_div(sum_over(squares, along.axes, options.keep_dims), count);
    return cm_scope_return(scope, cm_cast(root ? flat_power(y, 0.5) : y, x->type.dtype));
}

cm_tensor *cm_var_with(cm_tensor *x, const cm_variance_options *options) {
    return spread(x, false, options);
}

cm_tensor *cm_std_with(cm_tensor *x, const cm_variance_options *options) {
    return spread(x, true, options);
}
