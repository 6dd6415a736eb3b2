#include "ops/attention.h"

#include "base/options.h"
#include "ops/softmax.h"
#include "ops/view.h"
#include "trace/provider.h"

#include <cameo/functional.h>

#include <math.h>

enum { BATCH, HEADS, LENGTH, WIDTH };

static const char *check_floats(const cm_signature *signature, int count) {
    for (int i = 0; i < count; i++)
        if (signature->inputs[i]->dtype != signature->inputs[0]->dtype ||
            !cm_dtype_is_float(signature->inputs[i]->dtype))
            return "it needs floats of one type";
    return NULL;
}

/* ---- Attention ---- */

static cm_shape scores_shape(const cm_shape *query, const cm_shape *key) {
    return cm_shape_splice(*query, WIDTH, 1, CM_SHAPE(key->dims[LENGTH]));
}

static cm_type with_heads_last(cm_type type) {
    const cm_dim *dims = type.shape.dims;
    return (cm_type){type.dtype, CM_SHAPE(dims[BATCH], dims[LENGTH], dims[HEADS], dims[WIDTH])};
}

static const char *infer_attention(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *const *inputs = signature->inputs;
    const cm_shape *q = &inputs[0]->shape, *k = &inputs[1]->shape, *v = &inputs[2]->shape;
    const cm_attention_attributes *attention = signature->attributes;
    cm_dim past = attention->past;
    if (q->rank != 4 || k->rank != 4 || v->rank != 4)
        return "each needs the axes (batch, heads, length, width)";
    for (int axis = BATCH; axis < WIDTH; axis++)
        if (cm_dim_differs(k->dims[axis], v->dims[axis])) return "each key needs one value";
    if (cm_dim_differs(q->dims[BATCH], k->dims[BATCH])) return "the batches differ";
    if (cm_dim_differs(q->dims[WIDTH], k->dims[WIDTH])) return "queries and keys differ in width";
    cm_dim heads = q->dims[HEADS], key_heads = k->dims[HEADS];
    if (!key_heads.expression &&
        (key_heads.size < 1 || (!heads.expression && heads.size % key_heads.size)))
        return "the heads must be a multiple of the key heads";
    if (!past.expression && past.size < 0) return "the past must not be negative";
    if (signature->input_count > 3) {
        cm_shape scores = scores_shape(q, k), joint = scores;
        if (inputs[3]->dtype != CM_BOOL && inputs[3]->dtype != inputs[0]->dtype)
            return "the mask must be BOOL or floats";
        if (!cm_shape_broadcast(&joint, &inputs[3]->shape) || cm_shape_differs(&joint, &scores))
            return cm_problem("the mask must broadcast to %s", cm_shape_text(&scores).chars);
    }
    outputs[0] =
        (cm_type){inputs[0]->dtype, cm_shape_splice(*q, WIDTH, 1, CM_SHAPE(v->dims[WIDTH]))};
    if (attention->heads_last) outputs[0] = with_heads_last(outputs[0]);
    return check_floats(signature, 3);
}

static const char *infer_gradient(const cm_signature *signature, cm_type outputs[]) {
    cm_signature forward = {&cm_op_attention, signature->attributes, signature->inputs + 2,
                            signature->input_count - 2};
    const char *problem = infer_attention(&forward, outputs);
    if (problem) return problem;
    for (int i = 0; i < 3; i++) outputs[i] = with_heads_last(*forward.inputs[i]);
    return check_floats(signature, 3);
}

cm_tensor *cm_attention_bias(const cm_request *request) {
    const cm_attention_attributes *attention = request->attributes;
    cm_tensor *query = request->inputs[0];
    cm_tensor *bias = request->input_count > 3 ? request->inputs[3] : NULL;
    cm_tensor *zero = cm_constant(query->type.dtype, 0);
    cm_tensor *hidden = cm_constant(query->type.dtype, -INFINITY);
    if (bias && bias->type.dtype == CM_BOOL) bias = cm_where(bias, zero, hidden);
    if (!attention->causal) return bias;
    cm_device *device = cm_device_of(query);
    cm_tensor *keys = cm_to(cm_arange(cm_dim_of(request->inputs[1], LENGTH)), device);
    cm_tensor *last = cm_to(cm_arange(cm_dim_of(query, LENGTH)), device);
    if (!cm_dim_is(attention->past, 0)) last = cm_add(last, cm_dim_tensor(attention->past));
    return cm_where(cm_less_equal(keys, cm_unsqueeze(last, 1)), bias ? bias : zero, hidden);
}

