#include "onnx/convert/convert.h"

#include "base/folder.h"
#include "base/options.h"
#include "nn/storage.h"
#include "onnx/export/lower.h"
#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "onnx/import/program.h"
#include "onnx/save.h"
#include "runtime/passes.h"

/* A folded constant may be this large, or as large as the initializers that it is made from. */
enum { FREE_FOLDED_BYTES = 512 };

struct pass {
    cm_converter base;
    cm_module *module; /* holds the weights, if they are to be written anew */
    const cm_graph *optimized;
    cm_map firsts;        /* the name of each tensor of `optimized`, by id */
    size_t *stored_bytes; /* of each value that is an initializer now */
};

static size_t place_of(const cm_model *model, const char *name) {
    return (size_t)cm_names_find(&model->values, name);
}

static const char *new_name(const cm_converter *converter, const char *name) {
    ptrdiff_t place = cm_names_find(&converter->model->values, name);
    return place >= 0 && converter->new_names[place] ? converter->new_names[place] : name;
}

/* ---- Tracing every value ---- */

static bool is_numeric(const cm_port *port) {
    return !port->container && port->dtype != CM_STRING;
}

/* Gives every value, with a stand-in for each that is not known. */
static cm_tensor *survey(void *context, cm_tensor *const given[]) {
    cm_converter *converter = context;
    cm_model *model = converter->model, *exposed = cm_model_exposed(model);
    size_t count = model->values.list.count;
    cm_program *program = cm_status_of(exposed) ? NULL : cm_program_new(exposed);
    cm_tensor **inputs = cm_temporary(model->input_count, sizeof(cm_tensor *));
    cm_tensor **values = cm_temporary(count, sizeof(cm_tensor *));
    CM_REQUIRE(cm_scope_status());
    for (size_t i = 0; i < model->input_count; i++)
        inputs[i] = is_numeric(&model->info.inputs[i]) ? given[i] : NULL;
    CM_REQUIRE(cm_program_survey(program, inputs, values));
    for (size_t i = 0; i < count; i++) {
        converter->is_known[i] = values[i];
        if (!values[i]) values[i] = cm_constant(CM_BOOL, false);
    }
    return cm_tuple_new(values, (int)count);
}

/* Whether all that it reads, or all that it gives, is in the trace. */
static bool are_known(const cm_converter *converter, char *const names[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (*names[i] && !cm_value_in(converter, converter->traced, names[i])) return false;
    return true;
}

/* Axis names in a file prove nothing, so only the first axis with a name is traced under it. */
static cm_status separate_axes(const cm_port *port, cm_map *seen, cm_type *type) {
    *type = (cm_type){CM_BOOL};
    if (!is_numeric(port)) return CM_OK;
    if (port->shape.rank < 0)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the input '%s' states no shape", port->name);
    *type = (cm_type){port->dtype, port->shape};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const cm_expression *label = port->shape.dims[axis].expression;
        if (!label) continue;
        const char *name =
            cm_map_get(seen, label->hash) ? cm_format("%s:%d", port->name, axis) : label->name;
        if (!name || !cm_map_put(seen, label->hash, type)) return CM_ERROR_MEMORY;
        type->shape.dims[axis] = cm_dim_named(name);
    }
    return CM_OK;
}

static cm_status trace_values(cm_converter *converter) {
    cm_model *model = converter->model;
    converter->is_known = cm_temporary(model->values.list.count, sizeof(bool));
    cm_type *types = cm_temporary(model->input_count, sizeof *types);
    cm_map seen = {0};
    for (size_t i = 0; !cm_scope_status() && i < model->input_count; i++)
        separate_axes(&model->info.inputs[i], &seen, &types[i]);
    cm_map_free(&seen);
    CM_TRY(cm_scope_status());
    converter->traced =
        cm_trace_function(survey, converter, types, (int)model->input_count, CM_TRACE_INFERENCE);
    return cm_status_of(converter->traced);
}

/* ---- Weights ---- */

static cm_tensor *read_variable(void *variable, cm_tensor *const none[]) {
    (void)none;
    return variable;
}

