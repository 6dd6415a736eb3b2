/* The one table of op cases. It drives the checks of values against a plain reference, of gradients
 * against finite differences, of compiled against eager, of Vulkan against the CPU, and of exports.
 */
#ifndef TESTS_SUPPORT_OP_CASES_H
#define TESTS_SUPPORT_OP_CASES_H

#include "support/test.h"

enum { CASE_MOST_INPUTS = 6, CASE_SIZINGS = 3 };

struct array;

typedef struct op_case {
    const char *name;
    cm_tensor *(*function)(cm_tensor *const x[]);
    /* Element `at` of the output y, of which it may read the sizes, in plain C. NULL for a random
     * op. */
    double (*reference)(const struct array *x, const struct array *y, const int64_t at[]);
    /* Such as "f(n,4) i4(n)": a kind of values, then sizes or the dynamic axes n and m. The kinds
     * are f (F32, apart from each other and from 0), p (the same, positive), iN (I64 from 0 to
     * N - 1), s (I32 of both signs) and b (BOOL). */
    const char *inputs;
    const char *output; /* its type at sizing 0, where n is 3 and m is 5 */
} op_case;

extern const op_case op_cases[];
extern const int op_case_count;

/* The inputs with their dynamic axes, named x0, x1 and so on. */
const cm_port *case_ports(const op_case *which);

/* Seeded inputs, at one of CASE_SIZINGS values of n and m. At the last, n is 1. */
cm_tensor *const *case_inputs(const op_case *which, int sizing);

/* Callbacks whose context is the case. The first gives its output. The second gives a tuple: the
 * gradients of a fixed weighted sum of that output, for each float input. */
cm_tensor *case_forward(void *which, cm_tensor *const x[]);
cm_tensor *case_backward(void *which, cm_tensor *const x[]);

/* That sum: of y's elements, each times the cosine of its place. */
cm_tensor *case_weighted_sum(cm_tensor *y);

/* Whether it has a float input and a float output, as case_backward needs. */
bool case_has_gradient(const op_case *which);

#endif
