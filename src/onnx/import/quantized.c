/* Quantised tensors in general. For those that become Q8 variables, see stored.h. */
#include "onnx/import/operators.h"
#include "onnx/tensor.h"
#include "ops/elementwise.h"

/* Scales or zero points, one for all, for each place on the axis or for each block along it, in a
 * shape that broadcasts against x. */
static cm_tensor *spread(const cm_onnx_node *node, cm_tensor *each, const cm_shape *x) {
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
    while (wanted.rank < x->rank - axis) wanted.dims[wanted.rank++] = one;
    return cm_reshape(each, wanted);
}

static cm_tensor *dequantize(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype stored = x[0]->type.dtype, dtype = x[1]->type.dtype;
    if (!(cm_dtype_kind(stored) & CM_KIND_INTEGER) || !cm_dtype_is_float(dtype) ||
        (x[2] && x[2]->type.dtype != stored))
        return cm_fail(CM_ERROR_SHAPE,
                       "it needs integers, float scales, and zero points of the integers' type");
    int64_t asked = cm_integer_attribute(node, "output_dtype", 0);
    CM_REQUIRE(asked && cm_require_dtype(asked, &dtype));
    const cm_shape *shape = &x[0]->type.shape;
    cm_tensor *steps = cm_cast(x[0], CM_F32);
    if (x[2]) steps = cm_sub(steps, spread(node, cm_cast(x[2], CM_F32), shape));
    return cm_cast(cm_mul(steps, spread(node, cm_cast(x[1], CM_F32), shape)), dtype);
}

const cm_operator cm_quantized_operators[] = {
    {"DequantizeLinear", 10, 12, "TSt", "", dequantize},
    {"DequantizeLinear", 13, 20, "TSt", "axis:i", dequantize},
    {"DequantizeLinear", 21, 22, "TSt", "axis:i block_size:i", dequantize},
    {"DequantizeLinear", 23, 0, "TSt", "axis:i block_size:i output_dtype:i", dequantize},
    {0},
};
