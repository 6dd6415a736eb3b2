/* Activation functions that are composites, over floats. */
#ifndef CM_OPS_ACTIVATION_H
#define CM_OPS_ACTIVATION_H

#include "trace/apply.h"

/* An op's variant. */
typedef enum cm_activation {
    CM_RELU6,
    CM_LEAKY_RELU, /* alpha x below zero */
    CM_ELU,        /* alpha (exp(x) - 1) below zero */
    CM_SELU,       /* beta times that ELU */
    CM_GELU,
    CM_GELU_TANH,
    CM_SWISH, /* x sigmoid(alpha x) */
    CM_SOFTPLUS,
    CM_MISH,
    CM_HARD_SIGMOID, /* alpha x + beta, kept within 0 and 1 */
    CM_HARD_SWISH,
    CM_ACTIVATION_COUNT,
} cm_activation;

/* A GELU is x (1 + s) / 2, where the step s is erf(x sqrt(1 / 2)), or
 * tanh(sqrt(2 / pi) x (1 + bend x^2)). */
#define CM_ROOT_HALF 0.7071067811865476
#define CM_ROOT_TWO_OVER_PI 0.7978845608028654
#define CM_GELU_BEND 0.044715

/* Zero where the formula has no such term. */
typedef struct cm_activation_attributes {
    double alpha, beta;
} cm_activation_attributes;

extern const cm_op cm_activation_ops[CM_ACTIVATION_COUNT];

cm_tensor *cm_activate(cm_activation activation, cm_tensor *x, double alpha, double beta);

#endif
