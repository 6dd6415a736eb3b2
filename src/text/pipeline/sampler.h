/* Choosing the next token from a row of logits, in time that is linear in the vocabulary. */
#ifndef CM_TEXT_PIPELINE_SAMPLER_H
#define CM_TEXT_PIPELINE_SAMPLER_H

#include "ops/random.h"

#include <cameo/pipeline.h>

/* Of the options that a sampler reads. */
cm_status cm_check_sampling(const cm_generate_options *options);

static inline bool cm_draws_tokens(const cm_generate_options *options) {
    return options->temperature > 0 || options->top_k || options->top_p > 0;
}

/* What comes before a token. */
typedef struct cm_history {
    const int64_t *ids;
    int64_t count;
    cm_key key; /* its random number is that draw's block `count` */
} cm_history;

typedef struct cm_sample {
    int64_t id;
    double score;
} cm_sample;

/* `logits` is a vector on the host that is not empty. It leaves its work in the current scope. */
cm_status cm_sample_token(cm_tensor *logits, const cm_history *history,
                          const cm_generate_options *options, cm_sample *sample);

#endif
