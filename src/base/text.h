/* Short text for messages, returned by value: `cm_type_text(&type).chars`. It is cut to fit. */
#ifndef CM_BASE_TEXT_H
#define CM_BASE_TEXT_H

#include <cameo/base.h>

typedef struct cm_text {
    size_t length;
    char chars[400];
} cm_text;

void cm_append(cm_text *text, const char *format, ...) CM_PRINTF_(2, 3);

#endif
