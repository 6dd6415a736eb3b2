/* Models of images, which are (batch, channels, height, width). */
#include "gallery.h"

enum { CLASSES = 10 };

struct exhibit mlp(void) {
    return (struct exhibit){
        .model = cm_nn_sequential(cm_nn_flatten(), cm_nn_linear(64, 48), cm_nn_relu(),
                                  cm_nn_dropout(0.1), cm_nn_linear(48, CLASSES)),
        .doc = "A multilayer perceptron",
        .inputs = {{"image", CM_F32, CM_SHAPE("batch", 1, 8, 8)}},
        .outputs = {"logits"},
        .sizes = {{"batch", {1, 4, 7}}},
    };
}

/* ---- Convolutional classifiers ---- */

static cm_module *conv_and_norm(int in, int out, int kernel, int stride, int groups) {
    return cm_nn_sequential(cm_nn_conv2d(in, out, kernel, .stride = stride, .padding = kernel / 2,
                                         .groups = groups, .no_bias = true),
                            cm_nn_batch_norm(out));
}

static cm_tensor *add_shortcut(cm_module *self, cm_tensor *const x[]) {
    return cm_add(run(self, "body", x[0]), run(self, "shortcut", x[0]));
}

static cm_module *residual(cm_module *body, cm_module *shortcut) {
    cm_module *self = cm_module_new("Residual", add_shortcut, NULL, 0);
    cm_add_child(self, "body", body);
    cm_add_child(self, "shortcut", shortcut);
    return self;
}

static struct exhibit classifier(const char *doc, cm_module *features, int channels) {
    cm_module *model = cm_nn_sequential(features, cm_nn_adaptive_avg_pool(CM_SHAPE(1, 1)),
                                        cm_nn_flatten(), cm_nn_linear(channels, CLASSES));
    /* A few batches in training mode give the batch norms statistics of their own. */
    for (int batch = 0; batch < 8; batch++) cm_forward(model, cm_randn(CM_SHAPE(2, 3, 16, 16)));
    return (struct exhibit){
        .model = model,
        .doc = doc,
        .inputs = {{"image", CM_F32, CM_SHAPE("batch", 3, "height", "width")}},
        .outputs = {"logits"},
        .sizes = {{"batch", {1, 2, 3}}, {"height", {16, 23, 32}}, {"width", {16, 30, 9}}},
    };
}

static cm_module *basic_block(int in, int out, int stride) {
    cm_module *body = cm_nn_sequential(conv_and_norm(in, out, 3, stride, 1), cm_nn_relu(),
                                       conv_and_norm(out, out, 3, 1, 1));
    bool keeps_shape = in == out && stride == 1;
    return residual(body, keeps_shape ? cm_nn_identity() : conv_and_norm(in, out, 1, stride, 1));
}

struct exhibit residual_cnn(void) {
    cm_module *features = cm_nn_sequential(
        conv_and_norm(3, 8, 5, 2, 1), cm_nn_relu(), cm_nn_max_pool(3, .stride = 2, .padding = 1),
        basic_block(8, 8, 1), cm_nn_relu(), basic_block(8, 16, 2), cm_nn_relu());
    return classifier("A residual network, after ResNet", features, 16);
}

/* Widens, filters each channel by itself, and narrows again. */
static cm_module *bottleneck(int in, int out, int stride) {
    int wide = 3 * in;
    return cm_nn_sequential(conv_and_norm(in, wide, 1, 1, 1), cm_nn_relu6(),
                            conv_and_norm(wide, wide, 3, stride, wide), cm_nn_relu6(),
                            conv_and_norm(wide, out, 1, 1, 1));
}

struct exhibit depthwise_cnn(void) {
    cm_module *features =
        cm_nn_sequential(conv_and_norm(3, 8, 3, 2, 1), cm_nn_hardswish(),
                         residual(bottleneck(8, 8, 1), cm_nn_identity()), bottleneck(8, 16, 2));
    return classifier("Depthwise convolutions, after MobileNet", features, 16);
}

/* ---- U-Net ---- */

static cm_module *unet_stage(int in, int out) {
    return cm_nn_sequential(cm_nn_conv2d(in, out, 3, .padding = 1), cm_nn_group_norm(2, out),
                            cm_nn_silu());
}

