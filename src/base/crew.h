/* Threads that share out a job's items. threads.c has the library's two crews. */
#ifndef CM_BASE_CREW_H
#define CM_BASE_CREW_H

#include "base/threads.h"

#include <stdatomic.h>

enum { CM_MOST_THREADS = 256, CM_CACHE_LINE = 64 };

typedef struct cm_crew_job {
    cm_work *work;
    void *context;
    int64_t count;
    char *scratch; /* `scratch_bytes` for each thread, or NULL */
    size_t scratch_bytes;
} cm_crew_job;

/* Where one thread sleeps. */
struct cm_bed {
    atomic_bool occupied;
    cm_mutex lock;
    pthread_cond_t wake;
};

/* A zeroed one has no workers yet. */
typedef struct cm_crew {
    atomic_bool taken;
    int seated;                                         /* changed by whoever has taken it */
    _Alignas(CM_CACHE_LINE) atomic_int_fast64_t undone; /* see crew.c */
    /* The first is the caller's. All that a worker needs to begin comes in one cache line. */
    struct cm_seat {
        _Alignas(2 * CM_CACHE_LINE) atomic_uint_least64_t share;
        cm_crew_job job;
        struct cm_crew *crew;
        struct cm_bed bed;
    } seats[CM_MOST_THREADS];
} cm_crew;

/* Does the job on up to `width` threads, the caller included; or alone, if the crew is busy. */
void cm_crew_perform(cm_crew *crew, const cm_crew_job *job, int width);

/* In a forked child, which has none of its parent's workers. */
void cm_crew_forget(cm_crew *crew);

#endif
