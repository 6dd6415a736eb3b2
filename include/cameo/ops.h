/* Operations on tensors. They mean what their PyTorch namesakes mean, broadcasting and type
 * promotion included, and all can be traced, compiled, exported and differentiated to any order.
 * This header has the products, windows and probabilities, and includes the simpler families. */
#ifndef CAMEO_OPS_H
#define CAMEO_OPS_H

#include <cameo/arrange.h>
#include <cameo/create.h>
#include <cameo/elementwise.h>
#include <cameo/reduce.h>

/* ---- Products ---- */

CM_API cm_tensor *cm_matmul(cm_tensor *a, cm_tensor *b);
/* Of vectors (n) and (m), the matrix (n, m). */
CM_API cm_tensor *cm_outer(cm_tensor *a, cm_tensor *b);

/* A sum of products, as in cm_einsum("bhqd,bhkd->bhqk", queries, keys). Each axis has a letter, and
 * "..." stands for those that have none. Axes with one letter go together: within an operand that
 * takes a diagonal, and between operands a size of 1 broadcasts. Letters that the result lacks are
 * summed over. Without "->", the result has "...", then the letters that appear once, in ASCII
 * order. Types are promoted. Operands are multiplied from left to right, so order them well. */
#define cm_einsum(equation, ...) cm_einsum_list(equation, CM_TENSORS(__VA_ARGS__))
CM_API cm_tensor *cm_einsum_list(const char *equation, cm_tensor *const operands[]);

/* x (..., in) times the transpose of weight (out, in), plus bias (out) unless it is NULL. */
CM_API cm_tensor *cm_linear(cm_tensor *x, cm_tensor *weight, cm_tensor *bias);

/* ---- Windows over one to three spatial axes, of x (batch, channels, spatial...) ---- */

/* `.padding = 1` sets every spatial axis; a nonzero entry of `.paddings = {1, 0}` sets one. */
typedef struct cm_window_options {
    size_t struct_size;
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
    cm_conv_with(x, weight, bias, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_tensor *cm_conv_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                               const cm_window_options *options);

#define cm_max_pool(...) CM_MAX_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_MAX_POOL_(x, kernel, ...) \
    cm_max_pool_with(x, kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_tensor *cm_max_pool_with(cm_tensor *x, int kernel, const cm_window_options *options);

/* ---- Probabilities ---- */

CM_API cm_tensor *cm_softmax(cm_tensor *x, int axis);
CM_API cm_tensor *cm_log_softmax(cm_tensor *x, int axis);

/* Zeroes each element with the given probability, and scales the rest to keep the mean. It does so
 * in any mode: in a forward, use cm_nn_dropout or ask cm_is_training. */
CM_API cm_tensor *cm_dropout(cm_tensor *x, double probability);

#endif
