/* usage: rank RUN...
 * One rank of some trainings. A RUN is a name and settings, as in "plain,batch=4,dropout=1". Each
 * rank saves its variables as NAME.RANK.npy and a dropout mask as NAME.RANK.mask.npy. */
#include <cameo/cameo.h>
#include <cameo/mpi.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 40, HELD_OUT = 9, FEATURES = 6, WIDTH = 256, CLASSES = 3 };

struct run {
    const char *text;
    cm_cluster *cluster;
    int rank;
    char name[64];
};

static int setting(const struct run *run, const char *key, int otherwise) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, ",%s=", key);
    const char *found = strstr(run->text, pattern);
    return found ? (int)strtol(found + strlen(pattern), NULL, 10) : otherwise;
}

struct path {
    char chars[128];
};

static struct path own_path(const struct run *run, const char *ending) {
    struct path path;
    snprintf(path.chars, sizeof path.chars, "%s.%d.%s", run->name, run->rank, ending);
    return path;
}

/* Only the last rank stops, fails or dies. */
static bool on_step(void *context, const cm_fit_state *state) {
    const struct run *run = context;
    if (run->rank != cm_cluster_size(run->cluster) - 1) return false;
    if (state->steps == setting(run, "die", 0)) raise(SIGKILL);
    if (state->steps == setting(run, "fail", 0)) cm_fail(CM_ERROR_FILE, "the disk is on fire");
    return state->steps == setting(run, "stop", 0);
}

static cm_module *make_network(const struct run *run) {
    bool is_noisy = setting(run, "dropout", 0);
    int width = WIDTH + run->rank * setting(run, "wider", 0);
    return cm_nn_sequential(cm_nn_linear(FEATURES, WIDTH), cm_nn_tanh(),
                            is_noisy ? cm_nn_batch_norm(WIDTH) : cm_nn_identity(),
                            cm_nn_dropout(is_noisy ? 0.5 : 0), cm_nn_linear(WIDTH, width),
                            cm_nn_tanh(), cm_nn_linear(width, CLASSES));
}

static void save(const struct run *run, cm_module *net) {
    cm_tensor *all = cm_zeros(CM_SHAPE(0));
    for (const cm_named *named = cm_variables(net); named->name; named++) {
        cm_tensor *flat = cm_reshape(cm_cast(cm_to(named->tensor, cm_cpu()), CM_F32), CM_SHAPE(-1));
        all = cm_concat(CM_TENSORS(all, flat), 0);
    }
    cm_write_npy(own_path(run, "npy").chars, all);
    cm_write_npy(own_path(run, "mask.npy").chars, cm_dropout(cm_ones(CM_SHAPE(64)), 0.5));
}

static void train(struct run *run) {
    cm_seed(1);
    cm_tensor *x = cm_randn(CM_SHAPE(ROWS + HELD_OUT, FEATURES));
    cm_tensor *y = cm_argmax(cm_slice(x, 1, 0, CLASSES), 1);
    if (run->rank && setting(run, "nan", 0)) x = cm_log(x);
    /* The ranks start with different weights and orders. */
    cm_seed(2 + (uint64_t)run->rank);
    cm_module *net = cm_module_to(make_network(run), cm_cluster_device(run->cluster));
    cm_loader *loader =
        cm_loader_new(CM_TENSORS(x, y), setting(run, "batch", 4), .shuffle = true, .prefetch = 1);
    cm_loader *validation = cm_loader_split(loader, (double)HELD_OUT / (ROWS + HELD_OUT));
    bool is_mixed = setting(run, "mixed", 0);
    cm_trainer *trainer = cm_trainer_new(
        net, cm_sgd(net, 0.1, .momentum = 0.9, .clip_norm = 1, .loss_scaling = is_mixed),
        .loss = {"cross_entropy"}, .eager = setting(run, "eager", 0),
        .autocast = is_mixed ? CM_F16 : CM_NO_DTYPE, .cluster = run->cluster);
    /* Each has paths of its own, as on machines that share no disk. */
    if (cm_fit(trainer, loader, .epochs = setting(run, "epochs", 2),
               .accumulate = setting(run, "accumulate", 1), .validation = validation,
               .history = own_path(run, "csv").chars,
               .checkpoint = own_path(run, "checkpoint").chars,
               .checkpoint_steps = setting(run, "every", 0), .resume = true, .on_step = on_step,
               .context = run))
        save(run, net);
}

int main(int argc, char **argv) {
    cm_set_threads(1);
    cm_cluster *cluster = cm_mpi_cluster();
    for (int i = 1; i < argc; i++) {
        struct run run = {argv[i], cluster, cm_cluster_rank(cluster)};
        snprintf(run.name, sizeof run.name, "%.*s", (int)strcspn(argv[i], ","), argv[i]);
        cm_scope scope = cm_scope_begin();
        train(&run);
        if (!cm_scope_end(scope)) continue;
        fprintf(stderr, "rank %d: %s\n", run.rank, cm_last_error());
        return 1;
    }
    return 0;
}
