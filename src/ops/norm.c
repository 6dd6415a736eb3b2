#include "ops/norm.h"

#include "base/options.h"
#include "ops/reduce.h"
#include "ops/view.h"
#include "trace/casts.h"
#include "trace/variable.h"

#include <cameo/arrange.h>
#include <cameo/autograd.h>
#include <cameo/functional.h>

#include <float.h>

enum { MOST_INPUTS = 5 };

/* ---- Shape rules ---- */

static const char *infer_floats(const cm_signature *signature, cm_type outputs[]) {
    const cm_norm_attributes *norm = signature->attributes;
    const cm_type *x = signature->inputs[0];
    outputs[0] = (cm_type){cm_dtype_or(norm->dtype, x->dtype), x->shape};
    for (int i = 0; i < signature->input_count; i++)
        if ((signature->inputs[i]->dtype != x->dtype && !norm->dtype) ||
            !cm_dtype_is_float(x->dtype))
            return "it needs floats of one type";
    return NULL;
}

static const char *infer_by_channel(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *x = &signature->inputs[0]->shape;
    int64_t groups = ((const cm_norm_attributes *)signature->attributes)->groups;
    if (x->rank < 2) return "it needs a batch axis and a channel axis";
    for (int i = 1; i < signature->input_count; i++)
        if (cm_shape_differs(&signature->inputs[i]->shape, &CM_SHAPE(x->dims[1])))
            return "weights and statistics must have one element for each channel";
    if (signature->op == &cm_op_group_norm &&
        (groups < 1 || (!x->dims[1].expression && x->dims[1].size % groups)))
        return cm_problem("the channels do not make %lld groups", (long long)groups);
    return infer_floats(signature, outputs);
}

static const char *infer_trailing(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *x = &signature->inputs[0]->shape;
    for (int i = 1; i < signature->input_count; i++) {
        cm_shape joint = *x;
        if (!cm_shape_broadcast(&joint, &signature->inputs[i]->shape) ||
            cm_shape_differs(&joint, x))
            return "the weights do not fit the last axes";
    }
    return infer_floats(signature, outputs);
}

static cm_shape last_axes(const cm_shape *shape, int64_t axis) {
    return cm_shape_splice(*shape, 0, (int)axis, CM_SCALAR_SHAPE);
}

static const char *infer_gradient(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0];
    cm_shape last = last_axes(&x->shape, ((const cm_norm_attributes *)signature->attributes)->axis);
    cm_shape stack =
        CM_SHAPE(signature->op->variant == CM_LAYER_NORM_GRADIENT ? 2 : 1, cm_shape_count(&last));
    if (signature->op->extra_outputs)
        outputs[1] = (cm_type){cm_dtype_promote(x->dtype, CM_F32), stack};
    return infer_trailing(signature, outputs);
}

/* A dynamic size that is not x's own might turn out to be 1. */
bool cm_spans_last_axes(const cm_tensor *weight, const cm_tensor *x, int64_t axis) {
    const cm_shape *own = &weight->type.shape, last = last_axes(&x->type.shape, axis);
    bool spans = own->rank == last.rank;
    for (int i = 0; spans && i < last.rank; i++)
        spans = cm_dim_same(own->dims[i], last.dims[i]) ||
                (!own->dims[i].expression && own->dims[i].size != 1);
    return spans;
}

/* ---- Bodies. The mean is taken off first, so that a large one costs no accuracy. ---- */

static cm_tensor *mean_from(cm_tensor *x, int axis) {
    cm_axes axes = {0};
    while (axis < cm_rank(x)) axes.items[axes.count++] = axis++;
    return axes.count ? cm_mean(x, .axes = axes, .keep_dims = true) : x;
}

static cm_tensor *deviation(cm_tensor *variance, double epsilon) {
    return cm_sqrt(cm_add(variance, cm_scalar(epsilon)));
}

static cm_tensor *root_mean_square(cm_tensor *x, int axis, double epsilon) {
    return deviation(mean_from(cm_mul(x, x), axis), epsilon);
}

static cm_tensor *standardized(cm_tensor *x, int axis, double epsilon) {
    cm_tensor *centred = cm_sub(x, mean_from(x, axis));
    return cm_div(centred, root_mean_square(centred, axis, epsilon));
}

cm_tensor *cm_moments_from(cm_tensor *x, int axis, double epsilon) {
    cm_tensor *mean = mean_from(x, axis);
    return cm_tuple(mean, cm_div(cm_scalar(1), root_mean_square(cm_sub(x, mean), axis, epsilon)));
}

