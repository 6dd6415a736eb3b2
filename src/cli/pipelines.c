#include "pipelines.h"

#include "runtime.h"

static const char *tokenizer_path, *profile_path;
static int context_length;
static bool truncates;

const struct flag pipeline_flags[] = {
    {"tokenizer", "FILE", "a tokenizer.json; DIR may then be any ONNX file",
     .text = &tokenizer_path},
    {"context", "N", "the most tokens that the model reads (its config's)",
     .count = &context_length},
    {"truncate", NULL, "cut a text that is too long, instead of failing", .on = &truncates},
    {"profile", "FILE", "time each node, and save Chrome trace JSON", .text = &profile_path},
    {0},
};

bool wants_truncation(void) {
    return truncates;
}

static cm_run_options run = {CM_OPTIONS_SIZE(cm_run_options)};

const cm_run_options *pipeline_run_options(void) {
    return &run;
}

cm_status run_pipeline(cm_pipeline_kind kind, struct words operands, struct text_job job,
                       const char *const end_tokens[]) {
    check_text_usage(operands);
    TRY(start_runtime());
    cm_session_options session = runtime_options();
    job.context = cm_pipeline_open(
        kind, operands.items[0], .session = &session, .context_length = context_length,
        .tokenizer = tokenizer_path ? cm_tokenizer_open(tokenizer_path) : NULL,
        .end_tokens = end_tokens);
    TRY(cm_status_of(job.context));
    if (profile_path) run.profile = cm_profile_new();
    TRY(each_text(operands, &job));
    if (!profile_path) return CM_OK;
    TRY(cm_profile_save(run.profile, profile_path));
    return cm_print_profile(stderr, run.profile);
}
