/* Quantised tensors in general. For those that become Q8 variables, see stored.h. */
#include "onnx/import/quantized.h"

#include "onnx/import/casts.h"
#include "onnx/tensor.h"
#include "ops/elementwise.h"

#include <math.h>

cm_tensor *cm_dequantized(cm_tensor *x, cm_tensor *scale, cm_tensor *zero) {
    x = cm_cast(x, CM_F32);
    if (zero) x = cm_sub(x, cm_cast(zero, CM_F32));
    return scale ? cm_mul(x, cm_cast(scale, CM_F32)) : x;
}

cm_tensor *cm_from_steps(cm_tensor *steps, cm_tensor *zero, cm_dtype dtype) {
    cm_element lowest, highest;
    cm_element_store(dtype, &lowest, -INFINITY);
    cm_element_store(dtype, &highest, INFINITY);
    steps = cm_round(cm_cast(steps, CM_F32));
    if (zero) steps = cm_add(steps, cm_cast(zero, CM_F32));
    /* A cast saturates too, but not once it is exported. */
    return cm_cast(
        cm_clamp(steps, cm_element_load(dtype, &lowest), cm_element_load(dtype, &highest)), dtype);
}

cm_tensor *cm_per_tensor(cm_tensor *x) {
    return x ? cm_reshape(x, CM_SCALAR_SHAPE) : NULL;
}

cm_tensor *cm_quantized_to_range(cm_tensor *x) {
    if (cm_dtype_of(x) != CM_F32) return cm_fail(CM_ERROR_SHAPE, "it needs F32");
    cm_tensor *none = cm_scalar(0), *low = cm_minimum(cm_min(x), none);
    cm_tensor *range = cm_sub(cm_maximum(cm_max(x), none), low);
    cm_tensor *scale = cm_masked_fill(cm_div(range, cm_scalar(255)), cm_equal(range, none), 1);
    cm_tensor *zero = cm_from_steps(cm_div(cm_neg(low), scale), NULL, CM_U8);
    return cm_tuple(cm_from_steps(cm_div(x, scale), zero, CM_U8), scale, zero);
}

/* Scales or zero points, one for all, for each place on the axis or for each block along it, as F32
 * in a shape that broadcasts against x. NULL stays NULL. */
static cm_tensor *spread(const cm_onnx_node *node, cm_tensor *each, const cm_shape *x) {
    if (!each) return NULL;
    each = cm_cast(each, CM_F32);
    CM_REQUIRE_TENSOR(each);
    const cm_shape *given = &each->type.shape;
    int64_t block = cm_integer_attribute(node, "block_size", 0);
    if (block < 0) return cm_fail(CM_ERROR_FORMAT, "the block_size is negative");
    if (!block && given->rank <= 1 && cm_dim_is(cm_shape_count(given), 1))
        return cm_reshape(each, CM_SCALAR_SHAPE);
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 1, x->rank, &axis));
    cm_dim size = x->dims[axis], one = cm_fixed(1);
    cm_shape wanted = block ? *x : CM_SHAPE(size);
    if (block)
        wanted.dims[axis] = cm_dim_add(cm_dim_div(cm_dim_sub(size, one), cm_fixed(block)), one);
    if (cm_shape_differs(given, &wanted))
        return cm_fail(CM_ERROR_SHAPE, "the scales and zero points must be %s, not %s",
                       cm_shape_text(&wanted).chars, cm_shape_text(given).chars);
    if (block) {
        cm_tensor *blocks = CM_MAP(CM_DIV, cm_arange(size), cm_dim_tensor(cm_fixed(block)));
        return cm_index_select(each, axis, cm_to(blocks, cm_device_of(each)));
    }
    /* A list of dynamic length may yet be one number for all. */
    if (!cm_shape_is_fixed(given)) each = cm_expand(each, wanted);
    while (wanted.rank < x->rank - axis) wanted.dims[wanted.rank++] = one;
    return cm_reshape(each, wanted);
}

static bool is_quantized(cm_dtype dtype) {
    return cm_dtype_is_narrow(dtype) || cm_dtype_kind(dtype) & CM_KIND_INTEGER;
}

