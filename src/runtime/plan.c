#include "runtime/plan.h"

#include "base/system.h"
#include "runtime/account.h"
#include "runtime/cache.h"
#include "runtime/passes.h"
#include "runtime/profile.h"
#include "runtime/run.h"
#include "trace/apply.h"

#include <stdlib.h>

static void destroy_plan(void *object) {
    cm_plan *plan = object;
    cm_plan_free_contexts(plan);
    cm_account_leave(plan);
    free(plan->held.items);
    free(plan->values.items);
    free(plan->placement);
    free(plan->order);
    free(plan->caches.items);
    free(plan->weights.items);
    cm_map_free(&plan->numbers);
    cm_map_free(&plan->weight_ids);
    cm_map_each(&plan->constants, cm_release);
    cm_map_free(&plan->constants);
    cm_map_each(&plan->bodies, cm_release);
    cm_map_free(&plan->bodies);
    cm_release(plan->graph);
    cm_release(plan->target.chain);
    cm_release(plan->target.account);
    pthread_mutex_destroy(&plan->lock);
}

cm_status cm_raise_untaken(const cm_target *target, const cm_request *request) {
    bool on_cpu = cm_has_kernel(cm_cpu(), request);
    return cm_raise(CM_ERROR_UNSUPPORTED, "%s: %s %s no kernel for this%s",
                    cm_request_text(request).chars, cm_target_text(target).chars,
                    target->chain && target->chain->count > 1 ? "have" : "has",
                    on_cpu ? ", and falling back to the CPU is turned off" : "");
}

/* ---- Values ---- */

/* Gives `x`, unless it is NULL or a constant, a number if it has none, and counts `readers` more.
 */
static cm_status note(cm_plan *plan, const cm_tensor *x, size_t readers, ptrdiff_t producer) {
    if (!x || !x->trace) return CM_OK;
    if (cm_map_get_index(&plan->numbers, x->id) < 0 &&
        (!cm_push(&plan->values, (cm_value){0, -1, producer}) ||
         !cm_map_put_index(&plan->numbers, x->id, plan->values.count - 1)))
        return CM_ERROR_MEMORY;
    plan->values.items[cm_value_number(plan, x)].readers += readers;
    return CM_OK;
}

static cm_status number_values(cm_plan *plan) {
    const cm_graph *graph = plan->graph;
    CM_TRY(note(plan, graph->key, 0, -1));
    for (size_t i = 0; i < graph->inputs.count; i++)
        CM_TRY(note(plan, graph->inputs.items[i], 0, -1));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const cm_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->request.input_count; i++)
            CM_TRY(note(plan, node->request.inputs[i], 1, -1));
        for (int i = 0; i < cm_output_count(node->request.op); i++)
            CM_TRY(note(plan, &node->outputs[i], 0, (ptrdiff_t)n));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        CM_TRY(note(plan, graph->outputs.items[i], 1, -1));
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        CM_TRY(note(plan, state->input, 0, -1));
        CM_TRY(note(plan, state->output, 1, -1));
        if (state->output && state->output->trace)
            plan->values.items[cm_value_number(plan, state->output)].assigns = (ptrdiff_t)i;
    }
    return CM_OK;
}

/* ---- Constants ---- */

static bool needs_packing(const cm_tensor *x, const cm_device *device) {
    return cm_is_plugin(device) && !cm_layout_is_dense(&x->layout);
}

/* By the elements that it shows, so that another trace's view of the same weight finds it. */
static uint64_t key_of(const cm_tensor *x, cm_device *device) {
    const cm_layout *layout = &x->layout;
    size_t bytes = (size_t)layout->rank * sizeof(int64_t);
    uint64_t key = cm_hash(x->storage->id, (uintptr_t)cm_memory_of(device));
    key = cm_hash(cm_hash(key, needs_packing(x, device)), layout->dtype);
    key = cm_hash(cm_hash(key, (uint64_t)layout->offset), (uint64_t)layout->rank);
    return cm_hash_bytes(cm_hash_bytes(key, layout->sizes, bytes), layout->strides, bytes);
}

cm_tensor *cm_plan_constant(const cm_plan *plan, const cm_tensor *x, cm_device *device) {
    return cm_map_get(&plan->constants, key_of(x, device));
}

