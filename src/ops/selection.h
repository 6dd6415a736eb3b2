/* Selections whose size depends on data. They read their inputs on the host, so no graph can hold
 * them: under a trace they fail with CM_ERROR_TRACE. */
#ifndef CM_OPS_SELECTION_H
#define CM_OPS_SELECTION_H

#include "tensor/tensor.h"

/* A tuple of: the distinct slices along an axis, sorted or else in the order they first appear; for
 * each slice of `x`, the place of its like among those; how often each appears; and where it first
 * does. NaN equals NaN here, and is larger than any number. */
cm_tensor *cm_distinct_slices(cm_tensor *x, int axis, bool sorted);

#endif
