#include "ops/packed.h"

#include "ops/view.h"

#include <cameo/ops.h>

enum { X, VALUES, SCALES, ZEROS };

static cm_dim parts_of(cm_dim whole, int64_t part) {
    return cm_dim_div(cm_dim_add(whole, cm_fixed(part - 1)), cm_fixed(part));
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *const *in = signature->inputs;
    const cm_shape *x = &in[X]->shape, *values = &in[VALUES]->shape;
    int64_t bits = ((const cm_packed_attributes *)signature->attributes)->bits;
    if (bits != 2 && bits != 4 && bits != 8) return "it needs 2, 4 or 8 bits";
    if (in[X]->dtype != CM_F32 || x->rank != 2 || in[VALUES]->dtype != CM_U8 || values->rank != 3)
        return "it needs an F32 matrix, and rows of blocks of U8";
    cm_dim bytes = values->dims[2];
    if (bytes.expression || bytes.size < 1 || bytes.size > INT32_MAX / 8 || bytes.size % bits)
        return "a block must hold a fixed multiple of 8 elements";
    cm_shape each = CM_SHAPE(values->dims[0], parts_of(x->dims[1], bytes.size / bits * 8));
    if (cm_dim_differs(values->dims[1], each.dims[1])) return "the rows differ in length";
    if (!cm_dtype_is_float(in[SCALES]->dtype) || cm_shape_differs(&in[SCALES]->shape, &each))
        return cm_problem("the scales must be floats %s", cm_shape_text(&each).chars);
    if (signature->input_count > ZEROS) {
        bool packed = in[ZEROS]->dtype == CM_U8;
        if (packed) each.dims[1] = parts_of(each.dims[1], 8 / bits);
        if (!(packed || cm_dtype_is_float(in[ZEROS]->dtype)) ||
            cm_shape_differs(&in[ZEROS]->shape, &each))
            return cm_problem("the zero points must be %s", cm_shape_text(&each).chars);
    }
    outputs[0] = (cm_type){CM_F32, CM_SHAPE(x->dims[0], values->dims[0])};
    return NULL;
}

/* The fields of each byte, side by side on the last axis. The bytes become F32 first, so that no
 * step is small enough for a plan to fold and keep. */
static cm_tensor *fields_of(cm_tensor *bytes, int64_t bits) {
    float shifts[4];
    for (int64_t i = 0; i < 8 / bits; i++) shifts[i] = 1.0f / (float)(1 << i * bits);
    cm_tensor *factors = cm_tensor_new(CM_F32, CM_SHAPE(8 / bits), shifts);
    cm_tensor *shifted = cm_floor(
        cm_mul(cm_unsqueeze(cm_cast(bytes, CM_F32), -1), cm_to(factors, cm_device_of(bytes))));
    cm_tensor *above = cm_floor(cm_mul(shifted, cm_scalar(1.0 / (1 << bits))));
    return cm_flatten(cm_sub(shifted, cm_mul(above, cm_scalar(1 << bits))), -2);
}

cm_tensor *cm_unpack_weight(int64_t bits, cm_dim length, cm_tensor *values, cm_tensor *scales,
                            cm_tensor *zeros) {
    if (zeros && cm_dtype_of(zeros) == CM_U8)
        zeros = cm_narrow(fields_of(zeros, bits), 1, cm_fixed(0), cm_dim_of(scales, 1));
    zeros = zeros ? cm_unsqueeze(cm_cast(zeros, CM_F32), 2) : cm_scalar(1 << (bits - 1));
    cm_tensor *blocks =
        cm_mul(cm_sub(fields_of(values, bits), zeros), cm_unsqueeze(cm_cast(scales, CM_F32), 2));
    return cm_narrow(cm_flatten(blocks, 1), 1, cm_fixed(0), length);
}

static cm_tensor *body(const cm_request *request) {
    cm_tensor *const *in = request->inputs;
    cm_tensor *weight = cm_unpack_weight(((const cm_packed_attributes *)request->attributes)->bits,
                                         cm_dim_of(in[X], 1), in[VALUES], in[SCALES],
                                         request->input_count > ZEROS ? in[ZEROS] : NULL);
    return cm_linear(in[X], weight, NULL);
}

const cm_op cm_op_packed_product = {
    .name = "packed_product",
    CM_ATTRIBUTES(cm_packed_attributes, CM_FIELD(cm_packed_attributes, INTEGER, bits)),
    .infer = infer,
    .family = CM_FAMILY_PACKED,
    .body = body,
};
