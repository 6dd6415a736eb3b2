/* A training step of a loaded model, for `cameo bench --train` to time. */
#ifndef CLI_STEP_H
#define CLI_STEP_H

#include "runtime.h"

/* Its handles last as long as the scope. */
struct step {
    struct runner runner; /* with no session */
    cm_device *device;
    cm_module *net;
    cm_optimizer *optimizer;
    /* Of the model's inputs and then the labels: AdamW with PyTorch's defaults takes a step on the
     * cross-entropy of the first output. It gives the loss before that step. */
    cm_function *function;
};

/* `step` must then stay where it is. */
cm_status open_step(const char *path, struct step *step);

/* Whole numbers are classes, and floats are probabilities. */
cm_tensor *read_labels(const char *path);

#endif
