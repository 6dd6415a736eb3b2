/* Dimension values as nodes. A dynamic size is read from the first value that has it as the size of
 * an axis; failing that, its formula becomes arithmetic. Each is written once. */
#ifndef CM_ONNX_EXPORT_SIZES_H
#define CM_ONNX_EXPORT_SIZES_H

#include "onnx/export/builder.h"

/* Remembers the value as a place to read its dynamic sizes from. */
void cm_note_sizes(cm_builder *builder, const char *name, const cm_shape *shape);

/* The name of an I64 vector of the sizes, and of an I64 scalar. */
const char *cm_emit_sizes(cm_builder *builder, const cm_dim sizes[], int count);
const char *cm_emit_size_scalar(cm_builder *builder, cm_dim size);

#endif
