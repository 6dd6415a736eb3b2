/* Keeping images channels-last on the CPU, where a convolution is then a product of pixels by
 * filters. A window op is given a permuted view of its input, and its result is permuted back.
 * Other ops pass that permutation on, until it meets its inverse or something must copy. */
#ifndef CM_RUNTIME_LAYOUT_H
#define CM_RUNTIME_LAYOUT_H

#include "trace/trace.h"

bool cm_gains_by_layout(const cm_graph *graph);

/* It starts zeroed, and its map must be freed. */
typedef struct cm_mover {
    cm_map results; /* the ids of the views that it has given */
    bool is_moving; /* so that an op is not moved again when the rule sees it */
} cm_mover;

/* For a rewrite's rule: the request's result by way of channels-last ops, or NULL. */
cm_tensor *cm_lay_out(cm_mover *mover, const cm_request *request);

#endif
