/* Ops that hold graphs. Each use has a descriptor of its own, which its node keeps alive. They
 * exist only under a trace: eager code calls the callbacks, and so does the executor, with compiled
 * ones.
 *
 *            inputs of the op                          its graph
 *   cond     captures of each graph, the condition     captures -> outputs
 *   scan     states, sequences, captures               states, slices, captures -> states, outputs
 *   loop     states, captures, whether to start        states, captures -> states, whether to go on
 */
#ifndef CM_OPS_CONTROL_H
#define CM_OPS_CONTROL_H

#include "trace/closure.h"

#include <cameo/control.h>

typedef enum cm_control_kind {
    CM_CONTROL_COND,
    CM_CONTROL_SCAN,
    CM_CONTROL_LOOP,
    CM_CONTROL_CUSTOM
} cm_control_kind;

typedef struct cm_control {
    cm_object object;
    cm_op op; /* its variant is the kind */
    cm_graph *graphs[2];
    int state_count, sequence_count;
    struct cm_custom_op *custom; /* see custom.h */
    cm_type outputs[];
} cm_control;

/* NULL for any other op. */
static inline const cm_control *cm_control_of(const cm_op *op) {
    return op->owner;
}

/* With the op's rules filled in, but not its outputs' types. NULL on failure. */
cm_control *cm_control_new(cm_control_kind kind, const char *name, int output_count);

/* Gives it the closures' graphs, and applies it to `leading`, their captures and `last`, of which
 * the first and the last may be NULL. Returns a tuple. */
cm_tensor *cm_control_apply(cm_control *control, cm_tensor *const leading[],
                            const cm_closure closures[], int closure_count, cm_tensor *last);

/* cm_cond for a file, whose axis names are only labels. The branches' shapes need only not be known
 * to differ, and a run checks them. */
cm_tensor *cm_cond_of_labels(cm_tensor *condition, cm_callback *if_true, cm_callback *if_false,
                             void *context);

/* cm_while as ONNX has it: `step` returns the new states, and then whether to go on. */
cm_tensor *cm_loop(cm_tensor *start, cm_callback *step, void *context, cm_tensor *const states[]);

/* A value's tensors, as a list in the current scope with room for `spare` more. NULL on failure. */
cm_tensor **cm_unpack(cm_tensor *value, int spare);

/* A tensor or a tuple as it would cross the edge of a graph: a variable is read, and a literal
 * becomes a plain F32. Code that passes one by without a graph must do the same. */
cm_tensor *cm_plain_values(cm_tensor *value);

/* control_gradients.c */
void cm_cond_gradient(const cm_pullback *pullback);
void cm_scan_gradient(const cm_pullback *pullback);
void cm_loop_gradient(const cm_pullback *pullback);

#endif
