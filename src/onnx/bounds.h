/* How much a model may hold. Each limit is far above real use, and keeps a small file from costing
 * much time or memory. docs/limits.md lists them. */
#ifndef CM_ONNX_BOUNDS_H
#define CM_ONNX_BOUNDS_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* Checks a model as it was read, inlines its functions, and checks what that has made. */
cm_status cm_expand_within_limits(cm_model_proto *model, cm_arena *arena);

#endif
