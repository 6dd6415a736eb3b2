/* Models of sequences. Tokens are (batch, length), and features (batch, length, WIDTH). */
#include "gallery.h"

enum { VOCABULARY = 100, CONTEXT = 32, WIDTH = 32, HEADS = 4, HIDDEN = 64 };

static const int batches[EXAMPLES] = {1, 2, 3}, lengths[EXAMPLES] = {7, 12, 1};

static cm_tensor *random_tokens(int example) {
    cm_tensor *uniform = cm_rand(CM_SHAPE(batches[example], lengths[example]));
    return cm_cast(cm_mul(uniform, cm_scalar(VOCABULARY)), CM_I64);
}

/* A model from tokens to the logits of each next token. */
static struct exhibit language_model(const char *doc, cm_module *model) {
    struct exhibit exhibit = {
        .model = model,
        .doc = doc,
        .inputs = {{"tokens", CM_I64, CM_SHAPE("batch", "length")}},
        .outputs = {"logits"},
    };
    for (int i = 0; i < EXAMPLES; i++) exhibit.examples[i] = random_tokens(i);
    return exhibit;
}

static void add_embeddings(cm_module *self) {
    cm_add_child(self, "words", cm_nn_embedding(VOCABULARY, WIDTH));
    cm_add_child(self, "positions", cm_nn_embedding(CONTEXT, WIDTH));
}

static cm_tensor *embed(cm_module *self, cm_tensor *tokens) {
    cm_tensor *positions = cm_arange(cm_dim_of(tokens, 1));
    return cm_add(run(self, "words", tokens), run(self, "positions", positions));
}

/* ---- BERT ---- */

static cm_tensor *bert_forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *features = run(self, "norm", embed(self, x[0]));
    /* No head and no query may look at the padding: (batch, 1, 1, length). */
    cm_tensor *mask = cm_unsqueeze(cm_unsqueeze(x[1], 1), 1);
    features = cm_forward(cm_child(self, "block0"), features, mask);
    features = cm_forward(cm_child(self, "block1"), features, mask);
    cm_tensor *first = cm_squeeze(cm_slice(features, 1, 0, 1), 1);
    return cm_tuple(features, cm_tanh(run(self, "pooler", first)));
}

static cm_module *bert_block(void) {
    return cm_nn_transformer_block(WIDTH, HEADS, HIDDEN, .activation = cm_gelu, .dropout = 0.1);
}

struct exhibit bert(void) {
    cm_module *self = cm_module_new("Bert", bert_forward, NULL, 0);
    add_embeddings(self);
    cm_add_child(self, "norm", cm_nn_layer_norm(WIDTH));
    cm_add_child(self, "block0", bert_block());
    cm_add_child(self, "block1", bert_block());
    cm_add_child(self, "pooler", cm_nn_linear(WIDTH, WIDTH));
    struct exhibit exhibit = {
        .model = self,
        .doc = "An encoder with a padding mask, after BERT",
        .inputs = {{"tokens", CM_I64, CM_SHAPE("batch", "length")},
                   {"mask", CM_BOOL, CM_SHAPE("batch", "length")}},
        .outputs = {"features", "pooled"},
    };
    for (int i = 0; i < EXAMPLES; i++) {
        /* Each row ends after a random number of tokens, of at least one. */
        cm_tensor *last = cm_mul(cm_rand(CM_SHAPE(batches[i], 1)), cm_scalar(lengths[i]));
        cm_tensor *mask = cm_less_equal(cm_arange(lengths[i]), last);
        exhibit.examples[i] = cm_tuple(random_tokens(i), mask);
    }
    return exhibit;
}

/* ---- GPT ---- */

static cm_tensor *gpt_forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *features = run(self, "norm", run(self, "blocks", embed(self, x[0])));
    return cm_linear(features, cm_member(self, "words.weight"), NULL); /* a tied head */
}

static cm_module *gpt_block(void) {
    return cm_nn_transformer_block(WIDTH, HEADS, HIDDEN, .causal = true, .norm_first = true,
                                   .activation = cm_gelu_tanh);
}

