#include "base/error.h"

#include "base/object.h"
#include "base/scope.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct error {
    cm_object object;
    cm_status status;
    const char *message;
    char text[];
};

static const cm_class error_class = {"error", NULL};
static struct error out_of_memory = {CM_STATIC_OBJECT(&error_class), CM_ERROR_MEMORY,
                                     "out of memory"};

static _Thread_local struct {
    struct error *last;
    cm_error_callback *callback;
    void *context;
    bool announcing; /* the callback is running: it may call the library, and fail */
    int postponements;
    struct error *postponed;
    size_t path_length;
    char path[256];
} thread;

cm_status cm_status_of(const void *handle) {
    return cm_is(handle, &error_class) ? ((const struct error *)handle)->status : CM_OK;
}

const char *cm_error_of(const void *handle) {
    return cm_is(handle, &error_class) ? ((const struct error *)handle)->message : "";
}

cm_status cm_last_status(void) {
    return cm_status_of(thread.last);
}

const char *cm_last_error(void) {
    return cm_error_of(thread.last);
}

void cm_set_last_error(void *error) {
    cm_replace(&thread.last, error);
}

void cm_on_error(cm_error_callback *callback, void *context) {
    thread.callback = callback;
    thread.context = context;
}

/* Takes the caller's reference. */
static void *note(struct error *error) {
    if (!cm_scope_add_error(error)) {
        cm_release(error);
        error = &out_of_memory;
    }
    cm_set_last_error(error);
    return error;
}

static void call_back(const struct error *error) {
    struct error *last = cm_retain(thread.last);
    thread.announcing = true;
    thread.callback(thread.context, error->status, error->message);
    thread.announcing = false;
    cm_set_last_error(last);
    cm_release(last);
}

static void *announce(struct error *error) {
    error = note(error);
    if (!thread.callback || thread.announcing) return error;
    if (!thread.postponements)
        call_back(error);
    else if (!thread.postponed)
        thread.postponed = cm_retain(error);
    return error;
}

void cm_postpone_callback(void) {
    thread.postponements++;
}

void cm_resume_callback(void) {
    struct error *error = thread.postponed;
    if (--thread.postponements || !error) return;
    thread.postponed = NULL;
    if (thread.callback) call_back(error);
    cm_release(error);
}

void cm_try_quietly(void (*work)(void *context), void *context) {
    struct error *last = cm_retain(thread.last);
    cm_error_callback *callback = thread.callback;
    thread.callback = NULL;
    cm_scope scope = cm_scope_begin();
    work(context);
    cm_scope_end(scope);
    thread.callback = callback;
    cm_set_last_error(last);
    cm_release(last);
}

/* With room for so many characters. NULL when memory has run out. */
static struct error *new_error(cm_status status, size_t length) {
    struct error *error = calloc(1, sizeof *error + length + 1);
    if (!error) return NULL;
    cm_object_start(&error->object, &error_class);
    error->status = status;
    error->message = error->text;
    return error;
}

/* Messages quote names from files, and programs print them. It takes over `error`. */
static struct error *as_printable(struct error *error) {
    size_t length = cm_make_printable(NULL, 0, error->text);
    if (length == strlen(error->text)) return error;
    struct error *printable = new_error(error->status, length);
    if (printable) cm_make_printable(printable->text, length + 1, error->text);
    cm_release(error);
    return printable ? printable : &out_of_memory;
}

/* The formatted text followed by `joint` and `tail`. */
CM_PRINTF_(2, 0)
static struct error *compose(cm_status status, const char *format, va_list arguments,
                             const char *joint, const char *tail) {
    va_list again;
    va_copy(again, arguments);
    int measured = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t length = measured > 0 ? (size_t)measured : 0, rest = strlen(joint) + strlen(tail) + 1;
    struct error *error = new_error(status, length + rest);
    if (!error) return &out_of_memory;
    vsnprintf(error->text, length + 1, format, arguments);
    snprintf(error->text + length, rest, "%s%s", joint, tail);
    return as_printable(error);
}

void *cm_fail(cm_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct error *error = compose(status ? status : CM_ERROR_ARGUMENT, format, arguments,
                                  thread.path_length ? ", in " : "", thread.path);
    va_end(arguments);
    return announce(error);
}

void *cm_fail_memory(void) {
    return announce(&out_of_memory);
}

cm_status cm_explain(const char *format, ...) {
    struct error *cause = thread.last ? thread.last : &out_of_memory;
    va_list arguments;
    va_start(arguments, format);
    struct error *error = compose(cause->status, format, arguments, ": ", cause->message);
    va_end(arguments);
    cm_scope_replace_error(cause, error);
    return cm_status_of(note(error));
}

void *cm_failure(void) {
    return note(thread.last ? cm_retain(thread.last) : &out_of_memory);
}

cm_status cm_pass(const void *handle) {
    if (!cm_is(handle, &error_class)) return CM_OK;
    return cm_status_of(note(cm_retain((void *)handle)));
}

size_t cm_path_enter(const char *name) {
    size_t outer = thread.path_length, room = sizeof thread.path - outer;
    if (!name || !*name || room < 3) return outer;
    if (outer) thread.path[thread.path_length++] = '.';
    size_t length = strnlen(name, room - 2);
    memcpy(thread.path + thread.path_length, name, length);
    cm_path_leave(thread.path_length + length);
    return outer;
}

void cm_path_leave(size_t outer) {
    thread.path_length = outer;
    thread.path[outer] = '\0';
}

const char *cm_path(void) {
    return thread.path;
}
