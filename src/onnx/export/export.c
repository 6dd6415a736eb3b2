/* Exporting: trace, rewrite into the ops that have a row at the opset, write each in turn, save. */
#include "onnx/export/export.h"

#include "base/folder.h"
#include "base/options.h"
#include "nn/module.h"
#include "nn/storage.h"
#include "onnx/export/lower.h"
#include "onnx/save.h"
#include "onnx/wire.h"
#include "trace/variable.h"

#include <stdlib.h>

enum { DEFAULT_OPSET = 17 };

/* ---- Tracing ---- */

/* A step that finds a gradient empty and leaves it filled, or the reverse, would do something else
 * the second time. */
static cm_status check_repeatable(const cm_graph *graph) {
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        const cm_slot *slot = state->variable->slot;
        if (!state->assigned || !state->output == !slot->filled) continue;
        for (size_t g = 0; g < graph->guards.count; g++)
            if (graph->guards.items[g].flag == &slot->filled)
                return cm_raise(CM_ERROR_TRACE,
                                "the step %s, so its next run would differ; call cm_zero_grad %s",
                                state->output ? "leaves gradients that it did not find"
                                              : "uses up gradients from before it",
                                state->output ? "in it" : "before exporting");
    }
    return CM_OK;
}

static cm_status trace(cm_exporter *exporter, const cm_port inputs[]) {
    int count = 0;
    while (inputs && inputs[count].name) count++;
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    if (!types) return CM_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        types[i] = (cm_type){inputs[i].dtype, inputs[i].shape};
        if (types[i].shape.rank < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "the input '%s' needs a shape", inputs[i].name);
    }
    exporter->mode = exporter->options.training ? CM_TRACE_STEP : CM_TRACE_INFERENCE;
    exporter->traced =
        cm_trace_function(exporter->callback, exporter->context, types, count, exporter->mode);
    CM_TRY(cm_status_of(exporter->traced));
    return check_repeatable(exporter->traced);
}

/* ---- Names: the caller's first, then the variables', so that neither gives way to a node ---- */

