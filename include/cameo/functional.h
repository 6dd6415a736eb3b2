/* What layers compute, as functions of their weights: torch.nn.functional, less the few that ops.h
 * has. A weight or a bias may be NULL unless it is said to be needed. */
#ifndef CAMEO_FUNCTIONAL_H
#define CAMEO_FUNCTIONAL_H

#include <cameo/ops.h>

/* ---- Activations ---- */

CM_API cm_tensor *cm_relu6(cm_tensor *x);
CM_API cm_tensor *cm_leaky_relu(cm_tensor *x, double slope);
CM_API cm_tensor *cm_elu(cm_tensor *x, double alpha);
CM_API cm_tensor *cm_selu(cm_tensor *x);
CM_API cm_tensor *cm_gelu(cm_tensor *x);
CM_API cm_tensor *cm_gelu_tanh(cm_tensor *x); /* the approximation that GPT-2 uses */
CM_API cm_tensor *cm_silu(cm_tensor *x);
CM_API cm_tensor *cm_softplus(cm_tensor *x);
CM_API cm_tensor *cm_mish(cm_tensor *x);
CM_API cm_tensor *cm_hardsigmoid(cm_tensor *x);
CM_API cm_tensor *cm_hardswish(cm_tensor *x);

/* ---- Images, or any x (batch, channels, one to three spatial axes) ---- */

/* It needs weight (channels, out / groups, kernel...). Output padding is less than the stride. */
#define cm_conv_transpose(...) CM_CONV_TRANSPOSE_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_CONV_TRANSPOSE_(x, weight, bias, ...) \
    cm_conv_transpose_with(x, weight, bias, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_tensor *cm_conv_transpose_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                                         const cm_window_options *options);

#define cm_avg_pool(...) CM_AVG_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_AVG_POOL_(x, kernel, ...) \
    cm_avg_pool_with(x, kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_tensor *cm_avg_pool_with(cm_tensor *x, int kernel, const cm_window_options *options);

/* To one size for each spatial axis, from any: CM_SHAPE(1, 1) pools a whole image. */
CM_API cm_tensor *cm_adaptive_avg_pool(cm_tensor *x, cm_shape sizes);
CM_API cm_tensor *cm_adaptive_max_pool(cm_tensor *x, cm_shape sizes);

/* Linear over two axes is bilinear, and over three trilinear. */
typedef enum cm_interpolation {
    CM_INTERPOLATE_NEAREST = 0,
    CM_INTERPOLATE_LINEAR
} cm_interpolation;

/* Give either `scale` or `sizes`. */
typedef struct cm_interpolate_options {
    size_t struct_size;
    double scale;   /* for every spatial axis; the new sizes round down */
    cm_shape sizes; /* one for each spatial axis */
    cm_interpolation mode;
    bool align_corners; /* for CM_INTERPOLATE_LINEAR */
    char end_;
} cm_interpolate_options;

#define cm_interpolate(x, ...) \
    cm_interpolate_with(x, CM_GIVEN_(cm_interpolate_options, __VA_ARGS__))
CM_API cm_tensor *cm_interpolate_with(cm_tensor *x, const cm_interpolate_options *options);

/* ---- Normalizations. The result has the type of x, whatever floats the weights are. ---- */

typedef struct cm_norm_options {
    size_t struct_size;
    double epsilon;  /* 1e-5; for an RMS norm, F32's own 1.19e-7 */
    cm_shape shape;  /* layer and RMS norms: the last axes, which are normalized together; by
                        default those of the weight, or else the last one */
    double momentum; /* batch norms: 0.1 */
    bool training;   /* cm_batch_norm */
    bool frozen;     /* cm_nn_batch_norm: acts as in evaluation mode, whatever the mode */
    bool no_affine;  /* layers: no weight and no bias */
    bool no_bias;    /* layers */
    char end_;
} cm_norm_options;

#define CM_NORM_(...) CM_OPTIONS_(cm_norm_options, __VA_ARGS__)

/* Each channel of x (batch, channels, ...), by `mean` and `variance`. With `.training` it uses the
 * batch's own instead; those two are then variables, which it moves toward them, or both NULL. */
#define cm_batch_norm(...) CM_BATCH_NORM_(__VA_ARGS__, CM_SIZED_(cm_norm_options))
#define CM_BATCH_NORM_(x, mean, variance, weight, bias, ...) \
    cm_batch_norm_with(x, mean, variance, weight, bias, CM_NORM_(__VA_ARGS__))
CM_API cm_tensor *cm_batch_norm_with(cm_tensor *x, cm_tensor *mean, cm_tensor *variance,
                                     cm_tensor *weight, cm_tensor *bias,
                                     const cm_norm_options *options);

/* With a group for each channel, it is an instance norm. */
#define cm_group_norm(...) CM_GROUP_NORM_(__VA_ARGS__, CM_SIZED_(cm_norm_options))
#define CM_GROUP_NORM_(x, groups, weight, bias, ...) \
    cm_group_norm_with(x, groups, weight, bias, CM_NORM_(__VA_ARGS__))
CM_API cm_tensor *cm_group_norm_with(cm_tensor *x, int64_t groups, cm_tensor *weight,
                                     cm_tensor *bias, const cm_norm_options *options);

#define cm_layer_norm(...) CM_LAYER_NORM_(__VA_ARGS__, CM_SIZED_(cm_norm_options))
#define CM_LAYER_NORM_(x, weight, bias, ...) \
    cm_layer_norm_with(x, weight, bias, CM_NORM_(__VA_ARGS__))
CM_API cm_tensor *cm_layer_norm_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                                     const cm_norm_options *options);

