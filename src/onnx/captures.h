/* A subgraph may read any value of the graphs around it. Making those reads explicit lets every
 * later step treat it as a model of its own. */
#ifndef CM_ONNX_CAPTURES_H
#define CM_ONNX_CAPTURES_H

#include "onnx/model.h"

/* Appends each name that the subgraph uses but does not define to its inputs, without a type. Its
 * nodes must have been passed theirs. `*total` counts them over a file, which has a limit. */
cm_status cm_add_captures(cm_model *subgraph, size_t *total);

/* Appends what each of the node's subgraphs captures to its inputs, in their order. */
cm_status cm_pass_captures(const cm_model *model, cm_node_proto *node);

#endif
