/* ONNX Runtime's attention operators. They take (batch, length, heads * width), and keep their
 * caches as (batch, heads, length, width). */
#include "ops/attention.h"

#include "onnx/import/common.h"
#include "onnx/import/program.h"
#include "ops/view.h"

#include <math.h>

enum { BATCH, HEADS, LENGTH, WIDTH };

static cm_tensor *by_head(cm_tensor *x, cm_dim heads) {
    CM_REQUIRE_TENSOR(x);
    if (x->type.shape.rank != 3 || (!heads.expression && heads.size < 1))
        return cm_fail(CM_ERROR_SHAPE,
                       "it needs (batch, length, heads * width) and some heads, not %s",
                       cm_type_text(&x->type).chars);
    cm_dim width = cm_dim_div(x->type.shape.dims[2], heads);
    return cm_transpose(cm_reshape_axes(x, 2, 1, CM_SHAPE(heads, width)), 1, 2);
}

static cm_tensor *joined(cm_tensor *heads) {
    return cm_flatten(cm_transpose(heads, 1, 2), 2);
}

static cm_dim heads_of(const cm_onnx_node *node, const char *attribute) {
    return cm_fixed(cm_integer_attribute(node, attribute, 0));
}

static cm_tensor *count_beside(cm_tensor *x, cm_dim count) {
    return cm_to(cm_arange(count), cm_device_of(x));
}

/* Cuts the last axis into parts of three widths, which must fill it. */
static void split_three(cm_tensor *x, cm_shape widths, cm_tensor *parts[3]) {
    cm_tensor *tuple = cm_split_sizes(x, widths, -1);
    for (int i = 0; i < 3; i++) parts[i] = cm_at(tuple, i);
}

struct option {
    const char *name;
    bool is_used;
};

/* The list ends in a NULL name. */
static cm_status refuse(const struct option options[]) {
    for (; options->name; options++)
        if (options->is_used)
            return cm_raise(CM_ERROR_UNSUPPORTED, "%s is not supported", options->name);
    return CM_OK;
}

#define REFUSE(...) CM_REQUIRE(refuse((const struct option[]){__VA_ARGS__, {0}}))
#define SET(name) \
    { name, cm_integer_attribute(node, name, 0) != 0 }

/* ---- Rotary positions ---- */

/* Turns the first `width` of each head. `positions` are (batch or 1, length). */
static cm_tensor *rotated(cm_tensor *x, cm_tensor *positions, cm_tensor *const tables[2],
                          cm_dim width, bool interleaved) {
    cm_dim none = cm_fixed(0), pairs = cm_dim_div(width, cm_fixed(2));
    cm_tensor *angles[2];
    positions = cm_shaped(positions, CM_SHAPE(cm_dim_of(positions, 0), cm_dim_of(x, LENGTH)),
                          "position_ids");
    for (int i = 0; i < 2; i++)
        angles[i] = cm_expand(cm_narrow(cm_embedding(positions, tables[i]), 2, none, pairs),
                              CM_SHAPE(cm_dim_of(x, BATCH), cm_dim_of(x, LENGTH), pairs));
    cm_tensor *y = CM_APPLY(&cm_op_rotary, &(cm_rotary_attributes){interleaved},
                            cm_narrow(x, WIDTH, none, width), angles[0], angles[1]);
    cm_dim rest = cm_dim_sub(cm_dim_of(x, WIDTH), width);
    return cm_dim_is(rest, 0) ? y
                              : cm_concat(CM_TENSORS(y, cm_narrow(x, WIDTH, width, rest)), WIDTH);
}

static cm_dim width_of_table(cm_tensor *table) {
    return cm_dim_mul(cm_dim_of(table, -1), cm_fixed(2));
}

