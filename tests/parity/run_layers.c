/* Cameo's side of layers.py, which has the same names.
 *
 *     run_layers              lists the names
 *     run_layers NAME         writes fresh.safetensors, the layer as it starts; then loads
 *                             state.safetensors, runs inputs.safetensors, and writes
 *                             results.safetensors and after.safetensors, the state that is left */
#include <cameo/cameo.h>

#include <stdio.h>
#include <string.h>

enum { MOST = 64 };

static cm_module *evaluating(cm_module *layer) {
    cm_set_training(layer, false);
    return layer;
}

/* A recurrent layer's outputs and last states, end to end. */
static cm_tensor *join_results(cm_module *self, cm_tensor *const inputs[]) {
    cm_tensor *results = cm_forward_list(cm_child(self, "layer"), inputs), *flat[4] = {NULL};
    for (int i = 0; i < cm_tuple_size(results); i++) flat[i] = cm_flatten(cm_at(results, i), 0);
    return cm_concat(flat, 0);
}

static cm_module *joined(cm_module *layer) {
    cm_module *module = cm_module_new("Joined", join_results, NULL, 0);
    cm_add_child(module, "layer", layer);
    return module;
}

#define LLAMA .kv_heads = 2, .causal = true, .rotary = true, .rotary_base = 500, .no_bias = true
#define SUM .reduction = CM_REDUCTION_SUM
#define EACH .reduction = CM_REDUCTION_NONE

