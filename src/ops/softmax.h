/* Composites built on the sum of exponentials along an axis. A kernel for one subtracts the
 * maximum first. */
#ifndef CM_OPS_SOFTMAX_H
#define CM_OPS_SOFTMAX_H

#include "ops/assemble.h"

typedef enum cm_softmax_variant {
    /* These two have cm_axis_attributes. */
    CM_SOFTMAX,
    CM_LOG_SOFTMAX,
    /* (logits (N, C), I64 labels (N)) gives losses (N), which are F32 for half logits. A label
     * outside 0 to C - 1 fails. */
    CM_CROSS_ENTROPY,
    /* (logits, labels, g (N)) gives g * (softmax(logits) - one_hot(labels)) in the logits' type,
     * and fails likewise. g has the losses' type. */
    CM_CROSS_ENTROPY_GRADIENT,
} cm_softmax_variant;

extern const cm_op cm_op_softmax, cm_op_log_softmax;
extern const cm_op cm_op_cross_entropy, cm_op_cross_entropy_gradient;

#endif