static cm_tensor *rotary(const cm_onnx_node *node, cm_tensor *const x[]) {
    REFUSE(SET("is_packed_batching"), {"a scale", cm_float_attribute(node, "scale", 1) != 1});
    cm_dim heads = heads_of(node, "num_heads"), width = heads_of(node, "rotary_embedding_dim");
    bool is_split = cm_rank(x[0]) == 4, is_whole = !width.size;
    if (is_whole) width = width_of_table(x[2]);
    if (!heads.size && is_whole) heads = cm_dim_div(cm_dim_of(x[0], -1), width);
    cm_tensor *y = is_split ? x[0] : by_head(x[0], heads), *positions = x[1];
    /* A lone position is the first. */
    if (cm_rank(positions) < 2)
        positions =
            cm_add(cm_reshape(positions, CM_SHAPE(1, 1)), count_beside(x[0], cm_dim_of(y, LENGTH)));
    y = rotated(y, positions, x + 2, width, cm_integer_attribute(node, "interleaved", 0));
    return is_split ? y : joined(y);
}

/* ---- Attention and MultiHeadAttention ---- */

/* Whether each key is seen, to broadcast against the scores. A vector has each row's end, and then
 * perhaps each row's start. */
static cm_tensor *keys_seen(cm_tensor *mask, cm_dim batch, cm_dim keys) {
    int rank = cm_rank(mask);
    REFUSE({"a mask of four axes", rank > 3});
    if (rank > 1) {
        cm_tensor *seen = cm_unsqueeze(cm_greater(mask, cm_scalar(0)), 1);
        return rank == 2 ? cm_unsqueeze(seen, 1) : seen;
    }
    cm_dim rows = cm_dim_div(cm_dim_of(mask, 0), cm_dim_max(batch, cm_fixed(1)));
    cm_tensor *bounds = cm_pad(cm_reshape(mask, CM_SHAPE(rows, batch)), CM_SHAPE(0, 0),
                               CM_SHAPE(cm_dim_sub(cm_fixed(2), rows), 0), 0);
    bounds = cm_reshape(bounds, CM_SHAPE(2, batch, 1, 1, 1));
    cm_tensor *places = count_beside(mask, keys);
    return cm_logical_and(cm_less(places, cm_select(bounds, 0, 0)),
                          cm_greater_equal(places, cm_select(bounds, 0, 1)));
}

struct attention {
    cm_tensor *query, *key, *value; /* by head */
    cm_tensor *past_key, *past_value, *mask, *bias;
};

/* A tuple of the result, and the keys and values with their past. */
static cm_tensor *attend(const cm_onnx_node *node, struct attention a) {
    if (!a.past_key != !a.past_value)
        return cm_fail(CM_ERROR_FORMAT, "past keys and past values go together");
    if (a.past_key) {
        a.key = cm_concat(CM_TENSORS(a.past_key, a.key), LENGTH);
        a.value = cm_concat(CM_TENSORS(a.past_value, a.value), LENGTH);
    }
    CM_REQUIRE(cm_scope_status());
    if (a.mask) {
        cm_tensor *seen = keys_seen(a.mask, cm_dim_of(a.query, BATCH), cm_dim_of(a.key, LENGTH));
        cm_tensor *filter = cm_where(
            seen, cm_scalar(0), cm_scalar(cm_float_attribute(node, "mask_filter_value", -10000)));
        a.bias = a.bias ? cm_add(a.bias, filter) : filter;
    }
    cm_tensor *y = cm_attention(a.query, a.key, a.value, .mask = a.bias,
                                .causal = cm_integer_attribute(node, "unidirectional", 0),
                                .past = a.past_key ? cm_dim_of(a.past_key, LENGTH) : cm_fixed(0),
                                .scale = cm_float_attribute(node, "scale", 0));
    return cm_tuple(joined(y), a.key, a.value);
}

