/* A vocabulary: tokens by id and by text. */
#ifndef CM_TEXT_TOKENIZER_LEXICON_H
#define CM_TEXT_TOKENIZER_LEXICON_H

#include "text/tokenizer/piece.h"

enum { CM_MOST_TOKENS = 1 << 24, CM_LONGEST_TOKEN = 4096 /* bytes */ };

/* A token, in the lexicon's `chars`. Several may have one id. */
typedef struct cm_lexeme {
    uint32_t start, length;
    int32_t id;
} cm_lexeme;

/* A zeroed one is empty. */
typedef struct cm_lexicon {
    CM_VECTOR(char) chars; /* each token ends in NUL */
    CM_VECTOR(cm_lexeme) entries;
    CM_VECTOR(uint32_t) by_id; /* an entry's index plus one, or 0 */
    uint32_t *slots;           /* likewise, under 7 bits of the hash */
    size_t slot_count, indexed;
    size_t longest;
    uint64_t seed; /* differs from run to run, so that no file can aim at the hash */
} cm_lexicon;

/* Look-ups by text see a token once cm_lexicon_index has run. The later of two equal ones wins. */
cm_status cm_lexicon_add(cm_lexicon *lexicon, const char *chars, size_t length, int64_t id);
cm_status cm_lexicon_index(cm_lexicon *lexicon);
void cm_lexicon_free(cm_lexicon *lexicon);

/* FNV-1a, from the seed. Its steps can be undone, so hashing a text hashes all of its prefixes. */
static inline uint64_t cm_hash_more(uint64_t hash, char byte) {
    return (hash ^ (uint8_t)byte) * 0x100000001b3u;
}

static inline uint64_t cm_hash_less(uint64_t hash, char byte) {
    return (hash * 0xce965057aff6957bu) ^ (uint8_t)byte;
}

uint64_t cm_lexicon_hash(const cm_lexicon *lexicon, const char *chars, size_t length);

/* An id, or -1. */
int32_t cm_lexicon_find(const cm_lexicon *lexicon, const char *chars, size_t length);
int32_t cm_lexicon_find_hashed(const cm_lexicon *lexicon, const char *chars, size_t length,
                               uint64_t hash);

/* Its `chars` are NULL if no token has the id. */
static inline cm_piece cm_lexicon_token(const cm_lexicon *lexicon, int64_t id) {
    if ((uint64_t)id >= lexicon->by_id.count || !lexicon->by_id.items[id]) return (cm_piece){0};
    const cm_lexeme *entry = &lexicon->entries.items[lexicon->by_id.items[id] - 1];
    return (cm_piece){lexicon->chars.items + entry->start, entry->length};
}

#endif
