/* What a piece of work may spend: memory, time, and steps of loops. It is the working thread's. */
#ifndef CM_BASE_BUDGET_H
#define CM_BASE_BUDGET_H

#include <cameo/error.h>

#include <stdatomic.h>

/* When work is to stop. Once it has rung, it keeps ringing. */
typedef struct cm_alarm {
    const atomic_bool *cancelled; /* may be NULL */
    double deadline;              /* by cm_seconds, or 0 */
    double grace;                 /* the seconds by which compiling may pass that */
    bool is_compiling;
} cm_alarm;

typedef struct cm_budget {
    size_t most_bytes;  /* or 0 */
    int64_t most_steps; /* or 0 */
    cm_alarm alarm;
    int64_t bytes, steps; /* so far. What is freed counts against `bytes`, whoever made it */
} cm_budget;

/* NULL stands for none. Returns the one before. */
cm_budget *cm_budget_switch(cm_budget *budget);

/* Whether any thread has ever had one. Every allocation asks this first, since a shared library
 * takes a call to find a thread's own variable. */
extern atomic_bool cm_budget_has_been_used;
static inline bool cm_budgets_are_used(void) {
    return atomic_load_explicit(&cm_budget_has_been_used, memory_order_relaxed);
}

/* Fails unless so much more memory may be taken. */
cm_status cm_budget_check(size_t bytes);
/* Counts memory that has been taken, or given back if `bytes` is negative. */
void cm_budget_count(int64_t bytes);
/* The same for a block from malloc, with a `sign` of 1 or -1. */
void cm_budget_count_block(void *block, int sign);

/* The most bytes that one value may stand for, whether or not they are ever stored; or 0. */
size_t cm_budget_most_bytes(void);

/* This thread's, or NULL if it has none that could ring. */
const cm_alarm *cm_budget_alarm(void);
/* Whether the work is to stop. It raises nothing, so the `work` of cm_parallel may ask, and leave a
 * long item unfinished. */
bool cm_must_stop(void);
/* Fails if so. */
cm_status cm_budget_check_time(void);
/* A plan that is given up is made from the start by the next run, so compiling has more time than
 * running. Returns what it was before. */
bool cm_budget_set_compiling(bool is_compiling);

/* Counts a step of a loop, and fails if the work is to stop. */
cm_status cm_budget_step(void);

#endif
