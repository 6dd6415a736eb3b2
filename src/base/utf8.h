/* UTF-8. */
#ifndef CM_BASE_UTF8_H
#define CM_BASE_UTF8_H

#include <cameo/base.h>

/* ---- Of bytes that may be anything ---- */

/* How many bytes at the start are UTF-8. */
size_t cm_valid_prefix(const char *bytes, size_t length);
/* Where those end: how many bytes, at least one, are a character that was left unfinished. */
size_t cm_broken_length(const char *bytes, size_t length);

bool cm_is_utf8(const char *text);

/* ---- Of valid text ---- */

static inline bool cm_continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

static inline size_t cm_character_length(char first) {
    uint8_t byte = (uint8_t)first;
    return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/* The start of the character that holds the byte `at`. */
static inline size_t cm_character_start(const char *chars, size_t at) {
    while (cm_continues_character(chars[at])) at--;
    return at;
}

/* Both move `*at` over the character that they return. */
static inline int32_t cm_next_character(const char *chars, size_t *at) {
    int32_t character = (uint8_t)chars[(*at)++];
    if (character < 0x80) return character;
    size_t more = cm_character_length((char)character) - 1;
    for (character &= 0x3f >> more; more; more--)
        character = character << 6 | (chars[(*at)++] & 0x3f);
    return character;
}

static inline int32_t cm_previous_character(const char *chars, size_t *at) {
    size_t start = *at = cm_character_start(chars, *at - 1);
    return cm_next_character(chars, &start);
}

/* The character that two units of UTF-16 stand for. */
static inline int32_t cm_join_surrogates(int32_t high, int32_t low) {
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* Returns the length. */
size_t cm_write_character(int32_t character, char bytes[4]);

#endif
