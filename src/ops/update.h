/* One optimizer step for one parameter, as composites that a provider can run in a single pass.
 * All but `replace` start with g = clamp(factor g, -limit, limit) + penalty p.
 *
 *   sgd       p' = p - rate g
 *   momentum  m' = beta1 m + g,  p' = p - rate (nesterov ? g + beta1 m' : m')
 *   adam      m' = beta1 m + (1 - beta1) g,  v' = beta2 v + (1 - beta2) g^2,  p' = p (1 - rate
 *             decay) - rate m' / (1 - beta1^step) / (sqrt(v' / (1 - beta2^step)) + epsilon)
 *   replace   p' = g, so that a device writes several counters at once
 */
#ifndef CM_OPS_UPDATE_H
#define CM_OPS_UPDATE_H

#include "trace/apply.h"

/* The variants of CM_FAMILY_OPTIMIZER. The last two are in step_controls.h. */
typedef enum cm_optimizer_variant {
    CM_UPDATE_SGD,
    CM_UPDATE_MOMENTUM,
    CM_UPDATE_ADAM,
    CM_UPDATE_REPLACE,
    CM_STEP_CONTROLS,
    CM_SUM_OF_SQUARES,
} cm_optimizer_variant;
enum { CM_UPDATE_COUNT = CM_STEP_CONTROLS };

/* The inputs, of one float type, except that the gradient may be a half. The first three are
 * scalars, and the step counts from 1. The parameter is followed by the op's moments, and the
 * outputs are these anew. */
enum { CM_UPDATE_RATE, CM_UPDATE_FACTOR, CM_UPDATE_STEP, CM_UPDATE_GRADIENT, CM_UPDATE_VALUES };
enum { CM_MOST_UPDATED = 3 };

typedef struct cm_update_attributes {
    double beta1, beta2, epsilon, decay, penalty;
    double limit; /* 0 for none */
    int64_t nesterov;
    int64_t rescales; /* without this the factor is taken as 1; a negative one changes nothing */
} cm_update_attributes;

extern const cm_op cm_update_ops[CM_UPDATE_COUNT];

#endif
