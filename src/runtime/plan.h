/* A graph compiled for a device. The plan itself never changes: what a run writes is in a context,
 * and the plan keeps one for each thread that runs it at once. */
#ifndef CM_RUNTIME_PLAN_H
#define CM_RUNTIME_PLAN_H

#include "base/threads.h"
#include "trace/provider.h"
#include "trace/trace.h"

/* A tensor in the graph. */
typedef struct cm_value {
    cm_tensor *constant; /* on the plan's device, if it is one */
    size_t readers;      /* nodes, outputs and assigns */
    ptrdiff_t assigns;   /* a state that it is assigned to, or -1 */
} cm_value;

typedef struct cm_plan {
    cm_object object;
    cm_graph *graph; /* optimized */
    cm_device *device;
    bool *falls_back; /* for each node: it runs on the CPU instead */
    cm_map numbers;   /* from a tensor's id to its place in `values` */
    CM_VECTOR(cm_value) values;
    cm_map bodies; /* plans of the graphs within it, by their trace */
    cm_mutex lock;
    struct cm_context *idle;
} cm_plan;

cm_plan *cm_plan_new(const cm_graph *graph, cm_device *device, bool no_fallback);

static inline size_t cm_value_number(const cm_plan *plan, const cm_tensor *x) {
    return (size_t)cm_map_get_index(&plan->numbers, x->id);
}

/* `inputs` are concrete, and fit the graph's at `bindings`, which come in the same order each time.
 * The result is on the plan's device. */
cm_tensor *cm_plan_run(cm_plan *plan, cm_tensor *const inputs[], const cm_binding bindings[],
                       size_t binding_count);

/* For cm_plan's destructor. */
void cm_contexts_free(struct cm_context *contexts);

#endif
