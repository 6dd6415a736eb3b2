/* One direction of one recurrent layer over a whole sequence: composites in ONNX's layout, with G
 * gates of H units. An LSTM's gates are i, o, f and c, and a GRU's are z, r and h. */
#ifndef CM_OPS_RECURRENT_H
#define CM_OPS_RECURRENT_H

#include "trace/apply.h"

/* Their inputs. They give (T, 1, B, H), and then each state as it ends. */
enum {
    CM_RECURRENT_X,      /* (T, B, I) */
    CM_RECURRENT_W,      /* (1, G H, I) */
    CM_RECURRENT_R,      /* (1, G H, H) */
    CM_RECURRENT_BIAS,   /* (1, 2 G H): that of W, and that of R */
    CM_RECURRENT_STATES, /* (1, B, H): h and, for an LSTM, c */
};

typedef struct cm_recurrent_attributes {
    int64_t hidden;
    int64_t resets_first; /* a GRU's reset gate acts before the product with R, not after as in
                             PyTorch */
} cm_recurrent_attributes;
extern const cm_op cm_op_lstm, cm_op_gru;

/* For a device with CM_FAMILY_RECURRENT, a plan splits each into the product with W for all steps,
 * and an op for the steps alone. That has these inputs, and the same attributes and outputs. */
enum { CM_STEPS_FROM_INPUT /* (T, B, G H) */, CM_STEPS_R, CM_STEPS_BIAS, CM_STEPS_STATES };

static inline int cm_gate_count(const cm_op *op) {
    return op == &cm_op_lstm ? 4 : 3;
}

/* Applies one of them, from the last step to the first if `backwards`. A NULL bias or state is
 * zero. */
cm_tensor *cm_recur(const cm_op *op, cm_recurrent_attributes attributes, cm_tensor *const given[],
                    bool backwards);

#endif
