/* Attention and rotary positions. Both take (batch, heads, length, width), or else
 * (batch, length, heads * width) and the number of heads. */
#include "ops/attention.h"
#include "onnx/import/common.h"

#include <math.h>

static cm_tensor *by_head(const cm_onnx_node *node, const char *attribute, cm_tensor *x) {
    int rank = x->type.shape.rank;
    int64_t heads = cm_integer_attribute(node, attribute, 0);
    if (rank == 4) return x;
    if (rank != 3 || heads < 1)
        return cm_fail(CM_ERROR_SHAPE, "it needs four axes, or three and '%s'", attribute);
    cm_dim width = cm_dim_div(x->type.shape.dims[2], cm_fixed(heads));
    return cm_transpose(cm_reshape_axes(x, 2, 1, CM_SHAPE(heads, width)), 1, 2);
}

static cm_tensor *laid_out_as(cm_tensor *y, const cm_tensor *x) {
    return x->type.shape.rank == 4 ? y : cm_flatten(cm_transpose(y, 1, 2), 2);
}

static cm_tensor *after(cm_tensor *past, cm_tensor *x) {
    return past ? cm_concat(CM_TENSORS(past, x), 2) : x;
}

/* From opset 24, a mask that is short hides the keys beyond it. */
static cm_tensor *as_long_as(cm_tensor *mask, cm_dim keys) {
    if (!cm_rank(mask)) return mask;
    cm_dim missing = cm_dim_max(cm_dim_sub(keys, cm_dim_of(mask, -1)), cm_fixed(0));
    if (cm_dim_is(missing, 0)) return mask;
    return cm_pad(mask, CM_SHAPE(0), CM_SHAPE(missing),
                  cm_dtype_of(mask) == CM_BOOL ? 0 : -INFINITY);
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRODUCTS, MASKED, CAPPED, WEIGHTS, STAGES };

/* A mask, which may be NULL, that also hides what is not `seen`. */
static cm_tensor *narrowed(cm_tensor *mask, cm_tensor *seen) {
    if (!mask) return seen;
    if (cm_dtype_of(mask) == CM_BOOL) return cm_logical_and(mask, seen);
    return cm_where(seen, mask, cm_scalar(-INFINITY));
}

static cm_tensor *whole_mask(const cm_onnx_node *node, cm_tensor *const x[], cm_dim keys,
                             cm_dtype dtype) {
    cm_tensor *mask = x[MASK];
    if (mask && mask->type.dtype != CM_BOOL) mask = cm_cast(mask, dtype);
    if (mask && node->opset >= 24) mask = as_long_as(mask, keys);
    if (!x[KEY_COUNTS]) return mask;
    cm_dim batch = cm_dim_of(x[QUERY], 0);
    cm_tensor *counts = cm_shaped(x[KEY_COUNTS], CM_SHAPE(batch), "nonpad_kv_seqlen");
    counts = cm_reshape(counts, CM_SHAPE(batch, 1, 1, 1));
    /* The queries are then the last of the keys that count, as the opset's errata have it. */
    if (cm_integer_attribute(node, "is_causal", 0)) {
        cm_tensor *places = cm_count_along(cm_dim_of(x[QUERY], -2), 2, 4, x[QUERY]);
        counts = cm_sub(counts, cm_flip(places, CM_AXES(0)));
    }
    return narrowed(mask, cm_less(cm_count_along(keys, 3, 4, x[QUERY]), counts));
}

/* Of (batch, heads, ...) and (batch, key heads, ...). */
static cm_tensor *product_by_head(cm_tensor *rows, cm_tensor *shared) {
    cm_dim heads = cm_dim_of(shared, 1), each = cm_dim_div(cm_dim_of(rows, 1), heads);
    cm_tensor *y =
        cm_matmul(cm_reshape_axes(rows, 1, 1, CM_SHAPE(heads, each)), cm_unsqueeze(shared, 2));
    return cm_reshape_axes(y, 1, 2, CM_SHAPE(cm_dim_of(rows, 1)));
}

/* With every score in memory, for what the op cannot do. `x` is the query, key, value and mask. The
 * cap follows the mask, but what is hidden stays so; and a query that sees nothing gives zeros. */
