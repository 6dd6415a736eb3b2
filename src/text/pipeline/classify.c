#include "base/options.h"
#include "text/pipeline/pipeline.h"

#include <cameo/ops.h>

#include <math.h>
#include <stdlib.h>

static int best_first(const void *a, const void *b) {
    const cm_class_score *x = a, *y = b;
    if (x->logit != y->logit) return x->logit > y->logit ? -1 : 1;
    return x->index < y->index ? -1 : 1;
}

/* They last as long as the arena, which the pipeline's own may not. NULL on failure. */
static const char **labels_of(const cm_pipeline *pipeline, int64_t count, cm_arena *arena) {
    const char *const *known = pipeline->info.labels;
    const char **labels = cm_temporary((size_t)count, sizeof *labels);
    for (int64_t i = 0; labels && i < count; i++) {
        labels[i] = *known ? cm_arena_format(arena, "%s", *known++)
                           : cm_arena_format(arena, "LABEL_%lld", (long long)i);
        if (!labels[i]) return NULL;
    }
    return labels;
}

static cm_tensor *scores_of(const cm_pipeline *pipeline, cm_tensor *logits) {
    cm_scoring scoring = pipeline->config.scoring;
    if (scoring == CM_SCORE_LOGIT) return logits;
    bool is_alone = scoring == CM_SCORE_SIGMOID || cm_size(logits, 1) == 1;
    return is_alone ? cm_sigmoid(logits) : cm_softmax(logits, 1);
}

static cm_status classify_group(const cm_pipeline *pipeline, cm_row_group group,
                                const cm_run_options *run, cm_arena *arena,
                                const cm_classification *results[]) {
    cm_tensor *result = cm_run_columns(pipeline, group, 0, group.rows->count, NULL, run);
    cm_tensor *x =
        cm_cast(cm_output_of(pipeline, result, pipeline->ports.output, 2, group, 0), CM_F64);
    CM_TRY(cm_status_of(x));
    int64_t count = cm_size(x, 1);
    const double *logits = cm_data(x), *scores = cm_data(scores_of(pipeline, x));
    const char **labels = labels_of(pipeline, count, arena);
    if (!logits || !scores || !labels) return cm_last_status();
    for (int64_t r = 0; r < group.count; r++, logits += count, scores += count) {
        cm_classification *own = cm_arena_allocate(arena, sizeof *own);
        cm_class_score *classes = cm_arena_allocate(arena, (size_t)count * sizeof *classes);
        if (!own || !classes) return CM_ERROR_MEMORY;
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(scores[i]))
                return cm_raise(CM_ERROR_RANGE, "the model's logits are not finite");
            classes[i] = (cm_class_score){labels[i], i, scores[i], logits[i]};
        }
        qsort(classes, (size_t)count, sizeof *classes, best_first);
        *own = (cm_classification){classes->label, classes->score, count, classes};
        results[group.rows[r].text] = own;
    }
    return CM_OK;
}

static const cm_classification **classify(const cm_pipeline *pipeline, const char *const texts[],
                                          const char *const seconds[],
                                          const cm_classify_options *options, cm_arena *arena) {
    cm_encode_options encoding = {
        .lengths = options->lengths,
        .second_lengths = options->second_lengths,
        .truncate = options->truncate ? CM_TRUNCATE_LONGEST : CM_TRUNCATE_NONE,
    };
    cm_row_group rest;
    if (cm_encode_rows(pipeline, texts, seconds, encoding, &rest)) return NULL;
    const cm_classification **results =
        cm_arena_allocate(arena, (size_t)(rest.count + 1) * sizeof(cm_classification *));
    if (!results) return NULL;
    results[rest.count] = NULL;
    while (rest.count && !cm_scope_status()) {
        cm_scope scope = cm_scope_begin();
        classify_group(pipeline, cm_take_group(pipeline, &rest, 0), options->run, arena, results);
        cm_scope_leave(scope);
    }
    return results;
}

const cm_classification *const *cm_classify_batch_with(cm_pipeline *pipeline,
                                                       const char *const texts[],
                                                       const char *const seconds[],
                                                       const cm_classify_options *given) {
    CM_READ_OPTIONS(cm_classify_options, options, given, NULL);
    cm_arena *arena =
        cm_check_pipeline(pipeline, CM_CLASSIFIER, "cm_classify") ? NULL : cm_arena_new();
    if (!arena) return NULL;
    cm_scope scope = cm_scope_begin();
    const cm_classification **results = classify(pipeline, texts, seconds, &options, arena);
    return cm_scope_leave(scope) ? NULL : results;
}

const cm_classification *cm_classify_with(cm_pipeline *pipeline, const char *text,
                                          const char *second, const cm_classify_options *options) {
    if (cm_check_text(text, "cm_classify")) return NULL;
    const cm_classification *const *results =
        cm_classify_batch_with(pipeline, CM_NAMES(text), &second, options);
    return results ? *results : NULL;
}
