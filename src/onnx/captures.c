#include "onnx/captures.h"

#include "onnx/names.h"

static bool enter(cm_names *names, const char *name) {
    return !*name || cm_names_enter(names, name);
}

/* Enters what the graph defines, counts that, and then enters what it uses. */
static bool list_names(const cm_graph_proto *graph, cm_names *names, size_t *defined) {
    bool fine = true;
    for (size_t i = 0; i < graph->n_initializer; i++)
        fine &= enter(names, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_input; i++) fine &= enter(names, graph->input[i]->name);
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_output; i++)
            fine &= enter(names, graph->node[n]->output[i]);
    *defined = names->list.count;
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_input; i++)
            fine &= enter(names, graph->node[n]->input[i]);
    for (size_t i = 0; i < graph->n_output; i++) fine &= enter(names, graph->output[i]->name);
    return fine;
}

static void *with_room(cm_arena *arena, const void *list, size_t length, size_t more) {
    void *longer = cm_arena_allocate(arena, (length + more) * sizeof(void *));
    return longer && length ? memcpy(longer, list, length * sizeof(void *)) : longer;
}

static cm_status append(cm_arena *arena, cm_node_proto *node, cm_graph_proto *graph,
                        const cm_tally names[], size_t count) {
    char **node_inputs = with_room(arena, node->input, node->n_input, count);
    cm_value_proto **graph_inputs = with_room(arena, graph->input, graph->n_input, count);
    cm_value_proto *values = cm_arena_allocate(arena, count * sizeof *values);
    if (!node_inputs || !graph_inputs || !values) return CM_ERROR_MEMORY;
    node->input = node_inputs;
    graph->input = graph_inputs;
    for (size_t i = 0; i < count; i++) {
        cm_onnx__value_info_proto__init(&values[i]);
        node->input[node->n_input++] = values[i].name = (char *)names[i].name;
        graph->input[graph->n_input++] = &values[i];
    }
    return CM_OK;
}

cm_status cm_add_captures(cm_arena *arena, cm_node_proto *node, cm_graph_proto *graph,
                          size_t *count) {
    cm_names names = {0};
    size_t defined = 0;
    cm_status status = list_names(graph, &names, &defined) ? CM_OK : CM_ERROR_MEMORY;
    *count = names.list.count - defined;
    if (!status && *count) status = append(arena, node, graph, names.list.items + defined, *count);
    cm_names_free(&names);
    return status;
}
