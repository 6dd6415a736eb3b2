#include "train/metrics.h"

#include "tensor/tensor.h"

#include <cameo/functional.h>
#include <cameo/ops.h>

/* As in PyTorch. */
enum { IGNORED_CLASS = -100 };

/* What the model's output holds. */
enum meaning { CLASS_SCORES, BINARY_LOGITS, BINARY_PROBABILITIES, VALUES };

typedef cm_tensor *pair_loss(cm_tensor *x, cm_tensor *target, const cm_loss_options *options);

struct built_in {
    const char *name;
    pair_loss *loss; /* NULL for accuracy */
    enum meaning meaning;
};

/* ---- Labels as files have them ---- */

static bool is_column(const cm_tensor *x) {
    int rank = x->type.shape.rank;
    return rank > 1 && cm_dim_is(x->type.shape.dims[rank - 1], 1);
}

/* One for each of the output's elements. (rows) and (rows, 1) stand for each other. */
static cm_tensor *as_targets(cm_tensor *labels, const cm_tensor *x) {
    int surplus = cm_rank(labels) - cm_rank(x);
    if (surplus == 1 && is_column(labels)) labels = cm_squeeze(labels, -1);
    if (surplus == -1 && is_column(x)) labels = cm_unsqueeze(labels, -1);
    return cm_cast(labels, cm_dtype_promote(x->type.dtype, CM_F32));
}

/* A class for each row of the output, as (...) or (..., 1); or else probabilities, as floats. */
static cm_tensor *as_classes(cm_tensor *labels, const cm_tensor *x) {
    if (cm_rank(labels) != cm_rank(x)) return labels;
    return is_column(labels) ? cm_squeeze(labels, -1) : as_targets(labels, x);
}

static cm_tensor *with_axis_last(cm_tensor *x, int axis) {
    for (; axis < cm_rank(x) - 1; axis++) x = cm_transpose(x, axis, axis + 1);
    return x;
}

static cm_tensor *is_counted(cm_tensor *classes) {
    return cm_not_equal(classes, cm_constant(CM_I64, IGNORED_CLASS));
}

static bool has_classes(const cm_tensor *x) {
    return cm_rank(x) > 1 && !is_column(x);
}

/* ---- Losses ---- */

static cm_tensor *cross_entropy(cm_tensor *x, cm_tensor *labels, const cm_loss_options *unused) {
    (void)unused;
    if (!has_classes(x))
        return cm_fail(CM_ERROR_SHAPE,
                       "it needs two classes or more, and the output is %s: use a binary loss",
                       cm_type_text(&x->type).chars);
    labels = as_classes(labels, x);
    if (cm_dtype_is_float(cm_dtype_of(labels))) return cm_cross_entropy(x, labels);
    labels = cm_cast(labels, CM_I64);
    /* A batch with nothing to learn from has no loss, where the mean would be NaN. */
    cm_tensor *mean = cm_cross_entropy(x, labels, .ignore_index = CM_SOME(IGNORED_CLASS));
    return cm_where(cm_any(is_counted(labels)), mean, cm_scalar(0));
}

/* The floor keeps a probability of zero from making the loss or its gradient infinite. */
static cm_tensor *safe_log(cm_tensor *probabilities) {
    cm_dtype wide = cm_dtype_promote(cm_dtype_of(probabilities), CM_F32);
    return cm_log(cm_maximum(cm_cast(probabilities, wide), cm_scalar(1e-30)));
}

/* Logarithms of probabilities are logits. */
static cm_tensor *log_loss(cm_tensor *x, cm_tensor *labels, const cm_loss_options *unused) {
    cm_tensor *logits = safe_log(x);
    return cm_status_of(logits) ? logits : cross_entropy(logits, labels, unused);
}

static cm_tensor *binary_log_loss(cm_tensor *x, cm_tensor *targets,
                                  const cm_loss_options *options) {
    cm_tensor *logits = cm_sub(safe_log(x), safe_log(cm_sub(cm_scalar(1), x)));
    return cm_bce_with_logits_with(logits, targets, options);
}

static const struct built_in built_ins[] = {
    {"cross_entropy", cross_entropy, CLASS_SCORES},
    {"binary_cross_entropy", cm_bce_with_logits_with, BINARY_LOGITS},
    {"log_loss", log_loss, CLASS_SCORES},
    {"binary_log_loss", binary_log_loss, BINARY_PROBABILITIES},
    {"mse", cm_mse_loss_with, VALUES},
    {"l1", cm_l1_loss_with, VALUES},
    {"huber", cm_huber_loss_with, VALUES},
    {"accuracy"},
};

