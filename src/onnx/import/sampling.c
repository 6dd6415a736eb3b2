/* Sampling, and the operators that do it along a grid. */
#include "onnx/import/sampling.h"

#include <math.h>

#define ONE cm_scalar(1)

cm_tensor *cm_cubic_weight(cm_tensor *distance, double slope) {
    cm_tensor *d = cm_clamp(distance, 0, 2), *past = cm_sub(d, ONE);
    /* (d - 1) ((a + 2) d^2 - d - 1) up to 1, and then a (d - 1) (d - 2)^2. */
    cm_tensor *near = cm_sub(cm_mul(cm_square(d), cm_scalar(slope + 2)), cm_add(d, ONE));
    cm_tensor *far = cm_mul(cm_square(cm_sub(past, ONE)), cm_scalar(slope));
    return cm_mul(past, cm_where(cm_less(d, ONE), near, far));
}

cm_taps cm_taps_at(cm_tensor *points, int count, cm_dim size, cm_border border) {
    /* Further out, floats are whole numbers; and an infinite one would have no fraction. */
    points = cm_clamp(points, -0x1p53, 0x1p53);
    cm_tensor *whole = count == 1 ? cm_round(points) : cm_floor(points);
    cm_tensor *rest = cm_sub(points, whole), *base = cm_cast(whole, CM_I64);
    cm_taps taps = {count};
    for (int i = 0; i < count; i++) {
        int offset = i - (count - 1) / 2;
        cm_tensor *place = offset ? cm_add(base, cm_scalar(offset)) : base;
        taps.places[i] = border <= CM_BORDER_NEAREST
                             ? cm_nearest_inside(place, size)
                             : cm_mirrored(place, size, border == CM_BORDER_MIRROR_EDGES);
        if (border == CM_BORDER_ZEROS) taps.counts[i] = cm_equal(taps.places[i], place);
        cm_tensor *distance =
            offset > 0 ? cm_sub(cm_scalar(offset), rest) : cm_sub(rest, cm_scalar(offset));
        if (count == 2) taps.weights[i] = i ? rest : cm_sub(ONE, rest);
        if (count == 4) taps.weights[i] = cm_cubic_weight(distance, -0.75);
    }
    return taps;
}

cm_images cm_images_of(cm_tensor *x) {
    cm_shape shape = cm_shape_of(x);
    return (cm_images){cm_flatten(cm_transpose(x, 0, 1), 1),
                       cm_shape_splice(shape, 0, CM_MIN(shape.rank, 2), CM_SCALAR_SHAPE)};
}

/* One tap from each of the axes so far. */
struct corner {
    cm_tensor *place, *weight, *counts;
};

static cm_tensor *joined(cm_scalar_function function, cm_tensor *a, cm_tensor *b) {
    return !a ? b : b ? CM_MAP(function, a, b) : a;
}

static cm_tensor *sample_from(const cm_images *images, const cm_taps taps[], int axis,
                              struct corner corner, cm_scalar_function combine) {
    if (axis == images->sizes.rank) {
        cm_tensor *y = cm_index_select(images->table, 1, corner.place);
        if (corner.counts) y = cm_where(corner.counts, y, cm_scalar(0));
        return joined(CM_MUL, y, corner.weight);
    }
    const cm_taps *own = &taps[axis];
    cm_tensor *start = cm_mul(corner.place, cm_dim_tensor(images->sizes.dims[axis])), *y = NULL;
    for (int i = 0; i < own->count; i++) {
        struct corner next = {cm_add(start, own->places[i]),
                              joined(CM_MUL, corner.weight, own->weights[i]),
                              joined(CM_AND, corner.counts, own->counts[i])};
        y = joined(combine, y, sample_from(images, taps, axis + 1, next, combine));
    }
    return y;
}

cm_tensor *cm_sample(const cm_images *images, cm_tensor *numbers, const cm_taps taps[],
                     cm_scalar_function combine) {
    return sample_from(images, taps, 0, (struct corner){numbers}, combine);
}

/* ---- Grids, which run from -1 to 1 and list the last axis first ---- */

