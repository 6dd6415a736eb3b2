/* A part of a model: new messages for its graph, which point at the whole's nodes and weights. */
#include "onnx/model.h"

#include <cameo/partition.h>

enum { UNUSED, NEEDED, GIVEN };

struct cut {
    cm_model *whole;
    cm_arena *arena;
    char *marks; /* for each of the whole's values */
    cm_graph_proto *graph;
};

static void *new_list(const struct cut *cut, size_t count) {
    return cm_arena_allocate(cut->arena, count * sizeof(void *));
}

/* NULL, with the error raised, if the model has no such value. */
static char *mark_of(const struct cut *cut, const char *name) {
    ptrdiff_t place = cm_names_find(&cut->whole->values, name);
    if (place >= 0) return &cut->marks[place];
    cm_text known = {0};
    for (const cm_port *port = cut->whole->info.outputs; port->name; port++)
        cm_append(&known, "%s'%s'", known.length ? ", " : "", port->name);
    cm_fail(CM_ERROR_ARGUMENT, "the model has no value '%s'; its outputs are: %s", name,
            known.chars);
    return NULL;
}

static cm_value_proto *find_declared(cm_value_proto *const list[], size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(list[i]->name, name)) return list[i];
    return NULL;
}

/* With an element type, unless that is zero. NULL on failure. */
static cm_value_proto *declare(const struct cut *cut, const char *name, cm_dtype dtype) {
    struct {
        cm_value_proto value;
        cm_type_proto type;
        cm_tensor_type_proto tensor;
    } *all = cm_arena_allocate(cut->arena, sizeof *all);
    if (!all) return NULL;
    cm_onnx__value_info_proto__init(&all->value);
    cm_onnx__type_proto__init(&all->type);
    cm_onnx__type_proto__tensor__init(&all->tensor);
    all->tensor.elem_type = (int32_t)dtype;
    all->type.tensor_type = &all->tensor;
    if (dtype) all->value.type = &all->type;
    all->value.name = cm_arena_format(cut->arena, "%s", name);
    return all->value.name ? &all->value : NULL;
}

