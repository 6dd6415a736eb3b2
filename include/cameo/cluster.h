/* Data parallelism. A cluster is several processes, its ranks, that run the same program. Each
 * trains a copy of the model on its part of every batch, and their gradients are averaged:
 *
 *     cm_cluster *cluster = cm_mpi_cluster();
 *     cm_module *net = cm_module_to(make_network(), cm_cluster_device(cluster));
 *     cm_trainer *trainer = cm_trainer_new(net, cm_adamw(net, 1e-3), .loss = {"cross_entropy"},
 *                                          .cluster = cluster);
 *
 * The ranks must make the calls that exchange anything in the same order, each from one thread at a
 * time. A NULL cluster is one process alone. See mpi.h and docs/cluster.md. */
#ifndef CAMEO_CLUSTER_H
#define CAMEO_CLUSTER_H

#include <cameo/data.h>
#include <cameo/optimizer.h>

typedef struct cm_cluster cm_cluster;

/* This process's number, from 0, and how many there are. */
CM_API int cm_cluster_rank(const cm_cluster *cluster);
CM_API int cm_cluster_size(const cm_cluster *cluster);

/* The default device. The ranks of a machine with several GPUs take them in turn, unless
 * CAMEO_PROVIDER names a device by its number or its hardware. */
CM_API cm_device *cm_cluster_device(const cm_cluster *cluster);

/* For a loop of your own; a trainer does this itself. Any of the three may be NULL. Every rank gets
 * rank 0's variables, optimizer state and loader state. The loader is sharded. The optimizer
 * averages gradients over the ranks from now on: in a compiled step, while backward still runs.
 * With an optimizer the generator is rank 0's too, but until the next cm_seed each rank draws
 * other numbers from it. */
CM_API cm_status cm_distribute(cm_cluster *cluster, cm_module *model, cm_optimizer *optimizer,
                               cm_loader *loader);

/* Replaces each value by its sum over the ranks. */
CM_API cm_status cm_cluster_sum(cm_cluster *cluster, double values[], size_t count);

/* ---- Other ways to connect ranks ---- */

/* Its functions return when this rank has its result, and raise errors with cm_fail. The first two
 * run one at a time, on the caller's thread or on one of the cluster's. */
typedef struct cm_transport {
    size_t struct_size;
    int rank, ranks;
    int local_rank; /* among those on this machine */
    void *context;
    /* Adds up F32 or F64 elements in place, to the same bits on every rank. */
    cm_status (*sum)(void *context, cm_dtype dtype, void *elements, size_t count);
    /* Gives every rank the bytes of rank 0. */
    cm_status (*broadcast)(void *context, void *bytes, size_t size);
    /* When the cluster is freed, or could not be made; it may be NULL. */
    void (*close)(void *context);
    char end_;
} cm_transport;

CM_API cm_cluster *cm_cluster_new(const cm_transport *transport);

#endif
