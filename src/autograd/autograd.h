/* The reverse walk over history, eager or traced. */
#ifndef CM_AUTOGRAD_AUTOGRAD_H
#define CM_AUTOGRAD_AUTOGRAD_H

#include "tensor/tensor.h"

/* Sets `gradients[i]` to that of a one-element `loss` with respect to `variables[i]`, or to NULL if
 * it does not depend on it. They belong to the current scope. It is an error, which names
 * `function`, if the loss has no history. */
cm_status cm_loss_gradients(cm_tensor *loss, cm_tensor *const variables[], size_t count,
                            cm_tensor *gradients[], const char *function);

/* The same for the sum of all `roots`, each times its seed, and for tensors as well as variables.
 */
cm_status cm_weighted_gradients(cm_tensor *const roots[], cm_tensor *const seeds[],
                                size_t root_count, cm_tensor *const targets[], size_t count,
                                cm_tensor *gradients[]);

/* The variable, perhaps empty, in which a variable's gradient accumulates. It is borrowed. */
cm_tensor *cm_gradient_slot(cm_tensor *variable);

#endif
