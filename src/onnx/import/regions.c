/* Pooling regions of images, each cut into a fixed number of bins. How many points a bin has
 * depends on its region, so a loop visits one point of every bin at each step. */
#include "onnx/import/sampling.h"

#include <cameo/control.h>

#include <math.h>

enum { MOST_UNROLLED = 16 };

/* A bin has the square of this many points, whatever the image's size. Real models use up to 4. */
enum { MOST_SAMPLING_RATIO = 64 };

/* Along one axis. These broadcast to (regions, rows, columns), and are floats. */
struct bins {
    cm_tensor *first, *step, *count; /* point i is at first + i * step */
    cm_tensor *most;                 /* I64: no bin has more points to visit */
};

struct regions {
    cm_images images;
    cm_tensor *numbers; /* of each region's image */
    struct bins bins[2];
    int taps;
    cm_scalar_function combine;
};

static cm_tensor *nothing(const struct regions *regions) {
    return cm_scalar(regions->combine == CM_ADD ? 0 : -INFINITY);
}

/* The states are the bins' results, and the step's number. */
static cm_tensor *visit_point(void *context, cm_tensor *const states[]) {
    const struct regions *regions = context;
    cm_tensor *columns = regions->bins[1].most, *zero = cm_scalar(0);
    cm_tensor *turns[] = {CM_MAP(CM_DIV, states[1], columns), cm_fmod(states[1], columns)};
    cm_tensor *exists[2], *near[2];
    cm_taps taps[2];
    for (int i = 0; i < 2; i++) {
        const struct bins *bins = &regions->bins[i];
        cm_dim size = regions->images.sizes.dims[i];
        cm_tensor *points = cm_add(bins->first, cm_mul(bins->step, turns[i]));
        exists[i] = cm_greater(bins->count, turns[i]);
        near[i] = cm_logical_and(cm_greater_equal(points, cm_scalar(-1)),
                                 cm_less_equal(points, cm_dim_tensor(size)));
        points = cm_minimum(cm_relu(points), cm_dim_tensor(cm_dim_sub(size, cm_fixed(1))));
        taps[i] = cm_taps_at(points, regions->taps, size, CM_BORDER_NEAREST);
    }
    cm_tensor *y = cm_sample(&regions->images, regions->numbers, taps, regions->combine);
    y = cm_where(cm_logical_and(near[0], near[1]), y, zero);
    y = CM_MAP(regions->combine, states[0],
               cm_where(cm_logical_and(exists[0], exists[1]), y, nothing(regions)));
    return cm_tuple(cm_reshape(y, cm_shape_of(states[0])), cm_add(states[1], cm_scalar(1)));
}

static cm_tensor *has_points_left(void *context, cm_tensor *const states[]) {
    const struct regions *regions = context;
    return cm_less(states[1], cm_mul(regions->bins[0].most, regions->bins[1].most));
}

/* Gives (channels, regions, rows, columns), with zero for a bin without points. `known` is the
 * number of points in each bin, or 0. */
static cm_tensor *pool_bins(struct regions *regions, const int64_t sizes[2], int64_t known) {
    cm_tensor *table = regions->images.table;
    cm_shape shape =
        CM_SHAPE(cm_dim_of(table, 0), cm_dim_of(regions->numbers, 0), sizes[0], sizes[1]);
    cm_tensor *start = cm_to(cm_cast(nothing(regions), cm_dtype_of(table)), cm_device_of(table));
    cm_tensor *states = cm_tuple(cm_expand(start, shape), cm_constant(CM_I64, 0));
    CM_REQUIRE(cm_scope_status());
    if (!known || known > MOST_UNROLLED)
        states = cm_while(has_points_left, visit_point, regions,
                          CM_TENSORS(cm_at(states, 0), cm_at(states, 1)));
    for (int64_t i = 0; known <= MOST_UNROLLED && i < known; i++)
        states = visit_point(regions, CM_TENSORS(cm_at(states, 0), cm_at(states, 1)));
    cm_tensor *zero = cm_scalar(0);
    cm_tensor *has_points = cm_logical_and(cm_greater(regions->bins[0].count, zero),
                                           cm_greater(regions->bins[1].count, zero));
    return cm_where(has_points, cm_at(states, 0), zero);
}

