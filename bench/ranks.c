/* usage: mpirun -n RANKS ranks [BATCH]
 * How many images a second cm_fit takes the CNN through, on one thread for each rank. Each round
 * times one rank while the others sleep, then all apart, which is the most that the machine allows,
 * and then all as a cluster. */
#include "models.h"

#include <cameo/mpi.h>

#include <stdlib.h>
#include <time.h>

enum { MOST_ROUNDS = 15, SECONDS = 7, ROWS_PER_RANK = 1024 };
enum { ALONE, APART, TOGETHER, WAYS };

struct training {
    cm_trainer *trainer;
    cm_loader *loader;
};

static struct training new_training(cm_cluster *cluster, int64_t batch_size) {
    int64_t rows = (int64_t)ROWS_PER_RANK * cm_cluster_size(cluster);
    cm_module *net = new_cnn(32);
    cm_tensor *images = cm_rand(CM_SHAPE(rows, 1, 28, 28)),
              *labels = cm_randint(0, 10, CM_SHAPE(rows));
    return (struct training){
        cm_trainer_new(net, cm_adamw(net, 1e-3), .loss = {"cross_entropy"}, .cluster = cluster),
        cm_loader_new(CM_TENSORS(images, labels), batch_size, .shuffle = true)};
}

/* Once all ranks have come. */
static double meeting_time(cm_cluster *cluster) {
    cm_cluster_sum(cluster, &(double){0}, 1);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *label, const double speeds[], const double alone[], size_t rounds) {
    double sorted[MOST_ROUNDS] = {0}, ratios[MOST_ROUNDS] = {0};
    for (size_t round = 0; round < rounds; round++) {
        sorted[round] = speeds[round];
        ratios[round] = speeds[round] / alone[round];
    }
    qsort(sorted, rounds, sizeof(double), by_value);
    qsort(ratios, rounds, sizeof(double), by_value);
    printf("%-14s %7.0f images/s  %.2f times one (%.2f to %.2f)\n", label, sorted[rounds / 2],
           ratios[rounds / 2], ratios[0], ratios[rounds - 1]);
}

static void measure(cm_cluster *cluster, int64_t batch_size) {
    int rank = cm_cluster_rank(cluster), ranks = cm_cluster_size(cluster);
    struct training own = new_training(NULL, batch_size),
                    shared = new_training(cluster, batch_size);
    cm_fit(own.trainer, own.loader);
    cm_fit(shared.trainer, shared.loader);
    double speeds[WAYS][MOST_ROUNDS] = {{0}}, spent = 0;
    size_t rounds = 0;
    do {
        for (int way = 0; way < WAYS; way++) {
            const struct training *training = way == TOGETHER ? &shared : &own;
            double start = meeting_time(cluster);
            if (way != ALONE || !rank) cm_fit(training->trainer, training->loader);
            double seconds = (meeting_time(cluster) - start) / ranks;
            cm_cluster_sum(cluster, &seconds, 1);
            speeds[way][rounds] = ROWS_PER_RANK * (way == ALONE ? 1 : ranks) / seconds;
            spent += seconds;
        }
    } while (++rounds < MOST_ROUNDS && spent < (double)SECONDS && !cm_scope_status());
    if (rank || cm_scope_status()) return;
    printf("%d ranks of one thread, %d images each a step; medians of %zu rounds\n", ranks,
           (int)batch_size, rounds);
    report("one rank", speeds[ALONE], speeds[ALONE], rounds);
    report("all, apart", speeds[APART], speeds[ALONE], rounds);
    report("all, together", speeds[TOGETHER], speeds[ALONE], rounds);
}

int main(int argc, char **argv) {
    cm_set_threads(1);
    cm_scope scope = cm_scope_begin();
    measure(cm_mpi_cluster(), argc > 1 ? strtol(argv[1], NULL, 10) : 64);
    cm_status status = cm_scope_status();
    if (status) fprintf(stderr, "ranks: %s\n", cm_last_error());
    cm_scope_end(scope);
    return status ? 1 : 0;
}
