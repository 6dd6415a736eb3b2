/* What one run asks for. It is the running thread's, so it holds for every plan on the way: those
 * of loop bodies, and those that are made in the middle of the run. */
#ifndef CM_RUNTIME_RUN_H
#define CM_RUNTIME_RUN_H

#include "base/object.h"

#include <cameo/profile.h>
#include <cameo/session_options.h>

typedef struct cm_run {
    size_t memory_limit; /* or 0 */
    bool check_nan;
    cm_profile *profile;

    cm_log_callback *log;
    void *log_context;
    cm_log_level log_level;
    const char *log_id, *tag;
} cm_run;

/* NULL when nothing is asked. */
const cm_run *cm_current_run(void);
/* Returns the one before. */
const cm_run *cm_run_switch(const cm_run *run);

/* To the current run's log, if it wants that level. */
bool cm_logs(cm_log_level level);
void cm_log_message(cm_log_level level, const char *format, ...) CM_PRINTF_(2, 3);

#endif