/* With its own projection. Its past and its present stack the keys on the values. */
static cm_tensor *self_attention(const cm_onnx_node *node, cm_tensor *const x[]) {
    enum { INPUT, WEIGHT, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    REFUSE(SET("do_rotary"), SET("past_present_share_buffer"),
           {"past_sequence_length", x[PAST_LENGTH]});
    cm_shape widths;
    CM_REQUIRE(cm_read_shape(node, "qkv_hidden_sizes", NULL, &widths));
    cm_dim heads = heads_of(node, "num_heads"),
           third = cm_dim_div(cm_dim_of(x[WEIGHT], -1), cm_fixed(3));
    if (widths.rank && widths.rank != 3)
        return cm_fail(CM_ERROR_FORMAT, "'qkv_hidden_sizes' needs 3 numbers");
    cm_tensor *projected = cm_matmul(x[INPUT], x[WEIGHT]), *parts[3];
    split_three(x[BIAS] ? cm_add(projected, x[BIAS]) : projected,
                widths.rank ? widths : CM_SHAPE(third, third, third), parts);
    cm_tensor *result = attend(
        node,
        (struct attention){by_head(parts[0], heads), by_head(parts[1], heads),
                           by_head(parts[2], heads), x[PAST] ? cm_select(x[PAST], 0, 0) : NULL,
                           x[PAST] ? cm_select(x[PAST], 0, 1) : NULL, x[MASK], x[SCORE_BIAS]});
    if (!cm_wants_output(node, 1)) return result;
    return cm_tuple(cm_at(result, 0), cm_stack(CM_TENSORS(cm_at(result, 1), cm_at(result, 2)), 0));
}

/* Keys and values that are already by head come from a cache, and have had their bias. */
static cm_tensor *multi_head_attention(const cm_onnx_node *node, cm_tensor *const x[]) {
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
    REFUSE({"packed keys and values", !x[KEY] || !x[VALUE]},
           {"past_sequence_length", x[PAST_LENGTH]}, {"cache_indirection", x[BEAMS]},
           {"the output qk", cm_wants_output(node, 3)});
    cm_dim heads = heads_of(node, "num_heads"), width = cm_dim_of(x[QUERY], -1);
    cm_tensor *biases[3] = {NULL}, *parts[3];
    if (x[BIAS])
        split_three(
            x[BIAS],
            CM_SHAPE(width, width, cm_dim_sub(cm_dim_of(x[BIAS], 0), cm_dim_add(width, width))),
            biases);
    for (int i = QUERY; i <= VALUE; i++)
        parts[i] = i != QUERY && cm_rank(x[i]) == 4
                       ? x[i]
                       : by_head(biases[i] ? cm_add(x[i], biases[i]) : x[i], heads);
    return attend(node, (struct attention){parts[0], parts[1], parts[2], x[PAST_KEY], x[PAST_VALUE],
                                           x[MASK], x[SCORE_BIAS]});
}

/* ---- GroupQueryAttention ---- */

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_PLACES,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    FIRST_UNSUPPORTED
};

/* Files compute it from the mask's shape, and then it is a formula rather than a value. */
static cm_status read_total(const cm_onnx_node *node, cm_tensor *x, cm_dim *total) {
    while (x->trace && x->node && x->node->request.op == &cm_op_cast)
        x = x->node->request.inputs[0];
    cm_shape values;
    CM_TRY(cm_read_shape(node, "total_sequence_length", x, &values));
    *total = values.dims[0];
    return values.rank == 1 ? CM_OK
                            : cm_raise(CM_ERROR_SHAPE, "the total length must be one number");
}

static bool caches_only_grow(const cm_program *program) {
    while (program->outer) program = program->outer;
    return program->model->caches_only_grow;
}

/* The cache, grown to `capacity`, with `x` written at `places` (batch, length). Where those are
 * known to be its end, it is a concatenation, which a plan does in place. */
static cm_tensor *cached(const cm_onnx_node *node, cm_tensor *past, cm_tensor *x, cm_tensor *places,
                         cm_dim capacity) {
    if (past && caches_only_grow(node->program)) return cm_concat(CM_TENSORS(past, x), LENGTH);
    cm_shape shape = cm_shape_of(x);
    if (!past) past = cm_narrow(x, LENGTH, cm_fixed(0), cm_fixed(0));
    cm_tensor *grown =
        cm_pad(past, CM_SHAPE(0, 0), CM_SHAPE(cm_dim_sub(capacity, cm_dim_of(past, LENGTH)), 0), 0);
    return cm_scatter(grown, LENGTH, cm_expand(cm_unsqueeze(cm_unsqueeze(places, 1), 3), shape), x);
}

