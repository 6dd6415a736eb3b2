/* A session is a source, which is a model or a traced graph, and the functions compiled from it:
 * one for each choice of outputs, overridden initializers and providers that runs have made. */
#ifndef CM_SESSION_SESSION_H
#define CM_SESSION_SESSION_H

#include "base/budget.h"
#include "onnx/model.h"
#include "runtime/account.h"
#include "runtime/function.h"
#include "runtime/run.h"
#include "session/options.h"

#include <cameo/measure.h>

enum { CM_KEPT_VARIANTS = 16 };

typedef struct cm_choice {
    const char *provider;       /* NULL for the session's */
    const char *const *outputs; /* NULL for all */
    const bool *overrides;      /* for each of the session's initializers; NULL for none */
} cm_choice;

/* Its function takes the session's inputs, and then the initializers that are overridden. */
typedef struct cm_variant {
    cm_object object;
    cm_arena *arena;
    cm_choice choice;
    cm_chain *chain;
    cm_function *function;
    _Atomic(cm_tensor *) spare; /* a result that was brought to the host, to write over */
} cm_variant;

struct cm_session {
    cm_object object;
    cm_arena *arena;
    cm_session_options options; /* it holds the registry */
    cm_limits limits;
    cm_session_info info;
    int input_count, initializer_count;

    cm_model *model;
    cm_graph *graph;
    bool is_survey;
    cm_account *account;
    cm_variant *main;

    cm_mutex lock;
    cm_variant *variants[CM_KEPT_VARIANTS]; /* the others, the most recently used first */
    atomic_int_fast64_t runs, failed_runs, total_nanoseconds, most_nanoseconds;
};

cm_status cm_check_session(const cm_session *session, const char *function);

/* With its options checked and kept, and no source yet. */
cm_session *cm_session_new(const cm_session_options *given);

/* Once it has a source and its info: compiles the main variant. */
cm_status cm_session_compile(cm_session *session);

/* What work that starts now may spend. `cancelled` may be NULL. */
cm_budget cm_session_budget(const cm_session *session, const cm_limits *limits,
                            const atomic_bool *cancelled);
/* Gives it to this thread, and returns the one before. One without limits leaves that in force,
 * since it may be that of a run around this one. */
cm_budget *cm_session_spend(cm_budget *budget);

/* A cm_run that only logs. */
cm_run cm_session_logger(const cm_session *session);

/* In the current scope. */
cm_variant *cm_session_variant(cm_session *session, const cm_choice *choice);

/* Each makes a variant's function, still without a target. */
cm_function *cm_function_of_model(const cm_session *session, const cm_choice *choice);
cm_function *cm_function_of_graph(const cm_session *session, const cm_choice *choice);

/* Writes the model as `optimized_path` asks. The model is of no use afterwards. */
cm_status cm_save_optimized(const cm_session *session, cm_model *model);

/* A session that only tells where nodes would go. */
cm_session *cm_survey_model(cm_model *model, const cm_session_options *options);

/* The session's limits, changed by the run's settings. */
cm_status cm_check_run_options(const cm_session *session, const cm_run_options *options,
                               cm_limits *limits);

/* Checks them, and fills in the defaults. */
cm_status cm_complete_benchmark_options(cm_benchmark_options *options);

/* A benchmark of any work, which runs in a scope of its own, and fails by failing that. */
const cm_benchmark *cm_time_work(void (*work)(void *context), void *context,
                                 const cm_benchmark_options *options);

/* Room in the session's arena for `count` items and the zeroed one that ends them. */
void *cm_session_list(cm_session *session, size_t count, size_t size);

static inline int cm_port_count(const cm_port ports[]) {
    int count = 0;
    while (ports && ports[count].name) count++;
    return count;
}

/* "'image', 'mask'", or "none". */
cm_text cm_port_names(const cm_port ports[]);

#endif
