/* Reverse-mode differentiation. An op remembers its inputs when one of them needs a gradient:
 * a trainable parameter, the result of cm_watch, or anything computed from those. */
#ifndef CAMEO_AUTOGRAD_H
#define CAMEO_AUTOGRAD_H

#include <cameo/tensor.h>

/* A trainable variable. */
CM_API cm_tensor *cm_parameter(cm_tensor *value);
/* Freezes or thaws a float variable. Compiled functions that read it are traced again. */
CM_API cm_status cm_set_trainable(cm_tensor *variable, bool trainable);

/* The same value, with a gradient that cm_gradient can ask for. */
CM_API cm_tensor *cm_watch(cm_tensor *x);
/* The same value without its history. Of a variable, the value that it holds now. */
CM_API cm_tensor *cm_detach(cm_tensor *x);
CM_API bool cm_requires_grad(const cm_tensor *x);

/* Stops this thread from keeping history until the current scope ends. */
CM_API void cm_no_grad(void);
/* Sets the same mode either way, and returns what it was. */
CM_API bool cm_set_grad_enabled(bool enabled);

/* The gradient of the sum of `y` with respect to `x`, which is zeros if `y` does not depend on it.
 * Unless history is off, the result can be differentiated in turn. An op with nothing to do, such
 * as a reshape to the same shape, may return its input itself; to leave out that input's other
 * uses, compute from the cm_watch of the op's result and ask for that. */
CM_API cm_tensor *cm_gradient(cm_tensor *y, cm_tensor *x);
/* The same for several in one pass, as a tuple. */
CM_API cm_tensor *cm_gradients(cm_tensor *y, cm_tensor *const xs[]);

/* Adds the gradient of a one-element `loss` to that of each trainable variable it depends on: all
 * of them or, on failure, none. The history stays, and lasts as long as `loss`. */
CM_API cm_status cm_backward(cm_tensor *loss);
/* What cm_backward has accumulated for a variable, or NULL if nothing. */
CM_API cm_tensor *cm_grad(cm_tensor *variable);
CM_API cm_status cm_clear_grad(cm_tensor *variable);

#endif
