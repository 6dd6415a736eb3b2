#include "ops/index.h"
#include "ops/softmax.h"

#include <cameo/ops.h>

static cm_tensor *reduced(cm_tensor *losses, const cm_loss_options *given) {
    CM_READ_OPTIONS(cm_loss_options, options, given);
    if (options.reduction == CM_MEAN) return cm_mean(losses);
    if (options.reduction == CM_SUM) return cm_sum(losses);
    if (options.reduction == CM_NO_REDUCTION) return losses;
    return cm_fail(CM_ERROR_ARGUMENT, "%d is not a reduction", options.reduction);
}

/* ---- Cross-entropy ---- */

static const char *infer_cross_entropy(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *logits = signature->inputs[0], *labels = signature->inputs[1];
    if (!cm_dtype_is_float(logits->dtype)) return "the logits must be floats";
    if (labels->dtype != CM_I64) return "the labels must be integers";
    cm_shape rows = CM_SHAPE(logits->shape.dims[0]);
    if (cm_shape_differs(&labels->shape, &rows)) return "there must be a label for each row";
    outputs[0] = signature->input_count > 2 ? *logits : (cm_type){logits->dtype, rows};
    return NULL;
}

/* (N, 1), where a negative label is out of range rather than counted from the end. */
static cm_tensor *label_column(const cm_request *request) {
    cm_tensor *labels = request->inputs[1];
    cm_tensor *classes = cm_dim_tensor(request->inputs[0]->type.shape.dims[1]);
    return cm_unsqueeze(cm_where(cm_less(labels, cm_scalar(0)), classes, labels), 1);
}

static cm_tensor *cross_entropy_body(const cm_request *request) {
    cm_tensor *chosen = cm_gather(cm_log_softmax(request->inputs[0], 1), 1, label_column(request));
    return cm_neg(cm_squeeze(chosen, 1));
}

static cm_tensor *gradient_body(const cm_request *request) {
    cm_tensor *g = cm_unsqueeze(request->inputs[2], 1);
    return cm_scatter_add(cm_mul(cm_softmax(request->inputs[0], 1), g), 1, label_column(request),
                          cm_neg(g));
}

static void cross_entropy_gradient(const cm_pullback *pullback) {
    pullback->results[0] = CM_APPLY(&cm_op_cross_entropy_gradient, NULL, pullback->inputs[0],
                                    pullback->inputs[1], pullback->upstream[0]);
}

const cm_op cm_op_cross_entropy = {
    .name = "cross_entropy",
    .infer = infer_cross_entropy,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_CROSS_ENTROPY,
    .body = cross_entropy_body,
    .gradient = cross_entropy_gradient,
    .can_fail = true,
};

const cm_op cm_op_cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    .infer = infer_cross_entropy,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_CROSS_ENTROPY_GRADIENT,
    .body = gradient_body,
    .can_fail = true,
};

cm_tensor *cm_cross_entropy_with(cm_tensor *logits, cm_tensor *labels,
                                 const cm_loss_options *options) {
    const char *name = "cm_cross_entropy";
    CM_REQUIRE(cm_check_tensor(logits, name) || cm_check_tensor(labels, name));
    cm_shape leading = logits->type.shape;
    if (!leading.rank-- || cm_shape_differs(&leading, &labels->type.shape))
        return cm_fail(CM_ERROR_SHAPE,
                       "cross_entropy of %s and %s: the labels must have the "
                       "shape of the logits without their last axis",
                       cm_type_text(&logits->type).chars, cm_type_text(&labels->type).chars);
    cm_tensor *rows =
        cm_reshape(logits, CM_SHAPE(cm_shape_count(&leading), leading.dims[leading.rank]));
    cm_tensor *losses =
        CM_APPLY(&cm_op_cross_entropy, NULL, rows, cm_flatten(cm_as_index(labels, name), 0));
    return reduced(cm_reshape(losses, leading), options);
}

/* ---- Regression ---- */

cm_tensor *cm_mse_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    CM_REQUIRE(cm_check_tensor(x, "cm_mse_loss") || cm_check_tensor(target, "cm_mse_loss"));
    /* Broadcasting (N, 1) against (N) is a mistake that would train quietly. */
    if (cm_shape_differs(&x->type.shape, &target->type.shape))
        return cm_fail(CM_ERROR_SHAPE, "mse_loss of %s and %s: the shapes differ",
                       cm_type_text(&x->type).chars, cm_type_text(&target->type).chars);
    cm_tensor *error = cm_sub(x, target);
    return reduced(cm_mul(error, error), options);
}
