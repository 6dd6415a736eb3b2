/* For rules that look back from a request at what made its inputs. These pass NULL along, so that a
 * pattern reads as one expression. */
#ifndef CM_RUNTIME_MATCHING_H
#define CM_RUNTIME_MATCHING_H

#include "ops/elementwise.h"

#include <math.h>

#define FUNCTION(name) (&cm_elementwise_ops[CM_##name].op)

/* The request that made `x`, if it is of this op. */
static inline const cm_request *made_by(const cm_tensor *x, const cm_op *op) {
    return x && x->trace && x->node && x->node->request.op == op ? &x->node->request : NULL;
}

static inline cm_tensor *input(const cm_request *request, int index) {
    return request ? request->inputs[index] : NULL;
}

/* The value of a constant with one element, or NaN. */
static inline double number(const cm_tensor *x) {
    if (!x || x->trace || x->storage->device || cm_layout_count(&x->layout) != 1) return NAN;
    return cm_element_load(x->type.dtype, cm_elements(x));
}

/* Likewise for an operand that adds no axes to the other. */
static inline double factor(const cm_request *request, int index) {
    if (!request || cm_rank(input(request, index)) > cm_rank(input(request, !index))) return NAN;
    return number(input(request, index));
}

#endif