/* The rows of the heads that share a key head go together, so that it is never copied. */
static cm_tensor *by_key_head(cm_tensor *rows, cm_tensor *shared, cm_dim width) {
    CM_REQUIRE(cm_pass(rows) || cm_pass(shared));
    const cm_dim *sizes = rows->type.shape.dims, *other = shared->type.shape.dims;
    cm_dim length = cm_dim_mul(cm_dim_div(sizes[HEADS], other[HEADS]), sizes[LENGTH]);
    return cm_reshape(rows, CM_SHAPE(other[BATCH], other[HEADS], length, width));
}

static cm_tensor *product_by_head(cm_tensor *rows, cm_tensor *shared) {
    CM_REQUIRE(cm_pass(rows) || cm_pass(shared));
    const cm_dim *sizes = rows->type.shape.dims, *other = shared->type.shape.dims;
    return cm_reshape(cm_matmul(by_key_head(rows, shared, other[LENGTH]), shared),
                      CM_SHAPE(sizes[BATCH], sizes[HEADS], sizes[LENGTH], other[WIDTH]));
}

static cm_tensor *scaled(cm_tensor *query, double scale) {
    if (scale != 0) return cm_mul(query, cm_scalar(scale));
    return cm_div(query,
                  cm_sqrt(cm_cast(cm_dim_tensor(cm_dim_of(query, WIDTH)), query->type.dtype)));
}

/* The softmax of a row that sees nothing is NaN. Such a row sees everything, and must be dropped:
 * `*blind` marks those, or is NULL. */
static cm_tensor *weights_of(const cm_request *request, cm_tensor **blind) {
    const cm_attention_attributes *attention = request->attributes;
    cm_tensor *const *x = request->inputs;
    cm_tensor *scores = product_by_head(scaled(x[0], attention->scale), cm_transpose(x[1], 2, 3));
    cm_tensor *bias = cm_attention_bias(request);
    *blind = NULL;
    if (request->input_count > 3) {
        cm_tensor *best =
            cm_rank(bias) ? cm_max(bias, .axes = CM_AXES(-1), .keep_dims = true) : bias;
        *blind = cm_equal(best, cm_scalar(-INFINITY));
        bias = cm_where(*blind, cm_scalar(0), bias);
    }
    if (bias) scores = cm_reshape(cm_add(scores, bias), cm_shape_of(scores));
    return cm_softmax(scores, -1);
}

static cm_tensor *unless_blind(cm_tensor *blind, cm_tensor *rows) {
    return blind ? cm_reshape(cm_where(blind, cm_scalar(0), rows), cm_shape_of(rows)) : rows;
}

static cm_tensor *attend(const cm_request *request, double dropout) {
    cm_tensor *blind, *weights = cm_dropout(weights_of(request, &blind), dropout);
    return unless_blind(blind, product_by_head(weights, request->inputs[2]));
}

static cm_tensor *attention_body(const cm_request *request) {
    cm_tensor *y = attend(request, 0);
    bool heads_last = ((const cm_attention_attributes *)request->attributes)->heads_last;
    return heads_last ? cm_transpose(y, HEADS, LENGTH) : y;
}

/* For each key of `like`, the sum of `rows` over the queries, each times its factor for that key.
 */
static cm_tensor *sums_by_key(cm_tensor *factors, cm_tensor *rows, cm_tensor *like) {
    const cm_dim *sizes = like->type.shape.dims;
    return cm_matmul(cm_transpose(by_key_head(factors, like, sizes[LENGTH]), 2, 3),
                     by_key_head(rows, like, sizes[WIDTH]));
}

static cm_tensor *gradient_body(const cm_request *request) {
    cm_request forward = {&cm_op_attention, request->attributes, request->inputs + 2,
                          request->input_count - 2};
    double scale = ((const cm_attention_attributes *)request->attributes)->scale;
    cm_tensor *const *x = forward.inputs, *blind, *weights = weights_of(&forward, &blind);
    cm_tensor *g = unless_blind(blind, request->inputs[1]);
    cm_tensor *of_scores = CM_APPLY(&cm_op_softmax_gradient, &(cm_softmax_attributes){3}, weights,
                                    product_by_head(g, cm_transpose(x[2], 2, 3)));
    cm_tensor *results[] = {scaled(product_by_head(of_scores, x[1]), scale),
                            sums_by_key(of_scores, scaled(x[0], scale), x[1]),
                            sums_by_key(weights, g, x[2]), NULL};
    for (int i = 0; i < 3; i++)
        results[i] = cm_transpose(cm_reshape(results[i], x[i]->type.shape), HEADS, LENGTH);
    return cm_tuple_list(results);
}

