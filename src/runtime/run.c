#include "runtime/run.h"

#include "base/system.h"

#include <stdarg.h>

static _Thread_local const cm_run *current;

const cm_run *cm_current_run(void) {
    return current;
}

const cm_run *cm_run_switch(const cm_run *run) {
    const cm_run *before = current;
    current = run;
    return before;
}

bool cm_logs(cm_log_level level) {
    return current && current->log &&
           level >= (current->log_level ? current->log_level : CM_LOG_WARNING);
}

void cm_log_message(cm_log_level level, const char *format, ...) {
    if (!cm_logs(level)) return;
    char raw[2048], message[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    cm_make_printable(message, sizeof message, raw);
    const cm_run *run = cm_run_switch(NULL);
    cm_scope scope = cm_scope_begin();
    run->log(run->log_context, level, run->log_id ? run->log_id : "", run->tag ? run->tag : "",
             message);
    cm_scope_end(scope);
    cm_run_switch(run);
}
