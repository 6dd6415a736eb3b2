/* Sessions: a model compiled for inference on one device, with a snapshot of its weights.
 * cm_session_open, in onnx.h, makes one from a file. Many threads may run one session. */
#ifndef CAMEO_SESSION_H
#define CAMEO_SESSION_H

#include <cameo/session_options.h>

typedef struct cm_session cm_session;

/* Traces a function now, with modules in evaluation mode. It must not assign to variables. */
#define cm_session_trace(...) CM_SESSION_TRACE_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_SESSION_TRACE_(callback, context, inputs, ...) \
    cm_session_trace_with(callback, context, inputs, &(cm_session_options){__VA_ARGS__})
CM_API cm_session *cm_session_trace_with(cm_callback *callback, void *context,
                                         const cm_port inputs[], const cm_session_options *options);

/* The inputs in order, ending in a NULL name. They last as long as the session. */
CM_API const cm_port *cm_session_inputs(const cm_session *session);
CM_API cm_device *cm_session_device(cm_session *session);

/* Takes one tensor for each input, from any device, and returns the output on the host, or a tuple
 * of them; cm_at reads either. */
CM_API cm_tensor *cm_session_run(cm_session *session, cm_tensor *const inputs[]);

#endif
