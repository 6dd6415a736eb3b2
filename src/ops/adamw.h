/* One AdamW step for one parameter, as a composite that a provider can run in a single pass:
 *
 *   m' = beta1 m + (1 - beta1) g            v' = beta2 v + (1 - beta2) g^2
 *   p' = p (1 - rate decay) - rate m' / (1 - beta1^step) / (sqrt(v' / (1 - beta2^step)) + epsilon)
 */
#ifndef CM_OPS_ADAMW_H
#define CM_OPS_ADAMW_H

#include "trace/apply.h"

/* Its inputs, all of one float type. It gives the first three anew. The last two are scalars, and
 * the step counts from 1. */
enum { CM_ADAMW_P, CM_ADAMW_M, CM_ADAMW_V, CM_ADAMW_G, CM_ADAMW_RATE, CM_ADAMW_STEP };

typedef struct cm_adamw_attributes {
    double beta1, beta2, epsilon, decay;
} cm_adamw_attributes;
extern const cm_op cm_op_adamw;

#endif
