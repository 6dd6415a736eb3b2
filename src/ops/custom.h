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
    void *held;     /* that it holds for a call out */
    bool is_urgent; /* likewise */
};

/* Calls a new op as a registered operator without a body, whose definition is never freed. */
cm_tensor *cm_call_kernel(cm_custom_op *op, const cm_operator_options *definition, int output_count,
                          cm_tensor *const inputs[]);

/* Runs the kernel of such a call, which is an op of CM_FAMILY_CUSTOM. */
cm_status cm_run_custom_kernel(const cm_op *op, const cm_array inputs[], int input_count,
                               const cm_array outputs[]);

/* A call out of a graph to the library's own C, on the host. It is never folded or merged, so it
 * may have effects; it happens at each run, provided that its result is used. A plan computes what
 * an urgent one needs, and makes the call, before anything that could wait. That lets it start work
 * elsewhere, for a later call to wait for. */
typedef struct cm_call_out {
    const char *name; /* static */
    cm_status (*kernel)(const cm_operator_node *node, const cm_array inputs[],
                        const cm_array outputs[]);
    void *object; /* the node's context, which graphs keep alive */
    cm_type result;
    bool is_urgent;
} cm_call_out;

cm_tensor *cm_apply_call_out(const cm_call_out *call, cm_tensor *const inputs[]);

static inline bool cm_is_urgent(const cm_op *op) {
    return op->family == CM_FAMILY_CUSTOM && cm_control_of(op)->custom->is_urgent;
}

#endif
