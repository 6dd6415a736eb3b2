#include "onnx/import/casts.h"

#include "onnx/import/operators.h"
#include "onnx/import/strings.h"
#include "onnx/tensor.h"
#include "ops/bits.h"
#include "tensor/narrow.h"

#include <math.h>

/* The ends of the range come from casts and normal numbers alone, since a GPU may take the lowest
 * power, 2^-127, for zero. */
static cm_tensor *to_power_of_two(const cm_onnx_node *node, cm_tensor *x, bool saturates) {
    enum { UP, DOWN, NEAREST };
    int mode;
    CM_REQUIRE(cm_choice_attribute(node, "round_mode", CM_NAMES("up", "down", "nearest"), &mode));
    double largest = cm_narrow_largest(CM_F8_E8M0);
    cm_tensor *y = cm_clamp(x, 0, largest);
    if (mode != NEAREST) {
        cm_tensor *nearest = cm_cast(cm_cast(y, CM_F8_E8M0), cm_dtype_of(x));
        cm_tensor *missed = mode == UP ? cm_less(nearest, y) : cm_less(y, nearest);
        y = cm_where(missed, cm_mul(nearest, cm_scalar(mode == UP ? 2 : 0.5)), y);
    }
    if (!saturates) {
        cm_tensor *too_small = cm_less(cm_mul(x, cm_scalar(largest)), cm_scalar(1));
        y = cm_masked_fill(y, cm_logical_or(too_small, cm_greater(x, cm_scalar(largest))), NAN);
    }
    return cm_cast(y, CM_F8_E8M0);
}

cm_tensor *cm_onnx_cast(const cm_onnx_node *node, cm_tensor *x, cm_dtype dtype) {
    CM_REQUIRE_TENSOR(x);
    cm_dtype from = x->type.dtype;
    if (from != dtype && dtype == CM_STRING) return cm_numbers_to_strings(x);
    if (from != dtype && from == CM_STRING)
        return cm_onnx_cast(node, cm_strings_to_numbers(x, dtype), dtype);
    if (!cm_dtype_is_narrow(dtype) || from == dtype) return cm_cast(x, dtype);
    /* The specification leaves floats out of range open, and its test cases wrap them. */
    if (!cm_dtype_is_float(dtype))
        return cm_cast(cm_dtype_is_float(from) ? cm_cast(x, CM_I32) : x, dtype);

    bool saturates = cm_integer_attribute(node, "saturate", 1);
    x = cm_cast(x, from == CM_F64 ? CM_F64 : CM_F32);
    if (dtype == CM_F8_E8M0) return to_power_of_two(node, x, saturates);
    if (!saturates || dtype == CM_F4_E2M1) return cm_cast(x, dtype);
    cm_tensor *y = cm_clamp(x, -cm_narrow_largest(dtype), cm_narrow_largest(dtype));
    if (node->opset < 24 && (dtype == CM_F8_E4M3FNUZ || dtype == CM_F8_E5M2FNUZ))
        y = cm_masked_fill(y, cm_isinf(x), NAN);
    return cm_cast(y, dtype);
}

static cm_tensor *cast(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype;
    CM_REQUIRE(cm_require_dtype(cm_integer_attribute(node, "to", 0), &dtype));
    return cm_onnx_cast(node, x[0], dtype);
}

static cm_tensor *cast_like(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_onnx_cast(node, x[0], x[1]->type.dtype);
}

/* An I4 has its sign spread over a byte, and a BOOL must be 0 or 1. So they pass through the
 * unsigned type of their width. */
static cm_dtype stored_as(cm_dtype dtype) {
    return dtype == CM_I4 ? CM_U4 : dtype == CM_I2 ? CM_U2 : dtype == CM_BOOL ? CM_U8 : dtype;
}

static cm_tensor *bit_cast(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype;
    CM_REQUIRE(cm_require_dtype(cm_integer_attribute(node, "to", 0), &dtype));
    cm_tensor *bits = cm_cast(x[0], stored_as(x[0]->type.dtype));
    return cm_cast(CM_APPLY(&cm_op_bit_cast, &(cm_cast_attributes){stored_as(dtype)}, bits), dtype);
}

/* Before opset 6 the type has a name. These are in the order of their numbers. */
static cm_tensor *cast_by_name(const cm_onnx_node *node, cm_tensor *const x[]) {
    int place;
    cm_dtype dtype;
    CM_REQUIRE(
        cm_choice_attribute(node, "to",
                            CM_NAMES("FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64",
                                     "STRING", "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"),
                            &place) ||
        cm_require_dtype(place + 1, &dtype));
    return cm_onnx_cast(node, x[0], dtype);
}

const cm_operator cm_cast_operators[] = {
    {"BitCast", 26, 0, "T", "to:i!", bit_cast},
    {"Cast", 1, 5, "T", "to:s!", cast_by_name},
    {"Cast", 6, 0, "T", "to:i! saturate:b round_mode:s", cast},
    {"CastLike", 15, 0, "TL", "saturate:b round_mode:s", cast_like},
    {0},
};