static cm_tensor *dequantize(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype stored = x[0]->type.dtype, dtype = x[1]->type.dtype;
    if (!is_quantized(stored) || !cm_dtype_is_float(dtype) || (x[2] && x[2]->type.dtype != stored))
        return cm_fail(CM_ERROR_SHAPE, "it needs integers or narrow floats, float scales, and zero "
                                       "points of the first one's type");
    int64_t asked = cm_integer_attribute(node, "output_dtype", 0);
    CM_REQUIRE(asked && cm_require_dtype(asked, &dtype));
    if (!cm_dtype_is_float(dtype) || cm_dtype_is_narrow(dtype))
        return cm_fail(CM_ERROR_SHAPE, "it cannot give %s", cm_dtype_name(dtype));
    const cm_shape *shape = &x[0]->type.shape;
    return cm_cast(cm_dequantized(x[0], spread(node, x[1], shape), spread(node, x[2], shape)),
                   dtype);
}

static cm_tensor *quantize(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype = x[2] ? x[2]->type.dtype : CM_U8;
    int64_t asked = cm_integer_attribute(node, "output_dtype", 0);
    CM_REQUIRE(asked && cm_require_dtype(asked, &dtype));
    if (x[2] && x[2]->type.dtype != dtype)
        return cm_fail(CM_ERROR_SHAPE, "the zero points must be %s", cm_dtype_name(dtype));
    if (!is_quantized(dtype) || dtype == CM_F8_E8M0)
        return cm_fail(CM_ERROR_SHAPE, "it cannot give %s", cm_dtype_name(dtype));

    /* The type of the division, which is specified from opset 23. */
    cm_dtype precision =
        node->opset >= 23 && cm_dtype_is_half(x[1]->type.dtype) ? x[1]->type.dtype : CM_F32;
    asked = cm_integer_attribute(node, "precision", 0);
    CM_REQUIRE(asked && cm_require_dtype(asked, &precision));
    if (!cm_dtype_is_float(precision)) return cm_fail(CM_ERROR_SHAPE, "the precision is no float");

    const cm_shape *shape = &x[0]->type.shape;
    cm_tensor *zero = spread(node, x[2], shape), *scale = spread(node, x[1], shape);
    cm_tensor *steps = CM_MAP(CM_DIV, cm_cast(x[0], precision), cm_cast(scale, precision));
    if (!cm_dtype_is_float(dtype)) return cm_from_steps(steps, zero, dtype);
    return cm_onnx_cast(node, zero ? cm_add(cm_cast(steps, CM_F32), zero) : steps, dtype);
}

static cm_tensor *quantize_to_range(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return cm_quantized_to_range(x[0]);
}

#define BLOCKS "axis:i block_size:i "

const cm_operator cm_quantized_operators[] = {
    {"DequantizeLinear", 10, 12, "TSt", "", dequantize},
    {"DequantizeLinear", 13, 20, "TSt", "axis:i", dequantize},
    {"DequantizeLinear", 21, 22, "TSt", BLOCKS, dequantize},
    {"DequantizeLinear", 23, 0, "TSt", BLOCKS "output_dtype:i", dequantize},
    {"QuantizeLinear", 10, 12, "TSt", "", quantize},
    {"QuantizeLinear", 13, 18, "TSt", "axis:i", quantize},
    {"QuantizeLinear", 19, 20, "TSt", "axis:i saturate:b", quantize},
    {"QuantizeLinear", 21, 22, "TSt", BLOCKS "saturate:b output_dtype:i", quantize},
    {"QuantizeLinear", 23, 0, "TSt", BLOCKS "saturate:b output_dtype:i precision:i", quantize},
    {"DynamicQuantizeLinear", 11, 0, "T", "", quantize_to_range},
    {"com.microsoft.DequantizeLinear", 1, 0, "TSt", "axis:i", dequantize},
    {"com.microsoft.QuantizeLinear", 1, 0, "TSt", "axis:i", quantize},
    {0},
};
