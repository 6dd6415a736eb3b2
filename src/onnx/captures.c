#include "onnx/captures.h"

/* A name counts in each graph between its reader and its maker, so nesting multiplies it. */
enum { MOST_CAPTURES = 500000 };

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

static cm_status append(cm_arena *arena, cm_graph_proto *graph, const cm_tally names[],
                        size_t count) {
    cm_value_proto **inputs = with_room(arena, graph->input, graph->n_input, count);
    cm_value_proto *values = cm_arena_allocate(arena, count * sizeof *values);
    if (!inputs || !values) return CM_ERROR_MEMORY;
    graph->input = inputs;
    for (size_t i = 0; i < count; i++) {
        cm_onnx__value_info_proto__init(&values[i]);
        values[i].name = (char *)names[i].name;
        graph->input[graph->n_input++] = &values[i];
    }
    return CM_OK;
}

cm_status cm_add_captures(cm_model *subgraph, size_t *total) {
    cm_graph_proto *graph = subgraph->proto->graph;
    cm_names names = {0};
    size_t defined = 0;
    cm_status status = list_names(graph, &names, &defined) ? CM_OK : CM_ERROR_MEMORY;
    size_t count = subgraph->capture_count = names.list.count - defined;
    if (!status && (*total += count) > MOST_CAPTURES)
        status =
            cm_raise(CM_ERROR_UNSUPPORTED,
                     "its subgraphs read over %d values of the graphs around them", MOST_CAPTURES);
    if (!status && count)
        status = append(subgraph->arena, graph, names.list.items + defined, count);
    cm_names_free(&names);
    return status;
}

static size_t capture_count(const cm_model *model, const cm_graph_proto *graph) {
    const cm_model *subgraph = graph ? cm_map_get(&model->subgraphs, (uintptr_t)graph) : NULL;
    return subgraph ? subgraph->capture_count : 0;
}

cm_status cm_pass_captures(const cm_model *model, cm_node_proto *node) {
    size_t count = 0;
    for (size_t a = 0; a < node->n_attribute; a++)
        count += capture_count(model, node->attribute[a]->g);
    if (!count) return CM_OK;
    char **inputs = with_room(model->arena, node->input, node->n_input, count);
    if (!inputs) return CM_ERROR_MEMORY;
    node->input = inputs;
    for (size_t a = 0; a < node->n_attribute; a++) {
        const cm_graph_proto *graph = node->attribute[a]->g;
        for (size_t left = capture_count(model, graph); left; left--)
            node->input[node->n_input++] = graph->input[graph->n_input - left]->name;
    }
    return CM_OK;
}
