#include "base/budget.h"

#include "base/error.h"
#include "base/system.h"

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

const cm_alarm *cm_budget_alarm(void) {
    const cm_budget *budget = current();
    return budget && (budget->alarm.cancelled || budget->alarm.deadline > 0) ? &budget->alarm
                                                                             : NULL;
}

static bool is_cancelled(const cm_alarm *alarm) {
    return alarm->cancelled && *alarm->cancelled;
}

bool cm_must_stop(void) {
    const cm_alarm *alarm = cm_budget_alarm();
    if (!alarm) return false;
    double end = alarm->deadline + (alarm->is_compiling ? alarm->grace : 0);
    return is_cancelled(alarm) || (alarm->deadline > 0 && cm_seconds() > end);
}

cm_status cm_budget_check_time(void) {
    if (!cm_must_stop()) return CM_OK;
    const cm_alarm *alarm = &thread_budget->alarm;
    if (is_cancelled(alarm)) return cm_raise(CM_ERROR_CANCELLED, "the run was cancelled");
    if (!alarm->is_compiling)
        return cm_raise(CM_ERROR_CANCELLED, "the run took longer than its time_limit_ms");
    return cm_raise(CM_ERROR_CANCELLED,
                    "compiling took longer than time_limit_ms and the %.1f s that a model of this "
                    "size has on top",
                    alarm->grace);
}

bool cm_budget_set_compiling(bool is_compiling) {
    cm_budget *budget = current();
    if (!budget) return false;
    bool before = budget->alarm.is_compiling;
    budget->alarm.is_compiling = is_compiling;
    return before;
}

cm_status cm_budget_step(void) {
    cm_budget *budget = current();
    if (!budget) return CM_OK;
    if (++budget->steps > budget->most_steps && budget->most_steps)
        return cm_raise(CM_ERROR_CANCELLED,
                        "the run's loops take more steps than its loop_limit of %" PRId64,
                        budget->most_steps);
    return cm_budget_check_time();
}
