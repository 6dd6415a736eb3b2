#include "trace/trace.h"

#include "trace/apply.h"

#include <cameo/autograd.h>

#include <stdlib.h>

static _Thread_local cm_trace *running;

cm_trace *cm_tracing(void) {
    return running;
}

uint64_t cm_trace_id(void) {
    return running ? running->graph->trace : 0;
}

cm_trace *cm_trace_switch(cm_trace *trace) {
    cm_trace *before = running;
    running = trace;
    return before;
}

cm_tensor *cm_placeholder(const cm_type *type) {
    cm_tensor *x = cm_tensor_bare(type);
    if (!cm_status_of(x)) x->trace = cm_trace_id();
    return x;
}

cm_state *cm_trace_find_state(const cm_tensor *variable) {
    ptrdiff_t index = cm_map_get_index(&running->states, variable->id);
    return index < 0 ? NULL : &running->graph->states.items[index];
}

static bool add_state(cm_graph *graph, cm_state state) {
    if (!cm_push(&graph->states, state)) return false;
    cm_retain(state.variable);
    cm_retain(state.input);
    cm_retain(state.output);
    return true;
}

cm_state *cm_trace_state(cm_tensor *variable) {
    cm_graph *graph = running->graph;
    if (!cm_trace_find_state(variable) && add_state(graph, (cm_state){.variable = variable}))
        cm_map_put_index(&running->states, variable->id, graph->states.count - 1);
    return cm_trace_find_state(variable);
}

bool cm_read_flag(void *owner, const atomic_int *flag) {
    int value = *flag;
    if (running && !running->inference && !cm_map_get(&running->guards, (uintptr_t)flag) &&
        cm_map_put(&running->guards, (uintptr_t)flag, owner) &&
        cm_push(&running->graph->guards, (cm_guard){owner, flag, value}))
        cm_retain(owner);
    return value;
}

/* ---- Graphs ---- */

void cm_list_free(cm_tensor_list *list) {
    for (size_t i = 0; i < list->count; i++) cm_release(list->items[i]);
    free(list->items);
}

static void destroy_graph(void *object) {
    cm_graph *graph = object;
    cm_list_free(&graph->inputs);
    cm_list_free(&graph->outputs);
    for (size_t i = 0; i < graph->states.count; i++) {
        cm_release(graph->states.items[i].variable);
        cm_release(graph->states.items[i].input);
        cm_release(graph->states.items[i].output);
    }
    for (size_t i = 0; i < graph->guards.count; i++) cm_release(graph->guards.items[i].owner);
    cm_release(graph->key);
    free(graph->states.items);
    free(graph->guards.items);
    free(graph->nodes.items);
}

static const cm_class graph_class = {"graph", destroy_graph};

cm_status cm_list_add(cm_tensor_list *list, cm_tensor *x) {
    CM_TRY(cm_status_of(x));
    if (!cm_push(list, x)) return CM_ERROR_MEMORY;
    cm_retain(x);
    return CM_OK;
}

bool cm_graph_is_current(const cm_graph *graph) {
    for (size_t i = 0; i < graph->guards.count; i++)
        if (*graph->guards.items[i].flag != graph->guards.items[i].value) return false;
    return true;
}

static bool is_traced(const void *unused, const cm_tensor *x) {
    (void)unused;
    return x->trace;
}

cm_status cm_graph_walk(const cm_graph *graph, cm_node_list *nodes) {
    size_t count = graph->outputs.count;
    cm_tensor **roots = cm_temporary(count + graph->states.count, sizeof(cm_tensor *));
    if (!roots) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) roots[i] = graph->outputs.items[i];
    for (size_t i = 0; i < graph->states.count; i++)
        if (graph->states.items[i].output) roots[count++] = graph->states.items[i].output;
    return cm_walk(roots, count, is_traced, NULL, nodes);
}

static int by_age(const void *a, const void *b) {
    return cm_node_id(*(cm_node *const *)a) < cm_node_id(*(cm_node *const *)b) ? -1 : 1;
}

/* Has `fill` complete the trace's graph, and lists its nodes. */
static cm_graph *build(cm_trace *trace, cm_status (*fill)(cm_graph *graph, void *source),
                       void *source) {
    cm_scope scope = cm_scope_begin();
    cm_graph *graph = trace->graph = cm_object_new(&graph_class, sizeof *graph);
    cm_trace *outer = cm_trace_switch(trace);
    if (graph && !fill(graph, source) && !cm_graph_walk(graph, &graph->nodes) && graph->nodes.count)
        qsort(graph->nodes.items, graph->nodes.count, sizeof(cm_node *), by_age);
    cm_trace_switch(outer);
    cm_map_free(&trace->states);
    cm_map_free(&trace->guards);
    return cm_scope_return(scope, graph);
}

/* ---- Tracing a function ---- */

struct function {
    cm_callback *callback;
    void *context;
    const cm_type *inputs;
    int count;
};

