#include "onnx/import/program.h"

#include "onnx/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Making a constant recurses. */
enum { MOST_CONSTANT_DEPTH = 32 };

static void destroy_program(void *object) {
    cm_program *program = object;
    for (size_t i = 0; program->prepared && i < program->model->proto->graph->n_node; i++)
        cm_release(program->prepared[i]);
    free(program->prepared);
    cm_release(program->model);
    free(program->rows);
    free(program->uses);
    cm_map_each(&program->subprograms, cm_release);
    cm_map_free(&program->subprograms);
}

const cm_model *cm_program_model(const cm_program *program) {
    return program->model;
}

const cm_program *cm_subprogram(const cm_program *program, const cm_graph_proto *graph) {
    return cm_map_get(&program->subprograms, (uintptr_t)graph);
}

size_t cm_place_of_text(const cm_program *program, ProtobufCBinaryData name) {
    char *text = cm_temporary(name.len + 1, 1);
    if (!text || !name.len) return SIZE_MAX;
    return cm_place_of(program, memcpy(text, name.data, name.len));
}

cm_onnx_node cm_node_at(const cm_program *program, size_t index) {
    const cm_model *model = program->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    return (cm_onnx_node){node,
                          model->arena,
                          cm_node_opset(model, node),
                          program->rows[index]->variant,
                          program,
                          .prepared = program->prepared[index]};
}

cm_status cm_explain_node(const cm_program *program, size_t index) {
    const cm_node_proto *node = program->model->proto->graph->node[index];
    return cm_explain("node %zu (%s, opset %" PRId64 ")", index, node->op_type,
                      cm_node_opset(program->model, node));
}

/* ---- Checking ---- */

/* Gathers each operator that has no row, with its domain's version. Those inside a subgraph count,
 * so that one message lists them all. */
static cm_status find_missing(const cm_model *model, const cm_graph_proto *graph, cm_arena *arena,
                              cm_names *missing) {
    for (size_t n = 0; graph && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (!cm_find_operator(node, cm_node_opset(model, node))) {
            const char *name = cm_operator_name(arena, node);
            cm_tally *entry = name ? cm_names_enter(missing, name) : NULL;
            if (!entry) return CM_ERROR_MEMORY;
            entry->value = cm_node_opset(model, node);
        }
        for (size_t a = 0; a < node->n_attribute; a++)
            CM_TRY(find_missing(model, node->attribute[a]->g, arena, missing));
    }
    return CM_OK;
}

static cm_status raise_missing(const cm_names *missing) {
    size_t size = 1, length = 0;
    for (size_t i = 0; i < missing->list.count; i++)
        size += strlen(missing->list.items[i].name) + sizeof ",  (opset -9223372036854775808)";
    char *text = cm_temporary(size, 1);
    if (!text) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < missing->list.count; i++)
        length += (size_t)snprintf(text + length, size - length, "%s%s (opset %" PRId64 ")",
                                   i ? ", " : "", missing->list.items[i].name,
                                   missing->list.items[i].value);
    return cm_raise(CM_ERROR_UNSUPPORTED, "%s not supported: %s",
                    missing->list.count > 1 ? "these operators are" : "this operator is", text);
}

static cm_status check_operators(const cm_model *model) {
    if (model->opset > CM_NEWEST_OPSET)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "opset %" PRId64 " is not supported: the newest is %d", model->opset,
                        CM_NEWEST_OPSET);
    cm_names missing = {0};
    cm_arena *arena = cm_arena_new();
    cm_status status =
        arena ? find_missing(model, model->proto->graph, arena, &missing) : CM_ERROR_MEMORY;
    if (!status && missing.list.count) status = raise_missing(&missing);
    cm_names_free(&missing);
    return status;
}

static const cm_type_proto *held_type(const cm_type_proto *type) {
    if (type->sequence_type) return type->sequence_type->elem_type;
    if (type->optional_type) return type->optional_type->elem_type;
    return type->map_type ? type->map_type->value_type : NULL;
}

