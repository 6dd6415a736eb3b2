/* Elementwise ops and casts that are computed together, perhaps on the result of a product, which
 * is then the chain's head. Only a plan holds these ops: see runtime/fusion.h. */
#ifndef CM_OPS_CHAIN_H
#define CM_OPS_CHAIN_H

#include "ops/elementwise.h"

enum { CM_CHAIN_INPUTS = 7, CM_CHAIN_CONSTANTS = 8, CM_CHAIN_STEPS = 32, CM_CHAIN_OUTPUTS = 3 };

/* A chain's values are numbered: its inputs from 0, then these. */
enum {
    CM_CHAIN_HEAD = CM_CHAIN_INPUTS,
    CM_CHAIN_FIRST_CONSTANT = CM_CHAIN_HEAD + 1,
    CM_CHAIN_FIRST_STEP = CM_CHAIN_FIRST_CONSTANT + CM_CHAIN_CONSTANTS,
    CM_CHAIN_VALUES = CM_CHAIN_FIRST_STEP + CM_CHAIN_STEPS,
};

/* A step's function is a cm_scalar_function, or this. */
enum { CM_CHAIN_CAST = 127 };

/* Each step gives what its op would, so it rounds or wraps to its own type. */
typedef struct cm_formula {
    uint8_t input_count, constant_count, step_count, output_count;
    uint8_t dtypes[CM_CHAIN_VALUES]; /* the head's is zero if there is none */
    struct cm_step {
        uint8_t function;
        uint8_t operands[3]; /* earlier values; the last is repeated to make three */
    } steps[CM_CHAIN_STEPS];
    uint8_t outputs[CM_CHAIN_OUTPUTS];
    double constants[CM_CHAIN_CONSTANTS]; /* an integer among them fits 32 bits with a sign */
} cm_formula;

/* The op's inputs are the head's and then the chain's, which may be of any layout. The chain's
 * inputs, its outputs and the head's result have the same number of elements, and are matched in
 * row-major order, whatever their shapes. */
typedef struct cm_chain_attributes {
    cm_formula formula;
    cm_shape shapes[CM_CHAIN_OUTPUTS];
    cm_nested head;
} cm_chain_attributes;

const cm_op *cm_chain_op(const cm_chain_attributes *attributes);

/* The head, as a request of its own. Its op is NULL if there is none. */
cm_request cm_chain_head(const cm_request *request);

static inline uint8_t cm_step_function(const cm_op *op) {
    return op == &cm_op_cast ? CM_CHAIN_CAST : (uint8_t)op->variant;
}

/* The formula that is one elementwise op or cast alone. */
cm_formula cm_formula_of(const cm_op *op, const cm_dtype inputs[], int count, cm_dtype result);

/* The type that a step computes in: that of its last operand. */
static inline cm_dtype cm_step_dtype(const cm_formula *formula, int step) {
    return formula->dtypes[formula->steps[step].operands[2]];
}

#endif
