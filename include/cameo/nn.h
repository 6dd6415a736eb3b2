/* Layers. Weight layouts, parameter names and initialisation are those of torch.nn. */
#ifndef CAMEO_NN_H
#define CAMEO_NN_H

#include <cameo/module.h>
#include <cameo/ops.h>

/* Runs its children, named "0", "1" and so on, one after another. */
#define cm_nn_sequential(...) cm_nn_sequential_of((cm_module *const[]){__VA_ARGS__, NULL})
CM_API cm_module *cm_nn_sequential_of(cm_module *const layers[]);

typedef struct cm_linear_options {
    size_t size;
    bool no_bias;
    char end_;
} cm_linear_options;

#define cm_nn_linear(...) CM_NN_LINEAR_(__VA_ARGS__, CM_SIZED_(cm_linear_options))
#define CM_NN_LINEAR_(in, out, ...) cm_nn_linear_with(in, out, &(cm_linear_options){__VA_ARGS__})
CM_API cm_module *cm_nn_linear_with(int64_t in, int64_t out, const cm_linear_options *options);

/* cm_nn_conv2d(in, out, kernel, .stride = 2, .padding = 1) */
#define cm_nn_conv1d(...) CM_NN_CONV_(1, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv2d(...) CM_NN_CONV_(2, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define cm_nn_conv3d(...) CM_NN_CONV_(3, __VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_CONV_(axes, in, out, kernel, ...) \
    cm_nn_conv_with(axes, in, out, kernel, &(cm_window_options){__VA_ARGS__})
CM_API cm_module *cm_nn_conv_with(int spatial_axes, int64_t in, int64_t out, int kernel,
                                  const cm_window_options *options);

/* Over all spatial axes of its input. */
#define cm_nn_max_pool(...) CM_NN_MAX_POOL_(__VA_ARGS__, CM_SIZED_(cm_window_options))
#define CM_NN_MAX_POOL_(kernel, ...) cm_nn_max_pool_with(kernel, &(cm_window_options){__VA_ARGS__})
CM_API cm_module *cm_nn_max_pool_with(int kernel, const cm_window_options *options);

/* Merges all axes but the first. */
CM_API cm_module *cm_nn_flatten(void);

/* Active in training mode only. */
CM_API cm_module *cm_nn_dropout(double probability);

CM_API cm_module *cm_nn_relu(void);
CM_API cm_module *cm_nn_tanh(void);
CM_API cm_module *cm_nn_sigmoid(void);

#endif
