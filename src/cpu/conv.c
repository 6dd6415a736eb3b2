/* Convolutions with the channels first, a band of one image at a time, as correlations over a grid:
 * see grid.h. */
#include "base/budget.h"
#include "cpu/cpu.h"
#include "cpu/factor.h"
#include "cpu/grid.h"
#include "cpu/phases.h"
#include "ops/stored.h"

/* Work is cut finer until there are this many pieces, but no finer than these many channels. */
enum { PIECES = 16, LEAST_CHANNELS = 32, MOST_CHANNELS = 256, MOST_PARTIAL_FLOATS = 1 << 22 };

/* Of a weight in small storage, a thread expands these many rows at a time. */
enum { EXPANDED_ROWS = 16 };

struct conv {
    cm_geometry geometry;
    const float *x, *w, *bias;
    float *y;
    int64_t y_channel, y_strides[CM_MAX_SPATIAL]; /* y may be one phase of a larger tensor */

    cm_bands bands;
    int64_t block, blocks; /* output channels in a piece, and such pieces */
    int64_t depth;         /* x_channels * taps */
    size_t scratch_bytes;

    float *sums;   /* for the weight's gradient: (parts, w...) */
    int64_t parts; /* of the batch */

    const cm_stored_rows *stored; /* in place of w, or NULL */
};

/* One band of one group of one image, with its share of the scratch. */
struct piece {
    cm_grid grid;
    cm_correlation correlation;
    int64_t first_channel; /* of all groups */
    float *y;
};

static cm_status divide(struct conv *conv, int64_t pieces_so_far, bool counts_bands) {
    const cm_geometry *g = &conv->geometry;
    int64_t phases =
        CM_MIN(g->taps, g->strides[2] * CM_MIN(g->strides[1] * g->strides[0], g->taps));
    conv->depth = g->x_channels * g->taps;
    conv->bands = cm_bands_of(g, g->x_channels * phases + CM_MIN(g->y_channels, MOST_CHANNELS),
                              cm_ceil_div(PIECES, g->batch * g->groups));
    int64_t pieces = pieces_so_far * (counts_bands ? conv->bands.count : 1);
    int64_t block = cm_ceil_div(g->y_channels, cm_ceil_div(PIECES, pieces));
    block = CM_MIN(CM_MAX(cm_ceil_div(block, 8) * 8, LEAST_CHANNELS), MOST_CHANNELS);
    conv->block = CM_MIN(block, g->y_channels);
    conv->blocks = cm_ceil_div(g->y_channels, conv->block);

    cm_grid grid;
    cm_geometry widest = cm_band(g, &conv->bands, 0);
    if (!cm_grid_plan(&grid, &widest, cm_kernels_in_use()->lanes))
        return cm_status_of(cm_fail_memory());
    conv->scratch_bytes =
        (size_t)(cm_grid_size(&grid, g->x_channels) + conv->block * grid.length) * sizeof(float) +
        (size_t)conv->depth * sizeof(int64_t);
    return CM_OK;
}

static void start_piece(struct piece *piece, const struct conv *conv, int64_t image, int64_t group,
                        int64_t band, int64_t block, float *scratch) {
    const cm_geometry *g = &conv->geometry;
    cm_geometry own = cm_band(g, &conv->bands, band);
    cm_grid_plan(&piece->grid, &own, cm_kernels_in_use()->lanes);
    float *outputs = scratch + cm_grid_size(&piece->grid, g->x_channels);
    int64_t *offsets = (int64_t *)(outputs + conv->block * piece->grid.length);
    cm_grid_offsets(&piece->grid, g->x_channels, offsets);
    cm_grid_fill(&piece->grid, scratch,
                 conv->x + (image * g->groups + group) * g->x_channels * g->x_plane, g->x_channels,
                 0);

    piece->first_channel = group * g->y_channels + block * conv->block;
    piece->correlation = (cm_correlation){CM_MIN(conv->block, g->y_channels - block * conv->block),
                                          conv->depth,
                                          piece->grid.length,
                                          .x = scratch,
                                          .offsets = offsets,
                                          .y = outputs};
    piece->y = conv->y +
               (image * g->groups * g->y_channels + piece->first_channel) * conv->y_channel +
               band * conv->bands.rows * conv->y_strides[conv->bands.axis];
}

/* Between the piece's outputs as the grid numbers them, and y. */
static void copy_outputs(const struct piece *piece, const struct conv *conv, bool to_y) {
    const cm_grid *grid = &piece->grid;
    const int64_t *sizes = grid->geometry.y, *strides = conv->y_strides,
                  rows = piece->correlation.rows;
    for (int64_t depth = 0; depth < sizes[0]; depth++) {
        float *flat = piece->correlation.y + cm_grid_row(grid, depth, 0),
              *y = piece->y + depth * strides[0];
        cm_box out = {{rows, sizes[1], sizes[2]},
                      y,
                      {conv->y_channel, strides[1], strides[2]},
                      flat,
                      {grid->length, grid->extents[2], 1}};
        cm_box in = {{rows, sizes[1], sizes[2]},
                     flat,
                     {grid->length, grid->extents[2], 1},
                     y,
                     {conv->y_channel, strides[1], strides[2]}};
        cm_kernels_in_use()->copy_box(to_y ? &out : &in);
    }
}

