/* Convolutions and pools: windows that slide over x (batch, channels, 1 to 3 spatial axes). */
#ifndef CM_OPS_WINDOW_H
#define CM_OPS_WINDOW_H

#include "trace/apply.h"

#include <cameo/ops.h>

enum { CM_MAX_SPATIAL = 3 };

/* The attributes of all these ops. Entries past the tensor's spatial axes are not read. */
typedef struct cm_window {
    int64_t strides[CM_MAX_SPATIAL], dilations[CM_MAX_SPATIAL];
    int64_t before[CM_MAX_SPATIAL], after[CM_MAX_SPATIAL]; /* padding */
    int64_t kernels[CM_MAX_SPATIAL], ceil_mode;            /* pools */
    int64_t groups;                                        /* convolutions */
    cm_shape result;                                       /* their gradients, and an average's */
    int64_t counts_padding;                                /* average pools */
} cm_window;

extern const cm_field cm_window_fields[];
#define CM_WINDOW_ATTRIBUTES .attributes_size = sizeof(cm_window), .fields = cm_window_fields

/* With y = conv(x, w), each of these gives one of the three from the other two. */
typedef enum cm_conv_variant {
    CM_CONV_FORWARD,   /* conv(x, w, optional bias) */
    CM_CONV_TRANSPOSE, /* conv_transpose(y, w): the gradient of x */
    CM_CONV_WEIGHT,    /* conv_weight_gradient(x, y): the gradient of w */
} cm_conv_variant;
extern const cm_op cm_op_conv, cm_op_conv_transpose, cm_op_conv_weight_gradient;

/* A composite: conv_transpose(y, w), plus a bias for each channel. */
extern const cm_op cm_op_biased_conv_transpose;

/* Padding never wins a window. Its winner is its first maximum in row-major order, or its first
 * NaN. */
typedef enum cm_pool_variant {
    CM_POOL_MAX,      /* max_pool(x); the type's lowest value for a window with only padding */
    CM_POOL_INDICES,  /* max_pool_indices(x): I64 places of the winners in their plane, or 0 */
    CM_POOL_GRADIENT, /* max_pool_gradient(x, y): a composite that adds y up at the winners */
    /* Composites too. The second, of y alone, gives the window's `result`. */
    CM_POOL_AVERAGE,
    CM_POOL_AVERAGE_GRADIENT,
} cm_pool_variant;
extern const cm_op cm_op_max_pool, cm_op_max_pool_indices, cm_op_max_pool_gradient;
extern const cm_op cm_op_average_pool, cm_op_average_pool_gradient;

/* A composite without attributes, which averages each plane. */
extern const cm_op cm_op_global_average_pool;

enum {
    CM_FOR_CONV = 1,
    CM_FOR_TRANSPOSE = 2,
    CM_FOR_CONV_LAYER = 4, /* with one of those two */
    CM_FOR_MAX_POOL = 8,
    CM_FOR_AVERAGE_POOL = 16,
};

/* Reads a caller's, and refuses those that are not for `taker`. */
cm_status cm_read_window_options(cm_window_options *options, const cm_window_options *given,
                                 unsigned taker, const char *function);

/* `kernel` is zero for a convolution. */
cm_window cm_window_from(const cm_window_options *given, int kernel);

/* For shape rules: checks the window, and gives y the spatial sizes that it makes of x's. */
const char *cm_window_infer(const cm_window *window, const cm_shape *x, const cm_dim kernels[],
                            cm_shape *y);

/* The same for a pool, whose window holds its kernel. */
const char *cm_pool_infer(const cm_window *window, const cm_shape *x, cm_shape *y);

/* For kernels: any of these ops at fixed sizes, padded in front to three spatial axes. Position p
 * of y meets tap k at p * strides + k * dilations - before of x. */
typedef struct cm_geometry {
    int64_t batch, groups;
    int64_t x_channels, y_channels; /* in each group */
    int64_t x[CM_MAX_SPATIAL], y[CM_MAX_SPATIAL], kernels[CM_MAX_SPATIAL];
    int64_t strides[CM_MAX_SPATIAL], dilations[CM_MAX_SPATIAL], before[CM_MAX_SPATIAL];
    int64_t x_plane, y_plane, taps; /* the products of x, y and kernels */
} cm_geometry;

/* `w` is NULL for a pool, which has one group. */
cm_geometry cm_geometry_of(const cm_window *window, const cm_layout *x, const cm_layout *w,
                           const cm_layout *y);

#endif
