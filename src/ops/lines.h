/* Ops that work on each whole line along one axis. */
#ifndef CM_OPS_LINES_H
#define CM_OPS_LINES_H

#include "ops/assemble.h"

/* The I64 positions of the first `count` elements of each line, once sorted. Equal elements keep
 * their order either way, the zeros are equal, and all NaNs are equal and above every number. */
typedef struct cm_sort_attributes {
    int64_t axis, descending;
    cm_dim count;
} cm_sort_attributes;
extern const cm_op cm_op_argsort;

/* Running totals (cm_axis_attributes), each including its own element. */
extern const cm_op cm_op_cumsum;

#endif
