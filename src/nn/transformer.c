/* Multi-head attention, and the block around it. */
#include "base/options.h"
#include "nn/layers.h"
#include "nn/module.h"
#include "ops/view.h"

#include <cameo/nn.h>

#include <math.h>

enum { MOST_INPUTS = 4 };

struct settings {
    int64_t width, heads, kv_heads, head_width;
    cm_transformer_options options;
};

enum { ATTENTION = 1, BLOCK = 2 };

static cm_status settle(struct settings *settings, const char *type, int64_t width, int heads,
                        const cm_transformer_options *given, unsigned taker) {
#define RULE(field, takers) CM_OPTION_RULE(cm_transformer_options, field, takers)
    static const cm_option_rule rules[] = {
        RULE(cross, ATTENTION),
        RULE(norm_first, BLOCK),
        RULE(rms_norm, BLOCK),
        RULE(epsilon, BLOCK),
        RULE(activation, BLOCK),
        RULE(gated, BLOCK),
        {0},
    };
    CM_TRY_OPTIONS(cm_transformer_options, options, given);
    CM_TRY(cm_check_taken(rules, &options, taker, type));
    int kv_heads = options.kv_heads ? options.kv_heads : heads;
    if (width < 1 || width > INT32_MAX || heads < 1 || width % heads)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: a width of %lld does not make %d heads", type,
                        (long long)width, heads);
    if (kv_heads < 1 || heads % kv_heads)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: %d heads cannot share %d key heads", type, heads,
                        kv_heads);
    if (options.rotary && width / heads % 2)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: rotary positions need heads of an even width",
                        type);
    if (!(options.dropout >= 0 && options.dropout <= 1))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: %g is not a probability", type, options.dropout);
    *settings = (struct settings){width, heads, kv_heads, width / heads, options};
    return CM_OK;
}

static double dropout_of(cm_module *self, const struct settings *settings) {
    return settings->options.dropout > 0 && cm_is_training(self) ? settings->options.dropout : 0;
}

/* ---- Attention ---- */

struct call {
    cm_tensor *x, *memory, *past_key, *past_value, *mask;
};

static cm_status check_sequence(const cm_tensor *x, const struct settings *settings) {
    CM_TRY(cm_check_tensor(x, "MultiheadAttention"));
    const cm_shape *shape = &x->type.shape;
    if (shape->rank == 3 && !cm_dim_differs(shape->dims[2], cm_fixed(settings->width)))
        return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "MultiheadAttention of %s: it takes (batch, length, %lld)",
                    cm_type_text(&x->type).chars, (long long)settings->width);
}

static cm_status read_call(struct call *call, cm_tensor *const inputs[],
                           const struct settings *settings) {
    bool cross = settings->options.cross;
    int count = cm_list_length(inputs), extra = count - 1 - cross;
    if (extra < 0 || extra > (cross ? 1 : 3))
        return cm_raise(CM_ERROR_ARGUMENT,
                        "MultiheadAttention takes x, %s and perhaps a mask, not %d inputs",
                        cross ? "a memory" : "perhaps a past key and value,", count);
    *call = (struct call){inputs[0], inputs[cross], .mask = extra % 2 ? inputs[count - 1] : NULL};
    CM_TRY(check_sequence(call->x, settings));
    CM_TRY(check_sequence(call->memory, settings));
    if (extra < 2) return CM_OK;
    call->past_key = inputs[1];
    call->past_value = inputs[2];
    CM_TRY(cm_check_tensor(call->past_key, "MultiheadAttention"));
    if (call->past_key->type.shape.rank == 4) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE,
                    "MultiheadAttention: %s is not a cache (batch, heads, past, width); keys and "
                    "values from another sequence need `.cross`",
                    cm_type_text(&call->past_key->type).chars);
}

/* x times `count` rows of the packed projection, from `first`. */
static cm_tensor *project(cm_module *self, cm_tensor *x, int64_t first, int64_t count) {
    cm_tensor *weight = cm_member(self, "in_proj_weight");
    cm_tensor *bias = cm_optional_member(self, "in_proj_bias");
    if (count == cm_size(weight, 0)) return cm_linear(x, weight, bias);
    return cm_linear(x, cm_slice(weight, 0, first, first + count),
                     bias ? cm_slice(bias, 0, first, first + count) : NULL);
}

/* Features of x (batch, length, features), from `first`, as (batch, heads, length, width). */
static cm_tensor *heads_of(cm_tensor *x, int64_t first, int64_t heads, int64_t width) {
    x = cm_narrow(x, 2, cm_fixed(first), cm_fixed(heads * width));
    return cm_transpose(cm_reshape_axes(x, 2, 1, CM_SHAPE(heads, width)), 1, 2);
}

static cm_tensor *rotated(cm_tensor *x, cm_dim past, const struct settings *settings) {
    if (!settings->options.rotary) return x;
    cm_tensor *positions = cm_arange(cm_dim_of(x, 2));
    if (!cm_dim_is(past, 0)) positions = cm_add(positions, cm_dim_tensor(past));
    return cm_rotary(x, positions, .base = settings->options.rotary_base);
}

/* A first cache, made with cm_zeros, is F32 and on the host whatever the layer is. */
static cm_tensor *extended(cm_tensor *past, cm_tensor *x) {
    if (!past) return x;
    return cm_concat(CM_TENSORS(cm_cast(cm_to(past, cm_device_of(x)), cm_dtype_of(x)), x), 2);
}

