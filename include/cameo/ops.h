/* Operations on tensors. They mean what their PyTorch namesakes mean, broadcasting and type
 * promotion included, and all can be traced, compiled, exported and differentiated to any order. */
#ifndef CAMEO_OPS_H
#define CAMEO_OPS_H

#include <cameo/tensor.h>

/* ---- Creation ---- */

/* These store one element, whatever the shape. cm_zeros and cm_ones are F32. */
CM_API cm_tensor *cm_full(cm_dtype dtype, cm_shape shape, double value);
CM_API cm_tensor *cm_zeros(cm_shape shape);
CM_API cm_tensor *cm_ones(cm_shape shape);

/* I64 [0, 1, ..., count - 1]. `count` is an integer or a cm_dim. */
#define cm_arange(count) cm_arange_dim(CM_DIM(count))
CM_API cm_tensor *cm_arange_dim(cm_dim count);

/* A size as an I64 scalar, to compute with. */
CM_API cm_tensor *cm_dim_tensor(cm_dim size);

/* Floats become integers by dropping the fraction, and saturate; NaN becomes 0. */
CM_API cm_tensor *cm_cast(cm_tensor *x, cm_dtype dtype);

/* ---- Elementwise ---- */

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

/* ---- Views: no elements move, except to reshape a tensor that is not row-major ---- */

/* One size may be -1, to be worked out from the others. */
CM_API cm_tensor *cm_reshape(cm_tensor *x, cm_shape shape);
/* Merges the axes from `first` to the last. */
CM_API cm_tensor *cm_flatten(cm_tensor *x, int first);
CM_API cm_tensor *cm_squeeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_unsqueeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_permute(cm_tensor *x, cm_axes order);
CM_API cm_tensor *cm_transpose(cm_tensor *x, int a, int b);
/* Broadcasts to `shape`. */
CM_API cm_tensor *cm_expand(cm_tensor *x, cm_shape shape);

/* Python's x[start:stop:step] along an axis: negative bounds count from the end, and both bounds
 * are clamped. They are integers or cm_dim values. */
#define CM_END INT64_MAX
#define cm_slice(x, axis, start, stop) cm_slice_by(x, axis, CM_DIM(start), CM_DIM(stop), 1)
CM_API cm_tensor *cm_slice_by(cm_tensor *x, int axis, cm_dim start, cm_dim stop, int64_t step);

/* ---- Joining and indexing ---- */

CM_API cm_tensor *cm_concat(cm_tensor *const parts[], int axis);

/* Adds `before` and `after` elements of `value` to the last axes: one count for each. */
CM_API cm_tensor *cm_pad(cm_tensor *x, cm_shape before, cm_shape after, double value);

/* result[i][j] = x[i][index[i][j]] for axis 1, and likewise for the others. A negative index
 * counts from the end; one out of range is an error. */
CM_API cm_tensor *cm_gather(cm_tensor *x, int axis, cm_tensor *index);
/* x, with source[i][j] added to [i][index[i][j]]. */
CM_API cm_tensor *cm_scatter_add(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source);
/* Whole slices along `axis`; the shape of `index` takes that axis's place. */
CM_API cm_tensor *cm_index_select(cm_tensor *x, int axis, cm_tensor *index);

/* ---- Reductions: cm_sum(x), or cm_sum(x, .axes = CM_AXES(1), .keep_dims = true) ---- */

typedef struct cm_reduce_options {
    size_t size;
    cm_axes axes; /* all by default */
    bool keep_dims;
    char end_;
} cm_reduce_options;

#define CM_REDUCE_(function, x, ...) function(x, &(cm_reduce_options){__VA_ARGS__})
#define cm_sum(...) CM_REDUCE_(cm_sum_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_mean(...) CM_REDUCE_(cm_mean_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_max(...) CM_REDUCE_(cm_max_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_min(...) CM_REDUCE_(cm_min_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))

/* Integers and bools sum to I64, and average to F32. */
CM_API cm_tensor *cm_sum_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_mean_with(cm_tensor *x, const cm_reduce_options *options);
/* Of no elements, the type's lowest or highest value. Equal extremes share the gradient. */
CM_API cm_tensor *cm_max_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_min_with(cm_tensor *x, const cm_reduce_options *options);

/* The I64 position of the first extreme along an axis, which is dropped. */
CM_API cm_tensor *cm_argmax(cm_tensor *x, int axis);
CM_API cm_tensor *cm_argmin(cm_tensor *x, int axis);

/* ---- Products ---- */

CM_API cm_tensor *cm_matmul(cm_tensor *a, cm_tensor *b);
/* x (..., in) times the transpose of weight (out, in), plus bias (out) unless it is NULL. */
CM_API cm_tensor *cm_linear(cm_tensor *x, cm_tensor *weight, cm_tensor *bias);

/* ---- Windows over one to three spatial axes, of x (batch, channels, spatial...) ---- */

/* `.padding = 1` sets every spatial axis; a nonzero entry of `.paddings = {1, 0}` sets one. */
typedef struct cm_window_options {
    size_t size;
    int stride;   /* 1 for a convolution, the kernel's size for a pool */
    int padding;  /* on both sides */
    int dilation; /* 1 */
    int kernels[3], strides[3], paddings[3], dilations[3];
    int groups;     /* convolutions: 1 */
    bool no_bias;   /* convolution layers */
    bool ceil_mode; /* pools: keep a last window that hangs over the edge */

    bool exclude_padding;                   /* average pools: count_include_pad=False */
    int output_padding, output_paddings[3]; /* transposed convolutions */
    char end_;
} cm_window_options;

/* weight (out, channels / groups, kernel...), and bias (out) or NULL. */
#define cm_conv(...) CM_CONV_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_CONV_(x, weight, bias, ...) \
    cm_conv_with(x, weight, bias, &(cm_window_options){__VA_ARGS__})
CM_API cm_tensor *cm_conv_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                               const cm_window_options *options);

#define cm_max_pool(...) CM_MAX_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_MAX_POOL_(x, kernel, ...) cm_max_pool_with(x, kernel, &(cm_window_options){__VA_ARGS__})
CM_API cm_tensor *cm_max_pool_with(cm_tensor *x, int kernel, const cm_window_options *options);

/* ---- Probabilities ---- */

CM_API cm_tensor *cm_softmax(cm_tensor *x, int axis);
CM_API cm_tensor *cm_log_softmax(cm_tensor *x, int axis);

/* Zeroes each element with the given probability, and scales the rest to keep the mean. */
CM_API cm_tensor *cm_dropout(cm_tensor *x, double probability);

#endif