static cm_status place_constant(cm_plan *plan, cm_tensor *x, cm_device *device) {
    if (!x || x->trace || cm_plan_constant(plan, x, device)) return CM_OK;
    uint64_t key = key_of(x, device);
    cm_tensor *placed = cm_account_constant(plan->target.account, key);
    if (!placed) placed = cm_transfer(needs_packing(x, device) ? cm_dense(x) : x, device);
    CM_TRY(cm_status_of(placed));
    if (!cm_map_put(&plan->constants, key, placed)) return CM_ERROR_MEMORY;
    cm_retain(placed);
    cm_storage *storage = placed->storage;
    CM_TRY(cm_account_hold(plan, key, placed, 0));
    if (cm_map_get(&plan->weight_ids, storage->id)) return CM_OK;
    if (!cm_push(&plan->weights, storage) || !cm_map_put(&plan->weight_ids, storage->id, storage))
        return CM_ERROR_MEMORY;
    return cm_account_hold(plan, storage->id, NULL, storage->bytes);
}

static cm_status place_constants(cm_plan *plan) {
    const cm_graph *graph = plan->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const cm_request *request = &graph->nodes.items[n]->request;
        for (int i = 0; i < request->input_count; i++)
            CM_TRY(place_constant(plan, request->inputs[i], plan->placement[n]));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        CM_TRY(place_constant(plan, graph->outputs.items[i], plan->device));
    for (size_t i = 0; i < graph->states.count; i++)
        CM_TRY(place_constant(plan, graph->states.items[i].output, plan->device));
    return CM_OK;
}

/* ---- The whole ---- */

static cm_status plan_bodies(cm_plan *plan, const cm_op *op) {
    const cm_control *control = cm_runs_a_kernel(op) ? NULL : cm_control_of(op);
    for (size_t i = 0; control && i < CM_COUNT(control->graphs); i++) {
        const cm_graph *graph = control->graphs[i];
        if (!graph || cm_map_get(&plan->bodies, graph->trace)) continue;
        cm_plan *body = cm_plan_new(graph, &plan->target);
        CM_TRY(cm_status_of(body));
        if (!cm_map_put(&plan->bodies, graph->trace, body)) return CM_ERROR_MEMORY;
        cm_retain(body);
    }
    return CM_OK;
}

/* Counts each device's nodes, for its statistics and for the log. */
static void report(const cm_plan *plan, double seconds) {
    cm_target named = plan->target;
    named.no_fallback = true;
    bool falls_back = !cm_target_allows(&named, cm_cpu());
    cm_text shares = {0};
    cm_device *device;
    for (size_t d = 0; (device = cm_target_at(falls_back ? &plan->target : &named, d)); d++) {
        const cm_request *first = NULL;
        int64_t count = 0;
        for (size_t n = plan->graph->nodes.count; n--;) {
            const cm_request *request = &plan->graph->nodes.items[n]->request;
            if (plan->placement[n] != device || !cm_runs_a_kernel(request->op)) continue;
            first = request;
            count++;
        }
        device->compiled_nodes += count;
        cm_append(&shares, "%s%lld on %s", d ? ", " : "", (long long)count, device->name);
        if (first && falls_back && device == cm_cpu())
            cm_log_message(CM_LOG_WARNING, "%lld node%s back to the CPU, such as %s",
                           (long long)count, count == 1 ? " falls" : "s fall",
                           cm_op_label(first->op, first));
    }
    cm_log_message(CM_LOG_INFO, "compiled nodes in %.3f ms: %s", seconds * 1e3, shares.chars);
}

static cm_status build(cm_plan *plan, double start) {
    CM_TRY(number_values(plan));
    CM_TRY(cm_partition(plan));
    CM_TRY(cm_find_caches(plan));
    for (size_t n = 0; n < plan->graph->nodes.count; n++)
        CM_TRY(plan_bodies(plan, plan->graph->nodes.items[n]->request.op));
    if (!plan->target.is_survey) {
        CM_TRY(place_constants(plan));
        report(plan, cm_seconds() - start);
    }
    return CM_OK;
}

cm_plan *cm_plan_new(const cm_graph *graph, const cm_target *target) {
    static const cm_class class = {"plan", destroy_plan};
    double start = cm_seconds();
    cm_scope scope = cm_scope_begin();
    cm_graph *optimized = cm_optimize_and_fuse(graph, target);
    cm_plan *plan = cm_status_of(optimized) ? NULL : cm_object_new(&class, sizeof *plan);
    if (plan) {
        pthread_mutex_init(&plan->lock, NULL);
        plan->id = cm_new_ids(1);
        plan->graph = cm_retain(optimized);
        plan->target = *target;
        plan->device = target->device;
        cm_retain(target->chain);
        cm_retain(target->account);
        build(plan, start);
    }
    return cm_scope_return(scope, plan);
}