/* clang-format off */
#define LAYERS(X) \
    X(identity, cm_nn_identity()) \
    X(flatten, cm_nn_flatten()) \
    X(unflatten, cm_nn_unflatten(-1, CM_SHAPE(4, -1))) \
    X(dropout_evaluating, evaluating(cm_nn_dropout(0.5))) \
    X(linear, cm_nn_linear(20, 30)) \
    X(sequential, cm_nn_sequential(cm_nn_linear(20, 30), cm_nn_tanh(), cm_nn_linear(30, 4, .no_bias = true))) \
    X(embedding, cm_nn_embedding(30, 20)) \
    X(embedding_padded, cm_nn_embedding(30, 20, .padding_index = CM_SOME(0))) \
    X(conv1d, cm_nn_conv1d(8, 16, 3, .stride = 2, .padding = 1)) \
    X(conv2d, cm_nn_conv2d(8, 16, 3, .dilation = 2, .paddings = {2, 1}, .groups = 2)) \
    X(conv3d, cm_nn_conv3d(4, 8, 2, .no_bias = true)) \
    X(conv_transpose1d, cm_nn_conv_transpose1d(8, 16, 3, .stride = 3, .output_padding = 2)) \
    X(conv_transpose2d, cm_nn_conv_transpose2d(8, 16, 3, .stride = 2, .padding = 1, .output_paddings = {1, 0}, .groups = 2)) \
    X(conv_transpose3d, cm_nn_conv_transpose3d(4, 8, 2, .dilation = 2, .no_bias = true)) \
    X(max_pool, cm_nn_max_pool(3, .stride = 2, .padding = 1, .ceil_mode = true)) \
    X(avg_pool1d, cm_nn_avg_pool(2, .padding = 1, .ceil_mode = true)) \
    X(avg_pool2d, cm_nn_avg_pool(3, .stride = 2, .padding = 1, .ceil_mode = true)) \
    X(avg_pool2d_without_padding, cm_nn_avg_pool(3, .stride = 2, .padding = 1, .ceil_mode = true, .exclude_padding = true)) \
    X(avg_pool3d, cm_nn_avg_pool(2)) \
    X(adaptive_avg_pool_global, cm_nn_adaptive_avg_pool(CM_SHAPE(1, 1))) \
    X(adaptive_avg_pool_even, cm_nn_adaptive_avg_pool(CM_SHAPE(4, 6))) \
    X(adaptive_avg_pool_12_to_7, cm_nn_adaptive_avg_pool(CM_SHAPE(7, 7))) \
    X(adaptive_avg_pool_larger, cm_nn_adaptive_avg_pool(CM_SHAPE(2, 7, 5))) \
    X(adaptive_max_pool, cm_nn_adaptive_max_pool(CM_SHAPE(7, 5))) \
    X(nearest, cm_nn_upsample(.scale = 2)) \
    X(nearest_by_a_fraction, cm_nn_upsample(.scale = 1.7)) \
    X(nearest_to_a_size, cm_nn_upsample(.sizes = CM_SHAPE(11, 4))) \
    X(linear_upsample, cm_nn_upsample(.scale = 1.7, .mode = CM_INTERPOLATE_LINEAR)) \
    X(bilinear, cm_nn_upsample(.sizes = CM_SHAPE(11, 1), .mode = CM_INTERPOLATE_LINEAR)) \
    X(bilinear_by_corners, cm_nn_upsample(.scale = 2, .mode = CM_INTERPOLATE_LINEAR, .align_corners = true)) \
    X(trilinear, cm_nn_upsample(.scale = 0.7, .mode = CM_INTERPOLATE_LINEAR)) \
    X(batch_norm1d, cm_nn_batch_norm(6, .no_affine = true)) \
    X(batch_norm2d, cm_nn_batch_norm(6, .momentum = 0.3, .epsilon = 1e-2)) \
    X(batch_norm3d_evaluating, evaluating(cm_nn_batch_norm(6))) \
    X(batch_norm_frozen, cm_nn_batch_norm(6, .frozen = true)) \
    X(group_norm, cm_nn_group_norm(3, 6)) \
    X(group_norm_by_channel, cm_nn_group_norm(6, 6, .no_affine = true)) \
    X(layer_norm, cm_nn_layer_norm(20)) \
    X(layer_norm_of_two_axes, cm_nn_layer_norm(0, .shape = CM_SHAPE(5, 20), .no_bias = true)) \
    X(rms_norm, cm_nn_rms_norm(20)) \
    X(lstm, joined(cm_nn_lstm(16, 8))) \
    X(lstm_with_all, joined(cm_nn_lstm(16, 8, .layers = 2, .bidirectional = true, .batch_first = true))) \
    X(gru, joined(cm_nn_gru(16, 8, .layers = 2, .no_bias = true))) \
    X(gru_both_ways, joined(cm_nn_gru(16, 8, .bidirectional = true))) \
    X(self_attention, cm_nn_multihead_attention(16, 4)) \
    X(causal_attention, cm_nn_multihead_attention(16, 4, .causal = true, .no_bias = true)) \
    X(masked_cross_attention, cm_nn_multihead_attention(16, 2, .cross = true)) \
    X(block, cm_nn_transformer_block(16, 4, 24)) \
    X(block_norm_first, cm_nn_transformer_block(16, 4, 24, .norm_first = true, .activation = cm_gelu, .epsilon = 1e-3)) \
    X(llama_block, cm_nn_transformer_block(16, 4, 24, LLAMA, .norm_first = true, .rms_norm = true, .epsilon = 1e-6, \
                                           .gated = true, .activation = cm_silu)) \
    X(relu, cm_nn_relu()) \
    X(relu6, cm_nn_relu6()) \
    X(leaky_relu, cm_nn_leaky_relu(0.1)) \
    X(elu, cm_nn_elu(0.7)) \
    X(selu, cm_nn_selu()) \
    X(gelu, cm_nn_gelu()) \
    X(gelu_tanh, cm_nn_gelu_tanh()) \
    X(silu, cm_nn_silu()) \
    X(softplus, cm_nn_softplus()) \
    X(mish, cm_nn_mish()) \
    X(hardsigmoid, cm_nn_hardsigmoid()) \
    X(hardswish, cm_nn_hardswish()) \
    X(tanh, cm_nn_tanh()) \
    X(sigmoid, cm_nn_sigmoid()) \
    X(softmax, cm_nn_softmax(1)) \
    X(log_softmax, cm_nn_log_softmax(-1))

