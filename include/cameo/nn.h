/* Layers. Weight layouts, parameter names and initialisation are those of torch.nn.
 * functional.h and ops.h describe what each computes, and its options. */
#ifndef CAMEO_NN_H
#define CAMEO_NN_H

#include <cameo/functional.h>
#include <cameo/module.h>

/* Runs its children, named "0", "1" and so on, one after another. */
#define cm_nn_sequential(...) cm_nn_sequential_list((cm_module *const[]){__VA_ARGS__, NULL})
CM_API cm_module *cm_nn_sequential_list(cm_module *const layers[]);

CM_API cm_module *cm_nn_identity(void);

/* Merges all axes but the first. */
CM_API cm_module *cm_nn_flatten(void);
CM_API cm_module *cm_nn_unflatten(int axis, cm_shape sizes);

/* Active in training mode only. */
CM_API cm_module *cm_nn_dropout(double probability);

typedef struct cm_linear_options {
    size_t struct_size;
    bool no_bias;
    char end_;
} cm_linear_options;

#define cm_nn_linear(...) CM_NN_LINEAR_(__VA_ARGS__, CM_SIZED_(cm_linear_options))
#define CM_NN_LINEAR_(in, out, ...) \
    cm_nn_linear_with(in, out, CM_OPTIONS_(cm_linear_options, __VA_ARGS__))
CM_API cm_module *cm_nn_linear_with(int64_t in, int64_t out, const cm_linear_options *options);

#define cm_nn_embedding(...) CM_NN_EMBEDDING_(__VA_ARGS__, CM_SIZED_(cm_embedding_options))
#define CM_NN_EMBEDDING_(count, width, ...) \
    cm_nn_embedding_with(count, width, CM_OPTIONS_(cm_embedding_options, __VA_ARGS__))
CM_API cm_module *cm_nn_embedding_with(int64_t count, int64_t width,
                                       const cm_embedding_options *options);

/* ---- Images ---- */

/* cm_nn_conv2d(in, out, kernel, .stride = 2, .padding = 1) */
#define cm_nn_conv1d(...) CM_NN_CONV_(1, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv2d(...) CM_NN_CONV_(2, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv3d(...) CM_NN_CONV_(3, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_CONV_(axes, in, out, kernel, ...) \
    cm_nn_conv_with(axes, in, out, kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_module *cm_nn_conv_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                                  const cm_window_options *options);

#define cm_nn_conv_transpose1d(...) CM_NN_TRANSPOSED_(1, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv_transpose2d(...) CM_NN_TRANSPOSED_(2, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv_transpose3d(...) CM_NN_TRANSPOSED_(3, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_TRANSPOSED_(axes, in, out, kernel, ...) \
    cm_nn_conv_transpose_with(axes, in, out, kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_module *cm_nn_conv_transpose_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                                            const cm_window_options *options);

