/* ResNet-18, with the published weights of timm or torchvision.
 *
 *     resnet model.safetensors resnet18.onnx [images.npy [logits.npy]]
 *
 * It exports the model with a dynamic batch and image size. Given images, as normalized F32
 * (batch, 3, height, width), it prints the ImageNet class of each, and can keep the logits. */
#include <cameo/cameo.h>

#include <stdio.h>

enum { STAGES = 4, STEM_CHANNELS = 64, CLASSES = 1000 };

static const char *const stage_names[STAGES] = {"layer1", "layer2", "layer3", "layer4"};

static cm_tensor *through(cm_module *self, const char *child, cm_tensor *x) {
    return cm_forward(cm_child(self, child), x);
}

/* A batch norm follows each, so a bias would add nothing. */
static cm_module *new_conv(int in, int out, int kernel, int stride) {
    return cm_nn_conv2d(in, out, kernel, .stride = stride, .padding = kernel / 2, .no_bias = true);
}

/* ---- Two convolutions, and a way around them ---- */

static cm_tensor *block(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = cm_relu(through(self, "bn1", through(self, "conv1", x[0])));
    y = through(self, "bn2", through(self, "conv2", y));
    return cm_relu(cm_add(y, through(self, "downsample", x[0])));
}

static cm_module *new_shortcut(int in, int out, int stride) {
    if (in == out && stride == 1) return cm_nn_identity();
    return cm_nn_sequential(new_conv(in, out, 1, stride), cm_nn_batch_norm(out));
}

static cm_module *new_block(int in, int out, int stride) {
    cm_module *self = cm_module_new("BasicBlock", block, NULL, 0);
    cm_add_child(self, "conv1", new_conv(in, out, 3, stride));
    cm_add_child(self, "bn1", cm_nn_batch_norm(out));
    cm_add_child(self, "conv2", new_conv(out, out, 3, 1));
    cm_add_child(self, "bn2", cm_nn_batch_norm(out));
    cm_add_child(self, "downsample", new_shortcut(in, out, stride));
    return self;
}

/* ---- The network: images (batch, 3, height, width) to logits (batch, classes) ---- */

static cm_tensor *resnet(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = cm_relu(through(self, "bn1", through(self, "conv1", x[0])));
    y = cm_max_pool(y, 3, .stride = 2, .padding = 1);
    for (int stage = 0; stage < STAGES; stage++) y = through(self, stage_names[stage], y);
    return through(self, "fc", cm_flatten(cm_adaptive_avg_pool(y, CM_SHAPE(1, 1)), 1));
}

static cm_module *new_resnet(void) {
    cm_module *self = cm_module_new("ResNet", resnet, NULL, 0);
    int channels = STEM_CHANNELS;
    cm_add_child(self, "conv1", new_conv(3, channels, 7, 2));
    cm_add_child(self, "bn1", cm_nn_batch_norm(channels));
    /* Each stage after the first halves the image, and doubles the channels. */
    for (int stage = 0; stage < STAGES; stage++) {
        int factor = stage ? 2 : 1;
        cm_module *first = new_block(channels, channels * factor, factor);
        channels *= factor;
        cm_add_child(self, stage_names[stage],
                     cm_nn_sequential(first, new_block(channels, channels, 1)));
    }
    cm_add_child(self, "fc", cm_nn_linear(channels, CLASSES));
    return self;
}

/* ---- The program ---- */

static void classify(cm_module *net, const char *images_path, const char *logits_path) {
    cm_no_grad();
    cm_set_training(net, false);
    cm_tensor *logits = cm_forward(net, cm_read_npy(images_path));
    const int64_t *classes = cm_data(cm_argmax(logits, 1));
    const float *shares = cm_data(cm_max(cm_softmax(logits, 1), .axes = CM_AXES(1)));
    for (int64_t i = 0; classes && shares && i < cm_size(logits, 0); i++)
        printf("image %lld: class %lld, %.1f%%\n", (long long)i, (long long)classes[i],
               100 * shares[i]);
    if (logits_path) cm_write_npy(logits_path, logits);
}

int main(int count, char **arguments) {
    if (count < 3 || count > 5) {
        fputs("usage: resnet WEIGHTS.safetensors MODEL.onnx [IMAGES.npy [LOGITS.npy]]\n"
              "The weights are model.safetensors from huggingface.co/timm/resnet18.a1_in1k.\n",
              stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    cm_module *net = new_resnet();
    if (!cm_load_state(net, arguments[1])) {
        cm_print_summary(stdout, net);
        cm_export(net, arguments[2],
                  CM_INPUTS(CM_INPUT("images", CM_F32, CM_SHAPE("batch", 3, "height", "width"))),
                  .outputs = CM_NAMES("logits"));
        if (count > 3) classify(net, arguments[3], arguments[4]);
    }
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "resnet: %s\n", cm_last_error());
    return 1;
}
