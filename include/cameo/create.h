/* Tensors made from sizes and numbers, on the host, and casts. See also random.h. */
#ifndef CAMEO_CREATE_H
#define CAMEO_CREATE_H

#include <cameo/tensor.h>

/* These store one element, whatever the shape. cm_zeros and cm_ones are F32. */
CM_API cm_tensor *cm_full(cm_dtype dtype, cm_shape shape, double value);
CM_API cm_tensor *cm_zeros(cm_shape shape);
CM_API cm_tensor *cm_ones(cm_shape shape);

/* I64 [0, 1, ..., count - 1]. `count` is an integer or a cm_dim. */
#define cm_arange(count) cm_arange_dim(CM_DIM(count))
CM_API cm_tensor *cm_arange_dim(cm_dim count);

/* A size as an I64 scalar, to compute with. */
CM_API cm_tensor *cm_dim_tensor(cm_dim size);

/* Floats become integers by dropping the fraction, and saturate; NaN becomes 0. */
CM_API cm_tensor *cm_cast(cm_tensor *x, cm_dtype dtype);

#endif
