/* Trains a small convolutional network on Fashion-MNIST, exports it as ONNX, loads the file back
 * and checks that it computes what the network in memory does, on the CPU and on Vulkan. */
#include <cameo/cameo.h>

#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: fashion_mnist [OPTION]... [FOLDER]\n"
    "FOLDER holds the data set's four .gz files (/usr/share/datasets/fashion-mnist).\n"
    "  --provider NAME  cpu or vulkan[:N] (a GPU if there is one, else the CPU)\n"
    "  --threads N      CPU threads (all cores)\n"
    "  --epochs N       passes over the training images (2)\n"
    "  --limit N        use only the first N images of each part\n"
    "  --eager          run each step op by op instead of compiling it\n"
    "  --output FILE    where the model goes (build/fashion_mnist.onnx)\n";

struct settings {
    const char *folder, *provider, *output;
    int epochs, limit;
    bool eager;
};

struct job {
    cm_module *net;
    cm_optimizer *adamw;
};

static cm_module *make_network(void) {
    return cm_nn_sequential(
        cm_nn_conv2d(1, 32, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2),  /* 32, 14, 14 */
        cm_nn_conv2d(32, 64, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2), /* 64, 7, 7 */
        cm_nn_flatten(), cm_nn_linear(3136, 128), cm_nn_relu(), cm_nn_linear(128, 10));
}

/* (N, 28, 28) bytes become (N, 1, 28, 28) floats in 0..1. */
static cm_tensor *to_images(cm_tensor *pixels) {
    return cm_div(cm_unsqueeze(pixels, 1), cm_scalar(255));
}

static cm_tensor *train_step(void *context, cm_tensor *const batch[]) {
    struct job *job = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, to_images(batch[0])), batch[1]);
    cm_minimize(job->adamw, loss);
    return loss;
}

static cm_tensor *count_correct(void *net, cm_tensor *const batch[]) {
    cm_tensor *guesses = cm_argmax(cm_forward(net, to_images(batch[0])), -1);
    return cm_sum(cm_equal(guesses, batch[1]));
}

static cm_tensor *read_part(const struct settings *settings, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-ubyte.gz", settings->folder, name);
    cm_tensor *all = cm_read_idx(path);
    return settings->limit ? cm_slice(all, 0, 0, settings->limit) : all;
}

static cm_status train(const struct settings *settings, cm_module *net, cm_loader *loader) {
    const double rate = 2e-3;
    struct job job = {net, cm_adamw(net, rate)};
    cm_function *step = cm_compile(train_step, &job, .no_fallback = true);
    int64_t batches = cm_loader_batches(loader), left = settings->epochs * batches;

    for (int epoch = 1; epoch <= settings->epochs; epoch++) {
        cm_progress *bar = cm_progress_new(stderr, batches, "epoch %d", epoch);
        double smooth_loss = 0;
        for (cm_tensor *const *batch; (batch = cm_loader_next(loader)); left--) {
            cm_scope scope = cm_scope_begin();
            /* The rate falls to zero over the last epoch. */
            if (left < batches)
                cm_set_learning_rate(job.adamw, rate * (double)left / (double)batches);
            double loss = cm_item(settings->eager ? train_step(&job, batch) : cm_call(step, batch));
            smooth_loss = smooth_loss > 0 ? 0.98 * smooth_loss + 0.02 * loss : loss;
            cm_progress_step(bar, "loss %.4f", smooth_loss);
            if (cm_scope_end(scope)) return cm_last_status();
        }
    }
    return cm_scope_status();
}

static double accuracy(cm_module *net, cm_tensor *pixels, cm_tensor *labels) {
    cm_loader *loader = cm_loader_new(CM_TENSORS(pixels, labels), 100);
    cm_function *count = cm_compile(count_correct, net, .no_fallback = true);
    double correct = 0;
    for (cm_tensor *const *batch; (batch = cm_loader_next(loader));)
        correct += cm_item(cm_call(count, batch));
    return correct / (double)cm_size(labels, 0);
}

