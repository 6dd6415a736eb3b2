/* For a rule of cm_graph_rewrite: an op that is applied again to the same inputs is one node. */
#ifndef CM_TRACE_REPEATS_H
#define CM_TRACE_REPEATS_H

#include "base/map.h"
#include "trace/apply.h"

/* A zeroed one is empty. */
typedef struct cm_repeats {
    cm_map nodes; /* by the hash of their request; each holds a reference */
} cm_repeats;

/* cm_record, or the result of the earlier node for the same request. */
cm_tensor *cm_record_once(cm_repeats *repeats, const cm_request *request);
void cm_repeats_free(cm_repeats *repeats);

#endif
