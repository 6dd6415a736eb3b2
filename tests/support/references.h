/* Plain, slow definitions in double, written from the formulas and sharing no code with kernels. */
#ifndef TESTS_SUPPORT_REFERENCES_H
#define TESTS_SUPPORT_REFERENCES_H

#include "ops/window.h"

struct array {
    int rank;
    int64_t sizes[CM_MAX_RANK];
    const double *values;
};

/* It lasts as long as the current scope. */
struct array array_of(cm_tensor *x);

/* Steps `at` through the places of `sizes` in row-major order; false after the last. */
bool next_place(int64_t at[], const int64_t sizes[], int rank);

double element(const struct array *x, const int64_t at[]);
/* The element of x that broadcasts to place `at` of y. */
double broadcast(const struct array *x, const struct array *y, const int64_t at[]);

struct summary {
    double sum, sum_of_powers, max, min, argmax, argmin;
};

/* Of the elements along `axes` (a bit each) that lead to place `at` of y, which may keep those
 * axes. */
struct summary over(const struct array *x, unsigned axes, const struct array *y,
                    const int64_t at[]);

double dot(const struct array *a, int64_t a_first, int64_t a_step, const struct array *b,
           int64_t b_first, int64_t b_step, int64_t count);

double logistic(double x);

/* Of x, index and source, along axis 1. */
double scattered(const struct array x[], int64_t row, int64_t column);
double mean_cross_entropy(const struct array x[]);

double convolved(const struct array *x, const struct array *w, const cm_window *window,
                 const int64_t at[]);
double pooled(const struct array *x, const cm_window *window, const int64_t at[]);

#endif
