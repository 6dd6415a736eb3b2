/* Elementwise arithmetic, comparisons and logic. ONNX never promotes a type. */
#include "onnx/import/operators.h"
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
static cm_tensor *aligned(const cm_onnx_node *node, cm_tensor *const x[]) {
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
    return CM_MAP(node->variant, x[0], cm_reshape(x[1], own));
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
    return cm_or(cm_equal(x[0], cm_scalar(low)), cm_equal(x[0], cm_scalar(high)));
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

const cm_operator cm_arithmetic_operators[] = {
    {"Abs", 6, 0, "T", "", map, CM_ABS},
    {"Neg", 6, 0, "T", "", map, CM_NEG},
    {"Sign", 9, 0, "T", "", map, CM_SIGN},
    {"Floor", 6, 0, "T", "", map, CM_FLOOR},
    {"Ceil", 6, 0, "T", "", map, CM_CEIL},
    {"Sqrt", 6, 0, "T", "", map, CM_SQRT},
    {"Exp", 6, 0, "T", "", map, CM_EXP},
    {"Log", 6, 0, "T", "", map, CM_LOG},
    {"Sin", 7, 0, "T", "", map, CM_SIN},
    {"Cos", 7, 0, "T", "", map, CM_COS},
    {"Erf", 9, 0, "T", "", map, CM_ERF},
    {"Tanh", 6, 0, "T", "", map, CM_TANH},
    {"Sigmoid", 6, 0, "T", "", map, CM_SIGMOID},
    {"Relu", 6, 0, "T", "", map, CM_RELU},
    {"Reciprocal", 6, 0, "T", "", map, CM_RECIPROCAL},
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

    {"Add", 6, 6, "TT", "broadcast:i axis:i", aligned, CM_ADD},
    {"Add", 7, 0, "TT", "", map, CM_ADD},
    {"Sub", 6, 6, "TT", "broadcast:i axis:i", aligned, CM_SUB},
    {"Sub", 7, 0, "TT", "", map, CM_SUB},
    {"Mul", 6, 6, "TT", "broadcast:i axis:i", aligned, CM_MUL},
    {"Mul", 7, 0, "TT", "", map, CM_MUL},
    {"Div", 6, 6, "TT", "broadcast:i axis:i", aligned, CM_DIV},
    {"Div", 7, 0, "TT", "", map, CM_DIV},
    {"Pow", 1, 6, "TT", "broadcast:i axis:i", aligned, CM_POW},
    {"Pow", 7, 0, "TT", "", power, .in_f32 = true},
    {"Mod", 10, 0, "TT", "fmod:i", mod},
    {"Min", 6, 0, "T*", "", fold, CM_MINIMUM},
    {"Max", 6, 0, "T*", "", fold, CM_MAXIMUM},
    {"Sum", 6, 0, "T*", "", fold, CM_ADD, .in_f32 = true},
    {"Mean", 6, 0, "T*", "", mean, CM_ADD, .in_f32 = true},
    {"Clip", 6, 10, "T", "min:f max:f", clip_by_attributes, .in_f32 = true},
    {"Clip", 11, 0, "Tss", "", clip},

    {"Equal", 7, 0, "TT", "", map, CM_EQUAL},
    {"Less", 7, 0, "TT", "", map, CM_LESS},
    {"LessOrEqual", 12, 0, "TT", "", map, CM_LESS_EQUAL},
    {"Greater", 7, 0, "TT", "", swapped, CM_LESS},
    {"GreaterOrEqual", 12, 0, "TT", "", swapped, CM_LESS_EQUAL},
    {"IsNaN", 9, 0, "T", "", map, CM_IS_NAN},
    {"IsInf", 10, 0, "T", "detect_negative:i detect_positive:i", is_infinite},
    {"Not", 1, 0, "T", "", map, CM_NOT},
    {"And", 7, 0, "TT", "", map, CM_AND},
    {"Or", 7, 0, "TT", "", map, CM_OR},
    {"Xor", 7, 0, "TT", "", map, CM_XOR},
    {"BitwiseNot", 18, 0, "T", "", complement},
    {"BitwiseAnd", 18, 0, "TT", "", map, CM_BIT_AND},
    {"BitwiseOr", 18, 0, "TT", "", map, CM_BIT_OR},
    {"BitwiseXor", 18, 0, "TT", "", map, CM_BIT_XOR},
    {"BitShift", 11, 0, "TT", "direction:s!", shift},
    {"Where", 9, 0, "TTT", "", map, CM_WHERE},
    {0},
};
