/* Fine-tunes a pretrained ResNet-18 .onnx file on Fashion-MNIST: the body stays as it is, and a new
 * head learns the ten classes. The file that it writes takes the data set's bytes as they are. */
#include <cameo/cameo.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: finetune_resnet RESNET18.onnx OUT.onnx [IMAGES [FOLDER]]\n"
    "It trains on the first IMAGES (all 60000) of the data set's .gz files in FOLDER\n"
    "(/usr/share/datasets/fashion-mnist), and tests on a sixth as many others.\n"
    "To make the model, get model.safetensors from huggingface.co/timm/resnet18.a1_in1k,\n"
    "and run: resnet model.safetensors resnet18.onnx\n";

enum { SIDE = 96, FEATURES = 512, CLASSES = 10, BATCH = 32, EPOCHS = 2 };

/* Gray bytes (N, 28, 28) become what ImageNet's models expect: normalized (N, 3, SIDE, SIDE). */
static cm_tensor *prepare(cm_module *self, cm_tensor *const pixels[]) {
    cm_tensor *gray = cm_div(cm_unsqueeze(pixels[0], 1), cm_scalar(255));
    gray = cm_interpolate(gray, .sizes = CM_SHAPE(SIDE, SIDE), .mode = CM_INTERPOLATE_LINEAR);
    return cm_div(cm_sub(gray, cm_member(self, "mean")), cm_member(self, "deviation"));
}

static cm_module *new_preparation(void) {
    cm_module *self = cm_module_new("Preparation", prepare, NULL, 0);
    const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
    cm_add_buffer(self, "mean", cm_tensor_new(CM_F32, CM_SHAPE(3, 1, 1), mean));
    cm_add_buffer(self, "deviation", cm_tensor_new(CM_F32, CM_SHAPE(3, 1, 1), deviation));
    return self;
}

/* The file up to its last node, which scores ImageNet's classes; frozen, and for any image size. */
static cm_module *load_body(const char *path) {
    cm_model *model = cm_model_open(path);
    const cm_model_info *info = cm_model_describe(model);
    if (!info) return cm_model_module(model);
    size_t count = 0;
    while (info->nodes[count].name) count++;
    if (count < 2 || strcmp(info->nodes[count - 1].op, "Gemm") != 0)
        return cm_fail(CM_ERROR_ARGUMENT, "'%s' does not end in a Gemm, as a ResNet does", path);
    const cm_port *images =
        CM_INPUTS(CM_INPUT(info->inputs[0].name, CM_F32, CM_SHAPE("batch", 3, SIDE, SIDE)));
    cm_module *body = cm_model_module(cm_model_part(model, images, info->nodes[count - 2].outputs));
    cm_freeze(body, "*");
    return body;
}

static cm_loader *load_part(const char *folder, const char *part, long count) {
    char images[4096], labels[4096];
    snprintf(images, sizeof images, "%s/%s-images-idx3-ubyte.gz", folder, part);
    snprintf(labels, sizeof labels, "%s/%s-labels-idx1-ubyte.gz", folder, part);
    return cm_loader_new(CM_TENSORS(cm_slice(cm_read_idx(images), 0, 0, count),
                                    cm_slice(cm_read_idx(labels), 0, 0, count)),
                         BATCH, .shuffle = true);
}

static void run(const char *from, const char *to, long count, const char *folder) {
    cm_seed(1);
    cm_module *net =
        cm_nn_sequential(new_preparation(), load_body(from), cm_nn_linear(FEATURES, CLASSES));
    cm_module_to(net, cm_device_open(NULL));
    cm_loader *loader = load_part(folder, "train", count);
    cm_loader *test = load_part(folder, "t10k", (count + 5) / 6);
    if (cm_scope_status()) return;

    cm_optimizer *adamw = cm_adamw(net, 1e-2, .schedule = CM_COSINE_DECAY,
                                   .decay_steps = EPOCHS * cm_loader_batches(loader));
    cm_trainer *trainer =
        cm_trainer_new(net, adamw, .loss = {"cross_entropy"}, .metrics = CM_METRICS({"accuracy"}),
                       .inputs = CM_INPUTS(CM_INPUT("pixels", CM_U8, CM_SHAPE("batch", 28, 28))),
                       .outputs = CM_NAMES("logits"));
    printf("training %zu of %zu parameters\n", cm_flat_size(net, CM_TRAINABLE_PARAMETERS),
           cm_flat_size(net, CM_ALL_PARAMETERS));
    if (!cm_fit(trainer, loader, .epochs = EPOCHS, .progress = stderr)) return;
    double accuracy = cm_score_of(cm_validate(trainer, test), "accuracy");
    if (!cm_scope_status() && !cm_trainer_export(trainer, to))
        printf("test accuracy: %.2f%%\nwrote %s\n", 100 * accuracy, to);
}

int main(int count, char **arguments) {
    char *end = "";
    long images = count > 3 ? strtol(arguments[3], &end, 10) : 60000;
    if (count < 3 || count > 5 || *end || images < 1 || images > 60000) {
        fputs(usage, stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    run(arguments[1], arguments[2], images,
        count > 4 ? arguments[4] : "/usr/share/datasets/fashion-mnist");
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "finetune_resnet: %s\n", cm_last_error());
    return 1;
}
