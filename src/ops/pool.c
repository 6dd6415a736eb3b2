#include "ops/view.h"
#include "ops/window.h"

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0];
    const char *problem = cm_pool_infer(signature->attributes, &x->shape, &outputs[0].shape);
    if (problem) return problem;
    if (x->dtype == CM_BOOL) return "it needs numbers";
    outputs[0].dtype = signature->op->variant == CM_POOL_INDICES ? CM_I64 : x->dtype;
    if (signature->op->variant != CM_POOL_GRADIENT) return NULL;
    const cm_type *y = signature->inputs[1];
    if (y->dtype != x->dtype || cm_shape_differs(&y->shape, &outputs[0].shape))
        return cm_problem("the pool's output is %s", cm_type_text(&outputs[0]).chars);
    return cm_infer_same(signature, outputs);
}

static cm_tensor *winners(const void *window, cm_tensor *x) {
    return cm_flatten(CM_APPLY(&cm_op_max_pool_indices, window, x), 2);
}

static void max_pool_gradient(const cm_pullback *pullback) {
    pullback->results[0] = CM_APPLY(&cm_op_max_pool_gradient, pullback->attributes,
                                    pullback->inputs[0], pullback->upstream[0]);
}

static cm_tensor *gradient_body(const cm_request *request) {
    cm_tensor *x = request->inputs[0];
    cm_tensor *zeros = cm_flatten(cm_full(x->type.dtype, x->type.shape, 0), 2);
    cm_tensor *planes = cm_scatter_add(zeros, 2, winners(request->attributes, x),
                                       cm_flatten(request->inputs[1], 2));
    return cm_reshape(planes, x->type.shape);
}

const cm_op cm_op_max_pool = {
    .name = "max_pool",
    CM_WINDOW_ATTRIBUTES,
    .infer = infer,
    .family = CM_FAMILY_POOL,
    .variant = CM_POOL_MAX,
    .gradient = max_pool_gradient,
};

const cm_op cm_op_max_pool_indices = {
    .name = "max_pool_indices",
    CM_WINDOW_ATTRIBUTES,
    .infer = infer,
    .family = CM_FAMILY_POOL,
    .variant = CM_POOL_INDICES,
    .no_gradient = "its result is a position",
};

const cm_op cm_op_max_pool_gradient = {
    .name = "max_pool_gradient",
    CM_WINDOW_ATTRIBUTES,
    .infer = infer,
    .family = CM_FAMILY_POOL,
    .variant = CM_POOL_GRADIENT,
    .body = gradient_body,
};

cm_tensor *cm_max_pool_with(cm_tensor *x, int kernel, const cm_window_options *given) {
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_MAX_POOL, "cm_max_pool"));
    cm_window window = cm_window_from(&options, kernel);
    return CM_APPLY(&cm_op_max_pool, &window, x);
}
