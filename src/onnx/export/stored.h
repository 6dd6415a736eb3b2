/* Weights in small storage, as initializers. Halves are written as they are, before a Cast. */
#ifndef CM_ONNX_EXPORT_STORED_H
#define CM_ONNX_EXPORT_STORED_H

#include "onnx/export/graph.h"
#include "onnx/export/rows.h"

/* Before a dequantize node's inputs are written: gives them the shapes that its writer counts on.
 */
void cm_arrange_q8(cm_graph_writer *writer, const cm_request *request);

cm_export_writer cm_write_dequantize;
cm_export_fallback cm_dequantize_fallback;

#endif
