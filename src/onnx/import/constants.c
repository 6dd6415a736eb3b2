/* Operators that make a tensor from attributes and sizes. */
#include "onnx/import/common.h"
#include "onnx/tensor.h"
#include "ops/embedding.h"

#include <math.h>

static cm_tensor *constant(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)x;
    if (node->proto->n_attribute != 1)
        return cm_fail(CM_ERROR_FORMAT, "it needs exactly one attribute");
    const cm_attribute_proto *value = node->proto->attribute[0];
    switch (value->type) {
    case CM_ATTRIBUTE_TYPE(FLOAT):
        return cm_tensor_new(CM_F32, CM_SCALAR_SHAPE, &value->f);
    case CM_ATTRIBUTE_TYPE(INT):
        return cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &value->i);
    case CM_ATTRIBUTE_TYPE(FLOATS):
        return cm_tensor_new(CM_F32, CM_SHAPE((int64_t)value->n_floats), value->floats);
    case CM_ATTRIBUTE_TYPE(INTS):
        return cm_tensor_new(CM_I64, CM_SHAPE((int64_t)value->n_ints), value->ints);
    case CM_ATTRIBUTE_TYPE(STRING):
        return cm_decode_strings(CM_SCALAR_SHAPE, &value->s);
    case CM_ATTRIBUTE_TYPE(STRINGS):
        return cm_decode_strings(CM_SHAPE(value->n_strings), value->strings);
    default:
        return cm_decode_tensor(value->t, node->arena);
    }
}

static cm_tensor *constant_of_shape(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_attribute_proto *value = cm_attribute(node, "value");
    cm_shape shape;
    CM_REQUIRE(cm_read_shape(node, "shape", x[0], &shape));
    if (!value) return cm_zeros(shape);
    return cm_expand(cm_reshape(cm_decode_tensor(value->t, node->arena), CM_SCALAR_SHAPE), shape);
}

static cm_tensor *eye(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype;
    CM_REQUIRE(cm_require_dtype(cm_integer_attribute(node, "dtype", x[0]->type.dtype), &dtype));
    if (x[0]->type.shape.rank != 2) return cm_fail(CM_ERROR_SHAPE, "it needs a matrix");
    cm_tensor *diagonals = cm_sub(cm_count_along(cm_dim_of(x[0], 1), 1, 2, x[0]),
                                  cm_count_along(cm_dim_of(x[0], 0), 0, 2, x[0]));
    return cm_cast(cm_index_equals(diagonals, cm_integer_attribute(node, "k", 0)), dtype);
}

/* ---- Range ---- */

static const char *const range_inputs[] = {"start", "limit", "delta"};

static cm_status count_floats(cm_tensor *const x[], cm_dim *count) {
    double bounds[3] = {0};
    for (int i = 0; i < 3; i++) CM_TRY(cm_read_number(x[i], range_inputs[i], &bounds[i]));
    double steps = ceil((bounds[1] - bounds[0]) / bounds[2]);
    if (!isfinite(steps) || steps > 0x1p62) return cm_raise(CM_ERROR_SHAPE, "the range never ends");
    *count = cm_fixed(steps > 0 ? (int64_t)steps : 0);
    return CM_OK;
}

static cm_status count_integers(const cm_onnx_node *node, cm_tensor *const x[], cm_dim *count) {
    cm_shape bounds[3];
    for (int i = 0; i < 3; i++) {
        CM_TRY(cm_read_shape(node, range_inputs[i], x[i], &bounds[i]));
        if (bounds[i].rank != 1)
            return cm_raise(CM_ERROR_SHAPE, "its input '%s' must be a scalar", range_inputs[i]);
    }
    cm_dim distance = cm_dim_sub(bounds[1].dims[0], bounds[0].dims[0]), delta = bounds[2].dims[0];
    if (cm_dim_is(delta, 0)) return cm_raise(CM_ERROR_SHAPE, "the range never ends");
    /* ceil(a / b) = floor((a + b - 1) / b) for a positive b, and -floor(-a / b) for any. */
    cm_dim zero = cm_fixed(0);
    *count = cm_dim_is_nonnegative(delta)
                 ? cm_dim_div(cm_dim_add(distance, cm_dim_sub(delta, cm_fixed(1))), delta)
                 : cm_dim_sub(zero, cm_dim_div(cm_dim_sub(zero, distance), delta));
    *count = cm_dim_max(*count, zero);
    return CM_OK;
}

static bool is_constant(const cm_tensor *x, int64_t value) {
    cm_shape known;
    return cm_known_dims(x, &known) && cm_dim_is(known.dims[0], value);
}

static cm_tensor *range(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype = x[0]->type.dtype;
    cm_dim count = {0};
    CM_REQUIRE(cm_dtype_is_float(dtype) ? count_floats(x, &count)
                                        : count_integers(node, x, &count));
    cm_tensor *y = cm_cast(cm_arange(count), dtype);
    if (!is_constant(x[2], 1)) y = cm_mul(y, x[2]);
    return is_constant(x[0], 0) ? y : cm_add(y, x[0]);
}

const cm_operator cm_constant_operators[] = {
    {"Constant", 1, 11, "", "value:t!", constant},
    {"Constant", 12, 0, "",
     "value:t value_float:f value_floats:F value_int:i value_ints:I value_string:s "
     "value_strings:S",
     constant},
    {"ConstantOfShape", 9, 0, "H", "value:t", constant_of_shape},
    {"Range", 11, 0, "HHH", "", range},
    {"EyeLike", 9, 0, "L", "dtype:i k:i", eye},
    {0},
};