#define FUNCTIONS(X) \
    X(grouped_attention, cm_attention(x[0], x[1], x[2], .causal = true, .scale = 0.3)) \
    X(attention_with_blind_rows, cm_attention(x[0], x[1], x[2], .mask = x[3])) \
    X(attention_with_a_bias, cm_attention(x[0], x[1], x[2], .mask = x[3])) \
    X(attention_with_a_past, cm_attention(x[0], x[1], x[2], .causal = true, .past = CM_DIM(2))) \
    X(rotary_interleaved, cm_rotary(x[0], cm_arange(5), .interleaved = true)) \
    X(cross_entropy, cm_cross_entropy(x[0], x[1])) \
    X(cross_entropy_weighted, cm_cross_entropy(x[0], x[1], .weight = cm_detach(x[2]))) \
    X(cross_entropy_ignoring, cm_cross_entropy(x[0], x[1], .ignore_index = CM_SOME(-100))) \
    X(cross_entropy_smoothed, cm_cross_entropy(x[0], x[1], .label_smoothing = 0.1, EACH)) \
    X(cross_entropy_with_all, cm_cross_entropy(x[0], x[1], .weight = cm_detach(x[2]), .ignore_index = CM_SOME(0), .label_smoothing = 0.2)) \
    X(cross_entropy_of_probabilities, cm_cross_entropy(x[0], x[1], .weight = cm_detach(x[2]), .label_smoothing = 0.2)) \
    X(mse_loss, cm_mse_loss(x[0], x[1])) \
    X(l1_loss, cm_l1_loss(x[0], x[1], SUM)) \
    X(huber_loss, cm_huber_loss(x[0], x[1])) \
    X(huber_loss_with_delta, cm_huber_loss(x[0], x[1], .delta = 0.4, EACH)) \
    X(bce_with_logits, cm_bce_with_logits(x[0], x[1])) \
    X(bce_with_weights, cm_bce_with_logits(x[0], x[1], .weight = cm_detach(x[2]), .positive_weight = cm_detach(x[3]), EACH)) \
    X(kl_div, cm_kl_div(x[0], x[1], .reduction = CM_REDUCTION_BATCH_MEAN)) \
    X(kl_div_of_logarithms, cm_kl_div(x[0], x[1], .log_target = true, SUM))
/* clang-format on */

#define LAYER(name, layer)               \
    static cm_module *new_##name(void) { \
        return layer;                    \
    }
#define FUNCTION(name, formula)                                           \
    static cm_tensor *run_##name(cm_module *self, cm_tensor *const x[]) { \
        (void)self;                                                       \
        return formula;                                                   \
    }                                                                     \
    LAYER(name, cm_module_new(#name, run_##name, NULL, 0))
LAYERS(LAYER)
FUNCTIONS(FUNCTION)

#define ROW(name, ...) {#name, new_##name},
static const struct row {
    const char *name;
    cm_module *(*make)(void);
} rows[] = {LAYERS(ROW) FUNCTIONS(ROW){0}};

struct results {
    cm_named list[3 * MOST];
    char names[3 * MOST][80];
    int count;
};

static void keep(struct results *results, const char *kind, const char *name, cm_tensor *value) {
    char *whole = results->names[results->count];
    snprintf(whole, sizeof results->names[0], "%s%s", kind, name);
    results->list[results->count++] = (cm_named){whole, value};
}

/* The first gradients are of sum(sin(y / 4) cos(place)), and the second of the sum of their
 * squares. */
static void run(cm_module *layer) {
    static struct results results;
    cm_tensor *inputs[MOST] = {NULL}, *leaves[2 * MOST] = {NULL};
    const char *names[2 * MOST];
    int count = 0;
    const cm_named *given = cm_read_safetensors("inputs.safetensors");
    for (; given->name; given++) {
        cm_tensor **input = &inputs[given->name[0] - '0'];
        *input = given->tensor;
        if (!cm_dtype_is_float(cm_dtype_of(*input))) continue;
        names[count] = given->name;
        leaves[count++] = *input = cm_watch(*input);
    }
    for (const cm_named *parameter = cm_parameters(layer); parameter->name; parameter++) {
        names[count] = parameter->name;
        leaves[count++] = parameter->tensor;
    }
    cm_tensor *y = cm_forward_list(layer, inputs), *squares = cm_scalar(0);
    cm_tensor *places = cm_arange(cm_element_count(y));
    cm_tensor *waves = cm_mul(cm_sin(cm_div(cm_flatten(y, 0), cm_scalar(4))), cm_cos(places));
    cm_tensor *first = cm_gradients(cm_sum(waves), leaves);
    for (int i = 0; i < count; i++)
        squares = cm_add(squares, cm_sum(cm_mul(cm_at(first, i), cm_at(first, i))));
    cm_tensor *second = cm_gradients(squares, leaves);
    keep(&results, "value", "", y);
    for (int i = 0; i < count; i++) {
        keep(&results, "first/", names[i], cm_at(first, i));
        keep(&results, "second/", names[i], cm_at(second, i));
    }
    cm_write_safetensors("results.safetensors", results.list);
}

int main(int count, char **arguments) {
    const struct row *row = rows;
    for (; row->name && (count < 2 || strcmp(row->name, arguments[1]) != 0); row++)
        if (count < 2) puts(row->name);
    if (!row->name) return count > 1;
    cm_scope scope = cm_scope_begin();
    cm_module *layer = row->make();
    cm_save_state(layer, "fresh.safetensors");
    cm_load_state(layer, "state.safetensors");
    run(layer);
    cm_save_state(layer, "after.safetensors");
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
