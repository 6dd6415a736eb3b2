#include "cpu/grid.h"

enum { CACHED_FLOATS = 1 << 16, LEAST_BAND = 192 };

int64_t cm_common_divisor(int64_t a, int64_t b) {
    return b ? cm_common_divisor(b, a % b) : a;
}

bool cm_grid_plan(cm_grid *grid, const cm_geometry *g, int lanes) {
    *grid = (cm_grid){*g, .plane = 1, .channel = 1};
    double size = (double)(g->x_channels + g->y_channels + 1);
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        int64_t period = g->strides[i] / cm_common_divisor(g->strides[i], g->dilations[i]);
        grid->phases[i] = CM_MIN(g->kernels[i], period);
        grid->extents[i] = g->y[i] + CM_MAX(g->kernels[i] - 1, 0) * g->dilations[i] / g->strides[i];
        size *= (double)(grid->phases[i] + 1) * (double)grid->extents[i];
        if (size > 0x1p56) return false;
        grid->plane *= grid->extents[i];
        grid->channel *= grid->phases[i] * grid->extents[i];
    }
    int64_t outputs = cm_grid_row(grid, g->y[0] - 1, g->y[1] - 1) + g->y[2];
    grid->length = cm_ceil_div(outputs, lanes) * lanes;
    return true;
}

int64_t cm_grid_size(const cm_grid *grid, int64_t channels) {
    return (cm_ceil_div(grid->channel * channels, CM_WIDEST_VECTOR) + 1) * CM_WIDEST_VECTOR;
}

void cm_grid_offsets(const cm_grid *grid, int64_t channels, int64_t offsets[]) {
    const cm_geometry *g = &grid->geometry;
    for (int64_t tap = 0; channels && tap < g->taps; tap++) {
        int64_t k[] = {tap / g->kernels[2] / g->kernels[1], tap / g->kernels[2] % g->kernels[1],
                       tap % g->kernels[2]};
        int64_t phase = 0, shift = 0;
        for (int i = 0; i < CM_MAX_SPATIAL; i++) {
            phase = phase * grid->phases[i] + k[i] % grid->phases[i];
            shift = shift * grid->extents[i] + k[i] * g->dilations[i] / g->strides[i];
        }
        offsets[tap] = phase * grid->plane + shift;
    }
    for (int64_t i = g->taps; i < channels * g->taps; i++)
        offsets[i] = offsets[i - g->taps] + grid->channel;
}

/* Places `first` to `end` - 1 along an axis of a phase's plane are inside x, from `start`. */
struct inside {
    int64_t first, end, start;
};

static struct inside inside_of(const cm_grid *grid, int axis, int64_t phase) {
    const cm_geometry *g = &grid->geometry;
    int64_t stride = g->strides[axis],
            origin = phase * g->dilations[axis] % stride - g->before[axis];
    int64_t first = origin < 0 ? cm_ceil_div(-origin, stride) : 0;
    int64_t end = g->x[axis] > origin ? cm_ceil_div(g->x[axis] - origin, stride) : 0;
    return (struct inside){first, CM_MIN(end, grid->extents[axis]), origin + first * stride};
}

void cm_grid_fill(const cm_grid *grid, float *to, const float *x, int64_t channels, float padding) {
    const cm_geometry *g = &grid->geometry;
    const cm_kernels *kernels = cm_kernels_in_use();
    kernels->fill(to, padding, cm_grid_size(grid, channels));
    for (int64_t phase = 0; phase * grid->plane < grid->channel; phase++) {
        struct inside depths = inside_of(grid, 0, phase / grid->phases[2] / grid->phases[1]);
        struct inside rows = inside_of(grid, 1, phase / grid->phases[2] % grid->phases[1]);
        struct inside columns = inside_of(grid, 2, phase % grid->phases[2]);
        if (rows.first >= rows.end || columns.first >= columns.end) continue;
        for (int64_t depth = depths.first; depth < depths.end; depth++) {
            int64_t level = depths.start + (depth - depths.first) * g->strides[0];
            kernels->copy_box(&(cm_box){
                {channels, rows.end - rows.first, columns.end - columns.first},
                to + phase * grid->plane + cm_grid_row(grid, depth, rows.first) + columns.first,
                {grid->channel, grid->extents[2], 1},
                x + (level * g->x[1] + rows.start) * g->x[2] + columns.start,
                {g->x_plane, g->strides[1] * g->x[2], g->strides[2]},
            });
        }
    }
}

cm_bands cm_bands_of(const cm_geometry *g, int64_t floats, int64_t least) {
    int axis = g->y[0] > 1 ? 0 : g->y[1] > 1 ? 1 : 2;
    int64_t row = g->y_plane / g->y[axis];
    int64_t places = CM_MIN(CACHED_FLOATS / CM_MAX(floats, 1), cm_ceil_div(g->y_plane, least));
    int64_t count = cm_ceil_div(g->y[axis], cm_ceil_div(CM_MAX(places, LEAST_BAND), row));
    int64_t rows = cm_ceil_div(g->y[axis], count);
    return (cm_bands){axis, rows, cm_ceil_div(g->y[axis], rows)};
}

cm_geometry cm_band(const cm_geometry *geometry, const cm_bands *bands, int64_t index) {
    cm_geometry band = *geometry;
    int64_t first = index * bands->rows;
    band.y[bands->axis] = CM_MIN(bands->rows, band.y[bands->axis] - first);
    band.before[bands->axis] -= first * band.strides[bands->axis];
    band.y_plane = band.y[0] * band.y[1] * band.y[2];
    return band;
}
