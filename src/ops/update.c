#include "ops/update.h"

#include <cameo/ops.h>

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *p = signature->inputs[CM_UPDATE_VALUES];
    for (int i = 0; i < signature->input_count; i++) {
        const cm_type *input = signature->inputs[i];
        bool is_narrow = i == CM_UPDATE_GRADIENT && cm_dtype_is_half(input->dtype);
        if ((input->dtype != p->dtype && !is_narrow) || !cm_dtype_is_float(p->dtype))
            return "it needs floats of one type";
        if (cm_shape_differs(&input->shape, i < CM_UPDATE_GRADIENT ? &CM_SCALAR_SHAPE : &p->shape))
            return "it needs three scalars, and tensors of one shape";
    }
    for (int i = 0; i < cm_output_count(signature->op); i++) outputs[i] = *p;
    return NULL;
}

static cm_tensor *plus_scaled(cm_tensor *x, double scale, cm_tensor *y) {
    return scale == 0 ? x : cm_add(x, cm_mul(y, cm_scalar(scale)));
}

static cm_tensor *blend(cm_tensor *average, double beta, cm_tensor *sample) {
    return plus_scaled(cm_mul(sample, cm_scalar(1 - beta)), beta, average);
}

static cm_tensor *unbiased(cm_tensor *average, double beta, cm_tensor *step) {
    return cm_div(average, cm_sub(cm_scalar(1), cm_pow(cm_scalar(beta), step)));
}

/* Renews the moments among `values`, and returns what the rate multiplies. */
static cm_tensor *direction(const cm_request *request, cm_tensor *g, cm_tensor *values[]) {
    const cm_update_attributes *with = request->attributes;
    if (request->op->variant == CM_UPDATE_SGD) return g;
    if (request->op->variant == CM_UPDATE_MOMENTUM) {
        values[1] = plus_scaled(g, with->beta1, values[1]);
        return with->nesterov ? plus_scaled(g, with->beta1, values[1]) : values[1];
    }
    cm_tensor *step = request->inputs[CM_UPDATE_STEP];
    values[1] = blend(values[1], with->beta1, g);
    values[2] = blend(values[2], with->beta2, cm_mul(g, g));
    cm_tensor *spread =
        cm_add(cm_sqrt(unbiased(values[2], with->beta2, step)), cm_scalar(with->epsilon));
    return plus_scaled(cm_div(unbiased(values[1], with->beta1, step), spread), with->decay,
                       values[0]);
}

static cm_tensor *body(const cm_request *request) {
    const cm_update_attributes *with = request->attributes;
    cm_tensor *const *in = request->inputs, *const *old = in + CM_UPDATE_VALUES;
    cm_tensor *g = in[CM_UPDATE_GRADIENT], *values[CM_MOST_UPDATED] = {NULL};
    if (request->op->variant == CM_UPDATE_REPLACE) return cm_share(g);
    int count = cm_output_count(request->op);
    for (int i = 0; i < count; i++) values[i] = old[i];
    if (with->rescales) g = cm_mul(g, in[CM_UPDATE_FACTOR]);
    if (with->limit > 0) g = cm_clamp(g, -with->limit, with->limit);
    g = direction(request, plus_scaled(g, with->penalty, old[0]), values);
    values[0] = cm_sub(old[0], cm_mul(g, in[CM_UPDATE_RATE]));
    for (int i = 0; with->rescales && i < count; i++)
        values[i] = cm_where(cm_less(in[CM_UPDATE_FACTOR], cm_scalar(0)), old[i], values[i]);
    return cm_pack(values, count);
}

#define FIELD(kind, name) CM_FIELD(cm_update_attributes, kind, name)
#define UPDATE(its_variant, its_name, moments)                                                     \
    [its_variant] = {.name = its_name,                                                             \
                     CM_ATTRIBUTES(cm_update_attributes, FIELD(FLOAT, beta1), FIELD(FLOAT, beta2), \
                                   FIELD(FLOAT, epsilon), FIELD(FLOAT, decay),                     \
                                   FIELD(FLOAT, penalty), FIELD(FLOAT, limit),                     \
                                   FIELD(INTEGER, nesterov), FIELD(INTEGER, rescales)),            \
                     .extra_outputs = moments,                                                     \
                     .infer = infer,                                                               \
                     .family = CM_FAMILY_OPTIMIZER,                                                \
                     .variant = its_variant,                                                       \
                     .body = body,                                                                 \
                     .pointwise = true}

const cm_op cm_update_ops[CM_UPDATE_COUNT] = {
    UPDATE(CM_UPDATE_SGD, "sgd", 0),
    UPDATE(CM_UPDATE_MOMENTUM, "sgd_momentum", 1),
    UPDATE(CM_UPDATE_ADAM, "adam", 2),
    UPDATE(CM_UPDATE_REPLACE, "replace", 0),
};
