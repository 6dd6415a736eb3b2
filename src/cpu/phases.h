/* The gradient of a convolution's x. The places of x that are a whole number of strides apart meet
 * the same taps, which are evenly spaced. So each such phase of x is a convolution of y, at stride
 * 1, by those taps reversed. */
#ifndef CM_CPU_PHASES_H
#define CM_CPU_PHASES_H

#include "cpu/cpu.h"

typedef struct cm_phase {
    cm_geometry geometry;       /* whose x is the gradient of y */
    const float *w;             /* in the shared scratch */
    int64_t at[CM_MAX_SPATIAL]; /* its first place */
} cm_phase;

cm_status cm_each_phase(const cm_geometry *g, const float *w,
                        cm_status (*convolve)(void *context, const cm_phase *phase), void *context);

#endif
