/* What the configs in a model's folder say. A fault in one fails the scope. */
#include "io/json.h"
#include "text/pipeline/pipeline.h"

#include <math.h>

/* ---- Reading JSON ---- */

struct config {
    const char *path;
    json_t *object; /* NULL if there is no such file */
};

static struct config read_json(const cm_model_folder *folder, const char *name, json_type type) {
    const char *wanted = type == JSON_ARRAY ? "a JSON array" : "a JSON object";
    struct config config = {cm_find_in(folder, name)};
    cm_bytes text;
    if (!config.path || cm_read_json_text(config.path, wanted, &text)) return config;
    config.object = cm_json_parse(text.data, text.size, CM_JSON_ONLY_REALS | CM_JSON_FROM_PYTHON);
    if (!config.object)
        cm_explain("cannot read '%s' as JSON", config.path);
    else if (json_typeof(config.object) != type)
        cm_fail(CM_ERROR_FORMAT, "'%s' is not %s", config.path, wanted);
    return config;
}

static struct config read_config(const cm_model_folder *folder, const char *name) {
    return read_json(folder, name, JSON_OBJECT);
}

/* NULL for null too. */
static json_t *value_of(const struct config *config, const char *key) {
    json_t *value = json_object_get(config->object, key);
    if (!value) value = json_object_get(json_object_get(config->object, "text_config"), key);
    return json_is_null(value) ? NULL : value;
}

/* -1 stands for none. So do the negative and the huge numbers that files use to say so. */
static int64_t as_count(const struct config *config, const char *key, const json_t *value) {
    double number = json_number_value(value);
    if (value && (!json_is_number(value) || number != floor(number)))
        cm_fail(CM_ERROR_FORMAT, "'%s': '%s' must be a whole number", config->path, key);
    return value && number >= 0 && number <= INT32_MAX ? (int64_t)number : -1;
}

static int64_t count_of(const struct config *config, const char *key) {
    return as_count(config, key, value_of(config, key));
}

static bool is_listed(const char *text, const char *const texts[]) {
    while (text && *texts && strcmp(text, *texts) != 0) texts++;
    return text && *texts;
}

static bool is_among(const struct config *config, const char *key, const char *const texts[]) {
    return is_listed(json_string_value(value_of(config, key)), texts);
}

/* ---- What the configs say ---- */

static void read_context(const cm_model_folder *folder, const struct config *model,
                         cm_pipeline *pipeline) {
    const char *const keys[] = {"max_position_embeddings", "n_positions", "n_ctx", "max_seq_len",
                                "seq_length"};
    int64_t length = -1;
    for (size_t i = 0; length <= 0 && i < CM_COUNT(keys); i++) length = count_of(model, keys[i]);
    /* These count positions from after the id of the padding. */
    if (is_among(model, "model_type",
                 CM_NAMES("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl",
                          "camembert", "data2vec-text", "ibert", "longformer", "luke", "mpnet"))) {
        int64_t pad_id = pipeline->config.pad_id;
        length -= pipeline->config.first_position = pad_id < 0 ? 2 : pad_id + 1;
    }
    if (length <= 0) {
        struct config tokenizer = read_config(folder, "tokenizer_config.json");
        length = count_of(&tokenizer, "model_max_length");
    }
    pipeline->info.context_length = CM_MAX(length, 0);
}

static void read_for_classifier(const cm_model_folder *folder, const struct config *model,
                                cm_pipeline *pipeline) {
    (void)folder;
    if (is_among(model, "problem_type", CM_NAMES("multi_label_classification")))
        pipeline->config.scoring = CM_SCORE_SIGMOID;
    if (is_among(model, "problem_type", CM_NAMES("regression")))
        pipeline->config.scoring = CM_SCORE_LOGIT;
    const json_t *names = value_of(model, "id2label");
    size_t count = json_object_size(names);
    const char **labels = cm_arena_allocate(pipeline->arena, (count + 1) * sizeof *labels);
    if (!labels) return;
    bool is_whole = !names || json_is_object(names);
    for (size_t i = 0; is_whole && i < count; i++) {
        cm_text key = {0};
        cm_append(&key, "%zu", i);
        const char *name = json_string_value(json_object_get(names, key.chars));
        is_whole = name;
        if (name) labels[i] = cm_arena_format(pipeline->arena, "%s", name);
    }
    labels[count] = NULL;
    if (is_whole)
        pipeline->info.labels = labels;
    else
        cm_fail(CM_ERROR_FORMAT, "'%s': 'id2label' must name each class from 0 up", model->path);
}

