/* A 3 x 3 convolution as 36 small products, one for each point of a transformed tile. The filters
 * are transformed as they are needed: that is cheaper than reading four times as much from memory.
 * Where there are registers enough that is done in them, for each strip of a few tiles. Otherwise
 * all of a thread's tiles are one strip, and the transformed filters go through the cache. */
#include "cpu/image.h"
#include "cpu/image_kernels.h"

#include <stdatomic.h>

enum {
    LEAST_CHANNELS = 16,
    LEAST_TILES = 4,
    MOST_TILES = 56, /* that one reading of the filters serves */
    DEPTH = 64,      /* channels in a product */
    PACKED_DEPTH = 16,
    CACHED_PIXELS = 5 << 10, /* tiles times channels */
    WIDTH = CM_PANEL,
};

struct work {
    const cm_convolution *conv;
    int64_t down, across; /* tiles in an image */
    cm_share_axis tiles, columns;
    bool in_registers;
    atomic_bool is_spoiled;
};

/* Large points are an odd number of cache lines apart, so that they fall in different sets. */
static int64_t point_floats(const struct work *work, int64_t floats) {
    return work->in_registers ? floats : (cm_ceil_div(floats, CM_PANEL) | 1) * CM_PANEL;
}

enum {
    FILTER_POINT = DEPTH * WIDTH + CM_PANEL,
    MOST_SUM_POINT = MOST_TILES * WIDTH + CM_PANEL,
    MOST_PIXEL_POINT = MOST_TILES * DEPTH + CM_PANEL,
};

struct memory {
    float packed[CM_STRIP_DEPTH * 9 * CM_PANEL];
    float filters[CM_POINTS * FILTER_POINT], sums[CM_POINTS * MOST_SUM_POINT];
    cm_pixels results[MOST_TILES];
    int64_t places[MOST_TILES];  /* of their corners, among all pixels */
    _Alignas(64) float pixels[]; /* (blocks of channels, strips, points, tiles, channels) */
};

/* Some tiles of one thread. */
struct batch {
    struct work *work;
    struct memory *memory;
    int64_t count, depth;  /* the second is that of a whole block */
    int64_t strip, strips; /* the tiles in one, and their number */
    int64_t pixel_point, sum_point;
};

/* Where the first point of a tile is, if each point of a strip takes `point` floats. */
static int64_t tile_at(const struct batch *batch, int64_t tile, int64_t point, int64_t width) {
    return tile / batch->strip * CM_POINTS * point + tile % batch->strip * width;
}

static cm_pixels square_at(const cm_image *image, const int64_t sizes[], int64_t number,
                           int64_t top, int64_t left) {
    return (cm_pixels){number * image->image + top * image->axes[1] + left * image->axes[2],
                       {image->axes[1], image->axes[2]},
                       {-top, -left},
                       {sizes[1] - top, sizes[2] - left}};
}

static void load_tiles(const struct batch *batch, int64_t first) {
    const struct work *work = batch->work;
    const cm_convolution *conv = work->conv;
    const cm_geometry *g = &conv->g;
    int64_t image = first / work->across / work->down;
    int64_t top = first / work->across % work->down * CM_RESULTS_SIDE;
    int64_t left = first % work->across * CM_RESULTS_SIDE;
    for (int64_t i = 0; i < batch->strips * batch->strip; i++) {
        batch->memory->results[i] = square_at(&conv->y, g->y, image, top, left);
        batch->memory->places[i] = (image * g->y[1] + top) * g->y[2] + left;
        cm_pixels pixels =
            square_at(&conv->x, g->x, image, top - g->before[1], left - g->before[2]);
        if (i >= batch->count) pixels = (cm_pixels){0}; /* zeros fill the last strip */
        float *to = batch->memory->pixels + tile_at(batch, i, batch->pixel_point, batch->depth);
        for (int64_t at = 0; at < g->x_channels;
             at += batch->depth, to += batch->strips * CM_POINTS * batch->pixel_point)
            cm_kernels_in_use()->images->transform_pixels(to, batch->pixel_point,
                                                          conv->x.elements + at, &pixels,
                                                          CM_MIN(g->x_channels - at, batch->depth));
        if ((left += CM_RESULTS_SIDE) < g->y[2]) continue;
        left = 0;
        if ((top += CM_RESULTS_SIDE) < g->y[1]) continue;
        top = 0;
        image++;
    }
}

