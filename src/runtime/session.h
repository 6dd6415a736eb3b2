/* Sessions, for the layers that open them from files. */
#ifndef CM_RUNTIME_SESSION_H
#define CM_RUNTIME_SESSION_H

#include "runtime/function.h"

#include <cameo/session.h>

/* Like cm_session_trace_with, for a model whose axis names are only labels: two axes of one name
 * may differ in size. The session retains `context`, which is an object. If an input has no stated
 * shape, tracing waits for each new shape at run time. */
cm_session *cm_session_of_model(cm_callback *callback, cm_staged_callback *in_stages, void *context,
                                const cm_port inputs[], const cm_session_options *options);

#endif