#define cm_rms_norm(...) CM_RMS_NORM_(__VA_ARGS__, CM_SIZED_(cm_norm_options))
#define CM_RMS_NORM_(x, weight, ...) cm_rms_norm_with(x, weight, CM_NORM_(__VA_ARGS__))
CM_API cm_tensor *cm_rms_norm_with(cm_tensor *x, cm_tensor *weight, const cm_norm_options *options);

/* ---- Sequences ---- */

typedef struct cm_embedding_options {
    size_t struct_size;
    cm_optional_int padding_index; /* a row that gets no gradient; a layer starts it at zero */
    char end_;
} cm_embedding_options;

/* The rows of weight (count, width), which it needs. An index outside 0 to count - 1 is an error.
 */
#define cm_embedding(...) CM_EMBEDDING_(__VA_ARGS__, CM_SIZED_(cm_embedding_options))
#define CM_EMBEDDING_(indices, weight, ...) \
    cm_embedding_with(indices, weight, CM_OPTIONS_(cm_embedding_options, __VA_ARGS__))
CM_API cm_tensor *cm_embedding_with(cm_tensor *indices, cm_tensor *weight,
                                    const cm_embedding_options *options);

typedef struct cm_attention_options {
    size_t struct_size;
    /* It broadcasts to (batch, heads, queries, keys). BOOL is true where a query may look; floats
     * are added to the scores. */
    cm_tensor *mask;
    bool causal;    /* query i sees the keys up to past + i, of those that the mask allows */
    cm_dim past;    /* how many of the keys came from a cache */
    double scale;   /* 1 / sqrt(width) */
    double dropout; /* of the attention weights */
    char end_;
} cm_attention_options;

/* scaled_dot_product_attention, of query (batch, heads, queries, width), key (batch, key heads,
 * keys, width) and value (batch, key heads, keys, any). Each key head serves an equal run of heads.
 * A query that may see no key gives zeros, and passes no gradient back. */
#define cm_attention(...) CM_ATTENTION_(__VA_ARGS__, CM_SIZED_(cm_attention_options))
#define CM_ATTENTION_(query, key, value, ...) \
    cm_attention_with(query, key, value, CM_OPTIONS_(cm_attention_options, __VA_ARGS__))
CM_API cm_tensor *cm_attention_with(cm_tensor *query, cm_tensor *key, cm_tensor *value,
                                    const cm_attention_options *options);

