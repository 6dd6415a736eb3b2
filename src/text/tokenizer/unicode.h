/* UTF-8, and the classes of characters that tokenizers go by. */
#ifndef CM_TEXT_TOKENIZER_UNICODE_H
#define CM_TEXT_TOKENIZER_UNICODE_H

#include <cameo/base.h>

/* ---- Of bytes that may be anything ---- */

/* How many bytes at the start are UTF-8. */
size_t cm_valid_prefix(const char *bytes, size_t length);
/* Where those end: how many bytes, at least one, are a character that was left unfinished. */
size_t cm_broken_length(const char *bytes, size_t length);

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

/* Returns the length. */
size_t cm_write_character(int32_t character, char bytes[4]);

/* ---- Classes ---- */

typedef bool cm_character_test(int32_t character);

cm_character_test cm_is_space, cm_is_letter, cm_is_number;
cm_character_test cm_is_word_character; /* \w, as Unicode defines it */

/* Vocabularies are made with the `tokenizers` library, which takes these three from Unicode 8, */
cm_character_test cm_is_control, cm_is_punctuation, cm_is_nonspacing_mark;
/* and marks and the normal forms from Unicode 9. */
cm_character_test cm_is_mark, cm_is_after_unicode_9;

/* The byte-level alphabet, which has a visible character for each byte; -1 for any other. */
int32_t cm_character_of_byte(uint8_t byte);
int cm_byte_of_character(int32_t character);

#endif
