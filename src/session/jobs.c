/* Runs in the background: one queue for the process, and threads that end when it stays empty. */
#include "base/options.h"
#include "base/system.h"
#include "session/session.h"

#include <time.h>

enum { IDLE_SECONDS = 1 };

struct cm_job {
    cm_object object;
    cm_arena *arena;
    cm_session *session;
    cm_tensor_list held;
    cm_tensor **inputs;
    cm_run_options options;
    cm_job_callback *callback;
    void *context;
    cm_tensor *result;
    bool is_done; /* under the queue's lock */
    cm_job *next;
};

#define NEW_QUEUE \
    { CM_MUTEX_INIT, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER }

static struct queue {
    cm_mutex lock;
    pthread_cond_t added, finished;
    cm_job *first, *last;
    int waiting, workers, idle;
} queue = NEW_QUEUE;

/* What a job needs only until it has run. */
static void let_go(cm_job *job) {
    cm_list_free(&job->held);
    job->held = (cm_tensor_list){0};
    cm_replace(&job->session, NULL);
    cm_replace(&job->options.canceller, NULL);
    cm_replace(&job->options.profile, NULL);
    cm_replace(&job->arena, NULL);
}

static void destroy_job(void *object) {
    cm_job *job = object;
    let_go(job);
    cm_release(job->result);
}

static const cm_class job_class = {"job", destroy_job};

/* ---- Workers ---- */

static void perform(cm_job *job) {
    cm_scope scope = cm_scope_begin();
    job->result = cm_retain(cm_session_run_with(job->session, job->inputs, &job->options));
    cm_scope_end(scope);
    scope = cm_scope_begin();
    if (job->callback) job->callback(job->context, job->result);
    cm_scope_end(scope);
    let_go(job);
    cm_lock(&queue.lock);
    job->is_done = true;
    pthread_cond_broadcast(&queue.finished);
    cm_unlock(&queue.lock);
    cm_release(job);
}

/* NULL when the worker is to end. */
static cm_job *take_next(void) {
    struct timespec end;
    timespec_get(&end, TIME_UTC);
    end.tv_sec += IDLE_SECONDS;
    cm_lock(&queue.lock);
    queue.idle++;
    while (!queue.first && !pthread_cond_timedwait(&queue.added, &queue.lock, &end)) continue;
    queue.idle--;
    cm_job *job = queue.first;
    if (job) queue.first = job->next;
    --*(job ? &queue.waiting : &queue.workers);
    cm_unlock(&queue.lock);
    return job;
}

static void *serve(void *unused) {
    for (cm_job *job; (job = take_next());) perform(job);
    return unused;
}

/* A forked child has none of its parent's workers. */
static void forget_workers(void) {
    queue = (struct queue)NEW_QUEUE;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

static cm_status enqueue(cm_job *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int most = CM_MAX(cm_core_count(), 2);
    cm_lock(&queue.lock);
    if (queue.idle <= queue.waiting && queue.workers < most)
        queue.workers += cm_start_thread(serve, NULL);
    bool has_worker = queue.workers;
    if (has_worker) {
        *(queue.first ? &queue.last->next : &queue.first) = cm_retain(job);
        queue.last = job;
        queue.waiting++;
        pthread_cond_signal(&queue.added);
    }
    cm_unlock(&queue.lock);
    return has_worker ? CM_OK : cm_raise(CM_ERROR_MEMORY, "cannot start a thread for the run");
}

/* ---- Starting and waiting ---- */

/* With the item that ends it. */
static void *copy_list(cm_job *job, const void *list, size_t count, size_t size) {
    void *copy = cm_arena_allocate(job->arena, (count + 1) * size);
    return copy ? memcpy(copy, list, (count + 1) * size) : NULL;
}

static cm_status hold(cm_job *job, cm_tensor *x) {
    CM_TRY(cm_pass(x));
    return cm_list_add(&job->held, x);
}

static cm_status keep_inputs(cm_job *job, cm_tensor *const inputs[]) {
    size_t count = (size_t)cm_list_length(inputs);
    for (size_t i = 0; i < count; i++) CM_TRY(hold(job, inputs[i]));
    if (inputs && !(job->inputs = copy_list(job, inputs, count, sizeof(cm_tensor *))))
        return CM_ERROR_MEMORY;
    const cm_named *given = job->options.inputs;
    if (!given) return CM_OK;
    for (count = 0; given[count].name; count++) CM_TRY(hold(job, given[count].tensor));
    cm_named *named = copy_list(job, given, count, sizeof *named);
    for (size_t i = 0; named && i < count; i++) cm_keep_text(job->arena, &named[i].name);
    job->options.inputs = named;
    return cm_scope_status();
}

static cm_status keep_options(cm_job *job) {
    cm_run_options *options = &job->options;
    size_t count = 0;
    while (options->buffers && options->buffers[count].data) count++;
    if (options->buffers)
        options->buffers = copy_list(job, options->buffers, count, sizeof *options->buffers);
    cm_keep_names(job->arena, &options->outputs);
    cm_keep_text(job->arena, &options->tag);
    cm_keep_text(job->arena, &options->provider);
    cm_keep_settings(job->arena, &options->settings);
    return cm_scope_status();
}

cm_job *cm_session_start_with(cm_session *session, cm_tensor *const inputs[],
                              cm_job_callback *callback, void *context,
                              const cm_run_options *given) {
    CM_READ_OPTIONS(cm_run_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_session(session, "cm_session_start") ||
               cm_check_run_options(session, &options, &(cm_limits){0}));
    cm_scope scope = cm_scope_begin();
    cm_job *job = cm_object_new(&job_class, sizeof *job);
    if (!job) return cm_scope_return(scope, NULL);
    job->session = cm_retain(session);
    job->options = options;
    cm_retain(options.canceller);
    cm_retain(options.profile);
    job->callback = callback;
    job->context = context;
    job->arena = cm_retain(cm_arena_new());
    if (job->arena && !keep_inputs(job, inputs)) keep_options(job);
    job = cm_scope_return(scope, job);
    return cm_status_of(job) || enqueue(job) ? cm_failure() : job;
}

bool cm_job_is_done(cm_job *job) {
    if (cm_check(job, &job_class, __func__)) return false;
    cm_lock(&queue.lock);
    bool is_done = job->is_done;
    cm_unlock(&queue.lock);
    return is_done;
}

cm_tensor *cm_job_wait(cm_job *job) {
    CM_REQUIRE(cm_check(job, &job_class, __func__));
    cm_lock(&queue.lock);
    while (!job->is_done) pthread_cond_wait(&queue.finished, &queue.lock);
    cm_unlock(&queue.lock);
    return cm_pass(job->result) ? cm_failure() : cm_share(job->result);
}
