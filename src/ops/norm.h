/* Composites that normalize x, then scale and shift it. Their inputs are floats, and of one type
 * unless a plan has folded casts into them. */
#ifndef CM_OPS_NORM_H
#define CM_OPS_NORM_H

#include "trace/apply.h"

#include <cameo/functional.h>

typedef struct cm_norm_attributes {
    double epsilon;
    int64_t axis;   /* layer and RMS norms: the first of those that are normalized together */
    int64_t groups; /* group norms */
    int64_t dtype;  /* see trace/casts.h */
} cm_norm_attributes;

/* Of x (batch, channels, ...), with one element for each channel in the other inputs:
 * batch_norm(x, weight, bias, mean, variance), and the other two of (x, weight, bias). */
extern const cm_op cm_op_batch_norm, cm_op_group_norm, cm_op_instance_norm;

/* layer_norm(x, weight, optional bias) and rms_norm(x, weight), where those broadcast to x.
 * standardize(x) is a layer norm without weights. */
extern const cm_op cm_op_layer_norm, cm_op_rms_norm, cm_op_standardize;

/* Their variants, and those of their gradients. */
typedef enum cm_norm_variant {
    CM_LAYER_NORM,
    CM_RMS_NORM,
    CM_LAYER_NORM_GRADIENT,
    CM_RMS_NORM_GRADIENT,
} cm_norm_variant;

/* Of (x, g, weight), where the weight has the shape of the normalized axes. The outputs are the
 * gradient of x, and a stack in at least F32: that of the weight and, for a layer norm, the bias.
 */
extern const cm_op cm_op_layer_norm_gradient, cm_op_rms_norm_gradient;
/* Of (x, g). */
extern const cm_op cm_op_standardize_gradient;

/* Whether `weight` has an element for each place in the axes of `x` from `axis` on, and no more. */
bool cm_spans_last_axes(const cm_tensor *weight, const cm_tensor *x, int64_t axis);

/* Applies one in a type that holds all of `inputs`, which ends in NULL. The result has x's type. */
cm_tensor *cm_normalize(const cm_op *op, cm_norm_attributes attributes, cm_tensor *const inputs[]);

/* Over the axes from `axis` on, which stay at size 1: a tuple of the mean, and of
 * 1 / sqrt(variance + epsilon). */
cm_tensor *cm_moments_from(cm_tensor *x, int axis, double epsilon);

/* (channels) as (channels, 1, ...), to broadcast against a tensor of that rank. */
cm_tensor *cm_by_channel(cm_tensor *values, int rank);

enum {
    CM_FOR_LAST_AXES = 1,
    CM_FOR_BATCH = 2,
    CM_FOR_BATCH_FUNCTION = 4,
    CM_FOR_BATCH_LAYER = 8,
    CM_FOR_NORM_LAYER = 16,
};

/* Reads a caller's, and refuses those that are for none of the bits of `taker`. */
cm_status cm_read_norm_options(cm_norm_options *options, const cm_norm_options *given,
                               unsigned taker, const char *function);

#endif
