/* Linear models, and support vector machines, which are linear in their kernel's values. */
#include "onnx/import/ml/ml.h"
#include "ops/view.h"

#include <math.h>

static cm_tensor *matrix_attribute(const cm_onnx_node *node, const char *name, cm_dim rows,
                                   cm_dim columns) {
    cm_tensor *vector = CM_GIVEN(node, name);
    if (!vector) return cm_fail(CM_ERROR_FORMAT, "it has no %s", name);
    cm_tensor *matrix = cm_reshape(vector, CM_SHAPE(rows, columns));
    return cm_status_of(matrix) && cm_explain("its %s", name) ? cm_failure() : matrix;
}

/* With a row of coefficients for each target, and an intercept for each or for all. */
static cm_tensor *affine(const cm_onnx_node *node, cm_tensor *x, int64_t targets,
                         cm_tensor *intercepts) {
    cm_tensor *weight = matrix_attribute(node, "coefficients", cm_fixed(targets), cm_fixed(-1));
    if (intercepts) intercepts = cm_expand(intercepts, CM_SHAPE(targets));
    return cm_linear(x, cm_matching(weight, x), cm_matching(intercepts, x));
}

/* The transform alone says how the classes' scores bear on one another, so "multi_class" adds
 * nothing. */
static cm_tensor *linear_classifier(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *intercepts = CM_GIVEN(node, "intercepts");
    int64_t classes = cm_vector_length(cm_class_labels(node)),
            rows = intercepts ? cm_vector_length(intercepts) : classes;
    cm_tensor *scores = affine(node, cm_as_samples(x[0]), rows, intercepts);
    if (rows == 1 && classes == 2) scores = cm_both_signs(scores);
    return cm_classified(node, scores, scores);
}

static cm_tensor *linear_regressor(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *scores = affine(node, cm_as_samples(x[0]), cm_integer_attribute(node, "targets", 1),
                               CM_GIVEN(node, "intercepts"));
    return cm_cast(cm_transformed(node, scores), CM_F32);
}

/* ---- Support vector machines ---- */

/* |x|^2 - 2 x.v + |v|^2, about the vectors' mean, where it cancels least. */
static cm_tensor *squared_distances(cm_tensor *x, cm_tensor *vectors) {
    cm_tensor *centre = cm_mean(vectors, .axes = CM_AXES(0));
    x = cm_sub(cm_reshape(x, CM_SHAPE(cm_dim_of(x, 0), cm_dim_of(centre, 0))), centre);
    vectors = cm_sub(vectors, centre);
    cm_tensor *rest = cm_linear(x, cm_mul(vectors, cm_scalar(-2)),
                                cm_sum(cm_square(vectors), .axes = CM_AXES(1)));
    return cm_relu(cm_add(cm_sum(cm_square(x), .axes = CM_AXES(1), .keep_dims = true), rest));
}

/* The kernel of each row of x with each of `count` support vectors. */
static cm_tensor *kernel_values(const cm_onnx_node *node, cm_tensor *x, int64_t count) {
    enum { LINEAR, POLY, RBF, SIGMOID };
    int kernel;
    CM_REQUIRE(cm_choice_attribute(node, "kernel_type",
                                   CM_NAMES("LINEAR", "POLY", "RBF", "SIGMOID"), &kernel));
    cm_tensor *vectors =
        cm_matching(matrix_attribute(node, "support_vectors", cm_fixed(count), cm_fixed(-1)), x);
    if (kernel == LINEAR) return cm_linear(x, vectors, NULL);
    const cm_attribute_proto *given = cm_attribute(node, "kernel_params");
    if (!given || given->n_floats != 3)
        return cm_fail(CM_ERROR_FORMAT, "'kernel_params' must be gamma, coef0 and the degree");
    double gamma = given->floats[0], shift = given->floats[1], degree = given->floats[2];
    if (kernel == RBF) return cm_exp(cm_mul(squared_distances(x, vectors), cm_scalar(-gamma)));
    cm_tensor *y = cm_add(cm_mul(cm_linear(x, vectors, NULL), cm_scalar(gamma)), cm_scalar(shift));
    return kernel == POLY ? cm_pow(y, cm_scalar(degree)) : cm_tanh(y);
}