static cm_status take_port_name(cm_builder *builder, const char *name) {
    if (!name) return CM_ERROR_MEMORY;
    if (!*name) return cm_raise(CM_ERROR_ARGUMENT, "an input or an output has an empty name");
    if (cm_names_find(&builder->names, name) >= 0)
        return cm_raise(CM_ERROR_ARGUMENT, "two inputs or outputs are named '%s'", name);
    return cm_names_enter(&builder->names, name) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status name_own_ports(cm_exporter *exporter, const cm_port inputs[]) {
    const cm_graph *graph = exporter->traced;
    cm_builder *builder = &exporter->builder;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        CM_TRY(take_port_name(builder, inputs[i].name));
        if (!cm_push(&exporter->inputs, (cm_export_port){inputs[i].name, graph->inputs.items[i]}))
            return CM_ERROR_MEMORY;
    }
    const char *const *names = exporter->options.outputs;
    size_t count = graph->outputs.count, given = 0;
    if (!count) return cm_raise(CM_ERROR_ARGUMENT, "there are no outputs");
    while (names && names[given]) given++;
    if (names && given != count)
        return cm_raise(CM_ERROR_ARGUMENT, "there are %zu names for %zu outputs", given, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = names                  ? names[i]
                           : graph->returns_tuple ? cm_arena_format(builder->arena, "output_%zu", i)
                                                  : "output";
        CM_TRY(take_port_name(builder, name));
        if (!cm_push(&exporter->outputs, (cm_export_port){name, graph->outputs.items[i]}))
            return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

/* A variable keeps the first name that it is given. */
static cm_status name_variable(cm_exporter *exporter, const cm_tensor *variable,
                               const char *wanted) {
    if (!wanted) return CM_ERROR_MEMORY;
    if (cm_map_get(&exporter->paths, variable->id)) return CM_OK;
    const cm_slot *slot = variable->slot;
    cm_arena *arena = exporter->builder.arena;
    /* A graph sees only the parts of a store, so they take the name. */
    const char *name = slot->store ? wanted : cm_fresh_name(&exporter->builder, wanted);
    if (!cm_map_put(&exporter->paths, variable->id, (void *)name)) return CM_ERROR_MEMORY;
    for (int i = 0; slot->store && i < slot->store->count; i++)
        CM_TRY(name_variable(exporter, slot->store->parts[i],
                             i ? cm_arena_format(arena, "%s" CM_SCALES_SUFFIX, name) : name));
    if (slot->gradient)
        CM_TRY(name_variable(exporter, slot->gradient, cm_arena_format(arena, "%s.grad", name)));
    return CM_OK;
}

static cm_status name_variables(cm_exporter *exporter, const cm_named list[]) {
    for (; list && list->name; list++) {
        CM_TRY(cm_check_variable(list->tensor, list->name));
        if (!*list->name) return cm_raise(CM_ERROR_ARGUMENT, "a variable has an empty name");
        CM_TRY(name_variable(exporter, list->tensor, list->name));
    }
    return cm_scope_status();
}

/* A variable that is only read becomes an initializer. */
static cm_status place_state(cm_exporter *exporter, const cm_state *state) {
    cm_builder *builder = &exporter->builder;
    cm_tensor *variable = state->variable;
    if (state->output) CM_TRY(name_variable(exporter, variable, "variable"));
    const char *name = cm_map_get(&exporter->paths, variable->id);
    if (!state->output) {
        if (!state->input) return CM_OK;
        cm_tensor *value = cm_state_value(variable, !exporter->options.training);
        CM_TRY(cm_status_of(value));
        cm_note_weight(&exporter->writer, state->input, (cm_weight){name, value});
        return CM_OK;
    }
    const char *next = cm_arena_format(builder->arena, "%s.next", name);
    CM_TRY(take_port_name(builder, next));
    if (state->input && !cm_push(&exporter->inputs, (cm_export_port){name, state->input, variable}))
        return CM_ERROR_MEMORY;
    return cm_push(&exporter->outputs, (cm_export_port){next, state->output, variable})
               ? CM_OK
               : CM_ERROR_MEMORY;
}

/* ---- The model ---- */

static cm_status lower(cm_exporter *exporter) {
    cm_graph whole = *exporter->traced;
    bool fine = true;
    for (size_t i = 0; fine && i < exporter->outputs.count; i++)
        fine = cm_push(&exporter->followed, exporter->outputs.items[i].traced);
    for (size_t n = 0; exporter->options.verify && n < whole.nodes.count; n++)
        for (int i = 0; fine && i < cm_output_count(whole.nodes.items[n]->request.op); i++)
            fine = cm_push(&exporter->followed, &whole.nodes.items[n]->outputs[i]);
    if (!fine) return CM_ERROR_MEMORY;
    whole.outputs = exporter->followed;
    exporter->lowered = cm_lower_for_export(&whole, exporter->builder.opset);
    return cm_status_of(exporter->lowered);
}

static cm_status write_graph(cm_exporter *exporter, const cm_port inputs[]) {
    const cm_export_options *options = &exporter->options;
    CM_TRY(trace(exporter, inputs));
    CM_TRY(name_own_ports(exporter, inputs));
    if (options->module) CM_TRY(name_variables(exporter, cm_variables(options->module)));
    CM_TRY(name_variables(exporter, options->variables));
    for (size_t i = 0; i < exporter->traced->states.count; i++)
        CM_TRY(place_state(exporter, &exporter->traced->states.items[i]));
    CM_TRY(lower(exporter));

    for (size_t i = 0; i < exporter->inputs.count; i++)
        cm_write_input(&exporter->writer, exporter->inputs.items[i].traced,
                       exporter->inputs.items[i].name);
    size_t count = exporter->outputs.count;
    const char **names = cm_temporary(count, sizeof *names);
    if (!names) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) names[i] = exporter->outputs.items[i].name;
    cm_write_graph(&exporter->writer, exporter->lowered, exporter->lowered->outputs.items, names,
                   count);
    return cm_scope_status();
}

static cm_status describe(const cm_export_options *options, cm_arena *arena,
                          cm_model_proto *model) {
    const char *version = options->producer_version;
    if (!version && !options->producer) version = cm_version();
    model->producer_name = (char *)(options->producer ? options->producer : "cameo");
    if (version) model->producer_version = (char *)version;
    if (options->domain) model->domain = (char *)options->domain;
    if (options->doc) model->doc_string = (char *)options->doc;
    model->has_model_version = options->model_version != 0;
    model->model_version = options->model_version;

    const cm_metadata *entries = options->metadata;
    size_t count = 0;
    for (; entries && entries[count].key; count++) {
        const char *key = entries[count].key;
        if (!entries[count].value)
            return cm_raise(CM_ERROR_ARGUMENT, "the metadata '%s' has no value", key);
        for (size_t i = 0; i < count; i++)
            if (!strcmp(entries[i].key, key))
                return cm_raise(CM_ERROR_ARGUMENT, "the metadata has the key '%s' twice", key);
    }
    model->n_metadata_props = count;
    model->metadata_props = cm_encode_entries(arena, entries, count);
    return model->metadata_props ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Saving ---- */

static cm_status save_to_memory(const cm_exporter *exporter, const cm_model_proto *model,
                                const cm_example examples[], cm_storage **bytes) {
    *bytes = cm_pack_message(&model->base);
    if (!*bytes) return cm_last_status();
    if (!exporter->options.verify) return CM_OK;
    return cm_verify_export(exporter, examples,
                            cm_model_open_memory((*bytes)->memory, (*bytes)->bytes));
}

static cm_status save_to_file(const cm_exporter *exporter, cm_model_proto *model,
                              const cm_example examples[], const char *path) {
    const cm_export_options *options = &exporter->options;
    const char *file = options->test_layout ? cm_format("%s/model.onnx", path) : path;
    if (!file) return CM_ERROR_MEMORY;
    if (options->test_layout) CM_TRY(cm_make_folder(path));
    cm_model_draft draft;
    CM_TRY(cm_draft_model(model, exporter->builder.arena, file, options->external_data, &draft));
    if (options->verify) {
        const char *data = draft.data ? cm_writer_draft(draft.data) : NULL;
        CM_TRY(cm_verify_export(exporter, examples,
                                cm_model_open_draft(cm_writer_draft(draft.model), data, file)));
    }
    CM_TRY(cm_commit_model(&draft));
    return options->test_layout ? cm_write_examples(exporter, examples, path) : CM_OK;
}

static cm_status check_options(const cm_export_options *options, const char *path) {
    const char *problem = NULL;
    if (!path && !options->to_memory) problem = "the path is NULL";
    if (options->to_memory && (path || options->external_data || options->test_layout))
        problem = "`to_memory` does not go with a path, `external_data` or `test_layout`";
    if (options->examples && options->sizes) problem = "give `examples` or `sizes`, not both";
    if ((options->examples || options->sizes) && !options->verify && !options->test_layout)
        problem = "`examples` and `sizes` are for `verify` or `test_layout`";
    if (!(options->tolerance >= 0)) problem = "the tolerance must be above zero";
    if (problem) return cm_raise(CM_ERROR_ARGUMENT, "%s", problem);
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "a traced function cannot export");
    CM_TRY(cm_check_export_opset(options->opset));
    return options->module ? cm_check_module(options->module, "`module`") : CM_OK;
}

static cm_status check_storable(const cm_exporter *exporter) {
    const bool *random = cm_find_random(exporter);
    if (!random) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < exporter->outputs.count; i++)
        if (random[i])
            return cm_raise(CM_ERROR_ARGUMENT,
                            "the output '%s' is random, so no test can expect a result of it",
                            exporter->outputs.items[i].name);
    return CM_OK;
}

