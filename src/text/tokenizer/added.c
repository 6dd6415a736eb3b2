/* Added tokens, which are found in the text before the model sees it. */
#include "text/tokenizer/tokenizer.h"

static cm_status add_spelling(cm_tokenizer *tokenizer, cm_piece content, bool is_normalized) {
    cm_encoder encoder = {tokenizer};
    cm_added_set *set = is_normalized ? &tokenizer->as_normalized : &tokenizer->as_given;
    cm_status status = is_normalized ? cm_normalize_piece(&encoder, &content) : CM_OK;
    if (!status)
        status = cm_lexicon_add(&set->spellings, content.chars, content.length,
                                (int64_t)tokenizer->added.count);
    cm_encoder_free(&encoder);
    return status;
}

cm_status cm_add_token(cm_tokenizer *tokenizer, cm_piece content, cm_added_token token) {
    if (!content.length) return CM_OK;
    cm_lexicon *lexicon = &tokenizer->lexicon;
    if ((token.id = cm_lexicon_find(lexicon, content.chars, content.length)) < 0) {
        token.id = (int32_t)lexicon->by_id.count;
        CM_TRY(cm_lexicon_add(lexicon, content.chars, content.length, token.id));
        CM_TRY(cm_lexicon_index(lexicon));
    }
    CM_TRY(add_spelling(tokenizer, content, token.is_normalized));
    return cm_push(&tokenizer->added, token) ? CM_OK : CM_ERROR_MEMORY;
}

/* The longest at the leftmost place where any starts. Returns its index, or -1. */
static int32_t find_longest(const cm_trie *trie, cm_text_search *search) {
    const cm_piece *piece = search->piece;
    int32_t found = -1;
    for (size_t start = search->end; found < 0 && start < piece->length; start++) {
        uint32_t node = 0;
        for (size_t at = start;
             at < piece->length && (node = cm_trie_child(trie, node, piece->chars[at]));) {
            at++;
            if (trie->nodes.items[node].id < 0) continue;
            found = trie->nodes.items[node].id;
            search->start = start;
            search->end = at;
        }
    }
    return found;
}

static bool is_inside_word(const cm_piece *piece, size_t start, size_t end) {
    return (start && cm_is_word_character(cm_previous_character(piece->chars, &start))) ||
           (end < piece->length && cm_is_word_character(cm_next_character(piece->chars, &end)));
}

const cm_added_token *cm_next_added(const cm_encoder *encoder, const cm_added_set *set,
                                    cm_text_search *search, size_t *taken) {
    const cm_piece *piece = search->piece;
    for (int32_t index;
         set->spellings.entries.count && (index = find_longest(&set->trie, search)) >= 0;) {
        const cm_added_token *token = &encoder->tokenizer->added.items[index];
        if (token->is_special && encoder->as_plain_text) continue;
        if (token->is_single_word && is_inside_word(piece, search->start, search->end)) continue;
        size_t start = search->start, end = search->end;
        if (token->strips_left) {
            for (size_t at = start;
                 at > *taken && cm_is_space(cm_previous_character(piece->chars, &at));)
                start = at;
            start = CM_MAX(start, *taken);
        }
        if (token->strips_right) {
            end = CM_MAX(end, *taken);
            for (size_t at = end;
                 at < piece->length && cm_is_space(cm_next_character(piece->chars, &at));)
                end = at;
        }
        if (start >= end) continue;
        search->start = start;
        *taken = end;
        return token;
    }
    return NULL;
}
