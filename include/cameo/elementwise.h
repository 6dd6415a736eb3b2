/* Functions of single elements. Arguments broadcast, and types are promoted, as in PyTorch: a
 * function of real numbers gives F32 for integers. Integer arithmetic wraps. */
#ifndef CAMEO_ELEMENTWISE_H
#define CAMEO_ELEMENTWISE_H

#include <cameo/tensor.h>

/* ---- Of one number ---- */

CM_API cm_tensor *cm_neg(cm_tensor *x);
CM_API cm_tensor *cm_abs(cm_tensor *x);
CM_API cm_tensor *cm_sign(cm_tensor *x);
CM_API cm_tensor *cm_relu(cm_tensor *x);

/* These keep the type. */
CM_API cm_tensor *cm_floor(cm_tensor *x);
CM_API cm_tensor *cm_ceil(cm_tensor *x);
CM_API cm_tensor *cm_round(cm_tensor *x); /* a half goes to the even neighbour */
CM_API cm_tensor *cm_trunc(cm_tensor *x);

CM_API cm_tensor *cm_square(cm_tensor *x);
CM_API cm_tensor *cm_sqrt(cm_tensor *x);
CM_API cm_tensor *cm_rsqrt(cm_tensor *x);
CM_API cm_tensor *cm_reciprocal(cm_tensor *x);

CM_API cm_tensor *cm_exp(cm_tensor *x);
CM_API cm_tensor *cm_log(cm_tensor *x);
CM_API cm_tensor *cm_log2(cm_tensor *x);
CM_API cm_tensor *cm_log10(cm_tensor *x);
/* exp(x) - 1 and log(1 + x), to full precision near zero, in an export too. */
CM_API cm_tensor *cm_expm1(cm_tensor *x);
CM_API cm_tensor *cm_log1p(cm_tensor *x);

CM_API cm_tensor *cm_sin(cm_tensor *x);
CM_API cm_tensor *cm_cos(cm_tensor *x);
CM_API cm_tensor *cm_tan(cm_tensor *x);
CM_API cm_tensor *cm_asin(cm_tensor *x);
CM_API cm_tensor *cm_acos(cm_tensor *x);
CM_API cm_tensor *cm_atan(cm_tensor *x);
CM_API cm_tensor *cm_sinh(cm_tensor *x);
CM_API cm_tensor *cm_cosh(cm_tensor *x);
CM_API cm_tensor *cm_tanh(cm_tensor *x);
CM_API cm_tensor *cm_sigmoid(cm_tensor *x);
CM_API cm_tensor *cm_erf(cm_tensor *x);

/* min(max(x, low), high), where -INFINITY or INFINITY leaves a side open. NaN stays, and a bound
 * with a fraction makes integers F32. For bounds that are tensors, use cm_maximum and cm_minimum.
 */
CM_API cm_tensor *cm_clamp(cm_tensor *x, double low, double high);

/* Replaces NaN, INFINITY and -INFINITY. A replacement past the type's range, an infinite one
 * included, becomes its largest or lowest finite value: PyTorch's defaults are (0, INFINITY,
 * -INFINITY). */
CM_API cm_tensor *cm_nan_to_num(cm_tensor *x, double for_nan, double for_positive,
                                double for_negative);

/* ---- Of two ---- */

CM_API cm_tensor *cm_add(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_sub(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_mul(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_div(cm_tensor *a, cm_tensor *b); /* integers give F32 */
CM_API cm_tensor *cm_pow(cm_tensor *base, cm_tensor *exponent);
CM_API cm_tensor *cm_minimum(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_maximum(cm_tensor *a, cm_tensor *b);
/* The angle of the point (x, y), from -pi to pi. */
CM_API cm_tensor *cm_atan2(cm_tensor *y, cm_tensor *x);

/* Python's a // b and a % b, which has the sign of b; and C's fmod, which has the sign of a.
 * Integers stay integers. Dividing one by zero is no error: the quotient is 0, and `a` remains. */
CM_API cm_tensor *cm_floor_divide(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_remainder(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_fmod(cm_tensor *a, cm_tensor *b);

/* ---- Tests and logic, which give BOOL ---- */

/* Element by element, as torch.eq is, and not torch.equal. */
CM_API cm_tensor *cm_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_not_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_less(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_less_equal(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_greater(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_greater_equal(cm_tensor *a, cm_tensor *b);

CM_API cm_tensor *cm_isnan(cm_tensor *x);
CM_API cm_tensor *cm_isinf(cm_tensor *x);
CM_API cm_tensor *cm_isfinite(cm_tensor *x);

/* Any number but zero is true. */
CM_API cm_tensor *cm_logical_not(cm_tensor *x);
CM_API cm_tensor *cm_logical_and(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_logical_or(cm_tensor *a, cm_tensor *b);
CM_API cm_tensor *cm_logical_xor(cm_tensor *a, cm_tensor *b);

/* ---- Choosing, by a BOOL tensor ---- */

CM_API cm_tensor *cm_where(cm_tensor *condition, cm_tensor *if_true, cm_tensor *if_false);
/* `x`, with `value` wherever `mask` is true. The mask broadcasts to the shape of `x`. */
CM_API cm_tensor *cm_masked_fill(cm_tensor *x, cm_tensor *mask, double value);

#endif
