/* Workers spin for a moment after each job, so that the next kernel of a plan finds them awake,
 * and then sleep. */
#include "base/threads.h"

#include "base/memory.h"
#include "base/system.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 256, ALIGNMENT = 64, SPINS_PER_LOOK = 128 };
static const double spin_seconds = 300e-6;

struct job {
    cm_work *work;
    void *context;
    int64_t count;
    char *scratch;
    size_t scratch_bytes;
    int width; /* threads that may take part, the caller included */
    atomic_int_fast64_t next;
};

static struct {
    atomic_bool taken;
    int started;                 /* workers; changed by whoever has taken the pool */
    atomic_int numbered;         /* workers that have picked their number */
    _Atomic(struct job *) job;   /* NULL once the caller has run out of items */
    atomic_uint generation;      /* counts jobs */
    atomic_int inside, sleeping; /* workers that may be looking at the job, and those asleep */
} pool;

static cm_mutex sleep_lock = CM_MUTEX_INIT;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static atomic_int thread_count;

void cm_set_threads(int count) {
    thread_count = CM_MIN(CM_MAX(count, 0), MOST_THREADS);
}

int cm_threads(void) {
    int count = thread_count;
    if (!count) {
        int cores = cm_core_count();
        thread_count = count = CM_MIN(cores, MOST_THREADS);
    }
    return count;
}

/* ---- Scratch ---- */

struct area {
    void *memory;
    size_t bytes;
};

enum { WORKER_AREA, SHARED_AREA, AREAS };
static _Thread_local struct area areas[AREAS];
static pthread_key_t exit_key;

static void free_areas(void *unused) {
    (void)unused;
    for (int i = 0; i < AREAS; i++) free(areas[i].memory);
    memset(areas, 0, sizeof areas);
}

/* A forked child has none of its parent's workers. */
static void forget_workers(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&sleep_lock, NULL);
    pthread_cond_init(&wake, NULL);
}

static void set_up_once(void) {
    pthread_key_create(&exit_key, free_areas);
    pthread_atfork(NULL, NULL, forget_workers);
}

static void set_up(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_once);
}

static void *reserve(struct area *area, size_t bytes) {
    if (!area->memory || area->bytes < bytes) {
        set_up();
        pthread_setspecific(exit_key, areas);
        free(area->memory);
        area->memory = cm_allocate_raw(bytes < SIZE_MAX / 2 ? bytes + ALIGNMENT : SIZE_MAX / 2);
        area->bytes = bytes;
        if (!area->memory) return NULL;
    }
    return (char *)area->memory + (-(uintptr_t)area->memory & (ALIGNMENT - 1));
}

void *cm_shared_scratch(size_t bytes) {
    return reserve(&areas[SHARED_AREA], bytes);
}

/* ---- The pool ---- */

static void take_items(struct job *job, int number) {
    char *scratch = job->scratch ? job->scratch + (size_t)number * job->scratch_bytes : NULL;
    for (int64_t item; (item = job->next++) < job->count;) job->work(job->context, item, scratch);
}

static void await_job(unsigned seen) {
    for (double end = cm_seconds() + spin_seconds; cm_seconds() < end; cm_yield()) {
        for (int i = 0; i < SPINS_PER_LOOK; i++) {
            if (pool.generation != seen) return;
            cm_pause();
        }
    }
    cm_lock(&sleep_lock);
    pool.sleeping++;
    while (pool.generation == seen) pthread_cond_wait(&wake, &sleep_lock);
    pool.sleeping--;
    cm_unlock(&sleep_lock);
}

static void *serve(void *unused) {
    int number = ++pool.numbered;
    for (;;) {
        unsigned seen = pool.generation;
        pool.inside++;
        struct job *job = pool.job;
        if (job && number < job->width) take_items(job, number);
        pool.inside--;
        await_job(seen);
    }
    return unused;
}

/* Signals stay with the program's own threads. A worker that cannot start is done without. */
static void start_workers(int wanted) {
    set_up();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t id; pool.started < wanted && !pthread_create(&id, NULL, serve, NULL);) {
        pthread_detach(id);
        pool.started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void share(struct job *job) {
    if (pool.started < job->width - 1) start_workers(job->width - 1);
    pool.job = job;
    pool.generation++;
    if (pool.sleeping) {
        cm_lock(&sleep_lock);
        pthread_cond_broadcast(&wake);
        cm_unlock(&sleep_lock);
    }
    take_items(job, 0);
    pool.job = NULL;
    for (unsigned spins = 1; pool.inside; spins++) {
        cm_pause();
        if (spins % SPINS_PER_LOOK == 0) cm_yield();
    }
}

bool cm_parallel(int64_t count, size_t scratch_bytes, cm_work *work, void *context) {
    if (count <= 0) return true;
    int threads = count > 1 ? cm_threads() : 1;
    struct job job = {.work = work, .context = context, .count = count};
    job.width = (int)CM_MIN(count, threads);
    if (scratch_bytes) {
        job.scratch_bytes =
            cm_round_up(CM_MIN(scratch_bytes, SIZE_MAX / 2 / MOST_THREADS), ALIGNMENT);
        job.scratch = reserve(&areas[WORKER_AREA], job.scratch_bytes * (size_t)job.width);
        if (!job.scratch) return false;
    }
    if (job.width > 1 && !atomic_exchange(&pool.taken, true)) {
        share(&job);
        pool.taken = false;
    } else {
        take_items(&job, 0);
    }
    return true;
}