static cm_tensor *attend_in_stages(const cm_onnx_node *node, cm_tensor *const x[], bool causal,
                                   cm_dim past, cm_tensor *stages[]) {
    cm_dtype dtype = cm_dtype_of(x[QUERY]);
    cm_tensor *zero = cm_scalar(0), *never = cm_scalar(-INFINITY), *mask = x[MASK];
    cm_tensor *scale = cm_attribute(node, "scale")
                           ? cm_scalar(cm_float_attribute(node, "scale", 0))
                           : cm_rsqrt(cm_cast(cm_dim_tensor(cm_dim_of(x[QUERY], 3)), dtype));
    /* The products would broadcast what does not fit. */
    cm_shape sizes = CM_SHAPE(cm_dim_of(x[QUERY], 0), cm_dim_of(x[KEY], 1), cm_dim_of(x[KEY], 2),
                              cm_dim_of(x[QUERY], 3));
    cm_tensor *key = cm_shaped(x[KEY], sizes, "K");
    sizes.dims[3] = cm_dim_of(x[VALUE], 3);
    cm_tensor *value = cm_shaped(x[VALUE], sizes, "V");
    cm_tensor *scores = product_by_head(cm_mul(x[QUERY], scale), cm_transpose(key, 2, 3));
    cm_shape shape = cm_shape_of(stages[PRODUCTS] = scores);
    if (causal) {
        cm_tensor *last = cm_add(cm_count_along(shape.dims[2], 2, 4, scores), cm_dim_tensor(past));
        mask = narrowed(mask, cm_less_equal(cm_count_along(shape.dims[3], 3, 4, scores), last));
    }
    if (mask) mask = cm_expand(mask, shape);
    if (mask)
        scores =
            cm_dtype_of(mask) == CM_BOOL ? cm_where(mask, scores, never) : cm_add(scores, mask);
    cm_tensor *hidden = cm_equal(stages[MASKED] = scores, never);
    double cap = cm_float_attribute(node, "softcap", 0);
    if (cap > 0)
        scores = cm_where(hidden, never,
                          cm_mul(cm_tanh(cm_div(scores, cm_scalar(cap))), cm_scalar(cap)));
    stages[CAPPED] = scores;
    cm_tensor *blind = cm_all(hidden, .axes = CM_AXES(3), .keep_dims = true);
    stages[WEIGHTS] = cm_where(blind, zero, cm_softmax(cm_where(blind, zero, scores), 3));
    return product_by_head(stages[WEIGHTS], value);
}

static cm_status check_operands(cm_tensor *const x[]) {
    const cm_type *query = &x[QUERY]->type, *key = &x[KEY]->type, *value = &x[VALUE]->type;
    if (key->shape.rank != query->shape.rank || value->shape.rank != query->shape.rank)
        return cm_raise(CM_ERROR_SHAPE, "Q, K and V must have the same number of axes");
    if (key->dtype != query->dtype || !cm_dtype_is_float(query->dtype) ||
        !cm_dtype_is_float(value->dtype))
        return cm_raise(CM_ERROR_SHAPE, "Q, K and V must be floats, the first two of one type");
    if (!x[PAST_KEY] != !x[PAST_VALUE])
        return cm_raise(CM_ERROR_FORMAT, "past_key and past_value go together");
    if (x[PAST_KEY] && x[KEY_COUNTS])
        return cm_raise(CM_ERROR_FORMAT, "nonpad_kv_seqlen does not go with past_key");
    if (x[PAST_KEY] && cm_dim_differs(cm_dim_of(x[PAST_KEY], -2), cm_dim_of(x[PAST_VALUE], -2)))
        return cm_raise(CM_ERROR_SHAPE, "past_key and past_value must be of one length");
    return cm_scope_status();
}

