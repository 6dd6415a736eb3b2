/* Ops that copy their inputs into parts of their output. */
#ifndef CM_OPS_ASSEMBLE_H
#define CM_OPS_ASSEMBLE_H

#include "trace/apply.h"

typedef struct cm_axis_attributes {
    int64_t axis;
} cm_axis_attributes;
#define CM_AXIS_ATTRIBUTES \
    CM_ATTRIBUTES(cm_axis_attributes, CM_FIELD(cm_axis_attributes, INTEGER, axis))

extern const cm_op cm_op_concat;

/* pad(value, x): the value is a scalar, and there is a count for every axis. */
typedef struct cm_pad_attributes {
    cm_shape before, after;
} cm_pad_attributes;
extern const cm_op cm_op_pad;

/* With zeros, along one axis. */
cm_tensor *cm_pad_axis(cm_tensor *x, int axis, cm_dim before, cm_dim after);

/* The `fuse` rule of add. The gradients of neighbouring slices are each padded with zeros and then
 * added; this joins them instead. */
cm_tensor *cm_fuse_padded_sum(const cm_request *request, cm_device *device);

#endif