/* Some channels of a panel of the filters, and the pixels that they meet. */
struct block {
    cm_factor w;
    int64_t depth, columns;
    const float *pixels;
    bool adds;
    cm_ahead *ahead;
};

static void multiply_in_registers(const struct batch *batch, const struct block *block) {
    struct memory *memory = batch->memory;
    cm_factor_pack(&block->w, block->depth * 9, block->columns, memory->packed);
    for (int64_t i = 0; i < batch->strips; i++)
        cm_kernels_in_use()->images->multiply_points(
            memory->sums + i * CM_POINTS * batch->sum_point,
            block->pixels + i * CM_POINTS * batch->pixel_point, memory->packed, block->depth,
            block->adds, block->ahead);
}

static void multiply_through_cache(const struct batch *batch, const struct block *block) {
    const cm_kernels *kernels = cm_kernels_in_use();
    struct memory *memory = batch->memory;
    for (int64_t at = 0; at < block->depth; at += PACKED_DEPTH) {
        int64_t count = CM_MIN(block->depth - at, PACKED_DEPTH);
        cm_factor w = cm_factor_from(block->w, at * 9, 0);
        cm_factor_pack(&w, count * 9, block->columns, memory->packed);
        kernels->images->transform_filters(memory->filters + at * CM_PANEL, FILTER_POINT,
                                           memory->packed, count);
    }
    cm_tiles t = {
        batch->count,       block->columns,  block->depth,        .a_down = batch->depth, 1,
        .b_down = CM_PANEL, .y_down = WIDTH, .adds = block->adds, .ahead = block->ahead};
    for (int64_t p = 0; p < CM_POINTS; p++) {
        t.a = block->pixels + p * batch->pixel_point;
        t.b = memory->filters + p * FILTER_POINT;
        t.y = memory->sums + p * batch->sum_point;
        kernels->tiles->multiply(&t);
    }
}

static void multiply_panel(const struct batch *batch, int64_t column, int64_t end) {
    const cm_convolution *conv = batch->work->conv;
    const cm_kernels *kernels = cm_kernels_in_use();
    struct memory *memory = batch->memory;
    int64_t channels = conv->g.x_channels, columns = CM_MIN(end - column, WIDTH);
    int64_t passes = batch->work->in_registers
                         ? CM_POINTS_SIDE * batch->strips
                         : CM_POINTS * cm_ceil_div(batch->count, CM_TILE_ROWS);
    if (columns < CM_PANEL) memset(memory->packed, 0, sizeof memory->packed);
    const float *pixels = memory->pixels;
    for (int64_t channel = 0; channel < channels; channel += batch->depth) {
        int64_t depth = CM_MIN(channels - channel, batch->depth);
        bool wraps = channel + depth == channels;
        int64_t next_channel = wraps ? 0 : channel + depth,
                next_column = column + (wraps ? WIDTH : 0);
        cm_factor next = cm_factor_from(conv->w, next_channel * 9, CM_MIN(next_column, end - 1));
        cm_ahead ahead = cm_factor_ahead(&next, CM_MIN(channels - next_channel, batch->depth) * 9,
                                         CM_MIN(end - next_column, WIDTH), passes, depth);
        struct block block = {cm_factor_from(conv->w, channel * 9, column),
                              depth,
                              columns,
                              pixels,
                              channel,
                              ahead.runs ? &ahead : NULL};
        (batch->work->in_registers ? multiply_in_registers : multiply_through_cache)(batch, &block);
        pixels += batch->strips * CM_POINTS * batch->pixel_point;
    }
    for (int64_t i = 0; i < batch->count; i++) {
        cm_finish finish = cm_finish_from(conv->epilogue.finish, memory->places[i], column);
        if (!kernels->images->transform_sums(
                conv->y.elements + column, &memory->results[i], &finish, conv->g.y[2],
                memory->sums + tile_at(batch, i, batch->sum_point, WIDTH), batch->sum_point,
                columns))
            batch->work->is_spoiled = true;
    }
}

