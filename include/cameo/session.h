/* Sessions: a model compiled for inference, with a snapshot of its weights. Many threads may run
 * one session. onnx.h opens one from a file or from memory:
 *
 *     cm_session *session = cm_session_open("net.onnx");
 *     cm_tensor *scores = cm_session_run(session, CM_TENSORS(image));
 */
#ifndef CAMEO_SESSION_H
#define CAMEO_SESSION_H

#include <cameo/module.h>
#include <cameo/profile.h>
#include <cameo/session_options.h>

typedef struct cm_session cm_session;

/* Traces a function now, with modules in evaluation mode. It must not assign to variables. Its
 * outputs are named as in an export: "output", or "output_0" and so on for a tuple. */
#define cm_session_trace(...) CM_SESSION_TRACE_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_SESSION_TRACE_(callback, context, inputs, ...) \
    cm_session_trace_with(callback, context, inputs, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API cm_session *cm_session_trace_with(cm_callback *callback, void *context,
                                         const cm_port inputs[], const cm_session_options *options);

/* ---- Asking ---- */

typedef struct cm_metadata {
    const char *key, *value;
} cm_metadata;

/* Lists end in a NULL name. Later releases may add fields at the end. */
typedef struct cm_session_info {
    const cm_port *inputs, *outputs;
    const cm_port *initializers; /* that a run may override: those that the file lists as inputs */
    const char *const *axes;     /* the names of the inputs' dynamic axes */
    const cm_metadata *metadata;
    int64_t parameter_count; /* of a traced function, in the trainable variables that it uses */
} cm_session_info;

/* These last as long as the session. For an error-carrying handle, the first gives NULL. */
CM_API const cm_session_info *cm_session_describe(const cm_session *session);
CM_API const cm_port *cm_session_inputs(const cm_session *session);
CM_API const cm_port *cm_session_outputs(const cm_session *session);

/* The first of its chain. */
CM_API cm_device *cm_session_device(cm_session *session);

/* Later releases may add fields at the end. */
typedef struct cm_placement {
    const char *node; /* its name in the file, or the path of its module */
    const char *op;
    const char *device; /* NULL if nobody takes it */
} cm_placement;

/* Where each kernel runs, in order, ending in NULL. A node of the file may have become several or
 * none. A model whose sizes depend on its data is compiled as it runs, and lists what has been so
 * far. The list lasts as long as the current scope. NULL on failure. */
CM_API const cm_placement *const *cm_session_placement(cm_session *session);

/* ---- Running ---- */

/* Stops the runs that are given it, from any thread, now and from now on. They fail with
 * CM_ERROR_CANCELLED within a kernel on the CPU, or before their next stretch on a device. */
typedef struct cm_canceller cm_canceller;
CM_API cm_canceller *cm_canceller_new(void);
CM_API void cm_cancel(cm_canceller *canceller);

/* CM_NAMED({"image", x}, ...) ends in a NULL name. */
#define CM_NAMED(...) ((const cm_named[]){__VA_ARGS__, {0}})

/* CM_OUTPUT_BUFFERS({scores, sizeof scores}, ...) ends in NULL data. */
typedef struct cm_output_buffer {
    void *data;
    size_t size;
} cm_output_buffer;
#define CM_OUTPUT_BUFFERS(...) ((const cm_output_buffer[]){__VA_ARGS__, {0}})

/* The first run with other initializers, `outputs` or `provider` compiles for them. The session
 * keeps the last 16 such choices, which share their weights. */
typedef struct cm_run_options {
    size_t struct_size;
    /* Inputs, and initializers to override. Those without a name fill the other inputs in order. */
    const cm_named *inputs;
    /* What to compute, in place of all the outputs: any value of the file or, of a traced function,
     * the result of a module by its path. */
    const char *const *outputs;
    /* One for each output, to receive its elements in row-major order. The result then serves for
     * types and shapes, and may stay on its device. */
    const cm_output_buffer *buffers;

    cm_canceller *canceller;
    cm_profile *profile;
    const char *tag; /* for the log */

    /* These stand in for the session's. */
    const char *provider;
    cm_log_level log_level;
    const cm_setting *settings; /* key by key */
    char end_;
} cm_run_options;

/* Takes a list of inputs from any device, or NULL if all are named. Returns the output on the host,
 * or a tuple of them; cm_at reads either. A cache stays on its device: see docs/sessions.md. */
#define cm_session_run(...) CM_SESSION_RUN_(__VA_ARGS__, CM_SIZED_(cm_run_options))
#define CM_SESSION_RUN_(session, list, ...) \
    cm_session_run_with(session, list, CM_OPTIONS_(cm_run_options, __VA_ARGS__))
CM_API cm_tensor *cm_session_run_with(cm_session *session, cm_tensor *const inputs[],
                                      const cm_run_options *options);

/* ---- Running in the background ---- */

typedef struct cm_job cm_job;

/* It runs once, on one of the library's threads, in a scope of its own. `result` may carry an
 * error; retain it to keep it. It must not wait for a job. */
typedef void cm_job_callback(void *context, cm_tensor *result);

/* Queues a run and returns at once. The job keeps all that it is given, except that `buffers` must
 * last until it is done, and it goes on if it is released. `callback` may be NULL, and does not run
 * if this call fails. */
#define cm_session_start(...) CM_SESSION_START_(__VA_ARGS__, CM_SIZED_(cm_run_options))
#define CM_SESSION_START_(session, list, callback, context, ...) \
    cm_session_start_with(session, list, callback, context,      \
                          CM_OPTIONS_(cm_run_options, __VA_ARGS__))
CM_API cm_job *cm_session_start_with(cm_session *session, cm_tensor *const inputs[],
                                     cm_job_callback *callback, void *context,
                                     const cm_run_options *options);

/* A job is done when its callback has returned. Waiting gives its result. */
CM_API bool cm_job_is_done(cm_job *job);
CM_API cm_tensor *cm_job_wait(cm_job *job);

#endif
