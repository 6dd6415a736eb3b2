#include "text/tokenizer/unicode.h"

#include "base/memory.h"

#include <utf8proc.h>

/* ---- Where the tables of `tokenizers` differ from those of utf8proc, for Unicode 15 or 16 ---- */

struct range {
    int32_t first, last;
};

#define IS_IN(ranges, character) is_in(ranges, CM_COUNT(ranges), character)

static bool is_in(const struct range ranges[], size_t count, int32_t character) {
    if (character < ranges->first) return false;
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(character < ranges[middle].first ? &high : &low) = middle;
    }
    return character <= ranges[low].last;
}

/* The punctuation, format characters and nonspacing marks in these are all newer than Unicode 8. */
static const struct range after_8[] = {
    {0x61d, 0x61d},     {0x7fd, 0x7fd},     {0x890, 0x8e2},     {0x9fd, 0x9fe},
    {0xa76, 0xa76},     {0xafa, 0xaff},     {0xb55, 0xb55},     {0xc04, 0xc3c},
    {0xc77, 0xc77},     {0xc84, 0xc84},     {0xd00, 0xd00},     {0xd3b, 0xd3c},
    {0xd81, 0xd81},     {0xeba, 0xeba},     {0xece, 0xece},     {0x180f, 0x1886},
    {0x1abf, 0x1ace},   {0x1b4e, 0x1b4f},   {0x1b7d, 0x1b7f},   {0x1df6, 0x1dfb},
    {0x2e43, 0x2e5d},   {0xa82c, 0xa82c},   {0xa8c5, 0xa8c5},   {0xa8ff, 0xa8ff},
    {0xa9bd, 0xa9bd},   {0x10d24, 0x10f89}, {0x11070, 0x11074}, {0x110c2, 0x110cd},
    {0x111cf, 0x111cf}, {0x1123e, 0x11241}, {0x1133b, 0x1133b}, {0x113bb, 0x1145e},
    {0x11660, 0x1166c}, {0x116b9, 0x116b9}, {0x1182f, 0x11fff}, {0x12ff1, 0x1612f},
    {0x16d6d, 0x16f4f}, {0x16fe2, 0x16fe4}, {0x1cf00, 0x1cf46}, {0x1e000, 0x1e5ff},
    {0x1e944, 0x1e95f},
};

/* Likewise the marks in these, and whatever has a decomposition. */
static const struct range after_9[] = {
    {0x7fd, 0x7fd},     {0x897, 0x8d3},     {0x9fe, 0x9fe},     {0xafa, 0xaff},
    {0xb55, 0xb55},     {0xc04, 0xc3c},     {0xcf3, 0xd00},     {0xd3b, 0xd3c},
    {0xd81, 0xd81},     {0xeba, 0xeba},     {0xece, 0xece},     {0x1715, 0x1715},
    {0x180f, 0x180f},   {0x1abf, 0x1ace},   {0x1cf7, 0x1cf7},   {0x1df6, 0x1dfa},
    {0x32ff, 0x32ff},   {0xa7f2, 0xa7f4},   {0xa82c, 0xa82c},   {0xa8ff, 0xa8ff},
    {0xab69, 0xab69},   {0x105c9, 0x107ba}, {0x10d24, 0x10f85}, {0x11070, 0x11074},
    {0x110c2, 0x110c2}, {0x11145, 0x11146}, {0x111c9, 0x111c9}, {0x111ce, 0x111cf},
    {0x11241, 0x11241}, {0x1133b, 0x1133b}, {0x11383, 0x113e2}, {0x1145e, 0x1145e},
    {0x1182c, 0x11a99}, {0x11d31, 0x1612f}, {0x16d68, 0x16f4f}, {0x16f7f, 0x16f87},
    {0x16fe4, 0x16ff1}, {0x1ccd6, 0x1cf46}, {0x1e030, 0x1e5ef}, {0x1f16c, 0x1f16c},
    {0x1fbf0, 0x1fbf9},
};