static cm_tensor *svm_regressor(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t count = cm_integer_attribute(node, "n_supports", 0);
    cm_tensor *y = cm_as_samples(x[0]);
    y = affine(node, count ? kernel_values(node, y, count) : y, 1, CM_GIVEN(node, "rho"));
    if (cm_integer_attribute(node, "one_class", 0))
        y = cm_where(cm_greater(y, cm_scalar(0)), cm_scalar(1), cm_scalar(-1));
    return cm_cast(cm_transformed(node, y), CM_F32);
}

/* Pairs of classes (i, j), with i < j, are in row-major order. */
#define EACH_PAIR(i, j, pair, classes)                \
    for (int64_t i = 0, pair = 0; i < (classes); i++) \
        for (int64_t j = i + 1; j < (classes); j++, pair++)

/* Each pair's decision, from the vectors of its two classes. A vector has a coefficient against
 * each other class, in their order. */
static cm_tensor *decisions(const cm_onnx_node *node, cm_tensor *x, const int64_t starts[],
                            int64_t classes) {
    int64_t count = starts[classes];
    cm_tensor *values = kernel_values(node, x, count);
    cm_tensor *coefficients = cm_matching(
        matrix_attribute(node, "coefficients", cm_fixed(classes - 1), cm_fixed(count)), x);
    int64_t pairs = classes * (classes - 1) / 2;
    cm_tensor *rho = cm_matching(matrix_attribute(node, "rho", cm_fixed(1), cm_fixed(pairs)), x);
    CM_REQUIRE(cm_scope_status());
    cm_tensor **shares = cm_temporary((size_t)classes + 1, sizeof(cm_tensor *));
    int64_t *places = cm_temporary(2 * (size_t)pairs, sizeof *places);
    if (!shares || !places) return cm_failure();
    for (int64_t i = 0; i < classes; i++) {
        cm_dim start = cm_fixed(starts[i]), length = cm_fixed(starts[i + 1] - starts[i]);
        shares[i] = cm_linear(cm_narrow(values, 1, start, length),
                              cm_narrow(coefficients, 1, start, length), NULL);
    }
    EACH_PAIR(i, j, pair, classes) {
        places[pair] = i * (classes - 1) + j - 1;
        places[pairs + pair] = j * (classes - 1) + i;
    }
    cm_tensor *index = cm_to(cm_tensor_new(CM_I64, CM_SHAPE(2, pairs), places), cm_device_of(x));
    return cm_add(cm_sum(cm_index_select(cm_concat(shares, 1), 1, index), .axes = CM_AXES(1)), rho);
}

/* A positive decision is a vote for the first of its pair, and any other for the second. */
static cm_tensor *votes_of(cm_tensor *decided, int64_t classes) {
    int64_t pairs = classes * (classes - 1) / 2;
    float *swings = cm_temporary((size_t)(classes * pairs), sizeof *swings);
    if (!swings) return cm_failure();
    EACH_PAIR(i, j, pair, classes) {
        swings[i * pairs + pair] = 1;
        swings[j * pairs + pair] = -1;
    }
    cm_tensor *wins = cm_cast(cm_greater(decided, cm_scalar(0)), CM_F32);
    return cm_linear(wins,
                     cm_matching(cm_tensor_new(CM_F32, CM_SHAPE(classes, pairs), swings), wins),
                     cm_matching(cm_arange(classes), wins));
}

/* Probabilities p that fit those of the pairs: the second method of Wu, Lin and Weng (2004), which
 * minimizes p'Qp a coordinate at a time. It stops where LIBSVM does, since that shows in the third
 * digit. `room` has classes * (classes + 1) numbers. */
static void couple(double p[], const double pairwise[], int64_t classes, double room[]) {
    double *q = memset(room, 0, (size_t)(classes * classes) * sizeof *room),
           *slopes = q + classes * classes;
    EACH_PAIR(i, j, pair, classes) {
        double first = fmin(fmax(pairwise[pair], 1e-7), 1 - 1e-7), second = 1 - first;
        q[i * classes + i] += second * second;
        q[j * classes + j] += first * first;
        q[i * classes + j] = q[j * classes + i] = -first * second;
    }
    for (int64_t i = 0; i < classes; i++) p[i] = 1 / (double)classes;
    for (int64_t step = 0; step < CM_MAX(classes, 100) * classes; step++) {
        double objective = 0, worst = 0;
        for (int64_t i = 0; i < classes; i++) {
            slopes[i] = 0;
            for (int64_t j = 0; j < classes; j++) slopes[i] += q[i * classes + j] * p[j];
            objective += p[i] * slopes[i];
        }
        for (int64_t i = 0; i < classes; i++) worst = fmax(worst, fabs(slopes[i] - objective));
        int64_t at = step % classes;
        if (!at && worst < 0.005 / (double)classes) return;
        double change = (objective - slopes[at]) / q[at * classes + at];
        p[at] += change;
        for (int64_t i = 0; i < classes; i++) p[i] /= 1 + change;
    }
}

