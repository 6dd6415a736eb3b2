/* Making a graph fit to run on a device. */
#ifndef CM_RUNTIME_PASSES_H
#define CM_RUNTIME_PASSES_H

#include "trace/provider.h"
#include "trace/trace.h"

/* Folds constants, drops dead and repeated nodes, and takes apart the composites that the device
 * has no kernel for. What is left runs on the device or, unless `no_fallback`, on the CPU. */
cm_graph *cm_optimize(const cm_graph *graph, cm_device *device, bool no_fallback);

#endif
