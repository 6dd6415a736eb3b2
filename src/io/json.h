/* JSON text to jansson's values and back, in any locale. The parser is not jansson's, which
 * overruns a buffer or aborts when memory runs out. Failures are raised, and give NULL. */
#ifndef CM_IO_JSON_H
#define CM_IO_JSON_H

#include "io/json_scanner.h"

#include <jansson.h>

/* Without these, a key's last value counts, and a number is an integer if it is written as one and
 * fits. A key never holds NUL. */
enum {
    CM_JSON_UNIQUE_KEYS = 1,
    CM_JSON_NO_NUL = 2,
    CM_JSON_ONLY_REALS = 4,
    CM_JSON_FROM_PYTHON = 8, /* which writes NaN, Infinity and -Infinity: they are read as null */
};

/* These last as long as the current scope. `style` is jansson's flags. */
json_t *cm_json_parse(const void *text, size_t size, int flags);
const char *cm_json_text(const json_t *value, size_t style);

/* Hands a new value, which is NULL if memory ran out, to the current scope. */
json_t *cm_json_own(json_t *value);

/* Reads a value into an object, under the key that has just been read. */
cm_status cm_json_scan_into(cm_json_scanner *scanner, json_t *object, int flags);

#endif
