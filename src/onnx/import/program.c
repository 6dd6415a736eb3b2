#include "onnx/import/program.h"

#include "onnx/import/operators.h"
#include "onnx/tensor.h"
#include "trace/deferred.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct cm_program {
    cm_object object;
    cm_model *model;
    const cm_operator **rows; /* for each node */
    size_t *last_uses;        /* for each value: the last node to read it, if not an output */
    cm_map subprograms;       /* by the address of their graph */
};

static void destroy_program(void *object) {
    cm_program *program = object;
    cm_release(program->model);
    free(program->rows);
    free(program->last_uses);
    cm_map_each(&program->subprograms, cm_release);
    cm_map_free(&program->subprograms);
}

const cm_model *cm_program_model(const cm_program *program) {
    return program->model;
}

const cm_program *cm_subprogram(const cm_program *program, const cm_graph_proto *graph) {
    return cm_map_get(&program->subprograms, (uintptr_t)graph);
}

static size_t place_of(const cm_model *model, const char *name) {
    return (size_t)cm_names_find(&model->values, name);
}

static cm_status explain_node(const cm_model *model, size_t index) {
    return cm_explain("node %zu (%s, opset %" PRId64 ")", index,
                      model->proto->graph->node[index]->op_type, model->opset);
}

/* ---- Checking ---- */

/* Gathers each operator that has no row, with its domain's version. Those inside a subgraph count,
 * so that one message lists them all. */
