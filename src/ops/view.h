/* Ops that only change how the elements of their input are laid out. */
#ifndef CM_OPS_VIEW_H
#define CM_OPS_VIEW_H

#include "trace/apply.h"

/* The result's whole shape, with no -1 in it. */
typedef struct cm_shape_attributes {
    cm_shape shape;
} cm_shape_attributes;
extern const cm_op cm_op_reshape, cm_op_expand;

/* Output axis i is input axis order[i]. */
typedef struct cm_permute_attributes {
    int64_t order[CM_MAX_RANK];
} cm_permute_attributes;
extern const cm_op cm_op_permute;

/* `length` elements from `start`, `step` apart. All are inside the axis, unless there are none. */
typedef struct cm_slice_attributes {
    int64_t axis, step;
    cm_dim start, length;
} cm_slice_attributes;
extern const cm_op cm_op_slice;

/* A slice with a step of 1 and no clamping. */
cm_tensor *cm_narrow(cm_tensor *x, int axis, cm_dim start, cm_dim length);

/* Reshapes, with `removed` axes at `axis` replaced by those of `inserted`. */
cm_tensor *cm_reshape_axes(cm_tensor *x, int axis, int removed, cm_shape inserted);

#endif
