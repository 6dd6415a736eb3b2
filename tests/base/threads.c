#include "base/threads.h"
#include "base/budget.h"
#include "base/folder.h"
#include "support/test.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ITEMS = 1000 };

static void mark(void *counts, int64_t item, void *scratch) {
    volatile int64_t *own = scratch;
    *own = item;
    for (int i = 0; i < 100; i++) ((atomic_int *)counts)[*own] += i == 99;
}

static void *run_jobs(void *unused) {
    atomic_int counts[ITEMS] = {0};
    for (int round = 1; round <= 20; round++) {
        if (!cm_parallel(ITEMS, sizeof(int64_t), mark, counts)) return "no memory";
        for (int i = 0; i < ITEMS; i++)
            if (counts[i] != round) return "an item ran twice, or not at all";
    }
    return unused;
}

TEST(each_item_runs_once_for_any_number_of_callers) {
    cm_set_threads(5);
    pthread_t callers[3];
    for (size_t i = 0; i < COUNT(callers); i++)
        ck_assert(!pthread_create(&callers[i], NULL, run_jobs, NULL));
    for (size_t i = 0; i < COUNT(callers); i++) {
        void *problem;
        ck_assert(!pthread_join(callers[i], &problem));
        ck_assert_pstr_eq(problem, NULL);
    }
}

enum { WIDTH = 3 };

struct stopping {
    atomic_int started;
    atomic_bool cancelled;
};

/* Once each thread is in an item, the alarm must reach them all. */
static void work_until_told(void *context, int64_t item, void *scratch) {
    (void)item, (void)scratch;
    struct stopping *stopping = context;
    if (++stopping->started == WIDTH) stopping->cancelled = true;
    while (!cm_must_stop()) sched_yield();
}

TEST_EACH(an_alarm_stops_a_job_on_every_thread, 2) {
    cm_set_threads(WIDTH);
    struct stopping stopping = {0};
    cm_budget_switch(&(cm_budget){.alarm.cancelled = &stopping.cancelled});
    cm_scope scope = cm_scope_begin();
    if (_i)
        cm_parallel_branches(ITEMS, WIDTH, work_until_told, &stopping);
    else
        ck_assert(!cm_parallel(ITEMS, 0, work_until_told, &stopping));
    ck_assert_int_eq(cm_scope_end(scope), CM_ERROR_CANCELLED);
    ck_assert_int_eq(stopping.started, WIDTH);
    cm_budget_switch(NULL);
    ck_assert_ptr_null(run_jobs(NULL));
}

TEST(the_pool_works_after_a_fork) {
    cm_set_threads(3);
    ck_assert_ptr_null(run_jobs(NULL));
    pid_t child = fork();
    if (!child) _exit(run_jobs(NULL) != NULL);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

struct meeting {
    atomic_int arrived, done;
    int64_t firsts[4];
};

/* Nobody goes on from a first item until all four have one. */
static void meet(void *context, int64_t item, void *scratch) {
    (void)scratch;
    static _Thread_local bool has_begun;
    struct meeting *meeting = context;
    if (!has_begun) meeting->firsts[meeting->arrived++] = item;
    has_begun = true;
    while (meeting->arrived < 4) sched_yield();
}

TEST(each_thread_starts_on_a_share_of_its_own) {
    cm_set_threads(4);
    struct meeting meeting = {0};
    ck_assert(cm_parallel(400, 0, meet, &meeting));
    int shares = 0;
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(meeting.firsts[i] % 100, 0);
        shares |= 1 << meeting.firsts[i] / 100;
    }
    ck_assert_int_eq(shares, 15);
}

/* The first of a worker's share ends last, and late enough for the caller to have gone to sleep. */
static void stall(void *context, int64_t item, void *scratch) {
    (void)scratch;
    struct meeting *meeting = context;
    meeting->arrived += item == ITEMS / 2;
    while (!meeting->arrived || (item == ITEMS / 2 && meeting->done < ITEMS - 1)) sched_yield();
    if (item == ITEMS / 2) usleep(5000);
    meeting->done++;
}

TEST(others_take_the_share_of_a_thread_that_is_held_up) {
    cm_set_threads(2);
    struct meeting meeting = {0};
    ck_assert(cm_parallel(ITEMS, 0, stall, &meeting));
    ck_assert_int_eq(meeting.done, ITEMS);
}

struct tally {
    char *scratch;
    int width;
    atomic_int counts[8], strays;
};

static void tally_item(void *context, int64_t item, void *scratch) {
    struct tally *tally = context;
    tally->counts[item]++;
    tally->strays += ((char *)scratch - tally->scratch) / 64 >= tally->width;
}

static void note_scratch(void *context, int64_t item, void *scratch) {
    (void)item;
    *(void **)context = scratch;
}

TEST(a_late_worker_keeps_out_of_a_narrower_job) {
    char *scratch;
    ck_assert(cm_parallel(1, (size_t)8 * 64, note_scratch, &scratch));
    for (int round = 0; round < 20000; round++) {
        struct tally tally = {scratch, round % 2 ? 2 : 6};
        cm_set_threads(tally.width);
        bool fine = cm_parallel(8, 64, tally_item, &tally) && !tally.strays;
        for (int i = 0; i < 8; i++) fine &= tally.counts[i] == 1;
        if (!fine) ck_abort_msg("round %d went wrong", round);
    }
}

static const int64_t very_many = ((int64_t)1 << 27) + 3;

static void count_the_last(void *count, int64_t item, void *scratch) {
    (void)scratch;
    if (item >= very_many - 10) ++*(atomic_int *)count;
}

TEST(more_items_than_a_share_can_number) {
    cm_set_threads(2);
    atomic_int count = 0;
    ck_assert(cm_parallel(very_many, 0, count_the_last, &count));
    ck_assert_int_eq(count, 10);
}

static int running_threads(void) {
    int count = 0;
    for (const char *const *name = cm_list_folder("/proc/self/task"); *name; name++) {
        char line[256] = "";
        FILE *file = fopen(cm_format("/proc/self/task/%s/stat", *name), "re");
        if (file && fgets(line, sizeof line, file)) count += strrchr(line, ')')[2] == 'R';
        if (file) fclose(file);
    }
    return count;
}

TEST(idle_workers_go_to_sleep) {
    cm_set_threads(4);
    ck_assert_ptr_null(run_jobs(NULL));
    for (int tries = 0; tries < 1000 && running_threads() > 1; tries++) usleep(2000);
    ck_assert_int_eq(running_threads(), 1);
}

TEST(the_default_follows_the_affinity) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    ck_assert(!sched_setaffinity(0, sizeof one, &one));
    cm_set_threads(0);
    ck_assert_int_eq(cm_threads(), 1);
}
