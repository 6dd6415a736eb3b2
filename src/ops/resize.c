#include "ops/resize.h"

#include "base/options.h"
#include "ops/elementwise.h"

#include <cameo/functional.h>

#include <math.h>

static cm_dim new_size(const cm_resize_attributes *resize, int axis, cm_dim size) {
    if (resize->shape.rank) return resize->shape.dims[axis];
    return cm_dim_div(cm_dim_mul(size, cm_fixed(resize->numerators[axis])),
                      cm_fixed(resize->denominators[axis]));
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_resize_attributes *resize = signature->attributes;
    const cm_type *x = signature->inputs[0];
    if (resize->sampling == CM_SAMPLE_LINEAR && !cm_dtype_is_float(x->dtype))
        return "it needs floats to blend";
    if (resize->shape.rank && resize->shape.rank != x->shape.rank)
        return "it needs a size for each axis";
    outputs[0] = *x;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        cm_dim size = outputs[0].shape.dims[axis] = new_size(resize, axis, x->shape.dims[axis]);
        if (cm_dim_is(x->shape.dims[axis], 0) && cm_dim_differs(size, cm_fixed(0)))
            return "an empty axis has nothing to sample";
    }
    return NULL;
}

/* I64 positions along an axis of the input, each `steps` / `unit`. */
struct places {
    cm_tensor *steps;
    cm_dim unit;
};

static cm_tensor *affine(cm_tensor *x, cm_dim factor, cm_dim offset) {
    if (!cm_dim_is(factor, 1)) x = cm_mul(x, cm_dim_tensor(factor));
    return cm_dim_is(offset, 0) ? x : cm_add(x, cm_dim_tensor(offset));
}

static struct places locate(const cm_resize_attributes *resize, int axis, cm_dim from, cm_dim to) {
    cm_dim zero = cm_fixed(0), one = cm_fixed(1), last = cm_dim_sub(from, one), offset = zero;
    cm_dim stride = resize->shape.rank ? from : cm_fixed(resize->denominators[axis]);
    cm_dim unit = resize->shape.rank ? to : cm_fixed(resize->numerators[axis]);
    if (resize->coordinates == CM_ALIGN_CORNERS) {
        stride = last;
        unit = cm_dim_sub(to, one);
    } else if (resize->coordinates != CM_ASYMMETRIC) {
        offset = cm_dim_sub(stride, unit);
        stride = cm_dim_add(stride, stride);
        unit = cm_dim_add(unit, unit);
    }
    if (resize->coordinates == CM_PYTORCH_HALF_PIXEL)
        offset = cm_dim_mul(offset, cm_dim_min(cm_dim_sub(to, one), one));
    unit = cm_dim_max(unit, one);
    cm_tensor *steps = cm_relu(affine(cm_arange(to), stride, offset));
    return (struct places){cm_minimum(steps, cm_dim_tensor(cm_dim_mul(last, unit))), unit};
}

/* Adds what turns rounding down into the rule's own rounding. */
static cm_tensor *neighbour(struct places places, cm_sampling rule) {
    cm_dim short_of_one = cm_dim_sub(places.unit, cm_fixed(1)), two = cm_fixed(2);
    cm_dim lift = rule == CM_SAMPLE_HALF_DOWN ? cm_dim_div(short_of_one, two)
                  : rule == CM_SAMPLE_HALF_UP ? cm_dim_div(places.unit, two)
                  : rule == CM_SAMPLE_CEIL    ? short_of_one
                                              : cm_fixed(0);
    return CM_MAP(CM_DIV, affine(places.steps, cm_fixed(1), lift), cm_dim_tensor(places.unit));
}

static cm_tensor *sample(cm_tensor *x, int axis, struct places places, cm_sampling rule) {
    cm_device *device = cm_device_of(x);
    cm_tensor *index = neighbour(places, rule), *unit = cm_dim_tensor(places.unit);
    cm_tensor *low = cm_index_select(x, axis, cm_to(index, device));
    if (rule != CM_SAMPLE_LINEAR) return low;
    cm_tensor *high = cm_index_select(x, axis, cm_to(neighbour(places, CM_SAMPLE_CEIL), device));
    cm_tensor *rest = cm_cast(cm_sub(places.steps, cm_mul(index, unit)), cm_dtype_of(x));
    cm_shape column = cm_shape_of(index);
    while (column.rank < cm_rank(x) - axis) column.dims[column.rank++] = cm_fixed(1);
    cm_tensor *share = cm_to(cm_reshape(cm_div(rest, unit), column), device);
    return cm_add(cm_mul(low, cm_sub(cm_scalar(1), share)), cm_mul(high, share));
}