static cm_status run(cm_exporter *exporter, const char *path, const cm_port inputs[],
                     cm_storage **bytes) {
    const cm_export_options *options = &exporter->options;
    cm_builder *builder = exporter->writer.builder = &exporter->builder;
    CM_TRY(check_options(options, path));
    builder->opset = options->opset;
    builder->arena = cm_arena_new();
    if (!builder->arena) return CM_ERROR_MEMORY;
    CM_TRY(write_graph(exporter, inputs));
    const char *name = options->module ? cm_module_type(options->module) : "";
    cm_model_proto *model = cm_builder_model(builder, *name ? name : "main");
    if (!model) return cm_last_status();
    CM_TRY(describe(options, builder->arena, model));

    const cm_example *examples = NULL;
    if (options->test_layout) CM_TRY(check_storable(exporter));
    if (options->verify || options->test_layout) {
        examples = cm_make_examples(exporter);
        if (!examples) return cm_last_status();
    }
    return path ? save_to_file(exporter, model, examples, path)
                : save_to_memory(exporter, model, examples, bytes);
}

static cm_status export_to(cm_callback *callback, void *context, const char *path,
                           const cm_port inputs[], cm_export_options options) {
    if (!options.opset) options.opset = DEFAULT_OPSET;
    if (options.verify) *options.verify = (cm_verification){0};
    if (options.to_memory) *options.to_memory = (cm_exported_bytes){0};
    cm_exporter exporter = {callback, context, options};
    cm_storage *bytes = NULL;
    cm_scope scope = cm_scope_begin();
    /* A file's own errors name it already. */
    cm_status status = run(&exporter, path, inputs, &bytes);
    if (status && !path) cm_explain("cannot export");
    if (status && path && status != CM_ERROR_FILE) cm_explain("cannot export '%s'", path);
    cm_builder_free(&exporter.builder);
    cm_graph_writer_free(&exporter.writer);
    cm_map_free(&exporter.paths);
    free(exporter.inputs.items);
    free(exporter.outputs.items);
    free(exporter.followed.items);
    CM_TRY(cm_status_of(cm_scope_return(scope, bytes)));
    if (bytes && options.to_memory)
        *options.to_memory = (cm_exported_bytes){bytes->memory, bytes->bytes};
    return CM_OK;
}

cm_status cm_export_with(cm_module *module, const char *path, const cm_port inputs[],
                         const cm_export_options *given) {
    CM_TRY(cm_check_module(module, "cm_export"));
    CM_TRY_OPTIONS(cm_export_options, options, given);
    if (!options.module) options.module = module;
    return export_to(cm_module_callback, module, path, inputs, options);
}

cm_status cm_export_function_with(cm_callback *callback, void *context, const char *path,
                                  const cm_port inputs[], const cm_export_options *given) {
    CM_TRY_OPTIONS(cm_export_options, options, given);
    return export_to(callback, context, path, inputs, options);
}
