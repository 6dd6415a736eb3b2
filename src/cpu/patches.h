/* The windows of a part of an image, as a matrix that tiles can read without unfolding it: output
 * place p meets tap t of channel c at elements[places[p] + offsets[c taps + t]]. Where there is
 * padding, that is in a copy.
 *
 * A *line* is one step along the output's first axis that is longer than 1, and lines are numbered
 * through the whole batch. A part is some lines of one image, or some whole images. */
#ifndef CM_CPU_PATCHES_H
#define CM_CPU_PATCHES_H

#include "cpu/image.h"

typedef struct cm_patch_plan {
    const cm_convolution *conv;
    int axis;
    int64_t lines, line_places; /* in an image, and in a line */
    int64_t most_lines;         /* in a part */
    int64_t pixel;              /* floats in the copy, or 0 if x is read where it lies */
    size_t bytes;               /* of scratch, a multiple of 64 */
} cm_patch_plan;

/* For parts with up to `channels` of x. With `spreads`, neighbouring pixels fall in different sets
 * of the cache, for a reader that walks from one to the next. */
cm_status cm_plan_patches(cm_patch_plan *plan, const cm_convolution *conv, int64_t channels,
                          bool spreads);

typedef struct cm_patches {
    int64_t lines, first_place, count;
    const float *elements;
    int64_t channel;           /* the stride */
    int64_t *places, *offsets; /* the second for one group */
    int64_t *results;          /* where each place is in y */
} cm_patches;

/* The part that starts at `line`, and stops at `end` or before. */
cm_patches cm_load_patches(const cm_patch_plan *plan, int64_t line, int64_t end,
                           int64_t first_channel, int64_t channels, void *scratch);

#endif