static void attention_gradient(const cm_pullback *pullback) {
    if (pullback->input_count > 3 && pullback->needs[3]) {
        cm_differentiate_body(pullback);
        return;
    }
    cm_tensor *inputs[6] = {pullback->outputs[0], pullback->upstream[0]};
    for (int i = 0; i < pullback->input_count; i++) inputs[2 + i] = pullback->inputs[i];
    cm_tensor *all = cm_apply(&cm_op_attention_gradient, pullback->attributes, inputs,
                              2 + pullback->input_count);
    for (int i = 0; i < 3; i++) pullback->results[i] = cm_transpose(cm_at(all, i), HEADS, LENGTH);
}

/* A kernel can write the heads side by side, so that merging them is a view. */
static cm_tensor *fuse_attention(const cm_request *request, cm_device *device) {
    cm_attention_attributes attention = *(const cm_attention_attributes *)request->attributes;
    if (attention.heads_last || !device || cm_is_plugin(device) || !cm_has_kernel(device, request))
        return NULL;
    attention.heads_last = true;
    return cm_transpose(cm_apply(request->op, &attention, request->inputs, request->input_count),
                        HEADS, LENGTH);
}

#define ATTENTION(its_name, ...)                                                                \
    {                                                                                           \
        .name = its_name,                                                                       \
        CM_ATTRIBUTES(cm_attention_attributes, CM_FIELD(cm_attention_attributes, FLOAT, scale), \
                      CM_FIELD(cm_attention_attributes, INTEGER, causal),                       \
                      CM_FIELD(cm_attention_attributes, DIM, past),                             \
                      CM_FIELD(cm_attention_attributes, INTEGER, heads_last)),                  \
        .family = CM_FAMILY_ATTENTION, .strided = true, __VA_ARGS__                             \
    }

const cm_op cm_op_attention =
    ATTENTION("attention", .infer = infer_attention, .body = attention_body, .fuse = fuse_attention,
              .gradient = attention_gradient);
const cm_op cm_op_attention_gradient = ATTENTION("attention_gradient", .extra_outputs = 2,
                                                 .infer = infer_gradient, .body = gradient_body);

/* A body must give the same result twice, so dropout cannot be the op's. */
static cm_tensor *attend_with_dropout(const cm_request *request, double dropout) {
    cm_type result;
    CM_REQUIRE(cm_infer_request(request, &result));
    cm_tensor *wide[4] = {NULL};
    for (int i = 0; i < request->input_count; i++) {
        cm_dtype dtype = request->inputs[i]->type.dtype;
        wide[i] = cm_cast(request->inputs[i], cm_dtype_is_half(dtype) ? CM_F32 : dtype);
        CM_REQUIRE(cm_status_of(wide[i]));
    }
    cm_request widened = {request->op, request->attributes, wide, request->input_count};
    return cm_cast(attend(&widened, dropout), result.dtype);
}

cm_tensor *cm_attention_with(cm_tensor *query, cm_tensor *key, cm_tensor *value,
                             const cm_attention_options *given) {
    CM_READ_OPTIONS(cm_attention_options, options, given, cm_failure());
    cm_tensor *inputs[] = {query, key, value, options.mask};
    int count = options.mask ? 4 : 3;
    for (int i = 0; i < count; i++) CM_REQUIRE(cm_check_tensor(inputs[i], "cm_attention"));
    if (options.mask && cm_dtype_is_float(options.mask->type.dtype)) {
        inputs[3] = cm_cast(options.mask, query->type.dtype);
        CM_REQUIRE(cm_status_of(inputs[3]));
    }
    cm_attention_attributes attention = {options.scale, options.causal,
                                         options.causal ? options.past : cm_fixed(0)};
    if (options.dropout == 0) return cm_apply(&cm_op_attention, &attention, inputs, count);
    return attend_with_dropout(&(cm_request){&cm_op_attention, &attention, inputs, count},
                               options.dropout);
}

/* ---- Rotary positions ---- */

static cm_shape angles_shape(const cm_shape *x) {
    return CM_SHAPE(x->dims[BATCH], x->dims[LENGTH], cm_dim_div(x->dims[WIDTH], cm_fixed(2)));
}

