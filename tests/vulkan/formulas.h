/* For tests that judge a kernel by its formula, worked out in double. */
#ifndef TESTS_VULKAN_FORMULAS_H
#define TESTS_VULKAN_FORMULAS_H

#include "vulkan/harness.h"

/* Zeros that last as long as the current scope. */
double *doubles(int64_t count);
const double *values_of(cm_tensor *x);

/* Noise on the device that starts `skipped` elements into its storage. */
cm_tensor *placed(cm_device *vulkan, cm_dtype dtype, cm_shape shape, int64_t skipped);

/* What the gradient rule of the op that made `y` gives for its first `count` inputs. No other
 * kernel runs, so none has to be compiled. */
cm_tensor *pulled_back(cm_tensor *y, cm_tensor *g, int count);

void check_within(const char *label, cm_tensor *actual, const double expected[], double tolerance);
/* A half result may be off by its own rounding, and no more. */
void check_formula(const char *label, cm_tensor *actual, const double expected[]);

#endif
