/* A user's op. Each call of it is a composite: a cm_control whose graph is the traced body. */
#ifndef CM_OPS_CUSTOM_H
#define CM_OPS_CUSTOM_H

#include "ops/control.h"

#include <cameo/custom.h>

struct cm_custom_op {
    cm_object object;
    const char *name;
    const char *full_name; /* with its domain in front; NULL if it has none */
    cm_callback *body;
    void *context;
    cm_custom_options options; /* its `settings` are never NULL */
    CM_VECTOR(void *) copies;
};

#endif
