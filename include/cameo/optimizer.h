/* Optimizers, with the formulas and defaults of torch.optim. One updates the parameters that its
 * module had when it was made, and skips those that are frozen or have no gradient. Its state
 * lives in variables, so its steps can be compiled, and follows the parameters between devices. */
#ifndef CAMEO_OPTIMIZER_H
#define CAMEO_OPTIMIZER_H

#include <cameo/module.h>

typedef struct cm_optimizer cm_optimizer;

typedef struct cm_sgd_options {
    size_t size;
    double momentum;
    double weight_decay;
    bool nesterov;
    char end_;
} cm_sgd_options;

#define cm_sgd(...) CM_SGD_(__VA_ARGS__, CM_SIZED_(cm_sgd_options))
#define CM_SGD_(module, rate, ...) cm_sgd_with(module, rate, &(cm_sgd_options){__VA_ARGS__})
CM_API cm_optimizer *cm_sgd_with(cm_module *module, double learning_rate,
                                 const cm_sgd_options *options);

typedef struct cm_adamw_options {
    size_t size;
    double beta1;        /* 0.9 */
    double beta2;        /* 0.999 */
    double epsilon;      /* 1e-8 */
    double weight_decay; /* 0.01 */
    bool no_decay;       /* a weight decay of zero */
    bool no_momentum;    /* a beta1 of zero */
    char end_;
} cm_adamw_options;

#define cm_adamw(...) CM_ADAMW_(__VA_ARGS__, CM_SIZED_(cm_adamw_options))
#define CM_ADAMW_(module, rate, ...) cm_adamw_with(module, rate, &(cm_adamw_options){__VA_ARGS__})
CM_API cm_optimizer *cm_adamw_with(cm_module *module, double learning_rate,
                                   const cm_adamw_options *options);

/* Differentiates a one-element `loss` and takes a step. It neither uses nor changes the gradients
 * that cm_backward accumulates.
 *
 * Like cm_optimizer_step, it changes every parameter or none, and refuses to step in an open scope
 * where something has failed. In a compiled step that is the step's own scope, not its caller's. */
CM_API cm_status cm_minimize(cm_optimizer *optimizer, cm_tensor *loss);

/* The same in parts, to accumulate: cm_backward, any number of times, then these two. */
CM_API cm_status cm_optimizer_step(cm_optimizer *optimizer);
CM_API cm_status cm_zero_grad(cm_optimizer *optimizer);

/* A new rate reaches compiled steps without tracing them again. */
CM_API cm_status cm_set_learning_rate(cm_optimizer *optimizer, double rate);
CM_API double cm_learning_rate(cm_optimizer *optimizer);

/* The variables that hold its state, listed as cm_variables does: "optimizer.learning_rate",
 * "optimizer.steps" (a count for each parameter), and moments such as "0.weight.exp_avg". */
CM_API const cm_named *cm_optimizer_variables(cm_optimizer *optimizer);

#endif
