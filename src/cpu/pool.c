/* Max pools, several planes at a time, over a grid padded with minus infinity: see grid.h. */
#include "base/budget.h"
#include "cpu/cpu.h"
#include "cpu/grid.h"

#include <math.h>

/* Loads of a vector, between looks at whether to stop. */
enum { STRETCH_TAPS = 1 << 18 };

struct pool {
    cm_pool_variant variant;
    cm_grid grid;
    const float *x, *g;
    void *result;
    int64_t planes;         /* in a piece */
    const int64_t *offsets; /* of each tap in the grid */
    const int64_t *reaches; /* and in x, from the corner of its window */
};

/* The first tap of the window that is inside x, or -1. A padded tap wins only a window where
 * nothing is above minus infinity, and then this is the true winner. */
static int64_t first_inside(const cm_geometry *g, const int64_t at[]) {
    int64_t place = 0;
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        int64_t start = at[i] * g->strides[i] - g->before[i];
        int64_t tap = start < 0 ? cm_ceil_div(-start, g->dilations[i]) : 0;
        start += tap * g->dilations[i];
        if (tap >= g->kernels[i] || start >= g->x[i]) return -1;
        place = place * g->x[i] + start;
    }
    return place;
}

/* Writes one plane's winning places, or adds its gradient up at them. */
static void use_winners(const struct pool *pool, int64_t plane, const float *best,
                        const int32_t *winners) {
    const cm_geometry *g = &pool->grid.geometry;
    int64_t *places = (int64_t *)pool->result + (pool->g ? 0 : plane * g->y_plane);
    float *sums = (float *)pool->result + (pool->g ? plane * g->x_plane : 0);
    const float *gradients = pool->g ? pool->g + plane * g->y_plane : NULL;
    const int64_t *reaches = pool->reaches, width = g->y[2], stride = g->strides[2];
    if (gradients) memset(sums, 0, (size_t)g->x_plane * sizeof(float));
    for (int64_t depth = 0, out = 0; depth < g->y[0]; depth++) {
        for (int64_t row = 0; row < g->y[1]; row++) {
            int64_t flat = cm_grid_row(&pool->grid, depth, row);
            int64_t corner = ((depth * g->strides[0] - g->before[0]) * g->x[1] +
                              row * g->strides[1] - g->before[1]) *
                                 g->x[2] -
                             g->before[2];
            for (int64_t column = 0; column < width; column++, flat++, out++) {
                int64_t place = best[flat] == -INFINITY
                                    ? first_inside(g, (int64_t[]){depth, row, column})
                                    : corner + column * stride + reaches[winners[flat]];
                if (!gradients)
                    places[out] = CM_MAX(place, 0);
                else if (place >= 0)
                    sums[place] += gradients[out];
            }
        }
    }
}

static void pool_range(void *context, int64_t first, int64_t end, void *scratch) {
    const struct pool *pool = context;
    const cm_grid *grid = &pool->grid;
    const cm_geometry *g = &grid->geometry;
    const cm_kernels *kernels = cm_kernels_in_use();
    float *inputs = scratch, *best = inputs + cm_grid_size(grid, pool->planes);
    int32_t *winners = (int32_t *)(best + pool->planes * grid->length);
    int64_t count = end - first, each = CM_WIDEST_VECTOR * cm_ceil_div(STRETCH_TAPS, g->taps);

    cm_grid_fill(grid, inputs, pool->x + first * g->x_plane, count, -INFINITY);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t at = 0; at < grid->length; at += each) {
            if (at && cm_must_stop()) return;
            kernels->best_tap(best + i * grid->length + at, winners + at,
                              inputs + i * grid->channel + at, pool->offsets, (int32_t)g->taps,
                              CM_MIN(each, grid->length - at));
        }
        if (pool->variant != CM_POOL_MAX)
            use_winners(pool, first + i, best + i * grid->length, winners);
    }
    for (int64_t depth = 0; pool->variant == CM_POOL_MAX && depth < g->y[0]; depth++)
        kernels->copy_box(
            &(cm_box){{count, g->y[1], g->y[2]},
                      (float *)pool->result + first * g->y_plane + depth * g->y[1] * g->y[2],
                      {g->y_plane, g->y[2], 1},
                      best + cm_grid_row(grid, depth, 0),
                      {grid->length, grid->extents[2], 1}});
}

cm_status cm_cpu_pool(const cm_task *task, cm_storage *const slots[]) {
    struct pool pool = {(cm_pool_variant)task->op->variant, .x = cm_first(task->inputs, slots),
                        .result = cm_first(task->outputs, slots)};
    const cm_operand *y = pool.variant == CM_POOL_GRADIENT ? &task->inputs[1] : task->outputs;
    if (y != task->outputs) pool.g = cm_first(y, slots);
    cm_geometry g = cm_geometry_of(task->attributes, &task->inputs->layout, NULL, &y->layout);
    cm_dtype dtype = task->inputs->layout.dtype;
    /* A window that is nearly all padding would take the grid far more work than x has. */
    if (dtype != CM_F32 || g.taps / 64 > g.x_plane) {
        cm_plain_pool(&g, pool.variant, dtype, cm_first(task->inputs, slots), pool.g, pool.result);
        return cm_budget_check_time();
    }
    if (g.taps > INT32_MAX || !cm_grid_plan(&pool.grid, &g, cm_kernels_in_use()->lanes))
        return cm_status_of(cm_fail_memory());

    int64_t *offsets = cm_shared_scratch(2 * (size_t)g.taps * sizeof(int64_t));
    if (!offsets) return CM_ERROR_MEMORY;
    int64_t *reaches = offsets + g.taps;
    cm_grid_offsets(&pool.grid, 1, offsets);
    cm_layout window = {
        CM_F32,
        CM_MAX_SPATIAL,
        0,
        {g.kernels[0], g.kernels[1], g.kernels[2]},
        {g.dilations[0] * g.x[1] * g.x[2], g.dilations[1] * g.x[2], g.dilations[2]}};
    for (int64_t tap = 0; tap < g.taps; tap++) reaches[tap] = cm_layout_locate(&window, tap);
    pool.offsets = offsets;
    pool.reaches = reaches;

    /* Few enough planes that their grid stays in the nearest cache. */
    int64_t cost = 4 * pool.grid.channel;
    pool.planes = cm_ceil_div(CM_GRAIN, cost);
    size_t floats =
        (size_t)(cm_grid_size(&pool.grid, pool.planes) + (pool.planes + 1) * pool.grid.length);
    return cm_cpu_ranges(g.batch * g.x_channels, cost, floats * sizeof(float), pool_range, &pool);
}
