/* Rows of op_cases.c: conditions, loops, custom ops and recurrent layers. Where a callback's
 * context is the case's inputs, it uses them from outside. */

#include "ops/recurrent.h"

#define CALLBACK(name, result)                                    \
    static cm_tensor *name(void *context, cm_tensor *const x[]) { \
        cm_tensor *const *outer = context;                        \
        (void)outer, (void)x;                                     \
        return result;                                            \
    }

CALLBACK(scaled_sine, cm_mul(cm_sin(x[0]), outer[1]))
CALLBACK(squared, cm_mul(x[0], x[0]))

static cm_tensor *branch_on_a_sum(cm_tensor *const x[], double sign) {
    cm_tensor *positive = cm_greater(cm_mul(cm_sum(x[1]), cm_scalar(sign)), cm_scalar(0));
    return cm_cond(positive, scaled_sine, squared, (void *)x, CM_TENSORS(x[0]));
}

/* h = tanh(h w + x), giving out h x and counting the steps. */
static cm_tensor *recur(void *context, cm_tensor *const x[]) {
    cm_tensor *h = cm_tanh(cm_add(cm_mul(x[0], ((cm_tensor *const *)context)[2]), x[2]));
    return cm_tuple(h, cm_add(x[1], cm_scalar(1)), cm_mul(h, x[2]));
}

static cm_tensor *recurrence(cm_tensor *const x[]) {
    cm_tensor *all =
        cm_scan(recur, (void *)x, CM_TENSORS(x[0], cm_constant(CM_I64, 0)), CM_TENSORS(x[1]));
    return cm_add(cm_at(all, 2), cm_div(cm_at(all, 0), cm_at(all, 1)));
}

static double recurrence_value(const struct array x[], int64_t step, int64_t j) {
    double h = X(0, j), given_out = 0;
    for (int64_t t = 0; t < x[1].sizes[0]; t++) {
        h = tanh(h * X(2, j) + X(1, t, j));
        if (t == step) given_out = h * X(1, t, j);
    }
    return given_out + h / (double)x[1].sizes[0];
}

/* A condition in a loop without states, which reaches two levels out. */
CALLBACK(choose_for_a_row, cm_cond(x[1], scaled_sine, squared, context, x))

/* Halves and shifts until the count, which is data, runs out. */
CALLBACK(has_steps_left, cm_greater(x[1], cm_scalar(0)))
CALLBACK(relax, cm_tuple(cm_add(cm_mul(cm_sin(x[0]), cm_scalar(0.5)), outer[1]),
                         cm_sub(x[1], cm_scalar(1))))

static cm_tensor *relaxation(cm_tensor *const x[], double least) {
    return cm_at(cm_while(has_steps_left, relax, (void *)x,
                          CM_TENSORS(x[0], cm_add(x[2], cm_scalar(least)))),
                 0);
}

static double relaxed(double value, double shift, double steps) {
    for (int step = 0; step < (int)steps; step++) value = sin(value) / 2 + shift;
    return value;
}

CALLBACK(product_and_sine, cm_tuple(cm_mul(x[0], x[1]), cm_sin(x[0])))

static cm_tensor *product_and_sine_gradient(void *context, cm_tensor *const x[],
                                            cm_tensor *const y[], cm_tensor *const g[]) {
    (void)context, (void)y;
    return cm_tuple(cm_add(cm_mul(g[0], x[1]), cm_mul(g[1], cm_cos(x[0]))), cm_mul(g[0], x[0]));
}

static cm_tensor *with_own_gradient(cm_tensor *const x[]) {
    cm_custom_op *op = cm_custom_op_new("ProductAndSine", product_and_sine, NULL,
                                        .gradient = product_and_sine_gradient);
    cm_tensor *both = cm_custom_call(op, x);
    return cm_sub(cm_at(both, 0), cm_at(both, 1));
}

/* ---- Recurrent layers of 2 units, from x, w, r, the bias and the states ---- */

static cm_tensor *recurrent_outputs(const cm_op *op, bool resets_first, cm_tensor *const x[]) {
    cm_tensor *all = cm_recur(op, (cm_recurrent_attributes){2, resets_first}, x, false);
    return cm_add(cm_squeeze(cm_at(all, 0), 1), cm_at(all, op->extra_outputs));
}

/* The share of gate unit `row` that comes from the input, and that from the state. */
static double from_input(const struct array x[], int64_t t, int64_t b, int64_t row) {
    return dot(&x[0], (t * x[0].sizes[1] + b) * 2, 1, &x[1], row * 2, 1, 2) + X(3, 0, row);
}

