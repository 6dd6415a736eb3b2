/* Rewriting a graph into the ops that have a row at an opset. */
#ifndef CM_ONNX_EXPORT_LOWER_H
#define CM_ONNX_EXPORT_LOWER_H

#include "trace/trace.h"

cm_graph *cm_lower_for_export(const cm_graph *graph, int opset);

/* The one that brought the type. */
int cm_first_opset_of(cm_dtype dtype);

#endif
