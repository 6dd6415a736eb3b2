/* Combining and ordering the elements along axes: cm_sum(x), or
 * cm_sum(x, .axes = CM_AXES(1), .keep_dims = true). */
#ifndef CAMEO_REDUCE_H
#define CAMEO_REDUCE_H

#include <cameo/tensor.h>

/* ---- Reductions ---- */

typedef struct cm_reduce_options {
    size_t size;
    cm_axes axes; /* all by default */
    bool keep_dims;
    char end_;
} cm_reduce_options;

#define CM_REDUCE_(function, x, ...) function(x, &(cm_reduce_options){__VA_ARGS__})
#define cm_sum(...) CM_REDUCE_(cm_sum_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_mean(...) CM_REDUCE_(cm_mean_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_max(...) CM_REDUCE_(cm_max_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_min(...) CM_REDUCE_(cm_min_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))

/* Integers and bools sum to I64, and average to F32. */
CM_API cm_tensor *cm_sum_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_mean_with(cm_tensor *x, const cm_reduce_options *options);
/* Of no elements, the type's lowest or highest value. Equal extremes share the gradient. */
CM_API cm_tensor *cm_max_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_min_with(cm_tensor *x, const cm_reduce_options *options);

/* The I64 position of the first extreme along an axis, which is dropped. */
CM_API cm_tensor *cm_argmax(cm_tensor *x, int axis);
CM_API cm_tensor *cm_argmin(cm_tensor *x, int axis);

#endif
