/* Exporting: trace, rewrite into the ops that have a row at the opset, then write each in turn. */
#include "nn/module.h"
#include "onnx/export/graph.h"
#include "onnx/export/lower.h"
#include "onnx/export/rows.h"
#include "trace/variable.h"

enum { DEFAULT_OPSET = 17 };

struct export {
    cm_callback *callback;
    void *context;
    cm_module *module; /* NULL for a function */
    const cm_port *inputs;
    const char *const *outputs;

    const cm_graph *graph;
    cm_builder builder;
    cm_graph_writer writer;
    cm_map paths; /* of variables, by their id */
};

static cm_status take_port_name(cm_builder *builder, const char *name) {
    if (!*name) return cm_raise(CM_ERROR_ARGUMENT, "an input or an output has an empty name");
    if (cm_names_find(&builder->names, name) >= 0)
        return cm_raise(CM_ERROR_ARGUMENT, "two inputs or outputs are named '%s'", name);
    return cm_names_enter(&builder->names, name) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status name_outputs(struct export *export) {
    const cm_graph *graph = export->graph;
    size_t count = graph->outputs.count, given = 0;
    if (!count) return cm_raise(CM_ERROR_ARGUMENT, "there are no outputs");
    while (export->outputs && export->outputs[given]) given++;
    if (export->outputs && given != count)
        return cm_raise(CM_ERROR_ARGUMENT, "there are %zu names for %zu outputs", given, count);
    const char **names = cm_temporary(count, sizeof *names);
    if (!names) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        names[i] = given                  ? export->outputs[i]
                   : graph->returns_tuple ? cm_arena_format(export->builder.arena, "output_%zu", i)
                                          : "output";
        if (!names[i]) return CM_ERROR_MEMORY;
        CM_TRY(take_port_name(&export->builder, names[i]));
    }
    export->outputs = names;
    return CM_OK;
}

/* The caller's names come first, then the variables' paths, so that neither gives way to a node. */
static cm_status name_ports_and_variables(struct export *export) {
    const cm_graph *graph = export->graph;
    cm_builder *builder = &export->builder;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = export->inputs[i].name;
        CM_TRY(take_port_name(builder, name));
        cm_write_input(&export->writer, graph->inputs.items[i], name);
    }
    CM_TRY(name_outputs(export));
    if (export->module)
        for (const cm_named *named = cm_variables(export->module); named->name; named++)
            cm_builder_check(builder, cm_map_put(&export->paths, named->tensor->id,
                                                 (void *)cm_fresh_name(builder, named->name)));
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        cm_weight weight = {cm_map_get(&export->paths, state->variable->id),
                            state->variable->slot->value};
        if (state->input) cm_note_weight(&export->writer, state->input, weight);
    }
    return cm_scope_status();
}

static cm_status trace(struct export *export) {
    int count = 0;
    while (export->inputs && export->inputs[count].name) count++;
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    if (!types) return CM_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        types[i] = (cm_type){export->inputs[i].dtype, export->inputs[i].shape};
        if (types[i].shape.rank < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "the input '%s' needs a shape",
                            export->inputs[i].name);
    }
    cm_graph *traced =
        cm_trace_function(export->callback, export->context, types, count, CM_TRACE_INFERENCE);
    export->graph = cm_lower_for_export(traced, export->builder.opset);
    return cm_status_of(export->graph);
}

static cm_status write_model(struct export *export, const char *path) {
    cm_builder *builder = &export->builder;
    if (builder->opset < CM_OLDEST_EXPORT_OPSET || builder->opset > CM_NEWEST_OPSET)
        return cm_raise(CM_ERROR_ARGUMENT, "the opset must be from %d to %d, not %d",
                        CM_OLDEST_EXPORT_OPSET, CM_NEWEST_OPSET, builder->opset);
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "a traced function cannot write a file");
    builder->arena = cm_arena_new();
    if (!builder->arena) return CM_ERROR_MEMORY;
    CM_TRY(trace(export));
    export->writer.builder = builder;
    CM_TRY(name_ports_and_variables(export));
    const cm_tensor_list *outputs = &export->graph->outputs;
    cm_write_graph(&export->writer, export->graph, outputs->items, export->outputs, outputs->count);
    CM_TRY(cm_scope_status());
    const char *name = export->module ? cm_module_type(export->module) : "";
    return cm_builder_save(builder, *name ? name : "main", path);
}

static cm_status export_to(struct export *export, const char *path,
                           const cm_export_options *given) {
    CM_READ_OPTIONS(cm_export_options, options, given);
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "cannot export: the path is NULL");
    export->outputs = options.outputs;
    export->builder.opset = options.opset ? options.opset : DEFAULT_OPSET;
    cm_scope scope = cm_scope_begin();
    /* A file's own errors name it already. */
    cm_status status = write_model(export, path);
    if (status && status != CM_ERROR_FILE) cm_explain("cannot export '%s'", path);
    cm_builder_free(&export->builder);
    cm_graph_writer_free(&export->writer);
    cm_map_free(&export->paths);
    return cm_scope_leave(scope);
}

cm_status cm_export_with(cm_module *module, const char *path, const cm_port inputs[],
                         const cm_export_options *options) {
    CM_TRY(cm_check_module(module, "cm_export"));
    return export_to(&(struct export){cm_module_callback, module, module, inputs}, path, options);
}

cm_status cm_export_function_with(cm_callback *callback, void *context, const char *path,
                                  const cm_port inputs[], const cm_export_options *options) {
    return export_to(&(struct export){callback, context, NULL, inputs}, path, options);
}