static cm_status find_missing(const cm_model *model, const cm_graph_proto *graph, cm_arena *arena,
                              cm_names *missing) {
    for (size_t n = 0; graph && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (!cm_find_operator(node, model->opset)) {
            const char *name = cm_operator_name(arena, node);
            cm_tally *entry = name ? cm_names_enter(missing, name) : NULL;
            if (!entry) return CM_ERROR_MEMORY;
            entry->value = cm_model_opset(model, node->domain);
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

static cm_status check_port_type(const cm_type_proto *type) {
    cm_dtype dtype;
    if (!type) return cm_raise(CM_ERROR_FORMAT, "it has no type");
    if (!type->tensor_type)
        return cm_raise(CM_ERROR_UNSUPPORTED, "values other than tensors are not supported");
    if (type->tensor_type->shape && type->tensor_type->shape->n_dim > CM_MAX_RANK)
        return cm_raise(CM_ERROR_UNSUPPORTED, "over %d axes are not supported", CM_MAX_RANK);
    return cm_require_dtype(type->tensor_type->elem_type, &dtype);
}

static cm_status check_input(const cm_model *model, const cm_value_proto *input) {
    size_t place = place_of(model, input->name);
    if (place < model->proto->graph->n_initializer || model->is_subgraph) return CM_OK;
    CM_TRY(check_port_type(input->type));
    if (!(model->values.list.items[place].value & CM_NEEDED_ON_HOST)) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "a shape, axes or a setting that comes from an input is not supported");
}

static cm_status check_output(cm_program *program, const cm_value_proto *output) {
    ptrdiff_t place = cm_names_find(&program->model->values, output->name);
    if (place < 0) return cm_raise(CM_ERROR_FORMAT, "nothing computes it");
    program->last_uses[place] = SIZE_MAX;
    /* An output need not state its type. */
    const cm_type_proto *type = output->type;
    if (!type || (type->tensor_type ? !type->tensor_type->elem_type : !type->base.n_unknown_fields))
        return CM_OK;
    return check_port_type(type);
}

static cm_status check_subgraph(cm_program *program, const cm_attribute_proto *attribute) {
    if (!attribute->g) return CM_OK;
    cm_program *inner =
        cm_program_new(cm_map_get(&program->model->subgraphs, (uintptr_t)attribute->g));
    if (cm_status_of(inner)) return cm_explain("its %s", attribute->name);
    if (!cm_map_put(&program->subprograms, (uintptr_t)attribute->g, inner)) return CM_ERROR_MEMORY;
    cm_retain(inner);
    return CM_OK;
}

/* `*defined` counts the values before the node, since they are numbered in that order. */
static cm_status check_node(cm_program *program, size_t index, size_t *defined) {
    const cm_model *model = program->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    program->rows[index] = cm_find_operator(node, model->opset);
    CM_TRY(cm_check_node(program->rows[index], node));
    for (size_t i = 0; i < node->n_attribute; i++)
        CM_TRY(check_subgraph(program, node->attribute[i]));
    for (size_t i = 0; i < node->n_input; i++) {
        if (!*node->input[i]) continue;
        size_t place = place_of(model, node->input[i]);
        if (place >= *defined)
            return cm_raise(CM_ERROR_FORMAT, "nothing before it computes its input '%s'",
                            node->input[i]);
        program->last_uses[place] = index;
    }
    for (size_t i = 0; i < node->n_output; i++) *defined += *node->output[i] != '\0';
    return CM_OK;
}

static cm_status check_model(cm_program *program) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    CM_TRY(check_operators(model));
    CM_TRY(cm_pass(model->unread_data));
    if (graph->n_sparse_initializer)
        return cm_raise(CM_ERROR_UNSUPPORTED, "sparse initializers are not supported");
    if (!graph->n_output) return cm_raise(CM_ERROR_FORMAT, "the graph has no outputs");
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (!model->initializers[i].value &&
            cm_status_of(cm_decode_tensor(graph->initializer[i], model->arena)))
            return cm_explain("the initializer '%s'", graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_input; i++)
        if (check_input(model, graph->input[i]))
            return cm_explain("the input '%s'", graph->input[i]->name);
    size_t defined = graph->n_initializer + model->input_count;
    for (size_t i = 0; i < graph->n_node; i++)
        if (check_node(program, i, &defined)) return explain_node(model, i);
    for (size_t i = 0; i < graph->n_output; i++)
        if (check_output(program, graph->output[i]))
            return cm_explain("the output '%s'", graph->output[i]->name);
    return CM_OK;
}

cm_program *cm_program_new(cm_model *model) {
    static const cm_class class = {"program", destroy_program};
    cm_program *program = cm_object_new(&class, sizeof *program);
    if (!program) return cm_failure();
    program->model = cm_retain(model);
    program->rows = cm_allocate(model->proto->graph->n_node, sizeof(cm_operator *));
    program->last_uses = cm_allocate(model->values.list.count, sizeof *program->last_uses);
    return program->rows && program->last_uses && !check_model(program) ? program : cm_failure();
}

/* ---- Running ---- */

/* The file's own constants are on the host, and go to the device of the tensors they meet. */
static void gather_on_one_device(const cm_operator *row, cm_tensor *x[], size_t count) {
    cm_device *device = NULL;
    for (size_t i = 0; !device && i < count; i++)
        if (x[i] && x[i]->storage) device = x[i]->storage->device;
    for (size_t i = 0; device && i < count; i++)
        if (x[i] && cm_input_kind_of(row, i) != CM_INPUT_HOST) x[i] = cm_to(x[i], device);
}

/* `values` holds a reference to each value that is still needed. */
static cm_status run_node(const cm_program *program, size_t index, cm_tensor *values[]) {
    const cm_model *model = program->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    const cm_operator *row = program->rows[index];
    cm_tensor *few[CM_MOST_FIXED_INPUTS + 1] = {NULL}, **x = CM_ROOM(few, node->n_input + 1);
    if (!x) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < node->n_input; i++) {
        if (!*node->input[i]) continue;
        x[i] = cm_share(values[place_of(model, node->input[i])]);
        CM_TRY(cm_status_of(x[i]));
    }
    cm_dtype dtype = x[0] ? x[0]->type.dtype : CM_NO_DTYPE;
    if (!model->unpacks[index]) gather_on_one_device(row, x, node->n_input);
    for (size_t i = 0; row->in_f32 && i < node->n_input; i++)
        if (x[i] && cm_dtype_is_half(cm_dtype_of(x[i]))) x[i] = cm_cast(x[i], CM_F32);
    CM_TRY(cm_scope_status());

    cm_tensor *result =
        model->unpacks[index]
            ? x[0]
            : row->lower(&(cm_onnx_node){node, model->arena, model->opset, row->variant, program},
                         x);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < node->n_output; i++) {
        if (!*node->output[i]) continue;
        if (i >= (size_t)cm_tuple_size(result))
            return cm_raise(CM_ERROR_UNSUPPORTED, "output %zu is not supported", i);
        cm_tensor *output = cm_member_at(result, (int)i);
        if (row->in_f32 && !i) output = cm_cast(output, dtype);
        CM_TRY(cm_status_of(output));
        values[place_of(model, node->output[i])] = cm_retain(output);
    }
    for (size_t i = 0; i < node->n_input; i++) {
        size_t place = place_of(model, node->input[i]);
        if (*node->input[i] && program->last_uses[place] == index) cm_replace(&values[place], NULL);
    }
    return CM_OK;
}

