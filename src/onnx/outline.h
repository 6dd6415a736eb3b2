/* Reading a model without passing its weights through protobuf-c, which would copy them: the rest
 * of the file is unpacked alone, and each weight is read straight to where it stays. */
#ifndef CM_ONNX_OUTLINE_H
#define CM_ONNX_OUTLINE_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* NULL, with no error, for a file that is small, unusual or damaged: see cm_read_message. */
cm_model_proto *cm_read_in_outline(const char *path, cm_arena *arena);

#endif