/* With capped scores, or a sink: one more score for each head, whose share is dropped. */
static cm_tensor *attend_in_steps(const cm_onnx_node *node, const struct attention *a,
                                  cm_tensor *sinks) {
    double cap = cm_float_attribute(node, "softcap", 0),
           scale = cm_float_attribute(node, "scale", 0);
    cm_dim share = cm_dim_div(cm_dim_of(a->query, HEADS), cm_dim_of(a->key, HEADS));
    cm_tensor *key = cm_repeat_interleave(cm_cast(a->key, CM_F32), share, HEADS);
    cm_tensor *value = cm_repeat_interleave(cm_cast(a->value, CM_F32), share, HEADS);
    cm_tensor *factor =
        scale != 0 ? cm_scalar(scale) : cm_rsqrt(cm_dim_tensor(cm_dim_of(key, WIDTH)));
    cm_tensor *scores =
        cm_mul(cm_matmul(cm_cast(a->query, CM_F32), cm_transpose(key, 2, 3)), factor);
    if (cap > 0) scores = cm_mul(cm_tanh(cm_div(scores, cm_scalar(cap))), cm_scalar(cap));
    scores = cm_add(scores, a->bias);
    if (sinks) {
        cm_shape column = cm_shape_of(a->query);
        column.dims[WIDTH] = cm_fixed(1);
        scores = cm_concat(
            CM_TENSORS(scores, cm_expand(cm_reshape(sinks, CM_SHAPE(-1, 1, 1)), column)), 3);
    }
    cm_tensor *weights = cm_narrow(cm_softmax(scores, 3), 3, cm_fixed(0), cm_dim_of(key, LENGTH));
    return cm_cast(cm_matmul(weights, value), cm_dtype_of(a->query));
}

/* Of queries at `places`, in rows whose last keys are at `last`: what to add to the scores. */
static cm_tensor *window_bias(const cm_onnx_node *node, cm_tensor *places, cm_tensor *last,
                              cm_dim total, cm_tensor *bias) {
    int64_t window = cm_integer_attribute(node, "local_window_size", -1);
    cm_tensor *keys = count_beside(places, total), *own = cm_unsqueeze(places, 2);
    cm_tensor *seen = cm_less_equal(keys, cm_minimum(own, cm_unsqueeze(last, 2)));
    if (window >= 0)
        seen = cm_logical_and(seen, cm_less(cm_sub(own, keys), cm_scalar((double)window)));
    return cm_where(cm_unsqueeze(seen, 1), bias ? bias : cm_scalar(0), cm_scalar(-INFINITY));
}

