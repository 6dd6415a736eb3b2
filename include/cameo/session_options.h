/* The options of a session. All are optional:
 *
 *     cm_session_open("net.onnx", .provider = "vulkan", .threads = 2) */
#ifndef CAMEO_SESSION_OPTIONS_H
#define CAMEO_SESSION_OPTIONS_H

#include <cameo/registry.h>

/* Each level adds to the one before. At every level, what no output needs is dropped. */
typedef enum cm_optimization {
    CM_OPTIMIZE_DEFAULT,  /* all */
    CM_OPTIMIZE_NONE,     /* each op runs as it was written */
    CM_OPTIMIZE_BASIC,    /* constants are folded, and repeated nodes run once */
    CM_OPTIMIZE_EXTENDED, /* F16 and Q8 weights are used without being expanded */
    CM_OPTIMIZE_ALL,      /* nodes are fused, write in place, and move to save copies */
} cm_optimization;

typedef enum cm_log_level {
    CM_LOG_DEFAULT, /* warnings */
    CM_LOG_VERBOSE, /* each run */
    CM_LOG_INFO,    /* opening and compiling */
    CM_LOG_WARNING, /* work that falls back to the CPU */
    CM_LOG_ERROR,   /* each failure */
    CM_LOG_OFF,
} cm_log_level;

/* It may run on many threads at once, and must not use the session. `id` is the session's and `tag`
 * the run's, or "". */
typedef void cm_log_callback(void *context, cm_log_level level, const char *id, const char *tag,
                             const char *message);

/* A preset fills in the options that are left at zero. */
typedef enum cm_preset {
    CM_NO_PRESET,
    CM_PRESET_CPU,        /* provider "cpu" */
    CM_PRESET_GPU,        /* provider "gpu", so it is an error to have none */
    CM_PRESET_PRODUCTION, /* no fallback, and only errors are logged */
} cm_preset;

typedef struct cm_session_options {
    size_t struct_size;
    /* A chain of providers, each with its options, as for cm_registry_open: by default a real GPU,
     * else the CPU. A node goes to the first that takes it, or else falls back to the CPU. */
    const char *provider;
    bool no_fallback; /* fail rather than run on the CPU what the chain cannot */
    cm_registry *registry;
    cm_preset preset;

    cm_optimization optimization;
    const char *optimized_path; /* saves the model there, as ONNX, with its constants folded */
    bool quantize_activations;  /* for products with Q8 weights, as in <cameo/storage.h> */

    int threads;        /* within one op on the CPU: cm_threads() */
    int branch_threads; /* for ops on the CPU that do not depend on each other: 1 */

    bool no_memory_plan; /* no value takes the place of one that is no longer needed */
    bool no_arena;       /* each run allocates its working memory, and frees it */

    cm_log_callback *log; /* without it, nothing is logged */
    void *log_context;
    const char *log_id;
    cm_log_level log_level;

    /* As in CM_SETTINGS(CM_INT_SETTING("loop_limit", 50)). 0 is off, and any other key an error.
     *   time_limit_ms       cancels a run that takes longer
     *   memory_limit_bytes  fails a run, or compiling, that needs more beside the model and inputs
     *   loop_limit          cancels a run whose loops take more steps, all counted together
     *   check_nan           with 1, a run fails at the first node that gives a NaN */
    const cm_setting *settings;
    char end_;
} cm_session_options;

/* ---- As JSON: an object whose keys are the fields above, less `registry` and the log's callback.
 * Reading sets the fields that have a key or, on failure, none. An unknown key, or a value of the
 * wrong kind, is an error. Text, in those fields too, lasts as long as the current scope.
 *
 *     {"provider": "vulkan", "optimization": "basic", "settings": {"time_limit_ms": 50}} */

/* NULL on failure. */
CM_API const char *cm_session_options_to_json(const cm_session_options *options);
CM_API cm_status cm_session_options_from_json(cm_session_options *options, const char *text);

CM_API cm_status cm_session_options_save(const cm_session_options *options, const char *path);
CM_API cm_status cm_session_options_load(cm_session_options *options, const char *path);

/* For those, and for the functions that end in _with: CM_SESSION_OPTIONS(.threads = 2). */
#define CM_SESSION_OPTIONS(...) CM_GIVEN_(cm_session_options, __VA_ARGS__)

#endif
