/* Another model of the same file: new lists for its graph, which point at the first's messages. */
#include "onnx/model.h"
#include "onnx/tensor.h"

/* The float initializer that the node only renames, or NULL. `sources` is by the model's values. */
static const cm_tensor_proto *renamed_by(const cm_model *model, const cm_node_proto *node,
                                         const cm_tensor_proto *const sources[]) {
    if (strcmp(node->op_type, "Identity") != 0 ||
        strcmp(cm_domain_name(node->domain), cm_domain_name("")) != 0 || node->n_input != 1 ||
        node->n_output != 1 || !*node->output[0])
        return NULL;
    ptrdiff_t place = cm_names_find(&model->values, node->input[0]);
    const cm_tensor_proto *source = place < 0 ? NULL : sources[place];
    return source && cm_dtype_is_float(cm_dtype_from_onnx(source->data_type)) ? source : NULL;
}

static cm_status untie(const cm_model *model, cm_arena *arena, cm_graph_proto *graph) {
    const cm_graph_proto *old = model->proto->graph;
    const cm_tensor_proto **sources = cm_temporary(model->values.list.count, sizeof(void *));
    graph->node = cm_arena_allocate(arena, old->n_node * sizeof(void *));
    graph->initializer =
        cm_arena_allocate(arena, (old->n_initializer + old->n_node) * sizeof(void *));
    if (!sources || !graph->node || !graph->initializer) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < old->n_initializer; i++)
        sources[i] = graph->initializer[i] = old->initializer[i];
    graph->n_node = 0;
    for (size_t n = 0; n < old->n_node; n++) {
        const cm_tensor_proto *source = renamed_by(model, old->node[n], sources);
        if (!source) {
            graph->node[graph->n_node++] = old->node[n];
            continue;
        }
        cm_tensor_proto *own = cm_arena_allocate(arena, sizeof *own);
        if (!own) return CM_ERROR_MEMORY;
        *own = *source;
        own->name = old->node[n]->output[0];
        sources[cm_names_find(&model->values, own->name)] = own;
        graph->initializer[graph->n_initializer++] = own;
    }
    return CM_OK;
}

cm_model *cm_model_variant(cm_model *model, int changes) {
    cm_arena *arena = cm_arena_new();
    cm_model_proto *proto = arena ? cm_arena_allocate(arena, sizeof *proto) : NULL;
    cm_graph_proto *graph = proto ? cm_arena_allocate(arena, sizeof *graph) : NULL;
    if (!graph) return cm_failure();
    *proto = *model->proto;
    *graph = *proto->graph;
    proto->graph = graph;
    CM_REQUIRE(changes & CM_UNTIED && untie(model, arena, graph));
    cm_model *variant = cm_model_within(model, proto, arena, changes & CM_AS_WRITTEN);
    CM_REQUIRE(cm_status_of(variant));
    /* A part's inputs have shapes that its messages do not. */
    for (size_t i = 0; i < variant->input_count; i++)
        ((cm_port *)variant->info.inputs)[i].shape = model->info.inputs[i].shape;
    return variant;
}