cm_tensor *cm_by_channel(cm_tensor *values, int rank) {
    cm_shape shape = cm_shape_of(values);
    while (shape.rank < rank - 1) shape.dims[shape.rank++] = cm_fixed(1);
    return cm_reshape(values, shape);
}

static cm_tensor *batch_norm_body(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    cm_tensor *const *x = request->inputs;
    int rank = x[0]->type.shape.rank;
    cm_tensor *scale =
        cm_div(cm_by_channel(x[1], rank), deviation(cm_by_channel(x[4], rank), norm->epsilon));
    return cm_add(cm_mul(cm_sub(x[0], cm_by_channel(x[3], rank)), scale),
                  cm_by_channel(x[2], rank));
}

static cm_tensor *group_norm_body(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    cm_tensor *const *x = request->inputs, *y = x[0];
    const cm_shape *shape = &x[0]->type.shape;
    if (request->op == &cm_op_group_norm) {
        cm_dim each = cm_dim_div(cm_shape_product(shape, 1, shape->rank), cm_fixed(norm->groups));
        y = cm_reshape(y, CM_SHAPE(shape->dims[0], norm->groups, each));
    }
    y = cm_reshape(CM_APPLY(&cm_op_standardize, (&(cm_norm_attributes){norm->epsilon, 2}), y),
                   *shape);
    return cm_add(cm_mul(y, cm_by_channel(x[1], shape->rank)), cm_by_channel(x[2], shape->rank));
}

/* With the shape of x, where the weights have dynamic sizes of their own. */
static cm_tensor *scaled_and_shifted(cm_tensor *y, const cm_request *request) {
    if (request->input_count > 1) y = cm_mul(y, request->inputs[1]);
    if (request->input_count > 2) y = cm_add(y, request->inputs[2]);
    return cm_reshape(y, request->inputs[0]->type.shape);
}

static cm_tensor *layer_norm_body(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    return scaled_and_shifted(standardized(request->inputs[0], (int)norm->axis, norm->epsilon),
                              request);
}

static cm_tensor *rms_norm_body(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    cm_tensor *x = request->inputs[0];
    return scaled_and_shifted(cm_div(x, root_mean_square(x, (int)norm->axis, norm->epsilon)),
                              request);
}

/* ---- Gradients ---- */

/* With n the normalized x, and h = g * weight, it is (h - mean(h) - n mean(h n)) / deviation. An
 * RMS norm has no mean(h). */
static cm_tensor *gradient_body(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    bool centres = request->op->variant == CM_LAYER_NORM_GRADIENT;
    int axis = (int)norm->axis;
    cm_tensor *x = request->inputs[0], *g = request->inputs[1];
    cm_tensor *centred = centres ? cm_sub(x, mean_from(x, axis)) : x;
    cm_tensor *spread = root_mean_square(centred, axis, norm->epsilon),
              *n = cm_div(centred, spread);
    cm_tensor *h = request->input_count > 2 ? cm_mul(g, request->inputs[2]) : g;
    cm_tensor *of_x = cm_sub(centres ? cm_sub(h, mean_from(h, axis)) : h,
                             cm_mul(n, mean_from(cm_mul(h, n), axis)));
    of_x = cm_reshape(cm_div(of_x, spread), x->type.shape);
    if (request->input_count == 2) return of_x;
    cm_shape last = last_axes(&x->type.shape, axis), row = CM_SHAPE(1, cm_shape_count(&last));
    cm_tensor *stack = cm_reshape(cm_sum_to(cm_mul(g, n), &last), row);
    if (centres) stack = cm_concat(CM_TENSORS(stack, cm_reshape(cm_sum_to(g, &last), row)), 0);
    return cm_tuple(of_x, stack);
}

static void last_axes_gradient(const cm_pullback *pullback) {
    const cm_norm_attributes *norm = pullback->attributes;
    cm_tensor *const *x = pullback->inputs, *g = pullback->upstream[0];
    for (int i = 1; i < pullback->input_count; i++)
        if (!cm_spans_last_axes(x[i], x[0], norm->axis)) {
            cm_differentiate_body(pullback);
            return;
        }
    const cm_op *op =
        pullback->op == &cm_op_rms_norm ? &cm_op_rms_norm_gradient : &cm_op_layer_norm_gradient;
    cm_tensor *both = CM_APPLY(op, norm, x[0], g, x[1]);
    pullback->results[0] = cm_at(both, 0);
    for (int i = 1; i < pullback->input_count; i++)
        pullback->results[i] = cm_reshape(
            cm_narrow(cm_at(both, 1), 0, cm_fixed(i - 1), cm_fixed(1)), x[i]->type.shape);
}

