#include "ops/bits.h"

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_cast_attributes *cast = signature->attributes;
    outputs[0] = (cm_type){(cm_dtype)cast->dtype, signature->inputs[0]->shape};
    bool fits = cm_dtype_bits(outputs[0].dtype) == cm_dtype_bits(signature->inputs[0]->dtype);
    return fits ? NULL : cm_problem("%s has another width", cm_dtype_name(outputs[0].dtype));
}

static bool view(const void *attributes, const cm_layout *input, cm_layout *output) {
    *output = *input;
    output->dtype = (cm_dtype)((const cm_cast_attributes *)attributes)->dtype;
    return true;
}

const cm_op cm_op_bit_cast = {
    .name = "bit_cast",
    CM_ATTRIBUTES(cm_cast_attributes, CM_FIELD(cm_cast_attributes, INTEGER, dtype)),
    .infer = infer,
    .view = view,
    .no_gradient = "its result is no function of the number",
};
