/* Recognizing what exporters write out in pieces. */
#ifndef CM_RUNTIME_PATTERNS_H
#define CM_RUNTIME_PATTERNS_H

#include "trace/apply.h"

/* These give the request's result by a cheaper way, or NULL. */

/* A constant index as a view, a small whole power as a product, a pad as the padding of the
 * convolution after it, a run of views as a shorter one, and a constant triangle of a mask as
 * attention's causal rule. */
cm_tensor *cm_simplify(const cm_request *request);
/* The part of that for a permutation of a permutation. */
cm_tensor *cm_merge_permutations(const cm_request *request);

/* The last piece of a GELU as the whole. Likewise for a layer norm, an RMS norm or an attention, if
 * the device has a kernel for that or is NULL. The pieces stay if anything else needs them, as a
 * gradient would. No pattern reaches through an identity. On the CPU, a group norm
 * becomes moments and a chain. */
cm_tensor *cm_recognize(const cm_request *request, cm_device *device);

#endif
