/* A convolution is the product of its patches and its filters. The gradient of the filters is that
 * of the transposed patches and the result's gradient. */
#include "cpu/patches.h"

/* The channels are shared out a panel at a time, or in whole groups. */
struct work {
    cm_patch_plan plan;
    cm_share_axis lines, channels;
    float *sums; /* for the gradient: (shares of the lines, x_channels, taps, channels of y) */
};

/* One product's worth of a thread's channels: a group, or for a depthwise convolution all. */
struct slab {
    int64_t x, y;    /* the first channels */
    int64_t columns; /* channels of y */
};

static bool has_slabs(const cm_geometry *g) {
    return g->groups > 1 && !cm_is_depthwise(g);
}

static struct slab slab_at(const cm_geometry *g, int64_t y, int64_t end) {
    if (cm_is_depthwise(g)) return (struct slab){y, y, end - y};
    return (struct slab){y / g->y_channels * g->x_channels, y, CM_MIN(end - y, g->y_channels)};
}

static int64_t channels_read(const cm_geometry *g, int64_t y_channels) {
    return g->groups > 1 ? y_channels / g->y_channels * g->x_channels : g->x_channels;
}

static cm_share_axis channels_of(const cm_geometry *g) {
    return (cm_share_axis){g->groups * g->y_channels, has_slabs(g) ? g->y_channels : CM_PANEL, 1,
                           12, 1};
}

static size_t scratch_bytes(const struct work *work) {
    return cm_workspace_bytes() + work->plan.bytes;
}

/* Calls `multiply` for each part and slab of an item. */
typedef void slab_work(const struct work *work, int64_t share, bool is_first,
                       const cm_patches *patches, struct slab slab, cm_workspace *workspace);

static void each_slab(const struct work *work, int64_t item, void *scratch, slab_work *multiply) {
    const cm_geometry *g = &work->plan.conv->g;
    int64_t share = item / work->channels.shares, across = item % work->channels.shares;
    int64_t first = cm_share_start(&work->channels, across);
    int64_t end = cm_share_start(&work->channels, across + 1), x = slab_at(g, first, end).x;
    int64_t top = cm_share_start(&work->lines, share);
    int64_t bottom = cm_share_start(&work->lines, share + 1);
    cm_workspace workspace = {scratch};
    cm_patches patches;
    for (int64_t line = top; first < end && line < bottom; line += patches.lines) {
        patches = cm_load_patches(&work->plan, line, bottom, x, channels_read(g, end - first),
                                  (char *)scratch + cm_workspace_bytes());
        const float *elements = patches.elements;
        for (struct slab slab = {.y = first}; slab.y < end; slab.y += slab.columns) {
            slab = slab_at(g, slab.y, end);
            patches.elements = elements + (slab.x - x) * patches.channel;
            multiply(work, share, line == top, &patches, slab, &workspace);
        }
    }
}

/* ---- Forward ---- */

static void multiply_filters(const struct work *work, int64_t share, bool is_first,
                             const cm_patches *patches, struct slab slab, cm_workspace *workspace) {
    (void)share;
    (void)is_first;
    const cm_convolution *conv = work->plan.conv;
    cm_multiplication product = {{patches->count, slab.columns, conv->g.x_channels * conv->g.taps,
                                  patches->elements, .a_rows = patches->places, patches->offsets,
                                  .y = conv->y.elements + slab.y, conv->y.axes[2],
                                  patches->results},
                                 cm_factor_from(conv->w, 0, slab.y),
                                 cm_epilogue_from(conv->epilogue, patches->first_place, slab.y),
                                 cm_is_depthwise(&conv->g)};
    if (conv->epilogue.chain) {
        product.tiles.y += patches->results[0];
        product.tiles.y_rows = NULL;
    }
    cm_multiply(&product, workspace);
}

static void forward_item(void *context, int64_t item, void *scratch) {
    each_slab(context, item, scratch, multiply_filters);
}

cm_status cm_convolve(const cm_convolution *conv) {
    bool is_done = false;
    CM_TRY(cm_convolve_by_winograd(conv, &is_done));
    if (is_done) return CM_OK;
    const cm_geometry *g = &conv->g;
    struct work work = {.channels = channels_of(g)};
    CM_TRY(cm_plan_patches(&work.plan, conv, g->groups * g->x_channels, false));
    work.lines =
        (cm_share_axis){g->batch * work.plan.lines, 1, (double)work.plan.line_places, 8, 1};
    /* Its neighbours share out rows, and each core has those in its cache. */
    if (g->groups > 1) work.lines.cost = (double)work.channels.count / 8;
    cm_choose_shares(&work.lines, &work.channels, g->x_channels * g->taps);
    return cm_cpu_parallel(work.lines.shares * work.channels.shares, scratch_bytes(&work),
                           forward_item, &work);
}

