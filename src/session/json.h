/* What the files of options and of profiles share. */
#ifndef CM_SESSION_JSON_H
#define CM_SESSION_JSON_H

#include "base/object.h"

#include <jansson.h>

/* Hands the reference to the current scope. NULL, with the failure raised, if it is NULL. */
json_t *cm_json_own(json_t *value);

/* The printable form (base/text.h), which lasts as long as the current scope. NULL on failure. */
const char *cm_printable(const char *name);

#endif
