/* A tokenizer from its file. */
#include "text/files.h"
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

static const cm_component model_types[] = {
    {"BPE", cm_read_bpe},
    {"Unigram", cm_read_unigram},
    {"WordLevel", cm_read_word_level},
    {"WordPiece", cm_read_wordpiece},
    {0},
};

static cm_status read_model(cm_tokenizer *tokenizer) {
    static const cm_component_family models = {"model", NULL, model_types};
    const json_t *model = cm_find_setting(tokenizer->settings, "model"),
                 *vocabulary = cm_find_setting(model, "vocab");
    if (!json_is_object(model))
        return cm_raise(CM_ERROR_FORMAT, "it has no model, so it is no tokenizer.json");
    /* Older files do not name the type. */
    const char *evident = cm_find_setting(model, "merges")                      ? "BPE"
                          : json_is_array(vocabulary)                           ? "Unigram"
                          : cm_find_setting(model, "continuing_subword_prefix") ? "WordPiece"
                                                                                : "WordLevel";
    CM_TRY(cm_read_component(tokenizer, &models, model, evident));
    return vocabulary ? CM_OK : cm_raise(CM_ERROR_FORMAT, "the model has no 'vocab'");
}

static cm_status read_added_tokens(cm_tokenizer *tokenizer) {
    if (!cm_find_setting(tokenizer->settings, "added_tokens")) return CM_OK;
    const json_t *list = cm_list_setting(tokenizer->settings, "added_tokens");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *settings = json_array_get(list, i);
        cm_piece content = cm_text_setting(settings, "content", NULL);
        cm_added_token token = {.is_special = cm_flag_setting(settings, "special", false)};
        token.is_normalized = cm_flag_setting(settings, "normalized", !token.is_special);
        token.is_single_word = cm_flag_setting(settings, "single_word", false);
        token.strips_left = cm_flag_setting(settings, "lstrip", false);
        token.strips_right = cm_flag_setting(settings, "rstrip", false);
        if (cm_scope_status() || cm_add_token(tokenizer, content, token))
            return cm_explain("added_tokens[%zu]", i);
    }
    return cm_scope_status();
}

static cm_status read_components(cm_tokenizer *tokenizer) {
    const json_t *settings = tokenizer->settings, *padding = cm_find_setting(settings, "padding");
    CM_TRY(read_model(tokenizer));
    CM_TRY(cm_read_component(tokenizer, &cm_normalizers, cm_find_setting(settings, "normalizer"),
                             NULL));
    CM_TRY(cm_read_component(tokenizer, &cm_pre_tokenizers,
                             cm_find_setting(settings, "pre_tokenizer"), NULL));
    CM_TRY(cm_read_component(tokenizer, &cm_post_processors,
                             cm_find_setting(settings, "post_processor"), NULL));
    CM_TRY(cm_read_component(tokenizer, &cm_decoders, cm_find_setting(settings, "decoder"), NULL));
    CM_TRY(read_added_tokens(tokenizer));
    if (!cm_find_setting(settings, "decoder")) cm_decode_with_spaces(tokenizer);
    if (cm_find_setting(padding, "pad_id"))
        tokenizer->pad_id = cm_count_setting(padding, "pad_id", -1);
    tokenizer->pad_type_id = cm_count_setting(padding, "pad_type_id", 0);
    CM_TRY(cm_scope_status());
    return cm_tokenizer_finish(tokenizer);
}

static cm_status read_json(cm_tokenizer *tokenizer, cm_bytes json) {
    cm_model_lists lists = {0};
    tokenizer->lists = &lists;
    cm_status status = cm_scan_tokenizer(tokenizer, (const char *)json.data, json.size, &lists);
    if (!status) status = read_components(tokenizer);
    tokenizer->lists = NULL;
    free(lists.scores.items);
    free(lists.halves.items);
    free(lists.ends.items);
    return status;
}

static cm_status read_file(cm_tokenizer *tokenizer, const char *path) {
    if (!path || !*path)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_tokenizer_open: the path is NULL or empty");
    cm_model_folder folder;
    CM_TRY(cm_open_folder(path, &folder));
    if (!folder.is_one_file && !(path = cm_find_in(&folder, "tokenizer.json")))
        return cm_raise_missing(&folder, "tokenizer.json");
    cm_bytes text;
    CM_TRY(cm_read_json_text(path, "a tokenizer.json", &text));
    return read_json(tokenizer, text) ? cm_explain("'%s'", path) : CM_OK;
}

cm_tokenizer *cm_tokenizer_open(const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_tokenizer *tokenizer = cm_tokenizer_start();
    if (tokenizer) read_file(tokenizer, path);
    return cm_scope_return(scope, tokenizer);
}
