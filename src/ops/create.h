/* Ops that make a tensor from sizes alone. */
#ifndef CM_OPS_CREATE_H
#define CM_OPS_CREATE_H

#include "trace/apply.h"

typedef struct cm_arange_attributes {
    cm_dim count;
} cm_arange_attributes;
extern const cm_op cm_op_arange;

#endif
