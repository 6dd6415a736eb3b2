/* Writing the nodes of a lowered graph, each through its row. Failures go to the builder. */
#ifndef CM_ONNX_EXPORT_GRAPH_H
#define CM_ONNX_EXPORT_GRAPH_H

#include "onnx/export/builder.h"
#include "trace/trace.h"

/* An initializer that is written at its first use. */
typedef struct cm_weight {
    const char *name; /* taken already; NULL to make one up */
    cm_tensor *value;
} cm_weight;

/* The maps go by tensor id. */
typedef struct cm_graph_writer {
    cm_builder *builder;
    cm_map names;    /* of the tensors that are written, or are inputs */
    cm_map weights;  /* what stands for a variable, to its cm_weight */
    cm_map reserved; /* the first output name of each tensor */
} cm_graph_writer;

void cm_graph_writer_free(cm_graph_writer *writer);

/* Says what a tensor without a node is. The name must be taken already. */
void cm_write_input(cm_graph_writer *writer, const cm_tensor *x, const char *name);
void cm_note_weight(cm_graph_writer *writer, const cm_tensor *x, cm_weight weight);

/* Writes what `outputs`, which are tensors of the graph, still need, and declares them under names
 * that are taken already. */
void cm_write_graph(cm_graph_writer *writer, const cm_graph *graph, cm_tensor *const outputs[],
                    const char *const names[], size_t count);

#endif
