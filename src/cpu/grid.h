/* A copy of a window op's input in which each tap is one contiguous run.
 *
 * The input is padded, and split into one plane for each phase of the stride. Outputs are numbered
 * along the rows of those planes, so output p meets tap k at offsets[k] + p. That makes a
 * convolution a matrix product without unfolding the input, at the price of a few unwanted outputs
 * at the end of each row. */
#ifndef CM_CPU_GRID_H
#define CM_CPU_GRID_H

#include "cpu/kernels.h"
#include "ops/window.h"

typedef struct cm_grid {
    cm_geometry geometry;
    int64_t phases[CM_MAX_SPATIAL], extents[CM_MAX_SPATIAL];
    int64_t plane;   /* floats for one phase */
    int64_t channel; /* for all the phases of one channel */
    int64_t
        length; /* outputs, wanted or not: whole vectors, which may read past the last channel */
} cm_grid;

int64_t cm_common_divisor(int64_t a, int64_t b);

/* False if its size would overflow. */
bool cm_grid_plan(cm_grid *grid, const cm_geometry *geometry, int lanes);

/* The floats that `channels` need. */
int64_t cm_grid_size(const cm_grid *grid, int64_t channels);

/* (channels, taps) */
void cm_grid_offsets(const cm_grid *grid, int64_t channels, int64_t offsets[]);

/* Fills it from (channels, x...), with `padding` around. */
void cm_grid_fill(const cm_grid *grid, float *to, const float *x, int64_t channels, float padding);

/* Where the first output of a row is, for the row's places on the first two axes. */
static inline int64_t cm_grid_row(const cm_grid *grid, int64_t depth, int64_t row) {
    return (depth * grid->extents[1] + row) * grid->extents[2];
}

/* ---- Bands: parts of a large output, cut along one axis, whose grids fit in a cache ---- */

typedef struct cm_bands {
    int axis;
    int64_t rows, count; /* all but the last band have `rows` */
} cm_bands;

/* `floats` is what one output place costs. There are at least `least` bands if they stay wide. */
cm_bands cm_bands_of(const cm_geometry *geometry, int64_t floats, int64_t least);

/* The geometry whose output is band `index`. */
cm_geometry cm_band(const cm_geometry *geometry, const cm_bands *bands, int64_t index);

#endif