static cm_tensor *compute_loss(void *context, cm_tensor *x, cm_tensor *const labels[]) {
    const struct built_in *row = context;
    return row->loss(x, row->meaning == CLASS_SCORES ? *labels : as_targets(*labels, x), NULL);
}

/* ---- Accuracy. Its context is the row of the loss. ---- */

static cm_tensor *share_of(cm_tensor *right, cm_tensor *counted) {
    cm_tensor *total = cm_sum(cm_cast(counted, CM_F32));
    return cm_div(cm_sum(cm_cast(cm_logical_and(right, counted), CM_F32)),
                  cm_maximum(total, cm_scalar(1)));
}

static cm_tensor *compute_accuracy(void *context, cm_tensor *x, cm_tensor *const given[]) {
    enum meaning meaning = ((const struct built_in *)context)->meaning;
    bool binary = meaning == BINARY_LOGITS || meaning == BINARY_PROBABILITIES || !has_classes(x);
    cm_tensor *labels = binary ? as_targets(*given, x) : as_classes(*given, x);
    cm_tensor *guesses = cm_argmax(x, -1);
    if (binary) {
        bool has_logits = meaning == CLASS_SCORES || meaning == BINARY_LOGITS;
        guesses = cm_cast(cm_greater(x, cm_scalar(has_logits ? 0 : 0.5)), CM_I64);
        labels = cm_greater(labels, cm_scalar(0.5));
    } else if (cm_rank(labels) == cm_rank(x)) {
        labels = cm_argmax(labels, -1);
    }
    labels = cm_cast(labels, CM_I64);
    CM_REQUIRE(cm_scope_status());
    if (cm_shape_differs(&labels->type.shape, &guesses->type.shape))
        return cm_fail(CM_ERROR_SHAPE, "the labels are %s, where an output of %s needs %s",
                       cm_type_text(&labels->type).chars, cm_type_text(&x->type).chars,
                       cm_type_text(&guesses->type).chars);
    return share_of(cm_equal(guesses, labels), is_counted(labels));
}

/* ---- Using one ---- */

cm_tensor *cm_compare(const cm_metric *metric, cm_tensor *output, cm_tensor *labels,
                      int class_axis) {
    CM_REQUIRE_TENSOR(output);
    int rank = cm_rank(output), axis = class_axis < 0 ? class_axis + rank : class_axis;
    if (class_axis && (axis < 1 || axis >= rank))
        return cm_fail(CM_ERROR_SHAPE, "the classes of %s cannot be on axis %d",
                       cm_type_text(&output->type).chars, class_axis);
    if (axis) {
        output = with_axis_last(output, axis);
        if (cm_rank(labels) == rank) labels = with_axis_last(labels, axis);
    }
    CM_REQUIRE(cm_scope_status());
    return metric->compute(metric->context, output, CM_TENSORS(labels));
}

int64_t cm_count_classes(const cm_metric *loss, cm_tensor *labels) {
    if (loss->compute != compute_loss || cm_dtype_is_float(cm_dtype_of(labels)) ||
        ((const struct built_in *)loss->context)->meaning != CLASS_SCORES)
        return -1;
    cm_scope scope = cm_scope_begin();
    const int64_t *classes = cm_data(cm_cast(cm_to(labels, cm_cpu()), CM_I64));
    int64_t count = 0;
    for (int64_t i = classes ? cm_element_count(labels) : 0; i--;)
        count += classes[i] != IGNORED_CLASS;
    cm_scope_leave(scope);
    return count;
}

/* ---- Finding one ---- */

cm_status cm_resolve_metric(cm_metric *metric, const cm_metric *loss) {
    if (metric->compute) return CM_OK;
    cm_text known = {0};
    for (const struct built_in *row = built_ins; row < built_ins + CM_COUNT(built_ins); row++) {
        if (!loss && !row->loss) continue;
        cm_append(&known, "%s%s", known.length ? ", " : "", row->name);
        if (!metric->name || strcmp(metric->name, row->name) != 0) continue;
        metric->compute = row->loss ? compute_loss : compute_accuracy;
        metric->context = !row->loss && cm_is_built_in(loss) ? loss->context : (void *)row;
        return CM_OK;
    }
    if (!metric->name)
        return cm_raise(CM_ERROR_ARGUMENT, "a trainer needs a loss: a function, or one of %s",
                        known.chars);
    return cm_raise(CM_ERROR_ARGUMENT, "there is no %s '%s'; the built-in ones are %s",
                    loss ? "metric" : "loss", metric->name, known.chars);
}

bool cm_is_built_in(const cm_metric *metric) {
    return metric->compute == compute_loss || metric->compute == compute_accuracy;
}

bool cm_higher_is_better(const cm_metric *metric) {
    return metric->compute == compute_accuracy;
}