static cm_tensor *unet_forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *full = run(self, "encode1", x[0]);
    cm_tensor *half = run(self, "encode2", cm_max_pool(full, 2));
    cm_tensor *quarter = run(self, "middle", cm_max_pool(half, 2));

    /* Pooling drops an odd row or column, so each way up ends at the size of what it joins. */
    cm_tensor *up = cm_interpolate(quarter, .mode = CM_INTERPOLATE_LINEAR,
                                   .sizes = CM_SHAPE(cm_dim_of(half, 2), cm_dim_of(half, 3)));
    up = run(self, "enlarge", run(self, "decode2", cm_concat(CM_TENSORS(half, up), 1)));
    cm_shape missing = CM_SHAPE(cm_dim_sub(cm_dim_of(full, 2), cm_dim_of(up, 2)),
                                cm_dim_sub(cm_dim_of(full, 3), cm_dim_of(up, 3)));
    up = cm_pad(up, CM_SHAPE(0, 0), missing, 0);
    return run(self, "head", run(self, "decode1", cm_concat(CM_TENSORS(full, up), 1)));
}

struct exhibit unet(void) {
    cm_module *self = cm_module_new("UNet", unet_forward, NULL, 0);
    cm_add_child(self, "encode1", unet_stage(3, 4));
    cm_add_child(self, "encode2", unet_stage(4, 8));
    cm_add_child(self, "middle", unet_stage(8, 8));
    cm_add_child(self, "decode2", unet_stage(16, 8));
    cm_add_child(self, "enlarge", cm_nn_conv_transpose2d(8, 4, 2, .stride = 2));
    cm_add_child(self, "decode1", unet_stage(8, 4));
    cm_add_child(self, "head", cm_nn_conv2d(4, 2, 1));
    return (struct exhibit){
        .model = self,
        .doc = "A U-Net, which classifies each pixel",
        .inputs = {{"image", CM_F32, CM_SHAPE("batch", 3, "height", "width")}},
        .outputs = {"logits"},
        .sizes = {{"batch", {1, 2, 3}}, {"height", {16, 13, 8}}, {"width", {16, 22, 11}}},
    };
}

/* ---- Vision transformer ---- */

enum { WIDTH = 32, PATCH = 4, GRID = 4 };

static cm_tensor *vision_transformer_forward(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *patches = run(self, "patches", x[0]); /* (batch, WIDTH, rows, columns) */
    /* Positions are learnt on one grid, and stretched over that of each image. */
    cm_shape grid = CM_SHAPE(cm_dim_of(patches, 2), cm_dim_of(patches, 3));
    patches = cm_add(patches, cm_interpolate(cm_member(self, "positions"), .sizes = grid,
                                             .mode = CM_INTERPOLATE_LINEAR));

    cm_tensor *first = cm_expand(cm_member(self, "token"), CM_SHAPE(cm_dim_of(x[0], 0), 1, WIDTH));
    cm_tensor *tokens = cm_concat(CM_TENSORS(first, cm_transpose(cm_flatten(patches, 2), 1, 2)), 1);
    tokens = run(self, "blocks", tokens);
    return run(self, "head", run(self, "norm", cm_squeeze(cm_slice(tokens, 1, 0, 1), 1)));
}

static cm_module *vision_block(void) {
    return cm_nn_transformer_block(WIDTH, 4, 64, .norm_first = true, .activation = cm_gelu);
}

struct exhibit vision_transformer(void) {
    cm_module *self = cm_module_new("VisionTransformer", vision_transformer_forward, NULL, 0);
    cm_add_parameter(self, "token", cm_randn(CM_SHAPE(1, 1, WIDTH)));
    cm_add_parameter(self, "positions", cm_randn(CM_SHAPE(1, WIDTH, GRID, GRID)));
    cm_add_child(self, "patches", cm_nn_conv2d(3, WIDTH, PATCH, .stride = PATCH));
    cm_add_child(self, "blocks", cm_nn_sequential(vision_block(), vision_block()));
    cm_add_child(self, "norm", cm_nn_layer_norm(WIDTH));
    cm_add_child(self, "head", cm_nn_linear(WIDTH, CLASSES));
    return (struct exhibit){
        .model = self,
        .doc = "A vision transformer, for images of any size",
        .inputs = {{"image", CM_F32, CM_SHAPE("batch", 3, "height", "width")}},
        .outputs = {"logits"},
        .sizes = {{"batch", {1, 2, 3}}, {"height", {16, 24, 9}}, {"width", {16, 12, 28}}},
    };
}
