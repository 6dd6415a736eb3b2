/* The matchers pass NULL along, so that a pattern reads as one expression. */
#include "runtime/patterns.h"

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/window.h"
#include "trace/provider.h"

#include <cameo/ops.h>

#include <math.h>

enum { MOST_FOLDED_PADDING = 1024 };

#define FUNCTION(name) (&cm_elementwise_ops[CM_##name].op)

/* The request that made `x`, if it is of this op. */
static const cm_request *made_by(const cm_tensor *x, const cm_op *op) {
    return x && x->trace && x->node && x->node->request.op == op ? &x->node->request : NULL;
}

static cm_tensor *input(const cm_request *request, int index) {
    return request ? request->inputs[index] : NULL;
}

/* The value of a constant with one element, or NaN. */
static double number(const cm_tensor *x) {
    if (!x || x->trace || x->storage->device || cm_layout_count(&x->layout) != 1) return NAN;
    return cm_element_load(x->type.dtype, cm_elements(x));
}

/* Likewise for an operand that adds no axes to the other. */
static double factor(const cm_request *request, int index) {
    if (!request || cm_rank(input(request, index)) > cm_rank(input(request, !index))) return NAN;
    return number(input(request, index));
}

static cm_tensor *apply_if_taken(const cm_request *request, cm_device *device) {
    for (int i = 0; i < request->input_count; i++) CM_REQUIRE(cm_status_of(request->inputs[i]));
    if (!cm_has_kernel(device, request)) return NULL;
    return cm_apply(request->op, request->attributes, request->inputs, request->input_count);
}

/* ---- Single ops ---- */

static cm_tensor *as_view(const cm_request *request) {
    int axis = (int)((const cm_axis_attributes *)request->attributes)->axis;
    cm_tensor *x = request->inputs[0], *index = request->inputs[1];
    cm_dim size = x->type.shape.dims[axis];
    double place = number(index);
    if (size.expression || !(place >= -(double)size.size && place < (double)size.size)) return NULL;
    return cm_reshape(cm_select(x, axis, (int64_t)place),
                      cm_shape_splice(x->type.shape, axis, 1, index->type.shape));
}

/* A convolution pads with zeros itself. */
static cm_tensor *without_pad(const cm_request *request) {
    const cm_request *pad = made_by(input(request, 0), &cm_op_pad);
    if (number(input(pad, 0)) != 0 || !cm_attributes_are_fixed(pad->op, pad->attributes))
        return NULL;
    const cm_pad_attributes *counts = pad->attributes;
    cm_window window = *(const cm_window *)request->attributes;
    for (int axis = 0; axis < counts->before.rank; axis++) {
        int64_t before = counts->before.dims[axis].size, after = counts->after.dims[axis].size;
        if (CM_MAX(before, after) > (axis < 2 ? 0 : MOST_FOLDED_PADDING)) return NULL;
        if (axis < 2) continue;
        window.before[axis - 2] += before;
        window.after[axis - 2] += after;
    }
    cm_tensor *inputs[] = {input(pad, 1), input(request, 1),
                           input(request, request->input_count - 1)};
    return cm_apply(request->op, &window, inputs, request->input_count);
}

cm_tensor *cm_simplify(const cm_request *request) {
    if (request->op == &cm_op_conv) return without_pad(request);
    if (request->op == &cm_op_index_select) return as_view(request);
    if (request->op != FUNCTION(POW)) return NULL;
    cm_tensor *x = request->inputs[0];
    if (factor(request, 1) == 2) return cm_mul(x, x);
    return factor(request, 1) == 3 && x->type.dtype == CM_F32 ? cm_mul(cm_mul(x, x), x) : NULL;
}

/* ---- Norms ---- */

