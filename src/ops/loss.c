#include "base/options.h"
#include "ops/embedding.h"
#include "ops/index.h"
#include "ops/softmax.h"
#include "ops/view.h"
#include "trace/casts.h"

#include <cameo/functional.h>

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

/* ---- What all share ---- */

/* The options that a loss takes, beside the reduction. */
enum { WEIGHT = 1, IGNORING = 2, SMOOTHING = 4, POSITIVE_WEIGHT = 8, DELTA = 16, LOG_TARGET = 32 };

static cm_status check_options(const cm_loss_options *options, unsigned takes, const char *name) {
#define RULE(field, takers) CM_OPTION_RULE(cm_loss_options, field, takers)
    static const cm_option_rule rules[] = {
        RULE(weight, WEIGHT),
        RULE(ignore_index.is_set, IGNORING),
        RULE(ignore_index.value, IGNORING),
        RULE(label_smoothing, SMOOTHING),
        RULE(positive_weight, POSITIVE_WEIGHT),
        RULE(delta, DELTA),
        RULE(log_target, LOG_TARGET),
        {0},
    };
    CM_TRY(cm_check_taken(rules, options, takes, name));
    if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the label smoothing %g is not within 0 and 1", name,
                        options->label_smoothing);
    if (!(options->delta >= 0))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: delta is %g, and must be positive", name,
                        options->delta);
    return CM_OK;
}

static cm_tensor *reduced(cm_tensor *losses, cm_reduction reduction) {
    if (reduction == CM_REDUCTION_MEAN) return cm_mean(losses);
    if (reduction == CM_REDUCTION_SUM) return cm_sum(losses);
    if (reduction == CM_REDUCTION_NONE) return losses;
    if (reduction != CM_REDUCTION_BATCH_MEAN)
        return cm_fail(CM_ERROR_ARGUMENT, "%d is not a reduction", reduction);
    return cm_rank(losses) ? cm_div(cm_sum(losses), cm_dim_tensor(cm_dim_of(losses, 0))) : losses;
}

/* Halves are too coarse for the steps of a loss, and too small for its sum. */
static cm_tensor *widened(cm_tensor *x) {
    return cm_dtype_is_half(cm_dtype_of(x)) ? cm_cast(x, CM_F32) : x;
}

static cm_tensor *narrowed(cm_tensor *loss, cm_dtype dtype) {
    return cm_dtype_is_half(dtype) && !cm_current_precision() ? cm_cast(loss, dtype) : loss;
}

/* ---- Cross-entropy ---- */

static const char *infer_cross_entropy(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *logits = signature->inputs[0], *labels = signature->inputs[1];
    if (!cm_dtype_is_float(logits->dtype)) return "the logits must be floats";
    if (labels->dtype != CM_I64) return "the labels must be integers";
    cm_shape rows = CM_SHAPE(logits->shape.dims[0]);
    if (cm_shape_differs(&labels->shape, &rows)) return "there must be a label for each row";
    outputs[0] = (cm_type){cm_dtype_promote(logits->dtype, CM_F32), rows};
    if (signature->op == &cm_op_cross_entropy) return NULL;
    const cm_cast_attributes *result = signature->attributes;
    outputs[0] = (cm_type){cm_dtype_or(result->dtype, logits->dtype), logits->shape};
    return NULL;
}

/* (N, 1), where a negative label is out of range rather than counted from the end. */
static cm_tensor *label_column(const cm_request *request) {
    cm_row_number_attributes classes = {request->inputs[0]->type.shape.dims[1]};
    return cm_unsqueeze(CM_APPLY(&cm_op_row_number, &classes, request->inputs[1]), 1);
}

static cm_tensor *cross_entropy_body(const cm_request *request) {
    cm_tensor *chosen = cm_gather(cm_log_softmax(request->inputs[0], 1), 1, label_column(request));
    return cm_neg(cm_squeeze(chosen, 1));
}

static cm_tensor *gradient_body(const cm_request *request) {
    cm_shape column = CM_SHAPE(request->inputs[0]->type.shape.dims[0], 1);
    cm_tensor *g = cm_expand(cm_unsqueeze(request->inputs[2], 1), column);
    return cm_scatter_add(cm_mul(cm_softmax(request->inputs[0], 1), g), 1, label_column(request),
                          cm_neg(g));
}

/* A mean or a sum gives every row the same gradient, which need not be laid out for each. */
static cm_tensor *unexpanded(cm_tensor *g) {
    for (const cm_node *node = g->node;
         node && (node->request.op == &cm_op_expand || node->request.op == &cm_op_reshape);
         node = node->request.inputs[0]->node) {
        cm_tensor *source = node->request.inputs[0];
        if (cm_dim_is(cm_shape_count(&source->type.shape), 1)) return cm_flatten(source, 0);
    }
    bool repeats = g->storage && !g->requires_grad && g->layout.sizes[0] && !g->layout.strides[0];
    return repeats ? cm_tensor_over(g->storage,
                                    &(cm_layout){g->type.dtype, 1, g->layout.offset, {1}, {1}})
                   : g;
}

