/* Messages to and from files, with the checks that protobuf-c leaves out. */
#ifndef CM_ONNX_WIRE_H
#define CM_ONNX_WIRE_H

#include "base/file.h"
#include "onnx/arena.h"
#include "onnx/schema.h"

#include <cameo/onnx.h>

/* The low three bits of a field's tag. */
typedef enum cm_wire_type {
    CM_WIRE_VARINT = 0,
    CM_WIRE_FIXED_64 = 1,
    CM_WIRE_SIZED = 2,
    CM_WIRE_FIXED_32 = 5
} cm_wire_type;

enum { CM_MOST_VARINT_BYTES = 10 };

/* Moves `*at` past it. False if it is cut short. */
bool cm_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);

/* What follows a field's tag and, if it has one, its varint. */
static inline uint64_t cm_payload_bytes(uint64_t wire, uint64_t varint) {
    return wire == CM_WIRE_SIZED      ? varint
           : wire == CM_WIRE_FIXED_64 ? 8
           : wire == CM_WIRE_FIXED_32 ? 4
                                      : 0;
}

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