/* Tiles that lie side by side make up to four runs of pixels. */
static void run_chain(const struct batch *batch, int64_t column, int64_t columns) {
    const cm_convolution *conv = batch->work->conv;
    for (int64_t i = 0, pixels; i < batch->count; i += cm_ceil_div(pixels, CM_RESULTS_SIDE)) {
        const cm_pixels *first = &batch->memory->results[i];
        pixels = CM_MIN((batch->count - i) * CM_RESULTS_SIDE, first->end[1]);
        for (int64_t row = 0; row < CM_MIN(first->end[0], CM_RESULTS_SIDE); row++) {
            cm_epilogue epilogue = cm_epilogue_from(
                conv->epilogue, batch->memory->places[i] + row * conv->g.y[2], column);
            cm_epilogue_run(&epilogue,
                            conv->y.elements + first->corner + row * first->steps[0] + column,
                            first->steps[1], pixels, columns);
        }
    }
}

static int64_t block_depth(const struct work *work) {
    int64_t channels = work->conv->g.x_channels;
    if (work->in_registers) return CM_STRIP_DEPTH;
    return cm_ceil_div(cm_ceil_div(channels, cm_ceil_div(channels, DEPTH)), CM_PANEL) * CM_PANEL;
}

static void convolve_share(void *context, int64_t item, void *scratch) {
    struct work *work = context;
    int64_t share = item / work->columns.shares, across = item % work->columns.shares;
    int64_t first = cm_share_start(&work->tiles, share);
    int64_t left = cm_share_start(&work->columns, across);
    int64_t right = cm_share_start(&work->columns, across + 1);
    struct batch batch = {work, scratch, cm_share_start(&work->tiles, share + 1) - first,
                          block_depth(work)};
    if (!batch.count) return;
    batch.strip = work->in_registers ? CM_STRIP_TILES : batch.count;
    batch.strips = cm_ceil_div(batch.count, batch.strip);
    batch.pixel_point = point_floats(work, batch.strip * batch.depth);
    batch.sum_point = point_floats(work, batch.strip * WIDTH);
    load_tiles(&batch, first);
    for (int64_t column = left; column < right; column += WIDTH)
        multiply_panel(&batch, column, right);
    if (work->conv->epilogue.chain) run_chain(&batch, left, right - left);
}

static bool suits(const cm_convolution *conv, int64_t tiles) {
    const cm_geometry *g = &conv->g;
    bool fits = !conv->is_direct && g->groups == 1 && conv->x.channel == 1 && g->taps == 9 &&
                g->x[0] == 1 && g->y[0] == 1 && !g->before[0];
    for (int axis = 1; axis < CM_MAX_SPATIAL; axis++)
        fits &= g->kernels[axis] == 3 && g->strides[axis] == 1 && g->dilations[axis] == 1;
    return fits && CM_MIN(g->x_channels, g->y_channels) >= LEAST_CHANNELS && tiles >= LEAST_TILES &&
           2 * g->batch * g->y_plane >= tiles * CM_RESULTS;
}

cm_status cm_convolve_by_winograd(const cm_convolution *conv, bool *is_done) {
    const cm_geometry *g = &conv->g;
    struct work work = {conv, cm_ceil_div(g->y[1], CM_RESULTS_SIDE),
                        cm_ceil_div(g->y[2], CM_RESULTS_SIDE)};
    int64_t tiles = g->batch * work.down * work.across;
    if (!suits(conv, tiles)) return CM_OK;
    work.in_registers = cm_kernels_in_use()->images->multiply_points;
    int64_t unit = work.in_registers ? CM_STRIP_TILES : 1, most = MOST_TILES;
    if (work.in_registers) most = CM_MIN(CM_MAX(CACHED_PIXELS / g->x_channels, 16), most);
    work.tiles = (cm_share_axis){tiles, unit, 1, 8, 1};
    work.columns = (cm_share_axis){g->y_channels, WIDTH, 1, 6, 1};
    cm_choose_shares(&work.tiles, &work.columns, g->x_channels * CM_POINTS);
    work.tiles.shares *= cm_ceil_div(tiles, work.tiles.shares * (most / unit * unit));
    int64_t blocks = cm_ceil_div(g->x_channels, block_depth(&work));
    size_t pixels = (size_t)(blocks * CM_POINTS * MOST_PIXEL_POINT) * sizeof(float);
    CM_TRY(cm_cpu_parallel(work.tiles.shares * work.columns.shares, sizeof(struct memory) + pixels,
                           convolve_share, &work));
    *is_done = !work.is_spoiled;
    return CM_OK;
}
