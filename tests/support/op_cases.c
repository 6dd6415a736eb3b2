/* Each case is an expression of ops, and the same value worked out one element at a time. In a
 * reference, i to l are the element's place, and A, B and C the inputs broadcast to it. */
#include "support/op_cases.h"

#include "support/references.h"

#include <math.h>

#define X(input, ...) element(&x[input], (const int64_t[CM_MAX_RANK]){__VA_ARGS__})
#define A broadcast(&x[0], y, at)
#define B broadcast(&x[1], y, at)
#define C broadcast(&x[2], y, at)
#define OVER(axes) over(&x[0], axes, y, at)

#include "support/cases/core.h"

#include "support/cases/control.h"
#include "support/cases/layers.h"
#include "support/cases/operators.h"
#include "support/cases/quantized.h"
#include "support/cases/tensors.h"
#include "support/cases/training.h"

#define CASES(CASE)       \
    CORE_CASES(CASE)      \
    TRAINING_CASES(CASE)  \
    OPERATORS_CASES(CASE) \
    TENSORS_CASES(CASE) LAYERS_CASES(CASE) QUANTIZED_CASES(CASE) CONTROL_CASES(CASE)

#define DEFINE(name, inputs, output, function, reference)                     \
    static cm_tensor *run_##name(cm_tensor *const x[]) {                      \
        return function;                                                      \
    }                                                                         \
    static double value_##name(const struct array x[], const struct array *y, \
                               const int64_t at[]) {                          \
        int64_t i = at[0], j = at[1], k = at[2], l = at[3];                   \
        (void)x, (void)y, (void)i, (void)j, (void)k, (void)l;                 \
        return reference;                                                     \
    }
CASES(DEFINE)

static cm_tensor *run_uniform(cm_tensor *const x[]) {
    return cm_rand_like(x[0]);
}

#define ROW(name, inputs, output, function, reference) \
    {#name, run_##name, value_##name, inputs, output},

const op_case op_cases[] = {
    CASES(ROW){"uniform", run_uniform, NULL, "b(n,m,64)", "F32 [3, 5, 64]"}};
const int op_case_count = COUNT(op_cases);