/* What Unicode added after 15.0. */
static const struct range new_letters[] = {
    {0x1c89, 0x1c8a},   {0xa7cb, 0xa7cd},   {0xa7da, 0xa7dc},   {0x105c0, 0x105f3},
    {0x10d4a, 0x10d65}, {0x10d6f, 0x10d85}, {0x10ec2, 0x10ec4}, {0x11380, 0x11389},
    {0x1138b, 0x1138b}, {0x1138e, 0x1138e}, {0x11390, 0x113b5}, {0x113b7, 0x113b7},
    {0x113d1, 0x113d1}, {0x113d3, 0x113d3}, {0x11bc0, 0x11be0}, {0x13460, 0x143fa},
    {0x16100, 0x1611d}, {0x16d40, 0x16d6c}, {0x18cff, 0x18cff}, {0x1e5d0, 0x1e5ed},
    {0x1e5f0, 0x1e5f0}, {0x2ebf0, 0x2ee5d},
};
static const struct range new_numbers[] = {
    {0x10d40, 0x10d49}, {0x116d0, 0x116e3}, {0x11bf0, 0x11bf9}, {0x16130, 0x16139},
    {0x16d70, 0x16d79}, {0x1ccf0, 0x1ccf9}, {0x1e5f1, 0x1e5fa},
};

/* ---- Classes ---- */

#define IS_OF(character, first, last) \
    is_of(character, UTF8PROC_CATEGORY_##first, UTF8PROC_CATEGORY_##last)

static bool is_of(int32_t character, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= first && category <= last;
}

bool cm_is_space(int32_t character) {
    if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
    return character == 0x85 || IS_OF(character, ZS, ZP);
}

bool cm_is_letter(int32_t character) {
    if (character < 0x80) return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
    return IS_OF(character, LU, LO) || IS_IN(new_letters, character);
}

bool cm_is_number(int32_t character) {
    if (character < 0x80) return character >= '0' && character <= '9';
    return IS_OF(character, ND, NO) || IS_IN(new_numbers, character);
}

bool cm_is_word_character(int32_t character) {
    static const struct range joiners_and_enclosed_letters[] = {
        {0x200c, 0x200d},   {0x24b6, 0x24e9},   {0x1f130, 0x1f149},
        {0x1f150, 0x1f169}, {0x1f170, 0x1f189},
    };
    return cm_is_letter(character) || IS_OF(character, MN, NL) || IS_OF(character, PC, PC) ||
           IS_IN(joiners_and_enclosed_letters, character);
}

bool cm_is_control(int32_t character) {
    if (character < 0x80) return character < ' ' || character == 0x7f;
    return IS_OF(character, CC, CO) && !IS_IN(after_8, character);
}

/* Every symbol of ASCII counts too. The characters named here have since changed their class. */
bool cm_is_punctuation(int32_t character) {
    if (character < 0x80)
        return character > ' ' && character < 0x7f && !cm_is_letter(character) &&
               !cm_is_number(character);
    return character == 0x166d || character == 0x111c9 ||
           (IS_OF(character, PC, PO) && !IS_IN(after_8, character));
}

bool cm_is_nonspacing_mark(int32_t character) {
    return character == 0x1734 ||
           (character != 0x111c9 && IS_OF(character, MN, MN) && !IS_IN(after_8, character));
}

bool cm_is_mark(int32_t character) {
    return character == 0x1cf2 || character == 0x1cf3 ||
           (IS_OF(character, MN, ME) && !IS_IN(after_9, character));
}

bool cm_is_after_unicode_9(int32_t character) {
    return IS_IN(after_9, character);
}

/* ---- The bytes that Latin-1 does not show take the characters from U+0100 on, in order. ---- */

enum { FIRST_SPARE = 0x100, SPARE_FOR_DELETE = 0x121, SPARE_FOR_SOFT_HYPHEN = 0x143 };

int32_t cm_character_of_byte(uint8_t byte) {
    if (byte <= ' ') return FIRST_SPARE + byte;
    if (byte >= 0x7f && byte <= 0xa0) return SPARE_FOR_DELETE + (byte - 0x7f);
    return byte == 0xad ? SPARE_FOR_SOFT_HYPHEN : byte;
}

int cm_byte_of_character(int32_t character) {
    if (character < FIRST_SPARE)
        return cm_character_of_byte((uint8_t)character) == character ? character : -1;
    if (character < SPARE_FOR_DELETE) return character - FIRST_SPARE;
    if (character < SPARE_FOR_SOFT_HYPHEN) return character - SPARE_FOR_DELETE + 0x7f;
    return character == SPARE_FOR_SOFT_HYPHEN ? 0xad : -1;
}
