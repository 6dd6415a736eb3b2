#include "ops/create.h"

#include <cameo/ops.h>

cm_tensor *cm_full(cm_dtype dtype, cm_shape shape, double value) {
    return cm_expand(cm_constant(dtype, value), shape);
}

cm_tensor *cm_zeros(cm_shape shape) {
    return cm_full(CM_F32, shape, 0);
}

cm_tensor *cm_ones(cm_shape shape) {
    return cm_full(CM_F32, shape, 1);
}

cm_tensor *cm_dim_tensor(cm_dim size) {
    return cm_dims_tensor(CM_SHAPE(size), true);
}

static const char *infer_arange(const cm_signature *signature, cm_type outputs[]) {
    const cm_arange_attributes *arange = signature->attributes;
    outputs[0] = (cm_type){CM_I64, CM_SHAPE(arange->count)};
    return NULL;
}

static void generate_arange(const void *attributes, void *elements) {
    int64_t count = ((const cm_arange_attributes *)attributes)->count.size;
    for (int64_t i = 0; i < count; i++) ((int64_t *)elements)[i] = i;
}

const cm_op cm_op_arange = {
    .name = "arange",
    CM_ATTRIBUTES(cm_arange_attributes, CM_FIELD(cm_arange_attributes, DIM, count)),
    .infer = infer_arange,
    .generate = generate_arange,
    .no_gradient = "it has no inputs",
};

cm_tensor *cm_arange_dim(cm_dim count) {
    return cm_apply(&cm_op_arange, &(cm_arange_attributes){count}, NULL, 0);
}
