/* Tensors to and from TensorProto messages. */
#ifndef CM_ONNX_TENSOR_H
#define CM_ONNX_TENSOR_H

#include "onnx/arena.h"
#include "onnx/schema.h"

/* The type with that number in ONNX, or CM_NO_DTYPE if Cameo lacks it. */
cm_dtype cm_dtype_from_onnx(int64_t number);
/* The same, with an error that names the type. */
cm_status cm_require_dtype(int64_t number, cm_dtype *dtype);

/* Whether only damage could make cm_decode_tensor fail. */
bool cm_can_decode_tensor(const cm_tensor_proto *proto);

/* A host tensor. It shares large raw data with `arena`, which holds the message. */
cm_tensor *cm_decode_tensor(const cm_tensor_proto *proto, const cm_arena *arena);

/* Strings from one item for each element of a fixed shape. And items that point to a tensor's,
 * which last as long as the current scope; NULL on failure. */
cm_tensor *cm_decode_strings(cm_shape shape, const ProtobufCBinaryData items[]);
ProtobufCBinaryData *cm_encode_strings(const cm_tensor *x);

/* A message that points to `name` and to the elements of `x`, a dense host tensor, or to a packed
 * copy of them in the current scope. */
typedef struct cm_encoded_tensor {
    cm_tensor_proto proto;
    int64_t sizes[CM_MAX_RANK];
} cm_encoded_tensor;
cm_status cm_encode_tensor(const cm_tensor *x, const char *name, cm_encoded_tensor *encoded);

#endif