static cm_tensor *largest(cm_tensor *counts, cm_dim limit) {
    return cm_minimum(cm_relu(cm_max(cm_cast(counts, CM_I64))), cm_dim_tensor(limit));
}

/* One number of each region, as (regions, 1, 1). */
static cm_tensor *column_of(cm_tensor *boxes, int column) {
    return cm_unsqueeze(cm_narrow(boxes, 1, cm_fixed(column), cm_fixed(1)), 2);
}

/* `boxes` becomes (regions, width). */
static cm_status begin(cm_tensor *x, cm_tensor **boxes, int width, struct regions *regions) {
    if (x->type.shape.rank != 4 || !cm_dtype_is_float(x->type.dtype) ||
        (*boxes)->type.dtype != x->type.dtype)
        return cm_raise(CM_ERROR_SHAPE, "it needs images of four axes, and floats of one type");
    *boxes = cm_shaped(*boxes, CM_SHAPE(cm_dim_of(*boxes, 0), width), "rois");
    regions->images = cm_images_of(x);
    return cm_scope_status();
}

/* ---- RoiAlign. A point more than one element outside the image reads as zero. ---- */

/* The points of a bin that has many are over half an element apart. So however large it is, only
 * those near the image need a visit, with one beyond it at each end. */
static void skip_far_points(struct bins *bins, cm_dim size) {
    cm_tensor *many = cm_greater(bins->count, cm_scalar(1));
    cm_tensor *gap =
        cm_div(cm_sub(cm_scalar(-2), bins->first), cm_where(many, bins->step, cm_scalar(1)));
    cm_tensor *skipped = cm_minimum(cm_floor(gap), cm_sub(bins->count, cm_scalar(1)));
    skipped = cm_relu(skipped);
    bins->first = cm_add(bins->first, cm_mul(skipped, bins->step));
    bins->count = cm_sub(bins->count, skipped);
    bins->most = largest(bins->count, cm_dim_add(cm_dim_add(size, size), cm_fixed(8)));
}

static cm_tensor *align(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t sizes[] = {1, 1}, ratio = 0;
    int takes_max, unshifted;
    struct regions regions = {.taps = 2};
    cm_tensor *boxes = x[1], *points = cm_scalar(1);
    CM_REQUIRE(cm_choice_attribute(node, "mode", CM_NAMES("avg", "max"), &takes_max) ||
               cm_choice_attribute(node, "coordinate_transformation_mode",
                                   CM_NAMES("half_pixel", "output_half_pixel"), &unshifted) ||
               cm_read_integers(node, "output_height", 1, 1, &sizes[0]) ||
               cm_read_integers(node, "output_width", 1, 1, &sizes[1]) ||
               cm_read_integers(node, "sampling_ratio", 1, INT32_MIN, &ratio) ||
               begin(x[0], &boxes, 4, &regions));
    if (ratio > MOST_SAMPLING_RATIO)
        return cm_fail(CM_ERROR_UNSUPPORTED, "a sampling_ratio of over %d is not supported",
                       MOST_SAMPLING_RATIO);
    ratio = CM_MAX(ratio, 0);
    unshifted |= node->opset < 16;
    regions.combine = takes_max ? CM_MAXIMUM : CM_ADD;
    cm_tensor *numbers = cm_shaped(x[2], CM_SHAPE(cm_dim_of(boxes, 0)), "batch_indices");
    regions.numbers =
        column_of(cm_unsqueeze(cm_checked_places(numbers, cm_dim_of(x[0], 0), false), 1), 0);
    boxes = cm_mul(boxes, cm_scalar(cm_float_attribute(node, "spatial_scale", 1)));
    if (!unshifted) boxes = cm_sub(boxes, cm_scalar(0.5));
    for (int i = 0; i < 2; i++) {
        cm_tensor *start = column_of(boxes, 1 - i), *span = cm_sub(column_of(boxes, 3 - i), start);
        if (unshifted) span = cm_clamp(span, 1, INFINITY);
        cm_tensor *width = cm_div(span, cm_scalar((double)sizes[i]));
        cm_tensor *count = ratio ? cm_full_like(width, (double)ratio) : cm_ceil(width);
        cm_tensor *divisor = cm_clamp(count, 1, INFINITY), *step = cm_div(width, divisor);
        start = cm_add(start, cm_mul(width, cm_count_along(cm_fixed(sizes[i]), i, 2, boxes)));
        regions.bins[i] = (struct bins){cm_add(start, cm_mul(step, cm_scalar(0.5))), step, count,
                                        cm_dim_tensor(cm_fixed(ratio))};
        if (!ratio) skip_far_points(&regions.bins[i], regions.images.sizes.dims[i]);
        points = cm_mul(points, divisor);
    }
    cm_tensor *y = pool_bins(&regions, sizes, ratio * ratio);
    return cm_transpose(takes_max ? y : cm_div(y, points), 0, 1);
}

