/* Making a graph fit to run on a device. */
#ifndef CM_RUNTIME_PASSES_H
#define CM_RUNTIME_PASSES_H

#include "runtime/target.h"
#include "trace/trace.h"

/* As far as the target's level allows, folds constants and drops repeated nodes. Drops dead ones,
 * and takes apart the composites that its device has no kernel for, unless a plug-in takes them. */
cm_graph *cm_optimize(const cm_graph *graph, const cm_target *target);

/* The same for a plan, which also has runtime/patterns.h and runtime/fusion.h if it is to optimize
 * all it can. */
cm_graph *cm_optimize_and_fuse(const cm_graph *graph, const cm_target *target);

#endif
