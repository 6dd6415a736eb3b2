/* What classify, embed and generate share. */
#ifndef CLI_PIPELINES_H
#define CLI_PIPELINES_H

#include "texts.h"

/* Texts that a classifier or an embedder is handed at once, to sort into groups of like length. */
enum { TEXTS_IN_A_BATCH = 256 };

extern const struct flag pipeline_flags[];

/* --truncate */
bool wants_truncation(void);

/* They hold the profile, if one is asked for, once the pipeline is open. */
const cm_run_options *pipeline_run_options(void);

/* Opens DIR, and gives `job` each batch of texts with the pipeline as its context. */
cm_status run_pipeline(cm_pipeline_kind kind, struct words operands, struct text_job job,
                       const char *const end_tokens[]);

#endif
