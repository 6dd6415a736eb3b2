/* Max pools on channels-last images. A window is cut down to its taps that are inside x. */
#include "cpu/image.h"
#include "cpu/image_kernels.h"

struct pool {
    const cm_geometry *g;
    const float *x;
    float *y, *gradient;
};

/* Along one axis: the first place that a window has inside x, and how many it has. */
struct reach {
    int64_t start, taps;
};

static struct reach reach_of(const cm_geometry *g, int axis, int64_t place) {
    int64_t start = place * g->strides[axis] - g->before[axis], step = g->dilations[axis];
    int64_t first = start < 0 ? cm_ceil_div(-start, step) : 0;
    int64_t end = CM_MIN(cm_ceil_div(CM_MAX(g->x[axis] - start, 0), step), g->kernels[axis]);
    return end > first ? (struct reach){start + first * step, end - first} : (struct reach){0};
}

/* Rows are numbered through the batch. Those of the windows that are whole go together. */
static void pool_row(const struct pool *pool, int64_t row, int64_t *offsets) {
    const cm_geometry *g = pool->g;
    const cm_image_kernels *kernels = cm_kernels_in_use()->images;
    cm_image x = cm_image_of(NULL, g->x, g->x_channels, false);
    struct reach down = reach_of(g, 1, row % g->y[1]),
                 deep = reach_of(g, 0, row / g->y[1] % g->y[0]);
    int64_t last_start = g->x[2] - 1 - (g->kernels[2] - 1) * g->dilations[2] + g->before[2];
    for (int64_t column = 0, count; column < g->y[2]; column += count) {
        struct reach across = reach_of(g, 2, column);
        count = across.taps < g->kernels[2]
                    ? 1
                    : CM_MIN(last_start / g->strides[2] + 1, g->y[2]) - column;
        int64_t taps = 0, start = row / g->y[1] / g->y[0] * x.image + deep.start * x.axes[0] +
                                  down.start * x.axes[1] + across.start * x.axes[2];
        for (int64_t i = 0; i < deep.taps; i++)
            for (int64_t j = 0; j < down.taps; j++)
                for (int64_t k = 0; k < across.taps; k++)
                    offsets[taps++] = i * g->dilations[0] * x.axes[0] +
                                      j * g->dilations[1] * x.axes[1] +
                                      k * g->dilations[2] * x.axes[2];
        (pool->gradient ? kernels->pool_back : kernels->pool)(
            &(cm_windows){count, taps, g->x_channels, pool->x + start, g->strides[2] * x.axes[2],
                          offsets, pool->y + (row * g->y[2] + column) * g->x_channels,
                          g->x_channels, pool->gradient ? pool->gradient + start : NULL});
    }
}

static void pool_rows(void *context, int64_t first, int64_t end, void *scratch) {
    for (int64_t row = first; row < end; row++) pool_row(context, row, scratch);
}

/* Windows may overlap, so an image is one thread's. */
static void pool_images_back(void *context, int64_t first, int64_t end, void *scratch) {
    const struct pool *pool = context;
    int64_t size = pool->g->x_plane * pool->g->x_channels, rows = pool->g->y[0] * pool->g->y[1];
    for (int64_t image = first; image < end; image++) {
        memset(pool->gradient + image * size, 0, (size_t)size * sizeof(float));
        pool_rows(context, image * rows, (image + 1) * rows, scratch);
    }
}

cm_status cm_pool_image(const cm_geometry *g, const float *x, float *y, float *gradient) {
    struct pool pool = {g, x, y, gradient};
    int64_t taps = 1;
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++) taps *= CM_MIN(g->kernels[axis], g->x[axis]);
    if (taps > INT32_MAX) return cm_status_of(cm_fail_memory());
    size_t scratch = (size_t)taps * sizeof(int64_t);
    if (gradient)
        return cm_cpu_ranges(g->batch, g->x_plane * g->x_channels, scratch, pool_images_back,
                             &pool);
    return cm_cpu_ranges(g->batch * g->y[0] * g->y[1], g->y[2] * g->x_channels, scratch, pool_rows,
                         &pool);
}