static cm_status record_function(cm_graph *graph, void *source) {
    const struct function *function = source;
    graph->trace = cm_new_ids(1);
    cm_tensor **inputs = cm_temporary((size_t)function->count + 1, sizeof(cm_tensor *));
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < function->count; i++) {
        CM_TRY(cm_check_type(&function->inputs[i], "an input"));
        inputs[i] = cm_placeholder(&function->inputs[i]);
        CM_TRY(cm_list_add(&graph->inputs, inputs[i]));
    }
    cm_tensor *result = function->callback(function->context, inputs);
    graph->returns_tuple = cm_is_tuple(result);
    const char *role = "the result of a traced function";
    if (!graph->returns_tuple) CM_TRY(cm_check_tensor(result, role));
    for (int i = 0; i < cm_tuple_size(result); i++)
        CM_TRY(cm_list_add(&graph->outputs, cm_resolve(cm_member_at(result, i), role)));
    return CM_OK;
}

cm_graph *cm_trace_function(cm_callback *callback, void *context, const cm_type inputs[], int count,
                            cm_trace_mode mode) {
    if (!callback) return cm_fail(CM_ERROR_ARGUMENT, "the function to trace is NULL");
    cm_trace trace = {.inference = mode == CM_TRACE_INFERENCE || mode == CM_TRACE_SNAPSHOT,
                      .for_export = mode == CM_TRACE_INFERENCE || mode == CM_TRACE_STEP,
                      .snapshot = mode == CM_TRACE_SNAPSHOT};
    return build(&trace, record_function, &(struct function){callback, context, inputs, count});
}

/* ---- Rewriting ---- */

struct cm_rewrite {
    const cm_graph *old;
    cm_map replacements; /* by the id of the old graph's tensor */
    cm_status (*write)(void *context, cm_rewrite *rewrite);
    void *context;
};

cm_tensor *cm_replacement(const cm_rewrite *rewrite, cm_tensor *x) {
    return x && x->trace && x->node ? cm_map_get(&rewrite->replacements, x->id) : x;
}

cm_status cm_set_replacement(cm_rewrite *rewrite, const cm_tensor *x, cm_tensor *replacement) {
    CM_TRY(cm_status_of(replacement));
    return cm_map_put(&rewrite->replacements, x->id, replacement) ? CM_OK : CM_ERROR_MEMORY;
}

cm_status cm_replay(cm_rewrite *rewrite, cm_node *node) {
    const cm_request *request = &node->request;
    cm_tensor *few[CM_FEW_INPUTS] = {NULL}, **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < request->input_count; i++)
        inputs[i] = cm_replacement(rewrite, request->inputs[i]);
    size_t outer = cm_path_enter(node->path);
    cm_tensor *result = cm_apply(request->op, request->attributes, inputs, request->input_count);
    cm_path_leave(outer);
    CM_TRY(cm_status_of(result));
    for (int i = 0; i < cm_output_count(request->op); i++)
        CM_TRY(cm_set_replacement(rewrite, &node->outputs[i], cm_member_at(result, i)));
    return CM_OK;
}

static cm_status replay_graph(cm_graph *graph, void *source) {
    cm_rewrite *rewrite = source;
    const cm_graph *old = rewrite->old;
    cm_no_grad();
    cm_set_precision(NULL);
    graph->trace = old->trace;
    graph->returns_tuple = old->returns_tuple;
    graph->key = cm_retain(old->key);
    graph->draws = old->draws;
    for (size_t i = 0; i < old->inputs.count; i++)
        CM_TRY(cm_list_add(&graph->inputs, old->inputs.items[i]));
    for (size_t i = 0; i < old->guards.count; i++) {
        if (!cm_push(&graph->guards, old->guards.items[i])) return CM_ERROR_MEMORY;
        cm_retain(old->guards.items[i].owner);
    }
    CM_TRY(rewrite->write(rewrite->context, rewrite));
    for (size_t i = 0; i < old->outputs.count; i++)
        CM_TRY(cm_list_add(&graph->outputs, cm_replacement(rewrite, old->outputs.items[i])));
    for (size_t i = 0; i < old->states.count; i++) {
        cm_state state = old->states.items[i];
        state.output = cm_replacement(rewrite, state.output);
        if (!add_state(graph, state)) return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

static cm_graph *run_rewrite(cm_rewrite rewrite, cm_rule *rule, void *context) {
    CM_REQUIRE(cm_pass(rewrite.old));
    cm_graph *result =
        build(&(cm_trace){.rule = rule, .rule_context = context}, replay_graph, &rewrite);
    cm_map_free(&rewrite.replacements);
    return result;
}

static cm_status replay_nodes(void *unused, cm_rewrite *rewrite) {
    (void)unused;
    const cm_node_list *nodes = &rewrite->old->nodes;
    for (size_t i = 0; i < nodes->count; i++) CM_TRY(cm_replay(rewrite, nodes->items[i]));
    return CM_OK;
}

cm_graph *cm_graph_rewrite(const cm_graph *graph, cm_rule *rule, void *context) {
    return run_rewrite((cm_rewrite){graph, .write = replay_nodes}, rule, context);
}

static cm_tensor *record_as_it_is(void *unused, const cm_request *request) {
    (void)unused;
    return cm_record(request);
}

cm_graph *cm_graph_rebuild(const cm_graph *graph,
                           cm_status (*write)(void *context, cm_rewrite *rewrite), void *context) {
    return run_rewrite((cm_rewrite){graph, .write = write, .context = context}, record_as_it_is,
                       NULL);
}
