/* cameo classify */
#include "pipelines.h"
#include "print.h"
#include "runtime.h"

#include <stdlib.h>

static bool shows_all;

static const struct flag flags[] = {
    {"all", NULL, "print every label, the best first", .on = &shows_all},
    {0},
};

static json_t *scored(const cm_class_score *class) {
    json_t *object = or_exit(json_object());
    json_put(object, "label", json_name(class->label));
    json_put(object, "score", json_real(class->score));
    json_put(object, "logit", json_real(class->logit));
    return object;
}

static void print_as_json(const cm_classification *result) {
    json_t *object = scored(result->classes), *all = or_exit(json_array());
    for (int64_t i = 0; i < result->count; i++) json_add(all, scored(&result->classes[i]));
    json_put(object, "scores", all);
    print_text_result(object);
}

static void print_as_text(const cm_classification *result) {
    char *line = NULL;
    for (int64_t i = 0; i < (shows_all ? result->count : 1); i++) {
        char *part = format_text("%s %.6f", result->classes[i].label, result->classes[i].score);
        join_text(&line, ", ", part);
        free(part);
    }
    print_line("%s", line ? line : "");
    free(line);
}

static cm_status classify_texts(void *pipeline, const struct texts *texts) {
    const cm_classification *const *results =
        cm_classify_batch(pipeline, texts->items, texts->seconds, .lengths = texts->lengths,
                          .second_lengths = texts->second_lengths, .truncate = wants_truncation(),
                          .run = pipeline_run_options());
    if (!results) return cm_last_status();
    for (; *results; results++) (wants_json_results() ? print_as_json : print_as_text)(*results);
    return CM_OK;
}

static cm_status classify(struct words operands) {
    return run_pipeline(CM_CLASSIFIER, operands,
                        (struct text_job){TEXTS_IN_A_BATCH, true, classify_texts}, NULL);
}

const struct command classify_command = {
    .name = "classify",
    .operand = "DIR",
    .usage = "DIR [TEXT]",
    .many_operands = true,
    .summary = "label texts",
    .description =
        "Prints the best label and its score, for TEXT or else for each line of standard\n"
        "input. DIR is a model's folder, or an ONNX file in one.",
    .flags = {flags, pair_flags, text_flags, pipeline_flags, runtime_flags},
    .run = classify,
};
