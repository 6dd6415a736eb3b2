#include "pipelines.h"

#include "runtime.h"

static const char *tokenizer_path;
static int context_length;
static bool truncates;

const struct flag pipeline_flags[] = {
    {"tokenizer", "FILE", "a tokenizer.json; DIR may then be any ONNX file",
     .text = &tokenizer_path},
    {"context", "N", "the most tokens that the model reads (as its config says)",
     .count = &context_length},
    {"truncate", NULL, "cut a text that is too long, instead of failing", .on = &truncates},
    {0},
};

bool wants_truncation(void) {
    return truncates;
}

cm_status run_pipeline(cm_pipeline_kind kind, struct words operands, struct text_job job,
                       const char *const end_tokens[]) {
    check_text_usage(operands);
    TRY(start_runtime());
    cm_session_options session = runtime_options();
    job.context = cm_pipeline_open(
        kind, operands.items[0], .session = &session, .context_length = context_length,
        .tokenizer = tokenizer_path ? cm_tokenizer_load(tokenizer_path) : NULL,
        .end_tokens = end_tokens);
    TRY(cm_status_of(job.context));
    return each_text(operands, &job);
}
