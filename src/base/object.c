#include "base/object.h"

#include "base/budget.h"
#include "base/scope.h"

#include <stdlib.h>

static cm_object *counted(const void *handle) {
    cm_object *object = (cm_object *)handle;
    return object->whole ? object->whole : object;
}

static bool is_static(cm_object *object) {
    return atomic_load_explicit(&object->references, memory_order_relaxed) < 0;
}

void cm_object_start(cm_object *object, const cm_class *class) {
    *object = (cm_object){.class = class, .references = 1};
    if (cm_budgets_are_used()) cm_budget_count_block(object, 1);
}

void *cm_retain(void *handle) {
    if (handle && !is_static(counted(handle)))
        atomic_fetch_add_explicit(&counted(handle)->references, 1, memory_order_relaxed);
    return handle;
}

/* Objects that die while another is being destroyed wait in a list, so that a history of any length
 * is freed without recursion. */
static void bury(cm_object *object) {
    static _Thread_local struct dying {
        cm_object *waiting;
        bool destroying;
    } thread;
    struct dying *dying = cm_found_once(&thread);
    object->next_dead = dying->waiting;
    dying->waiting = object;
    if (dying->destroying) return;
    dying->destroying = true;
    while ((object = dying->waiting)) {
        dying->waiting = object->next_dead;
        object->class->destroy(object);
        free(object);
    }
    dying->destroying = false;
}

void cm_release(void *handle) {
    if (!handle) return;
    cm_object *object = counted(handle);
    /* The only holder need not tell anyone. */
    long references = atomic_load_explicit(&object->references, memory_order_acquire);
    if (references > 1)
        references = atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel);
    if (references != 1) return;
    if (cm_budgets_are_used()) cm_budget_count_block(object, -1);
    if (object->class->destroy)
        bury(object);
    else
        free(object);
}

bool cm_is_unshared(const void *object) {
    return atomic_load_explicit(&counted(object)->references, memory_order_acquire) == 1;
}

void *cm_object_new(const cm_class *class, size_t size) {
    cm_object *object = cm_allocate(1, size);
    if (!object) return NULL;
    cm_object_start(object, class);
    return cm_own(object) == object ? object : NULL;
}

void *cm_share(void *object) {
    return object ? cm_own(cm_retain(object)) : NULL;
}

void *cm_temporary(size_t count, size_t size) {
    static const cm_class class = {"temporary", NULL};
    struct temporary {
        cm_object object;
        max_align_t memory[];
    };
    if (size && count > (SIZE_MAX - sizeof(struct temporary)) / size) {
        cm_fail_memory();
        return NULL;
    }
    struct temporary *temporary = cm_object_new(&class, sizeof *temporary + count * size);
    return temporary ? temporary->memory : NULL;
}

cm_status cm_check(const void *handle, const cm_class *class, const char *function) {
    if (cm_is(handle, class)) return CM_OK;
    CM_TRY(cm_pass(handle));
    if (!handle)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: expected a %s, got NULL", function, class->name);
    return cm_raise(CM_ERROR_ARGUMENT, "%s: expected a %s, got a %s", function, class->name,
                    ((const cm_object *)handle)->class->name);
}
