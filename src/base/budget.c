#include "base/budget.h"

#include "base/error.h"

#include <inttypes.h>
#include <malloc.h>

/* For handles, shapes and plans, so that a limit which fits a small run's elements is enough. */
enum { SPARE_BYTES = 1 << 20 };

static _Thread_local cm_budget *thread_budget;
atomic_bool cm_budget_has_been_used;

static cm_budget *current(void) {
    return cm_budgets_are_used() ? thread_budget : NULL;
}

cm_budget *cm_budget_switch(cm_budget *budget) {
    cm_budget *before = current();
    if (budget && !cm_budgets_are_used()) cm_budget_has_been_used = true;
    thread_budget = budget;
    return before;
}

size_t cm_budget_most_bytes(void) {
    const cm_budget *budget = current();
    return budget && budget->most_bytes ? budget->most_bytes + SPARE_BYTES : 0;
}

cm_status cm_budget_check(size_t bytes) {
    size_t most = cm_budget_most_bytes();
    if (!most) return CM_OK;
    double total = (double)thread_budget->bytes + (double)bytes;
    if (total <= (double)most) return CM_OK;
    return cm_raise(CM_ERROR_MEMORY, "it needs %.0f bytes or more, and memory_limit_bytes is %zu",
                    total, thread_budget->most_bytes);
}

void cm_budget_count(int64_t bytes) {
    if (cm_budget_most_bytes()) thread_budget->bytes += bytes;
}

void cm_budget_count_block(void *block, int sign) {
    if (cm_budget_most_bytes()) thread_budget->bytes += sign * (int64_t)malloc_usable_size(block);
}

cm_status cm_budget_step(void) {
    cm_budget *budget = current();
    if (!budget) return CM_OK;
    if (++budget->steps > budget->most_steps && budget->most_steps)
        return cm_raise(CM_ERROR_CANCELLED,
                        "the run's loops take more steps than its loop_limit of %" PRId64,
                        budget->most_steps);
    return budget->interrupt ? budget->interrupt() : CM_OK;
}
