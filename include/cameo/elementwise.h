/* Functions of single elements. Arguments broadcast, and types are promoted, as in PyTorch: a
 * function of real numbers gives F32 for integers. Integer arithmetic wraps. */
#ifndef CAMEO_ELEMENTWISE_H
#define CAMEO_ELEMENTWISE_H

#include <cameo/tensor.h>

CM_API cm_tensor *cm_neg(cm_tensor *x);
CM_API cm_tensor *cm_abs(cm_tensor *x);
CM_API cm_tensor *cm_sign(cm_tensor *x);
CM_API cm_tensor *cm_floor(cm_tensor *x);
CM_API cm_tensor *cm_ceil(cm_tensor *x);
CM_API cm_tensor *cm_sqrt(cm_tensor *x);
CM_API cm_tensor *cm_exp(cm_tensor *x);
CM_API cm_tensor *cm_log(cm_tensor *x);
CM_API cm_tensor *cm_sin(cm_tensor *x);
CM_API cm_tensor *cm_cos(cm_tensor *x);
CM_API cm_tensor *cm_erf(cm_tensor *x);
CM_API cm_tensor *cm_tanh(cm_tensor *x);
CM_API cm_tensor *cm_sigmoid(cm_tensor *x);
CM_API cm_tensor *cm_relu(cm_tensor *x);

CM_API cm_tensor *cm_add(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_sub(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_mul(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_div(cm_tensor *a, cm_tensor *b); /* integers give F32 */
CM_API cm_tensor *cm_pow(cm_tensor *base, cm_tensor *exponent);
CM_API cm_tensor *cm_minimum(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_maximum(cm_tensor *a, cm_tensor *b);

CM_API cm_tensor *cm_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_not_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_less(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_less_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_greater(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_greater_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_not(cm_tensor *x);
CM_API cm_tensor *cm_and(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_or(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_where(cm_tensor *condition, cm_tensor *if_true, cm_tensor *if_false);

#endif
