/* Resize, by the nearest element or linearly. */
#include "ops/resize.h"
#include "onnx/import/operators.h"
#include "ops/view.h"

static cm_status read_modes(const cm_onnx_node *node, cm_resize_attributes *resize) {
    int blends, coordinates, neighbour, policy;
    CM_TRY(cm_choice_attribute(node, "mode", CM_NAMES("nearest", "linear"), &blends));
    CM_TRY(cm_choice_attribute(
        node, "coordinate_transformation_mode",
        CM_NAMES("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"), &coordinates));
    CM_TRY(cm_choice_attribute(node, "nearest_mode",
                               CM_NAMES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
                               &neighbour));
    CM_TRY(cm_choice_attribute(node, "keep_aspect_ratio_policy", CM_NAMES("stretch"), &policy));
    if (cm_integer_attribute(node, "antialias", 0))
        return cm_raise(CM_ERROR_UNSUPPORTED, "antialiasing is not supported");
    *resize = (cm_resize_attributes){coordinates, blends ? CM_SAMPLE_LINEAR : neighbour};
    return CM_OK;
}

static cm_status read_sizes(const cm_onnx_node *node, cm_tensor *given, cm_axes axes,
                            cm_resize_attributes *resize) {
    cm_shape sizes;
    CM_TRY(cm_read_shape(node, "sizes", given, &sizes));
    if (sizes.rank != axes.count) return cm_raise(CM_ERROR_SHAPE, "it needs a size for each axis");
    for (int i = 0; i < axes.count; i++) resize->shape.dims[axes.items[i]] = sizes.dims[i];
    return CM_OK;
}

static cm_status read_scales(cm_tensor *given, cm_axes axes, int rank,
                             cm_resize_attributes *resize) {
    if (!given || !cm_shape_same(&given->type.shape, &CM_SHAPE(axes.count)))
        return cm_raise(CM_ERROR_SHAPE, "it needs a size or a scale for each axis");
    for (int axis = 0; axis < rank; axis++) CM_TRY(cm_set_resize_scale(resize, axis, 1));
    for (int i = 0; i < axes.count; i++) {
        double scale = 1;
        CM_TRY(cm_read_number(cm_narrow(given, 0, cm_fixed(i), cm_fixed(1)), "scales", &scale));
        CM_TRY(cm_set_resize_scale(resize, axes.items[i], scale));
    }
    return CM_OK;
}

static cm_tensor *resize(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank;
    cm_resize_attributes attributes;
    cm_axes axes;
    CM_REQUIRE(read_modes(node, &attributes) || cm_read_axes(node, "axes", NULL, rank, &axes));
    if (!axes.count) axes = cm_axes_between(0, rank);
    if (attributes.sampling == CM_SAMPLE_LINEAR && !cm_dtype_is_float(x[0]->type.dtype))
        return cm_fail(CM_ERROR_UNSUPPORTED, "blending integers is not supported");
    bool by_sizes = x[3] && !cm_dim_is(cm_shape_count(&x[3]->type.shape), 0);
    if (by_sizes) attributes.shape = x[0]->type.shape;
    CM_REQUIRE(by_sizes ? read_sizes(node, x[3], axes, &attributes)
                        : read_scales(x[2], axes, rank, &attributes));
    return CM_APPLY(&cm_op_resize, &attributes, x[0]);
}

/* The second line matters only to the modes that are refused. */
#define RESIZE                                                \
    "mode:s coordinate_transformation_mode:s nearest_mode:s " \
    "cubic_coeff_a:f exclude_outside:i extrapolation_value:f"

const cm_operator cm_resize_operators[] = {
    {"Resize", 11, 17, "Tshh", RESIZE, resize},
    {"Resize", 18, 0, "Tshh", RESIZE " axes:I antialias:i keep_aspect_ratio_policy:s", resize},
    {0},
};
