/* Byte-pair encoding. A word starts as a symbol for each character. Then the pair of neighbours
 * that comes first in the list of merges, the leftmost if there are several, becomes one symbol,
 * until no pair is listed.
 *
 * A long word is merged a window at a time, which keeps the time linear. That is exact, since
 * tokens are a word's encoding just when each two neighbours are the encoding of their own text. So
 * a window starts a few tokens back, and if it gives the first of those again, it fits what came
 * before. If not, it starts twice as far back. */
#include "base/map.h"
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

enum {
    WINDOW = 256 /* symbols */,
    OVERLAP = 2 /* tokens */,
    COMMON_CHARACTERS = 0x180,
    LONGEST_AFFIX = 32
};
enum { SYMBOLS, LINKS, QUEUE, TOKENS }; /* the scratch areas */

#define NONE UINT32_MAX

struct bpe {
    cm_token_model base;
    cm_map ranks;    /* of pairs */
    uint64_t spread; /* odd, and new in each run, so that no file can aim at the map's hash */
    int32_t *merged; /* by rank */
    cm_piece prefix, suffix; /* of each character but the first, and of the last */
    bool names_unknown, fuses_unknown, has_byte_fallback, ignores_merges;
    int32_t unknown; /* or -1 */
    int32_t byte_ids[256], common_ids[COMMON_CHARACTERS];
};

static uint64_t key_of(const struct bpe *model, int32_t left, int32_t right) {
    return (((uint64_t)left + 1) << 32 | (uint64_t)right) * model->spread;
}

/* ---- The first symbols ---- */

struct symbol {
    int32_t id;
    uint32_t length; /* in bytes, or for a merged token in symbols */
};

struct speller {
    cm_encoder *encoder;
    struct symbol *symbols;
    size_t count;
    struct symbol unknown; /* waiting, unless its length is 0 */
};

static bool add_symbol(struct speller *speller, struct symbol symbol) {
    speller->symbols =
        cm_model_scratch(speller->encoder, SYMBOLS, speller->count + 1, sizeof symbol);
    if (speller->symbols) speller->symbols[speller->count++] = symbol;
    return speller->symbols;
}

static bool end_unknown(struct speller *speller) {
    struct symbol unknown = speller->unknown;
    speller->unknown.length = 0;
    return !unknown.length || add_symbol(speller, unknown);
}

/* The character with the prefix and the suffix that are due. */
static cm_piece spell_character(const struct bpe *model, const cm_piece *word, size_t start,
                                size_t end, char room[]) {
    size_t prefix = start ? model->prefix.length : 0,
           suffix = end == word->length ? model->suffix.length : 0;
    if (!prefix && !suffix) return cm_piece_part(word, start, end);
    memcpy(room, model->prefix.chars, prefix);
    memcpy(room + prefix, word->chars + start, end - start);
    memcpy(room + prefix + end - start, model->suffix.chars, suffix);
    return (cm_piece){room, prefix + end - start + suffix};
}

