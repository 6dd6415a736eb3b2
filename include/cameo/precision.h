/* Mixed precision: the costly ops compute in a half type, and the weights stay F32.
 *
 *     cm_autocast(CM_F16);
 *     cm_minimize(optimizer, cm_cross_entropy(cm_forward(net, x), labels));
 *
 * Small gradients vanish in F16, so give the optimizer `.loss_scaling = true` as well. */
#ifndef CAMEO_PRECISION_H
#define CAMEO_PRECISION_H

#include <cameo/tensor.h>

/* Until the current scope ends, this thread's ops convert their inputs as under torch.autocast:
 *
 *   to `dtype`  products, convolutions, attention and recurrent layers
 *   to F32      sums, running totals, softmax, exponentials, logarithms and powers
 *
 * Other ops keep their inputs' type, norms take their statistics in F32, and losses are F32. F64 is
 * never converted. A weight is converted once for each value that it takes, and its gradient has
 * its own type. `dtype` is CM_F16 or CM_BF16, or CM_F32 to turn this off.
 *
 * A compiled function is traced again for each mode that it is called in. Sessions ignore it. */
CM_API cm_status cm_autocast(cm_dtype dtype);

#endif