/* Writes the initializers, and any nodes that expand them. Returns the name of the whole value. */
static const char *write_weight(cm_converter *converter, const char *name, cm_tensor *variable) {
    cm_builder *builder = &converter->builder;
    const cm_store *store = variable->slot->store;
    if (!store) {
        cm_emit_initializer(builder, name, variable);
        return name;
    }
    size_t outer = cm_path_enter(builder->path = name);
    const cm_graph *traced =
        cm_trace_function(read_variable, variable, NULL, 0, CM_TRACE_INFERENCE);
    cm_path_leave(outer);
    const cm_graph *graph = cm_lower_for_export(traced, builder->opset);
    const char *scales = cm_arena_format(builder->arena, "%s" CM_SCALES_SUFFIX, name);
    if (!cm_builder_check(builder, scales && !cm_status_of(graph))) return "";
    for (size_t s = 0; s < graph->states.count; s++) {
        const cm_state *state = &graph->states.items[s];
        int part = state->variable != store->parts[0];
        cm_weight weight = {part ? cm_fresh_name(builder, scales) : name,
                            state->variable->slot->value};
        cm_note_weight(&converter->writer, state->input, weight);
    }
    const char *whole = cm_local_name(builder, "expanded");
    cm_write_graph(&converter->writer, graph, graph->outputs.items, &whole, 1);
    cm_declare(builder, &builder->inner_values, whole, &variable->type);
    return whole;
}

/* Whether the node only expands a weight that is written anew. */
static bool is_superseded(const struct pass *pass, size_t node) {
    return pass->module && pass->base.model->unpacks[node];
}

/* NULL if the initializer stays as it is. */
static cm_tensor *new_weight(const struct pass *pass, size_t index) {
    const cm_model *model = pass->base.model;
    const cm_initializer *old = &model->initializers[index];
    if (!pass->module) return NULL;
    cm_tensor *variable = old->role == CM_ROLE_CONSTANT
                              ? old->value
                              : cm_member(pass->module, model->values.list.items[index].name);
    return !cm_status_of(variable) && (old->value->slot || cm_packing_of(variable)) ? variable
                                                                                    : NULL;
}

static cm_status place_initializers(struct pass *pass) {
    cm_converter *converter = &pass->base;
    cm_builder *builder = &converter->builder;
    const cm_graph_proto *graph = converter->model->proto->graph;
    /* Those that nothing reads have given up their names, which new ones may take. */
    for (size_t i = 0; i < graph->n_initializer; i++) {
        cm_tensor_proto *proto = graph->initializer[i];
        const cm_tensor *value = converter->model->initializers[i].value;
        if (new_weight(pass, i))
            cm_builder_check(builder, cm_names_enter(&builder->names, proto->name));
        else if (cm_names_find(&builder->names, proto->name) >= 0)
            cm_builder_check(builder, cm_push(&builder->initializers, proto));
        if (value->storage) pass->stored_bytes[i] = cm_layout_bytes(&value->layout);
    }
    for (size_t i = 0; !builder->failed && i < graph->n_initializer; i++) {
        cm_tensor *variable = new_weight(pass, i);
        if (variable)
            converter->new_names[i] =
                write_weight(converter, graph->initializer[i]->name, variable);
    }
    return cm_scope_status();
}

/* ---- Nodes ---- */

static void replace_name(char **name, const char *old, const char *new) {
    if (!strcmp(*name, old)) *name = (char *)new;
}

/* In each of the node's subgraphs that captures the value. */
static void rename_capture(const cm_model *model, const cm_node_proto *node, const char *old,
                           const char *new) {
    for (size_t a = 0; a < node->n_attribute; a++) {
        const cm_graph_proto *graph = node->attribute[a]->g;
        const cm_model *inner = graph ? cm_map_get(&model->subgraphs, (uintptr_t)graph) : NULL;
        if (!inner) continue;
        size_t end = graph->n_initializer + inner->input_count, place = place_of(inner, old);
        if (place >= end || place < end - inner->capture_count) continue;
        for (size_t n = 0; n < graph->n_node; n++) {
            for (size_t i = 0; i < graph->node[n]->n_input; i++)
                replace_name(&graph->node[n]->input[i], old, new);
            rename_capture(inner, graph->node[n], old, new);
        }
        for (size_t i = 0; i < graph->n_output; i++)
            replace_name(&graph->output[i]->name, old, new);
    }
}

