#include "runtime/plan.h"

#include "ops/control.h"
#include "runtime/passes.h"

#include <stdlib.h>

static void destroy_plan(void *object) {
    cm_plan *plan = object;
    cm_contexts_free(plan->idle);
    for (size_t i = 0; i < plan->values.count; i++) cm_release(plan->values.items[i].constant);
    free(plan->values.items);
    free(plan->falls_back);
    cm_map_free(&plan->numbers);
    cm_map_each(&plan->bodies, cm_release);
    cm_map_free(&plan->bodies);
    cm_release(plan->graph);
    pthread_mutex_destroy(&plan->lock);
}

/* Gives `x`, unless it is NULL, a number if it has none, and counts `readers` more. */
static cm_status note(cm_plan *plan, cm_tensor *x, size_t readers) {
    if (!x) return CM_OK;
    if (cm_map_get_index(&plan->numbers, x->id) < 0) {
        cm_tensor *constant = x->trace ? NULL : cm_transfer(x, plan->device);
        CM_TRY(cm_status_of(constant));
        if (!cm_push(&plan->values, (cm_value){constant, 0, -1})) return CM_ERROR_MEMORY;
        cm_retain(constant);
        if (!cm_map_put_index(&plan->numbers, x->id, plan->values.count - 1))
            return CM_ERROR_MEMORY;
    }
    plan->values.items[cm_value_number(plan, x)].readers += readers;
    return CM_OK;
}

static cm_status plan_bodies(cm_plan *plan, const cm_control *control, bool no_fallback) {
    for (size_t i = 0; control && i < CM_COUNT(control->graphs); i++) {
        const cm_graph *graph = control->graphs[i];
        if (!graph || cm_map_get(&plan->bodies, graph->trace)) continue;
        cm_plan *body = cm_plan_new(graph, plan->device, no_fallback);
        CM_TRY(cm_status_of(body));
        if (!cm_map_put(&plan->bodies, graph->trace, body)) return CM_ERROR_MEMORY;
        cm_retain(body);
    }
    return CM_OK;
}

static cm_status survey(cm_plan *plan, bool no_fallback) {
    const cm_graph *graph = plan->graph;
    plan->falls_back = cm_allocate(graph->nodes.count, sizeof(bool));
    if (!plan->falls_back) return CM_ERROR_MEMORY;
    CM_TRY(note(plan, graph->key, 0));
    for (size_t i = 0; i < graph->inputs.count; i++) CM_TRY(note(plan, graph->inputs.items[i], 0));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        cm_node *node = graph->nodes.items[n];
        const cm_request *request = &node->request;
        CM_TRY(plan_bodies(plan, cm_control_of(request->op), no_fallback));
        plan->falls_back[n] = request->op->family && !cm_has_kernel(plan->device, request);
        for (int i = 0; i < request->input_count; i++) CM_TRY(note(plan, request->inputs[i], 1));
        for (int i = 0; i < cm_output_count(request->op); i++)
            CM_TRY(note(plan, &node->outputs[i], 0));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        CM_TRY(note(plan, graph->outputs.items[i], 1));
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        CM_TRY(note(plan, state->input, 0));
        CM_TRY(note(plan, state->output, 1));
        if (state->output)
            plan->values.items[cm_value_number(plan, state->output)].assigns = (ptrdiff_t)i;
    }
    return CM_OK;
}

cm_plan *cm_plan_new(const cm_graph *graph, cm_device *device, bool no_fallback) {
    static const cm_class class = {"plan", destroy_plan};
    cm_scope scope = cm_scope_begin();
    cm_graph *optimized = cm_optimize(graph, device, no_fallback);
    cm_plan *plan = cm_status_of(optimized) ? NULL : cm_object_new(&class, sizeof *plan);
    if (plan) {
        pthread_mutex_init(&plan->lock, NULL);
        plan->graph = cm_retain(optimized);
        plan->device = device;
        survey(plan, no_fallback);
    }
    return cm_scope_return(scope, plan);
}
