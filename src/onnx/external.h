/* Tensors whose elements are in a file of their own. */
#ifndef CM_ONNX_EXTERNAL_H
#define CM_ONNX_EXTERNAL_H

#include "base/file.h"
#include "onnx/arena.h"
#include "onnx/schema.h"

/* Reads the elements into `arena`, which leaves ordinary tensors. They are looked for beside
 * `model_path`, or else all in `data_path`; with neither, an external tensor is an error. */
cm_status cm_read_external_data(cm_graph_proto *graph, cm_arena *arena, const char *model_path,
                                const char *data_path);

/* A hash of what cm_write_external_data would write, or 0 if that is nothing. */
uint64_t cm_hash_external_data(cm_graph_proto *graph);

/* Writes the elements of each large tensor, and has its message refer to them in `location`. */
cm_status cm_write_external_data(cm_graph_proto *graph, cm_arena *arena, cm_writer *writer,
                                 const char *location);

#endif