/* The next two files are those of the sentence-transformers library. Its newer releases name the
 * mode of pooling, and its older ones have a flag for each. */
static void read_pooling(const cm_model_folder *folder, cm_pipeline *pipeline) {
    static const struct {
        const char *name, *flag;
        cm_pooling pooling;
    } modes[] = {
        {"mean", "pooling_mode_mean_tokens", CM_POOLING_MEAN},
        {"cls", "pooling_mode_cls_token", CM_POOLING_FIRST},
        {"lasttoken", "pooling_mode_lasttoken", CM_POOLING_LAST},
        {"max", "pooling_mode_max_tokens"},
        {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
        {"weightedmean", "pooling_mode_weightedmean_tokens"},
    };
    struct config file = read_config(folder, "1_Pooling/config.json");
    const json_t *named = value_of(&file, "pooling_mode");
    if (json_array_size(named) == 1) named = json_array_get(named, 0);
    const char *mode = json_string_value(named), *several = "several modes joined";
    if (named && !mode) mode = several;
    for (size_t i = 0; !named && i < CM_COUNT(modes); i++)
        if (json_is_true(value_of(&file, modes[i].flag))) mode = mode ? several : modes[i].name;
    cm_text_config *config = &pipeline->config;
    for (size_t i = 0; mode && i < CM_COUNT(modes); i++)
        if (!strcmp(mode, modes[i].name)) config->pooling = modes[i].pooling;
    if (mode && !config->pooling)
        config->pooling_problem = cm_arena_format(
            pipeline->arena, "the pooling of '%s' (%s) is not supported", file.path, mode);
}

/* A file that stops at the tokens' vectors lacks any step that would follow the pooling. */
static void read_modules(const cm_model_folder *folder, cm_pipeline *pipeline) {
    struct config file = read_json(folder, "modules.json", JSON_ARRAY);
    for (size_t i = 1; i < json_array_size(file.object); i++) {
        const char *type =
            json_string_value(json_object_get(json_array_get(file.object, i), "type"));
        if (type && strrchr(type, '.')) type = strrchr(type, '.') + 1;
        if (type && !is_listed(type, CM_NAMES("Pooling", "Normalize", "Dropout")))
            pipeline->config.pooling_problem =
                cm_arena_format(pipeline->arena, "'%s' has a step '%s', which the ONNX file lacks",
                                file.path, type);
    }
}

static void read_for_embedder(const cm_model_folder *folder, const struct config *model,
                              cm_pipeline *pipeline) {
    (void)model;
    read_pooling(folder, pipeline);
    read_modules(folder, pipeline);
}

static void read_for_generator(const cm_model_folder *folder, const struct config *model,
                               cm_pipeline *pipeline) {
    cm_text_config *config = &pipeline->config;
    struct config own = read_config(folder, "generation_config.json");
    int64_t limit = count_of(&own, "max_new_tokens");
    config->max_tokens = CM_MAX(limit, 0);
    config->start_id = count_of(value_of(&own, "bos_token_id") ? &own : model, "bos_token_id");

    const char *key = "eos_token_id";
    const struct config *source = value_of(&own, key) ? &own : model;
    const json_t *ends = value_of(source, key);
    size_t count = json_is_array(ends) ? json_array_size(ends) : 1;
    int64_t *ids = cm_arena_allocate(pipeline->arena, count * sizeof *ids);
    if (!ids) return;
    for (size_t i = 0; i < count; i++)
        ids[i] = as_count(source, key, json_is_array(ends) ? json_array_get(ends, i) : ends);
    config->end_ids = ids;
    config->end_count = count;
}

cm_status cm_read_configs(const cm_model_folder *folder, cm_pipeline *pipeline) {
    static void (*const readers[])(const cm_model_folder *, const struct config *,
                                   cm_pipeline *) = {
        [CM_CLASSIFIER] = read_for_classifier,
        [CM_EMBEDDER] = read_for_embedder,
        [CM_GENERATOR] = read_for_generator,
    };
    cm_scope scope = cm_scope_begin();
    struct config model = read_config(folder, "config.json");
    pipeline->config.pad_id = count_of(&model, "pad_token_id");
    read_context(folder, &model, pipeline);
    readers[pipeline->info.kind](folder, &model, pipeline);
    return cm_scope_leave(scope);
}
