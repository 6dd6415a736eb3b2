#include "base/utf8.h"

#include "base/memory.h"

#include <string.h>

/* How many bytes begin a character, and whether they finish it. The second byte's range rules out
 * overlong forms, surrogates, and what is past U+10FFFF. */
static size_t measure(const char *bytes, size_t length, bool *is_whole) {
    uint8_t first = (uint8_t)*bytes;
    size_t wanted = cm_character_length(*bytes), count = 1;
    int low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    int high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    for (; first >= 0xc2 && first <= 0xf4 && count < CM_MIN(wanted, length); count++) {
        if ((uint8_t)bytes[count] < low || (uint8_t)bytes[count] > high) break;
        low = 0x80;
        high = 0xbf;
    }
    *is_whole = count == wanted;
    return count;
}

size_t cm_valid_prefix(const char *bytes, size_t length) {
    size_t at = 0;
    while (at < length) {
        bool is_whole = (uint8_t)bytes[at] < 0x80;
        size_t count = is_whole ? 1 : measure(bytes + at, length - at, &is_whole);
        if (!is_whole) break;
        at += count;
    }
    return at;
}

size_t cm_broken_length(const char *bytes, size_t length) {
    bool is_whole;
    return measure(bytes, length, &is_whole);
}

bool cm_is_utf8(const char *text) {
    return !text[cm_valid_prefix(text, strlen(text))];
}

size_t cm_write_character(int32_t character, char bytes[4]) {
    static const uint8_t marks[] = {[1] = 0, [2] = 0xc0, [3] = 0xe0, [4] = 0xf0};
    size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = length; --i; character >>= 6) bytes[i] = (char)(0x80 | (character & 0x3f));
    *bytes = (char)(marks[length] | character);
    return length;
}
