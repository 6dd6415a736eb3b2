#include "base/worker.h"

#include "base/threads.h"

#include <signal.h>
#include <string.h>

struct cm_worker {
    cm_object object;
    pthread_t thread;
    cm_mutex lock;
    pthread_cond_t changed;
    cm_errand *waiting;
    bool is_running, is_busy;
};

static void perform(void *context) {
    cm_errand *errand = context;
    errand->work(errand);
    errand->error = cm_scope_status() ? cm_retain(cm_failure()) : NULL;
}

/* With the lock held: does the next errand, or waits for a change if it cannot be started. */
static void advance(cm_worker *worker) {
    cm_errand *errand = worker->waiting;
    if (!errand || worker->is_busy) {
        pthread_cond_wait(&worker->changed, &worker->lock);
        return;
    }
    worker->waiting = errand->next;
    worker->is_busy = true;
    cm_unlock(&worker->lock);
    cm_try_quietly(perform, errand);
    cm_lock(&worker->lock);
    worker->is_busy = errand->is_pending = false;
    pthread_cond_broadcast(&worker->changed);
}

static void *serve(void *context) {
    cm_worker *worker = context;
    cm_use_threads(1);
    cm_lock(&worker->lock);
    while (worker->waiting || worker->is_running) advance(worker);
    cm_unlock(&worker->lock);
    return NULL;
}

static void destroy_worker(void *object) {
    cm_worker *worker = object;
    cm_lock(&worker->lock);
    bool was_running = worker->is_running;
    worker->is_running = false;
    pthread_cond_broadcast(&worker->changed);
    cm_unlock(&worker->lock);
    if (was_running) pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
}

cm_worker *cm_worker_new(void) {
    static const cm_class class = {"worker", destroy_worker};
    cm_worker *worker = cm_object_new(&class, sizeof *worker);
    if (!worker) return NULL;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    worker->is_running = true;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&worker->thread, NULL, serve, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!cause) return worker;
    worker->is_running = false;
    cm_fail(CM_ERROR_MEMORY, "cannot start a thread: %s", strerror(cause));
    return NULL;
}

/* The link that leads to a waiting errand, or else the one that ends the list. */
static cm_errand **link_to(cm_worker *worker, const cm_errand *errand) {
    cm_errand **link = &worker->waiting;
    while (*link && *link != errand) link = &(*link)->next;
    return link;
}

void cm_worker_post(cm_worker *worker, cm_errand *errand) {
    cm_lock(&worker->lock);
    errand->next = NULL;
    errand->is_pending = true;
    *link_to(worker, NULL) = errand;
    cm_unlock(&worker->lock);
    pthread_cond_broadcast(&worker->changed);
}

void cm_worker_withdraw(cm_worker *worker, cm_errand *errand) {
    cm_lock(&worker->lock);
    cm_errand **link = link_to(worker, errand);
    if (*link) {
        *link = errand->next;
        errand->is_pending = false;
    }
    cm_unlock(&worker->lock);
}

void cm_worker_help(cm_worker *worker) {
    cm_lock(&worker->lock);
    while (worker->waiting || worker->is_busy) advance(worker);
    cm_unlock(&worker->lock);
}

static void wait_for(cm_worker *worker, const cm_errand *errand) {
    cm_lock(&worker->lock);
    while (errand->is_pending) pthread_cond_wait(&worker->changed, &worker->lock);
    cm_unlock(&worker->lock);
}

void cm_worker_forget(cm_worker *worker, cm_errand *errand) {
    wait_for(worker, errand);
    cm_replace(&errand->error, NULL);
}

cm_status cm_worker_await(cm_worker *worker, cm_errand *errand) {
    wait_for(worker, errand);
    cm_status status = cm_status_of(errand->error);
    /* Raised afresh, so that this thread's error callback hears of it. */
    if (status) cm_fail(status, "%s", cm_error_of(errand->error));
    cm_replace(&errand->error, NULL);
    return status;
}