static const char *infer_rotary(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *x = &signature->inputs[0]->shape;
    if (x->rank != 4) return "it needs the axes (batch, heads, length, width)";
    if (!x->dims[WIDTH].expression && x->dims[WIDTH].size % 2) return "the width must be even";
    cm_shape angles = angles_shape(x);
    for (int i = 1; i < signature->input_count; i++)
        if (cm_shape_differs(&signature->inputs[i]->shape, &angles))
            return cm_problem("the cosines and sines must be %s", cm_shape_text(&angles).chars);
    outputs[0] = *signature->inputs[0];
    return check_floats(signature, 3);
}

static cm_tensor *rotary_body(const cm_request *request) {
    bool interleaved = ((const cm_rotary_attributes *)request->attributes)->interleaved;
    cm_tensor *const *x = request->inputs;
    cm_dim pairs = angles_shape(&x[0]->type.shape).dims[2], one = cm_fixed(1);
    int axis = interleaved ? 4 : 3;
    cm_tensor *split =
        cm_reshape_axes(x[0], WIDTH, 1, interleaved ? CM_SHAPE(pairs, 2) : CM_SHAPE(2, pairs));
    cm_tensor *a = cm_narrow(split, axis, cm_fixed(0), one), *b = cm_narrow(split, axis, one, one);
    cm_shape across_heads = cm_shape_of(a);
    across_heads.dims[HEADS] = one;
    cm_tensor *cosine = cm_reshape(x[1], across_heads), *sine = cm_reshape(x[2], across_heads);
    cm_tensor *turned = cm_concat(CM_TENSORS(cm_sub(cm_mul(a, cosine), cm_mul(b, sine)),
                                             cm_add(cm_mul(a, sine), cm_mul(b, cosine))),
                                  axis);
    return cm_reshape(turned, x[0]->type.shape);
}

const cm_op cm_op_rotary = {
    .name = "rotary",
    CM_ATTRIBUTES(cm_rotary_attributes, CM_FIELD(cm_rotary_attributes, INTEGER, interleaved)),
    .infer = infer_rotary,
    .body = rotary_body,
};

static cm_tensor *frequencies(cm_dtype dtype, int64_t pairs, double base) {
    cm_tensor *rates = cm_tensor_blank(&(cm_type){dtype, CM_SHAPE(pairs)}, "cm_rotary");
    CM_REQUIRE(cm_status_of(rates));
    char *element = cm_elements(rates);
    for (int64_t i = 0; i < pairs; i++, element += cm_dtype_size(dtype))
        cm_element_store(dtype, element, pow(base, -(double)i / (double)pairs));
    return rates;
}

cm_tensor *cm_rotary_with(cm_tensor *x, cm_tensor *positions, const cm_rotary_options *given) {
    CM_READ_OPTIONS(cm_rotary_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_tensor(x, "cm_rotary") || cm_check_tensor(positions, "cm_rotary"));
    double base = options.base == 0 ? 10000 : options.base;
    if (!(base > 0))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_rotary: the base %g is not positive", base);
    const cm_shape *shape = &x->type.shape, *places = &positions->type.shape;
    if (shape->rank != 4 || shape->dims[WIDTH].expression || places->rank < 1 || places->rank > 2 ||
        cm_dim_differs(places->dims[places->rank - 1], shape->dims[LENGTH]))
        return cm_fail(CM_ERROR_SHAPE,
                       "rotary of %s and %s: it needs (batch, heads, length, a fixed width), and "
                       "positions (length) or (batch, length)",
                       cm_type_text(&x->type).chars, cm_type_text(&positions->type).chars);
    cm_dtype dtype = x->type.dtype, wide = cm_dtype_promote(dtype, CM_F32);
    cm_tensor *rates = frequencies(wide, shape->dims[WIDTH].size / 2, base);
    cm_device *device = cm_device_of(x);
    cm_tensor *angles =
        cm_mul(cm_unsqueeze(cm_cast(cm_to(positions, device), wide), -1), cm_to(rates, device));
    cm_tensor *cosines = cm_expand(cm_cast(cm_cos(angles), dtype), angles_shape(shape));
    cm_tensor *sines = cm_expand(cm_cast(cm_sin(angles), dtype), angles_shape(shape));
    return CM_APPLY(&cm_op_rotary, &(cm_rotary_attributes){options.interleaved}, x, cosines, sines);
}