static void standardize_gradient(const cm_pullback *pullback) {
    pullback->results[0] = CM_APPLY(&cm_op_standardize_gradient, pullback->attributes,
                                    pullback->inputs[0], pullback->upstream[0]);
}

static cm_axes all_but_channels(int rank) {
    return (cm_axes){rank - 1, {0, 2, 3, 4, 5, 6, 7}};
}

/* Two sums over the batch serve all four of the channels' inputs. */
static void batch_norm_gradient(const cm_pullback *pullback) {
    const cm_norm_attributes *norm = pullback->attributes;
    int rank = pullback->inputs[0]->type.shape.rank;
    cm_dtype wide = cm_dtype_promote(pullback->inputs[0]->type.dtype, CM_F32);
    cm_tensor *x[MOST_INPUTS], *g = cm_cast(pullback->upstream[0], wide),
                               **results = pullback->results;
    for (int i = 0; i < MOST_INPUTS; i++) x[i] = cm_cast(pullback->inputs[i], wide);
    cm_tensor *spread = deviation(x[4], norm->epsilon), *scale = cm_div(x[1], spread);
    if (pullback->needs[0]) results[0] = cm_mul(g, cm_by_channel(scale, rank));
    if (pullback->needs[2] || pullback->needs[3]) {
        results[2] = cm_sum(g, .axes = all_but_channels(rank));
        results[3] = cm_neg(cm_mul(results[2], scale));
    }
    if (pullback->needs[1] || pullback->needs[4]) {
        cm_tensor *centred = cm_sub(x[0], cm_by_channel(x[3], rank));
        results[1] = cm_div(cm_sum(cm_mul(g, centred), .axes = all_but_channels(rank)), spread);
        results[4] = cm_div(cm_mul(results[1], scale), cm_mul(spread, cm_scalar(-2)));
    }
}

#define NORM(its_name, its_rule, its_body, ...)                                         \
    {                                                                                   \
        .name = its_name,                                                               \
        CM_ATTRIBUTES(cm_norm_attributes, CM_FIELD(cm_norm_attributes, FLOAT, epsilon), \
                      CM_FIELD(cm_norm_attributes, INTEGER, axis),                      \
                      CM_FIELD(cm_norm_attributes, INTEGER, groups),                    \
                      CM_FIELD(cm_norm_attributes, INTEGER, dtype)),                    \
        .infer = its_rule, .body = its_body, __VA_ARGS__                                \
    }
#define KERNEL(its_variant) \
    .family = CM_FAMILY_NORM, .variant = its_variant, .fuse = cm_fuse_widening

const cm_op cm_op_batch_norm =
    NORM("batch_norm", infer_by_channel, batch_norm_body, .gradient = batch_norm_gradient);
const cm_op cm_op_group_norm =
    NORM("group_norm", infer_by_channel, group_norm_body, .family = CM_NO_KERNEL);
const cm_op cm_op_instance_norm =
    NORM("instance_norm", infer_by_channel, group_norm_body, .family = CM_NO_KERNEL);
const cm_op cm_op_layer_norm = NORM("layer_norm", infer_trailing, layer_norm_body,
                                    KERNEL(CM_LAYER_NORM), .gradient = last_axes_gradient);
const cm_op cm_op_rms_norm = NORM("rms_norm", infer_trailing, rms_norm_body, KERNEL(CM_RMS_NORM),
                                  .gradient = last_axes_gradient);
const cm_op cm_op_standardize = NORM("standardize", infer_trailing, layer_norm_body,
                                     KERNEL(CM_LAYER_NORM), .gradient = standardize_gradient);
const cm_op cm_op_layer_norm_gradient = NORM("layer_norm_gradient", infer_gradient, gradient_body,
                                             KERNEL(CM_LAYER_NORM_GRADIENT), .extra_outputs = 1);
const cm_op cm_op_rms_norm_gradient = NORM("rms_norm_gradient", infer_gradient, gradient_body,
                                           KERNEL(CM_RMS_NORM_GRADIENT), .extra_outputs = 1);
