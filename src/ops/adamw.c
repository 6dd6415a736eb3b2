#include "ops/adamw.h"

#include <cameo/ops.h>

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *p = signature->inputs[CM_ADAMW_P];
    for (int i = 0; i < signature->input_count; i++) {
        const cm_type *input = signature->inputs[i];
        if (input->dtype != p->dtype || !cm_dtype_is_float(p->dtype))
            return "it needs floats of one type";
        if (cm_shape_differs(&input->shape, i < CM_ADAMW_RATE ? &p->shape : &CM_SCALAR_SHAPE))
            return "it needs four tensors of one shape, and two scalars";
    }
    outputs[0] = outputs[1] = outputs[2] = *p;
    return NULL;
}

static cm_tensor *blend(cm_tensor *average, double beta, cm_tensor *sample) {
    return cm_add(cm_mul(average, cm_scalar(beta)), cm_mul(sample, cm_scalar(1 - beta)));
}

static cm_tensor *unbiased(cm_tensor *average, double beta, cm_tensor *step) {
    return cm_div(average, cm_sub(cm_scalar(1), cm_pow(cm_scalar(beta), step)));
}

static cm_tensor *body(const cm_request *request) {
    const cm_adamw_attributes *adamw = request->attributes;
    cm_tensor *const *in = request->inputs;
    cm_tensor *p = in[CM_ADAMW_P], *g = in[CM_ADAMW_G], *step = in[CM_ADAMW_STEP];
    cm_tensor *m = blend(in[CM_ADAMW_M], adamw->beta1, g);
    cm_tensor *v = blend(in[CM_ADAMW_V], adamw->beta2, cm_mul(g, g));
    cm_tensor *spread = cm_add(cm_sqrt(unbiased(v, adamw->beta2, step)), cm_scalar(adamw->epsilon));
    cm_tensor *change =
        cm_add(cm_div(unbiased(m, adamw->beta1, step), spread), cm_mul(p, cm_scalar(adamw->decay)));
    return cm_tuple(cm_sub(p, cm_mul(change, in[CM_ADAMW_RATE])), m, v);
}

const cm_op cm_op_adamw = {
    .name = "adamw",
    CM_ATTRIBUTES(cm_adamw_attributes, CM_FIELD(cm_adamw_attributes, FLOAT, beta1),
                  CM_FIELD(cm_adamw_attributes, FLOAT, beta2),
                  CM_FIELD(cm_adamw_attributes, FLOAT, epsilon),
                  CM_FIELD(cm_adamw_attributes, FLOAT, decay)),
    .extra_outputs = 2,
    .infer = infer,
    .family = CM_FAMILY_ADAMW,
    .body = body,
    .pointwise = true,
};