/* Takes back the inputs that opening the model added: see captures.h. */
static void hide_captures(const cm_model *model, cm_node_proto *node) {
    for (size_t a = 0; a < node->n_attribute; a++) {
        cm_graph_proto *graph = node->attribute[a]->g;
        const cm_model *inner = graph ? cm_map_get(&model->subgraphs, (uintptr_t)graph) : NULL;
        if (!inner) continue;
        node->n_input -= inner->capture_count;
        graph->n_input -= inner->capture_count;
        for (size_t n = 0; n < graph->n_node; n++) hide_captures(inner, graph->node[n]);
    }
}

static void keep_node(cm_converter *converter, cm_node_proto *node) {
    for (size_t i = 0; i < node->n_input; i++) {
        const char *name = new_name(converter, node->input[i]);
        if (strcmp(name, node->input[i]) != 0)
            rename_capture(converter->model, node, node->input[i], name);
        node->input[i] = (char *)name;
    }
    hide_captures(converter->model, node);
    cm_builder_check(&converter->builder, cm_push(&converter->builder.nodes, node));
}

/* Writes what the node was lowered to, as an export would. */
static cm_status rewrite_node(cm_converter *converter, const cm_node_proto *node) {
    cm_builder *builder = &converter->builder;
    if (!are_known(converter, node->input, node->n_input) ||
        !are_known(converter, node->output, node->n_output))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "%s cannot be written at opset %d, since its types or sizes are known only "
                        "when it runs",
                        node->op_type, builder->opset);
    if (!converter->lowered)
        converter->lowered = cm_lower_for_export(converter->traced, builder->opset);
    CM_TRY(cm_status_of(converter->lowered));
    cm_tensor **outputs = cm_temporary(node->n_output, sizeof(cm_tensor *));
    const char **names = cm_temporary(node->n_output, sizeof *names);
    if (!outputs || !names) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < node->n_input; i++) {
        const cm_tensor *x = cm_value_in(converter, converter->lowered, node->input[i]);
        if (x && !cm_map_put(&converter->writer.names, x->id,
                             (void *)new_name(converter, node->input[i])))
            return CM_ERROR_MEMORY;
    }
    size_t count = 0;
    for (size_t i = 0; i < node->n_output; i++) {
        if (!*node->output[i]) continue;
        names[count] = node->output[i];
        outputs[count++] = cm_value_in(converter, converter->lowered, node->output[i]);
    }
    cm_write_graph(&converter->writer, converter->lowered, outputs, names, count);
    if (count && *node->name && !builder->failed)
        ((cm_node_proto *)builder->nodes.items[builder->nodes.count - 1])->name = node->name;
    return cm_scope_status();
}

/* Whether each output is a constant, or the same as an earlier value. If so, that stands in. */
static bool fold_node(struct pass *pass, const cm_node_proto *node) {
    cm_converter *converter = &pass->base;
    if (!are_known(converter, node->output, node->n_output)) return false;
    size_t budget = node->n_input ? FREE_FOLDED_BYTES : SIZE_MAX;
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            budget +=
                pass->stored_bytes[place_of(converter->model, new_name(converter, node->input[i]))];
    for (size_t i = 0; i < node->n_output; i++) {
        const cm_tensor *y = cm_value_in(converter, pass->optimized, node->output[i]);
        if (y && !cm_map_get(&pass->firsts, y->id) &&
            !(y->storage && cm_layout_bytes(&y->layout) <= budget))
            return false;
    }
    for (size_t i = 0; i < node->n_output; i++) {
        cm_tensor *y = cm_value_in(converter, pass->optimized, node->output[i]);
        if (!y) continue;
        size_t place = place_of(converter->model, node->output[i]);
        converter->new_names[place] = cm_map_get(&pass->firsts, y->id);
        if (converter->new_names[place]) continue;
        cm_emit_initializer(&converter->builder, node->output[i], y);
        pass->stored_bytes[place] = cm_layout_bytes(&y->layout);
    }
    return true;
}

/* Makes a value known to what comes after it. In a trace, a stored weight is its expanded self all
 * along, so each node that `expands` it takes over from the one before. */
static void note_value(struct pass *pass, const char *name, bool expands) {
    cm_converter *converter = &pass->base;
    if (!converter->traced || !cm_value_in(converter, converter->traced, name)) return;
    cm_note_sizes(&converter->builder, new_name(converter, name),
                  &cm_value_in(converter, converter->traced, name)->type.shape);
    const cm_tensor *x = pass->optimized ? cm_value_in(converter, pass->optimized, name) : NULL;
    if (x && (expands || !cm_map_get(&pass->firsts, x->id)))
        cm_builder_check(&converter->builder, cm_map_put(&pass->firsts, x->id, (void *)name));
}

