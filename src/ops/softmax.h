/* Composites built on the sum of exponentials along an axis. A kernel for one subtracts the
 * maximum first. */
#ifndef CM_OPS_SOFTMAX_H
#define CM_OPS_SOFTMAX_H

#include "ops/assemble.h"

typedef struct cm_softmax_attributes {
    int64_t axis;
    int64_t dtype; /* see trace/casts.h */
} cm_softmax_attributes;

typedef enum cm_softmax_variant {
    /* These four have cm_softmax_attributes. A gradient takes (y, g), where y is the op's result.
     */
    CM_SOFTMAX,
    CM_LOG_SOFTMAX,
    CM_SOFTMAX_GRADIENT,
    CM_LOG_SOFTMAX_GRADIENT,
    /* (logits (N, C), I64 labels (N)) gives losses (N), which are F32 for halves. A label outside 0
     * to C - 1 fails. */
    CM_CROSS_ENTROPY,
    /* (logits, labels, g (N) or (1)) gives g * (softmax(logits) - one_hot(labels)), and fails
     * likewise. It has cm_cast_attributes, as the `dtype` of trace/casts.h. */
    CM_CROSS_ENTROPY_GRADIENT,
} cm_softmax_variant;

extern const cm_op cm_op_softmax, cm_op_log_softmax;
extern const cm_op cm_op_softmax_gradient, cm_op_log_softmax_gradient;
extern const cm_op cm_op_cross_entropy, cm_op_cross_entropy_gradient;

#endif