static cm_status check_port_type(const cm_type_proto *type, bool required) {
    cm_dtype dtype;
    while (type && held_type(type)) type = held_type(type);
    if (type && !type->tensor_type && type->base.n_unknown_fields)
        return cm_raise(CM_ERROR_UNSUPPORTED, "sparse and opaque values are not supported");
    if (!type || !type->tensor_type || !type->tensor_type->elem_type)
        return required ? cm_raise(CM_ERROR_FORMAT, "it has no type") : CM_OK;
    if (type->tensor_type->shape && type->tensor_type->shape->n_dim > CM_MAX_RANK)
        return cm_raise(CM_ERROR_UNSUPPORTED, "over %d axes are not supported", CM_MAX_RANK);
    return cm_require_dtype(type->tensor_type->elem_type, &dtype);
}

static cm_status check_input(const cm_program *program, const cm_value_proto *input) {
    const cm_model *model = program->model;
    bool has_value = cm_place_of(program, input->name) < model->proto->graph->n_initializer;
    return has_value || model->is_subgraph ? CM_OK : check_port_type(input->type, true);
}

static cm_status check_output(const cm_program *program, const cm_value_proto *output) {
    if (cm_names_find(&program->model->values, output->name) < 0)
        return cm_raise(CM_ERROR_FORMAT, "nothing computes it");
    return check_port_type(output->type, false);
}

/* ---- Constants, and how long values are needed ---- */

static bool gives_the_same_each_time(const cm_node_proto *node) {
    static const char *const drawing[] = {"Random", "Bernoulli", "Multinomial", "Dropout"};
    for (size_t i = 0; i < CM_COUNT(drawing); i++)
        if (!strncmp(node->op_type, drawing[i], strlen(drawing[i]))) return false;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g) return false;
    return !strcmp(cm_domain_name(node->domain), cm_domain_name(""));
}

static int constant_depth(const cm_program *program, size_t index) {
    const cm_node_proto *node = program->model->proto->graph->node[index];
    int deepest = 0;
    for (size_t i = 0; i < node->n_input; i++) {
        if (!*node->input[i]) continue;
        int depth = program->uses[cm_place_of(program, node->input[i])].constant_depth;
        if (!depth || cm_input_kind_of(program->rows[index], i) == CM_INPUT_DATA) return 0;
        deepest = CM_MAX(deepest, depth);
    }
    return deepest < MOST_CONSTANT_DEPTH && gives_the_same_each_time(node) ? deepest + 1 : 0;
}

static void find_given_constants(cm_program *program) {
    const cm_model *model = program->model;
    size_t initializers = model->proto->graph->n_initializer;
    for (size_t i = 0; i < initializers; i++) program->uses[i].constant_depth = 1;
    size_t end = initializers + model->input_count;
    for (size_t i = end - model->capture_count; program->outer && i < end; i++) {
        ptrdiff_t outside =
            cm_names_find(&program->outer->model->values, model->values.list.items[i].name);
        if (outside >= 0)
            program->uses[i].constant_depth = program->outer->uses[outside].constant_depth;
    }
}

/* A Gradient node runs the nodes behind its attribute "y", so they must stay. */
static void keep_target(cm_program *program, size_t index) {
    const cm_node_proto *node = program->model->proto->graph->node[index];
    const cm_attribute_proto *y = cm_attribute(&(cm_onnx_node){node}, "y");
    size_t place = y ? cm_place_of_text(program, y->s) : SIZE_MAX;
    if (place != SIZE_MAX) program->uses[place].end = CM_MAX(program->uses[place].end, index + 1);
}

static void find_ends(cm_program *program) {
    const cm_graph_proto *graph = program->model->proto->graph;
    for (size_t i = 0; i < graph->n_output; i++)
        program->uses[cm_place_of(program, graph->output[i]->name)].end = SIZE_MAX;
    for (size_t n = graph->n_node; n--;) {
        const cm_node_proto *node = graph->node[n];
        bool live = false;
        for (size_t i = 0; i < node->n_output; i++)
            live |= *node->output[i] && program->uses[cm_place_of(program, node->output[i])].end;
        if (!live) program->rows[n] = NULL;
        if (live) keep_target(program, n);
        for (size_t i = 0; live && i < node->n_input; i++) {
            if (!*node->input[i]) continue;
            size_t *end = &program->uses[cm_place_of(program, node->input[i])].end;
            *end = CM_MAX(*end, n + 1);
        }
    }
}

