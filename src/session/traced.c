/* Sessions of traced functions. The graph is kept, so the function is called only once. */
#include "session/session.h"
#include "trace/apply.h"

#include <cameo/autograd.h>
#include <cameo/precision.h>

#include <stdlib.h>

/* ---- Variants ---- */

/* An output by its name, or else the last value that the module with that path made. */
static cm_tensor *find_value(const cm_session *session, const char *name) {
    const cm_graph *graph = session->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!strcmp(session->info.outputs[i].name, name)) return graph->outputs.items[i];
    size_t length = strlen(name);
    for (size_t n = graph->nodes.count; length && n--;) {
        cm_node *node = graph->nodes.items[n];
        if (!strncmp(node->path, name, length) && strchr(".", node->path[length]))
            return node->outputs;
    }
    return cm_fail(CM_ERROR_ARGUMENT, "there is no output or module '%s'; the outputs are: %s",
                   name, cm_port_names(session->info.outputs).chars);
}

static cm_tensor *record(void *unused, const cm_request *request) {
    (void)unused;
    return cm_record(request);
}

static cm_graph *with_outputs(const cm_session *session, const char *const names[]) {
    size_t count = 0;
    while (names[count]) count++;
    cm_tensor **outputs = cm_temporary(count, sizeof(cm_tensor *));
    if (!outputs) return cm_failure();
    for (size_t i = 0; i < count; i++)
        CM_REQUIRE(cm_status_of(outputs[i] = find_value(session, names[i])));
    const cm_graph *whole = session->graph;
    cm_graph cut = {.trace = whole->trace,
                    .inputs = whole->inputs,
                    .outputs = {outputs, count},
                    .returns_tuple = count != 1,
                    .key = whole->key,
                    .draws = whole->draws,
                    .nodes = whole->nodes};
    return cm_graph_rewrite(&cut, record, NULL);
}

cm_function *cm_function_of_graph(const cm_session *session, const cm_choice *choice) {
    return cm_function_replaying(choice->outputs ? with_outputs(session, choice->outputs)
                                                 : session->graph,
                                 session->info.inputs);
}

/* ---- Opening ---- */

static bool always(const void *unused, const cm_tensor *x) {
    (void)unused, (void)x;
    return true;
}

/* A snapshot's weights are constants, but those that are trained still have their history. */
static cm_status count_parameters(cm_session *session) {
    const cm_graph *graph = session->graph;
    cm_node_list nodes = {0};
    cm_map seen = {0};
    cm_walk(graph->outputs.items, graph->outputs.count, always, NULL, &nodes);
    for (size_t n = 0; n < nodes.count; n++) {
        cm_tensor *variable = nodes.items[n]->variable;
        if (variable && !cm_map_get(&seen, variable->id) &&
            cm_map_put(&seen, variable->id, variable))
            session->info.parameter_count += cm_element_count(variable);
    }
    cm_map_free(&seen);
    free(nodes.items);
    return cm_scope_status();
}

static cm_status list_outputs(cm_session *session) {
    static const cm_port no_ports;
    static const cm_metadata no_metadata;
    const cm_graph *graph = session->graph;
    cm_port *outputs = cm_session_list(session, graph->outputs.count, sizeof *outputs);
    for (size_t i = 0; outputs && i < graph->outputs.count; i++) {
        const cm_type *type = &graph->outputs.items[i]->type;
        outputs[i] = (cm_port){
            graph->returns_tuple ? cm_arena_format(session->arena, "output_%zu", i) : "output",
            type->dtype, type->shape};
    }
    session->info.outputs = outputs;
    session->info.initializers = &no_ports;
    session->info.metadata = &no_metadata;
    return cm_scope_status();
}

static cm_status trace(cm_session *session, cm_callback *callback, void *context,
                       const cm_port given[]) {
    int count = cm_port_count(given);
    cm_port *inputs = cm_session_list(session, (size_t)count, sizeof *inputs);
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    if (!inputs || !types) return CM_ERROR_MEMORY;
    session->info.inputs = inputs;
    for (int i = 0; i < count; i++) {
        inputs[i] = given[i];
        types[i] = (cm_type){given[i].dtype, given[i].shape};
        if (!cm_keep_text(session->arena, &inputs[i].name)) return CM_ERROR_MEMORY;
        if (given[i].shape.rank < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "cm_session_trace: input '%s' needs a shape",
                            given[i].name);
        if (given[i].container || given[i].dtype == CM_STRING)
            return cm_raise(CM_ERROR_ARGUMENT,
                            "cm_session_trace: input '%s' is not a tensor of numbers",
                            given[i].name);
        if (cm_check_type(&types[i], "its type")) return cm_explain("input '%s'", given[i].name);
    }
    /* Whatever the mode of the calling thread. */
    cm_set_grad_enabled(true);
    cm_set_precision(NULL);
    session->graph =
        cm_retain(cm_trace_function(callback, context, types, count, CM_TRACE_SNAPSHOT));
    CM_TRY(cm_status_of(session->graph));
    CM_TRY(list_outputs(session));
    CM_TRY(count_parameters(session));
    CM_TRY(cm_session_compile(session));
    if (!session->options.optimized_path) return CM_OK;
    cm_exported_bytes file;
    CM_TRY(cm_export_function(callback, context, NULL, given, .to_memory = &file));
    return cm_save_optimized(session, cm_model_open_memory(file.data, file.size));
}

cm_session *cm_session_trace_with(cm_callback *callback, void *context, const cm_port inputs[],
                                  const cm_session_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_session *session = cm_session_new(options);
    if (!cm_status_of(session)) trace(session, callback, context, inputs);
    return cm_scope_return(scope, session);
}
