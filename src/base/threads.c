#include "base/threads.h"

#include "base/budget.h"
#include "base/crew.h"
#include "base/memory.h"
#include "base/system.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static cm_crew kernel_crew, branch_crew;

static atomic_int thread_count;
static _Thread_local int own_count;

int cm_use_threads(int count) {
    int before = own_count;
    own_count = CM_MIN(CM_MAX(count, 0), CM_MOST_THREADS);
    return before;
}

void cm_set_threads(int count) {
    thread_count = CM_MIN(CM_MAX(count, 0), CM_MOST_THREADS);
}

int cm_threads(void) {
    int count = own_count ? own_count : thread_count;
    if (!count) {
        int cores = cm_core_count();
        thread_count = count = CM_MIN(cores, CM_MOST_THREADS);
    }
    return count;
}

/* ---- Scratch ---- */

struct area {
    void *memory;
    size_t bytes, alignment;
};

enum { WORKER_AREA, SHARED_AREA, AREAS };
static _Thread_local struct area areas[AREAS];
static pthread_key_t exit_key;

static void free_areas(void *unused) {
    (void)unused;
    for (int i = 0; i < AREAS; i++) free(areas[i].memory);
    memset(areas, 0, sizeof areas);
}

static void forget_workers(void) {
    cm_crew_forget(&kernel_crew);
    cm_crew_forget(&branch_crew);
}

static void set_up_once(void) {
    pthread_key_create(&exit_key, free_areas);
    pthread_atfork(NULL, NULL, forget_workers);
}

static void set_up(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_once);
}

/* So much for each thread is outside any budget: it outlasts the work that first asks for it. */
enum { USUAL_SCRATCH_BYTES = 16 << 20 };

static void *reserve(struct area *area, size_t bytes) {
    if (!area->memory || area->bytes < bytes) {
        size_t usual = (size_t)cm_threads() * USUAL_SCRATCH_BYTES;
        if (bytes > usual && cm_budget_check(bytes - usual)) return NULL;
        set_up();
        pthread_setspecific(exit_key, areas);
        free(area->memory);
        /* Within a huge page, a block that should fit a cache does. */
        area->alignment = bytes > CM_HUGE_PAGE / 4 ? CM_HUGE_PAGE : CM_CACHE_LINE;
        area->bytes = cm_round_up(CM_MIN(bytes, SIZE_MAX / 2), area->alignment);
        cm_budget *budget = cm_budget_switch(NULL);
        area->memory = cm_allocate_raw(area->bytes + area->alignment);
        cm_budget_switch(budget);
        if (!area->memory) return NULL;
    }
    return (char *)area->memory + (-(uintptr_t)area->memory & (area->alignment - 1));
}

void *cm_shared_scratch(size_t bytes) {
    return reserve(&areas[SHARED_AREA], bytes);
}

/* ---- Threads ---- */

bool cm_start_thread(void *(*function)(void *context), void *context) {
    set_up();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t id;
    bool started = !pthread_create(&id, NULL, function, context);
    if (started) pthread_detach(id);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* A job under its caller's alarm, which holds on whichever thread takes an item. */
struct watched {
    cm_work *work;
    void *context;
    cm_alarm alarm;
};

static void work_until_stopped(void *context, int64_t item, void *scratch) {
    const struct watched *watched = context;
    cm_budget lent = {.alarm = watched->alarm};
    bool is_lent = !cm_budget_alarm();
    cm_budget *own = is_lent ? cm_budget_switch(&lent) : NULL;
    if (!cm_must_stop()) watched->work(watched->context, item, scratch);
    if (is_lent) cm_budget_switch(own);
}

static bool perform(cm_crew *crew, const cm_crew_job *job, int width) {
    const cm_alarm *alarm = cm_budgets_are_used() ? cm_budget_alarm() : NULL;
    if (!alarm) {
        cm_crew_perform(crew, job, width);
        return true;
    }
    struct watched watched = {job->work, job->context, *alarm};
    cm_crew_job guarded = *job;
    guarded.work = work_until_stopped;
    guarded.context = &watched;
    cm_crew_perform(crew, &guarded, width);
    return !cm_budget_check_time();
}

bool cm_parallel(int64_t count, size_t scratch_bytes, cm_work *work, void *context) {
    if (count <= 0) return true;
    int threads = count > 1 ? cm_threads() : 1, width = (int)CM_MIN(count, threads);
    cm_crew_job job = {work, context, count};
    if (scratch_bytes) {
        job.scratch_bytes =
            cm_round_up(CM_MIN(scratch_bytes, SIZE_MAX / 2 / CM_MOST_THREADS), CM_CACHE_LINE);
        job.scratch = reserve(&areas[WORKER_AREA], job.scratch_bytes * (size_t)width);
        if (!job.scratch) return false;
    }
    return perform(&kernel_crew, &job, width);
}

void cm_parallel_branches(int64_t count, int threads, cm_work *work, void *context) {
    int width = (int)CM_MIN(count, CM_MIN(threads, CM_MOST_THREADS));
    perform(&branch_crew, &(cm_crew_job){work, context, count}, width);
}
