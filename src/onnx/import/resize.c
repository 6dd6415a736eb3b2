/* Resize and Upsample, one axis after another. The common modes are an op of their own. */
#include "ops/resize.h"
#include "onnx/import/sampling.h"

#include <math.h>

enum { NEAREST, LINEAR, CUBIC };
/* These follow cm_coordinates. */
enum { CROP = CM_ASYMMETRIC + 1, SYMMETRIC, FOR_NEAREST };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

/* Of one axis. Its scale is the fraction `up` / `down`, which `to` / `from` may only be near. */
struct stretch {
    cm_dim from, to, up, down;
    cm_tensor *start, *end; /* of the crop, or NULL for the whole axis */
};

struct resizing {
    const cm_onnx_node *node;
    int mode, coordinates, neighbour, policy;
    bool antialias, by_sizes;
    struct stretch axes[CM_MAX_RANK];
};

/* ---- Sampling ---- */

static cm_tensor *affine(cm_tensor *x, cm_dim factor, cm_dim offset) {
    return cm_add(cm_mul(x, cm_dim_tensor(factor)), cm_dim_tensor(offset));
}

/* The input's coordinate of each position is the result / `*unit`. So no neighbour depends on
 * rounding, unless it is cropped. */
static cm_tensor *locate(int coordinates, const struct stretch *axis, cm_tensor *x, cm_dim *unit) {
    cm_dim zero = cm_fixed(0), one = cm_fixed(1), last = cm_dim_sub(axis->from, one);
    cm_dim gaps = cm_dim_sub(axis->to, one), several = cm_dim_min(gaps, one);
    cm_tensor *i = cm_count_along(axis->to, 0, 1, x);
    if (coordinates == CROP) {
        /* A single position lies halfway. */
        *unit = cm_dim_max(cm_dim_add(gaps, gaps), cm_fixed(2));
        cm_tensor *done = affine(i, cm_fixed(2), cm_dim_sub(one, several));
        cm_tensor *left = cm_sub(cm_dim_tensor(*unit), done);
        cm_tensor *mix =
            axis->start ? cm_add(cm_mul(left, axis->start), cm_mul(done, axis->end)) : done;
        return cm_mul(mix, cm_dim_tensor(last));
    }
    if (coordinates == CM_ALIGN_CORNERS) {
        *unit = cm_dim_max(gaps, one);
        return affine(i, last, zero);
    }
    *unit = cm_dim_max(cm_dim_add(axis->up, axis->up), one);
    cm_dim offset = cm_dim_sub(axis->down, axis->up);
    if (coordinates == CM_PYTORCH_HALF_PIXEL) offset = cm_dim_mul(offset, several);
    if (coordinates == CM_ASYMMETRIC) offset = zero;
    if (coordinates == FOR_NEAREST) offset = axis->down;
    if (coordinates == SYMMETRIC)
        offset = cm_dim_sub(cm_dim_mul(last, axis->up), cm_dim_mul(gaps, axis->down));
    return affine(i, cm_dim_add(axis->down, axis->down), offset);
}

/* Whether the element above is taken, by a point `rest` / `unit` past the one below. */
static cm_tensor *rounds_up(int rule, cm_tensor *rest, cm_tensor *unit) {
    if (rule == CM_SAMPLE_HALF_DOWN) return cm_greater(cm_add(rest, rest), unit);
    if (rule == CM_SAMPLE_HALF_UP) return cm_greater_equal(cm_add(rest, rest), unit);
    return cm_greater(rest, rule == CM_SAMPLE_CEIL ? cm_scalar(0) : unit);
}

/* `values`, whose axes start at `axis` of x, so that they broadcast to it. */
static cm_tensor *at_axis(cm_tensor *values, int axis, cm_tensor *x) {
    while (!cm_status_of(values) && cm_rank(values) < cm_rank(x) - axis)
        values = cm_unsqueeze(values, -1);
    return values;
}

