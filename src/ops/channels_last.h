/* The window ops in F32, on images that are (batch, spatial axes..., channels). Weights keep their
 * usual shape. Only a plan holds these ops: see runtime/layout.h. */
#ifndef CM_OPS_CHANNELS_LAST_H
#define CM_OPS_CHANNELS_LAST_H

#include "ops/stored.h"

typedef enum cm_channels_last_variant {
    CM_LAST_CONV, /* its weight may be in small storage */
    CM_LAST_CONV_TRANSPOSE,
    CM_LAST_CONV_WEIGHT,
    CM_LAST_MAX_POOL,
    CM_LAST_MAX_POOL_GRADIENT,
    CM_CHANNELS_LAST_COUNT,
} cm_channels_last_variant;

typedef struct cm_channels_last {
    cm_packing packing;
    cm_window window;     /* its `result` has the channels first */
    int64_t reads_planes; /* so has the x of a convolution, or of its weight's gradient */
    int64_t is_direct;    /* it takes the sums as they are written, and so is exact for integers */
} cm_channels_last;

extern const cm_op cm_channels_last_ops[CM_CHANNELS_LAST_COUNT];

/* The op that each stands for; how many of its first inputs are images; and whether it gives one.
 */
extern const struct cm_channels_first {
    const cm_op *op;
    int images;
    bool gives_image;
} cm_channels_first[CM_CHANNELS_LAST_COUNT];

/* Where an axis of (batch, channels, spatial axes...) is when the channels are last. */
static inline int cm_axis_when_last(int axis, int rank) {
    return axis == 1 ? rank - 1 : axis ? axis - 1 : 0;
}

cm_shape cm_shape_channels_last(cm_shape shape);

#endif
