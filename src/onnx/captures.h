/* A subgraph may read any value of the graphs around it. Making those reads explicit lets every
 * later step treat it as a model of its own. */
#ifndef CM_ONNX_CAPTURES_H
#define CM_ONNX_CAPTURES_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* Appends each name that `graph` uses but does not define to its inputs, without a type, and to
 * those of `node`, which holds it. Its own subgraphs must have had this done. */
cm_status cm_add_captures(cm_arena *arena, cm_node_proto *node, cm_graph_proto *graph,
                          size_t *count);

#endif
