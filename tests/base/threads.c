#include "base/threads.h"
#include "support/test.h"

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

TEST(the_pool_works_after_a_fork) {
    cm_set_threads(3);
    ck_assert_ptr_null(run_jobs(NULL));
    pid_t child = fork();
    if (!child) _exit(run_jobs(NULL) != NULL);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}
