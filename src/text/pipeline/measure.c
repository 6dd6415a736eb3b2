/* Warming a pipeline up, and measuring it. */
#include "base/options.h"
#include "session/session.h"
#include "text/pipeline/pipeline.h"

enum { BENCHMARK_TOKENS = 16 };

/* A merged decoder compiles anew until it has seen the length of its cache change. */
enum { WARM_UP_TOKENS = 4 };

struct trial {
    cm_pipeline *pipeline;
    const char *const *texts; /* NULL for a sample */
    int64_t tokens;
    const cm_run_options *run;
};

static void run_trial(void *context) {
    const struct trial *trial = context;
    cm_pipeline *pipeline = trial->pipeline;
    const char *const *texts =
        trial->texts ? trial->texts : CM_NAMES("the small boat crossed the lake before the rain");
    bool truncate = !trial->texts;
    bool must_choose = pipeline->config.pooling_problem && pipeline->ports.pooled_output < 0;
    if (pipeline->info.kind == CM_CLASSIFIER)
        cm_classify_batch(pipeline, texts, NULL, .truncate = truncate, .run = trial->run);
    else if (pipeline->info.kind == CM_EMBEDDER)
        cm_embed_batch(pipeline, texts, .truncate = truncate, .run = trial->run,
                       .pooling = must_choose ? CM_POOLING_MEAN : CM_POOLING_DEFAULT);
    else
        cm_generate_batch(pipeline, texts, .max_tokens = trial->tokens, .ignore_end_tokens = true,
                          .truncate = truncate, .run = trial->run);
}

/* Twice, since a model that runs in stages must also see the length of a text change. */
cm_status cm_pipeline_warm_up(cm_pipeline *pipeline) {
    CM_TRY(cm_check_pipeline(pipeline, 0, __func__));
    cm_scope scope = cm_scope_begin();
    run_trial(&(struct trial){pipeline, NULL, WARM_UP_TOKENS});
    if (!cm_scope_status()) run_trial(&(struct trial){pipeline, CM_NAMES("the"), WARM_UP_TOKENS});
    return cm_scope_leave(scope);
}

const cm_benchmark *cm_pipeline_benchmark_with(cm_pipeline *pipeline, const char *const texts[],
                                               const cm_benchmark_options *given) {
    CM_READ_OPTIONS(cm_benchmark_options, options, given, NULL);
    if (cm_check_pipeline(pipeline, 0, "cm_pipeline_benchmark")) return NULL;
    return cm_time_work(run_trial, &(struct trial){pipeline, texts, BENCHMARK_TOKENS, options.run},
                        given);
}

const cm_memory_use *cm_pipeline_memory(cm_pipeline *pipeline) {
    return cm_check_pipeline(pipeline, 0, __func__) ? NULL
                                                    : cm_session_memory(pipeline->info.session);
}
