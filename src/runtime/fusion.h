/* Merging elementwise ops and casts into chains (ops/chain.h), and those into the products that
 * they follow. The device says which chains it takes. */
#ifndef CM_RUNTIME_FUSION_H
#define CM_RUNTIME_FUSION_H

#include "runtime/target.h"
#include "trace/trace.h"

/* Of a graph whose composites are opened already. It is the same graph if nothing can merge. */
cm_graph *cm_fuse_chains(cm_graph *graph, const cm_target *target);

#endif