/* Pools are over all spatial axes of their input. */
#define cm_nn_max_pool(...) CM_NN_MAX_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_MAX_POOL_(kernel, ...) \
    cm_nn_max_pool_with(kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_module *cm_nn_max_pool_with(int kernel, const cm_window_options *options);

#define cm_nn_avg_pool(...) CM_NN_AVG_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_AVG_POOL_(kernel, ...) \
    cm_nn_avg_pool_with(kernel, CM_OPTIONS_(cm_window_options, __VA_ARGS__))
CM_API cm_module *cm_nn_avg_pool_with(int kernel, const cm_window_options *options);

CM_API cm_module *cm_nn_adaptive_avg_pool(cm_shape sizes);
CM_API cm_module *cm_nn_adaptive_max_pool(cm_shape sizes);

/* cm_nn_upsample(.scale = 2, .mode = CM_INTERPOLATE_LINEAR) */
#define cm_nn_upsample(...) cm_nn_upsample_with(CM_GIVEN_(cm_interpolate_options, __VA_ARGS__))
CM_API cm_module *cm_nn_upsample_with(const cm_interpolate_options *options);

/* ---- Normalizations ---- */

#define CM_NN_NORM_(function, size, ...) function(size, CM_NORM_(__VA_ARGS__))

/* BatchNorm1d, 2d and 3d. In training mode it updates its buffers: running_mean, running_var and
 * num_batches_tracked. */
#define cm_nn_batch_norm(...) \
    CM_NN_NORM_(cm_nn_batch_norm_with, __VA_ARGS__, CM_SIZED_(cm_norm_options))
CM_API cm_module *cm_nn_batch_norm_with(int64_t channels, const cm_norm_options *options);

#define cm_nn_group_norm(...) CM_NN_GROUP_NORM_(__VA_ARGS__, CM_SIZED_(cm_norm_options))
#define CM_NN_GROUP_NORM_(groups, channels, ...) \
    cm_nn_group_norm_with(groups, channels, CM_NORM_(__VA_ARGS__))
CM_API cm_module *cm_nn_group_norm_with(int64_t groups, int64_t channels,
                                        const cm_norm_options *options);

/* Over the last axis, of size `width`. For several, give a width of 0 and `.shape`. */
#define cm_nn_layer_norm(...) \
    CM_NN_NORM_(cm_nn_layer_norm_with, __VA_ARGS__, CM_SIZED_(cm_norm_options))
CM_API cm_module *cm_nn_layer_norm_with(int64_t width, const cm_norm_options *options);

#define cm_nn_rms_norm(...) \
    CM_NN_NORM_(cm_nn_rms_norm_with, __VA_ARGS__, CM_SIZED_(cm_norm_options))
CM_API cm_module *cm_nn_rms_norm_with(int64_t width, const cm_norm_options *options);

/* ---- Transformers ----
 * Both layers take x (batch, length, width), and then perhaps a cache, a mask, or both:
 *
 *     y = cm_forward(layer, x);
 *     y = cm_forward(layer, x, mask);
 *     tuple = cm_forward(layer, x, past_key, past_value);        gives (y, key, value)
 *     tuple = cm_forward(layer, x, past_key, past_value, mask);
 *
 * A cache is (batch, kv_heads, past, width / heads), and starts with a past of 0. The mask is
 * cm_attention's, true where a query may look: nn.MultiheadAttention has it the other way. */

typedef struct cm_transformer_options {
    size_t struct_size;
    int kv_heads; /* fewer than the heads for grouped queries */
    bool causal;
    bool rotary;        /* turns queries and keys by their positions, as Llama does */
    double rotary_base; /* 10000 */
    double dropout;     /* none */
    bool no_bias;
    bool cross; /* attention: keys and values come from a second input, right after x; no cache */

    /* For blocks. */
    bool norm_first;                       /* normalize before each half, and not after */
    bool rms_norm;                         /* in place of layer norms */
    double epsilon;                        /* of the norms */
    cm_tensor *(*activation)(cm_tensor *); /* cm_relu */
    bool gated;                            /* linear2(activation(gate(x)) * linear1(x)) */
    char end_;
} cm_transformer_options;

/* With in_proj_weight, in_proj_bias and out_proj. */
#define cm_nn_multihead_attention(...) \
    CM_NN_ATTENTION_(__VA_ARGS__, CM_SIZED_(cm_transformer_options))
#define CM_NN_ATTENTION_(width, heads, ...) \
    cm_nn_multihead_attention_with(width, heads, CM_OPTIONS_(cm_transformer_options, __VA_ARGS__))
CM_API cm_module *cm_nn_multihead_attention_with(int64_t width, int heads,
                                                 const cm_transformer_options *options);

/* nn.TransformerEncoderLayer: self_attn, linear1 (to `hidden` features), linear2, norm1, norm2. */
#define cm_nn_transformer_block(...) CM_NN_BLOCK_(__VA_ARGS__, CM_SIZED_(cm_transformer_options))
#define CM_NN_BLOCK_(width, heads, hidden, ...)        \
    cm_nn_transformer_block_with(width, heads, hidden, \
                                 CM_OPTIONS_(cm_transformer_options, __VA_ARGS__))
CM_API cm_module *cm_nn_transformer_block_with(int64_t width, int heads, int64_t hidden,
                                               const cm_transformer_options *options);

/* ---- Activations ---- */

CM_API cm_module *cm_nn_relu(void);
CM_API cm_module *cm_nn_relu6(void);
CM_API cm_module *cm_nn_leaky_relu(double slope);
CM_API cm_module *cm_nn_elu(double alpha);
CM_API cm_module *cm_nn_selu(void);
CM_API cm_module *cm_nn_gelu(void);
CM_API cm_module *cm_nn_gelu_tanh(void);
CM_API cm_module *cm_nn_silu(void);
CM_API cm_module *cm_nn_softplus(void);
CM_API cm_module *cm_nn_mish(void);
CM_API cm_module *cm_nn_hardsigmoid(void);
CM_API cm_module *cm_nn_hardswish(void);
CM_API cm_module *cm_nn_tanh(void);
CM_API cm_module *cm_nn_sigmoid(void);
CM_API cm_module *cm_nn_softmax(int axis);
CM_API cm_module *cm_nn_log_softmax(int axis);

#endif
