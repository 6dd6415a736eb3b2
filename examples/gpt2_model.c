#include "gpt2_model.h"

#include <stdio.h>

enum { HEADS = 12, WIDTH = 768, HEAD_WIDTH = WIDTH / HEADS, VOCABULARY = 50257, POSITIONS = 1024 };

static cm_tensor *through(cm_module *self, const char *child, cm_tensor *x) {
    return cm_forward(cm_child(self, child), x);
}

/* ---- A linear layer, with its weight as GPT-2 stores it: (in, out) ---- */

static cm_tensor *dense(cm_module *self, cm_tensor *const x[]) {
    return cm_add(cm_matmul(x[0], cm_member(self, "weight")), cm_member(self, "bias"));
}

static cm_module *new_dense(int in, int out) {
    cm_module *self = cm_module_new("Dense", dense, NULL, 0);
    cm_add_parameter(self, "weight", cm_zeros(CM_SHAPE(in, out)));
    cm_add_parameter(self, "bias", cm_zeros(CM_SHAPE(out)));
    return self;
}

/* ---- A block: (x, past key, past value) to (x, key, value) ---- */

/* A third of `packed` (batch, length, 3 * WIDTH), as (batch, HEADS, length, HEAD_WIDTH). */
static cm_tensor *heads_of(cm_tensor *packed, int64_t third) {
    cm_tensor *part = cm_slice(packed, 2, third * WIDTH, (third + 1) * WIDTH);
    cm_shape split = CM_SHAPE(cm_dim_of(part, 0), cm_dim_of(part, 1), HEADS, HEAD_WIDTH);
    return cm_transpose(cm_reshape(part, split), 1, 2);
}

static cm_tensor *block(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *packed = through(self, "attn.c_attn", through(self, "ln_1", x[0]));
    cm_tensor *key = cm_concat(CM_TENSORS(x[1], heads_of(packed, 1)), 2);
    cm_tensor *value = cm_concat(CM_TENSORS(x[2], heads_of(packed, 2)), 2);
    cm_tensor *seen =
        cm_attention(heads_of(packed, 0), key, value, .causal = true, .past = cm_dim_of(x[1], 2));
    cm_tensor *y =
        cm_add(x[0], through(self, "attn.c_proj", cm_flatten(cm_transpose(seen, 1, 2), 2)));
    cm_tensor *hidden = cm_gelu_tanh(through(self, "mlp.c_fc", through(self, "ln_2", y)));
    return cm_tuple(cm_add(y, through(self, "mlp.c_proj", hidden)), key, value);
}

static cm_module *new_block(void) {
    cm_module *self = cm_module_new("Block", block, NULL, 0);
    cm_add_child(self, "ln_1", cm_nn_layer_norm(WIDTH));
    cm_add_child(self, "attn.c_attn", new_dense(WIDTH, 3 * WIDTH));
    cm_add_child(self, "attn.c_proj", new_dense(WIDTH, WIDTH));
    cm_add_child(self, "ln_2", cm_nn_layer_norm(WIDTH));
    cm_add_child(self, "mlp.c_fc", new_dense(WIDTH, 4 * WIDTH));
    cm_add_child(self, "mlp.c_proj", new_dense(4 * WIDTH, WIDTH));
    return self;
}

/* ---- The model: (tokens, the caches) to (logits, the longer caches) ---- */

static const char *const block_names[LAYERS] = {"h.0", "h.1", "h.2", "h.3", "h.4", "h.5"};

static cm_tensor *gpt2(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *past = cm_dim_tensor(cm_dim_of(x[1], 2)), *results[1 + CACHES + 1] = {NULL};
    cm_tensor *positions = cm_to(cm_add(cm_arange(cm_dim_of(x[0], 1)), past), cm_device_of(x[0]));
    cm_tensor *y = cm_add(through(self, "wte", x[0]), through(self, "wpe", positions));
    for (int layer = 0; layer < LAYERS; layer++) {
        int cache = 1 + 2 * layer;
        cm_tensor *next = cm_forward(cm_child(self, block_names[layer]), y, x[cache], x[cache + 1]);
        y = cm_at(next, 0);
        results[cache] = cm_at(next, 1);
        results[cache + 1] = cm_at(next, 2);
    }
    /* The table of tokens is the output layer too. */
    results[0] = cm_linear(through(self, "ln_f", y), cm_member(self, "wte.weight"), NULL);
    return cm_tuple_list(results);
}

cm_module *load_gpt2(const char *path) {
    cm_module *self = cm_module_new("GPT2", gpt2, NULL, 0);
    cm_add_child(self, "wte", cm_nn_embedding(VOCABULARY, WIDTH));
    cm_add_child(self, "wpe", cm_nn_embedding(POSITIONS, WIDTH));
    for (int layer = 0; layer < LAYERS; layer++)
        cm_add_child(self, block_names[layer], new_block());
    cm_add_child(self, "ln_f", cm_nn_layer_norm(WIDTH));
    /* The file also holds each block's causal mask, which cm_attention makes for itself. */
    cm_load_state(self, path, .prefix = "transformer.", .allow_unexpected = true);
    return self;
}

cm_tensor *const *gpt2_start(cm_tensor *tokens, cm_tensor *inputs[GPT2_INPUTS + 1]) {
    inputs[0] = tokens;
    for (int i = 1; i <= CACHES; i++)
        inputs[i] = cm_to(cm_zeros(CM_SHAPE(cm_dim_of(tokens, 0), HEADS, 0, HEAD_WIDTH)),
                          cm_device_of(tokens));
    inputs[GPT2_INPUTS] = NULL;
    return inputs;
}

void export_gpt2(cm_module *net, const char *path) {
    char pasts[CACHES][32], presents[CACHES][32];
    cm_port inputs[1 + CACHES + 1] = {CM_INPUT("input_ids", CM_I64, CM_SHAPE("batch", "sequence"))};
    const char *outputs[1 + CACHES + 1] = {"logits"};
    for (int i = 0; i < CACHES; i++) {
        const char *kind = i % 2 ? "value" : "key";
        snprintf(pasts[i], sizeof pasts[i], "past_key_values.%d.%s", i / 2, kind);
        snprintf(presents[i], sizeof presents[i], "present.%d.%s", i / 2, kind);
        inputs[1 + i] = (cm_port){pasts[i], CM_F32, CM_SHAPE("batch", HEADS, "past", HEAD_WIDTH)};
        outputs[1 + i] = presents[i];
    }
    cm_export(net, path, inputs, .outputs = outputs);
}

/* The first step reads the whole prompt. Each later one reads only the token before it. */
cm_tensor *continue_gpt2(cm_module *net, cm_tensor *prompt, int count) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    cm_tensor *inputs[GPT2_INPUTS + 1], *chosen = NULL;
    gpt2_start(prompt, inputs);
    for (int step = 0; step < count; step++) {
        cm_tensor *results = cm_forward_list(net, inputs);
        inputs[0] = cm_argmax(cm_slice(cm_at(results, 0), 1, -1, CM_END), 2);
        chosen = chosen ? cm_concat(CM_TENSORS(chosen, inputs[0]), 1) : inputs[0];
        for (int i = 1; i <= CACHES; i++) inputs[i] = cm_at(results, i);
    }
    return cm_scope_return(scope, chosen);
}
