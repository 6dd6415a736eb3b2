#include "ops/softmax.h"

#include <cameo/ops.h>

static cm_reduce_options along(const void *attributes) {
    int axis = (int)((const cm_axis_attributes *)attributes)->axis;
    return (cm_reduce_options){CM_SIZED_(cm_reduce_options), .axes = CM_AXES(axis),
                               .keep_dims = true};
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    if (!cm_dtype_is_float(signature->inputs[0]->dtype)) return "it needs floats";
    return cm_infer_same(signature, outputs);
}

static cm_tensor *body(const cm_request *request) {
    cm_reduce_options axis = along(request->attributes);
    cm_tensor *shifted = cm_sub(request->inputs[0], cm_max_with(request->inputs[0], &axis));
    cm_tensor *powers = cm_exp(shifted), *total = cm_sum_with(powers, &axis);
    return request->op == &cm_op_softmax ? cm_div(powers, total) : cm_sub(shifted, cm_log(total));
}

static void softmax_gradient(const cm_pullback *pullback) {
    cm_reduce_options axis = along(pullback->attributes);
    cm_tensor *y = pullback->outputs[0], *g = pullback->upstream[0];
    pullback->results[0] = cm_mul(y, cm_sub(g, cm_sum_with(cm_mul(g, y), &axis)));
}

static void log_softmax_gradient(const cm_pullback *pullback) {
    cm_reduce_options axis = along(pullback->attributes);
    cm_tensor *y = pullback->outputs[0], *g = pullback->upstream[0];
    pullback->results[0] = cm_sub(g, cm_mul(cm_exp(y), cm_sum_with(g, &axis)));
}

const cm_op cm_op_softmax = {
    .name = "softmax",
    CM_AXIS_ATTRIBUTES,
    .infer = infer,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_SOFTMAX,
    .body = body,
    .gradient = softmax_gradient,
};

const cm_op cm_op_log_softmax = {
    .name = "log_softmax",
    CM_AXIS_ATTRIBUTES,
    .infer = infer,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_LOG_SOFTMAX,
    .body = body,
    .gradient = log_softmax_gradient,
};

static cm_tensor *normalize(const cm_op *op, cm_tensor *x, int axis) {
    CM_REQUIRE(cm_check_tensor(x, op->name) ||
               cm_resolve_axis(&axis, x->type.shape.rank, op->name));
    return CM_APPLY(op, &(cm_axis_attributes){axis}, x);
}

cm_tensor *cm_softmax(cm_tensor *x, int axis) {
    return normalize(&cm_op_softmax, x, axis);
}

cm_tensor *cm_log_softmax(cm_tensor *x, int axis) {
    return normalize(&cm_op_log_softmax, x, axis);
}
