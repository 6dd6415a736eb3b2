#include "runtime/patterns.h"

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/view.h"
#include "runtime/matching.h"
#include "trace/provider.h"

#include <cameo/ops.h>

static cm_tensor *apply_if_taken(const cm_request *request, cm_device *device) {
    for (int i = 0; i < request->input_count; i++) CM_REQUIRE(cm_status_of(request->inputs[i]));
    if (device && !cm_has_kernel(device, request)) return NULL;
    return cm_apply(request->op, request->attributes, request->inputs, request->input_count);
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

/* The x of which `y` is the square, as a power or a product. That of a half may have been taken in
 * F32. */
static cm_tensor *squared(const cm_tensor *y) {
    const cm_request *power = made_by(y, FUNCTION(POW));
    if (factor(power, 1) == 2) return input(power, 0);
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

static cm_tensor *mean_of_group(cm_tensor *x) {
    return cm_mean(x, .axes = CM_AXES(2), .keep_dims = true);
}

/* (batch, groups, 1 or each), or without the batch, as (batch, channels, 1, ...). */
static cm_tensor *by_plane(cm_tensor *values, cm_shape grouped, cm_shape planes) {
    return cm_reshape(cm_expand(values, grouped), planes);
}

/* A group's moments follow from its channels', so the image is read as it lies, with its channels
 * first or last, and the rest is a chain. PyTorch writes a group norm as an instance norm of the
 * image reshaped to (batch, groups, the rest). */
static cm_tensor *by_moments(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    cm_tensor *given = request->inputs[0], *x = given;
    cm_dim groups = request->op == &cm_op_group_norm ? cm_fixed(norm->groups) : cm_dim_of(x, 1);
    if (x->type.dtype != CM_F32 || cm_rank(x) < 3 || groups.expression || !groups.size) return NULL;
    cm_tensor *image =
        request->op == &cm_op_instance_norm ? input(made_by(x, &cm_op_reshape), 0) : NULL;
    if (image && cm_rank(image) >= 3 && cm_dim_same(cm_dim_of(image, 0), cm_dim_of(x, 0)) &&
        !cm_dim_of(image, 1).expression && cm_dim_of(image, 1).size % groups.size == 0)
        x = image;
    cm_reduce_attributes spatial = {(INT64_C(1) << cm_rank(x)) - 4, true};
    cm_tensor *moments = CM_APPLY(&cm_op_moments, &spatial, x);
    CM_REQUIRE(cm_pass(moments));
    cm_shape planes = cm_shape_of(cm_at(moments, 0));
    cm_shape grouped = CM_SHAPE(planes.dims[0], groups, cm_dim_div(planes.dims[1], groups));
    cm_tensor *means = cm_reshape(cm_at(moments, 0), grouped), *mean = mean_of_group(means);
    cm_tensor *variance = mean_of_group(
        cm_add(cm_reshape(cm_at(moments, 1), grouped), cm_square(cm_sub(means, mean))));
    cm_shape weights = CM_SHAPE(groups, cm_dim_div(cm_dim_of(given, 1), groups));
    cm_tensor *scale = cm_div(cm_reshape(request->inputs[1], weights),
                              cm_sqrt(cm_add(variance, cm_scalar(norm->epsilon))));
    cm_tensor *y =
        cm_mul(cm_sub(x, by_plane(mean, grouped, planes)), by_plane(scale, grouped, planes));
    return cm_reshape(cm_add(y, by_plane(cm_reshape(request->inputs[2], weights), grouped, planes)),
                      given->type.shape);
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

static cm_tensor *transposed(cm_tensor *x) {
    cm_tensor *y = cm_transpose(x, -1, -2);
    const cm_request *swap = cm_status_of(y) ? NULL : made_by(y, &cm_op_permute);
    cm_tensor *merged = swap ? cm_merge_permutations(swap) : NULL;
    return merged ? merged : y;
}

/* `x` (batch, heads, length, width) with one of each head, if it was made by repeating them. */
static cm_tensor *unrepeated(const cm_tensor *x) {
    cm_tensor *repeated = input(made_by(x, &cm_op_reshape), 0);
    cm_tensor *shared = input(made_by(repeated, &cm_op_expand), 0);
    if (!shared || cm_rank(x) != 4 || cm_rank(repeated) != 5 || cm_rank(shared) != 5) return NULL;
    cm_shape apart = repeated->type.shape, merged = x->type.shape;
    /* Exporters take the batch or the length from elsewhere, but each follows from the other. */
    if (!cm_dim_is(cm_dim_of(shared, 2), 1) || !cm_dim_same(merged.dims[3], apart.dims[4]) ||
        !cm_dim_same(merged.dims[1], cm_dim_mul(apart.dims[1], apart.dims[2])) ||
        !(cm_dim_same(merged.dims[0], apart.dims[0]) || cm_dim_same(merged.dims[2], apart.dims[3])))
        return NULL;
    apart.dims[2] = cm_fixed(1);
    merged.dims[1] = apart.dims[1];
    return cm_reshape(cm_expand(shared, apart), merged);
}

/* Heads that share a key head need no copy of it. */
static void share_heads(cm_tensor **key, cm_tensor **value, cm_shape *result) {
    cm_tensor *keys = unrepeated(*key), *values = unrepeated(*value);
    if (!keys || !values || !cm_dim_same(cm_dim_of(keys, 1), cm_dim_of(values, 1)) ||
        !cm_dim_same(cm_dim_of(*key, 1), result->dims[1]))
        return;
    *key = keys;
    *value = values;
    result->dims[1] = cm_dim_of(keys, 1);
}

/* With four axes, and the batch and heads that everything broadcasts to in the result. */
static cm_tensor *as_heads(cm_tensor *x, cm_shape result, cm_dim length) {
    result.dims[result.rank - 2] = length;
    result.dims[result.rank - 1] = cm_dim_of(x, -1);
    x = cm_expand(x, result);
    return result.rank == 3 ? cm_unsqueeze(x, 0) : x;
}

/* The product of the queries and keys in `scores`, which may have been scaled and masked. */
static const cm_request *unmasked(cm_tensor *scores, double *scale, cm_tensor **mask) {
    const cm_request *sum = made_by(scores, FUNCTION(ADD));
    for (int i = 0; i < (sum ? 2 : 1); i++) {
        *scale = 1;
        *mask = input(sum, !i);
        const cm_request *product =
            made_by(unscaled(sum ? input(sum, i) : scores, scale), &cm_op_matmul);
        if (product) return product;
    }
    /* masked_fill(scores, hidden, -inf), or where(seen, scores, -inf) */
    const cm_request *choice = made_by(scores, FUNCTION(WHERE));
    int filled = number(input(choice, 1)) == -INFINITY ? 1 : 2;
    if (number(input(choice, filled)) != -INFINITY ||
        cm_rank(input(choice, filled)) > cm_rank(input(choice, 3 - filled)))
        return NULL;
    *scale = 1;
    *mask = filled == 1 ? cm_logical_not(input(choice, 0)) : input(choice, 0);
    return made_by(unscaled(input(choice, 3 - filled), scale), &cm_op_matmul);
}

/* softmax(query key^T * scale + mask) value */
static cm_tensor *as_attention(const cm_request *request, cm_device *device) {
    cm_tensor *scores = scores_of(input(request, 0)), *value = input(request, 1), *mask = NULL;
    if (!scores) return NULL;
    cm_attention_attributes attention = {.scale = 1};
    const cm_request *product = unmasked(scores, &attention.scale, &mask);
    if (!product) return NULL;
    cm_tensor *query = unscaled(input(product, 0), &attention.scale);
    cm_tensor *key = transposed(unscaled(input(product, 1), &attention.scale));
    cm_type result;
    CM_REQUIRE(cm_status_of(key) || cm_infer_request(request, &result));
    int rank = result.shape.rank;
    if (rank < 3 || rank > 4 || cm_dim_is(result.shape.dims[rank - 3], 0) || attention.scale < 0 ||
        !isnormal((float)attention.scale))
        return NULL;

    /* A mask can broadcast the scores of one query, or of one key. */
    cm_shape shared = result.shape;
    share_heads(&key, &value, &shared);
    cm_tensor *inputs[] = {as_heads(query, result.shape, result.shape.dims[rank - 2]),
                           as_heads(key, shared, cm_dim_of(scores, -1)),
                           as_heads(value, shared, cm_dim_of(value, -2)), mask};
    cm_tensor *y =
        apply_if_taken(&(cm_request){&cm_op_attention, &attention, inputs, mask ? 4 : 3}, device);
    return y ? cm_reshape(y, result.shape) : NULL;
}

/* ---- GELU ---- */

static bool is_near(double value, double wanted) {
    return fabs(value - wanted) <= 1e-6 * wanted;
}

/* A product, however it was grouped: a number, times a power of x, times at most one other factor.
 */
struct term {
    double number;
    int power, others;
    cm_tensor *other;
};

static void gather_factors(struct term *term, cm_tensor *y, const cm_tensor *x, int depth);

static void gather_operands(struct term *term, const cm_request *product, const cm_tensor *x,
                            int depth) {
    for (int i = 0; i < 2; i++) {
        if (isnan(factor(product, i)))
            gather_factors(term, input(product, i), x, depth - 1);
        else
            term->number *= factor(product, i);
    }
}

static void gather_factors(struct term *term, cm_tensor *y, const cm_tensor *x, int depth) {
    const cm_request *product = made_by(y, FUNCTION(MUL)), *quotient = made_by(y, FUNCTION(DIV)),
                     *power = made_by(y, FUNCTION(POW));
    if (y == x) {
        term->power++;
    } else if (input(power, 0) == x && (factor(power, 1) == 2 || factor(power, 1) == 3)) {
        term->power += (int)factor(power, 1);
    } else if (depth && product) {
        gather_operands(term, product, x, depth);
    } else if (depth && isnormal(factor(quotient, 1))) {
        term->number /= factor(quotient, 1);
        gather_factors(term, input(quotient, 0), x, depth - 1);
    } else {
        term->others++;
        term->other = y;
    }
}

enum { DEEPEST_FACTOR = 3 };

static struct term term_of(cm_tensor *y, const cm_tensor *x) {
    struct term term = {1};
    gather_factors(&term, y, x, DEEPEST_FACTOR);
    return term;
}

static bool is_term(struct term term, double number, int power, int others) {
    return is_near(term.number, number) && term.power == power && term.others == others;
}

/* The y of which `sum` is 1 + y. */
static cm_tensor *less_one(const cm_tensor *sum) {
    const cm_request *request = made_by(sum, FUNCTION(ADD));
    return factor(request, 0) == 1   ? input(request, 1)
           : factor(request, 1) == 1 ? input(request, 0)
                                     : NULL;
}

/* sqrt(2 / pi) (x + 0.044715 x^3), perhaps with an x outside the sum. */
static bool is_bent(cm_tensor *y, const cm_tensor *x) {
    struct term outer = term_of(y, x);
    if (is_term(outer, CM_ROOT_TWO_OVER_PI, 1, 1))
        return less_one(outer.other) &&
               is_term(term_of(less_one(outer.other), x), CM_GELU_BEND, 2, 0);
    const cm_request *sum =
        is_term(outer, CM_ROOT_TWO_OVER_PI, 0, 1) ? made_by(outer.other, FUNCTION(ADD)) : NULL;
    int own = input(sum, 1) == x;
    return input(sum, own) == x && is_term(term_of(input(sum, !own), x), CM_GELU_BEND, 3, 0);
}

/* 0.5 x (1 + erf(x / sqrt(2))), or the same with tanh, of this x or of a factor of it. */
static cm_tensor *as_gelu_of(const cm_request *request, cm_tensor *x, int depth) {
    struct term whole = {1};
    gather_operands(&whole, request, x, DEEPEST_FACTOR);
    cm_tensor *step = is_term(whole, 0.5, 1, 1) ? less_one(whole.other) : NULL;
    cm_tensor *of_erf = input(made_by(step, FUNCTION(ERF)), 0),
              *of_tanh = input(made_by(step, FUNCTION(TANH)), 0);
    if (of_erf ? is_term(term_of(of_erf, x), CM_ROOT_HALF, 1, 0) : of_tanh && is_bent(of_tanh, x))
        return cm_activate(of_erf ? CM_GELU : CM_GELU_TANH, x, 0, 0);
    const cm_request *product = depth ? made_by(x, FUNCTION(MUL)) : NULL;
    cm_tensor *found = NULL;
    for (int i = 0; product && !found && i < 2; i++)
        found = as_gelu_of(request, input(product, i), depth - 1);
    return found;
}

cm_tensor *cm_recognize(const cm_request *request, cm_device *device) {
    cm_tensor *const *x = request->inputs;
    if (request->op == &cm_op_matmul) return as_attention(request, device);
    if (request->op == &cm_op_group_norm || request->op == &cm_op_instance_norm)
        return device == cm_cpu() ? by_moments(request) : NULL;
    if (request->op == FUNCTION(ADD)) return with_bias(x[0], x[1], device);
    if (request->op != FUNCTION(MUL)) return NULL;
    cm_tensor *found = NULL;
    for (int i = 0; !found && i < 2; i++) found = as_norm(x[i], x[!i], device);
    for (int i = 0; !found && i < 2; i++) found = as_gelu_of(request, x[i], 1);
    return found;
}
