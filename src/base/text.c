#include "base/text.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void cm_append(cm_text *text, const char *format, ...) {
    char *end = text->chars + text->length;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(end, sizeof text->chars - text->length, format, arguments);
    va_end(arguments);
    text->length += strlen(end);
}

static bool is_shown(int32_t code) {
    static const int32_t hidden[][2] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                        {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069},
                                        {0xfffe, 0xffff}};
    for (size_t i = 0; i < sizeof hidden / sizeof *hidden && code >= hidden[i][0]; i++)
        if (code <= hidden[i][1]) return false;
    return true;
}

size_t cm_make_printable(char *buffer, size_t capacity, const char *name) {
    size_t length = 0, written = 0;
    while (*name) {
        size_t size = 0;
        const char *piece = name;
        char escape[sizeof "\\xNN"];
        if (cm_valid_prefix(name, strnlen(name, cm_character_length(*name))) &&
            is_shown(cm_next_character(name, &size))) {
            name += size;
        } else {
            size = (size_t)snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)*name++);
            piece = escape;
        }
        length += size;
        if (length >= capacity) continue;
        memcpy(buffer + written, piece, size);
        written = length;
    }
    if (capacity) buffer[written] = '\0';
    return length;
}

cm_text cm_printable_text(const char *name) {
    cm_text text;
    cm_make_printable(text.chars, sizeof text.chars, name);
    text.length = strlen(text.chars);
    return text;
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : (unsigned char)letter;
}

int cm_compare_caseless(const char *a, const char *b, size_t most) {
    for (; most && *a && lower(*a) == lower(*b); most--) a++, b++;
    return most ? lower(*a) - lower(*b) : 0;
}
