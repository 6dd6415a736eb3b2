/* Ops that combine the elements along some axes. */
#ifndef CM_OPS_REDUCE_H
#define CM_OPS_REDUCE_H

#include "trace/apply.h"

/* An op's variant. MAX and MIN pass NaN on, and give the type's lowest or highest value (an
 * infinity for floats) for no elements. ARGMAX and ARGMIN reduce one axis, which is not empty, to
 * the I64 position of its first extreme or first NaN. */
typedef enum cm_reducer {
    CM_REDUCE_SUM,
    CM_REDUCE_PRODUCT,
    CM_REDUCE_MAX,
    CM_REDUCE_MIN,
    CM_REDUCE_ARGMAX,
    CM_REDUCE_ARGMIN,
    /* The composites below. */
    CM_REDUCE_MEAN,
    CM_REDUCE_NORM,
    CM_REDUCE_MOMENTS,
} cm_reducer;

/* Those that are no composites. */
enum { CM_REDUCER_COUNT = CM_REDUCE_MEAN };

typedef struct cm_reduce_attributes {
    int64_t axes; /* a bit each */
    int64_t keep_dims;
    int64_t dtype; /* see trace/casts.h */
} cm_reduce_attributes;

extern const cm_op cm_reduce_ops[CM_REDUCER_COUNT];

/* Composites, for floats. The norm is the root of the sum of squares. The moments are two outputs:
 * the mean, and the mean square of the distance from it. */
extern const cm_op cm_op_mean, cm_op_logsumexp, cm_op_norm, cm_op_moments;

/* Undoes broadcasting: sums `x` down to `shape`. */
cm_tensor *cm_sum_to(cm_tensor *x, const cm_shape *shape);

#endif
