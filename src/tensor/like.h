#ifndef CM_TENSOR_LIKE_H
#define CM_TENSOR_LIKE_H

#include "tensor/tensor.h"

/* A blank host tensor with the type of `x`, which is dense and has `bytes`. It is quicker to make
 * and to free than any other, since it and its storage are parts of one object. */
cm_tensor *cm_tensor_like(const cm_tensor *x, size_t bytes);

#endif
