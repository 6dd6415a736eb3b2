/* Resampling a tensor to other sizes, one axis after another. */
#ifndef CM_OPS_RESIZE_H
#define CM_OPS_RESIZE_H

#include "trace/apply.h"

/* Where in the input position i of the output lies, at a scale of s. */
typedef enum cm_coordinates {
    CM_HALF_PIXEL,         /* (i + 1/2) / s - 1/2 */
    CM_PYTORCH_HALF_PIXEL, /* the same, but 0 if the output has one position */
    CM_ALIGN_CORNERS,      /* i (input - 1) / (output - 1) */
    CM_ASYMMETRIC,         /* i / s */
} cm_coordinates;

/* What it takes from there: a neighbour by one of four rules, or a blend of both. */
typedef enum cm_sampling {
    CM_SAMPLE_HALF_DOWN,
    CM_SAMPLE_HALF_UP,
    CM_SAMPLE_FLOOR,
    CM_SAMPLE_CEIL,
    CM_SAMPLE_LINEAR,
} cm_sampling;

/* Positions are worked out in integers, so that a neighbour never depends on rounding. */
typedef struct cm_resize_attributes {
    int64_t coordinates, sampling;
    cm_shape shape; /* the result's, with a scale of output / input; or of rank 0 to go by: */
    int64_t numerators[CM_MAX_RANK], denominators[CM_MAX_RANK]; /* each axis's scale */
} cm_resize_attributes;

extern const cm_op cm_op_resize;

/* Sets an axis's scale to the simplest fraction that is `scale` in F32: 7 / 10 for 0.7. */
cm_status cm_set_resize_scale(cm_resize_attributes *resize, int axis, double scale);

/* For public functions that take a size for each spatial axis of x. */
cm_status cm_check_spatial_sizes(const cm_tensor *x, const cm_shape *sizes, const char *function);

#endif