static void set_dense_y(struct conv *conv, const int64_t sizes[]) {
    conv->y_strides[2] = 1;
    conv->y_strides[1] = sizes[2];
    conv->y_strides[0] = sizes[2] * sizes[1];
    conv->y_channel = sizes[2] * sizes[1] * sizes[0];
}

/* ---- Forward ---- */

/* A vast window makes a piece too long to wait for, if the work may have to stop. */
static void correlate(const cm_correlation *whole) {
    const cm_kernels *kernels = cm_kernels_in_use();
    if ((double)(whole->rows * whole->depth) * (double)whole->length < 0x1p32 ||
        !cm_budget_alarm()) {
        kernels->correlate(whole);
        return;
    }
    const int64_t each = (int64_t)4 * CM_WIDEST_VECTOR;
    for (int64_t row = 0; row < whole->rows; row++)
        for (int64_t at = 0; at < whole->length && !cm_must_stop(); at += each)
            kernels->correlate(&(cm_correlation){
                1, whole->depth, CM_MIN(each, whole->length - at), whole->w + row * whole->depth,
                whole->bias ? whole->bias + row : NULL, whole->x + at, whole->offsets,
                whole->y + row * whole->length + at});
}

static void correlate_stored(const struct piece *piece, const cm_stored_rows *w, float *room) {
    const cm_kernels *kernels = cm_kernels_in_use();
    const cm_correlation *whole = &piece->correlation;
    for (int64_t top = 0; top < whole->rows; top += EXPANDED_ROWS) {
        cm_correlation part = *whole;
        part.rows = CM_MIN(whole->rows - top, EXPANDED_ROWS);
        part.w = room;
        part.bias = whole->bias ? whole->bias + top : NULL;
        part.y += top * whole->length;
        kernels->stored->expand(room, part.depth, w, piece->first_channel + top, part.rows, 0,
                                part.depth);
        correlate(&part);
    }
}

static void forward_range(void *context, int64_t first, int64_t end, void *scratch) {
    const struct conv *conv = context;
    for (int64_t item = first; item < end; item++) {
        int64_t unit = item / conv->blocks / conv->bands.count, groups = conv->geometry.groups;
        struct piece piece;
        start_piece(&piece, conv, unit / groups, unit % groups,
                    item / conv->blocks % conv->bands.count, item % conv->blocks, scratch);
        piece.correlation.bias = conv->bias ? conv->bias + piece.first_channel : NULL;
        if (conv->stored) {
            correlate_stored(&piece, conv->stored,
                             (float *)((char *)scratch + conv->scratch_bytes));
        } else {
            piece.correlation.w = conv->w + piece.first_channel * conv->depth;
            correlate(&piece.correlation);
        }
        copy_outputs(&piece, conv, true);
    }
}

static cm_status forward(struct conv *conv) {
    const cm_geometry *g = &conv->geometry;
    CM_TRY(divide(conv, g->batch * g->groups, true));
    int64_t cost = CM_MIN(conv->block * g->y_plane / conv->bands.count, CM_GRAIN) *
                   (1 + CM_MIN(conv->depth, CM_GRAIN) / 8);
    size_t room = conv->stored ? (size_t)(EXPANDED_ROWS * conv->depth) * sizeof(float) : 0;
    return cm_cpu_ranges(g->batch * g->groups * conv->bands.count * conv->blocks, cost,
                         conv->scratch_bytes + room, forward_range, conv);
}

/* ---- The gradient of x ---- */

struct transposition {
    const cm_geometry *g;
    const float *y;
    float *x;
};

static cm_status convolve_phase(void *context, const cm_phase *phase) {
    const struct transposition *whole = context;
    struct conv conv = {phase->geometry, whole->y, phase->w, .y = whole->x};
    set_dense_y(&conv, whole->g->x);
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++) {
        conv.y += phase->at[axis] * conv.y_strides[axis];
        conv.y_strides[axis] *= whole->g->strides[axis];
    }
    return forward(&conv);
}

/* ---- The gradient of w: parts of the batch make sums of their own, which are then added ---- */

static int64_t weight_count(const struct conv *conv) {
    return conv->geometry.groups * conv->geometry.y_channels * conv->depth;
}

