/* An optimizer's state. methods.c reads the options, optimizer.c keeps the state, step.c moves it
 * on, and accumulate.c gathers the gradients of several batches for one step. */
#ifndef CM_TRAIN_OPTIMIZER_H
#define CM_TRAIN_OPTIMIZER_H

#include "ops/step_controls.h"

#include <cameo/optimizer.h>

typedef struct cm_method {
    const char *name;           /* as checkpoints have it; static, like the next */
    const char *const *moments; /* their names */
    const cm_op *op;            /* one of cm_update_ops */
    cm_update_attributes update;
    cm_step_attributes step;
    double initial_scale;
    bool decays_weight; /* rather than adding to the gradient */
    bool manual_schedule;
} cm_method;

/* What an optimizer knows of one parameter. */
typedef struct cm_trainee {
    char *path;
    cm_update_attributes update;
    double rate_factor;
    bool accumulates; /* a traced cm_accumulate expects its gradient to be there */
} cm_trainee;

static inline void cm_set_decay(cm_update_attributes *update, const cm_method *method,
                                double decay) {
    *(method->decays_weight ? &update->decay : &update->penalty) = decay;
}

struct cm_optimizer {
    cm_object object;
    cm_method method;
    size_t count, width;   /* parameters, and variables for each */
    cm_tensor **variables; /* (width, count): the parameters, then each moment or NULL */
    cm_trainee *trainees;
    /* Variables, by the outputs of cm_op_step_controls; NULL for those that are not kept. */
    cm_tensor *controls[CM_STEP_OUTPUTS];
    double learning_rate; /* as it was given */

    struct cm_cluster *cluster; /* that its gradients are averaged over, or NULL */
    atomic_int clusters_joined; /* a flag that a trace depends on */
};

extern const cm_class cm_optimizer_class;

/* What a parameter is updated in: F32 for a half. */
static inline cm_dtype cm_working_dtype(const cm_tensor *parameter) {
    return cm_dtype_promote(parameter->type.dtype, CM_F32);
}

cm_optimizer *cm_optimizer_new(cm_module *module, double rate, const cm_method *method,
                               const cm_parameter_group groups[], const char *function);

/* Zeros on the device of `parameter`, and in its shape, regardless of any trace. */
cm_tensor *cm_zeros_for(cm_tensor *parameter, cm_dtype dtype);

/* Gives parameter `i` its moments, unless it has them. Frozen ones go without, to save memory. */
cm_status cm_make_moments(cm_optimizer *optimizer, size_t i);

/* ---- For the trainer ---- */

/* The gradients of the scaled loss, with NULL for the parameters that have none. They last as long
 * as the current scope, in which history and autocast are then off. NULL on failure. */
cm_tensor **cm_scaled_gradients(cm_optimizer *optimizer, cm_tensor *loss, const char *function);

/* `loss` as an F32 scalar, from an op that fails with CM_ERROR_RANGE unless it is finite, and
 * without loss scaling the gradients too. So a compiled step that returns it changes nothing then.
 */
cm_tensor *cm_finite_loss(cm_optimizer *optimizer, cm_tensor *loss, cm_tensor *gradients[]);

/* cm_minimize, returning that. */
cm_tensor *cm_minimize_finite(cm_optimizer *optimizer, cm_tensor *loss);

/* Moves each accumulated gradient towards the new one by `share`, a scalar. At 1 the old one is
 * forgotten, so the first batch of a step and the rest are one graph. */
cm_status cm_accumulate(cm_optimizer *optimizer, cm_tensor *const gradients[], cm_tensor *share);

/* Puts zeros in place of the gradients that such graphs expect and that have been cleared since,
 * and sets `*cleared` if there were any. */
cm_status cm_refill_gradients(cm_optimizer *optimizer, bool *cleared);

#endif
