/* Errors. The library never aborts, exits or prints one.
 *
 * A call that fails returns an error-carrying handle, of whatever handle type it was to return.
 * Calls that are given such a handle pass it along, so a run of calls needs one check at its end:
 * see cm_scope_end. Accessors give a neutral value for it (0, false, NaN, "" or NULL). A NULL
 * handle is never an error's; it means "absent", as in "no bias".
 *
 * A message is one line of UTF-8, and safe to print: control characters in it are written \xNN. */
#ifndef CAMEO_ERROR_H
#define CAMEO_ERROR_H

#include <cameo/base.h>

typedef enum cm_status {
    CM_OK = 0,
    CM_ERROR_ARGUMENT,    /* a call was used wrongly */
    CM_ERROR_SHAPE,       /* shapes or types do not fit an op */
    CM_ERROR_RANGE,       /* an index or a label is out of range */
    CM_ERROR_TRACE,       /* a traced function did something that a graph cannot hold */
    CM_ERROR_UNSUPPORTED, /* an operator, type or feature is not available */
    CM_ERROR_FILE,        /* a file could not be read or written */
    CM_ERROR_FORMAT,      /* a file's contents are damaged, or of another kind */
    CM_ERROR_DEVICE,      /* a device is missing or has failed */
    CM_ERROR_MEMORY,
    CM_ERROR_CANCELLED, /* a run was cancelled, or passed its limit of time or of steps */
} cm_status;

/* CM_OK, or the code that an error-carrying handle of any type holds. */
CM_API cm_status cm_status_of(const void *handle);
/* The handle's message, or "". It lasts as long as the handle. */
CM_API const char *cm_error_of(const void *handle);

/* The cause of the failure that this thread was last told of: CM_OK and "" before the first. The
 * message outlives its scope, and lasts until the thread's next failure. */
CM_API cm_status cm_last_status(void);
CM_API const char *cm_last_error(void);

/* Raises an error of your own, as from a module's forward, and returns a handle that carries it. */
CM_API void *cm_fail(cm_status status, const char *format, ...) CM_PRINTF_(2, 3);

/* Has `callback` run wherever this thread raises an error, which is the place for a breakpoint.
 * It does not run when an error is passed along. NULL removes it. */
typedef void cm_error_callback(void *context, cm_status status, const char *message);
CM_API void cm_on_error(cm_error_callback *callback, void *context);

#endif
