/* A model's folder as huggingface.co publishes it: where its files are, and what its configs say.
 */
#include "base/folder.h"
#include "base/file.h"
#include "session/json.h"
#include "text/pipeline/pipeline.h"

#include <math.h>

/* ---- Finding files ---- */

/* NULL if there is none, or on failure. */
static const char *existing(const char *folder, const char *name) {
    const char *path = cm_format("%s%s", folder, name);
    return path && cm_exists(path) ? path : NULL;
}

/* At the root, or else with the ONNX files. */
static const char *find_file(const char *root, const char *name) {
    const char *path = existing(root, name), *inner = path ? NULL : cm_format("%sonnx/", root);
    return inner ? existing(inner, name) : path;
}

static cm_status raise_no_model(const char *path, const char *root) {
    bool has_weights = existing(root, "model.safetensors") || existing(root, "pytorch_model.bin");
    return cm_raise(CM_ERROR_FILE, "the folder '%s' has no model.onnx or onnx/model.onnx%s", path,
                    has_weights ? ", only PyTorch's weights: export them with optimum-cli" : "");
}

cm_status cm_find_model(cm_pipeline_kind kind, const char *path, cm_model_folder *folder) {
    if (!cm_exists(path)) return cm_raise(CM_ERROR_FILE, "there is no folder or file '%s'", path);
    const char *root = cm_format("%s%s", path, *cm_base_name(path) ? "/" : "");
    if (!root) return CM_ERROR_MEMORY;
    if (existing(root, ".")) {
        /* An encoder-decoder's folder has the last two as well, whose ports are refused. */
        const char *const names[] = {"model.onnx", "decoder_model_merged.onnx",
                                     "decoder_model.onnx"};
        *folder = (cm_model_folder){root};
        for (size_t i = 0; !folder->model && i < (kind == CM_GENERATOR ? CM_COUNT(names) : 1); i++)
            folder->model = find_file(root, names[i]);
        return folder->model ? CM_OK : raise_no_model(path, root);
    }
    root = cm_folder_of(path);
    if (!root) return CM_ERROR_MEMORY;
    size_t length = strlen(root), inner = strlen("onnx/");
    if (length >= inner && !strcmp(root + length - inner, "onnx/") &&
        (length == inner || root[length - inner - 1] == '/'))
        root = cm_format("%.*s", (int)(length - inner), root);
    *folder = (cm_model_folder){root, path, true};
    return cm_scope_status();
}

cm_tokenizer *cm_load_tokenizer_of(const cm_model_folder *folder) {
    const char *path = find_file(folder->root, "tokenizer.json");
    if (path) return cm_tokenizer_load(path);
    return cm_fail(CM_ERROR_FILE, "the folder '%s' has no tokenizer.json",
                   *folder->root ? folder->root : ".");
}

/* ---- Reading JSON. A fault fails the scope. ---- */

struct config {
    const char *path;
    json_t *object; /* NULL if there is no such file */
};

static struct config read_config(const cm_model_folder *folder, const char *name) {
    struct config config = {find_file(folder->root, name)};
    cm_bytes bytes;
    if (!config.path || cm_read_file(config.path, &bytes)) return config;
    size_t mark = bytes.size >= 3 && !memcmp(bytes.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    json_error_t error;
    json_t *value = json_loadb((const char *)bytes.data + mark, bytes.size - mark,
                               JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!value)
        cm_fail(CM_ERROR_FORMAT, "'%s' is not valid JSON: line %d: %s", config.path, error.line,
                error.text);
    else if (cm_json_own(value) && !json_is_object(config.object = value))
        cm_fail(CM_ERROR_FORMAT, "'%s' must hold a JSON object", config.path);
    return config;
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

static bool is_among(const struct config *config, const char *key, const char *const texts[]) {
    const char *text = json_string_value(value_of(config, key));
    while (text && *texts && strcmp(text, *texts) != 0) texts++;
    return text && *texts;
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

/* The file is that of the sentence-transformers library. */
static void read_for_embedder(const cm_model_folder *folder, const struct config *model,
                              cm_pipeline *pipeline) {
    (void)model;
    static const struct {
        const char *key;
        cm_pooling pooling;
    } modes[] = {
        {"pooling_mode_mean_tokens", CM_POOLING_MEAN}, {"pooling_mode_cls_token", CM_POOLING_FIRST},
        {"pooling_mode_lasttoken", CM_POOLING_LAST},   {"pooling_mode_max_tokens"},
        {"pooling_mode_mean_sqrt_len_tokens"},         {"pooling_mode_weightedmean_tokens"},
    };
    struct config pooling = read_config(folder, "1_Pooling/config.json");
    cm_text_config *config = &pipeline->config;
    for (size_t i = 0; i < CM_COUNT(modes); i++) {
        if (!json_is_true(value_of(&pooling, modes[i].key))) continue;
        if (config->pooling) config->unknown_pooling = "several modes joined";
        if (!modes[i].pooling) config->unknown_pooling = modes[i].key;
        config->pooling = modes[i].pooling;
    }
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
