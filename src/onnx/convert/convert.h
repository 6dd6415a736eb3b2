/* Converting a file. Its nodes are copied as they are, unless there is a reason to change one. */
#ifndef CM_ONNX_CONVERT_CONVERT_H
#define CM_ONNX_CONVERT_CONVERT_H

#include "onnx/export/graph.h"
#include "onnx/model.h"

/* One pass over a model, whose messages it changes. The builder gathers the new graph. */
typedef struct cm_converter {
    cm_model *model;
    cm_builder builder;
    cm_graph_writer writer;
    /* These go by a value's place in the model. */
    const char **new_names; /* where another value stands in for it */
    const cm_graph *traced; /* its outputs are the values; NULL unless the pass needs it */
    bool *is_known;         /* there; the others depend on data, or are not numbers */
    const cm_graph *lowered;
} cm_converter;

/* The tensor for a name in `graph`, which is `traced` or made from it. NULL if it has none. */
static inline cm_tensor *cm_value_in(const cm_converter *converter, const cm_graph *graph,
                                     const char *name) {
    ptrdiff_t place = cm_names_find(&converter->model->values, name);
    return place < 0 || !converter->is_known[place] ? NULL : graph->outputs.items[place];
}

/* opsets.c: whether any of these nodes, or of those within them, is not of the builder's opset. */
bool cm_changes_opset(const cm_converter *converter, cm_node_proto *const nodes[], size_t count);

/* cm_convert for a model that is open, and that is of no use afterwards. */
cm_status cm_convert_model(cm_model *model, const char *to, cm_convert_options options);

/* opsets.c: makes a copy of a node mean at the builder's opset what it did at the model's, or
 * returns false if that operator cannot. */
bool cm_adapt_node(cm_converter *converter, cm_node_proto *node);

/* prune.c: a graph like `old` with the builder's nodes and initializers, less those that no output
 * needs. NULL on failure. */
cm_graph_proto *cm_prune_graph(const cm_graph_proto *old, cm_builder *builder);

#endif
