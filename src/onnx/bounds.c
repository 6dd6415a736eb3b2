#include "onnx/bounds.h"

#include "onnx/functions.h"
#include "onnx/tensor.h"
#include "tensor/narrow.h"

enum {
    MOST_NODES = 2000000,
    MOST_OPSETS = 1000,
    MOST_FUNCTIONS = 100000,
    MOST_ATTRIBUTES = 1000,
    MOST_PORTS = 100000, /* the inputs, or the outputs, of a node or a graph */
};

/* Sparse tensors may become this large, and so many times the size of the model on top. */
enum { FREE_DENSE_BYTES = 1 << 28, MOST_SPARSENESS = 256 };

struct totals {
    size_t nodes;
    double dense_bytes;
};

static cm_status check_count(const char *owner, size_t count, const char *items, size_t most) {
    if (count <= most) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "%s has %zu %s, over the limit of %zu", owner, count,
                    items, most);
}

/* At the peak. Strings, truth values and packed types are decoded into a second copy. */
static size_t element_bytes(cm_dtype dtype) {
    enum { STRING_BYTES = 48 };
    if (dtype == CM_STRING) return STRING_BYTES;
    return dtype && cm_has_spare_bits(dtype) ? 2 : cm_dtype_size(dtype);
}

/* What is wrong with it in any other way is found when it is made dense. */
static void add_sparse(struct totals *totals, const cm_sparse_proto *sparse) {
    if (!sparse || !sparse->values || sparse->n_dims > CM_MAX_RANK) return;
    double bytes = (double)element_bytes(cm_dtype_from_onnx(sparse->values->data_type));
    for (size_t axis = 0; axis < sparse->n_dims; axis++)
        bytes *= (double)CM_MAX(sparse->dims[axis], 0);
    totals->dense_bytes += bytes;
}

static cm_status check_graph(struct totals *totals, const cm_graph_proto *graph);

/* The recursion is as deep as the nesting, which reading and inlining have bounded. */
static cm_status check_nodes(struct totals *totals, cm_node_proto *const nodes[], size_t count) {
    totals->nodes += count;
    for (size_t n = 0; n < count; n++) {
        const cm_node_proto *node = nodes[n];
        CM_TRY(check_count("a node", node->n_input, "inputs", MOST_PORTS));
        CM_TRY(check_count("a node", node->n_output, "outputs", MOST_PORTS));
        CM_TRY(check_count("a node", node->n_attribute, "attributes", MOST_ATTRIBUTES));
        for (size_t a = 0; a < node->n_attribute; a++) {
            const cm_attribute_proto *attribute = node->attribute[a];
            add_sparse(totals, attribute->sparse_tensor);
            if (attribute->g) CM_TRY(check_graph(totals, attribute->g));
            for (size_t g = 0; g < attribute->n_graphs; g++)
                CM_TRY(check_graph(totals, attribute->graphs[g]));
        }
    }
    return check_count("it", totals->nodes, "nodes or more", MOST_NODES);
}

static cm_status check_graph(struct totals *totals, const cm_graph_proto *graph) {
    CM_TRY(check_count("a graph", graph->n_input, "inputs", MOST_PORTS));
    CM_TRY(check_count("a graph", graph->n_output, "outputs", MOST_PORTS));
    for (size_t i = 0; i < graph->n_sparse_initializer; i++)
        add_sparse(totals, graph->sparse_initializer[i]);
    return check_nodes(totals, graph->node, graph->n_node);
}

static cm_status check_model(struct totals *totals, const cm_model_proto *model) {
    *totals = (struct totals){0};
    CM_TRY(check_count("it", model->n_opset_import, "opsets", MOST_OPSETS));
    CM_TRY(check_count("it", model->n_functions, "functions", MOST_FUNCTIONS));
    for (size_t i = 0; i < model->n_functions; i++) {
        const cm_function_proto *function = model->functions[i];
        CM_TRY(check_count("a function", function->n_opset_import, "opsets", MOST_OPSETS));
        CM_TRY(
            check_count("a function", function->n_attribute_proto, "attributes", MOST_ATTRIBUTES));
        CM_TRY(check_nodes(totals, function->node, function->n_node));
    }
    return check_graph(totals, model->graph);
}

cm_status cm_expand_within_limits(cm_model_proto *model, cm_arena *arena) {
    struct totals totals;
    CM_TRY(check_model(&totals, model));
    double most = FREE_DENSE_BYTES;
    if (totals.dense_bytes > 0)
        most += (double)(MOST_SPARSENESS * protobuf_c_message_get_packed_size(&model->base));
    if (model->n_functions) {
        CM_TRY(cm_inline_functions(model, arena));
        CM_TRY(check_model(&totals, model));
    }
    if (totals.dense_bytes <= most) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "its sparse tensors come to %.0f bytes, over the limit of %.0f for its size",
                    totals.dense_bytes, most);
}