/* Antialiasing widens the filter as much as the axis shrinks. */
static cm_tensor *blend(const struct resizing *resizing, cm_tensor *x, int axis, cm_tensor *below,
                        cm_tensor *fraction) {
    const struct stretch *own = &resizing->axes[axis];
    cm_dim one = cm_fixed(1), up = resizing->antialias ? cm_dim_max(own->up, one) : one;
    cm_dim down = resizing->antialias ? cm_dim_max(up, own->down) : one;
    cm_dim radius = cm_dim_mul(cm_fixed(resizing->mode == CUBIC ? 2 : 1), down);
    cm_dim earlier = cm_dim_div(cm_dim_sub(radius, one), up), side = cm_dim_add(earlier, one);
    cm_tensor *offsets =
        cm_sub(cm_count_along(cm_dim_add(side, side), 0, 2, x), cm_dim_tensor(earlier));
    cm_tensor *places = cm_add(offsets, below); /* (taps, positions) */
    cm_tensor *distance =
        cm_div(cm_mul(cm_abs(cm_sub(offsets, fraction)), cm_dim_tensor(up)), cm_dim_tensor(down));
    cm_tensor *weights =
        resizing->mode == CUBIC
            ? cm_cubic_weight(distance, cm_float_attribute(resizing->node, "cubic_coeff_a", -0.75))
            : cm_relu(cm_sub(cm_scalar(1), distance));
    if (cm_integer_attribute(resizing->node, "exclude_outside", 0))
        weights = cm_where(cm_is_inside(places, own->from), weights, cm_scalar(0));
    weights = cm_div(weights, cm_sum(weights, .axes = CM_AXES(0)));
    cm_tensor *taps = cm_index_select(x, axis, cm_nearest_inside(places, own->from));
    return cm_sum(cm_mul(taps, at_axis(weights, axis, taps)), .axes = CM_AXES(axis));
}

/* `*inside` gathers where the points lie within a cropped input. */
static cm_tensor *resize_axis(const struct resizing *resizing, cm_tensor *x, int axis,
                              cm_tensor **inside) {
    const struct stretch *own = &resizing->axes[axis];
    cm_dim size;
    cm_tensor *steps = locate(resizing->coordinates, own, x, &size), *unit = cm_dim_tensor(size);
    if (own->start) {
        cm_tensor *last = cm_dim_tensor(cm_dim_mul(cm_dim_sub(own->from, cm_fixed(1)), size));
        cm_tensor *kept = cm_minimum(cm_relu(steps), last);
        cm_tensor *here = at_axis(cm_equal(kept, steps), axis, x);
        *inside = *inside ? cm_logical_and(*inside, here) : here;
        steps = kept;
    }
    cm_tensor *below = cm_cast(cm_floor_divide(steps, unit), CM_I64);
    cm_tensor *rest = cm_remainder(steps, unit);
    if (resizing->mode != NEAREST)
        return blend(resizing, x, axis, below, cm_div(cm_cast(rest, cm_dtype_of(x)), unit));
    /* Before opset 11, an axis that shrinks takes the element above. */
    bool old_shrink = resizing->node->opset < 11 && own->up.size < own->down.size;
    cm_tensor *lift = rounds_up(old_shrink ? CM_SAMPLE_CEIL : resizing->neighbour, rest, unit);
    return cm_index_select(x, axis,
                           cm_nearest_inside(cm_add(below, cm_cast(lift, CM_I64)), own->from));
}

/* False if the op cannot do it. */
static bool as_op(const struct resizing *resizing, int rank, cm_resize_attributes *op) {
    *op = (cm_resize_attributes){resizing->coordinates,
                                 resizing->mode == LINEAR ? CM_SAMPLE_LINEAR : resizing->neighbour,
                                 {resizing->by_sizes ? rank : 0}};
    for (int axis = 0; axis < rank; axis++) {
        const struct stretch *own = &resizing->axes[axis];
        if (resizing->node->opset < 11 && own->up.size < own->down.size) return false;
        if (resizing->by_sizes) {
            op->shape.dims[axis] = own->to;
        } else {
            op->numerators[axis] = own->up.size;
            op->denominators[axis] = own->down.size;
        }
    }
    return resizing->coordinates < CROP && resizing->mode != CUBIC && !resizing->antialias &&
           (!resizing->by_sizes || resizing->policy == STRETCH);
}