static void cross_entropy_gradient(const cm_pullback *pullback) {
    pullback->results[0] =
        CM_APPLY(&cm_op_cross_entropy_gradient, &(cm_cast_attributes){0}, pullback->inputs[0],
                 pullback->inputs[1], unexpanded(pullback->upstream[0]));
}

const cm_op cm_op_cross_entropy = {
    .name = "cross_entropy",
    .infer = infer_cross_entropy,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_CROSS_ENTROPY,
    .body = cross_entropy_body,
    .fuse = cm_fuse_widening,
    .gradient = cross_entropy_gradient,
    .can_fail = true,
};

const cm_op cm_op_cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    CM_ATTRIBUTES(cm_cast_attributes, CM_FIELD(cm_cast_attributes, INTEGER, dtype)),
    .infer = infer_cross_entropy,
    .family = CM_FAMILY_SOFTMAX,
    .variant = CM_CROSS_ENTROPY_GRADIENT,
    .body = gradient_body,
    .fuse = cm_fuse_widening,
    .can_fail = true,
};

static cm_dtype loss_dtype(const cm_tensor *logits) {
    return cm_dtype_is_half(cm_dtype_of(logits)) ? CM_F32 : cm_dtype_of(logits);
}

/* Of logits (N, C), against a share of each class that broadcasts to them. */
static cm_tensor *soft_losses(cm_tensor *logits, cm_tensor *shares, cm_tensor *weight) {
    if (weight) shares = cm_mul(shares, weight);
    return cm_neg(cm_sum(cm_mul(cm_log_softmax(widened(logits), 1), shares), .axes = CM_AXES(1)));
}

/* What label smoothing gives to each class. */
static cm_tensor *even_share(cm_tensor *logits, double smoothing) {
    return cm_div(cm_constant(loss_dtype(logits), smoothing), cm_dim_tensor(cm_dim_of(logits, 1)));
}

static cm_tensor *against_probabilities(cm_tensor *logits, cm_tensor *shares, cm_shape leading,
                                        const cm_loss_options *options) {
    double smoothing = options->label_smoothing;
    if (smoothing > 0)
        shares = cm_add(cm_mul(shares, cm_scalar(1 - smoothing)), even_share(logits, smoothing));
    cm_tensor *losses = soft_losses(logits, shares, options->weight);
    return reduced(cm_reshape(losses, leading), options->reduction);
}

/* A mean is over the weights of the labels that count. */
static cm_tensor *against_labels(cm_tensor *logits, cm_tensor *labels, cm_shape leading,
                                 const cm_loss_options *options) {
    cm_tensor *ignored = NULL, *weights = NULL;
    if (cm_index_is_set(options->ignore_index)) {
        ignored = cm_index_equals(labels, options->ignore_index.value);
        labels = cm_where(ignored, ZERO, labels);
    }
    cm_tensor *losses = CM_APPLY(&cm_op_cross_entropy, NULL, logits, labels);
    if (options->weight) {
        weights = cm_index_select(options->weight, 0, labels);
        losses = cm_mul(losses, weights);
    }
    double smoothing = options->label_smoothing;
    if (smoothing > 0)
        losses = cm_add(cm_mul(losses, cm_scalar(1 - smoothing)),
                        soft_losses(logits, even_share(logits, smoothing), options->weight));
    if (ignored) {
        losses = cm_where(ignored, ZERO, losses);
        weights = cm_where(ignored, ZERO, weights ? weights : cm_constant(loss_dtype(logits), 1));
    }
    if (weights && options->reduction == CM_REDUCTION_MEAN)
        return cm_div(cm_sum(losses), cm_sum(weights));
    return reduced(cm_reshape(losses, leading), options->reduction);
}