static double from_state(const struct array x[], const double h[], int64_t row) {
    return h[0] * X(2, 0, row, 0) + h[1] * X(2, 0, row, 1) + X(3, 0, x[1].sizes[1] + row);
}

static double lstm_value(const struct array x[], int64_t step, int64_t b, int64_t unit) {
    double h[] = {X(4, 0, b, 0), X(4, 0, b, 1)}, c[] = {X(5, 0, b, 0), X(5, 0, b, 1)}, output = 0;
    for (int64_t t = 0; t < x[0].sizes[0]; t++) {
        double gate[8];
        for (int row = 0; row < 8; row++)
            gate[row] = from_input(x, t, b, row) + from_state(x, h, row);
        for (int u = 0; u < 2; u++) {
            c[u] = logistic(gate[4 + u]) * c[u] + logistic(gate[u]) * tanh(gate[6 + u]);
            h[u] = logistic(gate[2 + u]) * tanh(c[u]);
        }
        if (t == step) output = h[unit];
    }
    return output + c[unit];
}

static double gru_value(const struct array x[], bool resets_first, int64_t step, int64_t b,
                        int64_t unit) {
    double h[] = {X(4, 0, b, 0), X(4, 0, b, 1)}, output = 0;
    for (int64_t t = 0; t < x[0].sizes[0]; t++) {
        double open[4], before[] = {h[0], h[1]};
        for (int row = 0; row < 4; row++)
            open[row] = logistic(from_input(x, t, b, row) + from_state(x, before, row));
        for (int u = 0; u < 2; u++) {
            double recalled =
                resets_first
                    ? from_state(x, (double[]){open[2] * before[0], open[3] * before[1]}, 4 + u)
                    : open[2 + u] * from_state(x, before, 4 + u);
            h[u] =
                (1 - open[u]) * tanh(from_input(x, t, b, 4 + u) + recalled) + open[u] * before[u];
        }
        if (t == step) output = h[unit];
    }
    return output + h[unit];
}

#define GRU_INPUTS "f(n,2,2) f(1,6,2) f(1,6,2) f(1,12) f(1,2,2)"

/* clang-format off */
#define CONTROL_CASES(CASE) \
    CASE(lstm, "f(n,m,2) f(1,8,2) f(1,8,2) f(1,16) f(1,m,2) f(1,m,2)", "F32 [3, 5, 2]", \
         recurrent_outputs(&cm_op_lstm, false, x), lstm_value(x, i, j, k)) \
    CASE(gru, GRU_INPUTS, "F32 [3, 2, 2]", recurrent_outputs(&cm_op_gru, false, x), gru_value(x, false, i, j, k)) \
    CASE(gru_resetting_first, GRU_INPUTS, "F32 [3, 2, 2]", recurrent_outputs(&cm_op_gru, true, x), gru_value(x, true, i, j, k)) \
    CASE(cond_when_true, "f(n,m) p(m)", "F32 [3, 5]", branch_on_a_sum(x, 1), sin(A) * B) \
    CASE(cond_when_false, "f(n,m) p(m)", "F32 [3, 5]", branch_on_a_sum(x, -1), A * A) \
    CASE(scan, "f(m) f(n,m) f(m)", "F32 [3, 5]", recurrence(x), recurrence_value(x, i, j)) \
    CASE(cond_in_a_scan, "f(m,n) f(n) b(m)", "F32 [5, 3]", \
         cm_at(cm_scan(choose_for_a_row, (void *)x, NULL, CM_TENSORS(x[0], x[2])), 0), X(2, i) != 0 ? sin(A) * B : A * A) \
    CASE(while_loop, "f(n,m) f(m) i3()", "F32 [3, 5]", relaxation(x, 2), relaxed(A, B, C + 2)) \
    CASE(while_loop_of_no_steps, "f(n,m) f(m) i1()", "F32 [3, 5]", relaxation(x, 0), A) \
    CASE(custom_op, "f(n,m) f(m)", "F32 [3, 5]", \
         cm_custom_call(cm_custom_op_new("ScaledSine", scaled_sine, (void *)x), CM_TENSORS(x[0])), sin(A) * B) \
    CASE(custom_op_with_a_gradient, "f(n,m) f(m)", "F32 [3, 5]", with_own_gradient(x), A * B - sin(A))
/* clang-format on */