/* What `x` is the mean of, over the axes from `*axis` on, which it keeps. */
static cm_tensor *averaged(const cm_tensor *x, int64_t *axis) {
    const cm_request *mean = made_by(x, &cm_op_mean);
    const cm_reduce_attributes *reduce = mean ? mean->attributes : NULL;
    if (!reduce || !reduce->keep_dims || !reduce->axes ||
        input(mean, 0)->type.dtype != x->type.dtype)
        return NULL;
    *axis = __builtin_ctzll((uint64_t)reduce->axes);
    return reduce->axes + (1 << *axis) == 1 << x->type.shape.rank ? input(mean, 0) : NULL;
}

/* The x of which `y` is the square. That of a half may have been taken in F32. */
static cm_tensor *squared(const cm_tensor *y) {
    const cm_request *narrowing = made_by(y, &cm_op_cast);
    const cm_request *product = made_by(narrowing ? input(narrowing, 0) : y, FUNCTION(MUL));
    cm_tensor *x = input(product, 0) == input(product, 1) ? input(product, 0) : NULL;
    if (!narrowing || !x) return x;
    return x->type.dtype == CM_F32 ? input(made_by(x, &cm_op_cast), 0) : NULL;
}

/* The x of which `root` is sqrt(mean(x * x) + epsilon). */
static cm_tensor *measured_by(const cm_tensor *root, cm_norm_attributes *norm) {
    const cm_request *sum = made_by(input(made_by(root, FUNCTION(SQRT)), 0), FUNCTION(ADD));
    norm->epsilon = factor(sum, 1);
    return norm->epsilon >= 0 ? squared(averaged(input(sum, 0), &norm->axis)) : NULL;
}

/* The x that this divides by its root mean square, or multiplies by the inverse of that. */
static cm_tensor *normalized_by(const cm_request *request, cm_norm_attributes *norm) {
    cm_tensor *root = input(request, 1);
    if (request->op == FUNCTION(MUL)) {
        const cm_request *quotient = made_by(root, FUNCTION(DIV));
        root = factor(quotient, 0) == 1 ? input(quotient, 1)
                                        : input(made_by(root, FUNCTION(RECIPROCAL)), 0);
    }
    return measured_by(root, norm) == input(request, 0) ? input(request, 0) : NULL;
}

/* y * weight, where y is normalized, and perhaps centred first. */
static cm_tensor *as_norm(cm_tensor *y, cm_tensor *weight, cm_device *device) {
    const cm_request *last = made_by(y, FUNCTION(DIV));
    if (!last) last = made_by(y, FUNCTION(MUL));
    cm_norm_attributes norm = {0};
    cm_tensor *x = last ? normalized_by(last, &norm) : NULL;
    if (!x) return NULL;
    cm_shape normalized = cm_shape_splice(x->type.shape, 0, (int)norm.axis, CM_SCALAR_SHAPE);
    if (!cm_shape_same(&weight->type.shape, &normalized)) return NULL;
    const cm_request *centring = made_by(x, FUNCTION(SUB));
    int64_t axis = -1;
    bool centres =
        centring && averaged(input(centring, 1), &axis) == input(centring, 0) && axis == norm.axis;
    cm_tensor *inputs[] = {centres ? input(centring, 0) : x, weight};
    return apply_if_taken(
        &(cm_request){centres ? &cm_op_layer_norm : &cm_op_rms_norm, &norm, inputs, 2}, device);
}

static cm_tensor *with_bias(cm_tensor *y, cm_tensor *bias, cm_device *device) {
    const cm_request *norm = made_by(y, &cm_op_layer_norm);
    if (!norm || norm->input_count != 2 || input(norm, 0)->type.dtype != bias->type.dtype ||
        !cm_shape_same(&bias->type.shape, &input(norm, 1)->type.shape))
        return NULL;
    cm_tensor *inputs[] = {input(norm, 0), input(norm, 1), bias};
    return apply_if_taken(&(cm_request){norm->op, norm->attributes, inputs, 3}, device);
}

/* ---- Attention ---- */

