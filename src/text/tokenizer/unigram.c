/* Unigram: of all the ways to spell a word, the one whose tokens have the highest sum of scores. */
#include "text/tokenizer/tokenizer.h"

#include <math.h>
#include <stdlib.h>

/* How much less likely an unknown character is than the rarest token, as a logarithm. */
#define UNKNOWN_PENALTY 10.0

struct unigram {
    cm_token_model base;
    cm_trie trie;
    double *scores, unknown_score;
    int32_t unknown; /* or -1 */
    bool has_byte_fallback;
    int32_t byte_ids[256];
};

/* The best way to spell the word up to some byte, by its last token. */
struct path {
    double score;
    uint32_t length; /* 0 while there is no way */
    int32_t id;
};

static void offer(struct path paths[], size_t start, size_t end, int32_t id, double score) {
    score += paths[start].score;
    if (!paths[end].length || score > paths[end].score)
        paths[end] = (struct path){score, (uint32_t)(end - start), id};
}

static void find_paths(const struct unigram *model, const cm_piece *word, struct path paths[]) {
    for (size_t start = 0, next; start < word->length; start = next) {
        next = start + cm_character_length(word->chars[start]);
        bool is_known = false;
        uint32_t node = 0;
        for (size_t end = start;
             end < word->length && (node = cm_trie_child(&model->trie, node, word->chars[end]));) {
            int32_t id = model->trie.nodes.items[node].id;
            end++;
            if (id < 0) continue;
            offer(paths, start, end, id, model->scores[id]);
            is_known |= end == next;
        }
        if (!is_known) offer(paths, start, next, model->unknown, model->unknown_score);
    }
}

/* Moves each token of the best path from its end to its start, and makes one of unknown
 * neighbours. */
static void reverse_path(const struct unigram *model, struct path paths[], size_t end) {
    for (struct path token = paths[end]; end;) {
        struct path before = paths[end -= token.length];
        while (end && token.id == model->unknown && before.id == model->unknown) {
            token.length += before.length;
            before = paths[end -= before.length];
        }
        paths[end] = token;
        token = before;
    }
}

static cm_status emit_unknown(const struct unigram *model, cm_encoder *encoder,
                              const cm_piece *word, size_t start, size_t end) {
    int32_t id = cm_model_id(encoder->tokenizer, word->chars + start, end - start);
    if (id < 0 && model->has_byte_fallback &&
        cm_has_byte_tokens(model->byte_ids, word->chars + start, end - start)) {
        for (size_t i = start; i < end; i++)
            CM_TRY(
                cm_emit_token(encoder, model->byte_ids[(uint8_t)word->chars[i]], word, start, end));
        return CM_OK;
    }
    if (id < 0) id = model->unknown;
    return id < 0 ? cm_fail_unknown(word, start, end)
                  : cm_emit_token(encoder, id, word, start, end);
}

static cm_status split(const cm_token_model *base, cm_encoder *encoder, const cm_piece *word) {
    const struct unigram *model = (const struct unigram *)base;
    struct path *paths = cm_model_scratch(encoder, 0, word->length + 1, sizeof *paths);
    if (!paths) return CM_ERROR_MEMORY;
    memset(paths, 0, (word->length + 1) * sizeof *paths);
    find_paths(model, word, paths);
    reverse_path(model, paths, word->length);
    for (size_t start = 0, end; start < word->length; start = end) {
        end = start + paths[start].length;
        CM_TRY(paths[start].id == model->unknown
                   ? emit_unknown(model, encoder, word, start, end)
                   : cm_emit_token(encoder, paths[start].id, word, start, end));
    }
    return CM_OK;
}

static void destroy_unigram(void *object) {
    struct unigram *model = object;
    cm_trie_free(&model->trie);
    free(model->scores);
}

void cm_read_unigram(cm_tokenizer *tokenizer, const json_t *settings) {
    static const cm_class class = {"model", destroy_unigram};
    struct unigram *model = cm_token_model_new(tokenizer, &class, sizeof *model, split);
    if (!model) return;
    size_t count = tokenizer->lists->scores.count;
    if (count != tokenizer->lexicon.entries.count)
        cm_reject(CM_ERROR_FORMAT, "'vocab' must list each token with its score");
    model->unknown =
        cm_find_setting(settings, "unk_id") ? cm_count_setting(settings, "unk_id", -1) : -1;
    if (model->unknown >= tokenizer->model_size)
        cm_reject(CM_ERROR_FORMAT, "'unk_id' is past the vocabulary");
    model->has_byte_fallback = cm_flag_setting(settings, "byte_fallback", false);
    cm_find_byte_tokens(tokenizer, model->byte_ids);
    if (cm_scope_status() || !(model->scores = cm_allocate(count, sizeof *model->scores))) return;
    double lowest = INFINITY;
    for (size_t id = 0; id < count; id++) {
        model->scores[id] = tokenizer->lists->scores.items[id];
        lowest = CM_MIN(lowest, model->scores[id]);
    }
    model->unknown_score = lowest - UNKNOWN_PENALTY;
    cm_trie_build(&model->trie, &tokenizer->lexicon);
}
