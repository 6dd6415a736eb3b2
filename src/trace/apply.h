/* The one door that every computation goes through, and the few ops that it needs itself. */
#ifndef CM_TRACE_APPLY_H
#define CM_TRACE_APPLY_H

#include "trace/node.h"

/* Runs the op now or, under a trace, records it. Inputs may be variables, or carry errors. Several
 * outputs come as a tuple. */
cm_tensor *cm_apply(const cm_op *op, const void *attributes, cm_tensor *const inputs[], int count);

#define CM_APPLY(op, attributes, ...) \
    cm_apply(op, attributes, (cm_tensor *const[]){__VA_ARGS__}, CM_COUNT_(__VA_ARGS__))

/* Checks an argument, and reads it if it is a variable. The result is borrowed. */
cm_tensor *cm_resolve(cm_tensor *x, const char *function);

/* ---- The things that can be done with a request, whose inputs are resolved ---- */

/* Computes it from concrete inputs, without history, even under a trace. */
cm_tensor *cm_evaluate(const cm_request *request);
/* Adds a node to this thread's trace. */
cm_tensor *cm_record(const cm_request *request);
/* Applies it in F32 if it has half-precision inputs, or else applies its body. */
bool cm_can_decompose(const cm_request *request);
cm_tensor *cm_decompose(const cm_request *request);

/* Whether it needs nothing but host constants and fixed sizes. */
bool cm_is_constant(const cm_request *request);
/* And whether it is also small enough to compute while tracing. */
bool cm_is_small_constant(const cm_request *request, const cm_type outputs[]);

/* `values`, the concrete result of `request`, with history if the request keeps any. */
cm_tensor *cm_with_history(const cm_request *request, cm_tensor *values);

/* The same value, as the output of a new identity node that does or does not need a gradient. */
cm_tensor *cm_alias(cm_tensor *x, bool requires_grad);

/* A concrete tensor with its elements in row-major order: `x` itself if they are. */
cm_tensor *cm_dense(cm_tensor *x);
/* The same on the host, in the current scope, for `function` to read. */
cm_tensor *cm_on_host(cm_tensor *x, const char *function);

/* ---- Ops ---- */

/* The gradient rule of an op that leaves all the work to the engine: see cm_pullback. */
void cm_pass_gradient(const cm_pullback *pullback);
/* That of a composite without a rule of its own. */
void cm_differentiate_body(const cm_pullback *pullback);

extern const cm_op cm_op_identity;

typedef struct cm_cast_attributes {
    int64_t dtype;
} cm_cast_attributes;
extern const cm_op cm_op_cast;

/* An I64 scalar or vector of sizes, some dynamic. Ops on these fold into another. */
typedef struct cm_dims_attributes {
    cm_shape values;
    int64_t is_scalar;
} cm_dims_attributes;
extern const cm_op cm_op_dims;

/* A constant if all `values` are fixed, else a cm_op_dims. */
cm_tensor *cm_dims_tensor(cm_shape values, bool is_scalar);

/* The elements of an integer scalar or short vector, if they are known while tracing. */
bool cm_known_dims(const cm_tensor *x, cm_shape *values);

/* The same for an integer tensor of any shape that was made of those by moving elements, as the
 * counts of a Pad are. They last as long as the current scope. NULL if unknown, or on failure. */
cm_dim *cm_find_dims(cm_tensor *x);

/* The result of a request on such tensors, or NULL if it must be recorded. */
cm_tensor *cm_fold_dims(const cm_request *request);

#endif