/* ---- The gradient of the filters. Shares of the lines make sums of their own. ---- */

static int64_t weight_count(const cm_geometry *g) {
    return g->groups * g->x_channels * g->taps * g->y_channels;
}

/* A strip takes neighbouring channels of one tap, which lie in one line of the cache. */
static void multiply_gradient(const struct work *work, int64_t share, bool is_first,
                              const cm_patches *patches, struct slab slab,
                              cm_workspace *workspace) {
    enum { MOST_ROWS = 288 };
    const cm_convolution *conv = work->plan.conv;
    const cm_geometry *g = &conv->g;
    int64_t columns = conv->y.axes[2], rows = g->x_channels * g->taps;
    workspace->held.values = NULL;
    for (int64_t first = 0, tap = 0, channel = 0; first < rows; first += MOST_ROWS) {
        int64_t offsets[MOST_ROWS], results[MOST_ROWS], count = CM_MIN(rows - first, MOST_ROWS);
        for (int64_t i = 0; i < count; i++) {
            offsets[i] = patches->offsets[channel * g->taps + tap];
            results[i] = (channel * g->taps + tap) * columns;
            if (++channel < g->x_channels) continue;
            channel = 0;
            tap++;
        }
        cm_multiplication product = {
            {count, slab.columns, patches->count, patches->elements, .a_rows = offsets,
             patches->places, .y = work->sums + share * weight_count(g) + slab.y, .y_rows = results,
             !is_first},
            cm_factor_of(conv->y.elements + patches->first_place * columns + slab.y, columns, 1),
            .by_column = cm_is_depthwise(g)};
        cm_multiply(&product, workspace);
    }
}

static void gradient_item(void *context, int64_t item, void *scratch) {
    each_slab(context, item, scratch, multiply_gradient);
}

struct total {
    const struct work *work;
    float *w;
};

/* For a range of panels of rows: adds the shares up in the first, and transposes that into w. */
static void add_shares(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct total *total = context;
    const struct work *work = total->work;
    const cm_geometry *g = &work->plan.conv->g;
    const cm_tile_kernels *kernels = cm_kernels_in_use()->tiles;
    int64_t rows = g->x_channels * g->taps, columns = g->groups * g->y_channels;
    for (int64_t row = first * CM_PANEL; row < CM_MIN(end * CM_PANEL, rows); row += CM_PANEL) {
        int64_t count = CM_MIN(rows - row, CM_PANEL);
        float *sums = work->sums + row * columns, one = 1;
        if (work->lines.shares > 1)
            kernels->multiply(&(cm_tiles){1, count * columns, work->lines.shares, &one, .b = sums,
                                          weight_count(g), CM_PANEL, sums});
        kernels->transpose(total->w + row, rows, sums, columns, count, columns);
    }
}

cm_status cm_convolve_back(const cm_convolution *conv, float *w) {
    enum { MOST_SHARES = 8, MOST_SUMS = 1 << 19, SHARE_PLACES = 512 };
    const cm_geometry *g = &conv->g;
    int64_t count = weight_count(g);
    if (!g->batch) {
        memset(w, 0, (size_t)count * sizeof(float));
        return CM_OK;
    }
    struct work work = {.channels = channels_of(g)};
    CM_TRY(cm_plan_patches(&work.plan, conv, g->groups * g->x_channels, !cm_is_depthwise(g)));
    work.lines = (cm_share_axis){g->batch * work.plan.lines, 1, .shares = MOST_SHARES};
    while (work.lines.shares > 1 &&
           (work.lines.shares * count > MOST_SUMS || work.lines.shares > work.lines.count ||
            work.lines.shares * SHARE_PLACES > g->batch * g->y_plane))
        work.lines.shares /= 2;
    work.channels.shares = cm_ceil_div(cm_threads(), work.lines.shares);
    work.sums = cm_shared_scratch((size_t)(work.lines.shares * count) * sizeof(float));
    if (!work.sums) return CM_ERROR_MEMORY;
    CM_TRY(cm_cpu_parallel(work.lines.shares * work.channels.shares, scratch_bytes(&work),
                           gradient_item, &work));
    return cm_cpu_ranges(cm_ceil_div(g->x_channels * g->taps, CM_PANEL),
                         work.channels.count * work.lines.shares * 4, 0, add_shares,
                         &(struct total){&work, w});
}
