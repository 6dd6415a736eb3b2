/* Mixed precision, as `apply` sees it. The rules are in ops/precision.c. */
#ifndef CM_TRACE_PRECISION_H
#define CM_TRACE_PRECISION_H

#include "trace/op.h"

/* A mode of the thread. It governs what a program applies: not bodies, gradient rules, optimizers
 * or graphs that are applied again, all of which turn it off with cm_set_precision. */
typedef struct cm_precision {
    cm_object object;
    cm_dtype dtype;
    /* Replaces those of `inputs`, which are `given` once referred to, that need another type. */
    cm_status (*convert)(struct cm_precision *mode, const cm_op *op, cm_tensor *const given[],
                         cm_tensor *inputs[], int count);
} cm_precision;

/* CM_F32 when the mode is off. */
static inline cm_dtype cm_autocast_dtype(void) {
    return cm_current_precision() ? cm_current_precision()->dtype : CM_F32;
}

#endif
