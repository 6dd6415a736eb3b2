/* Casting by ONNX's rules, which differ from cm_cast's for the narrow types. */
#ifndef CM_ONNX_IMPORT_CASTS_H
#define CM_ONNX_IMPORT_CASTS_H

#include "onnx/import/node.h"

/* As the node's attributes "saturate" and "round_mode" say. */
cm_tensor *cm_onnx_cast(const cm_onnx_node *node, cm_tensor *x, cm_dtype dtype);

#endif
