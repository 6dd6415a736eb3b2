#include "onnx/convert/convert.h"

/* A name's number, in the set of those that are needed. */
enum { NEEDED = 1, DEFINED = 2, DECLARED = 4 };

static bool note(cm_names *names, const char *name, int64_t fact) {
    cm_tally *entry = *name ? cm_names_enter(names, name) : NULL;
    if (entry) entry->value |= fact;
    return entry || !*name;
}

static int64_t facts_of(const cm_names *names, const char *name) {
    return cm_names_number(names, name, 0);
}

static bool need_inputs(cm_names *names, const cm_node_proto *node) {
    bool fine = true;
    for (size_t i = 0; i < node->n_input; i++) fine &= note(names, node->input[i], NEEDED);
    for (size_t a = 0; a < node->n_attribute; a++) {
        const cm_graph_proto *graph = node->attribute[a]->g;
        for (size_t n = 0; graph && n < graph->n_node; n++)
            fine &= need_inputs(names, graph->node[n]);
        for (size_t i = 0; graph && i < graph->n_output; i++)
            fine &= note(names, graph->output[i]->name, NEEDED);
    }
    return fine;
}

static bool keep_nodes(cm_graph_proto *graph, const cm_message_list *nodes, cm_names *names) {
    bool fine = true;
    size_t first = nodes->count;
    for (size_t n = nodes->count; n--;) {
        cm_node_proto *node = nodes->items[n];
        bool is_needed = false;
        for (size_t i = 0; i < node->n_output; i++)
            is_needed |= facts_of(names, node->output[i]) & NEEDED;
        if (!is_needed) continue;
        fine &= need_inputs(names, node);
        for (size_t i = 0; i < node->n_output; i++) fine &= note(names, node->output[i], DEFINED);
        graph->node[--first] = node;
    }
    graph->node += first;
    graph->n_node = nodes->count - first;
    return fine;
}

/* What the old graph said of an initializer holds only if that is still the same message. */
static bool keep_initializers(cm_graph_proto *graph, const cm_graph_proto *old,
                              const cm_message_list *all, cm_names *names) {
    cm_map originals = {0};
    bool fine = true;
    for (size_t i = 0; i < old->n_initializer; i++) {
        fine &= cm_map_put(&originals, (uintptr_t)old->initializer[i], old->initializer[i]);
    }
    graph->n_initializer = 0;
    for (size_t i = 0; i < all->count; i++) {
        cm_tensor_proto *tensor = all->items[i];
        if (!(facts_of(names, tensor->name) & NEEDED)) continue;
        graph->initializer[graph->n_initializer++] = tensor;
        if (cm_map_get(&originals, (uintptr_t)tensor)) fine &= note(names, tensor->name, DEFINED);
    }
    cm_map_free(&originals);
    return fine;
}

/* Appends those that are defined, and not yet declared. */
static bool keep_values(cm_value_proto *kept[], size_t *count, cm_value_proto *const values[],
                        size_t value_count, cm_names *names) {
    bool fine = true;
    for (size_t i = 0; i < value_count; i++) {
        if ((facts_of(names, values[i]->name) & (DEFINED | DECLARED)) != DEFINED) continue;
        kept[(*count)++] = values[i];
        fine &= note(names, values[i]->name, DECLARED);
    }
    return fine;
}

static bool fill(cm_graph_proto *graph, const cm_graph_proto *old, const cm_builder *builder,
                 cm_names *names) {
    bool fine = true;
    for (size_t i = 0; i < old->n_output; i++) fine &= note(names, old->output[i]->name, NEEDED);
    fine = fine && keep_nodes(graph, &builder->nodes, names) &&
           keep_initializers(graph, old, &builder->initializers, names);
    for (size_t i = 0; i < builder->inputs.count; i++)
        fine &= note(names, ((cm_value_proto *)builder->inputs.items[i])->name, DEFINED);
    /* A new value may have the name of one that has gone, so its own type comes first. */
    graph->n_input = graph->n_value_info = 0;
    return fine && keep_values(graph->input, &graph->n_input, old->input, old->n_input, names) &&
           keep_values(graph->value_info, &graph->n_value_info, (void *)builder->inner_values.items,
                       builder->inner_values.count, names) &&
           keep_values(graph->value_info, &graph->n_value_info, old->value_info, old->n_value_info,
                       names);
}

cm_graph_proto *cm_prune_graph(const cm_graph_proto *old, cm_builder *builder) {
    cm_arena *arena = builder->arena;
    cm_graph_proto *graph = builder->failed ? NULL : cm_arena_allocate(arena, sizeof *graph);
    if (!graph) return NULL;
    *graph = *old;
    graph->node = cm_arena_allocate(arena, builder->nodes.count * sizeof(void *));
    graph->initializer = cm_arena_allocate(arena, builder->initializers.count * sizeof(void *));
    graph->input = cm_arena_allocate(arena, old->n_input * sizeof(void *));
    graph->value_info = cm_arena_allocate(arena, (old->n_value_info + builder->inner_values.count) *
                                                     sizeof(void *));
    cm_names names = {0};
    bool fine = !cm_scope_status() && fill(graph, old, builder, &names);
    cm_names_free(&names);
    return fine ? graph : NULL;
}
