/* Random programs: chains of op cases over inputs with the dynamic axes n and m. */
#ifndef TESTS_ONNX_RANDOM_PROGRAM_H
#define TESTS_ONNX_RANDOM_PROGRAM_H

#include "support/op_cases.h"

enum { PROGRAM_INPUTS = 3, PROGRAM_MOST_STEPS = 6, PROGRAM_SIZINGS = 3 };

/* Of the largest magnitude in an output, or of 1 if that is less. */
#define PROGRAM_TOLERANCE 1e-4

/* Values are numbered: the inputs, and then the result of each step. */
enum { A_WEIGHT = -1 };

typedef struct program_step {
    const op_case *which;
    int sources[CASE_MOST_INPUTS]; /* a value or A_WEIGHT, which is made to fit the case's input */
    bool anchored;                 /* the first source stays as it is, and the others follow it */
    struct {
        int value, axis;
    } sizes[2]; /* what the case's n and m stand for, unless the anchor says */
} program_step;

typedef struct random_program {
    cm_port ports[PROGRAM_INPUTS + 1];
    cm_tensor *examples[PROGRAM_SIZINGS + 1]; /* tuples of inputs */
    program_step steps[PROGRAM_MOST_STEPS];
    int step_count;
    bool with_gradients;
    int opset;
    int jitter; /* 0, or which pattern of rounding errors to imitate */
} random_program;

/* Reads the cases. What it keeps lasts as long as the current scope. */
void prepare_programs(void);

/* The same for the same seed. Seeds take turns at the cases: a program has its own among its steps,
 * unless that draws random numbers. Its outputs are finite, and rounding moves them by well under
 * the tolerance, so no correct runtime can miss. NULL if no such program turns up. */
random_program *draw_program(int seed);

/* A callback for a program. It gives each result that no later step uses, then any gradients. */
cm_tensor *run_program(void *context, cm_tensor *const x[]);

/* A line for each step. */
const char *describe_program(const random_program *program);

/* The largest difference on the scale of the tolerance. It is infinite if types or shapes differ,
 * if an integer does, or if anything is not finite. */
double program_error(cm_tensor *actual, cm_tensor *expected);

#endif
