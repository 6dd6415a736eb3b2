/* Graphs within a graph: the bodies of conditions, loops and users' ops. */
#ifndef CM_TRACE_CLOSURE_H
#define CM_TRACE_CLOSURE_H

#include "trace/trace.h"

/* The graph's inputs are the callback's, and then one for each thing that it used from outside.
 * Plain constants are not among those. All of it lasts as long as the current scope. */
typedef struct cm_closure {
    cm_graph *graph;
    cm_tensor **captures; /* resolved, in the enclosing trace or eagerly */
    int capture_count;
} cm_closure;

/* `function` is the public call, for messages. */
cm_status cm_trace_closure(cm_callback *callback, void *context, const cm_type inputs[], int count,
                           cm_closure *closure, const char *function);

/* Whether `x` is from outside a closure that is being traced, and what stands for it inside. */
bool cm_is_outside(cm_tensor *x);
cm_tensor *cm_capture(cm_tensor *x, const char *function);

/* Applies the nodes of a closure's graph to `inputs`, keeping history where it had any. It is a
 * cm_callback, and returns a tuple. */
cm_tensor *cm_graph_apply(void *graph, cm_tensor *const inputs[]);

#endif
