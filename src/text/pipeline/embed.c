#include "base/options.h"
#include "text/pipeline/pipeline.h"

#include <cameo/ops.h>

#include <math.h>

struct embedding {
    const cm_pipeline *pipeline;
    cm_embed_options options;
    bool is_pooled; /* by the model */
    int64_t texts;
    cm_tensor *vectors; /* made when the first run has told the width */
};

static cm_status choose_pooling(struct embedding *job) {
    const cm_pipeline *pipeline = job->pipeline;
    cm_pooling *pooling = &job->options.pooling;
    if (*pooling < CM_POOLING_DEFAULT || *pooling > CM_POOLING_LAST)
        return cm_raise(CM_ERROR_ARGUMENT, "%d is no way of pooling", (int)*pooling);
    if (*pooling && pipeline->ports.pooled_output == pipeline->ports.output)
        return cm_raise(CM_ERROR_ARGUMENT,
                        "the model pools by itself, and gives no vectors of tokens to pool");
    job->is_pooled = !*pooling && pipeline->ports.pooled_output >= 0;
    if (*pooling || job->is_pooled) return CM_OK;
    if (pipeline->config.pooling_problem)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "%s; export the model with its sentence_embedding, or choose a pooling",
                        pipeline->config.pooling_problem);
    *pooling = pipeline->config.pooling ? pipeline->config.pooling : CM_POOLING_MEAN;
    return CM_OK;
}

/* `tokens` is (count, width), and `sums` has room for one of them. */
static cm_status pool(const struct embedding *job, const float *tokens, int64_t count,
                      int64_t width, double sums[], float vector[]) {
    cm_pooling pooling = job->options.pooling;
    if (pooling == CM_POOLING_LAST) tokens += (count - 1) * width;
    if (pooling != CM_POOLING_MEAN) count = 1;
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t t = 0; t < count; t++)
        for (int64_t i = 0; i < width; i++) sums[i] += tokens[t * width + i];
    double squares = 0;
    for (int64_t i = 0; i < width; i++) squares += sums[i] * sums[i];
    if (!isfinite(squares)) return cm_raise(CM_ERROR_RANGE, "the model's vectors are not finite");
    double divisor = job->options.no_normalize || squares == 0 ? (double)count : sqrt(squares);
    for (int64_t i = 0; i < width; i++) vector[i] = (float)(sums[i] / divisor);
    return CM_OK;
}

static cm_status embed_group(struct embedding *job, cm_row_group group) {
    const cm_text_ports *ports = &job->pipeline->ports;
    int64_t longest = group.rows->count;
    cm_tensor *x = cm_run_columns(job->pipeline, group, 0, longest, NULL, job->options.run);
    x = cm_output_of(job->pipeline, x, job->is_pooled ? ports->pooled_output : ports->output,
                     job->is_pooled ? 2 : 3, group, longest);
    const float *tokens = cm_data(cm_cast(x, CM_F32));
    if (!tokens) return cm_last_status();
    int64_t width = cm_size(x, -1), stride = cm_element_count(x) / cm_size(x, 0);
    if (!job->vectors)
        job->vectors =
            cm_retain(cm_tensor_blank(&(cm_type){CM_F32, CM_SHAPE(job->texts, width)}, "cm_embed"));
    CM_TRY(cm_status_of(job->vectors));
    if (width != cm_size(job->vectors, 1))
        return cm_raise(CM_ERROR_SHAPE, "the width of the model's vectors depends on the text");
    double *sums = cm_temporary((size_t)width, sizeof *sums);
    if (!sums) return CM_ERROR_MEMORY;
    for (const cm_row *row = group.rows; row < group.rows + group.count; row++, tokens += stride)
        CM_TRY(pool(job, tokens, row->count, width, sums,
                    (float *)cm_elements(job->vectors) + row->text * (size_t)width));
    return CM_OK;
}

/* With no texts, the width is what the model states. */
static cm_tensor *no_vectors(const cm_pipeline *pipeline) {
    const cm_shape *shape =
        &cm_session_outputs(pipeline->info.session)[pipeline->ports.output].shape;
    cm_dim width = shape->rank > 0 ? shape->dims[shape->rank - 1] : cm_fixed(0);
    return cm_tensor_new(CM_F32, CM_SHAPE(0, width.expression ? 0 : width.size), NULL);
}

static cm_tensor *embed(struct embedding *job, const char *const texts[]) {
    cm_encode_options encoding = {
        .lengths = job->options.lengths,
        .truncate = job->options.truncate ? CM_TRUNCATE_LONGEST : CM_TRUNCATE_NONE,
    };
    cm_row_group rest;
    CM_REQUIRE(choose_pooling(job) || cm_encode_rows(job->pipeline, texts, NULL, encoding, &rest));
    job->texts = rest.count;
    while (rest.count && !cm_scope_status()) {
        cm_scope scope = cm_scope_begin();
        embed_group(job, cm_take_group(job->pipeline, &rest, 0));
        cm_scope_leave(scope);
    }
    return job->vectors ? cm_own(job->vectors) : no_vectors(job->pipeline);
}

cm_tensor *cm_embed_batch_with(cm_pipeline *pipeline, const char *const texts[],
                               const cm_embed_options *given) {
    CM_READ_OPTIONS(cm_embed_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_pipeline(pipeline, CM_EMBEDDER, "cm_embed"));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, embed(&(struct embedding){pipeline, options}, texts));
}

cm_tensor *cm_embed_with(cm_pipeline *pipeline, const char *text, const cm_embed_options *options) {
    CM_REQUIRE(cm_check_text(text, "cm_embed"));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope,
                           cm_squeeze(cm_embed_batch_with(pipeline, CM_NAMES(text), options), 0));
}
