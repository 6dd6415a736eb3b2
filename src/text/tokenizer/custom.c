/* A user's own tokenizer: its callback is the model, and there are no other steps. */
#include "base/options.h"
#include "text/tokenizer/tokenizer.h"

#include <inttypes.h>

struct custom {
    cm_token_model base;
    cm_encode_callback *encode;
    void (*release)(void *context);
};

struct cm_token_list {
    cm_encoder *encoder;
    const cm_piece *text;
};

cm_status cm_token_list_add(cm_token_list *tokens, int64_t id, size_t start, size_t end) {
    if (!tokens) return cm_raise(CM_ERROR_ARGUMENT, "%s: the list is NULL", __func__);
    const cm_piece *text = tokens->text;
    int64_t size = cm_vocabulary_size(tokens->encoder->tokenizer);
    if (id < 0 || id >= size)
        return cm_raise(CM_ERROR_RANGE,
                        "%s: the id %" PRId64 " is outside a vocabulary of %" PRId64, __func__, id,
                        size);
    if (start > end || end > text->length)
        return cm_raise(CM_ERROR_RANGE, "%s: bytes %zu to %zu are no part of a text of %zu",
                        __func__, start, end, text->length);
    if (start < end) return cm_emit_token(tokens->encoder, (int32_t)id, text, start, end);
    uint32_t at =
        start < text->length ? cm_origin_at(text, start).start : (uint32_t)(text->offset + start);
    return cm_push(&tokens->encoder->tokens, (cm_found_token){(int32_t)id, {at, at}})
               ? CM_OK
               : CM_ERROR_MEMORY;
}

/* The callback gets a copy, so that its text ends in NUL. */
static cm_status split(const cm_token_model *base, cm_encoder *encoder, const cm_piece *text) {
    char *copy = cm_model_scratch(encoder, 0, text->length + 1, 1);
    if (!copy) return CM_ERROR_MEMORY;
    memcpy(copy, text->chars, text->length);
    copy[text->length] = '\0';
    cm_scope scope = cm_scope_begin();
    cm_status status =
        ((const struct custom *)base)
            ->encode(base->context, copy, text->length, &(cm_token_list){encoder, text});
    if (status) cm_reject(status, "the tokenizer's encode callback failed");
    return cm_scope_leave(scope);
}

static void destroy_custom(void *object) {
    const struct custom *model = object;
    if (model->release) model->release(model->base.context);
}

static cm_status check_token(const char *token, const char *list, size_t index) {
    if (cm_valid_prefix(token, strlen(token)) == strlen(token)) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s[%zu] is not valid UTF-8", list, index);
}

static cm_status read_template(cm_tokenizer *tokenizer, const char *text, bool is_pair) {
    if (!text) return CM_OK;
    cm_parse_template(tokenizer, text, &tokenizer->templates[is_pair]);
    if (!cm_template_fits(&tokenizer->templates[is_pair], is_pair))
        cm_reject(CM_ERROR_ARGUMENT, "the template '%s' must have $A once, and $B %s", text,
                  is_pair ? "once" : "never");
    return cm_scope_status();
}

static cm_status build(cm_tokenizer *tokenizer, const char *const vocabulary[],
                       const cm_tokenizer_options *options) {
    for (size_t id = 0; vocabulary[id]; id++) {
        CM_TRY(check_token(vocabulary[id], "vocabulary", id));
        CM_TRY(cm_lexicon_add(&tokenizer->lexicon, vocabulary[id], strlen(vocabulary[id]),
                              (int64_t)id));
    }
    CM_TRY(cm_lexicon_index(&tokenizer->lexicon));
    for (const char *const *token = options->special_tokens; token && *token; token++) {
        if (cm_token_id(tokenizer, *token) < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "the vocabulary lacks the special token '%s'",
                            *token);
        CM_TRY(cm_add_token(tokenizer, (cm_piece){*token, strlen(*token)},
                            (cm_added_token){.is_special = true}));
    }
    CM_TRY(read_template(tokenizer, options->single, false));
    CM_TRY(read_template(tokenizer, options->pair, true));
    if (options->pad_token &&
        (tokenizer->pad_id = (int32_t)cm_token_id(tokenizer, options->pad_token)) < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "the vocabulary lacks the pad_token '%s'",
                        options->pad_token);
    return cm_tokenizer_finish(tokenizer);
}

cm_tokenizer *cm_tokenizer_new_with(const char *const vocabulary[], cm_encode_callback *encode,
                                    const cm_tokenizer_options *options) {
    static const cm_class class = {"model", destroy_custom};
    CM_READ_OPTIONS(cm_tokenizer_options, read, options, cm_failure());
    cm_scope scope = cm_scope_begin();
    cm_tokenizer *tokenizer = cm_tokenizer_start();
    struct custom *model =
        tokenizer ? cm_token_model_new(tokenizer, &class, sizeof *model, split) : NULL;
    if (!model) {
        if (read.release) read.release(read.context);
        return cm_scope_return(scope, NULL);
    }
    model->base.decode = read.decode;
    model->base.context = read.context;
    model->encode = encode;
    model->release = read.release;
    if (!vocabulary || !encode)
        cm_fail(CM_ERROR_ARGUMENT, "cm_tokenizer_new: the vocabulary or the callback is NULL");
    else if (build(tokenizer, vocabulary, &read))
        cm_explain("cm_tokenizer_new");
    return cm_scope_return(scope, tokenizer);
}
