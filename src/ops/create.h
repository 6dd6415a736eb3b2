/* Ops that make a tensor from sizes alone. */
#ifndef CM_OPS_CREATE_H
#define CM_OPS_CREATE_H

#include "trace/apply.h"

typedef struct cm_arange_attributes {
    cm_dim count;
} cm_arange_attributes;
extern const cm_op cm_op_arange;

/* Each element's I64 position along an axis of `x`, on its device, shaped to broadcast with it. */
cm_tensor *cm_places_along(cm_tensor *x, int axis);

#endif
