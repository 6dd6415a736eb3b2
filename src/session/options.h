/* Checking, completing and keeping a session's options. */
#ifndef CM_SESSION_OPTIONS_H
#define CM_SESSION_OPTIONS_H

#include "onnx/arena.h"

#include <cameo/session_options.h>

/* What the key-value settings come to. */
typedef struct cm_limits {
    double time_limit_ms, memory_limit_bytes, loop_limit, check_nan;
} cm_limits;

/* Changes those that the list, which may be NULL, has. */
cm_status cm_apply_settings(cm_limits *limits, const cm_setting settings[]);

cm_status cm_check_log_level(cm_log_level level);
cm_status cm_check_options(const cm_session_options *options);

/* Gives each option that is zero the value in `defaults`. */
void cm_fill_options(cm_session_options *options, const cm_session_options *defaults);
void cm_apply_preset(cm_session_options *options);

/* Each points what it is given, which may be NULL, at a copy in the arena. Settings must have been
 * checked. False when memory has run out. */
bool cm_keep_text(cm_arena *arena, const char **text);
bool cm_keep_names(cm_arena *arena, const char *const **names);
bool cm_keep_settings(cm_arena *arena, const cm_setting **settings);
bool cm_keep_options(cm_arena *arena, cm_session_options *options);

/* The fields of cm_session_options that JSON can hold, ending in a NULL name. */
typedef struct cm_option_field {
    const char *name;
    size_t offset;
    enum { CM_OPTION_TEXT, CM_OPTION_FLAG, CM_OPTION_COUNT, CM_OPTION_CHOICE } kind;
    const char *const *choices; /* the names of an enum's values from 1 */
} cm_option_field;

extern const cm_option_field cm_option_fields[];

/* "a, b, c" */
cm_text cm_names_text(const char *const names[]);

#endif
