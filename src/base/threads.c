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

struct pool {
    atomic_bool taken;
    int started;                 /* workers; changed by whoever has taken the pool */
    atomic_int numbered;         /* workers that have picked their number */
    _Atomic(struct job *) job;   /* NULL once the caller has run out of items */
    atomic_uint generation;      /* counts jobs */
    atomic_int inside, sleeping; /* workers that may be looking at the job, and those asleep */
    cm_mutex sleep_lock;
    pthread_cond_t wake;
};

#define NEW_POOL \
    { .sleep_lock = CM_MUTEX_INIT, .wake = PTHREAD_COND_INITIALIZER }
static struct pool kernel_pool = NEW_POOL, branch_pool = NEW_POOL;

static atomic_int thread_count;
static _Thread_local int own_count;

int cm_use_threads(int count) {
    int before = own_count;
    own_count = CM_MIN(CM_MAX(count, 0), MOST_THREADS);
    return before;
}

void cm_set_threads(int count) {
    thread_count = CM_MIN(CM_MAX(count, 0), MOST_THREADS);
}

int cm_threads(void) {
    int count = own_count ? own_count : thread_count;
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
    kernel_pool = (struct pool)NEW_POOL;
    branch_pool = (struct pool)NEW_POOL;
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

static void await_job(struct pool *pool, unsigned seen) {
    for (double end = cm_seconds() + spin_seconds; cm_seconds() < end; cm_yield()) {
        for (int i = 0; i < SPINS_PER_LOOK; i++) {
            if (pool->generation != seen) return;
            cm_pause();
        }
    }
    cm_lock(&pool->sleep_lock);
    pool->sleeping++;
    while (pool->generation == seen) pthread_cond_wait(&pool->wake, &pool->sleep_lock);
    pool->sleeping--;
    cm_unlock(&pool->sleep_lock);
}

static void *serve(void *context) {
    struct pool *pool = context;
    int number = ++pool->numbered;
    for (;;) {
        unsigned seen = pool->generation;
        pool->inside++;
        struct job *job = pool->job;
        if (job && number < job->width) take_items(job, number);
        pool->inside--;
        await_job(pool, seen);
    }
    return NULL;
}

bool cm_start_thread(void *(*function)(void *context), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t id;
    bool started = !pthread_create(&id, NULL, function, context);
    if (started) pthread_detach(id);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* A worker that cannot start is done without. */
static void start_workers(struct pool *pool, int wanted) {
    set_up();
    while (pool->started < wanted && cm_start_thread(serve, pool)) pool->started++;
}

static void share(struct pool *pool, struct job *job) {
    if (pool->started < job->width - 1) start_workers(pool, job->width - 1);
    pool->job = job;
    pool->generation++;
    if (pool->sleeping) {
        cm_lock(&pool->sleep_lock);
        pthread_cond_broadcast(&pool->wake);
        cm_unlock(&pool->sleep_lock);
    }
    take_items(job, 0);
    pool->job = NULL;
    for (unsigned spins = 1; pool->inside; spins++) {
        cm_pause();
        if (spins % SPINS_PER_LOOK == 0) cm_yield();
    }
}

static void perform(struct pool *pool, struct job *job) {
    if (job->width > 1 && !atomic_exchange(&pool->taken, true)) {
        share(pool, job);
        pool->taken = false;
    } else {
        take_items(job, 0);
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
    perform(&kernel_pool, &job);
    return true;
}

void cm_parallel_branches(int64_t count, int threads, cm_work *work, void *context) {
    struct job job = {.work = work, .context = context, .count = count};
    job.width = (int)CM_MIN(count, CM_MIN(threads, MOST_THREADS));
    perform(&branch_pool, &job);
}
