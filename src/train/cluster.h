/* A cluster's exchanges. cluster.c makes them, cluster_state.c shares state through them, and
 * average.c averages gradients. */
#ifndef CM_TRAIN_CLUSTER_H
#define CM_TRAIN_CLUSTER_H

#include "base/worker.h"

#include <cameo/checkpoint.h>
#include <cameo/cluster.h>

struct cm_cluster {
    cm_object object;
    cm_transport transport;
    cm_worker *worker; /* for those that need not be waited for at once */
};

/* Passes for NULL. */
cm_status cm_check_cluster(const cm_cluster *cluster, const char *function);

/* An errand for the worker: a sum, or without a `dtype` a broadcast of `count` bytes. */
typedef struct cm_exchange {
    cm_errand errand;
    cm_cluster *cluster;
    cm_dtype dtype;
    void *data;
    size_t count;
} cm_exchange;

void cm_start_exchange(cm_exchange *exchange);

/* Gives every rank the bytes of rank 0. */
cm_status cm_broadcast(cm_cluster *cluster, void *bytes, size_t size);

/* The same for the values of variables, among several ranks; and for a file that rank 0 reads. */
cm_status cm_share_variables(cm_cluster *cluster, const cm_named variables[]);
cm_checkpoint *cm_open_shared_checkpoint(cm_cluster *cluster, const char *path);

/* Replaces each gradient that is not NULL by its mean over the ranks. */
cm_status cm_average_gradients(cm_cluster *cluster, cm_tensor *const parameters[],
                               cm_tensor *gradients[], size_t count);

#endif