typedef struct cm_rotary_options {
    size_t struct_size;
    double base;      /* 10000 */
    bool interleaved; /* pair neighbours, as GPT-J does, and not the two halves, as Llama does */
    char end_;
} cm_rotary_options;

/* Turns pair i of x (batch, heads, length, width) by position / base^(2i / width). The positions
 * are (length) or (batch, length). */
#define cm_rotary(...) CM_ROTARY_(__VA_ARGS__, CM_SIZED_(cm_rotary_options))
#define CM_ROTARY_(x, positions, ...) \
    cm_rotary_with(x, positions, CM_OPTIONS_(cm_rotary_options, __VA_ARGS__))
CM_API cm_tensor *cm_rotary_with(cm_tensor *x, cm_tensor *positions,
                                 const cm_rotary_options *options);

/* ---- Losses ---- */

/* CM_REDUCTION_BATCH_MEAN divides the sum by the size of the first axis. */
typedef enum cm_reduction {
    CM_REDUCTION_MEAN = 0,
    CM_REDUCTION_SUM,
    CM_REDUCTION_NONE,
    CM_REDUCTION_BATCH_MEAN
} cm_reduction;

/* It is an error to set an option of another loss. */
typedef struct cm_loss_options {
    size_t struct_size;
    cm_reduction reduction;
    cm_tensor *weight; /* cross-entropy: of each class; binary: it broadcasts to the elements */
    cm_optional_int ignore_index; /* cross-entropy: a label that counts for nothing */
    double label_smoothing;       /* cross-entropy */
    cm_tensor *positive_weight;   /* binary cross-entropy: PyTorch's pos_weight */
    double delta;                 /* Huber: 1 */
    bool log_target;              /* KL: the target holds logarithms too */
    char end_;
} cm_loss_options;

#define CM_LOSS_(function, ...) CM_LOSS_OF_(function, __VA_ARGS__, CM_SIZED_(cm_loss_options))
#define CM_LOSS_OF_(function, x, target, ...) \
    function(x, target, CM_OPTIONS_(cm_loss_options, __VA_ARGS__))

/* Of logits (..., classes) against integer labels (...) or probabilities (..., classes). The
 * classes are on the last axis, where PyTorch has them on the second. A label outside 0 to
 * classes - 1 is an error, unless it is the one to ignore. */
#define cm_cross_entropy(...) CM_LOSS_(cm_cross_entropy_with, __VA_ARGS__)
CM_API cm_tensor *cm_cross_entropy_with(cm_tensor *logits, cm_tensor *labels,
                                        const cm_loss_options *options);

/* For the rest, the target has the shape of the first argument. */
#define cm_mse_loss(...) CM_LOSS_(cm_mse_loss_with, __VA_ARGS__)
CM_API cm_tensor *cm_mse_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options);

#define cm_l1_loss(...) CM_LOSS_(cm_l1_loss_with, __VA_ARGS__)
CM_API cm_tensor *cm_l1_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options);

#define cm_huber_loss(...) CM_LOSS_(cm_huber_loss_with, __VA_ARGS__)
CM_API cm_tensor *cm_huber_loss_with(cm_tensor *x, cm_tensor *target,
                                     const cm_loss_options *options);

/* Binary cross-entropy, of sigmoid(logits) against probabilities. */
#define cm_bce_with_logits(...) CM_LOSS_(cm_bce_with_logits_with, __VA_ARGS__)
CM_API cm_tensor *cm_bce_with_logits_with(cm_tensor *logits, cm_tensor *target,
                                          const cm_loss_options *options);

/* target * (log(target) - logarithms). The divergence of a batch is its CM_REDUCTION_BATCH_MEAN. */
#define cm_kl_div(...) CM_LOSS_(cm_kl_div_with, __VA_ARGS__)
CM_API cm_tensor *cm_kl_div_with(cm_tensor *logarithms, cm_tensor *target,
                                 const cm_loss_options *options);

#endif
