/* Elementwise arithmetic, comparisons and logic. ONNX never promotes a type. */
#include "onnx/import/common.h"
#include "ops/elementwise.h"

#include <float.h>
#include <math.h>

/* One of the scalar functions, on the node's inputs as they are. */
static cm_tensor *map(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_apply(&cm_elementwise_ops[node->variant].op, NULL, x, cm_list_length(x));
}

static cm_tensor *swapped(const cm_onnx_node *node, cm_tensor *const x[]) {
    return CM_MAP(node->variant, x[1], x[0]);
}

/* Before opset 7, the second input broadcasts on request, with its axes starting at "axis". */
static cm_tensor *aligned_second(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *shape = &x[0]->type.shape;
    cm_shape own = x[1]->type.shape;
    if (!cm_integer_attribute(node, "broadcast", 0)) {
        if (cm_shape_differs(shape, &own))
            return cm_fail(CM_ERROR_SHAPE, "the shapes differ, and broadcast is not set");
    } else if (cm_attribute(node, "axis")) {
        int axis;
        CM_REQUIRE(cm_axis_attribute(node, 0, shape->rank, &axis));
        while (axis + own.rank < shape->rank) own.dims[own.rank++] = cm_fixed(1);
    }
    return cm_reshape(x[1], own);
}

static cm_tensor *aligned(const cm_onnx_node *node, cm_tensor *const x[]) {
    return CM_MAP(node->variant, x[0], aligned_second(node, x));
}

static cm_tensor *aligned_swapped(const cm_onnx_node *node, cm_tensor *const x[]) {
    return CM_MAP(node->variant, aligned_second(node, x), x[0]);
}

static cm_tensor *fold(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    for (int i = 1; x[i]; i++) y = CM_MAP(node->variant, y, x[i]);
    return y;
}

static cm_tensor *mean(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_div(fold(node, x), cm_scalar(cm_list_length(x)));
}

static cm_tensor *power(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    cm_dtype base = x[0]->type.dtype, both = cm_dtype_promote(base, x[1]->type.dtype);
    if (cm_dtype_is_float(both) && !cm_dtype_is_float(base)) both = CM_F64;
    return cm_cast(CM_MAP(CM_POW, cm_cast(x[0], both), cm_cast(x[1], both)), base);
}

/* The remainders of dynamic sizes by one divisor stay formulas. NULL for anything else. */
static cm_tensor *mod_of_sizes(cm_tensor *const x[]) {
    cm_shape sizes, by;
    if (!(x[0]->trace || x[1]->trace) || !cm_known_dims(x[0], &sizes) ||
        !cm_known_dims(x[1], &by) || x[0]->type.dtype != CM_I64 || by.rank != 1 ||
        cm_dim_is(by.dims[0], 0))
        return NULL;
    for (cm_dim *size = sizes.dims; size < sizes.dims + sizes.rank; size++)
        *size = cm_dim_sub(*size, cm_dim_mul(cm_dim_div(*size, by.dims[0]), by.dims[0]));
    return cm_dims_tensor(sizes, !x[0]->type.shape.rank && !x[1]->type.shape.rank);
}

static cm_tensor *mod(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (x[0]->type.dtype != x[1]->type.dtype) return cm_fail(CM_ERROR_SHAPE, "the types differ");
    if (cm_integer_attribute(node, "fmod", 0)) return cm_fmod(x[0], x[1]);
    cm_tensor *sizes = mod_of_sizes(x);
    return sizes ? sizes : cm_remainder(x[0], x[1]);
}

static bool is_float_constant(cm_tensor *x, double value) {
    return x && !x->trace && !x->requires_grad && cm_dtype_is_float(x->type.dtype) &&
           !x->type.shape.rank && cm_item(x) == value;
}

static cm_tensor *clip(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    if (is_float_constant(x[1], 0) && is_float_constant(x[2], 6)) return cm_relu6(x[0]);
    cm_tensor *y = x[1] ? CM_MAP(CM_MAXIMUM, x[0], cm_reshape(x[1], CM_SCALAR_SHAPE)) : x[0];
    return x[2] ? CM_MAP(CM_MINIMUM, y, cm_reshape(x[2], CM_SCALAR_SHAPE)) : y;
}

static cm_tensor *clip_by_attributes(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *y = cm_maximum(x[0], cm_scalar(cm_float_attribute(node, "min", -FLT_MAX)));
    return cm_minimum(y, cm_scalar(cm_float_attribute(node, "max", FLT_MAX)));
}

/* ---- Tests and logic ---- */

static cm_tensor *is_infinite(const cm_onnx_node *node, cm_tensor *const x[]) {
    /* Nothing equals NaN. */
    double low = cm_integer_attribute(node, "detect_negative", 1) ? -INFINITY : NAN;
    double high = cm_integer_attribute(node, "detect_positive", 1) ? INFINITY : NAN;
    return cm_logical_or(cm_equal(x[0], cm_scalar(low)), cm_equal(x[0], cm_scalar(high)));
}

static cm_tensor *complement(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return CM_MAP(CM_BIT_XOR, x[0], cm_cast(cm_constant(CM_I64, -1), x[0]->type.dtype));
}

static cm_tensor *shift(const cm_onnx_node *node, cm_tensor *const x[]) {
    int right;
    CM_REQUIRE(cm_choice_attribute(node, "direction", CM_NAMES("LEFT", "RIGHT"), &right));
    return CM_MAP(right ? CM_SHIFT_RIGHT : CM_SHIFT_LEFT, x[0], x[1]);
}

#define ALIGNED "broadcast:i axis:i"

