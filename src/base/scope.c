/* A thread's scopes are marks in one stack of references. What is needed to return to the
 * enclosing scope travels in the token, so beginning one cannot fail. */
#include "base/scope.h"

#include "base/object.h"

#include <cameo/autograd.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { KNOWN_DEPTHS = 64 };

struct frame {
    size_t mark, depth, serial;
    bool lost_error; /* there was no memory to hold one */
    bool no_grad;
    struct cm_precision *precision;
};

/* The words of a token: the enclosing frame, and then the scope's own mark and serial. They are
 * moved singly, since a processor is slow to copy whole what it has just pieced together. */
enum { OUTER_MARK, DEPTH, OUTER_SERIAL, LOST_ERROR, NO_GRAD, PRECISION, MARK, SERIAL };

static _Thread_local struct stack {
    void **owned;
    size_t count, capacity, scopes_begun;
    struct frame frame;
    size_t serials[KNOWN_DEPTHS]; /* of the outermost open scopes, to tell a stale token */
} thread;

static pthread_key_t exit_key;

static void release_down_to(struct stack *stack, size_t mark) {
    while (stack->count > mark) cm_release(stack->owned[--stack->count]);
}

static void end_thread(void *unused) {
    (void)unused;
    release_down_to(&thread, 0);
    cm_set_last_error(NULL);
    free(thread.owned);
    memset(&thread, 0, sizeof thread);
}

static void make_exit_key(void) {
    pthread_key_create(&exit_key, end_thread);
}

static bool grow(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    size_t capacity = thread.capacity ? 2 * thread.capacity : 256;
    void **owned = realloc(thread.owned, capacity * sizeof *owned);
    if (!owned) return false;
    thread.owned = owned;
    thread.capacity = capacity;
    pthread_setspecific(exit_key, &thread);
    return true;
}

static inline bool push(void *object) {
    struct stack *stack = cm_found_once(&thread);
    if (stack->count == stack->capacity && !grow()) return false;
    stack->owned[stack->count++] = object;
    return true;
}

void *cm_own(void *object) {
    if (push(object)) return object;
    cm_release(object);
    return cm_fail_memory();
}

bool cm_scope_add_error(void *error) {
    if (push(error)) return true;
    thread.frame.lost_error = true;
    return false;
}

void cm_scope_replace_error(const void *cause, void *error) {
    for (size_t i = thread.frame.mark; i < thread.count; i++) {
        if (thread.owned[i] != cause) continue;
        /* The cause moves up rather than out, since callers may still hold it. */
        if (push(thread.owned[i])) thread.owned[i] = cm_retain(error);
        return;
    }
}

/* Makes the first error above `mark` the thread's last. */
static cm_status first_failure(const struct stack *stack, size_t mark) {
    for (size_t i = mark; i < stack->count; i++) {
        if (!cm_status_of(stack->owned[i])) continue;
        cm_set_last_error(stack->owned[i]);
        return cm_last_status();
    }
    return stack->frame.lost_error ? cm_status_of(cm_fail_memory()) : CM_OK;
}

cm_scope cm_scope_begin(void) {
    struct stack *stack = cm_found_once(&thread);
    struct frame outer = stack->frame;
    size_t mark = stack->count, serial = ++stack->scopes_begun;
    if (outer.depth < KNOWN_DEPTHS) stack->serials[outer.depth] = serial;
    stack->frame.mark = mark;
    stack->frame.depth++;
    stack->frame.serial = serial;
    stack->frame.lost_error = false;
    return (cm_scope){{outer.mark, outer.depth, outer.serial, outer.lost_error, outer.no_grad,
                       (uintptr_t)outer.precision, mark, serial}};
}

static bool is_open(const struct stack *stack, const uint64_t token[]) {
    if (token[DEPTH] >= stack->frame.depth) return false;
    if (token[DEPTH] < KNOWN_DEPTHS) return token[SERIAL] == stack->serials[token[DEPTH]];
    return token[SERIAL] == stack->frame.serial ||
           (token[DEPTH] + 1 < stack->frame.depth && token[MARK] <= stack->frame.mark);
}

cm_status cm_scope_end(cm_scope scope) {
    struct stack *stack = cm_found_once(&thread);
    const uint64_t *token = scope.private_;
    if (!is_open(stack, token))
        return cm_raise(CM_ERROR_ARGUMENT, "cm_scope_end: the scope has already ended");
    cm_status status = first_failure(stack, (size_t)token[MARK]);
    release_down_to(stack, (size_t)token[MARK]);
    stack->frame = (struct frame){
        (size_t)token[OUTER_MARK],
        (size_t)token[DEPTH],
        (size_t)token[OUTER_SERIAL],
        token[LOST_ERROR],
        token[NO_GRAD],
        (struct cm_precision *)(uintptr_t)token[PRECISION], // NOLINT(performance-no-int-to-ptr)
    };
    return status;
}

void *cm_scope_return(cm_scope scope, void *result) {
    cm_pass(result);
    cm_retain(result);
    if (!cm_scope_end(scope)) return result ? cm_own(result) : NULL;
    cm_release(result);
    return cm_failure();
}

cm_status cm_scope_leave(cm_scope scope) {
    return cm_status_of(cm_scope_return(scope, NULL));
}

cm_status cm_scope_status(void) {
    return first_failure(&thread, thread.frame.mark);
}

bool cm_scope_is_open(void) {
    return thread.frame.depth > 0;
}

struct cm_precision *cm_current_precision(void) {
    return thread.frame.precision;
}

void cm_set_precision(struct cm_precision *mode) {
    thread.frame.precision = mode;
}

bool cm_grad_enabled(void) {
    return !thread.frame.no_grad;
}

bool cm_set_grad_enabled(bool enabled) {
    bool was = cm_grad_enabled();
    thread.frame.no_grad = !enabled;
    return was;
}

void cm_no_grad(void) {
    thread.frame.no_grad = true;
}
