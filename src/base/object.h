/* What every handle is: a counted object, usually owned by a scope. */
#ifndef CM_BASE_OBJECT_H
#define CM_BASE_OBJECT_H

#include "base/error.h"
#include "base/memory.h"

#include <cameo/scope.h>

#include <stdatomic.h>

typedef struct cm_class {
    const char *name;              /* as in "expected a tensor" */
    void (*destroy)(void *object); /* releases what it holds; may be NULL */
} cm_class;

typedef struct cm_object {
    const cm_class *class;
    atomic_long references;  /* negative for a static object */
    struct cm_object *whole; /* the object that this is a part of, and that counts for it */
    struct cm_object *next_dead;
} cm_object;

#define CM_STATIC_OBJECT(its_class) \
    { .class = (its_class), .references = -1 }

/* A zeroed object that belongs to the current scope, or NULL with the failure raised. Its destroy
 * function must cope with a half-built one. */
void *cm_object_new(const cm_class *class, size_t size);

/* Starts the count of memory from cm_allocate at one, for the caller. */
void cm_object_start(cm_object *object, const cm_class *class);

/* Hands the caller's reference to the current scope. Returns the object, or an error. */
void *cm_own(void *object);
/* Gives the current scope a reference of its own. */
void *cm_share(void *object);

/* Ends a scope inside the library: like cm_scope_end, but a failure reaches the enclosing scope. */
cm_status cm_scope_leave(cm_scope scope);

/* Zeroed memory that lasts as long as the current scope, or NULL with the failure raised. */
void *cm_temporary(size_t count, size_t size);

/* Room for `count` items: the local array `few` if it is enough, else a temporary. */
#define CM_ROOM(few, count)                           \
    ((size_t)(count) <= CM_COUNT(few) ? (void *)(few) \
                                      : cm_temporary((size_t)(count), sizeof *(few)))

/* Replaces the reference in `*slot`. */
#define cm_replace(slot, object)     \
    do {                             \
        void *old_ = *(slot);        \
        *(slot) = cm_retain(object); \
        cm_release(old_);            \
    } while (0)

static inline bool cm_is(const void *handle, const cm_class *class) {
    return handle && ((const cm_object *)handle)->class == class;
}

/* Whether the caller's reference is the only one. */
bool cm_is_unshared(const void *object);

/* Checks a public function's argument. An error is passed along; NULL or another kind of handle
 * raises one that names `function`. */
cm_status cm_check(const void *handle, const cm_class *class, const char *function);

/* Whether this thread's ops keep history, and whether it has a scope open. */
bool cm_grad_enabled(void);
bool cm_scope_is_open(void);

/* This thread's mixed precision (trace/precision.h), or NULL. It is set until the scope ends. */
struct cm_precision *cm_current_precision(void);
void cm_set_precision(struct cm_precision *mode);

#endif
