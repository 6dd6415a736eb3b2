/* Folding casts between F16 and F32 into kernels that convert as they read and write.
 *
 * Such an op has cm_fuse_widening as its `fuse` rule, and its shape rule allows floats of several
 * types. If the type of its result follows an input's, it has an attribute named `dtype` to say
 * otherwise. That is zero outside of plans. */
#ifndef CM_TRACE_CASTS_H
#define CM_TRACE_CASTS_H

#include "trace/apply.h"

/* Reads the F16 values behind inputs that were cast to F32. */
cm_tensor *cm_fuse_widening(const cm_request *request, cm_device *device);
/* The cast's own rule. Such an op writes F16 itself, and narrowing what was widened from the same
 * type gives that back. A view of a whole input or weight is narrowed before the view, so that all
 * its views share one cast. */
cm_tensor *cm_fuse_narrowing(const cm_request *request, cm_device *device);

/* For shape rules: the attribute if it is set. */
static inline cm_dtype cm_dtype_or(int64_t attribute, cm_dtype otherwise) {
    return attribute ? (cm_dtype)attribute : otherwise;
}

#endif
