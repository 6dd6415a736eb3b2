/* What error.c and object.c need of scopes. A scope has failed when it owns an error. */
#ifndef CM_BASE_SCOPE_H
#define CM_BASE_SCOPE_H

#include <cameo/base.h>

/* Takes the caller's reference, unless memory has run out: then it returns false, and the scope
 * fails with that. */
bool cm_scope_add_error(void *error);

/* Has the current scope report `error` where it would have reported `cause`. */
void cm_scope_replace_error(const void *cause, void *error);

/* In a shared library, the address of a thread's own variable takes a call to find, and compilers
 * repeat that call at each use unless the address is hidden from them. */
static inline void *cm_found_once(void *address) {
    __asm__("" : "+r"(address));
    return address;
}

#endif
