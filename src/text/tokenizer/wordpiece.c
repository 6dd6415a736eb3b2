/* WordPiece takes the longest token that fits, again and again. WordLevel knows whole words alone.
 * In both, a word that cannot be spelled is one unknown token. */
#include "text/tokenizer/tokenizer.h"

struct wordpiece {
    cm_token_model base;
    int32_t unknown; /* or -1 */
    size_t most_characters;
    cm_piece prefix; /* of each token but a word's first */
};

static cm_status emit_unknown(const struct wordpiece *model, cm_encoder *encoder,
                              const cm_piece *word) {
    if (model->unknown < 0) return cm_fail_unknown(word, 0, word->length);
    return cm_emit_token(encoder, model->unknown, word, 0, word->length);
}

static bool is_too_long(const struct wordpiece *model, const cm_piece *word) {
    size_t count = 0;
    for (size_t i = 0; word->length > model->most_characters && i < word->length; i++)
        count += !cm_continues_character(word->chars[i]);
    return count > model->most_characters;
}

/* The longest token at `start`, or -1. */
static int32_t find_longest(const struct wordpiece *model, const cm_tokenizer *tokenizer,
                            const cm_piece *word, size_t start, size_t *end) {
    const cm_lexicon *lexicon = &tokenizer->lexicon;
    size_t prefix = start ? model->prefix.length : 0;
    if (prefix >= lexicon->longest) return -1;
    char key[CM_LONGEST_TOKEN];
    size_t length = CM_MIN(prefix + word->length - start, lexicon->longest);
    memcpy(key, model->prefix.chars, prefix);
    memcpy(key + prefix, word->chars + start, length - prefix);
    for (uint64_t hash = cm_lexicon_hash(lexicon, key, length); length > prefix;
         hash = cm_hash_less(hash, key[--length])) {
        int32_t id = cm_lexicon_find_hashed(lexicon, key, length, hash);
        *end = start + length - prefix;
        if (id >= 0 && id < tokenizer->model_size) return id;
    }
    return -1;
}

static cm_status split_pieces(const cm_token_model *base, cm_encoder *encoder,
                              const cm_piece *word) {
    const struct wordpiece *model = (const struct wordpiece *)base;
    if (is_too_long(model, word)) return emit_unknown(model, encoder, word);
    size_t before = encoder->tokens.count;
    for (size_t start = 0, end = 0; start < word->length; start = end) {
        int32_t id = find_longest(model, encoder->tokenizer, word, start, &end);
        if (id < 0) {
            encoder->tokens.count = before;
            return emit_unknown(model, encoder, word);
        }
        CM_TRY(cm_emit_token(encoder, id, word, start, end));
    }
    return CM_OK;
}

static cm_status split_whole(const cm_token_model *base, cm_encoder *encoder,
                             const cm_piece *word) {
    int32_t id = cm_model_id(encoder->tokenizer, word->chars, word->length);
    return id < 0 ? emit_unknown((const struct wordpiece *)base, encoder, word)
                  : cm_emit_token(encoder, id, word, 0, word->length);
}

void cm_read_wordpiece(cm_tokenizer *tokenizer, const json_t *settings) {
    static const cm_class class = {"model", NULL};
    struct wordpiece *model = cm_token_model_new(tokenizer, &class, sizeof *model, split_pieces);
    if (!model) return;
    cm_piece unknown = cm_text_setting(settings, "unk_token", "[UNK]");
    model->unknown = cm_model_id(tokenizer, unknown.chars, unknown.length);
    model->most_characters = (size_t)cm_count_setting(settings, "max_input_chars_per_word", 100);
    model->prefix = cm_text_setting(settings, "continuing_subword_prefix", "##");
}

void cm_read_word_level(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_read_wordpiece(tokenizer, settings);
    if (tokenizer->model) tokenizer->model->split = split_whole;
}
