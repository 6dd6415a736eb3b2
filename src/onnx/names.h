/* A set of names, in the order they came, with a number for each. A zeroed one is empty. */
#ifndef CM_ONNX_NAMES_H
#define CM_ONNX_NAMES_H

#include "base/map.h"
#include "base/memory.h"

#include <cameo/onnx.h>

typedef struct cm_names {
    CM_VECTOR(cm_tally) list;
    cm_map places;
} cm_names;

/* The name's place in the list, or -1. */
ptrdiff_t cm_names_find(const cm_names *names, const char *name);

/* The name's number, or `otherwise` if it is absent. */
int64_t cm_names_number(const cm_names *names, const char *name, int64_t otherwise);

/* The name's entry, which starts at zero and is good until the next is added. The name is
 * borrowed. NULL when memory has run out. */
cm_tally *cm_names_enter(cm_names *names, const char *name);

void cm_names_free(cm_names *names);

#endif
