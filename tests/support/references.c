#include "support/references.h"

#include <math.h>

struct array array_of(cm_tensor *x) {
    struct array array = {cm_rank(x), {0}, cm_data(cm_cast(x, CM_F64))};
    for (int axis = 0; axis < array.rank; axis++) array.sizes[axis] = cm_size(x, axis);
    return array;
}

bool next_place(int64_t at[], const int64_t sizes[], int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++at[axis] < sizes[axis]) return true;
        at[axis] = 0;
    }
    return false;
}

double element(const struct array *x, const int64_t at[]) {
    int64_t index = 0;
    for (int axis = 0; axis < x->rank; axis++) index = index * x->sizes[axis] + at[axis];
    return x->values[index];
}

double broadcast(const struct array *x, const struct array *y, const int64_t at[]) {
    int64_t own[CM_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        own[axis] = x->sizes[axis] == 1 ? 0 : at[y->rank - x->rank + axis];
    return element(x, own);
}

struct summary over(const struct array *x, unsigned axes, const struct array *y,
                    const int64_t at[]) {
    struct summary summary = {.max = -INFINITY, .min = INFINITY};
    int64_t own[CM_MAX_RANK] = {0}, seen = 0;
    do {
        bool belongs = true;
        for (int axis = 0, kept = 0; axis < x->rank; axis++)
            if (!(axes >> axis & 1)) belongs &= own[axis] == at[y->rank == x->rank ? axis : kept++];
        if (!belongs) continue;
        double value = element(x, own), place = (double)seen++;
        summary.sum += value;
        summary.sum_of_powers += exp(value);
        if (value > summary.max) summary.max = value, summary.argmax = place;
        if (value < summary.min) summary.min = value, summary.argmin = place;
    } while (next_place(own, x->sizes, x->rank));
    return summary;
}

double dot(const struct array *a, int64_t a_first, int64_t a_step, const struct array *b,
           int64_t b_first, int64_t b_step, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a->values[a_first + i * a_step] * b->values[b_first + i * b_step];
    return sum;
}

double logistic(double x) {
    return 1 / (1 + exp(-x));
}

double scattered(const struct array x[], int64_t row, int64_t column) {
    double sum = x[0].values[row * x[0].sizes[1] + column];
    for (int64_t i = row * x[1].sizes[1]; i < (row + 1) * x[1].sizes[1]; i++)
        if (x[1].values[i] == (double)column) sum += x[2].values[i];
    return sum;
}

double mean_cross_entropy(const struct array x[]) {
    double sum = 0;
    for (int64_t row = 0; row < x[0].sizes[0]; row++) {
        int64_t at[CM_MAX_RANK] = {row, (int64_t)x[1].values[row]};
        sum += log(over(&x[0], 2, &x[1], at).sum_of_powers) - element(&x[0], at);
    }
    return sum / (double)x[0].sizes[0];
}

/* Sets the spatial part of `place` to where a tap falls, and says whether that is inside x. */
static bool tap_falls_inside(const struct array *x, const cm_window *window, const int64_t at[],
                             const int64_t tap[], int64_t place[]) {
    for (int i = 0; i < x->rank - 2; i++) {
        place[2 + i] =
            at[2 + i] * window->strides[i] + tap[i] * window->dilations[i] - window->before[i];
        if (place[2 + i] < 0 || place[2 + i] >= x->sizes[2 + i]) return false;
    }
    return true;
}

double convolved(const struct array *x, const struct array *w, const cm_window *window,
                 const int64_t at[]) {
    int64_t weight[CM_MAX_RANK] = {at[1]}, place[CM_MAX_RANK] = {at[0]};
    int64_t group = at[1] / (w->sizes[0] / window->groups);
    double sum = 0;
    do {
        place[1] = group * w->sizes[1] + weight[1];
        if (tap_falls_inside(x, window, at, weight + 2, place))
            sum += element(x, place) * element(w, weight);
    } while (next_place(weight + 1, w->sizes + 1, w->rank - 1));
    return sum;
}

double pooled(const struct array *x, const cm_window *window, const int64_t at[]) {
    int64_t tap[CM_MAX_RANK] = {0}, place[CM_MAX_RANK] = {at[0], at[1]};
    double best = -INFINITY;
    do {
        if (tap_falls_inside(x, window, at, tap, place)) best = fmax(best, element(x, place));
    } while (next_place(tap, window->kernels, x->rank - 2));
    return best;
}