cm_tensor *cm_cross_entropy_with(cm_tensor *logits, cm_tensor *labels,
                                 const cm_loss_options *given) {
    const char *name = "cm_cross_entropy";
    CM_READ_OPTIONS(cm_loss_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_tensor(logits, name) || cm_check_tensor(labels, name) ||
               (options.weight && cm_check_tensor(options.weight, name)));
    cm_shape leading = logits->type.shape;
    bool soft =
        cm_dtype_is_float(labels->type.dtype) && !cm_shape_differs(&leading, &labels->type.shape);
    CM_REQUIRE(check_options(&options, WEIGHT | SMOOTHING | (soft ? 0 : IGNORING),
                             soft ? "cross_entropy against probabilities" : "cross_entropy"));
    if (!leading.rank-- || (!soft && cm_shape_differs(&leading, &labels->type.shape)))
        return cm_fail(CM_ERROR_SHAPE,
                       "cross_entropy of %s and %s: the labels must have the "
                       "shape of the logits without their last axis",
                       cm_type_text(&logits->type).chars, cm_type_text(&labels->type).chars);
    cm_shape table = CM_SHAPE(cm_shape_count(&leading), leading.dims[leading.rank]);
    if (options.weight && cm_shape_differs(&options.weight->type.shape, &CM_SHAPE(table.dims[1])))
        return cm_fail(CM_ERROR_SHAPE, "cross_entropy of %s: %s is not a weight for each class",
                       cm_type_text(&logits->type).chars,
                       cm_type_text(&options.weight->type).chars);
    cm_tensor *rows = cm_reshape(logits, table);
    if (options.weight) options.weight = cm_cast(options.weight, loss_dtype(logits));
    cm_tensor *loss =
        soft ? against_probabilities(rows, cm_reshape(widened(labels), table), leading, &options)
             : against_labels(rows, cm_flatten(cm_as_index(labels, name), 0), leading, &options);
    return narrowed(loss, logits->type.dtype);
}

/* ---- Losses of each element ---- */

typedef cm_tensor *formula(cm_tensor *x, cm_tensor *target, const cm_loss_options *options);

static cm_tensor *squared(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    (void)options;
    cm_tensor *error = cm_sub(x, target);
    return cm_mul(error, error);
}

static cm_tensor *absolute(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    (void)options;
    return cm_abs(cm_sub(x, target));
}

/* e^2 / 2 for an error within delta, and a straight line beyond. */
static cm_tensor *huber(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    double delta = options->delta > 0 ? options->delta : 1;
    cm_tensor *error = cm_sub(x, target);
    cm_tensor *slope = cm_maximum(cm_minimum(error, cm_scalar(delta)), cm_scalar(-delta));
    return cm_mul(slope, cm_sub(error, cm_mul(slope, cm_scalar(0.5))));
}

/* -log(sigmoid(x)) is softplus(-x), and -log(1 - sigmoid(x)) is softplus(x). */
static cm_tensor *binary(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    cm_tensor *positive = cm_mul(target, cm_softplus(cm_neg(x)));
    if (options->positive_weight)
        positive = cm_mul(positive, cm_expand(options->positive_weight, cm_shape_of(x)));
    cm_tensor *losses = cm_add(positive, cm_mul(cm_sub(ONE, target), cm_softplus(x)));
    return options->weight ? cm_mul(losses, cm_expand(options->weight, cm_shape_of(x))) : losses;
}

/* An outcome that the target rules out adds nothing, even if x rules it out too. */
static cm_tensor *divergence(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    cm_tensor *shares = options->log_target ? cm_exp(target) : target;
    cm_tensor *never = cm_equal(shares, ZERO);
    cm_tensor *logarithms = options->log_target ? target : cm_log(cm_where(never, ONE, target));
    return cm_mul(shares, cm_where(never, ZERO, cm_sub(logarithms, x)));
}

static cm_tensor *loss_of(formula *each, unsigned takes, const char *name, cm_tensor *x,
                          cm_tensor *target, const cm_loss_options *given) {
    CM_READ_OPTIONS(cm_loss_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_tensor(x, name) || cm_check_tensor(target, name) ||
               check_options(&options, takes, name));
    /* Broadcasting (N, 1) against (N) is a mistake that would train quietly. */
    if (cm_shape_differs(&x->type.shape, &target->type.shape))
        return cm_fail(CM_ERROR_SHAPE, "%s of %s and %s: the shapes differ", name,
                       cm_type_text(&x->type).chars, cm_type_text(&target->type).chars);
    cm_tensor *loss = reduced(each(widened(x), widened(target), &options), options.reduction);
    return narrowed(loss, cm_dtype_promote(x->type.dtype, target->type.dtype));
}

cm_tensor *cm_mse_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    return loss_of(squared, 0, "mse_loss", x, target, options);
}

cm_tensor *cm_l1_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    return loss_of(absolute, 0, "l1_loss", x, target, options);
}

cm_tensor *cm_huber_loss_with(cm_tensor *x, cm_tensor *target, const cm_loss_options *options) {
    return loss_of(huber, DELTA, "huber_loss", x, target, options);
}

cm_tensor *cm_bce_with_logits_with(cm_tensor *logits, cm_tensor *target,
                                   const cm_loss_options *options) {
    return loss_of(binary, WEIGHT | POSITIVE_WEIGHT, "bce_with_logits", logits, target, options);
}

cm_tensor *cm_kl_div_with(cm_tensor *logarithms, cm_tensor *target,
                          const cm_loss_options *options) {
    return loss_of(divergence, LOG_TARGET, "kl_div", logarithms, target, options);
}
