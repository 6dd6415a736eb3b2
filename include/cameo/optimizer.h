/* Optimizers, with the formulas and defaults of torch.optim. One updates the parameters that its
 * module had when it was made, and skips those that are frozen or have no gradient. Its state
 * lives in variables, so its steps can be compiled, and follows the parameters between devices.
 * Clipping, the schedule and loss scaling are part of the step, and never wait for the host.
 *
 *     cm_adamw(net, 3e-4, .clip_norm = 1, .warmup_steps = 100,
 *              .schedule = CM_COSINE_DECAY, .decay_steps = 900)
 *
 * See docs/training.md. */
#ifndef CAMEO_OPTIMIZER_H
#define CAMEO_OPTIMIZER_H

#include <cameo/module.h>

typedef struct cm_optimizer cm_optimizer;

/* How the rate falls after the warm-up: to `decay_factor` times itself, in `decay_steps` steps. */
typedef enum cm_rate_schedule {
    CM_CONSTANT_RATE,
    CM_LINEAR_DECAY, /* along a line, and then it stays */
    CM_COSINE_DECAY, /* along half a cosine, and then it stays */
    CM_STEP_DECAY    /* at once, and again after each as many steps */
} cm_rate_schedule;

/* Parameters that differ from the rest. Each belongs to the first group whose pattern it matches,
 * as in parameters.h:  .groups = CM_GROUPS({"*.bias", .no_decay = true}, {"body.*", .rate_factor =
 * 0.1})
 */
typedef struct cm_parameter_group {
    const char *pattern;
    double rate_factor;  /* multiplies the optimizer's rate: 1. For none, see cm_freeze */
    double weight_decay; /* the optimizer's */
    bool no_decay;
    uint64_t reserved_[6];
} cm_parameter_group;
#define CM_GROUPS(...) ((const cm_parameter_group[]){__VA_ARGS__, {0}})

/* Setting an option that the method does not have is an error. */
typedef struct cm_optimizer_options {
    size_t struct_size;
    double weight_decay; /* 0.01 for AdamW, else none */
    bool no_decay;       /* a weight decay of zero */

    /* SGD */
    double momentum;
    bool nesterov;

    /* Adam and AdamW */
    double beta1;     /* 0.9 */
    double beta2;     /* 0.999 */
    double epsilon;   /* 1e-8 */
    bool no_momentum; /* a beta1 of zero */

    /* The gradients are scaled down together until their Euclidean norm is within `clip_norm`,
     * and then each element is held within `clip_value` of zero. */
    double clip_norm;
    double clip_value;

    /* Step n of the warm-up, counted from 1, has n / warmup_steps of the rate. */
    int64_t warmup_steps;
    cm_rate_schedule schedule;
    int64_t decay_steps;
    double decay_factor; /* 0.1 for CM_STEP_DECAY, else 0 */

    /* For F16 gradients, as torch.amp.GradScaler does it: the loss is multiplied by a scale, and
     * the gradients divided. If one is not finite, the scale halves and nothing else changes.
     * After `growth_interval` finite steps in a row, the scale doubles. */
    bool loss_scaling;
    double initial_scale;    /* 65536 */
    int64_t growth_interval; /* 2000 */

    const cm_parameter_group *groups;
    bool manual_schedule; /* its steps are calls of cm_scheduler_step, and not the optimizer's */
    char end_;
} cm_optimizer_options;

#define CM_OPTIMIZER_(function, module, rate, ...) \
    function(module, rate, CM_OPTIONS_(cm_optimizer_options, __VA_ARGS__))

#define cm_sgd(...) CM_OPTIMIZER_(cm_sgd_with, __VA_ARGS__, CM_SIZED_(cm_optimizer_options))
CM_API cm_optimizer *cm_sgd_with(cm_module *module, double learning_rate,
                                 const cm_optimizer_options *options);

/* Adam adds the weight decay to the gradient, and AdamW applies it to the weight. */
#define cm_adam(...) CM_OPTIMIZER_(cm_adam_with, __VA_ARGS__, CM_SIZED_(cm_optimizer_options))
CM_API cm_optimizer *cm_adam_with(cm_module *module, double learning_rate,
                                  const cm_optimizer_options *options);

#define cm_adamw(...) CM_OPTIMIZER_(cm_adamw_with, __VA_ARGS__, CM_SIZED_(cm_optimizer_options))
CM_API cm_optimizer *cm_adamw_with(cm_module *module, double learning_rate,
                                   const cm_optimizer_options *options);

/* Differentiates a one-element `loss` and takes a step. It neither uses nor changes the gradients
 * that cm_backward accumulates.
 *
 * Like cm_optimizer_step, it changes every parameter or none, and refuses to step in an open scope
 * where something has failed. In a compiled step that is the step's own scope, not its caller's. */
CM_API cm_status cm_minimize(cm_optimizer *optimizer, cm_tensor *loss);

/* The same in parts, to accumulate: cm_backward, any number of times, then these two. With loss
 * scaling, each loss must first go through cm_scale_loss, which cm_minimize does itself. */
CM_API cm_status cm_optimizer_step(cm_optimizer *optimizer);
CM_API cm_status cm_zero_grad(cm_optimizer *optimizer);
/* The loss times the present scale, which is 1 without loss scaling. */
CM_API cm_tensor *cm_scale_loss(cm_optimizer *optimizer, cm_tensor *loss);

/* Moves a `manual_schedule` on. cm_fit does so after each epoch. */
CM_API cm_status cm_scheduler_step(cm_optimizer *optimizer);

/* The rate before any schedule. A new one reaches compiled steps without tracing them again. */
CM_API cm_status cm_set_learning_rate(cm_optimizer *optimizer, double rate);
CM_API double cm_learning_rate(cm_optimizer *optimizer);

/* For logs; each waits for the device. They give the rate of the next step, the loss scale, and the
 * last step's gradient norm before clipping. That is NAN unless there is loss scaling or a
 * `clip_norm`, which may be INFINITY. */
CM_API double cm_scheduled_rate(cm_optimizer *optimizer);
CM_API double cm_loss_scale(cm_optimizer *optimizer);
CM_API double cm_gradient_norm(cm_optimizer *optimizer);

/* The variables that hold its state, listed as cm_variables does: "optimizer.learning_rate",
 * "optimizer.steps" (a count for each parameter), and moments such as "0.weight.exp_avg". Options
 * add "optimizer.schedule_steps", "optimizer.loss_scale", "optimizer.finite_steps" and
 * "optimizer.gradient_norm". A parameter has no moments until it has been trainable. */
CM_API const cm_named *cm_optimizer_variables(cm_optimizer *optimizer);

#endif
