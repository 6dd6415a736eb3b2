#include "models.h"

static cm_tensor *through(cm_module *self, const char *child, cm_tensor *x) {
    return cm_forward(cm_child(self, child), x);
}

cm_module *new_mlp(int width) {
    return cm_nn_sequential(cm_nn_linear(784, width), cm_nn_relu(), cm_nn_linear(width, width / 2),
                            cm_nn_relu(), cm_nn_linear(width / 2, 10));
}

cm_module *new_cnn(int width) {
    int channels = 2 * width, features = channels * 7 * 7, units = 4 * width;
    return cm_nn_sequential(cm_nn_conv2d(1, width, 3, .padding = 1), cm_nn_relu(),
                            cm_nn_max_pool(2), cm_nn_conv2d(width, channels, 3, .padding = 1),
                            cm_nn_relu(), cm_nn_max_pool(2), cm_nn_flatten(),
                            cm_nn_linear(features, units), cm_nn_relu(), cm_nn_linear(units, 10));
}

/* ---- ResNet ---- */

static cm_module *new_conv_norm(int in, int out, int kernel, int stride) {
    return cm_nn_sequential(
        cm_nn_conv2d(in, out, kernel, .stride = stride, .padding = kernel / 2, .no_bias = true),
        cm_nn_batch_norm(out));
}

static cm_tensor *residual(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = through(self, "second", cm_relu(through(self, "first", x[0])));
    return cm_relu(cm_add(y, through(self, "shortcut", x[0])));
}

/* One that doubles the channels halves the image. */
static cm_module *new_residual(int in, int out) {
    cm_module *self = cm_module_new("Residual", residual, NULL, 0);
    cm_add_child(self, "first", new_conv_norm(in, out, 3, out / in));
    cm_add_child(self, "second", new_conv_norm(out, out, 3, 1));
    cm_add_child(self, "shortcut", in == out ? cm_nn_identity() : new_conv_norm(in, out, 1, 2));
    return self;
}

cm_module *new_resnet18(int width) {
    cm_module *layers[16] = {new_conv_norm(3, width, 7, 2), cm_nn_relu(),
                             cm_nn_max_pool(3, .stride = 2, .padding = 1)};
    int count = 3, channels = width;
    for (int block = 0; block < 8; block++) {
        int out = width << block / 2;
        layers[count++] = new_residual(channels, out);
        channels = out;
    }
    layers[count++] = cm_nn_adaptive_avg_pool(CM_SHAPE(1, 1));
    layers[count++] = cm_nn_flatten();
    layers[count] = cm_nn_linear(channels, 1000);
    return cm_nn_sequential_list(layers);
}

/* ---- Transformers ---- */

static cm_tensor *embed(cm_module *self, cm_tensor *tokens) {
    cm_tensor *positions = cm_slice(cm_member(self, "positions"), 0, 0, cm_dim_of(tokens, 1));
    return cm_add(through(self, "tokens", tokens), positions);
}

static cm_tensor *gpt(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = through(self, "norm", through(self, "blocks", embed(self, x[0])));
    return cm_linear(y, cm_member(self, "tokens.weight"), NULL);
}

static cm_tensor *encoder(cm_module *self, cm_tensor *const x[]) {
    return through(self, "blocks", through(self, "norm", embed(self, x[0])));
}

static cm_module *new_transformer(transformer_sizes sizes, bool decodes) {
    enum { MOST_LAYERS = 48 };
    if (sizes.layers > MOST_LAYERS) return cm_fail(CM_ERROR_ARGUMENT, "too many layers");
    cm_module *self = cm_module_new(decodes ? "GPT" : "Encoder", decodes ? gpt : encoder, NULL, 0);
    cm_module *blocks[MOST_LAYERS + 1] = {NULL};
    for (int i = 0; i < sizes.layers; i++)
        blocks[i] = cm_nn_transformer_block(sizes.width, sizes.heads, 4 * (int64_t)sizes.width,
                                            .causal = decodes, .norm_first = decodes,
                                            .activation = decodes ? cm_gelu_tanh : cm_gelu);
    cm_add_parameter(self, "positions", cm_zeros(CM_SHAPE(sizes.positions, sizes.width)));
    cm_add_child(self, "tokens", cm_nn_embedding(sizes.vocabulary, sizes.width));
    cm_add_child(self, "blocks", cm_nn_sequential_list(blocks));
    cm_add_child(self, "norm", cm_nn_layer_norm(sizes.width));
    return self;
}

cm_module *new_gpt(transformer_sizes sizes) {
    return new_transformer(sizes, true);
}

cm_module *new_encoder(transformer_sizes sizes) {
    return new_transformer(sizes, false);
}
