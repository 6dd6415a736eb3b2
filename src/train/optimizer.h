/* An optimizer's state. methods.c reads the options, optimizer.c keeps the state, and step.c moves
 * it on. */
#ifndef CM_TRAIN_OPTIMIZER_H
#define CM_TRAIN_OPTIMIZER_H

#include "ops/step_controls.h"

#include <cameo/optimizer.h>

typedef struct cm_method {
    const cm_op *op;            /* one of cm_update_ops */
    const char *const *moments; /* their names, which are static */
    cm_update_attributes update;
    cm_step_attributes step;
    double initial_scale;
} cm_method;

struct cm_optimizer {
    cm_object object;
    cm_method method;
    size_t count, width;   /* parameters, and variables for each */
    cm_tensor **variables; /* (width, count): the parameters, then each moment */
    char **paths;          /* of the parameters */
    /* Variables, by the outputs of cm_op_step_controls; NULL for those that are not kept. */
    cm_tensor *controls[CM_STEP_OUTPUTS];
    double learning_rate; /* as it was given */
};

extern const cm_class cm_optimizer_class;

/* What a parameter is updated in: F32 for a half. */
static inline cm_dtype cm_working_dtype(const cm_tensor *parameter) {
    return cm_dtype_promote(parameter->type.dtype, CM_F32);
}

cm_optimizer *cm_optimizer_new(cm_module *module, double rate, const cm_method *method,
                               const char *function);

#endif
