#include "base/text.h"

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
