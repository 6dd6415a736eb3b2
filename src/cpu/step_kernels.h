/* The loops that a chain's steps run, over tiles of floats. False and true are 0 and 1. */
#ifndef CM_CPU_STEP_KERNELS_H
#define CM_CPU_STEP_KERNELS_H

#include "ops/elementwise.h"

/* A loop is that of a cm_scalar_function, or one of these. Those of several ops give the same bits
 * as their ops. */
enum {
    CM_LOOP_COPY = CM_SCALAR_FUNCTION_COUNT,
    CM_LOOP_TRUTH, /* a != 0 */
    CM_LOOP_ROUND_F16,
    CM_LOOP_ROUND_BF16,
    CM_LOOP_MUL_ADD, /* a * b + c */
    CM_LOOP_CLAMP,   /* to the instruction's bounds */
    CM_LOOP_ADD_CLAMP,
    CM_LOOP_MUL_ADD_CLAMP,
    CM_LOOP_GELU,
    CM_LOOP_GELU_TANH,
    CM_LOOP_GELU_GRADIENT, /* at a, times b */
    CM_LOOP_GELU_TANH_GRADIENT,
    CM_LOOP_COUNT,
};

/* A tile: rows of whole vectors. The strides count floats, and either may be zero. */
typedef struct cm_vectors {
    float *first;
    int64_t row_stride, vector_stride;
} cm_vectors;

/* Its result and operands are places in a list of tiles. The result may be one of the operands. */
typedef struct cm_instruction {
    uint8_t loop, result, operands[3];
    float low, high;
} cm_instruction;

typedef struct cm_step_kernels {
    void (*run)(const cm_instruction instructions[], int count, const cm_vectors tiles[],
                int64_t rows, int64_t vectors);
} cm_step_kernels;

#endif