static cm_tensor *body(const cm_request *request) {
    const cm_resize_attributes *resize = request->attributes;
    const cm_shape *shape = &request->inputs[0]->type.shape;
    cm_tensor *y = request->inputs[0];
    for (int axis = shape->rank; axis--;) {
        cm_dim from = shape->dims[axis], to = new_size(resize, axis, from);
        if (!cm_dim_same(from, to) || resize->numerators[axis] != resize->denominators[axis])
            y = sample(y, axis, locate(resize, axis, from, to), (cm_sampling)resize->sampling);
    }
    return y;
}

const cm_op cm_op_resize = {
    .name = "resize",
    CM_ATTRIBUTES(cm_resize_attributes, CM_FIELD(cm_resize_attributes, INTEGER, coordinates),
                  CM_FIELD(cm_resize_attributes, INTEGER, sampling),
                  CM_FIELD(cm_resize_attributes, SHAPE, shape),
                  CM_FIELD(cm_resize_attributes, INTEGER, numerators),
                  CM_FIELD(cm_resize_attributes, INTEGER, denominators)),
    .infer = infer,
    .body = body,
};

/* By the convergents of its continued fraction. */
cm_status cm_set_resize_scale(cm_resize_attributes *resize, int axis, double scale) {
    if (!(scale >= 1e-6 && scale <= 1e6))
        return cm_raise(CM_ERROR_ARGUMENT, "resize: %g is not a scale from 1e-6 to 1e6", scale);
    double numerator = floor(scale), denominator = 1, earlier[] = {1, 0}, rest = scale - numerator;
    while (rest > 0 && (float)(numerator / denominator) != (float)scale) {
        double term = floor(1 / rest), latest[] = {numerator, denominator};
        rest = 1 / rest - term;
        numerator = term * numerator + earlier[0];
        denominator = term * denominator + earlier[1];
        memcpy(earlier, latest, sizeof earlier);
    }
    resize->numerators[axis] = (int64_t)numerator;
    resize->denominators[axis] = (int64_t)denominator;
    return CM_OK;
}

cm_status cm_check_spatial_sizes(const cm_tensor *x, const cm_shape *sizes, const char *function) {
    CM_TRY(cm_check_tensor(x, function));
    CM_TRY(cm_check_type(&(cm_type){CM_U8, *sizes}, function));
    if (sizes->rank && sizes->rank == x->type.shape.rank - 2) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE,
                    "%s of %s: %s is not a size for each axis after the batch and the channels",
                    function, cm_type_text(&x->type).chars, cm_shape_text(sizes).chars);
}

cm_tensor *cm_interpolate_with(cm_tensor *x, const cm_interpolate_options *given) {
    const char *name = "cm_interpolate";
    CM_READ_OPTIONS(cm_interpolate_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_tensor(x, name));
    bool blends = options.mode == CM_INTERPOLATE_LINEAR;
    if (!options.sizes.rank == (options.scale == 0))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: give either a scale or sizes", name);
    if (!blends && options.mode != CM_INTERPOLATE_NEAREST)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %d is not a mode", name, options.mode);
    if (!blends && options.align_corners)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: align_corners is for CM_INTERPOLATE_LINEAR", name);
    const cm_shape *shape = &x->type.shape;
    if (shape->rank < 3)
        return cm_fail(CM_ERROR_SHAPE, "%s of %s: it needs a batch axis, a channel axis and more",
                       name, cm_type_text(&x->type).chars);
    cm_resize_attributes resize = {CM_ASYMMETRIC, CM_SAMPLE_FLOOR};
    if (blends)
        resize = (cm_resize_attributes){options.align_corners ? CM_ALIGN_CORNERS : CM_HALF_PIXEL,
                                        CM_SAMPLE_LINEAR};
    if (options.sizes.rank) {
        CM_REQUIRE(cm_check_spatial_sizes(x, &options.sizes, name));
        resize.shape = cm_shape_splice(*shape, 2, options.sizes.rank, options.sizes);
    }
    for (int axis = 0; !options.sizes.rank && axis < shape->rank; axis++)
        CM_REQUIRE(cm_set_resize_scale(&resize, axis, axis < 2 ? 1 : options.scale));
    return CM_APPLY(&cm_op_resize, &resize, x);
}