static cm_tensor *grouped_attention(const cm_onnx_node *node, cm_tensor *const x[]) {
    REFUSE(SET("qk_output"), {"causal = 0", !cm_integer_attribute(node, "causal", 1)},
           {"a local_window_size of 0", !cm_integer_attribute(node, "local_window_size", -1)});
    for (size_t i = FIRST_UNSUPPORTED; i < node->proto->n_input; i++)
        if (x[i]) return cm_fail(CM_ERROR_UNSUPPORTED, "input %zu is not supported", i);
    bool rotates = cm_integer_attribute(node, "do_rotary", 0);
    if (!x[KEY] != !x[VALUE] || !x[PAST_KEY] != !x[PAST_VALUE] ||
        (rotates && !(x[COSINES] && x[SINES])))
        return cm_fail(CM_ERROR_FORMAT, "keys need values, and do_rotary needs cosines and sines");
    cm_dim total, heads = heads_of(node, "num_heads"), key_heads = heads_of(node, "kv_num_heads");
    CM_REQUIRE(read_total(node, x[TOTAL], &total));

    cm_tensor *parts[] = {x[QUERY], x[KEY], x[VALUE]};
    if (!x[KEY]) {
        cm_dim width = cm_dim_div(cm_dim_of(x[QUERY], -1),
                                  cm_dim_add(heads, cm_dim_add(key_heads, key_heads)));
        cm_dim keys = cm_dim_mul(key_heads, width);
        split_three(x[QUERY], CM_SHAPE(cm_dim_mul(heads, width), keys, keys), parts);
    }
    struct attention a = {by_head(parts[0], heads), by_head(parts[1], key_heads),
                          by_head(parts[2], key_heads)};
    CM_REQUIRE(cm_scope_status());

    /* The new tokens end at each row's last place, but for a prompt that is padded on the right. */
    cm_dim length = cm_dim_of(a.query, LENGTH);
    cm_tensor *last =
        cm_reshape(cm_cast(x[LAST_PLACES], CM_I64), CM_SHAPE(cm_dim_of(a.query, BATCH), 1));
    cm_tensor *first = cm_relu(cm_sub(last, cm_dim_tensor(cm_dim_sub(length, cm_fixed(1)))));
    cm_tensor *places = cm_add(first, count_beside(last, length));
    if (rotates) {
        cm_tensor *positions = x[POSITIONS] ? x[POSITIONS] : places;
        bool interleaved = cm_integer_attribute(node, "rotary_interleaved", 0);
        a.query = rotated(a.query, positions, x + COSINES, width_of_table(x[COSINES]), interleaved);
        a.key = rotated(a.key, positions, x + COSINES, width_of_table(x[COSINES]), interleaved);
    }
    cm_dim capacity = x[PAST_KEY] ? cm_dim_max(total, cm_dim_of(x[PAST_KEY], LENGTH)) : total;
    cm_tensor *keys = cached(node, x[PAST_KEY], a.key, places, capacity),
              *values = cached(node, x[PAST_VALUE], a.value, places, capacity);
    a.key = cm_narrow(keys, LENGTH, cm_fixed(0), total);
    a.value = cm_narrow(values, LENGTH, cm_fixed(0), total);
    a.bias = window_bias(node, places, last, total, x[SCORE_BIAS]);
    CM_REQUIRE(cm_scope_status());

    cm_tensor *sinks = x[SINKS] ? x[SINKS]
                       : cm_integer_attribute(node, "smooth_softmax", 0) == 1
                           ? cm_zeros(CM_SHAPE(1))
                           : NULL;
    cm_tensor *y = sinks || cm_float_attribute(node, "softcap", 0) > 0
                       ? attend_in_steps(node, &a, sinks)
                       : cm_attention(a.query, a.key, a.value, .mask = a.bias,
                                      .scale = cm_float_attribute(node, "scale", 0));
    return cm_tuple(joined(y), keys, values);
}

#define ATTENTION "num_heads:i! scale:f mask_filter_value:f unidirectional:b "

const cm_operator cm_microsoft_attention_operators[] = {
    {"com.microsoft.RotaryEmbedding", 1, 0, "TTSS",
     "num_heads:i interleaved:b rotary_embedding_dim:i scale:f is_packed_batching:i", rotary},
    {"com.microsoft.Attention", 1, 0, "TTtttst",
     ATTENTION "qkv_hidden_sizes:I do_rotary:b rotary_embedding_dim:i past_present_share_buffer:i",
     self_attention},
    {"com.microsoft.MultiHeadAttention", 1, 0, "Tttttstttt", ATTENTION, multi_head_attention},
    {"com.microsoft.GroupQueryAttention", 1, 0, "TttttTHsststttttt",
     "num_heads:i! kv_num_heads:i! scale:f softcap:f smooth_softmax:i local_window_size:i causal:b "
     "do_rotary:b rotary_interleaved:b qk_output:i",
     grouped_attention},
    {0},
};
