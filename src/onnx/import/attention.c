/* Attention and rotary positions. Both take (batch, heads, length, width), or else
 * (batch, length, heads * width) and the number of heads. */
#include "ops/attention.h"
#include "onnx/import/operators.h"
#include "ops/view.h"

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
    if (!mask || !mask->type.shape.rank) return mask;
    cm_dim missing = cm_dim_sub(keys, cm_dim_of(mask, -1));
    if (cm_dim_is(missing, 0)) return mask;
    return cm_pad(mask, CM_SHAPE(0), CM_SHAPE(missing),
                  mask->type.dtype == CM_BOOL ? 0 : -INFINITY);
}

static cm_tensor *attention(const cm_onnx_node *node, cm_tensor *const x[]) {
    const char *refused = cm_float_attribute(node, "softcap", 0) != 0 ? "softcap"
                          : cm_wants_output(node, 3)                  ? "qk_matmul_output"
                          : x[6]                                      ? "nonpad_kv_seqlen"
                          : cm_float_attribute(node, "scale", 1) == 0 ? "a scale of zero"
                                                                      : NULL;
    if (refused) return cm_fail(CM_ERROR_UNSUPPORTED, "%s is not supported", refused);
    cm_tensor *query = by_head(node, "q_num_heads", x[0]);
    cm_tensor *key = after(x[4], by_head(node, "kv_num_heads", x[1]));
    cm_tensor *value = after(x[5], by_head(node, "kv_num_heads", x[2]));
    cm_tensor *y =
        cm_attention(query, key, cm_cast(value, x[0]->type.dtype),
                     .mask = node->opset < 24 ? x[3] : as_long_as(x[3], cm_dim_of(key, 2)),
                     .causal = cm_integer_attribute(node, "is_causal", 0),
                     .past = x[4] ? cm_dim_of(x[4], 2) : cm_fixed(0),
                     .scale = cm_float_attribute(node, "scale", 0));
    return cm_tuple(laid_out_as(y, x[0]), key, value);
}

/* With positions, the cosines and sines are tables to look them up in. */
static cm_tensor *angles_for(cm_tensor *values, cm_tensor *positions, cm_tensor *x) {
    if (positions) values = cm_index_select(values, 0, positions);
    cm_dim pairs = cm_dim_div(cm_dim_of(x, 3), cm_fixed(2));
    return cm_expand(cm_slice(values, -1, 0, pairs),
                     CM_SHAPE(cm_dim_of(x, 0), cm_dim_of(x, 2), pairs));
}

static cm_tensor *rotary(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t width = cm_integer_attribute(node, "rotary_embedding_dim", 0);
    if (width < 0) return cm_fail(CM_ERROR_SHAPE, "'rotary_embedding_dim' is negative");
    cm_rotary_attributes attributes = {cm_integer_attribute(node, "interleaved", 0) != 0};
    cm_tensor *heads = by_head(node, "num_heads", x[0]);
    cm_tensor *turning = width ? cm_slice(heads, 3, 0, width) : heads;
    cm_tensor *y = CM_APPLY(&cm_op_rotary, &attributes, turning, angles_for(x[1], x[3], turning),
                            angles_for(x[2], x[3], turning));
    if (!cm_dim_same(cm_dim_of(turning, 3), cm_dim_of(heads, 3)))
        y = cm_concat(CM_TENSORS(y, cm_slice(heads, 3, width, CM_END)), 3);
    return laid_out_as(y, x[0]);
}

/* The softmax is never less precise than F32. */
#define ATTENTION                                                                     \
    "is_causal:i q_num_heads:i kv_num_heads:i scale:f softcap:f softmax_precision:i " \
    "qk_matmul_output_mode:i"

const cm_operator cm_attention_operators[] = {
    {"Attention", 23, 23, "TTTstt", ATTENTION, attention},
    {"Attention", 24, 0, "TTTsttt", ATTENTION, attention},
    {"RotaryEmbedding", 23, 0, "TSSt", "interleaved:i num_heads:i rotary_embedding_dim:i", rotary},
    {0},
};
