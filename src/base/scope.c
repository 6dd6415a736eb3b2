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

struct token {
    struct frame outer;
    size_t mark, serial;
};
_Static_assert(sizeof(struct token) <= sizeof(cm_scope), "the token must fit in a cm_scope");

static _Thread_local struct {
    void **owned;
    size_t count, capacity, scopes_begun;
    struct frame frame;
    size_t serials[KNOWN_DEPTHS]; /* of the outermost open scopes, to tell a stale token */
} thread;

static pthread_key_t exit_key;

static void release_down_to(size_t mark) {
    while (thread.count > mark) cm_release(thread.owned[--thread.count]);
}

static void end_thread(void *unused) {
    (void)unused;
    release_down_to(0);
    cm_set_last_error(NULL);
    free(thread.owned);
    memset(&thread, 0, sizeof thread);
}

static void make_exit_key(void) {
    pthread_key_create(&exit_key, end_thread);
}

static bool push(void *object) {
    if (thread.count == thread.capacity) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, make_exit_key);
        size_t capacity = thread.capacity ? 2 * thread.capacity : 256;
        void **owned = realloc(thread.owned, capacity * sizeof *owned);
        if (!owned) return false;
        thread.owned = owned;
        thread.capacity = capacity;
        pthread_setspecific(exit_key, &thread);
    }
    thread.owned[thread.count++] = object;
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
static cm_status first_failure(size_t mark) {
    for (size_t i = mark; i < thread.count; i++) {
        if (!cm_status_of(thread.owned[i])) continue;
        cm_set_last_error(thread.owned[i]);
        return cm_last_status();
    }
    return thread.frame.lost_error ? cm_status_of(cm_fail_memory()) : CM_OK;
}

cm_scope cm_scope_begin(void) {
    struct token token = {thread.frame, thread.count, ++thread.scopes_begun};
    cm_scope scope = {{0}};
    memcpy(&scope, &token, sizeof token);
    if (token.outer.depth < KNOWN_DEPTHS) thread.serials[token.outer.depth] = token.serial;
    thread.frame.mark = thread.count;
    thread.frame.depth++;
    thread.frame.serial = token.serial;
    thread.frame.lost_error = false;
    return scope;
}

static bool is_open(const struct token *token) {
    size_t depth = token->outer.depth;
    if (depth >= thread.frame.depth) return false;
    if (depth < KNOWN_DEPTHS) return token->serial == thread.serials[depth];
    return token->serial == thread.frame.serial ||
           (depth + 1 < thread.frame.depth && token->mark <= thread.frame.mark);
}

cm_status cm_scope_end(cm_scope scope) {
    struct token token;
    memcpy(&token, &scope, sizeof token);
    if (!is_open(&token))
        return cm_raise(CM_ERROR_ARGUMENT, "cm_scope_end: the scope has already ended");
    cm_status status = first_failure(token.mark);
    release_down_to(token.mark);
    thread.frame = token.outer;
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
    return first_failure(thread.frame.mark);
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
