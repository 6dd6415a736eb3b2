#include "ops/attention.h"

#include "ops/view.h"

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

static const char *infer_attention(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *const *inputs = signature->inputs;
    const cm_shape *q = &inputs[0]->shape, *k = &inputs[1]->shape, *v = &inputs[2]->shape;
    cm_dim past = ((const cm_attention_attributes *)signature->attributes)->past;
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
static cm_tensor *product_by_head(cm_tensor *rows, cm_tensor *shared) {
    CM_REQUIRE(cm_pass(rows) || cm_pass(shared));
    const cm_dim *sizes = rows->type.shape.dims, *other = shared->type.shape.dims;
    cm_dim length = cm_dim_mul(cm_dim_div(sizes[HEADS], other[HEADS]), sizes[LENGTH]);
    cm_shape grouped = CM_SHAPE(other[BATCH], other[HEADS], length, other[LENGTH]);
    return cm_reshape(cm_matmul(cm_reshape(rows, grouped), shared),
                      CM_SHAPE(sizes[BATCH], sizes[HEADS], sizes[LENGTH], other[WIDTH]));
}

static cm_tensor *scaled(cm_tensor *query, double scale) {
    if (scale != 0) return cm_mul(query, cm_scalar(scale));
    return cm_div(query,
                  cm_sqrt(cm_cast(cm_dim_tensor(cm_dim_of(query, WIDTH)), query->type.dtype)));
}

static cm_tensor *attend(const cm_request *request, double dropout) {
    const cm_attention_attributes *attention = request->attributes;
    cm_tensor *const *x = request->inputs, *zero = cm_scalar(0);
    cm_tensor *scores = product_by_head(scaled(x[0], attention->scale), cm_transpose(x[1], 2, 3));
    cm_tensor *bias = cm_attention_bias(request), *blind = NULL;
    /* The softmax of a row that sees nothing is NaN. Such a row sees everything, and is dropped. */
    if (request->input_count > 3) {
        cm_tensor *best =
            cm_rank(bias) ? cm_max(bias, .axes = CM_AXES(-1), .keep_dims = true) : bias;
        blind = cm_equal(best, cm_scalar(-INFINITY));
        bias = cm_where(blind, zero, bias);
    }
    if (bias) scores = cm_reshape(cm_add(scores, bias), cm_shape_of(scores));
    cm_tensor *y = product_by_head(cm_dropout(cm_softmax(scores, -1), dropout), x[2]);
    return blind ? cm_reshape(cm_where(blind, zero, y), cm_shape_of(y)) : y;
}

static cm_tensor *attention_body(const cm_request *request) {
    return attend(request, 0);
}

const cm_op cm_op_attention = {
    .name = "attention",
    CM_ATTRIBUTES(cm_attention_attributes, CM_FIELD(cm_attention_attributes, FLOAT, scale),
                  CM_FIELD(cm_attention_attributes, INTEGER, causal),
                  CM_FIELD(cm_attention_attributes, DIM, past)),
    .infer = infer_attention,
    .body = attention_body,
};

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
    CM_READ_OPTIONS(cm_attention_options, options, given);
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
    CM_READ_OPTIONS(cm_rotary_options, options, given);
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