static cm_tensor *probabilities(const cm_onnx_node *node, cm_tensor *decided, int64_t classes) {
    cm_dim one = cm_fixed(1), pairs = cm_dim_of(decided, 1);
    cm_tensor *slope = cm_matching(matrix_attribute(node, "prob_a", one, pairs), decided);
    cm_tensor *shift = cm_matching(matrix_attribute(node, "prob_b", one, pairs), decided);
    cm_tensor *pairwise = cm_sigmoid(cm_neg(cm_add(cm_mul(decided, slope), shift)));
    const double *rows = cm_data(cm_cast(cm_to(pairwise, cm_cpu()), CM_F64));
    double *room = cm_temporary((size_t)(classes * (classes + 1)), sizeof *room);
    if (!rows || !room) return cm_failure();
    cm_tensor *result = cm_tensor_blank(&(cm_type){CM_F64, CM_SHAPE(cm_size(decided, 0), classes)},
                                        "probabilities");
    CM_REQUIRE(cm_status_of(result));
    for (int64_t row = 0; row < cm_size(decided, 0); row++)
        couple((double *)cm_elements(result) + row * classes, rows + row * pairs.size, classes,
               room);
    return result;
}

static cm_tensor *svm_classifier(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_attribute_proto *counts = cm_attribute(node, "vectors_per_class");
    int64_t classes = cm_vector_length(cm_class_labels(node));
    cm_tensor *samples = cm_as_samples(x[0]);
    CM_REQUIRE(cm_scope_status());
    if (!counts || !counts->n_ints) {
        cm_tensor *rho = CM_GIVEN(node, "rho");
        cm_tensor *scores = affine(node, samples, classes, rho ? cm_slice(rho, 0, 0, 1) : NULL);
        return cm_classified(node, scores, scores);
    }
    int64_t *starts = cm_temporary(counts->n_ints + 1, sizeof *starts);
    if (!starts) return cm_failure();
    bool fits = counts->n_ints == (size_t)classes && classes > 1;
    for (int64_t i = 0; fits && i < classes; i++) {
        fits = counts->ints[i] >= 0 && counts->ints[i] <= INT32_MAX;
        starts[i + 1] = starts[i] + (fits ? counts->ints[i] : 0);
    }
    if (!fits)
        return cm_fail(CM_ERROR_FORMAT, "it needs a number of vectors for each of its classes");
    cm_tensor *decided = decisions(node, samples, starts, classes);
    CM_REQUIRE(cm_status_of(decided));
    cm_tensor *scores = CM_GIVEN(node, "prob_a") ? probabilities(node, decided, classes)
                        : classes == 2           ? cm_both_signs(decided)
                                                 : decided;
    return cm_classified(node, votes_of(decided, classes), scores);
}

#define LINEAR "coefficients:F post_transform:s "
#define LABELS "classlabels_ints:I classlabels_strings:S "
#define KERNEL LINEAR "rho:F support_vectors:F kernel_type:s kernel_params:F "

const cm_operator cm_ml_linear_operators[] = {
    {"ai.onnx.ml.LinearClassifier", 1, 0, "T", LINEAR LABELS "intercepts:F multi_class:i",
     linear_classifier},
    {"ai.onnx.ml.LinearRegressor", 1, 0, "T", LINEAR "intercepts:F targets:i", linear_regressor},
    {"ai.onnx.ml.SVMClassifier", 1, 0, "T", KERNEL LABELS "vectors_per_class:I prob_a:F prob_b:F",
     svm_classifier},
    {"ai.onnx.ml.SVMRegressor", 1, 0, "T", KERNEL "n_supports:i one_class:i", svm_regressor},
    {0},
};