/* `x` without the constant factors that it was last given, which go into `*scale`. */
static cm_tensor *unscaled(cm_tensor *x, double *scale) {
    const cm_request *product = made_by(x, FUNCTION(MUL)), *quotient = made_by(x, FUNCTION(DIV));
    int constant = product && isnan(factor(product, 1)) ? 0 : 1;
    double by = product ? factor(product, constant) : 1 / factor(quotient, 1);
    if (!isnormal(by)) return x;
    *scale *= by;
    return unscaled(input(product ? product : quotient, !constant), scale);
}

/* The scores that `weights` is the softmax of, along the last axis. An exporter may have zeroed its
 * NaNs, for the rows that see nothing. */
static cm_tensor *scores_of(cm_tensor *weights) {
    const cm_request *guard = made_by(weights, FUNCTION(WHERE));
    if (guard && number(input(guard, 1)) == 0 &&
        cm_rank(input(guard, 1)) <= cm_rank(input(guard, 2)) &&
        input(made_by(input(guard, 0), FUNCTION(IS_NAN)), 0) == input(guard, 2))
        weights = input(guard, 2);
    const cm_request *softmax = made_by(weights, &cm_op_softmax);
    if (!softmax || input(softmax, 0)->type.dtype != weights->type.dtype) return NULL;
    int64_t axis = ((const cm_softmax_attributes *)softmax->attributes)->axis;
    return axis == cm_rank(weights) - 1 ? input(softmax, 0) : NULL;
}

/* With four axes, and the batch and heads that everything broadcasts to in the result. */
static cm_tensor *as_heads(cm_tensor *x, cm_shape result, cm_dim length) {
    result.dims[result.rank - 2] = length;
    result.dims[result.rank - 1] = cm_dim_of(x, -1);
    x = cm_expand(x, result);
    return result.rank == 3 ? cm_unsqueeze(x, 0) : x;
}

/* softmax(query key^T * scale + mask) value */
static cm_tensor *as_attention(const cm_request *request, cm_device *device) {
    cm_tensor *scores = scores_of(input(request, 0)), *value = input(request, 1), *mask = NULL;
    if (!scores) return NULL;
    cm_attention_attributes attention = {.scale = 1};
    const cm_request *sum = made_by(scores, FUNCTION(ADD));
    if (sum) mask = input(sum, 1);
    const cm_request *product =
        made_by(unscaled(sum ? input(sum, 0) : scores, &attention.scale), &cm_op_matmul);
    if (!product) return NULL;
    cm_tensor *query = unscaled(input(product, 0), &attention.scale);
    cm_tensor *key = cm_transpose(unscaled(input(product, 1), &attention.scale), -1, -2);
    cm_type result;
    CM_REQUIRE(cm_status_of(key) || cm_infer_request(request, &result));
    int rank = result.shape.rank;
    if (rank < 3 || rank > 4 || cm_dim_is(result.shape.dims[rank - 3], 0) || attention.scale < 0 ||
        !isnormal((float)attention.scale) ||
        cm_dim_differs(cm_dim_of(key, -2), cm_dim_of(value, -2)))
        return NULL;

    cm_tensor *inputs[] = {as_heads(query, result.shape, result.shape.dims[rank - 2]),
                           as_heads(key, result.shape, cm_dim_of(key, -2)),
                           as_heads(value, result.shape, cm_dim_of(value, -2)), mask};
    cm_tensor *y =
        apply_if_taken(&(cm_request){&cm_op_attention, &attention, inputs, mask ? 4 : 3}, device);
    return y ? cm_reshape(y, result.shape) : NULL;
}

cm_tensor *cm_recognize(const cm_request *request, cm_device *device) {
    cm_tensor *const *x = request->inputs;
    if (request->op == &cm_op_matmul) return as_attention(request, device);
    if (request->op == FUNCTION(ADD)) return with_bias(x[0], x[1], device);
    if (request->op != FUNCTION(MUL)) return NULL;
    cm_tensor *norm = as_norm(x[0], x[1], device);
    return norm ? norm : as_norm(x[1], x[0], device);
}
