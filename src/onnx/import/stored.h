/* Finding the weights that a file keeps in small storage. */
#ifndef CM_ONNX_IMPORT_STORED_H
#define CM_ONNX_IMPORT_STORED_H

#include "onnx/model.h"

/* An initializer that is only ever expanded to F32, always in the same way, gets a variable with a
 * store for its value, and the nodes that expand it are marked in the model's `unpacks`. Those are
 * a Cast of halves; or a DequantizeLinear of I8, without offsets and by rows or by blocks along
 * them, with any Reshape and Slice after it that keep the blocks whole. */
cm_status cm_find_stored_weights(cm_model *model);

#endif