/* ---- MaxRoiPool, whose bins are whole elements ---- */

/* A half goes away from zero. */
static cm_tensor *rounded_out(cm_tensor *x) {
    return cm_mul(cm_sign(x), cm_floor(cm_add(cm_abs(x), cm_scalar(0.5))));
}

static cm_tensor *max_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t sizes[] = {1, 1};
    struct regions regions = {.taps = 1, .combine = CM_MAXIMUM};
    cm_tensor *boxes = x[1], *one = cm_scalar(1);
    CM_REQUIRE(cm_read_integers(node, "pooled_shape", 2, 1, sizes) ||
               begin(x[0], &boxes, 5, &regions));
    regions.numbers =
        cm_checked_places(cm_cast(column_of(boxes, 0), CM_I64), cm_dim_of(x[0], 0), false);
    boxes = rounded_out(cm_mul(boxes, cm_scalar(cm_float_attribute(node, "spatial_scale", 1))));
    boxes = cm_cast(cm_clamp(boxes, INT32_MIN / 2, INT32_MAX / 2), CM_I64);
    for (int i = 0; i < 2; i++) {
        cm_dim size = regions.images.sizes.dims[i];
        cm_tensor *start = column_of(boxes, 2 - i), *parts = cm_dim_tensor(cm_fixed(sizes[i]));
        cm_tensor *span = cm_add(cm_relu(cm_sub(column_of(boxes, 4 - i), start)), one);
        cm_tensor *edges = cm_mul(cm_count_along(cm_fixed(sizes[i]), i, 2, boxes), span);
        cm_tensor *first = cm_relu(cm_add(start, CM_MAP(CM_DIV, edges, parts)));
        cm_tensor *last = cm_add(start, CM_MAP(CM_DIV, cm_sub(cm_add(edges, span), one), parts));
        cm_tensor *count = cm_sub(cm_minimum(cm_add(last, one), cm_dim_tensor(size)), first);
        regions.bins[i] = (struct bins){cm_cast(first, CM_F32), cm_constant(CM_F32, 1),
                                        cm_cast(count, CM_F32), largest(count, size)};
    }
    return cm_transpose(pool_bins(&regions, sizes, 0), 0, 1);
}

#define ALIGN "mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f"

const cm_operator cm_region_operators[] = {
    {"RoiAlign", 10, 15, "TTT", ALIGN, align, .in_f32 = true},
    {"RoiAlign", 16, 0, "TTT", ALIGN " coordinate_transformation_mode:s", align, .in_f32 = true},
    {"MaxRoiPool", 1, 0, "TT", "pooled_shape:I! spatial_scale:f", max_pool, .in_f32 = true},
    {0},
};
