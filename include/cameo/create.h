/* Tensors made from sizes and numbers, on the host, and casts. See also random.h. */
#ifndef CAMEO_CREATE_H
#define CAMEO_CREATE_H

#include <cameo/tensor.h>

/* These store one element, whatever the shape. cm_zeros and cm_ones are F32. */
CM_API cm_tensor *cm_full(cm_dtype dtype, cm_shape shape, double value);
CM_API cm_tensor *cm_zeros(cm_shape shape);
CM_API cm_tensor *cm_ones(cm_shape shape);

/* The same with the type and shape of `x`, on its device. */
CM_API cm_tensor *cm_full_like(cm_tensor *x, double value);
CM_API cm_tensor *cm_zeros_like(cm_tensor *x);
CM_API cm_tensor *cm_ones_like(cm_tensor *x);

/* I64 [0, 1, ..., count - 1]. `count` is an integer or a cm_dim. */
#define cm_arange(count) cm_arange_dim(CM_DIM(count))
CM_API cm_tensor *cm_arange_dim(cm_dim count);

/* I64 [start, start + step, ...], short of `stop`. The bounds are integers or cm_dim values. A step
 * that leads away from `stop` gives no elements. */
#define cm_arange_by(start, stop, step) cm_arange_by_dims(CM_DIM(start), CM_DIM(stop), step)
CM_API cm_tensor *cm_arange_by_dims(cm_dim start, cm_dim stop, int64_t step);
/* The same in F32, each element rounded once from a double. */
CM_API cm_tensor *cm_arange_float(double start, double stop, double step);

/* F32: `count` evenly spaced numbers, the first exactly `start` and the last exactly `stop`. */
#define cm_linspace(start, stop, count) cm_linspace_dim(start, stop, CM_DIM(count))
CM_API cm_tensor *cm_linspace_dim(double start, double stop, cm_dim count);

/* F32 (rows, columns), with ones on the diagonal. */
#define cm_eye(rows, columns) cm_eye_dims(CM_DIM(rows), CM_DIM(columns))
CM_API cm_tensor *cm_eye_dims(cm_dim rows, cm_dim columns);

/* A size as an I64 scalar, to compute with. */
CM_API cm_tensor *cm_dim_tensor(cm_dim size);

/* Floats become integers by dropping the fraction, and saturate; NaN becomes 0. A number too large
 * for a float becomes infinity, or NaN in a type without one, or the largest in F4_E2M1. */
CM_API cm_tensor *cm_cast(cm_tensor *x, cm_dtype dtype);

#endif
