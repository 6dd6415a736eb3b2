/* Trains a small convolutional network on Fashion-MNIST, on as many ranks as mpirun starts:
 *
 *     mpirun -n 2 build/examples/data_parallel [FOLDER]
 *
 * It keeps a checkpoint, so a job that was killed goes on when it is started again. */
#include <cameo/cameo.h>
#include <cameo/mpi.h>

#include <stdio.h>

static const char checkpoint[] = "data_parallel.checkpoint", output[] = "data_parallel.onnx";

static cm_module *make_network(void) {
    return cm_nn_sequential(
        cm_nn_conv2d(1, 32, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2),  /* 32, 14, 14 */
        cm_nn_conv2d(32, 64, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2), /* 64, 7, 7 */
        cm_nn_flatten(), cm_nn_dropout(0.2), cm_nn_linear(3136, 128), cm_nn_relu(),
        cm_nn_linear(128, 10));
}

/* The batch size is each rank's. */
static cm_loader *open_part(const char *folder, const char *part, bool shuffle) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, part);
    cm_tensor *images = cm_div(cm_unsqueeze(cm_read_idx(path), 1), cm_scalar(255));
    snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte.gz", folder, part);
    return cm_loader_new(CM_TENSORS(images, cm_read_idx(path)), 32, .shuffle = shuffle);
}

static void train(const char *folder) {
    cm_cluster *cluster = cm_mpi_cluster();
    cm_module *net = cm_module_to(make_network(), cm_cluster_device(cluster));
    cm_trainer *trainer = cm_trainer_new(
        net, cm_adamw(net, 2e-3), .loss = {"cross_entropy"}, .metrics = CM_METRICS({"accuracy"}),
        .inputs = CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 28, 28))),
        .outputs = CM_NAMES("logits"), .cluster = cluster);
    const cm_fit_state *state =
        cm_fit(trainer, open_part(folder, "train", true), .epochs = 2,
               .validation = open_part(folder, "t10k", false), .progress = stderr,
               .checkpoint = checkpoint, .checkpoint_steps = 200, .resume = true);

    if (!state || cm_cluster_rank(cluster) != 0 || cm_trainer_export(trainer, output)) return;
    remove(checkpoint);
    printf("test accuracy on %d ranks: %.2f%%\nwrote %s\n", cm_cluster_size(cluster),
           100 * cm_score_of(state->scores, "val_accuracy"), output);
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: mpirun -n RANKS data_parallel [FOLDER]\n"
              "FOLDER holds the data set's four .gz files (/usr/share/datasets/fashion-mnist).\n",
              stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    train(argc == 2 ? argv[1] : "/usr/share/datasets/fashion-mnist");
    cm_status status = cm_scope_status();
    if (status) fprintf(stderr, "data_parallel: %s\n", cm_last_error());
    cm_scope_end(scope);
    return status ? 1 : 0;
}