/* With no unknown token named, a character that has no token is left out. */
static cm_status spell(const struct bpe *model, struct speller *speller, const cm_piece *word) {
    char room[2 * LONGEST_AFFIX + 4];
    bool has_memory = true;
    for (size_t start = 0, end = 0; has_memory && start < word->length; start = end) {
        int32_t character = cm_next_character(word->chars, &end);
        cm_piece text = spell_character(model, word, start, end, room);
        struct symbol symbol = {
            text.chars != room && character < COMMON_CHARACTERS
                ? model->common_ids[character]
                : cm_model_id(speller->encoder->tokenizer, text.chars, text.length),
            (uint32_t)(end - start)};
        if (symbol.id >= 0) {
            has_memory = end_unknown(speller) && add_symbol(speller, symbol);
        } else if (model->has_byte_fallback &&
                   cm_has_byte_tokens(model->byte_ids, text.chars, text.length)) {
            for (size_t i = 0; has_memory && i < text.length; i++)
                has_memory = add_symbol(
                    speller, (struct symbol){model->byte_ids[(uint8_t)text.chars[i]], 1});
        } else if (model->names_unknown) {
            if (model->unknown < 0) return cm_fail_unknown(word, start, end);
            has_memory = model->fuses_unknown || end_unknown(speller);
            speller->unknown =
                (struct symbol){model->unknown, speller->unknown.length + symbol.length};
        }
    }
    return has_memory && end_unknown(speller) ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Merging a window ---- */

struct link {
    int32_t id;
    uint32_t previous, next;
    uint32_t rank; /* of the merge with the next, or NONE */
};

/* A binary heap of ranks, each above a position. One that its link no longer has is stale. */
struct queue {
    uint64_t *items;
    size_t count;
};

static void enqueue(struct queue *queue, uint64_t item) {
    size_t at = queue->count++;
    for (; at && queue->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = item;
}

static uint64_t dequeue(struct queue *queue) {
    uint64_t *items = queue->items, least = *items, last = items[--queue->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child += child + 1 < queue->count && items[child + 1] < items[child];
        if (items[child] >= last) break;
        items[at] = items[child];
    }
    items[at] = last;
    return least;
}

static void rank_pair(const struct bpe *model, struct link links[], uint32_t count, uint32_t at,
                      struct queue *queue) {
    struct link *link = &links[at];
    link->rank = link->next == count
                     ? NONE
                     : (uint32_t)cm_map_get_index(&model->ranks,
                                                  key_of(model, link->id, links[link->next].id));
    if (link->rank != NONE) enqueue(queue, (uint64_t)link->rank << 32 | at);
}

/* The tokens are a chain from the first link. NULL on failure. */
static const struct link *merge_window(const struct bpe *model, cm_encoder *encoder,
                                       const struct symbol symbols[], uint32_t count) {
    struct link *links = cm_model_scratch(encoder, LINKS, count, sizeof *links);
    /* A merge takes one item, and adds two at most. */
    struct queue queue = {links ? cm_model_scratch(encoder, QUEUE, count, 2 * sizeof(uint64_t))
                                : NULL};
    if (!queue.items) return NULL;
    for (uint32_t i = 0; i < count; i++)
        links[i] = (struct link){symbols[i].id, i ? i - 1 : NONE, i + 1, NONE};
    for (uint32_t i = 0; i < count; i++) rank_pair(model, links, count, i, &queue);
    while (queue.count) {
        uint64_t item = dequeue(&queue);
        uint32_t at = (uint32_t)item;
        struct link *link = &links[at];
        if (link->rank != item >> 32) continue;
        link->id = model->merged[link->rank];
        links[link->next].rank = NONE;
        link->next = links[link->next].next;
        if (link->next < count) links[link->next].previous = at;
        if (link->previous != NONE) rank_pair(model, links, count, link->previous, &queue);
        rank_pair(model, links, count, at, &queue);
    }
    return links;
}

/* ---- Merging a word ---- */

/* NULL on failure. */
static const struct symbol *merge(const struct bpe *model, const struct speller *speller,
                                  size_t *token_count) {
    struct symbol *tokens = NULL;
    size_t count = 0;
    for (size_t done = 0, overlap = OVERLAP; done < speller->count;) {
        size_t kept = count - CM_MIN(overlap, count), start = done;
        for (size_t i = kept; i < count; i++) start -= tokens[i].length;
        size_t ahead = CM_MAX((size_t)WINDOW, done - start);
        uint32_t width = (uint32_t)(CM_MIN(done + ahead, speller->count) - start);
        const struct link *links =
            merge_window(model, speller->encoder, speller->symbols + start, width);
        if (!links) return NULL;
        if (kept && links->next != tokens[kept].length) {
            overlap *= 2;
            continue;
        }
        if (!(tokens = cm_model_scratch(speller->encoder, TOKENS, kept + width, sizeof *tokens)))
            return NULL;
        count = kept;
        for (uint32_t at = 0; at < width; at = links[at].next)
            tokens[count++] = (struct symbol){links[at].id, links[at].next - at};
        done = start + width;
        overlap = OVERLAP;
    }
    *token_count = count;
    return tokens;
}

static cm_status split(const cm_token_model *base, cm_encoder *encoder, const cm_piece *word) {
    const struct bpe *model = (const struct bpe *)base;
    int32_t whole =
        model->ignores_merges ? cm_model_id(encoder->tokenizer, word->chars, word->length) : -1;
    if (whole >= 0) return cm_emit_token(encoder, whole, word, 0, word->length);

    struct speller speller = {encoder};
    CM_TRY(spell(model, &speller, word));
    if (!speller.count) return CM_OK;
    size_t count = 0, end = 0;
    const struct symbol *tokens = merge(model, &speller, &count), *symbol = speller.symbols;
    if (!tokens) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        /* An affix that falls back to bytes makes the symbols longer than the word. */
        size_t start = CM_MIN(end, word->length - 1);
        for (uint32_t left = tokens[i].length; left; left--) end += symbol++->length;
        CM_TRY(cm_emit_token(encoder, tokens[i].id, word, start, CM_MIN(end, word->length)));
    }
    return CM_OK;
}

/* ---- Reading ---- */

static cm_status find_merge_part(const cm_tokenizer *tokenizer, size_t rank, const char *chars,
                                 size_t length, int32_t *id) {
    if ((*id = cm_model_id(tokenizer, chars, length)) >= 0) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "merge %zu needs the token '%.*s', which the vocabulary lacks",
                    rank + 1, (int)cm_valid_prefix(chars, CM_MIN(length, (size_t)100)), chars);
}

