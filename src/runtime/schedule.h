/* A plan at known sizes: its kernels, and where each operand lies. */
#ifndef CM_RUNTIME_SCHEDULE_H
#define CM_RUNTIME_SCHEDULE_H

#include "runtime/cache.h"

/* Each side has an arena, in the slot of its number. After those come the key, the inputs, the
 * states, the outputs, and then constants. */
enum { CM_KEY_SLOT = CM_SIDES };

static inline size_t cm_input_slot(size_t input) {
    return CM_KEY_SLOT + 1 + input;
}

static inline size_t cm_state_slot(const cm_graph *graph, size_t state) {
    return cm_input_slot(graph->inputs.count) + state;
}

static inline size_t cm_output_slot(const cm_graph *graph, size_t output) {
    return cm_state_slot(graph, graph->states.count) + output;
}

/* On a device with memory of its own, the key, the inputs and scalars that are only read are copied
 * into the arena from wherever they are, so that recorded commands stay good from run to run. */
static inline bool cm_stages_inputs(const cm_plan *plan) {
    return cm_memory_of(plan->device);
}

static inline bool cm_stages_state(const cm_plan *plan, const cm_state *state) {
    return cm_stages_inputs(plan) && !state->output && !state->variable->type.shape.rank;
}

/* Bytes that move between slots before task number `before`. */
typedef struct cm_move {
    size_t before, bytes;
    int to, from;
    size_t to_offset, from_offset;
} cm_move;

/* Tasks that run on one device with no move among them. A condition or a loop is alone in one. */
typedef struct cm_segment {
    cm_device *device;
    size_t first, count;
    size_t nodes;       /* the tasks that are not copies */
    bool is_concurrent; /* none of them depends on another, nor shares memory with it */
    void *program;      /* if the provider compiles */
} cm_segment;

typedef struct cm_schedule {
    cm_object object;
    const cm_plan *plan;
    /* For its destruction, which waits until the plan that released it has been freed. */
    cm_graph *graph;
    cm_chain *chain;
    CM_VECTOR(cm_binding) bindings;
    CM_VECTOR(cm_task) tasks;
    CM_VECTOR(cm_move) moves; /* in order */
    CM_VECTOR(cm_segment) segments;
    CM_VECTOR(cm_storage *) slots; /* it holds the constants'; a run borrows the rest */
    CM_VECTOR(cm_type) outputs;
    CM_VECTOR(cm_extension) extensions; /* of each of the plan's caches */
    size_t arena_bytes[CM_SIDES];
    cm_tensor *result; /* of the last run, for the next to write over if nobody else holds it */
} cm_schedule;

/* Runs every shape rule again at these sizes, so it fails as eager code would. The plan must
 * outlive the schedule. */
cm_schedule *cm_schedule_new(const cm_plan *plan, const cm_binding bindings[], size_t count);

/* Once the slots are filled. */
cm_status cm_schedule_run(const cm_schedule *schedule);

/* Runs a task that is a condition or a loop, once the slots are filled. */
cm_status cm_run_control(const cm_schedule *schedule, const cm_task *task);

#endif