static cm_tensor *checked_input(const cm_port *port, cm_tensor *x) {
    x = cm_resolve(x, "an imported model");
    if (cm_status_of(x)) return x;
    if (x->is_literal) x = cm_constant(port->dtype, x->literal);
    if (cm_status_of(x)) return x;
    if (x->type.dtype == port->dtype &&
        (port->shape.rank < 0 || !cm_shape_differs(&x->type.shape, &port->shape)))
        return x;
    return cm_fail(CM_ERROR_SHAPE, "the input '%s' must be %s, not %s", port->name,
                   cm_type_text(&(cm_type){port->dtype, port->shape}).chars,
                   cm_type_text(&x->type).chars);
}

static cm_status start_values(const cm_model *model, cm_module *module, cm_tensor *const inputs[],
                              cm_tensor *values[]) {
    size_t first_input = model->proto->graph->n_initializer;
    if ((size_t)cm_list_length(inputs) != model->input_count)
        return cm_raise(CM_ERROR_ARGUMENT, "the model takes %zu input%s, not %d",
                        model->input_count, model->input_count == 1 ? "" : "s",
                        cm_list_length(inputs));
    for (size_t i = 0; i < first_input + model->input_count; i++) {
        cm_tensor *value;
        if (i >= first_input && model->is_subgraph)
            value = cm_refer(inputs[i - first_input], "a subgraph");
        else if (i >= first_input)
            value = checked_input(&model->info.inputs[i - first_input], inputs[i - first_input]);
        else if (module && model->initializers[i].role != CM_ROLE_CONSTANT)
            value = cm_refer(cm_member(module, model->values.list.items[i].name), "a member");
        else
            value = cm_refer(model->initializers[i].value, "an initializer");
        CM_TRY(cm_status_of(value));
        values[i] = cm_retain(value);
    }
    return CM_OK;
}

static cm_tensor *run_graph(const cm_program *program, cm_tensor *values[]) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        cm_scope scope = cm_scope_begin();
        size_t outer = cm_path_enter(graph->node[i]->name);
        run_node(program, i, values);
        cm_path_leave(outer);
        CM_REQUIRE(cm_scope_leave(scope) && explain_node(model, i));
    }
    cm_tensor **outputs = cm_temporary(graph->n_output, sizeof(cm_tensor *));
    if (!outputs) return cm_failure();
    for (size_t i = 0; i < graph->n_output; i++) {
        const cm_port *port = &model->info.outputs[i];
        outputs[i] = values[place_of(model, port->name)];
        if (port->dtype && port->dtype != outputs[i]->type.dtype)
            return cm_fail(CM_ERROR_FORMAT, "the output '%s' is declared as %s, but is %s",
                           port->name, cm_dtype_name(port->dtype),
                           cm_dtype_name(outputs[i]->type.dtype));
    }
    return cm_share(cm_pack(outputs, (int)graph->n_output));
}

cm_tensor *cm_program_run(const cm_program *program, cm_module *module, cm_tensor *const inputs[]) {
    cm_scope scope = cm_scope_begin();
    size_t count = program->model->values.list.count;
    cm_tensor **values = cm_temporary(count, sizeof(cm_tensor *)), *result = NULL;
    if (values && !start_values(program->model, module, inputs, values))
        result = run_graph(program, values);
    for (size_t i = 0; values && i < count; i++) cm_release(values[i]);
    return cm_scope_return(scope, result);
}
