/* Rows of op_cases.c: dropout, an adapted weight, and the ops of an optimizer's step. */
#include "ops/control.h"
#include "ops/low_rank.h"
#include "ops/random.h"
#include "ops/step_controls.h"

static const cm_update_attributes plain_update = {0.9, 0.99, 1e-3, .decay = 0.1};
static const cm_update_attributes busy_update = {0.9, .penalty = 0.2, .limit = 50, .nesterov = true,
                                                 .rescales = true};

/* x is the rate, which is also the factor, then the gradient and the values. */
static cm_tensor *update_step(cm_optimizer_variant variant, const cm_update_attributes *with,
                              cm_tensor *const x[]) {
    cm_tensor *inputs[CM_UPDATE_VALUES + CM_MOST_UPDATED] = {x[0], x[0], cm_constant(CM_F32, 3)};
    int count = CM_UPDATE_GRADIENT;
    for (x++; *x; x++) inputs[count++] = *x;
    return cm_concat(cm_unpack(cm_apply(&cm_update_ops[variant], with, inputs, count), 0), 1);
}

static double momentum_value(const struct array x[], int64_t i, int64_t column) {
    int64_t j = column % 4;
    double g = X(1, i, j) * X(0, 0) + 0.2 * X(2, i, j), m = 0.9 * X(3, i, j) + g;
    return column < 4 ? X(2, i, j) - X(0, 0) * (g + 0.9 * m) : m;
}

static double adam_value(const struct array x[], int64_t i, int64_t column) {
    int64_t j = column % 4;
    double g = X(1, i, j), rate = X(0, 0);
    double m = 0.9 * X(3, i, j) + 0.1 * g, v = 0.99 * X(4, i, j) + 0.01 * g * g;
    double p = X(2, i, j) * (1 - rate * 0.1) -
               rate * m / (1 - pow(0.9, 3)) / (sqrt(v / (1 - pow(0.99, 3))) + 1e-3);
    return column < 4 ? p : column < 8 ? m : v;
}

/* After 5 steps, of which the last 2 were at this scale of 4. x is the rate and two gradients. */
static cm_tensor *step_controls(cm_tensor *const x[]) {
    cm_step_attributes with = {0.5, 0.1, CM_COSINE_DECAY, 2, 9, 3};
    cm_tensor *five = cm_constant(CM_F32, 5), *one = cm_constant(CM_F32, 1);
    cm_tensor **outputs =
        cm_unpack(CM_APPLY(&cm_op_step_controls, &with, x[0], five, five, cm_constant(CM_F32, 4),
                           cm_constant(CM_F32, 2), one, x[1], x[2]),
                  0);
    return cm_stack(outputs, 0);
}

static double controls_value(const struct array x[], int64_t i) {
    double squares = 0;
    for (int input = 1; input <= 2; input++)
        for (int64_t row = 0; row < x[input].sizes[0]; row++)
            for (int64_t j = 0; j < x[input].sizes[1]; j++) squares += pow(X(input, row, j) / 4, 2);
    double rate = X(0, 0) * (0.1 + 0.9 * (1 + cos(M_PI / 3)) / 2), norm = sqrt(squares);
    return (double[]){rate, 6, 6, 8, 0, fmin(0.5 / (norm + 1e-6), 1) / 4, norm}[i];
}

/* The key is a constant, and the shape small, so that an export holds the mask itself. */
static cm_tensor *seeded_dropout(cm_tensor *x) {
    cm_tensor *key = cm_to(INTEGERS(7, 3), cm_device_of(x));
    return CM_APPLY(&cm_op_dropout, (&(cm_dropout_attributes){2, 0.25}), key,
                    cm_expand(cm_mean(x), CM_SHAPE(3, 7)));
}

static bool is_dropped(int64_t place) {
    uint32_t words[4];
    cm_philox((cm_key){7, 5}, (uint64_t)place / 4, words);
    return words[place % 4] < 1u << 30;
}

/* clang-format off */
#define TRAINING_CASES(CASE) \
    CASE(dropout, "f()", "F32 [3, 7]", seeded_dropout(x[0]), is_dropped(7 * i + j) ? 0 : X(0, 0) / 0.75) \
    CASE(low_rank_sum, "f(n,5) f(n,2) f(2,5)", "F32 [3, 5]", CM_APPLY(&cm_op_low_rank_sum, &(cm_low_rank_attributes){0.5}, x[0], x[1], x[2]), \
         A + (X(1, i, 0) * X(2, 0, j) + X(1, i, 1) * X(2, 1, j)) / 2) \
    CASE(sgd, "p() f(n,5) f(n,5)", "F32 [3, 5]", update_step(CM_UPDATE_SGD, &plain_update, x), C - A * B) \
    CASE(sgd_momentum, "p() f(n,4) f(n,4) f(n,4)", "F32 [3, 8]", update_step(CM_UPDATE_MOMENTUM, &busy_update, x), momentum_value(x, i, j)) \
    CASE(adam, "p() f(n,4) f(n,4) f(n,4) p(n,4)", "F32 [3, 12]", update_step(CM_UPDATE_ADAM, &plain_update, x), adam_value(x, i, j)) \
    CASE(replace, "p() f(n,5) f(n,5)", "F32 [3, 5]", update_step(CM_UPDATE_REPLACE, &plain_update, x), B) \
    CASE(step_controls, "p() f(n,7) f(2,m)", "F32 [7]", step_controls(x), controls_value(x, i))
/* clang-format on */
