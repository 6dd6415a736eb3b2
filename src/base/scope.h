/* What error.c needs of scopes. A scope has failed when it owns an error. */
#ifndef CM_BASE_SCOPE_H
#define CM_BASE_SCOPE_H

#include <cameo/base.h>

/* Takes the caller's reference, unless memory has run out: then it returns false, and the scope
 * fails with that. */
bool cm_scope_add_error(void *error);

/* Has the current scope report `error` where it would have reported `cause`. */
void cm_scope_replace_error(const void *cause, void *error);

#endif