struct exhibit gpt(void) {
    cm_module *self = cm_module_new("Gpt", gpt_forward, NULL, 0);
    add_embeddings(self);
    cm_add_child(self, "blocks", cm_nn_sequential(gpt_block(), gpt_block()));
    cm_add_child(self, "norm", cm_nn_layer_norm(WIDTH));
    return language_model("A causal decoder, after GPT-2", self);
}

/* ---- Llama ---- */

enum { KV_HEADS = 2 };

/* Takes the tokens and each block's cache, and gives the logits and the longer caches. */
static cm_tensor *llama_forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *first = cm_forward(cm_child(self, "block0"), run(self, "words", x[0]), x[1], x[2]);
    cm_tensor *second = cm_forward(cm_child(self, "block1"), cm_at(first, 0), x[3], x[4]);
    cm_tensor *logits = run(self, "head", run(self, "norm", cm_at(second, 0)));
    return cm_tuple(logits, cm_at(first, 1), cm_at(first, 2), cm_at(second, 1), cm_at(second, 2));
}

static cm_module *llama_block(void) {
    return cm_nn_transformer_block(WIDTH, HEADS, HIDDEN, .kv_heads = KV_HEADS, .causal = true,
                                   .rotary = true, .no_bias = true, .norm_first = true,
                                   .rms_norm = true, .gated = true, .activation = cm_silu);
}

struct exhibit llama(void) {
    cm_module *self = cm_module_new("Llama", llama_forward, NULL, 0);
    cm_add_child(self, "words", cm_nn_embedding(VOCABULARY, WIDTH));
    cm_add_child(self, "block0", llama_block());
    cm_add_child(self, "block1", llama_block());
    cm_add_child(self, "norm", cm_nn_rms_norm(WIDTH));
    cm_add_child(self, "head", cm_nn_linear(WIDTH, VOCABULARY, .no_bias = true));
    cm_shape cache = CM_SHAPE("batch", KV_HEADS, "past", WIDTH / HEADS);
    struct exhibit exhibit = {
        .model = self,
        .doc = "A decoder with grouped queries, rotary positions and a KV cache, after Llama",
        .inputs = {{"tokens", CM_I64, CM_SHAPE("batch", "length")},
                   {"past.0.key", CM_F32, cache},
                   {"past.0.value", CM_F32, cache},
                   {"past.1.key", CM_F32, cache},
                   {"past.1.value", CM_F32, cache}},
        .outputs = {"logits", "present.0.key", "present.0.value", "present.1.key",
                    "present.1.value"},
    };
    /* A prompt on an empty cache, a prompt that goes on, and one step of decoding. */
    static const int pasts[EXAMPLES] = {0, 5, 9};
    for (int i = 0; i < EXAMPLES; i++) {
        cache = CM_SHAPE(batches[i], KV_HEADS, pasts[i], WIDTH / HEADS);
        exhibit.examples[i] = cm_tuple(random_tokens(i), cm_randn(cache), cm_randn(cache),
                                       cm_randn(cache), cm_randn(cache));
    }
    return exhibit;
}

/* ---- Recurrent networks ---- */

static cm_tensor *lstm_forward(cm_module *self, cm_tensor *const x[]) {
    return run(self, "head", cm_at(run(self, "lstm", run(self, "words", x[0])), 0));
}

struct exhibit lstm(void) {
    cm_module *self = cm_module_new("LstmModel", lstm_forward, NULL, 0);
    cm_add_child(self, "words", cm_nn_embedding(VOCABULARY, WIDTH));
    cm_add_child(self, "lstm", cm_nn_lstm(WIDTH, WIDTH, .layers = 2, .batch_first = true));
    cm_add_child(self, "head", cm_nn_linear(WIDTH, VOCABULARY));
    return language_model("A language model of two LSTM layers", self);
}

struct exhibit gru(void) {
    return (struct exhibit){
        .model = cm_nn_gru(8, 16, .bidirectional = true),
        .doc = "A bidirectional GRU that takes and gives its state",
        .inputs = {{"signal", CM_F32, CM_SHAPE("steps", "batch", 8)},
                   {"state", CM_F32, CM_SHAPE(2, "batch", 16)}},
        .outputs = {"features", "next_state"},
        .sizes = {{"steps", {7, 12, 1}}, {"batch", {1, 2, 3}}},
    };
}
