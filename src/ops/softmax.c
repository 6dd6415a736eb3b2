#include "ops/softmax.h"

#include "trace/casts.h"

#include <cameo/ops.h>

static cm_reduce_options along(const void *attributes) {
    int axis = (int)((const cm_softmax_attributes *)attributes)->axis;
    return (cm_reduce_options){CM_SIZED_(cm_reduce_options), .axes = CM_AXES(axis),
                               .keep_dims = true};
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_softmax_attributes *softmax = signature->attributes;
    const cm_type *x = signature->inputs[0];
    outputs[0] = (cm_type){cm_dtype_or(softmax->dtype, x->dtype), x->shape};
    return cm_dtype_is_float(x->dtype) ? NULL : "it needs floats";
}

static cm_tensor *body(const cm_request *request) {
    cm_reduce_options axis = along(request->attributes);
    cm_tensor *shifted = cm_sub(request->inputs[0], cm_max_with(request->inputs[0], &axis));
    cm_tensor *powers = cm_exp(shifted), *total = cm_sum_with(powers, &axis);
    return request->op == &cm_op_softmax ? cm_div(powers, total) : cm_sub(shifted, cm_log(total));
}

static cm_tensor *gradient_body(const cm_request *request) {
    cm_reduce_options axis = along(request->attributes);
    cm_tensor *y = request->inputs[0], *g = request->inputs[1];
    if (request->op == &cm_op_softmax_gradient)
        return cm_mul(y, cm_sub(g, cm_sum_with(cm_mul(g, y), &axis)));
    return cm_sub(g, cm_mul(cm_exp(y), cm_sum_with(g, &axis)));
}

static void gradient(const cm_pullback *pullback) {
    const cm_op *op =
        pullback->op == &cm_op_softmax ? &cm_op_softmax_gradient : &cm_op_log_softmax_gradient;
    pullback->results[0] =
        CM_APPLY(op, pullback->attributes, pullback->outputs[0], pullback->upstream[0]);
}

#define SOFTMAX(its_name, its_variant, ...)                                                  \
    {                                                                                        \
        .name = its_name,                                                                    \
        CM_ATTRIBUTES(cm_softmax_attributes, CM_FIELD(cm_softmax_attributes, INTEGER, axis), \
                      CM_FIELD(cm_softmax_attributes, INTEGER, dtype)),                      \
        .infer = infer, .fuse = cm_fuse_widening, .family = CM_FAMILY_SOFTMAX,               \
        .variant = its_variant, __VA_ARGS__                                                  \
    }

const cm_op cm_op_softmax = SOFTMAX("softmax", CM_SOFTMAX, .body = body, .gradient = gradient);
const cm_op cm_op_log_softmax =
    SOFTMAX("log_softmax", CM_LOG_SOFTMAX, .body = body, .gradient = gradient);
const cm_op cm_op_softmax_gradient =
    SOFTMAX("softmax_gradient", CM_SOFTMAX_GRADIENT, .body = gradient_body);
const cm_op cm_op_log_softmax_gradient =
    SOFTMAX("log_softmax_gradient", CM_LOG_SOFTMAX_GRADIENT, .body = gradient_body);

static cm_tensor *normalize(const cm_op *op, cm_tensor *x, int axis) {
    CM_REQUIRE(cm_check_tensor(x, op->name) ||
               cm_resolve_axis(&axis, x->type.shape.rank, op->name));
    return CM_APPLY(op, &(cm_softmax_attributes){axis}, x);
}

cm_tensor *cm_softmax(cm_tensor *x, int axis) {
    return normalize(&cm_op_softmax, x, axis);
}

cm_tensor *cm_log_softmax(cm_tensor *x, int axis) {
    return normalize(&cm_op_log_softmax, x, axis);
}
