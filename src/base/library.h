/* Shared libraries that are opened at run time, and the process that opened them. */
#ifndef CM_BASE_LIBRARY_H
#define CM_BASE_LIBRARY_H

#include <cameo/error.h>

/* To be cast to the function's own type. */
typedef void cm_symbol(void);

/* A function of a library, which then stays loaded. NULL, with `status` raised, if either is
 * missing. */
cm_symbol *cm_library_function(const char *library, const char *name, cm_status status);

/* The absolute path of the file that holds this code, in the current scope, whatever the current
 * folder was when it was loaded. NULL if the system does not say. */
const char *cm_library_path(void);

/* An environment variable, or NULL if it is unset or empty, or the process has raised privileges.
 */
const char *cm_environment(const char *name);

/* It changes in a forked child, where a library's threads are gone. */
int64_t cm_process_id(void);

#endif
