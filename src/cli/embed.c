/* cameo embed */
#include "pipelines.h"
#include "print.h"
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

static const char *pooling_name;
static cm_pooling pooling;
static bool no_normalize;

static const struct flag flags[] = {
    {"pooling", "WAY", "mean, first or last token (the model's own, else mean)",
     .text = &pooling_name},
    {"no-normalize", NULL, "do not scale each vector to length 1", .on = &no_normalize},
    {0},
};

static void print_as_json(const float vector[], size_t width) {
    json_t *object = or_exit(json_object()), *numbers = or_exit(json_array());
    for (size_t i = 0; i < width; i++) json_add(numbers, json_real(vector[i]));
    json_put(object, "embedding", numbers);
    print_text_result(object);
}

/* Nine digits give an F32 back exactly. */
static void print_as_text(const float vector[], size_t width) {
    enum { ROOM = sizeof " -1.23456789e-38" };
    char *line = or_exit(calloc(width + 1, ROOM)), *end = line;
    for (size_t i = 0; i < width; i++)
        end += snprintf(end, ROOM, "%s%.9g", i ? " " : "", vector[i]);
    print_line("%s", line);
    free(line);
}

static cm_status embed_texts(void *pipeline, const struct texts *texts) {
    cm_tensor *vectors =
        cm_embed_batch(pipeline, texts->items, .lengths = texts->lengths, .pooling = pooling,
                       .no_normalize = no_normalize, .truncate = wants_truncation(),
                       .run = pipeline_run_options());
    const float *vector = cm_data(vectors);
    if (!vector) return cm_last_status();
    size_t width = (size_t)cm_size(vectors, 1);
    for (int i = 0; i < texts->count; i++, vector += width)
        (wants_json_results() ? print_as_json : print_as_text)(vector, width);
    return CM_OK;
}

static cm_status embed(struct words operands) {
    static const struct {
        const char *name;
        cm_pooling pooling;
    } ways[] = {{"mean", CM_POOLING_MEAN},
                {"first", CM_POOLING_FIRST},
                {"cls", CM_POOLING_FIRST},
                {"last", CM_POOLING_LAST}};
    for (size_t i = 0; pooling_name && i < COUNT(ways); i++)
        if (!strcmp(pooling_name, ways[i].name)) pooling = ways[i].pooling;
    if (pooling_name && !pooling)
        wrong_usage("--pooling takes mean, first or last, not '%s'", pooling_name);
    return run_pipeline(CM_EMBEDDER, operands,
                        (struct text_job){TEXTS_IN_A_BATCH, false, embed_texts}, NULL);
}

const struct command embed_command = {
    .name = "embed",
    .operand = "DIR",
    .usage = "DIR [TEXT]",
    .many_operands = true,
    .summary = "turn texts into vectors",
    .description = "Prints a vector, for TEXT or else for each line of standard input. DIR is a\n"
                   "model's folder, or an ONNX file in one.",
    .flags = {flags, text_flags, pipeline_flags, runtime_flags},
    .run = embed,
};