/* Integers are blended as floats, and rounded. */
static cm_tensor *resample(const struct resizing *resizing, cm_tensor *x) {
    cm_dtype dtype = x->type.dtype;
    int rank = x->type.shape.rank;
    cm_tensor *y = x, *inside = NULL;
    cm_resize_attributes op;
    bool is_op = as_op(resizing, rank, &op);
    if (resizing->mode != NEAREST && !(is_op && cm_dtype_is_float(dtype)))
        y = cm_cast(x, cm_working_float(dtype));
    if (is_op) y = CM_APPLY(&cm_op_resize, &op, y);
    for (int axis = rank; !is_op && axis--;) {
        const struct stretch *own = &resizing->axes[axis];
        if (own->start || !cm_dim_same(own->up, own->down))
            y = resize_axis(resizing, y, axis, &inside);
    }
    double beyond = cm_float_attribute(resizing->node, "extrapolation_value", 0);
    if (inside) y = cm_where(inside, y, cm_constant(cm_dtype_of(y), beyond));
    return cm_cast(resizing->mode == NEAREST || cm_dtype_is_float(dtype) ? y : cm_round(y), dtype);
}

/* ---- Reading the node ---- */

static cm_status read_modes(const cm_onnx_node *node, const cm_tensor *x,
                            struct resizing *resizing) {
    *resizing = (struct resizing){node, .coordinates = CM_ASYMMETRIC, .neighbour = CM_SAMPLE_FLOOR};
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        cm_dim size = x->type.shape.dims[axis];
        resizing->axes[axis] = (struct stretch){size, size, cm_fixed(1), cm_fixed(1)};
    }
    const char *linear = node->opset < 7 ? "bilinear" : "linear";
    CM_TRY(cm_choice_attribute(node, "mode",
                               CM_NAMES("nearest", linear, node->opset < 11 ? NULL : "cubic"),
                               &resizing->mode));
    if (node->opset < 11) return CM_OK;
    /* One mode went at opset 13, and another came at 19. */
    const char *other = node->opset < 13    ? "tf_half_pixel_for_nn"
                        : node->opset >= 19 ? "half_pixel_symmetric"
                                            : NULL;
    CM_TRY(cm_choice_attribute(node, "coordinate_transformation_mode",
                               CM_NAMES("half_pixel", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_crop_and_resize", other),
                               &resizing->coordinates));
    if (resizing->coordinates == SYMMETRIC && node->opset < 13) resizing->coordinates = FOR_NEAREST;
    resizing->antialias = resizing->mode != NEAREST && cm_integer_attribute(node, "antialias", 0);
    CM_TRY(cm_choice_attribute(node, "nearest_mode",
                               CM_NAMES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
                               &resizing->neighbour));
    return cm_choice_attribute(node, "keep_aspect_ratio_policy",
                               CM_NAMES("stretch", "not_larger", "not_smaller"), &resizing->policy);
}

/* Gives all the axes the least or the greatest of their scales, over a common denominator. */
static void keep_aspect(struct resizing *resizing, cm_axes axes) {
    cm_dim up = cm_fixed(1), down = cm_fixed(1);
    for (int i = 0; i < axes.count; i++) {
        const struct stretch *own = &resizing->axes[axes.items[i]];
        cm_dim before = cm_dim_mul(up, own->from), here = cm_dim_mul(own->to, down);
        up = !i ? here : (resizing->policy == NOT_LARGER ? cm_dim_min : cm_dim_max)(before, here);
        down = cm_dim_mul(down, own->from);
    }
    cm_dim twice = cm_dim_max(cm_dim_add(down, down), cm_fixed(1));
    for (int i = 0; i < axes.count; i++) {
        struct stretch *own = &resizing->axes[axes.items[i]];
        cm_dim to = cm_dim_div(cm_dim_add(cm_dim_mul(cm_dim_add(up, up), own->from), down), twice);
        *own = (struct stretch){own->from, to, up, down};
    }
}

static cm_status read_sizes(struct resizing *resizing, cm_tensor *given, cm_axes axes) {
    cm_shape sizes;
    CM_TRY(cm_read_shape(resizing->node, "sizes", given, &sizes));
    if (sizes.rank != axes.count) return cm_raise(CM_ERROR_SHAPE, "it needs a size for each axis");
    for (int i = 0; i < axes.count; i++) {
        struct stretch *own = &resizing->axes[axes.items[i]];
        *own = (struct stretch){own->from, sizes.dims[i], sizes.dims[i], own->from};
    }
    resizing->by_sizes = true;
    if (resizing->policy != STRETCH) keep_aspect(resizing, axes);
    return cm_scope_status();
}

