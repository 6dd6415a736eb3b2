/* Recognizing what exporters write out in pieces. */
#ifndef CM_RUNTIME_PATTERNS_H
#define CM_RUNTIME_PATTERNS_H

#include "trace/apply.h"

/* These give the request's result by a cheaper way, or NULL. */

/* A constant index as a view, a small whole power as a product, and a pad as the padding of the
 * convolution after it. */
cm_tensor *cm_simplify(const cm_request *request);

/* The last piece of a layer norm, an RMS norm or an attention as the whole, if the device has a
 * kernel for that. The pieces stay if anything else needs them, as a gradient would. */
cm_tensor *cm_recognize(const cm_request *request, cm_device *device);

#endif
