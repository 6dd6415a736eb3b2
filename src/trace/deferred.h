/* Deferred tensors: eager values that have a node and no elements yet. A weight in small storage is
 * read as one, so that an op can use the small form (see `fuse` in op.h). Views of one are deferred
 * too, and cm_resolve computes it. Under a trace there are none, since every node waits there. */
#ifndef CM_TRACE_DEFERRED_H
#define CM_TRACE_DEFERRED_H

#include "trace/apply.h"

static inline bool cm_is_deferred(const cm_tensor *x) {
    return x->node && !x->storage && !x->trace;
}

/* As cm_apply for an op of one output, but an eager result is deferred. */
cm_tensor *cm_defer(const cm_op *op, const void *attributes, cm_tensor *const inputs[], int count);

/* A half as deferred F32. Anything else as it is. */
cm_tensor *cm_widened(cm_tensor *x);

/* As cm_resolve, but the result may be deferred. */
cm_tensor *cm_refer(cm_tensor *x, const char *function);

/* The elements of a deferred tensor, without history, even under a trace. */
cm_tensor *cm_compute(cm_tensor *x);

/* Applies an eager request of which some inputs are deferred. */
cm_tensor *cm_apply_deferred(const cm_request *request);

#endif
