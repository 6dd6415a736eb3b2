/* Short text for messages, returned by value: `cm_type_text(&type).chars`. It is cut to fit. */
#ifndef CM_BASE_TEXT_H
#define CM_BASE_TEXT_H

#include <cameo/base.h>

typedef struct cm_text {
    size_t length;
    char chars[400];
} cm_text;

void cm_append(cm_text *text, const char *format, ...) CM_PRINTF_(2, 3);

/* ---- Names from strangers. In their printable form, which is one line of UTF-8, control
 * characters, marks that reorder text, and bytes that are not UTF-8 are written \xNN. ---- */

/* As snprintf does, it writes what fits, with a NUL, and returns the whole's length. It never
 * writes part of a character. */
size_t cm_make_printable(char *buffer, size_t capacity, const char *name);
cm_text cm_printable_text(const char *name);

/* Compares as strncasecmp does in the C locale. In a Turkish one, 'I' is not the capital of 'i'. */
int cm_compare_caseless(const char *a, const char *b, size_t most);

#endif