static cm_status place_node(struct pass *pass, size_t index) {
    cm_converter *converter = &pass->base;
    const cm_model *model = converter->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    cm_node_proto *copy = cm_arena_allocate(model->arena, sizeof *copy);
    if (!copy) return CM_ERROR_MEMORY;
    *copy = *node;
    converter->builder.path = node->name;
    if (is_superseded(pass, index)) {
        converter->new_names[place_of(model, node->output[0])] =
            new_name(converter, node->input[0]);
    } else if (!pass->optimized || model->unpacks[index] || !fold_node(pass, node)) {
        if (cm_adapt_node(converter, copy))
            keep_node(converter, copy);
        else
            CM_TRY(rewrite_node(converter, node));
    }
    for (size_t i = 0; i < node->n_output; i++)
        note_value(pass, node->output[i], model->unpacks[index]);
    return cm_scope_status();
}

/* An output keeps its name, whatever stands in for it. */
static void place_output(cm_converter *converter, const char *name) {
    cm_builder *builder = &converter->builder;
    const char *source = new_name(converter, name);
    if (!strcmp(source, name)) return;
    converter->new_names[place_of(converter->model, name)] = NULL;
    builder->path = "";
    cm_result result = {&(cm_type){CM_NO_DTYPE}, name};
    cm_expect_results(builder, &result, 1);
    cm_emit(builder, "Identity", CM_NAMES(source));
}

/* ---- A pass ---- */

static void take_name(cm_builder *builder, const char *name) {
    if (*name) cm_builder_check(builder, cm_names_enter(&builder->names, name));
}

static void take_names(struct pass *pass, const cm_graph_proto *graph, bool is_main) {
    cm_builder *builder = &pass->base.builder;
    for (size_t i = 0; i < graph->n_input; i++) take_name(builder, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_output; i++) take_name(builder, graph->output[i]->name);
    for (size_t i = 0; !is_main && i < graph->n_initializer; i++)
        take_name(builder, graph->initializer[i]->name);
    for (size_t n = 0; n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (is_main && is_superseded(pass, n)) continue;
        take_name(builder, node->name);
        for (size_t i = 0; i < node->n_input; i++) take_name(builder, node->input[i]);
        for (size_t i = 0; i < node->n_output; i++) take_name(builder, node->output[i]);
        for (size_t a = 0; a < node->n_attribute; a++)
            if (node->attribute[a]->g) take_names(pass, node->attribute[a]->g, false);
    }
}

static cm_status set_opset(cm_model_proto *model, cm_arena *arena, int version) {
    bool found = false;
    for (size_t i = 0; i < model->n_opset_import; i++) {
        if (strcmp(cm_domain_name(model->opset_import[i]->domain), cm_domain_name("")) != 0)
            continue;
        model->opset_import[i]->version = version;
        found = true;
    }
    if (found) return CM_OK;
    size_t count = model->n_opset_import;
    cm_opset_proto *opset = cm_arena_allocate(arena, sizeof *opset);
    cm_opset_proto **list = cm_arena_allocate(arena, (count + 1) * sizeof(cm_opset_proto *));
    if (!opset || !list) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) list[i] = model->opset_import[i];
    cm_onnx__operator_set_id_proto__init(list[count] = opset);
    opset->has_version = true;
    opset->version = version;
    model->opset_import = list;
    model->n_opset_import = count + 1;
    return CM_OK;
}

static cm_status prepare(struct pass *pass, const cm_convert_options *options) {
    cm_converter *converter = &pass->base;
    cm_model *model = converter->model;
    cm_module *module = cm_model_module(model);
    CM_TRY(cm_status_of(module));
    bool moves =
        cm_changes_opset(converter, model->proto->graph->node, model->proto->graph->n_node);
    if (options->optimize || moves) CM_TRY(trace_values(converter));
    if (options->optimize) pass->optimized = cm_optimize(converter->traced, &(cm_target){cm_cpu()});
    if (options->weights || moves) pass->module = module;
    if (options->weights) cm_convert_weights(module, options->weights);
    converter->new_names = cm_temporary(model->values.list.count, sizeof(char *));
    pass->stored_bytes = cm_temporary(model->values.list.count, sizeof(size_t));
    return cm_scope_status();
}

