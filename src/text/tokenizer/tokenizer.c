/* The handle, and its vocabulary. */
#include "text/tokenizer/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>

static void free_added_set(cm_added_set *set) {
    cm_lexicon_free(&set->spellings);
    cm_trie_free(&set->trie);
}

static void destroy_tokenizer(void *object) {
    cm_tokenizer *tokenizer = object;
    json_decref(tokenizer->settings);
    cm_lexicon_free(&tokenizer->lexicon);
    free(tokenizer->tokens);
    free(tokenizer->added.items);
    free(tokenizer->added_by_id);
    free_added_set(&tokenizer->as_given);
    free_added_set(&tokenizer->as_normalized);
    cm_free_text_steps(&tokenizer->normalizer);
    cm_free_text_steps(&tokenizer->pre_tokenizer);
    cm_free_text_steps(&tokenizer->decoder);
    cm_release(tokenizer->model);
    free(tokenizer->templates[0].items);
    free(tokenizer->templates[1].items);
}

const cm_class cm_tokenizer_class = {"tokenizer", destroy_tokenizer};

cm_tokenizer *cm_tokenizer_start(void) {
    cm_tokenizer *tokenizer = cm_object_new(&cm_tokenizer_class, sizeof *tokenizer);
    if (tokenizer) tokenizer->pad_id = -1;
    return tokenizer;
}

static cm_status index_added_set(cm_added_set *set) {
    CM_TRY(cm_lexicon_index(&set->spellings));
    return cm_trie_build(&set->trie, &set->spellings);
}

cm_status cm_tokenizer_finish(cm_tokenizer *tokenizer) {
    if (!tokenizer->templates[0].count)
        cm_parse_template(tokenizer, "$A", &tokenizer->templates[0]);
    if (!tokenizer->templates[1].count)
        cm_parse_template(tokenizer, "$A $B:1", &tokenizer->templates[1]);
    CM_TRY(cm_scope_status());
    CM_TRY(index_added_set(&tokenizer->as_given));
    CM_TRY(index_added_set(&tokenizer->as_normalized));

    size_t size = tokenizer->lexicon.by_id.count;
    if (!(tokenizer->tokens = cm_allocate(size + 1, sizeof *tokenizer->tokens)) ||
        !(tokenizer->added_by_id = cm_allocate(size, sizeof *tokenizer->added_by_id)))
        return CM_ERROR_MEMORY;
    for (size_t id = 0; id < size; id++) {
        const char *token = cm_token_text(tokenizer, (int64_t)id);
        tokenizer->tokens[id] = token ? token : "";
    }
    for (size_t i = 0; i < tokenizer->added.count; i++)
        tokenizer->added_by_id[tokenizer->added.items[i].id] = (uint32_t)i + 1;

    for (const char *const *name = CM_NAMES("[PAD]", "<pad>"); *name && tokenizer->pad_id < 0;
         name++)
        tokenizer->pad_id = (int32_t)cm_token_id(tokenizer, *name);
    tokenizer->pad_id = CM_MAX(tokenizer->pad_id, 0);
    return CM_OK;
}

/* ---- For models ---- */

void *cm_token_model_new(cm_tokenizer *tokenizer, const cm_class *class, size_t size,
                         cm_status (*split)(const cm_token_model *, cm_encoder *,
                                            const cm_piece *)) {
    tokenizer->model_size = (int32_t)tokenizer->lexicon.by_id.count;
    tokenizer->model = cm_retain(cm_object_new(class, size));
    if (tokenizer->model) tokenizer->model->split = split;
    return tokenizer->model;
}

int32_t cm_model_id(const cm_tokenizer *tokenizer, const char *chars, size_t length) {
    int32_t id = cm_lexicon_find(&tokenizer->lexicon, chars, length);
    return id < tokenizer->model_size ? id : -1;
}

void cm_find_byte_tokens(const cm_tokenizer *tokenizer, int32_t ids[256]) {
    for (int byte = 0; byte < 256; byte++) {
        char name[sizeof "<0xFF>"];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        ids[byte] = cm_model_id(tokenizer, name, sizeof name - 1);
    }
}

bool cm_has_byte_tokens(const int32_t ids[256], const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (ids[(uint8_t)bytes[i]] < 0) return false;
    return true;
}

cm_status cm_fail_unknown(const cm_piece *word, size_t start, size_t end) {
    int shown = (int)cm_valid_prefix(word->chars + start, CM_MIN(end - start, (size_t)40));
    return cm_raise(CM_ERROR_RANGE,
                    "the vocabulary has no token for '%.*s', nor one for unknown text", shown,
                    word->chars + start);
}

/* ---- The vocabulary ---- */

int64_t cm_vocabulary_size(const cm_tokenizer *tokenizer) {
    if (cm_check(tokenizer, &cm_tokenizer_class, __func__)) return 0;
    return (int64_t)tokenizer->lexicon.by_id.count;
}

const char *const *cm_vocabulary(const cm_tokenizer *tokenizer) {
    return cm_check(tokenizer, &cm_tokenizer_class, __func__) ? NULL : tokenizer->tokens;
}

int64_t cm_token_id(const cm_tokenizer *tokenizer, const char *token) {
    if (cm_check(tokenizer, &cm_tokenizer_class, __func__) || !token) return -1;
    return cm_lexicon_find(&tokenizer->lexicon, token, strlen(token));
}

const char *cm_token_text(const cm_tokenizer *tokenizer, int64_t id) {
    if (cm_check(tokenizer, &cm_tokenizer_class, __func__)) return NULL;
    return cm_lexicon_token(&tokenizer->lexicon, id).chars;
}
