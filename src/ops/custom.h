/* A user's op. Each call of it is a composite: a cm_control whose graph is the traced body. */
#ifndef CM_OPS_CUSTOM_H
#define CM_OPS_CUSTOM_H

#include "ops/control.h"

#include <cameo/operator.h>

struct cm_custom_op {
    cm_object object;
    const char *name;
    const char *full_name; /* with its domain in front; NULL if it has none */
    cm_callback *body;
    void *context;
    cm_custom_options options;             /* its `settings` are never NULL */
    const cm_operator_options *definition; /* set by cm_call_kernel */
    CM_VECTOR(void *) copies;
};

/* Calls a new op as a registered operator without a body, whose definition is never freed. */
cm_tensor *cm_call_kernel(cm_custom_op *op, const cm_operator_options *definition, int output_count,
                          cm_tensor *const inputs[]);

/* Runs the kernel of such a call, which is an op of CM_FAMILY_CUSTOM. */
cm_status cm_run_custom_kernel(const cm_op *op, const cm_array inputs[], int input_count,
                               const cm_array outputs[]);

#endif