/* What is folded or written anew took the initializers as they are, so a run that gave others in
 * their place would change some of their uses and not the rest. */
static void fix_initializers(const cm_model *model, cm_graph_proto *graph) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_input; i++)
        if (place_of(model, graph->input[i]->name) >= model->proto->graph->n_initializer)
            graph->input[kept++] = graph->input[i];
    graph->n_input = kept;
}

static cm_status run_pass(struct pass *pass, const cm_convert_options *options,
                          cm_model_proto *result) {
    cm_converter *converter = &pass->base;
    cm_builder *builder = &converter->builder;
    const cm_model *model = converter->model;
    const cm_graph_proto *graph = model->proto->graph;
    CM_TRY(prepare(pass, options));
    take_names(pass, graph, true);
    CM_TRY(place_initializers(pass));
    for (size_t i = 0; i < graph->n_input; i++)
        if (place_of(model, graph->input[i]->name) >= graph->n_initializer &&
            !cm_push(&builder->inputs, graph->input[i]))
            return CM_ERROR_MEMORY;
    for (size_t i = 0; i < graph->n_initializer + model->input_count; i++)
        note_value(pass, model->values.list.items[i].name, false);
    for (size_t n = 0; n < graph->n_node; n++) CM_TRY(place_node(pass, n));
    for (size_t i = 0; i < graph->n_output; i++) place_output(converter, graph->output[i]->name);

    *result = *model->proto;
    result->graph = cm_prune_graph(graph, builder);
    if (!result->graph) return cm_last_status();
    if (pass->optimized || converter->lowered) fix_initializers(model, result->graph);
    /* Before version 4, each initializer had to be an input. */
    result->ir_version = builder->opset != model->opset ? cm_ir_version_for(builder->opset)
                                                        : CM_MAX(result->ir_version, 4);
    return set_opset(result, builder->arena, builder->opset);
}

/* The model is of no use afterwards. NULL on failure. */
static cm_model_proto *convert_once(cm_model *model, const cm_convert_options *options) {
    struct pass pass = {{model,
                         {.opset = options->opset ? options->opset : (int)model->opset,
                          .arena = model->arena,
                          .path = ""}}};
    pass.base.writer.builder = &pass.base.builder;
    cm_model_proto *result = cm_arena_allocate(model->arena, sizeof *result);
    if (result && run_pass(&pass, options, result)) result = NULL;
    cm_builder_free(&pass.base.builder);
    cm_graph_writer_free(&pass.base.writer);
    cm_map_free(&pass.firsts);
    return result;
}

cm_status cm_convert_model(cm_model *model, const char *to, cm_convert_options options) {
    const char *from = model->path;
    if (!options.opset && options.weights && model->opset < CM_OLDEST_EXPORT_OPSET)
        options.opset = CM_OLDEST_EXPORT_OPSET;
    /* This comes first, so that a folded weight is stored like any other. */
    if (options.optimize) {
        const cm_model_proto *optimized =
            convert_once(model, &(cm_convert_options){.optimize = true});
        if (!optimized) return cm_explain("cannot optimize '%s'", from);
        model = cm_model_of(optimized, model->arena, from);
        CM_TRY(cm_status_of(model));
        options.optimize = false;
    }
    cm_model_proto *result = convert_once(model, &options);
    if (!result) return cm_explain("cannot convert '%s'", from);
    cm_model_draft draft;
    CM_TRY(cm_draft_model(result, model->arena, to, options.external_data, &draft));
    return cm_commit_model(&draft);
}

static cm_status convert(const char *from, const char *to, cm_convert_options options) {
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "a traced function cannot convert a file");
    if (options.opset) CM_TRY(cm_check_export_opset(options.opset));
    cm_model *model = cm_model_open(from);
    CM_TRY(cm_status_of(model));
    return cm_convert_model(model, to, options);
}

cm_status cm_convert_with(const char *from, const char *to, const cm_convert_options *given) {
    CM_TRY_OPTIONS(cm_convert_options, options, given);
    cm_scope scope = cm_scope_begin();
    convert(from, to, options);
    return cm_scope_leave(scope);
}