static void sum_part(void *context, int64_t item, void *scratch) {
    const struct conv *conv = context;
    const cm_geometry *g = &conv->geometry;
    int64_t block = item % conv->blocks, group = item / conv->blocks % g->groups,
            part = item / conv->blocks / g->groups;
    int64_t units = g->batch * conv->bands.count, first = units * part / conv->parts;
    for (int64_t unit = first; unit < units * (part + 1) / conv->parts; unit++) {
        struct piece piece;
        start_piece(&piece, conv, unit / conv->bands.count, group, unit % conv->bands.count, block,
                    scratch);
        const cm_correlation *c = &piece.correlation;
        float *sums = conv->sums + part * weight_count(conv) + piece.first_channel * conv->depth;
        if (unit == first) memset(sums, 0, (size_t)(c->rows * c->depth) * sizeof(float));
        memset(c->y, 0, (size_t)(c->rows * c->length) * sizeof(float));
        copy_outputs(&piece, conv, false);
        cm_kernels_in_use()->correlate_back(c, sums);
    }
}

struct total {
    const struct conv *conv;
    float *w;
};

static void add_parts(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct total *total = context;
    const struct conv *conv = total->conv;
    const float *sum = conv->sums + first;
    for (int64_t part = 1; part < conv->parts; part++) {
        const void *both[] = {sum, conv->sums + part * weight_count(conv) + first, sum};
        cm_kernels_in_use()->map[CM_ADD](total->w + first, both, end - first);
        sum = total->w + first;
    }
}

static cm_status weight_gradient(struct conv *conv, float *w) {
    const cm_geometry *g = &conv->geometry;
    int64_t count = g->groups * g->y_channels * g->x_channels * g->taps;
    if (!g->batch) {
        memset(w, 0, (size_t)count * sizeof(float));
        return CM_OK;
    }
    int64_t parts = CM_MIN(cm_ceil_div(PIECES, g->groups), cm_ceil_div(MOST_PARTIAL_FLOATS, count));
    CM_TRY(divide(conv, g->groups * CM_MIN(parts, g->batch), false));
    conv->parts = CM_MIN(parts, g->batch * conv->bands.count);
    conv->sums =
        conv->parts == 1 ? w : cm_shared_scratch((size_t)(conv->parts * count) * sizeof(float));
    if (!conv->sums) return CM_ERROR_MEMORY;
    CM_TRY(cm_cpu_parallel(conv->parts * g->groups * conv->blocks, conv->scratch_bytes, sum_part,
                           conv));
    return cm_cpu_ranges(count, conv->parts, 0, add_parts, &(struct total){conv, w});
}

cm_status cm_cpu_conv(const cm_task *task, cm_storage *const slots[]) {
    int variant = task->op->variant;
    const cm_operand *first = &task->inputs[0], *second = &task->inputs[1];
    const cm_operand *x = variant == CM_CONV_TRANSPOSE ? task->outputs : first;
    const cm_operand *w = variant == CM_CONV_WEIGHT ? task->outputs : second;
    const cm_operand *y = variant == CM_CONV_FORWARD  ? task->outputs
                          : variant == CM_CONV_WEIGHT ? second
                                                      : first;
    cm_geometry geometry = cm_geometry_of(task->attributes, &x->layout, &w->layout, &y->layout);
    const void *bias = task->input_count > 2 ? cm_first(&task->inputs[2], slots) : NULL;
    if (x->layout.dtype == CM_F64) {
        memset(cm_first(task->outputs, slots), 0, cm_layout_bytes(&task->outputs->layout));
        cm_plain_conv(&geometry, (cm_conv_variant)variant, cm_first(x, slots), cm_first(w, slots),
                      bias, cm_first(y, slots));
        return cm_budget_check_time();
    }
    struct conv conv = {geometry, cm_first(x, slots), cm_first(w, slots), bias, cm_first(y, slots)};
    set_dense_y(&conv, conv.geometry.y);
    if (variant == CM_CONV_FORWARD) return forward(&conv);
    if (variant == CM_CONV_WEIGHT) return weight_gradient(&conv, cm_first(w, slots));
    return cm_each_phase(&geometry, conv.w, convolve_phase,
                         &(struct transposition){&geometry, conv.y, cm_first(x, slots)});
}

cm_status cm_cpu_stored_conv(const cm_task *task, cm_storage *const slots[]) {
    const cm_stored_conv *attributes = task->attributes;
    const cm_operand *x = &task->inputs[0], *w = &task->inputs[1], *y = task->outputs;
    int bias = 1 + cm_part_count(&attributes->packing);
    cm_stored_rows rows = cm_factor_stored(task, slots, 1, true).rows;
    struct conv conv = {
        cm_geometry_of(&attributes->window, &x->layout, &w->layout, &y->layout), cm_first(x, slots),
        .bias = task->input_count > bias ? cm_first(&task->inputs[bias], slots) : NULL,
        .y = cm_first(y, slots), .stored = &rows};
    set_dense_y(&conv, conv.geometry.y);
    return forward(&conv);
}