static cm_status compare(const char *path, const char *provider, cm_tensor *images,
                         cm_tensor *expected) {
    cm_session *session = cm_session_open(path, .provider = provider, .no_fallback = true);
    cm_tensor *logits = cm_session_run(session, CM_TENSORS(images));
    double difference = cm_item(cm_max(cm_abs(cm_sub(logits, expected))));
    if (cm_scope_status()) return cm_last_status();
    printf("largest difference on %s: %.2g\n", provider, difference);
    return CM_OK;
}

/* Better to learn this before training than after. */
static cm_status check_writable(const char *path) {
    char copy[4096];
    snprintf(copy, sizeof copy, "%s", path);
    if (!access(dirname(copy), W_OK)) return CM_OK;
    return cm_status_of(cm_fail(CM_ERROR_FILE, "cannot write '%s': %s; name another --output", path,
                                strerror(errno)));
}

static cm_status run(const struct settings *settings) {
    if (check_writable(settings->output)) return cm_last_status();
    cm_tensor *pixels = read_part(settings, "train-images-idx3");
    cm_tensor *labels = read_part(settings, "train-labels-idx1");
    cm_tensor *test_pixels = read_part(settings, "t10k-images-idx3");
    cm_tensor *test_labels = read_part(settings, "t10k-labels-idx1");
    cm_device *device = cm_device_open(settings->provider);

    cm_seed(1);
    cm_module *net = cm_module_to(make_network(), device);
    cm_loader *loader =
        cm_loader_new(CM_TENSORS(pixels, labels), 64, .shuffle = true, .device = device);
    if (cm_scope_status()) return cm_last_status();
    fprintf(stderr, "training on %s\n", cm_device_description(device));
    if (train(settings, net, loader)) return cm_last_status();

    cm_set_training(net, false);
    double score = accuracy(net, test_pixels, test_labels);
    cm_export(net, settings->output,
              CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 28, 28))),
              .outputs = CM_NAMES("logits"));
    if (cm_scope_status()) return cm_last_status();
    printf("test accuracy: %.2f%%\nwrote %s\n", 100 * score, settings->output);

    cm_tensor *images = to_images(cm_slice(test_pixels, 0, 0, 100));
    cm_tensor *expected = cm_to(cm_forward(net, cm_to(images, device)), cm_cpu());
    if (compare(settings->output, "cpu", images, expected)) return cm_last_status();
    if (!cm_device_exists("vulkan")) {
        printf("there is no Vulkan device to compare on\n");
        return CM_OK;
    }
    return compare(settings->output, "vulkan", images, expected);
}

static int positive(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    if (!*end && value > 0 && value <= 1000000) return (int)value;
    fprintf(stderr, "fashion_mnist: '%s' is not a count\n%s", text, usage);
    exit(2);
}

static struct settings parse(int argc, char **argv) {
    static const struct option options[] = {
        {"provider", required_argument, NULL, 'p'}, {"threads", required_argument, NULL, 't'},
        {"epochs", required_argument, NULL, 'e'},   {"limit", required_argument, NULL, 'l'},
        {"eager", no_argument, NULL, 'g'},          {"output", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},           {0}};
    struct settings settings = {.folder = "/usr/share/datasets/fashion-mnist",
                                .output = "build/fashion_mnist.onnx",
                                .epochs = 2};
    for (int flag; (flag = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (flag == 'p') settings.provider = optarg;
        if (flag == 't') cm_set_threads(positive(optarg));
        if (flag == 'e') settings.epochs = positive(optarg);
        if (flag == 'l') settings.limit = positive(optarg);
        if (flag == 'g') settings.eager = true;
        if (flag == 'o') settings.output = optarg;
        if (flag == 'h' || flag == '?') {
            fputs(usage, flag == 'h' ? stdout : stderr);
            exit(flag == 'h' ? 0 : 2);
        }
    }
    if (optind < argc) settings.folder = argv[optind++];
    if (optind < argc) {
        fputs(usage, stderr);
        exit(2);
    }
    return settings;
}

int main(int argc, char **argv) {
    struct settings settings = parse(argc, argv);
    cm_scope scope = cm_scope_begin();
    cm_status status = run(&settings);
    if (status) fprintf(stderr, "fashion_mnist: %s\n", cm_last_error());
    cm_scope_end(scope);
    return status ? 1 : 0;
}
