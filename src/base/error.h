/* Raising errors and passing them on.
 *
 * An internal function that fails has already raised its error. It then returns a cm_status other
 * than CM_OK, an error-carrying handle, or NULL or false where its comment says so. */
#ifndef CM_BASE_ERROR_H
#define CM_BASE_ERROR_H

#include <cameo/error.h>

#define CM_TRY(call)                 \
    do {                             \
        cm_status status_ = (call);  \
        if (status_) return status_; \
    } while (0)

/* cm_fail, for functions that return a status. `status` is evaluated twice. */
#define cm_raise(status, ...) (cm_fail(status, __VA_ARGS__), (status))
void *cm_fail_memory(void);

/* The error last raised or passed, as a handle to return. It fails the current scope too. */
void *cm_failure(void);

/* If `handle` carries an error, fails the current scope with it and returns its code. */
cm_status cm_pass(const void *handle);

/* Raises the last error again with `format` and ": " in front, and in place of it. */
cm_status cm_explain(const char *format, ...) CM_PRINTF_(1, 2);

/* Between these, which nest, the error callback is not run. It then hears of the first error. */
void cm_postpone_callback(void);
void cm_resume_callback(void);

/* For work whose failure is nobody's concern. It runs in a scope of its own, and neither the error
 * callback nor cm_last_error tells of it. */
void cm_try_quietly(void (*work)(void *context), void *context);

/* The path of the module that this thread is in, such as "encoder.0". Messages end with it, and
 * traced nodes keep it. cm_path_enter returns what cm_path_leave needs. */
size_t cm_path_enter(const char *name);
void cm_path_leave(size_t outer);
const char *cm_path(void);

/* For scopes: makes `error` the one that cm_last_error describes. NULL forgets it. */
void cm_set_last_error(void *error);

#endif