static cm_status read_merges(struct bpe *model, const cm_tokenizer *tokenizer) {
    const cm_model_lists *lists = tokenizer->lists;
    size_t count = lists->ends.count / 2, start = 0;
    if (!(model->merged = cm_allocate(count, sizeof *model->merged))) return CM_ERROR_MEMORY;
    for (size_t rank = 0; rank < count; rank++) {
        size_t middle = lists->ends.items[2 * rank], end = lists->ends.items[2 * rank + 1];
        const char *chars = lists->halves.items;
        int32_t left, right;
        CM_TRY(find_merge_part(tokenizer, rank, chars + start, middle - start, &left));
        CM_TRY(find_merge_part(tokenizer, rank, chars + middle, end - middle, &right));
        char joined[2 * CM_LONGEST_TOKEN];
        size_t rest = CM_MIN(middle + model->prefix.length, end);
        memcpy(joined, chars + start, middle - start);
        memcpy(joined + (middle - start), chars + rest, end - rest);
        CM_TRY(find_merge_part(tokenizer, rank, joined, middle - start + end - rest,
                               &model->merged[rank]));
        if (!cm_map_put_index(&model->ranks, key_of(model, left, right), rank))
            return CM_ERROR_MEMORY;
        start = end;
    }
    return CM_OK;
}

static cm_piece read_affix(const json_t *settings, const char *name) {
    cm_piece affix = cm_text_setting(settings, name, "");
    if (affix.length > LONGEST_AFFIX)
        cm_reject(CM_ERROR_UNSUPPORTED, "'%s' is longer than %d bytes", name, LONGEST_AFFIX);
    return affix;
}

static void destroy_bpe(void *object) {
    struct bpe *model = object;
    cm_map_free(&model->ranks);
    free(model->merged);
}

void cm_read_bpe(cm_tokenizer *tokenizer, const json_t *settings) {
    static const cm_class class = {"model", destroy_bpe};
    struct bpe *model = cm_token_model_new(tokenizer, &class, sizeof *model, split);
    if (!model) return;
    if (json_number_value(cm_find_setting(settings, "dropout")) != 0)
        cm_reject(CM_ERROR_UNSUPPORTED, "'dropout' is not supported");
    model->spread = tokenizer->lexicon.seed | 1;
    model->prefix = read_affix(settings, "continuing_subword_prefix");
    model->suffix = read_affix(settings, "end_of_word_suffix");
    cm_piece unknown = cm_text_setting(settings, "unk_token", "");
    model->names_unknown = cm_find_setting(settings, "unk_token");
    model->unknown = cm_model_id(tokenizer, unknown.chars, unknown.length);
    model->fuses_unknown = cm_flag_setting(settings, "fuse_unk", false);
    model->has_byte_fallback = cm_flag_setting(settings, "byte_fallback", false);
    model->ignores_merges = cm_flag_setting(settings, "ignore_merges", false);
    cm_find_byte_tokens(tokenizer, model->byte_ids);
    for (int32_t character = 0; character < COMMON_CHARACTERS; character++) {
        char bytes[4];
        model->common_ids[character] =
            cm_model_id(tokenizer, bytes, cm_write_character(character, bytes));
    }
    if (!cm_scope_status()) read_merges(model, tokenizer);
}
