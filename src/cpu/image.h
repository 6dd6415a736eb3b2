/* Convolutions and pools on channels-last images: see ops/channels_last.h. */
#ifndef CM_CPU_IMAGE_H
#define CM_CPU_IMAGE_H

#include "cpu/product.h"

/* Strides count floats. */
typedef struct cm_image {
    float *elements;
    int64_t image, axes[CM_MAX_SPATIAL], channel;
} cm_image;

/* A dense one, whose channels are last or, with `in_planes`, first. */
cm_image cm_image_of(float *elements, const int64_t sizes[], int64_t channels, bool in_planes);

typedef struct cm_convolution {
    cm_geometry g;
    cm_image x, y; /* the channels of y are side by side; a chain needs it dense */
    cm_factor w;   /* a row for each of the result's channels */
    cm_epilogue epilogue;
    bool is_direct; /* see cm_channels_last */
} cm_convolution;

static inline bool cm_is_depthwise(const cm_geometry *g) {
    return g->groups > 1 && g->x_channels == 1 && g->y_channels == 1;
}

/* As products of patches: see patches.h. The second sets the weight's gradient, from x and y. */
cm_status cm_convolve(const cm_convolution *conv);
cm_status cm_convolve_back(const cm_convolution *conv, float *w);

/* Winograd's F(4 x 4, 3 x 3), which takes a quarter of the multiplications. It mixes the elements
 * of a tile, so it leaves `*is_done` false if a result is not finite, as it does where it would not
 * be faster. */
cm_status cm_convolve_by_winograd(const cm_convolution *conv, bool *is_done);

/* Without `gradient` it sets y. With it, it adds y up at the winners. */
cm_status cm_pool_image(const cm_geometry *g, const float *x, float *y, float *gradient);

cm_cpu_kernel cm_cpu_channels_last;

#endif
