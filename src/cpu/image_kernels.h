/* Loops along the channels of a few pixels, from image_kernels.c. */
#ifndef CM_CPU_IMAGE_KERNELS_H
#define CM_CPU_IMAGE_KERNELS_H

#include "cpu/tiles.h"

/* Winograd's tiles have 6 x 6 points, which give 4 x 4 results. */
enum { CM_POINTS_SIDE = 6, CM_POINTS = 36, CM_RESULTS_SIDE = 4, CM_RESULTS = 16 };

/* Of what multiply_points takes at once. */
enum { CM_STRIP_TILES = 4, CM_STRIP_DEPTH = 32 };

/* A square of pixels, of which only the rows and columns from `first` to `end` - 1 exist. Pixel
 * (i, j) is at corner + i steps[0] + j steps[1]. */
typedef struct cm_pixels {
    int64_t corner, steps[2];
    int64_t first[2], end[2];
} cm_pixels;

/* Windows in a row that have the same taps inside x: tap t of window i is at
 * x[i x_step + offsets[t]]. */
typedef struct cm_windows {
    int64_t count, taps, channels;
    const float *x;
    int64_t x_step;
    const int64_t *offsets;
    float *y;
    int64_t y_step;
    float *gradient; /* of x, laid out as that is */
} cm_windows;

typedef struct cm_image_kernels {
    /* Each point is `point` floats from the one before. The filters are (channels, 9, panel), and
     * give (channels, panel) at each point. */
    void (*transform_pixels)(float *to, int64_t point, const float *x, const cm_pixels *square,
                             int64_t channels);
    void (*transform_filters)(float *to, int64_t point, const float *filters, int64_t channels);
    /* Multiplies pixels (points, CM_STRIP_TILES, CM_STRIP_DEPTH) by filters that it transforms in
     * registers, for sums (points, CM_STRIP_TILES, panel). NULL where they would not fit there. */
    void (*multiply_points)(float *sums, const float *pixels, const float *filters,
                            int64_t channels, bool adds, cm_ahead *ahead);
    /* The addend starts at the square's corner, and has `width` pixels to a row of the image. False
     * if a sum was not finite. */
    bool (*transform_sums)(float *y, const cm_pixels *square, const cm_finish *finish,
                           int64_t width, const float *sums, int64_t point, int64_t columns);

    /* A winner is as ops/window.h says. The second adds y to the gradient there. */
    void (*pool)(const cm_windows *windows);
    void (*pool_back)(const cm_windows *windows);
} cm_image_kernels;

#endif