const cm_op cm_op_standardize_gradient =
    NORM("standardize_gradient", infer_gradient, gradient_body, KERNEL(CM_LAYER_NORM_GRADIENT));

cm_tensor *cm_normalize(const cm_op *op, cm_norm_attributes attributes, cm_tensor *const inputs[]) {
    cm_tensor *alike[MOST_INPUTS] = {NULL};
    int count = cm_list_length(inputs);
    for (int i = 0; i < count; i++) CM_REQUIRE(cm_check_tensor(inputs[i], op->name));
    cm_dtype own = inputs[0]->type.dtype, common = own;
    for (int i = 1; i < count; i++) common = cm_dtype_promote(common, inputs[i]->type.dtype);
    for (int i = 0; i < count; i++)
        alike[i] = cm_dtype_is_float(own) ? cm_cast(inputs[i], common) : inputs[i];
    return cm_cast(cm_apply(op, &attributes, alike, count), own);
}

/* ---- Public functions ---- */

/* Puts the defaults in. */
cm_status cm_read_norm_options(cm_norm_options *options, const cm_norm_options *given,
                               unsigned taker, const char *function) {
#define RULE(field, takers) CM_OPTION_RULE(cm_norm_options, field, takers)
    static const cm_option_rule rules[] = {
        RULE(shape.rank, CM_FOR_LAST_AXES),
        RULE(momentum, CM_FOR_BATCH),
        RULE(training, CM_FOR_BATCH_FUNCTION),
        RULE(frozen, CM_FOR_BATCH_LAYER),
        RULE(no_affine, CM_FOR_NORM_LAYER),
        RULE(no_bias, CM_FOR_NORM_LAYER),
        {0},
    };
    CM_TRY_OPTIONS(cm_norm_options, known, given);
    *options = known;
    return cm_check_taken(rules, options, taker, function);
}

static cm_status read_options(cm_norm_options *options, const cm_norm_options *given,
                              const cm_op *op) {
    unsigned taker = op == &cm_op_batch_norm ? CM_FOR_BATCH | CM_FOR_BATCH_FUNCTION
                     : op == &cm_op_layer_norm || op == &cm_op_rms_norm ? CM_FOR_LAST_AXES
                                                                        : 0;
    CM_TRY(cm_read_norm_options(options, given, taker, op->name));
    if (options->epsilon == 0) options->epsilon = op == &cm_op_rms_norm ? FLT_EPSILON : 1e-5;
    if (options->momentum == 0) options->momentum = 0.1;
    if (!(options->epsilon > 0))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: epsilon is %g, and must be positive", op->name,
                        options->epsilon);
    if (!(options->momentum > 0 && options->momentum <= 1))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the momentum is %g, and must be within 0 and 1",
                        op->name, options->momentum);
    return cm_check_rank(options->shape.rank, op->name);
}

static cm_status check_channels(const cm_tensor *x, const cm_op *op) {
    CM_TRY(cm_check_tensor(x, op->name));
    if (x->type.shape.rank >= 2) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "%s of %s: it needs a batch axis and a channel axis", op->name,
                    cm_type_text(&x->type).chars);
}

static cm_tensor *each_channel(cm_tensor *given, const cm_tensor *x, double otherwise) {
    return given ? given : cm_full(x->type.dtype, CM_SHAPE(x->type.shape.dims[1]), otherwise);
}

static cm_tensor *moved_toward(cm_tensor *running, cm_tensor *latest, double momentum) {
    cm_tensor *kept = cm_mul(cm_cast(running, cm_dtype_of(latest)), cm_scalar(1 - momentum));
    return cm_cast(cm_add(kept, cm_mul(latest, cm_scalar(momentum))), cm_dtype_of(running));
}

/* The running variance is the unbiased one. */
static cm_status update_statistics(cm_tensor *const running[2], cm_tensor *mean,
                                   cm_tensor *variance, cm_dim count, double momentum) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    cm_dim others = cm_dim_max(cm_dim_sub(count, cm_fixed(1)), cm_fixed(1));
    cm_tensor *unbiased = cm_div(cm_mul(variance, cm_dim_tensor(count)), cm_dim_tensor(others));
    cm_tensor *next[] = {moved_toward(running[0], mean, momentum),
                         moved_toward(running[1], unbiased, momentum)};
    cm_assign_all(running, next, 2);
    return cm_scope_leave(scope);
}

