/* Keeping images channels-last on the CPU, where a convolution is then a product of pixels by
 * filters. A window op is given a permuted view of its input, and its result is permuted back.
 * Other ops pass that permutation on, until it meets its inverse or something must copy. */
#ifndef CM_RUNTIME_LAYOUT_H
#define CM_RUNTIME_LAYOUT_H

#include "trace/trace.h"

bool cm_gains_by_layout(const cm_graph *graph);

/* For a rewrite's rule: the request's result by way of channels-last ops, or NULL. The rule sees
 * those ops too, and `*is_moving`, which starts false, keeps them from being moved again. */
cm_tensor *cm_lay_out(const cm_request *request, bool *is_moving);

#endif
