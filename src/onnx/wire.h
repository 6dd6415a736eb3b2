/* Messages to and from files, with the checks that protobuf-c leaves out. */
#ifndef CM_ONNX_WIRE_H
#define CM_ONNX_WIRE_H

#include "base/file.h"
#include "onnx/arena.h"
#include "onnx/schema.h"

#include <cameo/onnx.h>

/* The message in a file, which lasts as long as `arena`, or NULL on failure. `kind` completes
 * "'path' is not", as in "an ONNX model". */
void *cm_read_message(const char *path, const ProtobufCMessageDescriptor *descriptor,
                      const char *kind, cm_arena *arena);

/* The same from memory. `name` stands for the path in an error. */
void *cm_parse_message(cm_bytes bytes, const char *name,
                       const ProtobufCMessageDescriptor *descriptor, const char *kind,
                       cm_arena *arena);

/* Whether it is within the format's limit of 2 GiB. */
bool cm_message_fits(const ProtobufCMessage *message);

/* These write straight from the memory that the message points to. The first replaces the file
 * atomically, and the last gives a storage in the current scope, or NULL on failure. */
cm_status cm_write_message(const char *path, const ProtobufCMessage *message);
cm_status cm_stream_message(cm_writer *writer, const ProtobufCMessage *message);
cm_storage *cm_pack_message(const ProtobufCMessage *message);

/* Messages that point to the entries' text. NULL on failure. */
cm_entry_proto **cm_encode_entries(cm_arena *arena, const cm_metadata entries[], size_t count);

#endif
