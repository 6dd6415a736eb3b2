/* Composites that normalize x, then scale and shift it. All their inputs are floats of one type. */
#ifndef CM_OPS_NORM_H
#define CM_OPS_NORM_H

#include "trace/apply.h"

typedef struct cm_norm_attributes {
    double epsilon;
    int64_t axis;   /* layer and RMS norms: the first of those that are normalized together */
    int64_t groups; /* group norms */
} cm_norm_attributes;

/* Of x (batch, channels, ...), with one element for each channel in the other inputs:
 * batch_norm(x, weight, bias, mean, variance), and the other two of (x, weight, bias). */
extern const cm_op cm_op_batch_norm, cm_op_group_norm, cm_op_instance_norm;

/* layer_norm(x, weight, optional bias) and rms_norm(x, weight), where those broadcast to x. */
extern const cm_op cm_op_layer_norm, cm_op_rms_norm;

/* Applies one in a type that holds all of `inputs`, which ends in NULL. The result has x's type. */
cm_tensor *cm_normalize(const cm_op *op, cm_norm_attributes attributes, cm_tensor *const inputs[]);

/* Over the axes from `axis` on, which stay at size 1: a tuple of the mean, and of
 * 1 / sqrt(variance + epsilon). */
cm_tensor *cm_moments_from(cm_tensor *x, int axis, double epsilon);

/* (channels) as (channels, 1, ...), to broadcast against a tensor of that rank. */
cm_tensor *cm_by_channel(cm_tensor *values, int rank);

#endif
