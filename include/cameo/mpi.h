/* A cluster over MPI. This is in libcameo-mpi, and cameo.h does not include it. */
#ifndef CAMEO_MPI_H
#define CAMEO_MPI_H

#include <cameo/cluster.h>

/* All the processes that mpirun started, or this one alone without it. Call it from the main
 * thread. It starts MPI and ends it at exit, unless the program has started it already, for
 * MPI_THREAD_MULTIPLE if it also makes calls of its own during a step.
 *
 * When a rank releases its cluster or exits, those that wait for it fail with CM_ERROR_DEVICE. */
CM_API cm_cluster *cm_mpi_cluster(void);

#endif