static cm_status list_inputs(const struct cut *cut, const cm_port inputs[]) {
    const cm_graph_proto *old = cut->whole->proto->graph;
    cm_graph_proto *graph = cut->graph;
    size_t count = 0;
    while (inputs[count].name) count++;
    if (!(graph->input = new_list(cut, count))) return CM_ERROR_MEMORY;
    for (graph->n_input = 0; graph->n_input < count; graph->n_input++) {
        const cm_port *port = &inputs[graph->n_input];
        char *mark = mark_of(cut, port->name);
        if (!mark) return CM_ERROR_ARGUMENT;
        *mark = GIVEN;
        cm_value_proto *value = port->container
                                    ? find_declared(old->input, old->n_input, port->name)
                                    : declare(cut, port->name, port->dtype);
        if (port->container && !value)
            return cm_raise(CM_ERROR_UNSUPPORTED, "the new input '%s' must be a tensor",
                            port->name);
        if (!(graph->input[graph->n_input] = value)) return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

static cm_status list_outputs(const struct cut *cut, const char *const names[]) {
    const cm_graph_proto *old = cut->whole->proto->graph;
    cm_graph_proto *graph = cut->graph;
    if (names) {
        for (graph->n_output = 0; names[graph->n_output];) graph->n_output++;
        if (!(graph->output = new_list(cut, graph->n_output))) return CM_ERROR_MEMORY;
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = names ? names[i] : old->output[i]->name;
        char *mark = mark_of(cut, name);
        if (!mark) return CM_ERROR_ARGUMENT;
        *mark = CM_MAX(*mark, NEEDED);
        if (!names) continue;
        graph->output[i] = find_declared(old->output, old->n_output, name);
        if (!graph->output[i] && !(graph->output[i] = declare(cut, name, CM_NO_DTYPE)))
            return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

static int use_of(const struct cut *cut, const char *name) {
    ptrdiff_t place = cm_names_find(&cut->whole->values, name);
    return place < 0 ? UNUSED : cut->marks[place];
}

/* A node that also gives an input of the part is copied, to leave that output out. */
static cm_node_proto *without_given(const struct cut *cut, cm_node_proto *node) {
    bool gives_input = false;
    for (size_t i = 0; i < node->n_output; i++)
        gives_input |= use_of(cut, node->output[i]) == GIVEN;
    if (!gives_input) return node;
    cm_node_proto *copy = cm_arena_allocate(cut->arena, sizeof *copy);
    char **outputs = new_list(cut, node->n_output);
    if (!copy || !outputs) return NULL;
    for (size_t i = 0; i < node->n_output; i++)
        outputs[i] = use_of(cut, node->output[i]) == GIVEN ? "" : node->output[i];
    *copy = *node;
    copy->output = outputs;
    return copy;
}

/* What a subgraph captures is among its node's inputs. */
static cm_status list_nodes(const struct cut *cut) {
    const cm_graph_proto *old = cut->whole->proto->graph;
    cm_node_proto **nodes = new_list(cut, old->n_node);
    if (!nodes) return CM_ERROR_MEMORY;
    size_t first = old->n_node;
    for (size_t n = old->n_node; n--;) {
        cm_node_proto *node = old->node[n];
        bool is_needed = false;
        for (size_t i = 0; i < node->n_output; i++)
            is_needed |= use_of(cut, node->output[i]) == NEEDED;
        if (!is_needed) continue;
        if (!(nodes[--first] = without_given(cut, node))) return CM_ERROR_MEMORY;
        for (size_t i = 0; i < node->n_input; i++) {
            ptrdiff_t place = cm_names_find(&cut->whole->values, node->input[i]);
            if (place >= 0) cut->marks[place] = CM_MAX(cut->marks[place], NEEDED);
        }
    }
    cut->graph->node = nodes + first;
    cut->graph->n_node = old->n_node - first;
    return CM_OK;
}

static cm_status list_initializers(const struct cut *cut) {
    const cm_model *whole = cut->whole;
    const cm_graph_proto *old = whole->proto->graph;
    cm_graph_proto *graph = cut->graph;
    for (size_t i = 0; i < whole->input_count; i++)
        if (cut->marks[old->n_initializer + i] == NEEDED)
            return cm_raise(CM_ERROR_ARGUMENT, "the outputs depend on '%s', which is not an input",
                            whole->info.inputs[i].name);
    if (!(graph->initializer = new_list(cut, old->n_initializer))) return CM_ERROR_MEMORY;
    graph->n_initializer = 0;
    for (size_t i = 0; i < old->n_initializer; i++)
        if (cut->marks[i] == NEEDED)
            graph->initializer[graph->n_initializer++] = old->initializer[i];
    return CM_OK;
}

static cm_model *cut_out(cm_model *whole, const cm_port inputs[], const char *const outputs[]) {
    struct cut cut = {whole, cm_arena_new(), cm_temporary(whole->values.list.count, 1)};
    struct {
        cm_model_proto model;
        cm_graph_proto graph;
    } *copy = cut.arena && cut.marks ? cm_arena_allocate(cut.arena, sizeof *copy) : NULL;
    if (!copy) return cm_failure();
    copy->model = *whole->proto;
    copy->graph = *whole->proto->graph;
    cut.graph = copy->model.graph = &copy->graph;
    CM_REQUIRE(list_inputs(&cut, inputs) || list_outputs(&cut, outputs) || list_nodes(&cut) ||
               list_initializers(&cut));
    cm_model *part = cm_model_within(whole, &copy->model, cut.arena, false);
    CM_REQUIRE(cm_status_of(part));
    for (size_t i = 0; i < part->input_count; i++)
        ((cm_port *)part->info.inputs)[i].shape = inputs[i].shape;
    return part;
}

cm_model *cm_model_part(cm_model *model, const cm_port inputs[], const char *const outputs[]) {
    CM_REQUIRE(cm_check_model(model, __func__));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cut_out(model, inputs ? inputs : model->info.inputs, outputs));
}
