/* Measuring the speed and memory of a session or a compiled function. Each result lasts as long as
 * the current scope, and is NULL on failure. Later releases may add fields at the ends. profile.h
 * times single nodes. */
#ifndef CAMEO_MEASURE_H
#define CAMEO_MEASURE_H

#include <cameo/session.h>

typedef struct cm_benchmark_options {
    size_t struct_size;
    int64_t runs;   /* that count; by default, as many as fit in `seconds` */
    double seconds; /* 1 */
    int warmup;     /* runs beforehand: 3 */
    bool no_warmup;
    const cm_run_options *run;
    char end_;
} cm_benchmark_options;

/* A run lasts until its outputs are on the host. Past 32,768 runs, percentiles are of an evenly
 * spaced sample. */
typedef struct cm_benchmark {
    int64_t runs;
    double first_run_ms; /* the very first, whether it counts or not */
    double min_ms, median_ms, p90_ms, p99_ms, max_ms, mean_ms;
    double runs_per_second;
    cm_tensor *first_result, *last_result; /* of a function only, such as a training step's loss */
} cm_benchmark;

/* Given no inputs, it makes them up: dynamic axes of size 1, floats from 0 to 1, and other types
 * all ones. */
#define cm_session_benchmark(...) \
    CM_SESSION_BENCHMARK_(__VA_ARGS__, CM_SIZED_(cm_benchmark_options))
#define CM_SESSION_BENCHMARK_(session, inputs, ...) \
    cm_session_benchmark_with(session, inputs, CM_OPTIONS_(cm_benchmark_options, __VA_ARGS__))
CM_API const cm_benchmark *cm_session_benchmark_with(cm_session *session, cm_tensor *const inputs[],
                                                     const cm_benchmark_options *options);

/* Of the options in `run`, a function has only `profile`. What it assigns stays assigned. */
#define cm_function_benchmark(...) \
    CM_FUNCTION_BENCHMARK_(__VA_ARGS__, CM_SIZED_(cm_benchmark_options))
#define CM_FUNCTION_BENCHMARK_(function, inputs, ...) \
    cm_function_benchmark_with(function, inputs, CM_OPTIONS_(cm_benchmark_options, __VA_ARGS__))
CM_API const cm_benchmark *cm_function_benchmark_with(cm_function *function,
                                                      cm_tensor *const inputs[],
                                                      const cm_benchmark_options *options);

/* The sizes of what its plans have allocated, on all their devices. */
typedef struct cm_memory_use {
    uint64_t weight_bytes;
    uint64_t arena_bytes;       /* an arena for each thread that has run at once, and caches */
    uint64_t peak_bytes;        /* the most that those two have come to */
    uint64_t device_free_bytes; /* on its first device; zero if that does not say */
} cm_memory_use;

CM_API const cm_memory_use *cm_session_memory(cm_session *session);

/* Of the plan that ran last, which must not be running. Its weights include every variable that it
 * uses, such as an optimizer's moments, and its peak is the present sum. */
CM_API const cm_memory_use *cm_function_memory(cm_function *function);

/* Of all its runs so far. The times are of those that succeeded. */
typedef struct cm_run_statistics {
    int64_t runs, failed_runs;
    double total_ms, max_ms;
} cm_run_statistics;

CM_API const cm_run_statistics *cm_session_statistics(cm_session *session);

#endif