static cm_tensor *grid_sample(const cm_onnx_node *node, cm_tensor *const x[]) {
    bool old = node->opset < 20, corners = cm_integer_attribute(node, "align_corners", 0);
    int mode, border, rank = x[0]->type.shape.rank;
    CM_REQUIRE(cm_choice_attribute(
                   node, "mode",
                   CM_NAMES(old ? "bilinear" : "linear", "nearest", old ? "bicubic" : "cubic"),
                   &mode) ||
               cm_choice_attribute(node, "padding_mode", CM_NAMES("zeros", "border", "reflection"),
                                   &border));
    if (border == CM_BORDER_MIRROR_EDGES && corners) border = CM_BORDER_MIRROR_CENTRES;
    cm_shape shape = x[1]->type.shape;
    if (rank < 3 || shape.rank != rank)
        return cm_fail(CM_ERROR_SHAPE, "it needs images, and a grid of the same rank");
    shape.dims[0] = x[0]->type.shape.dims[0];
    shape.dims[rank - 1] = cm_fixed(rank - 2);
    cm_dtype dtype = x[0]->type.dtype, wide = cm_working_float(dtype);
    cm_tensor *grid = cm_cast(cm_shaped(x[1], shape, "grid"), cm_working_float(x[1]->type.dtype));
    cm_images images = cm_images_of(mode == 1 ? x[0] : cm_cast(x[0], wide));
    cm_taps taps[CM_MAX_RANK] = {{0}};
    for (int i = 0; i < images.sizes.rank; i++) {
        cm_dim size = images.sizes.dims[i];
        cm_tensor *points = cm_mul(cm_add(cm_select(grid, -1, rank - 3 - i), ONE),
                                   cm_dim_tensor(cm_dim_sub(size, cm_fixed(corners))));
        points = cm_mul(corners ? points : cm_sub(points, ONE), cm_scalar(0.5));
        taps[i] = cm_taps_at(points, (const int[]){2, 1, 4}[mode], size, (cm_border)border);
        for (int tap = 0; mode != 1 && tap < taps[i].count; tap++)
            taps[i].weights[tap] = cm_cast(taps[i].weights[tap], wide);
    }
    cm_tensor *numbers = cm_count_along(shape.dims[0], 0, rank - 1, x[0]);
    return cm_cast(cm_transpose(cm_sample(&images, numbers, taps, CM_ADD), 0, 1), dtype);
}

static cm_tensor *affine_grid(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape sizes;
    CM_REQUIRE(cm_read_shape(node, "size", x[1], &sizes));
    int count = sizes.rank - 2;
    if (count != 2 && count != 3) return cm_fail(CM_ERROR_SHAPE, "it needs four sizes or five");
    bool corners = cm_integer_attribute(node, "align_corners", 0);
    cm_shape column = CM_SHAPE(sizes.dims[0], 1, 1, 1, 1);
    column.rank = count + 2;
    column.dims[count + 1] = cm_fixed(count);
    cm_tensor *theta = cm_shaped(x[0], CM_SHAPE(sizes.dims[0], count, count + 1), "theta");
    cm_tensor *grid = cm_reshape(cm_select(theta, 2, count), column);
    for (int i = 0; i < count; i++) {
        cm_dim size = sizes.dims[2 + i], span = cm_dim_sub(size, cm_fixed(corners));
        cm_tensor *twice = cm_mul(cm_count_along(size, i, count + 1, theta), cm_scalar(2));
        cm_tensor *steps = cm_cast(cm_add(twice, cm_scalar(!corners)), x[0]->type.dtype);
        cm_tensor *points =
            cm_sub(cm_div(steps, cm_dim_tensor(cm_dim_max(span, cm_fixed(1)))), ONE);
        grid = cm_add(grid, cm_mul(points, cm_reshape(cm_select(theta, 2, count - 1 - i), column)));
    }
    return grid;
}

const cm_operator cm_sampling_operators[] = {
    {"GridSample", 16, 0, "TT", "mode:s padding_mode:s align_corners:b", grid_sample},
    {"AffineGrid", 20, 0, "TH", "align_corners:b", affine_grid, .in_f32 = true},
    {0},
};
