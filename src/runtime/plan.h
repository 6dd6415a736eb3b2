/* A graph compiled for a target. The plan itself never changes: what a run writes is in a context,
 * and the plan keeps one for each thread that runs it at once. */
#ifndef CM_RUNTIME_PLAN_H
#define CM_RUNTIME_PLAN_H

#include "base/threads.h"
#include "ops/control.h"
#include "runtime/target.h"

/* A side is a memory that the plan works in. The first is that of the plan's own device. */
enum { CM_ON_DEVICE = 0, CM_SIDES = 8 };

/* A tensor in the graph, other than a constant. */
typedef struct cm_value {
    size_t readers;     /* nodes, outputs and assigns */
    ptrdiff_t assigns;  /* a state that it is assigned to, or -1 */
    ptrdiff_t producer; /* the node that computes it, or -1 */
} cm_value;

/* An output that extends an input: see runtime/cache.h. */
typedef struct cm_cache {
    const cm_node *node;
    size_t input, output;
    int axis;
} cm_cache;

typedef struct cm_plan {
    cm_object object;
    uint64_t id;
    cm_graph *graph; /* optimized */
    cm_target target;
    cm_device *device; /* the target's */
    cm_map numbers;    /* from a tensor's id to its place in `values` */
    CM_VECTOR(cm_value) values;

    cm_device **placement;      /* of each node; in a survey, NULL where nobody takes it */
    size_t *order;              /* the nodes, as they run */
    cm_device *sides[CM_SIDES]; /* the CPU stands for the host's memory */
    int side_count;
    CM_VECTOR(cm_cache) caches;

    cm_map constants;                      /* see cm_plan_constant */
    CM_VECTOR(const cm_storage *) weights; /* theirs, each once, */
    cm_map weight_ids;                     /* and the same by id */
    cm_map bodies;                         /* plans of the graphs within it, by their trace */
    CM_VECTOR(uint64_t) held;              /* its keys in the account */
    struct cm_plan *earlier, *later;       /* among a function's stages, under that one's lock */
    cm_mutex lock;
    struct cm_context *idle;
} cm_plan;

cm_plan *cm_plan_new(const cm_graph *graph, const cm_target *target);

/* Sets the placement, the order and the sides. */
cm_status cm_partition(cm_plan *plan);
cm_status cm_raise_untaken(const cm_target *target, const cm_request *request);

/* False for a view, for what is made from sizes, and for a condition or a loop. */
static inline bool cm_runs_a_kernel(const cm_op *op) {
    return !op->view && !op->generate && (!op->owner || op->variant == CM_CONTROL_CUSTOM);
}

/* `side_count` if the plan does not work in that device's memory. */
static inline int cm_side_of(const cm_plan *plan, cm_device *device) {
    int side = 0;
    while (side < plan->side_count && cm_memory_of(plan->sides[side]) != cm_memory_of(device))
        side++;
    return side;
}

/* A constant of the graph, as it was put on the device of a node that reads it. Those that are
 * outputs or are assigned are on the plan's device. */
cm_tensor *cm_plan_constant(const cm_plan *plan, const cm_tensor *x, cm_device *device);

static inline size_t cm_value_number(const cm_plan *plan, const cm_tensor *x) {
    return (size_t)cm_map_get_index(&plan->numbers, x->id);
}

/* `inputs` are concrete, and fit the graph's at `bindings`, which come in the same order each time.
 * The result is on the plan's device. */
cm_tensor *cm_plan_run(cm_plan *plan, cm_tensor *const inputs[], const cm_binding bindings[],
                       size_t binding_count);

/* The arenas of the contexts that are not running. */
size_t cm_plan_arena_bytes(cm_plan *plan);

/* For cm_plan's destructor. */
void cm_plan_free_contexts(cm_plan *plan);

#endif
