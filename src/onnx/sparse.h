/* Sparse tensors, which are made dense as they are read. */
#ifndef CM_ONNX_SPARSE_H
#define CM_ONNX_SPARSE_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* Turns the graph's sparse initializers into plain ones, and so each Constant's sparse value. It
 * does not go into subgraphs. */
cm_status cm_make_dense(cm_graph_proto *graph, cm_arena *arena);

#endif
