/* A progress bar. On a terminal it is one line, redrawn in place; on any other stream it is a
 * plain line at each tenth of the way. */
#ifndef CAMEO_PROGRESS_H
#define CAMEO_PROGRESS_H

#include <cameo/error.h>

#include <stdio.h>

typedef struct cm_progress cm_progress;

/* The line is finished at the last of `total` steps, or when the bar is released. */
CM_API cm_progress *cm_progress_new(FILE *stream, int64_t total, const char *title_format, ...)
    CM_PRINTF_(3, 4);

/* Counts one step, and shows a note beside the bar. */
CM_API void cm_progress_step(cm_progress *bar, const char *note_format, ...) CM_PRINTF_(2, 3);

#endif
