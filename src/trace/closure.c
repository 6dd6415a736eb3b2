#include "trace/closure.h"

#include "trace/apply.h"
#include "trace/variable.h"

#include <cameo/autograd.h>

struct cm_enclosure {
    cm_trace *outer;  /* NULL in eager code */
    bool history;     /* the gradient mode outside */
    cm_map stand_ins; /* by the id of what they stand for; each holds a reference */
    cm_tensor_list captures;
    cm_callback *callback;
    void *context;
};

/* A body captures a stored weight's parts, so that its products can use them. A weight that is
 * being trained needs its history outside, and a file expands its weights in the main graph. */
static bool captures_parts(const cm_trace *trace, cm_tensor *variable) {
    if (!variable->slot->store) return false;
    bool history = trace->enclosure->history;
    while (trace && trace->enclosure) trace = trace->enclosure->outer;
    return !(trace && trace->for_export) && !(history && cm_variable_is_trainable(variable));
}

bool cm_is_outside(cm_tensor *x) {
    const cm_trace *trace = cm_tracing();
    if (!trace || !trace->enclosure) return false;
    if (x->slot) return !captures_parts(trace, x);
    return x->trace ? x->trace != trace->graph->trace
                    : x->requires_grad && x->id < trace->graph->trace;
}

static cm_tensor *new_stand_in(cm_trace *trace, cm_tensor *x, const char *function) {
    struct cm_enclosure *enclosure = trace->enclosure;
    cm_trace_switch(enclosure->outer);
    bool history = cm_set_grad_enabled(enclosure->history);
    x = cm_resolve(x, function);
    cm_set_grad_enabled(history);
    cm_trace_switch(trace);
    if (cm_status_of(x) || (x->storage && !x->requires_grad)) return x;

    /* Sizes stay sizes, so that they still fold. */
    cm_shape sizes;
    if (x->trace && cm_known_dims(x, &sizes)) return cm_dims_tensor(sizes, !x->type.shape.rank);
    cm_tensor *input = cm_placeholder(&x->type);
    CM_REQUIRE(cm_list_add(&enclosure->captures, x) || cm_list_add(&trace->graph->inputs, input));
    return x->requires_grad ? cm_alias(input, true) : input;
}

cm_tensor *cm_capture(cm_tensor *x, const char *function) {
    cm_map *stand_ins = &cm_tracing()->enclosure->stand_ins;
    cm_tensor *stand_in = cm_map_get(stand_ins, x->id);
    if (stand_in) return stand_in;
    stand_in = new_stand_in(cm_tracing(), x, function);
    if (cm_status_of(stand_in)) return stand_in;
    return cm_map_put(stand_ins, x->id, stand_in) ? cm_retain(stand_in) : cm_failure();
}

/* Inputs get history, so that the graph shows where the callback cut it. */
static cm_tensor *enter(void *context, cm_tensor *const inputs[]) {
    struct cm_enclosure *enclosure = context;
    int count = cm_list_length(inputs);
    cm_tensor **watched = cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
    if (!watched) return cm_failure();
    cm_tracing()->enclosure = enclosure;
    for (int i = 0; i < count; i++) {
        bool watch = enclosure->history && cm_dtype_is_float(inputs[i]->type.dtype);
        watched[i] = watch ? cm_alias(inputs[i], true) : inputs[i];
    }
    return enclosure->callback(enclosure->context, watched);
}

static cm_status close_over(cm_closure *closure, const struct cm_enclosure *enclosure,
                            const char *function) {
    const cm_graph *graph = closure->graph;
    CM_TRY(cm_status_of(graph));
    if (graph->states.count || graph->key)
        return cm_raise(CM_ERROR_TRACE, "%s: a traced body cannot %s", function,
                        graph->key ? "draw random numbers"
                                   : "assign to variables or use their gradients");
    if (!graph->outputs.count || graph->outputs.count > CM_MAX_OUTPUTS)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "%s: a traced body must return 1 to %d tensors, not %zu", function,
                        CM_MAX_OUTPUTS, graph->outputs.count);
    for (size_t i = 0; i < graph->guards.count; i++)
        cm_read_flag(graph->guards.items[i].owner, graph->guards.items[i].flag);
    closure->captures = cm_temporary(enclosure->captures.count, sizeof(cm_tensor *));
    if (!closure->captures) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < enclosure->captures.count; i++) {
        closure->captures[closure->capture_count++] = cm_share(enclosure->captures.items[i]);
        CM_TRY(cm_status_of(closure->captures[i]));
    }
    return CM_OK;
}

cm_status cm_trace_closure(cm_callback *callback, void *context, const cm_type inputs[], int count,
                           cm_closure *closure, const char *function) {
    struct cm_enclosure enclosure = {cm_tracing(), cm_grad_enabled(), .callback = callback,
                                     .context = context};
    bool inference = enclosure.outer && enclosure.outer->inference;
    *closure = (cm_closure){cm_trace_function(enter, &enclosure, inputs, count,
                                              inference ? CM_TRACE_INFERENCE : CM_TRACE_STATEFUL)};
    cm_status status = close_over(closure, &enclosure, function);
    cm_map_each(&enclosure.stand_ins, cm_release);
    cm_map_free(&enclosure.stand_ins);
    cm_list_free(&enclosure.captures);
    return status;
}

/* ---- Applying a graph ---- */

static cm_tensor *counterpart(const cm_map *values, cm_tensor *x) {
    return x->trace ? cm_map_get(values, x->id) : x;
}

static cm_status apply_node(cm_map *values, const cm_node *node, bool history) {
    const cm_request *request = &node->request;
    cm_tensor *few[CM_FEW_INPUTS] = {NULL}, **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < request->input_count; i++)
        inputs[i] = counterpart(values, request->inputs[i]);
    bool had_history = false;
    for (int i = 0; i < cm_output_count(request->op); i++)
        had_history |= node->outputs[i].requires_grad;
    cm_set_grad_enabled(history && had_history);
    cm_tensor *result = cm_apply(request->op, request->attributes, inputs, request->input_count);
    CM_TRY(cm_status_of(result));
    for (int i = 0; i < cm_output_count(request->op); i++)
        if (!cm_map_put(values, node->outputs[i].id, cm_member_at(result, i)))
            return CM_ERROR_MEMORY;
    return CM_OK;
}

static cm_tensor *apply_graph(const cm_graph *graph, cm_tensor *const inputs[], cm_map *values) {
    bool history = cm_grad_enabled();
    for (size_t i = 0; i < graph->inputs.count; i++)
        CM_REQUIRE(!cm_map_put(values, graph->inputs.items[i]->id, inputs[i]));
    for (size_t i = 0; i < graph->nodes.count; i++)
        CM_REQUIRE(apply_node(values, graph->nodes.items[i], history));
    cm_tensor *outputs[CM_MAX_OUTPUTS];
    for (size_t i = 0; i < graph->outputs.count; i++)
        outputs[i] = counterpart(values, graph->outputs.items[i]);
    return cm_tuple_new(outputs, (int)graph->outputs.count);
}

cm_tensor *cm_graph_apply(void *graph, cm_tensor *const inputs[]) {
    cm_scope scope = cm_scope_begin();
    cm_set_precision(NULL);
    cm_map values = {0};
    cm_tensor *result = apply_graph(graph, inputs, &values);
    cm_map_free(&values);
    return cm_scope_return(scope, result);
}
