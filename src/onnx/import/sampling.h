/* Reading images between their elements. */
#ifndef CM_ONNX_IMPORT_SAMPLING_H
#define CM_ONNX_IMPORT_SAMPLING_H

#include "onnx/import/common.h"

/* The weight of an element at some distance from the point that is read: Keys's cubic, whose slope
 * at a distance of 1 is `slope`. */
cm_tensor *cm_cubic_weight(cm_tensor *distance, double slope);

/* Along one axis, the elements that make up each point. All of these broadcast together. */
typedef struct cm_taps {
    int count;
    cm_tensor *places[4];  /* I64, inside the axis */
    cm_tensor *weights[4]; /* NULL for 1 */
    cm_tensor *counts[4];  /* BOOL, false where it reads a zero instead; or NULL */
} cm_taps;

/* What lies beyond an axis. */
typedef enum cm_border {
    CM_BORDER_ZEROS,
    CM_BORDER_NEAREST,
    CM_BORDER_MIRROR_EDGES,
    CM_BORDER_MIRROR_CENTRES
} cm_border;

/* For points at float coordinates, where element i is at i. One tap is the nearest element, two
 * blend linearly and four cubically. */
cm_taps cm_taps_at(cm_tensor *points, int count, cm_dim size, cm_border border);

typedef struct cm_images {
    cm_tensor *table; /* (channels, all the images' elements) */
    cm_shape sizes;
} cm_images;

/* Of x (images, channels, ...). */
cm_images cm_images_of(cm_tensor *x);

/* (channels, points...), from the images with those I64 numbers, and taps for each axis. `combine`
 * makes one of the weighted elements. */
cm_tensor *cm_sample(const cm_images *images, cm_tensor *numbers, const cm_taps taps[],
                     cm_scalar_function combine);

#endif
