/* What the Vulkan provider knows of its own work. This is the one part of the benchmark that
 * reaches past the public interface. Other providers have nothing to tell. */
#ifndef BENCH_GPU_PROBE_H
#define BENCH_GPU_PROBE_H

#include <cameo/cameo.h>

#include <jansson.h>

/* The dispatches, barriers, submissions, recordings and bytes moved so far, by those names. */
json_t *device_counts(cm_device *device);

/* Has the device skip its shaders from now on, so that a software one can count a large model's
 * commands. Its memory then has no limit, since little of it is touched. */
void stop_computing(cm_device *device);

/* Has each task of a compiled function add a record to `list` when it runs. NULL stops that. */
void time_kernels(cm_device *device, json_t *list);

#endif
