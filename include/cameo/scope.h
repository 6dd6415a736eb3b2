/* Ownership. Functions borrow their arguments, containers retain what they hold, and every handle
 * that a call returns belongs to the calling thread's innermost scope:
 *
 *     cm_scope scope = cm_scope_begin();
 *     printf("%g\n", cm_item(cm_mean(cm_mul(x, x))));
 *     if (cm_scope_end(scope)) puts(cm_last_error());
 *
 * With no scope open, handles last until the thread exits. A handle is a pointer to one of the
 * opaque types, such as cm_tensor. Structs, lists and text that calls return are none: they cannot
 * be retained, or asked for their status. */
#ifndef CAMEO_SCOPE_H
#define CAMEO_SCOPE_H

#include <cameo/error.h>

/* A token to hand back; its fields are the library's. */
typedef struct cm_scope {
    uint64_t private_[8];
} cm_scope;

CM_API cm_scope cm_scope_begin(void);

/* Releases the scope's handles, ends any scope left open inside it, and restores the gradient
 * and autocast modes. Returns the first failure in the scope, which cm_last_error then describes.
 * The enclosing scope does not hear of it, so a scope is also how to try something and recover. */
CM_API cm_status cm_scope_end(cm_scope scope);

/* Ends the scope and moves `result` to the enclosing one. If anything failed in the scope, the
 * first failure moves out instead, and is returned. */
CM_API void *cm_scope_return(cm_scope scope, void *result);

/* The first failure so far in the innermost scope, which stays open. */
CM_API cm_status cm_scope_status(void);

/* Keep any handle beyond its scope, or for another thread. Both accept NULL. */
CM_API void *cm_retain(void *handle);
CM_API void cm_release(void *handle);

#endif