const cm_operator cm_arithmetic_operators[] = {
    CM_ROWS_SINCE_1("Abs", 0, "T", "", map, CM_ABS),
    CM_ROWS_SINCE_1("Neg", 0, "T", "", map, CM_NEG),
    {"Sign", 9, 0, "T", "", map, CM_SIGN},
    CM_ROWS_SINCE_1("Floor", 0, "T", "", map, CM_FLOOR),
    CM_ROWS_SINCE_1("Ceil", 0, "T", "", map, CM_CEIL),
    CM_ROWS_SINCE_1("Sqrt", 0, "T", "", map, CM_SQRT),
    CM_ROWS_SINCE_1("Exp", 0, "T", "", map, CM_EXP),
    CM_ROWS_SINCE_1("Log", 0, "T", "", map, CM_LOG),
    {"Sin", 7, 0, "T", "", map, CM_SIN},
    {"Cos", 7, 0, "T", "", map, CM_COS},
    {"Erf", 9, 0, "T", "", map, CM_ERF},
    CM_ROWS_SINCE_1("Tanh", 0, "T", "", map, CM_TANH),
    CM_ROWS_SINCE_1("Sigmoid", 0, "T", "", map, CM_SIGMOID),
    CM_ROWS_SINCE_1("Relu", 0, "T", "", map, CM_RELU),
    CM_ROWS_SINCE_1("Reciprocal", 0, "T", "", map, CM_RECIPROCAL),
    {"Round", 11, 0, "T", "", map, CM_ROUND},
    {"Tan", 7, 0, "T", "", map, CM_TAN},
    {"Asin", 7, 0, "T", "", map, CM_ASIN},
    {"Acos", 7, 0, "T", "", map, CM_ACOS},
    {"Atan", 7, 0, "T", "", map, CM_ATAN},
    {"Sinh", 9, 0, "T", "", map, CM_SINH},
    {"Cosh", 9, 0, "T", "", map, CM_COSH},
    {"Asinh", 9, 0, "T", "", map, CM_ASINH},
    {"Acosh", 9, 0, "T", "", map, CM_ACOSH},
    {"Atanh", 9, 0, "T", "", map, CM_ATANH},

    CM_ROWS_SINCE_1("Add", 6, "TT", ALIGNED, aligned, CM_ADD),
    {"Add", 7, 0, "TT", "", map, CM_ADD},
    CM_ROWS_SINCE_1("Sub", 6, "TT", ALIGNED, aligned, CM_SUB),
    {"Sub", 7, 0, "TT", "", map, CM_SUB},
    CM_ROWS_SINCE_1("Mul", 6, "TT", ALIGNED, aligned, CM_MUL),
    {"Mul", 7, 0, "TT", "", map, CM_MUL},
    CM_ROWS_SINCE_1("Div", 6, "TT", ALIGNED, aligned, CM_DIV),
    {"Div", 7, 0, "TT", "", map, CM_DIV},
    {"Pow", 1, 6, "TT", ALIGNED, aligned, CM_POW},
    {"Pow", 7, 0, "TT", "", power, .in_f32 = true},
    {"Mod", 10, 0, "TT", "fmod:b", mod},
    CM_ROWS_SINCE_1("Min", 0, "T*", "", fold, CM_MINIMUM),
    CM_ROWS_SINCE_1("Max", 0, "T*", "", fold, CM_MAXIMUM),
    CM_ROWS_SINCE_1("Sum", 0, "T*", "", fold, CM_ADD, .in_f32 = true),
    CM_ROWS_SINCE_1("Mean", 0, "T*", "", mean, CM_ADD, .in_f32 = true),
    CM_ROWS_SINCE_1("Clip", 10, "T", "min:f max:f", clip_by_attributes, .in_f32 = true),
    {"Clip", 11, 0, "Tss", "", clip},

    {"Equal", 1, 6, "TT", ALIGNED, aligned, CM_EQUAL},
    {"Equal", 7, 0, "TT", "", map, CM_EQUAL},
    {"Less", 1, 6, "TT", ALIGNED, aligned, CM_LESS},
    {"Less", 7, 0, "TT", "", map, CM_LESS},
    {"LessOrEqual", 12, 0, "TT", "", map, CM_LESS_EQUAL},
    {"Greater", 1, 6, "TT", ALIGNED, aligned_swapped, CM_LESS},
    {"Greater", 7, 0, "TT", "", swapped, CM_LESS},
    {"GreaterOrEqual", 12, 0, "TT", "", swapped, CM_LESS_EQUAL},
    {"IsNaN", 9, 0, "T", "", map, CM_IS_NAN},
    {"IsInf", 10, 0, "T", "detect_negative:b detect_positive:b", is_infinite},
    {"Not", 1, 0, "T", "", map, CM_NOT},
    {"And", 1, 6, "TT", ALIGNED, aligned, CM_AND},
    {"And", 7, 0, "TT", "", map, CM_AND},
    {"Or", 1, 6, "TT", ALIGNED, aligned, CM_OR},
    {"Or", 7, 0, "TT", "", map, CM_OR},
    {"Xor", 1, 6, "TT", ALIGNED, aligned, CM_XOR},
    {"Xor", 7, 0, "TT", "", map, CM_XOR},
    {"BitwiseNot", 18, 0, "T", "", complement},
    {"BitwiseAnd", 18, 0, "TT", "", map, CM_BIT_AND},
    {"BitwiseOr", 18, 0, "TT", "", map, CM_BIT_OR},
    {"BitwiseXor", 18, 0, "TT", "", map, CM_BIT_XOR},
    {"BitShift", 11, 0, "TT", "direction:s!", shift},
    {"Where", 9, 0, "TTT", "", map, CM_WHERE},
    {0},
};