static cm_tensor *attention(cm_module *self, cm_tensor *const inputs[]) {
    const struct settings *settings = cm_module_data(self);
    struct call call;
    CM_REQUIRE(read_call(&call, inputs, settings));
    int64_t width = settings->width, each = settings->head_width,
            shared = settings->kv_heads * each;
    bool cross = settings->options.cross;
    cm_tensor *own = project(self, call.x, 0, cross ? width : width + 2 * shared);
    cm_tensor *other = cross ? project(self, call.memory, width, 2 * shared) : own;
    int64_t start = cross ? 0 : width;

    cm_dim past = call.past_key ? cm_dim_of(call.past_key, 2) : cm_fixed(0);
    cm_tensor *query = rotated(heads_of(own, 0, settings->heads, each), past, settings);
    cm_tensor *key = rotated(heads_of(other, start, settings->kv_heads, each), past, settings);
    cm_tensor *value = heads_of(other, start + shared, settings->kv_heads, each);
    key = extended(call.past_key, key);
    value = extended(call.past_value, value);

    cm_tensor *y =
        cm_attention(query, key, value, .mask = call.mask, .past = past,
                     .causal = settings->options.causal, .dropout = dropout_of(self, settings));
    y = cm_forward(cm_child(self, "out_proj"), cm_flatten(cm_transpose(y, 1, 2), 2));
    return call.past_key ? cm_tuple(y, key, value) : y;
}

static cm_module *new_attention(int64_t width, int heads, const cm_transformer_options *options,
                                unsigned taker) {
    const char *type = "MultiheadAttention";
    struct settings settings;
    CM_REQUIRE(settle(&settings, type, width, heads, options, taker));
    int64_t rows = width + 2 * settings.kv_heads * settings.head_width;
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, attention, &settings, sizeof settings);
    cm_add_parameter(layer, "in_proj_weight",
                     cm_uniform_within(CM_SHAPE(rows, width), sqrt(6 / (double)(rows + width))));
    cm_module *out = cm_add_child(layer, "out_proj", cm_nn_linear(width, width, .no_bias = true));
    if (!settings.options.no_bias) {
        cm_add_parameter(layer, "in_proj_bias", cm_zeros(CM_SHAPE(rows)));
        cm_add_parameter(out, "bias", cm_zeros(CM_SHAPE(width)));
    }
    return cm_scope_return(scope, layer);
}

cm_module *cm_nn_multihead_attention_with(int64_t width, int heads,
                                          const cm_transformer_options *options) {
    return new_attention(width, heads, options, ATTENTION);
}

/* ---- The block ---- */

static cm_tensor *through(cm_module *self, const char *child, cm_tensor *x) {
    return cm_forward(cm_child(self, child), x);
}

static cm_tensor *feed_forward(cm_module *self, const cm_transformer_options *options, cm_tensor *x,
                               double dropout) {
    cm_tensor *hidden = through(self, "linear1", x);
    if (options->gated)
        hidden = cm_mul(options->activation(through(self, "gate", x)), hidden);
    else
        hidden = options->activation(hidden);
    return through(self, "linear2", cm_dropout(hidden, dropout));
}

static cm_tensor *block(cm_module *self, cm_tensor *const inputs[]) {
    const struct settings *settings = cm_module_data(self);
    int count = cm_list_length(inputs);
    if (count < 1 || count > MOST_INPUTS)
        return cm_fail(CM_ERROR_ARGUMENT, "TransformerBlock takes 1 to 4 inputs, not %d", count);
    bool norm_first = settings->options.norm_first;
    double dropout = dropout_of(self, settings);
    cm_tensor *x = inputs[0],
              *passed[MOST_INPUTS + 1] = {norm_first ? through(self, "norm1", x) : x};
    for (int i = 1; i < count; i++) passed[i] = inputs[i];

    cm_tensor *attended = cm_forward_list(cm_child(self, "self_attn"), passed);
    x = cm_add(x, cm_dropout(cm_at(attended, 0), dropout));
    if (!norm_first) x = through(self, "norm1", x);
    cm_tensor *fed =
        feed_forward(self, &settings->options, norm_first ? through(self, "norm2", x) : x, dropout);
    x = cm_add(x, cm_dropout(fed, dropout));
    if (!norm_first) x = through(self, "norm2", x);
    return cm_is_tuple(attended) ? cm_tuple(x, cm_at(attended, 1), cm_at(attended, 2)) : x;
}

static cm_module *new_norm(int64_t width, const cm_transformer_options *options) {
    if (options->rms_norm) return cm_nn_rms_norm(width, .epsilon = options->epsilon);
    return cm_nn_layer_norm(width, .epsilon = options->epsilon, .no_bias = options->no_bias);
}

cm_module *cm_nn_transformer_block_with(int64_t width, int heads, int64_t hidden,
                                        const cm_transformer_options *given) {
    const char *type = "TransformerBlock";
    struct settings settings;
    CM_REQUIRE(settle(&settings, type, width, heads, given, BLOCK));
    cm_transformer_options *options = &settings.options;
    if (!options->activation) options->activation = cm_relu;
    bool no_bias = options->no_bias;
    cm_scope scope = cm_scope_begin();
    cm_module *layer = cm_module_new(type, block, &settings, sizeof settings);
    cm_add_child(layer, "self_attn", new_attention(width, heads, given, BLOCK));
    if (options->gated)
        cm_add_child(layer, "gate", cm_nn_linear(width, hidden, .no_bias = no_bias));
    cm_add_child(layer, "linear1", cm_nn_linear(width, hidden, .no_bias = no_bias));
    cm_add_child(layer, "linear2", cm_nn_linear(hidden, width, .no_bias = no_bias));
    cm_add_child(layer, "norm1", new_norm(width, options));
    cm_add_child(layer, "norm2", new_norm(width, options));
    return cm_scope_return(scope, layer);
}