static cm_tensor *norm_by_batch(cm_tensor *x, cm_tensor *const running[2], cm_tensor *weight,
                                cm_tensor *bias, const cm_norm_options *options) {
    const cm_shape *shape = &x->type.shape;
    cm_dim count = cm_dim_mul(shape->dims[0], cm_shape_product(shape, 2, shape->rank));
    if (!count.expression && count.size < 2)
        return cm_fail(CM_ERROR_SHAPE,
                       "batch_norm of %s: training needs more than one value in each channel",
                       cm_type_text(&x->type).chars);
    cm_reduce_attributes others = {((INT64_C(1) << shape->rank) - 1) & ~INT64_C(2)};
    cm_tensor *wide = cm_cast(x, cm_dtype_promote(x->type.dtype, CM_F32));
    cm_tensor *moments = CM_APPLY(&cm_op_moments, &others, wide);
    cm_tensor *mean = cm_at(moments, 0), *variance = cm_at(moments, 1);
    cm_tensor *y = cm_normalize(&cm_op_batch_norm, (cm_norm_attributes){options->epsilon},
                                CM_TENSORS(x, weight, bias, mean, variance));
    if (cm_status_of(y) || (!running[0] && !running[1])) return y;
    CM_REQUIRE(update_statistics(running, mean, variance, count, options->momentum));
    return y;
}

cm_tensor *cm_batch_norm_with(cm_tensor *x, cm_tensor *mean, cm_tensor *variance, cm_tensor *weight,
                              cm_tensor *bias, const cm_norm_options *given) {
    const cm_op *op = &cm_op_batch_norm;
    cm_norm_options options;
    CM_REQUIRE(check_channels(x, op) || read_options(&options, given, op));
    weight = each_channel(weight, x, 1);
    bias = each_channel(bias, x, 0);
    if (options.training)
        return norm_by_batch(x, (cm_tensor *const[]){mean, variance}, weight, bias, &options);
    CM_REQUIRE(cm_check_tensor(mean, op->name) || cm_check_tensor(variance, op->name));
    return cm_normalize(op, (cm_norm_attributes){options.epsilon},
                        CM_TENSORS(x, weight, bias, mean, variance));
}

cm_tensor *cm_group_norm_with(cm_tensor *x, int64_t groups, cm_tensor *weight, cm_tensor *bias,
                              const cm_norm_options *given) {
    const cm_op *op = &cm_op_group_norm;
    cm_norm_options options;
    CM_REQUIRE(check_channels(x, op) || read_options(&options, given, op));
    cm_norm_attributes norm = {options.epsilon, .groups = groups};
    /* Every opset has an operator for this one. */
    if (x->type.shape.rank > 2 && cm_dim_is(x->type.shape.dims[1], groups))
        op = &cm_op_instance_norm;
    return cm_normalize(op, norm,
                        CM_TENSORS(x, each_channel(weight, x, 1), each_channel(bias, x, 0)));
}

static cm_tensor *norm_of_last_axes(const cm_op *op, cm_tensor *x, cm_tensor *weight,
                                    cm_tensor *bias, const cm_norm_options *given) {
    cm_norm_options options;
    CM_REQUIRE(cm_check_tensor(x, op->name) || (weight && cm_check_tensor(weight, op->name)) ||
               read_options(&options, given, op));
    const cm_shape *wanted = options.shape.rank ? &options.shape
                             : weight           ? &weight->type.shape
                                                : NULL;
    int axis = x->type.shape.rank - (wanted ? CM_MAX(wanted->rank, 1) : 1);
    cm_shape last = cm_shape_splice(x->type.shape, 0, CM_MAX(axis, 0), CM_SCALAR_SHAPE);
    if (axis < 0 || (wanted && cm_shape_differs(&last, wanted)))
        return cm_fail(CM_ERROR_SHAPE, "%s of %s: it must end in %s", op->name,
                       cm_type_text(&x->type).chars,
                       wanted && wanted->rank ? cm_shape_text(wanted).chars : "an axis");
    return cm_normalize(op, (cm_norm_attributes){options.epsilon, axis},
                        CM_TENSORS(x, weight ? weight : cm_full(x->type.dtype, last, 1), bias));
}

cm_tensor *cm_layer_norm_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                              const cm_norm_options *options) {
    return norm_of_last_axes(&cm_op_layer_norm, x, weight, bias, options);
}

cm_tensor *cm_rms_norm_with(cm_tensor *x, cm_tensor *weight, const cm_norm_options *options) {
    return norm_of_last_axes(&cm_op_rms_norm, x, weight, NULL, options);
}
