/* Parsing JSON in any locale. By itself, jansson aborts where a decimal mark has several bytes. */
#ifndef CM_IO_JSON_H
#define CM_IO_JSON_H

#include <jansson.h>

/* As json_loadb. */
json_t *cm_json_parse(const void *text, size_t size, size_t flags, json_error_t *error);

#endif
