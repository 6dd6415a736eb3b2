/* Messages to and from files, with the checks that protobuf-c leaves out. */
#ifndef CM_ONNX_WIRE_H
#define CM_ONNX_WIRE_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* The message in a file, which lasts as long as `arena`, or NULL on failure. `kind` completes
 * "'path' is not", as in "an ONNX model". */
void *cm_read_message(const char *path, const ProtobufCMessageDescriptor *descriptor,
                      const char *kind, cm_arena *arena);

/* Replaces the file atomically, straight from the memory that the message points to. */
cm_status cm_write_message(const char *path, const ProtobufCMessage *message);

#endif