static cm_status read_scales(struct resizing *resizing, cm_tensor *given, cm_axes axes) {
    if (!given || cm_shape_differs(&given->type.shape, &CM_SHAPE(axes.count)))
        return cm_raise(CM_ERROR_SHAPE, "it needs a size or a scale for each axis");
    for (int i = 0; i < axes.count; i++) {
        double scale = 1;
        cm_resize_attributes fraction;
        CM_TRY(cm_read_number(cm_narrow(given, 0, cm_fixed(i), cm_fixed(1)), "scales", &scale));
        CM_TRY(cm_set_resize_scale(&fraction, 0, scale));
        struct stretch *own = &resizing->axes[axes.items[i]];
        own->up = cm_fixed(fraction.numerators[0]);
        own->down = cm_fixed(fraction.denominators[0]);
        own->to = cm_dim_div(cm_dim_mul(own->from, own->up), own->down);
    }
    return cm_scope_status();
}

static bool is_known_as(cm_tensor *x, double value) {
    return !cm_status_of(x) && !x->trace && !x->requires_grad && cm_item(x) == value;
}

static cm_status read_crop(struct resizing *resizing, cm_tensor *roi, cm_axes axes) {
    if (!roi) return cm_raise(CM_ERROR_FORMAT, "cropping needs the input 'roi'");
    roi = cm_cast(cm_shaped(roi, CM_SHAPE(2 * (int64_t)axes.count), "roi"),
                  cm_working_float(roi->type.dtype));
    for (int i = 0; i < axes.count; i++) {
        struct stretch *own = &resizing->axes[axes.items[i]];
        cm_tensor *start = cm_select(roi, 0, i), *end = cm_select(roi, 0, axes.count + i);
        if (is_known_as(start, 0) && is_known_as(end, 1)) continue;
        own->start = start;
        own->end = end;
    }
    return cm_scope_status();
}

static cm_tensor *resize(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank;
    struct resizing resizing;
    cm_axes axes;
    CM_REQUIRE(read_modes(node, x[0], &resizing) || cm_read_axes(node, "axes", NULL, rank, &axes));
    if (!axes.count) axes = cm_axes_between(0, rank);
    bool by_sizes = x[3] && cm_element_count(x[3]);
    CM_REQUIRE(
        cm_scope_status() ||
        (by_sizes ? read_sizes(&resizing, x[3], axes) : read_scales(&resizing, x[2], axes)) ||
        (resizing.coordinates == CROP && read_crop(&resizing, x[1], axes)));
    return resample(&resizing, x[0]);
}

/* Up to opset 10 there are only scales: an input, a list, or one for each axis of an image. */
static cm_tensor *upsample(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_attribute_proto *list = cm_attribute(node, "scales");
    float pair[] = {1, 1, (float)cm_float_attribute(node, "height_scale", 1),
                    (float)cm_float_attribute(node, "width_scale", 1)};
    cm_tensor *scales = x[1]   ? x[1]
                        : list ? cm_tensor_new(CM_F32, CM_SHAPE(list->n_floats), list->floats)
                               : cm_tensor_new(CM_F32, CM_SHAPE(4), pair);
    CM_REQUIRE(cm_status_of(scales));
    return resize(node, (cm_tensor *const[]){x[0], NULL, scales, NULL});
}

#define RESIZE                                                \
    "mode:s coordinate_transformation_mode:s nearest_mode:s " \
    "cubic_coeff_a:f exclude_outside:b extrapolation_value:f"

const cm_operator cm_resize_operators[] = {
    {"Upsample", 1, 6, "T", "mode:s height_scale:f! width_scale:f!", upsample},
    {"Upsample", 7, 8, "T", "mode:s scales:F!", upsample},
    {"Upsample", 9, 9, "TH", "mode:s", upsample},
    {"Resize", 10, 10, "TH", "mode:s", upsample},
    {"Resize", 11, 17, "Tshh", RESIZE, resize},
    {"Resize", 18, 0, "Tshh", RESIZE " axes:I antialias:b keep_aspect_ratio_policy:s", resize},
    {0},
};
