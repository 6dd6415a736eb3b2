#include "text/tokenizer/lexicon.h"

#include "base/map.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_UNUSED_IDS = 1 << 20, INDEX_BITS = 25, INDEX_MASK = (1 << INDEX_BITS) - 1 };

cm_status cm_lexicon_add(cm_lexicon *lexicon, const char *chars, size_t length, int64_t id) {
    if (length > CM_LONGEST_TOKEN)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "token %" PRId64 " has %zu bytes, and the limit is %d", id, length,
                        CM_LONGEST_TOKEN);
    size_t start = lexicon->chars.count;
    if (id >= CM_MOST_TOKENS || lexicon->entries.count == CM_MOST_TOKENS || start > INT32_MAX)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the vocabulary passes the limit of %d ids or 2 GiB",
                        CM_MOST_TOKENS);
    if (!cm_make_room(&lexicon->chars, start + length + 1) ||
        !cm_push(&lexicon->entries, (cm_lexeme){(uint32_t)start, (uint32_t)length, (int32_t)id}))
        return CM_ERROR_MEMORY;
    memcpy(lexicon->chars.items + start, chars, length);
    lexicon->chars.items[start + length] = '\0';
    lexicon->chars.count += length + 1;
    lexicon->longest = CM_MAX(lexicon->longest, length);
    return CM_OK;
}

void cm_lexicon_free(cm_lexicon *lexicon) {
    free(lexicon->chars.items);
    free(lexicon->entries.items);
    free(lexicon->by_id.items);
    free(lexicon->slots);
}

uint64_t cm_lexicon_hash(const cm_lexicon *lexicon, const char *chars, size_t length) {
    uint64_t hash = lexicon->seed;
    for (size_t i = 0; i < length; i++) hash = cm_hash_more(hash, chars[i]);
    return hash;
}

/* The token's slot, or the empty one where it would go. The table is at most half full. */
static inline uint32_t *probe(const cm_lexicon *lexicon, const char *chars, size_t length,
                              uint64_t hash, uint32_t *tag) {
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    *tag = (uint32_t)(hash >> 32) & ~(uint32_t)INDEX_MASK;
    for (size_t at = (size_t)(hash >> 31);; at++) {
        uint32_t *slot = &lexicon->slots[at & (lexicon->slot_count - 1)];
        if (!*slot) return slot;
        if ((*slot ^ *tag) >> INDEX_BITS) continue;
        const cm_lexeme *entry = &lexicon->entries.items[(*slot & INDEX_MASK) - 1];
        if (entry->length == length && !memcmp(lexicon->chars.items + entry->start, chars, length))
            return slot;
    }
}

int32_t cm_lexicon_find_hashed(const cm_lexicon *lexicon, const char *chars, size_t length,
                               uint64_t hash) {
    uint32_t tag, slot = *probe(lexicon, chars, length, hash, &tag);
    return slot ? lexicon->entries.items[(slot & INDEX_MASK) - 1].id : -1;
}

int32_t cm_lexicon_find(const cm_lexicon *lexicon, const char *chars, size_t length) {
    if (length > lexicon->longest) return -1;
    return cm_lexicon_find_hashed(lexicon, chars, length, cm_lexicon_hash(lexicon, chars, length));
}

static cm_status index_ids(cm_lexicon *lexicon) {
    size_t old = lexicon->by_id.count, size = old;
    for (size_t i = lexicon->indexed; i < lexicon->entries.count; i++)
        size = CM_MAX(size, (size_t)lexicon->entries.items[i].id + 1);
    if (size > lexicon->entries.count + MOST_UNUSED_IDS)
        return cm_raise(CM_ERROR_UNSUPPORTED, "an id is %zu, in a vocabulary of only %zu tokens",
                        size - 1, lexicon->entries.count);
    if (!cm_make_room(&lexicon->by_id, size)) return CM_ERROR_MEMORY;
    for (size_t id = old; id < size; id++) lexicon->by_id.items[id] = 0;
    lexicon->by_id.count = size;
    for (size_t i = lexicon->indexed; i < lexicon->entries.count; i++)
        lexicon->by_id.items[lexicon->entries.items[i].id] = (uint32_t)i + 1;
    return CM_OK;
}

cm_status cm_lexicon_index(cm_lexicon *lexicon) {
    CM_TRY(index_ids(lexicon));
    if (!lexicon->seed) lexicon->seed = cm_hash((uintptr_t)lexicon, (uint64_t)(cm_seconds() * 1e9));
    if (2 * lexicon->entries.count >= lexicon->slot_count) {
        size_t count = 64;
        while (count <= 2 * lexicon->entries.count) count *= 2;
        free(lexicon->slots);
        if (!(lexicon->slots = cm_allocate(count, sizeof *lexicon->slots))) return CM_ERROR_MEMORY;
        lexicon->slot_count = count;
        lexicon->indexed = 0;
    }
    while (lexicon->indexed < lexicon->entries.count) {
        const cm_lexeme *entry = &lexicon->entries.items[lexicon->indexed++];
        const char *chars = lexicon->chars.items + entry->start;
        uint64_t hash = cm_lexicon_hash(lexicon, chars, entry->length);
        uint32_t tag, *slot = probe(lexicon, chars, entry->length, hash, &tag);
        *slot = tag | (uint32_t)lexicon->indexed;
    }
    return CM_OK;
}
