/* A file's own functions. Each call is replaced by a copy of the function's nodes as the file is
 * read, so nothing later has to know of them. */
#ifndef CM_ONNX_FUNCTIONS_H
#define CM_ONNX_FUNCTIONS_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* Leaves the model without functions, and importing every domain that they did. A copied node has
 * the version that its function imports in `own_opset`. */
cm_status cm_inline_functions(cm_model_proto *model, cm_arena *arena);

#endif