/* ---- Loading ---- */

static cm_program *new_program(cm_model *model, const cm_program *outer);

static cm_status check_subgraph(cm_program *program, const cm_attribute_proto *attribute) {
    if (!attribute->g) return CM_OK;
    cm_program *inner =
        new_program(cm_map_get(&program->model->subgraphs, (uintptr_t)attribute->g), program);
    if (cm_status_of(inner)) return cm_explain("its %s", attribute->name);
    if (!cm_map_put(&program->subprograms, (uintptr_t)attribute->g, inner)) return CM_ERROR_MEMORY;
    cm_retain(inner);
    return CM_OK;
}

static cm_status prepare_node(cm_program *program, size_t index) {
    const cm_operator *row = program->rows[index];
    if (!row->prepare) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_onnx_node node = cm_node_at(program, index);
    program->prepared[index] = cm_retain(row->prepare(&node));
    return cm_scope_leave(scope);
}

/* `*defined` counts the values before the node, since they are numbered in that order. */
static cm_status check_node(cm_program *program, size_t index, size_t *defined) {
    const cm_model *model = program->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    program->rows[index] = cm_find_operator(node, cm_node_opset(model, node));
    CM_TRY(cm_check_node(program->rows[index], node));
    CM_TRY(prepare_node(program, index));
    for (size_t i = 0; i < node->n_attribute; i++)
        CM_TRY(check_subgraph(program, node->attribute[i]));
    for (size_t i = 0; i < node->n_input; i++) {
        if (!*node->input[i]) continue;
        if (cm_place_of(program, node->input[i]) >= *defined)
            return cm_raise(CM_ERROR_FORMAT, "nothing before it computes its input '%s'",
                            node->input[i]);
    }
    cm_use use = {.maker = index, .constant_depth = constant_depth(program, index)};
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i]) program->uses[(*defined)++] = use;
    return CM_OK;
}

static cm_status check_model(cm_program *program) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    CM_TRY(check_operators(model));
    CM_TRY(cm_pass(model->unread_data));
    if (!graph->n_output) return cm_raise(CM_ERROR_FORMAT, "the graph has no outputs");
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (!model->initializers[i].value &&
            cm_status_of(cm_decode_tensor(graph->initializer[i], model->arena)))
            return cm_explain("the initializer '%s'", graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_input; i++)
        if (check_input(program, graph->input[i]))
            return cm_explain("the input '%s'", graph->input[i]->name);
    find_given_constants(program);
    size_t defined = graph->n_initializer + model->input_count;
    for (size_t i = 0; i < graph->n_node; i++)
        if (check_node(program, i, &defined)) return cm_explain_node(program, i);
    for (size_t i = 0; i < graph->n_output; i++)
        if (check_output(program, graph->output[i]))
            return cm_explain("the output '%s'", graph->output[i]->name);
    find_ends(program);
    return CM_OK;
}

static cm_program *new_program(cm_model *model, const cm_program *outer) {
    static const cm_class class = {"program", destroy_program};
    cm_program *program = cm_object_new(&class, sizeof *program);
    if (!program) return cm_failure();
    program->model = cm_retain(model);
    program->outer = outer;
    program->rows = cm_allocate(model->proto->graph->n_node, sizeof(cm_operator *));
    program->prepared = cm_allocate(model->proto->graph->n_node, sizeof(void *));
    program->uses = cm_allocate(model->values.list.count, sizeof *program->uses);
    return !cm_scope_status() && !check_model(program) ? program : cm_failure();
}

cm_program *cm_program_new(cm_model *model) {
    return new_program(model, NULL);
}