/* The softmax is never less precise than F32. */
static cm_tensor *attention(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t stage = cm_integer_attribute(node, "qk_matmul_output_mode", PRODUCTS);
    if (stage < 0 || stage >= STAGES)
        return cm_fail(CM_ERROR_FORMAT, "'qk_matmul_output_mode' must be from 0 to 3");
    CM_REQUIRE(check_operands(x));
    bool in_stages = cm_float_attribute(node, "softcap", 0) > 0 || cm_wants_output(node, 3) ||
                     cm_float_attribute(node, "scale", 1) == 0;
    cm_dtype dtype = x[QUERY]->type.dtype, wide = in_stages ? cm_working_float(dtype) : dtype;
    if (cm_integer_attribute(node, "softmax_precision", 0) == CM_F64) wide = CM_F64;
    cm_tensor *key = after(x[PAST_KEY], by_head(node, "kv_num_heads", x[KEY]));
    cm_tensor *value = after(x[PAST_VALUE], by_head(node, "kv_num_heads", x[VALUE]));
    cm_tensor *in[] = {cm_cast(by_head(node, "q_num_heads", x[QUERY]), wide), cm_cast(key, wide),
                       cm_cast(value, wide), whole_mask(node, x, cm_dim_of(key, 2), wide)};
    bool causal = cm_integer_attribute(node, "is_causal", 0) && !x[KEY_COUNTS];
    cm_dim past = x[PAST_KEY] ? cm_dim_of(x[PAST_KEY], 2) : cm_fixed(0);
    CM_REQUIRE(cm_scope_status());
    cm_tensor *stages[STAGES] = {NULL};
    cm_tensor *y =
        in_stages ? attend_in_stages(node, in, causal, past, stages)
                  : cm_attention(in[QUERY], in[KEY], in[VALUE], .mask = in[MASK], .causal = causal,
                                 .past = past, .scale = cm_float_attribute(node, "scale", 0));
    return cm_tuple(laid_out_as(cm_cast(y, dtype), x[QUERY]), key, value,
                    in_stages ? cm_cast(stages[stage], dtype) : NULL);
}

/* With positions, the cosines and sines are tables to look them up in. They may be for the whole of
 * each head though only a part turns, and one row may serve the whole batch. */
static cm_tensor *angles_for(cm_tensor *values, cm_tensor *positions, cm_tensor *heads,
                             cm_dim width) {
    cm_dim pairs = cm_dim_div(width, cm_fixed(2)), given = cm_dim_of(values, -1);
    if (cm_rank(values) != (positions ? 2 : 3) || (positions && cm_rank(positions) != 2))
        return cm_fail(CM_ERROR_SHAPE,
                       "its cosines and sines need three axes, or two with positions of two");
    if (positions) values = cm_index_select(values, 0, positions);
    if (!cm_dim_same(width, cm_dim_of(heads, 3)) &&
        !cm_dim_differs(given, cm_dim_div(cm_dim_of(heads, 3), cm_fixed(2))))
        values = cm_slice(values, -1, 0, pairs);
    cm_shape shape = CM_SHAPE(cm_dim_of(values, 0), cm_dim_of(heads, 2), pairs);
    values = cm_shaped(values, shape, "cos_cache or sin_cache");
    shape.dims[0] = cm_dim_of(heads, 0);
    return cm_expand(values, shape);
}

static cm_tensor *rotary(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t width = cm_integer_attribute(node, "rotary_embedding_dim", 0);
    if (width < 0) return cm_fail(CM_ERROR_SHAPE, "'rotary_embedding_dim' is negative");
    cm_rotary_attributes attributes = {cm_integer_attribute(node, "interleaved", 0) != 0};
    cm_tensor *heads = by_head(node, "num_heads", x[0]);
    cm_tensor *turning = width ? cm_narrow(heads, 3, cm_fixed(0), cm_fixed(width)) : heads;
    cm_dim turned = cm_dim_of(turning, 3);
    CM_REQUIRE(cm_scope_status());
    cm_tensor *cosines = angles_for(x[1], x[3], heads, turned);
    cm_tensor *y = CM_APPLY(&cm_op_rotary, &attributes, turning, cosines,
                            angles_for(x[2], x[3], heads, turned));
    if (!cm_dim_same(cm_dim_of(turning, 3), cm_dim_of(heads, 3)))
        y = cm_concat(CM_TENSORS(y, cm_slice(heads, 3, width, CM_END)), 3);
    return laid_out_as(y, x[0]);
}

#define ATTENTION                                                                     \
    "is_causal:b q_num_heads:i kv_num_heads:i scale:f softcap:f softmax_precision:i " \
    "qk_matmul_output_mode:i"

const cm_operator cm_attention_operators[] = {
    {"Attention", 23, 23, "TTTstt", ATTENTION, attention},
    {"Attention", 24, 0, "TTTsttt", ATTENTION, attention},
    {"RotaryEmbedding", 23, 0, "TSSt", "interleaved:b num_heads:i rotary_embedding_dim:i", rotary},
    {0},
};
