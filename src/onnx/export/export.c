/* Exporting: trace, rewrite into the ops that have a row at the opset, then write each in turn. */
#include "nn/module.h"
#include "onnx/export/rows.h"
#include "ops/elementwise.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/ops.h>

#include <stdlib.h>

enum { DEFAULT_OPSET = 17, MOST_FOLDED = 64 };

/* ---- Rewriting ---- */

/* The type that a row must take: that of the first input which is not a condition. */
static cm_dtype working_dtype(const cm_request *request) {
    if (!request->input_count) return CM_I64;
    return request->inputs[request->op == &cm_elementwise_ops[CM_WHERE].op]->type.dtype;
}

/* Computes it in a type that the row takes, and that holds every value of its own. */
static cm_tensor *widen(const cm_request *request, const cm_export_row *row, cm_dtype result) {
    cm_dtype dtype = working_dtype(request);
    cm_dtype wide = cm_dtype_is_half(dtype) ? CM_F32 : row->dtypes >> CM_I64 & 1 ? CM_I64 : CM_F64;
    if (cm_dtype_size(dtype) >= cm_dtype_size(wide))
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s: ONNX has no %s of %s",
                       cm_request_text(request).chars, row->op_type, cm_dtype_name(dtype));
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        bool is_condition = !i && request->op == &cm_elementwise_ops[CM_WHERE].op;
        inputs[i] = x->type.dtype == dtype && !is_condition ? cm_cast(x, wide) : x;
    }
    return cm_cast(cm_apply(request->op, request->attributes, inputs, request->input_count),
                   result);
}

static bool is_small(const cm_type *type) {
    return cm_shape_count(&type->shape).size <= MOST_FOLDED;
}

static cm_tensor *lower(const cm_request *request, int opset) {
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, outputs));
    bool folds = cm_is_constant(request) && is_small(&outputs[0]);
    for (int i = 0; folds && i < request->input_count; i++)
        folds = is_small(&request->inputs[i]->type);
    if (folds) return cm_evaluate(request);

    const cm_export_row *row = cm_find_export_row(request->op);
    if (!row || opset < row->lowest_opset) {
        if (request->op->body) return cm_decompose(request);
        if (!row)
            return cm_fail(CM_ERROR_UNSUPPORTED, "%s has no ONNX operator", request->op->name);
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s needs opset %d or later, not %d",
                       request->op->name, row->lowest_opset, opset);
    }
    cm_tensor *other = row->fallback ? row->fallback(request, opset) : NULL;
    if (other) return other;
    if (row->dtypes >> working_dtype(request) & 1) return cm_record(request);
    return widen(request, row, outputs[0].dtype);
}

/* Constants come to the host first, so that the file is the same wherever they were. */
static cm_tensor *export_rule(void *opset, const cm_request *request) {
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    cm_trace *trace = cm_trace_switch(NULL);
    bool fine = true;
    for (int i = 0; fine && i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        inputs[i] = x->storage && x->storage->device ? cm_on_host(x, "cm_export") : x;
        fine = !cm_status_of(inputs[i]);
    }
    cm_trace_switch(trace);
    if (!fine) return cm_failure();
    return lower(&(cm_request){request->op, request->attributes, inputs, request->input_count},
                 *(const int *)opset);
}

/* ---- Writing ---- */

struct export {
    cm_callback *callback;
    void *context;
    cm_module *module; /* NULL for a function */
    const cm_port *inputs;
    const char *const *outputs;

    const cm_graph *graph;
    cm_builder builder;
    cm_node_list nodes;
    cm_map paths;     /* of variables, by their id */
    cm_map variables; /* by the id of the tensor that stands for each */
    cm_map names;     /* of tensors that are written, by id */
    cm_map reserved;  /* the first output name of each tensor, by id */
};

static void remember(struct export *export, cm_map *map, const cm_tensor *x, const void *value) {
    cm_builder_check(&export->builder, cm_map_put(map, x->id, (void *)value));
}

/* Initializers are written at their first use. */
static const char *name_of(struct export *export, cm_tensor *x) {
    cm_builder *builder = &export->builder;
    const char *name = cm_map_get(&export->names, x->id);
    if (name) return name;
    if (x == export->graph->key) return "";
    cm_tensor *variable = cm_map_get(&export->variables, x->id);
    if (variable) {
        name = cm_map_get(&export->paths, variable->id);
        if (!name) name = cm_local_name(builder, "variable");
        cm_emit_initializer(builder, name, variable->slot->value);
    } else {
        name = cm_emit_constant(builder, x);
    }
    remember(export, &export->names, x, name);
    return name;
}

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
        if (!cm_map_get(&export->reserved, graph->outputs.items[i]->id))
            remember(export, &export->reserved, graph->outputs.items[i], names[i]);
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
        cm_declare(builder, &builder->inputs, name, &graph->inputs.items[i]->type);
        remember(export, &export->names, graph->inputs.items[i], name);
    }
    CM_TRY(name_outputs(export));
    if (export->module)
        for (const cm_named *named = cm_variables(export->module); named->name; named++)
            remember(export, &export->paths, named->tensor, cm_fresh_name(builder, named->name));
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        if (state->input) remember(export, &export->variables, state->input, state->variable);
    }
    return cm_scope_status();
}

static void write_node(struct export *export, const cm_node *node) {
    cm_builder *builder = &export->builder;
    const cm_request *request = &node->request;
    const char *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count + 1);
    if (!cm_builder_check(builder, inputs)) return;
    builder->path = node->path;
    builder->type = &node->outputs[0].type;
    builder->output_name = cm_map_get(&export->reserved, node->outputs[0].id);
    for (int i = 0; i < request->input_count; i++) inputs[i] = name_of(export, request->inputs[i]);
    inputs[request->input_count] = NULL;
    const cm_export_row *row = cm_find_export_row(request->op);
    remember(export, &export->names, &node->outputs[0],
             row->write(builder, &(cm_export_task){row->op_type, request, inputs}));
}

/* An output that is an input, an initializer or another output needs a node of its own. */
static void write_output(struct export *export, cm_tensor *x, const char *name) {
    cm_builder *builder = &export->builder;
    builder->path = "";
    builder->type = &x->type;
    builder->output_name = name;
    const char *source = name_of(export, x);
    if (source != name) cm_emit(builder, "Identity", CM_NAMES(source));
    cm_declare(builder, &builder->outputs, name, &x->type);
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
    export->graph = cm_graph_rewrite(traced, export_rule, &export->builder.opset);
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
    CM_TRY(name_ports_and_variables(export));
    CM_TRY(cm_graph_walk(export->graph, &export->nodes));
    for (size_t i = 0; !builder->failed && i < export->nodes.count; i++)
        write_node(export, export->nodes.items[i]);
    for (size_t i = 0; !builder->failed && i < export->graph->outputs.count; i++)
        write_output(export, export->graph->outputs.items[i], export->outputs[i]);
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
    free(export->nodes.items);
    cm_map_free(&export->paths);
    cm_map_free(&export->variables);
    cm_map_free(&export->names);
    cm_map_free(&export->reserved);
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
