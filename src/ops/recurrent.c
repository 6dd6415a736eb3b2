#include "ops/recurrent.h"

#include "trace/provider.h"

#include <cameo/control.h>
#include <cameo/ops.h>

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[CM_RECURRENT_X];
    int64_t hidden = ((const cm_recurrent_attributes *)signature->attributes)->hidden;
    if (x->shape.rank != 3) return "the input must be (steps, batch, features)";
    if (hidden < 1 || hidden > INT32_MAX) return "the hidden size must be positive";
    int64_t units = cm_gate_count(signature->op) * hidden;
    cm_shape state = CM_SHAPE(1, x->shape.dims[1], hidden);
    cm_shape wanted[] = {x->shape,
                         CM_SHAPE(1, units, x->shape.dims[2]),
                         CM_SHAPE(1, units, hidden),
                         CM_SHAPE(1, 2 * units),
                         state,
                         state};
    for (int i = 0; i < signature->input_count; i++) {
        if (signature->inputs[i]->dtype != x->dtype || !cm_dtype_is_float(x->dtype))
            return "it needs floats of one type";
        if (cm_shape_differs(&signature->inputs[i]->shape, &wanted[i]))
            return cm_problem("input %d should be %s", i, cm_shape_text(&wanted[i]).chars);
    }
    outputs[0] = (cm_type){x->dtype, cm_shape_splice(state, 0, 0, CM_SHAPE(x->shape.dims[0]))};
    outputs[1] = outputs[2] = (cm_type){x->dtype, state};
    return NULL;
}

struct cell {
    cm_recurrent_attributes attributes;
    cm_tensor *r, *bias; /* (G H, H) and (G H) */
};

static cm_tensor *gates(const struct cell *cell, cm_tensor *all, int axis, int first, int count) {
    int64_t hidden = cell->attributes.hidden;
    return cm_slice(all, axis, first * hidden, (first + count) * hidden);
}

static cm_tensor *from_state(const struct cell *cell, cm_tensor *h, int first, int count) {
    return cm_linear(h, gates(cell, cell->r, 0, first, count),
                     gates(cell, cell->bias, 0, first, count));
}

/* A step gets the states, and its input's share of the gates. */

static cm_tensor *lstm_step(void *cell, cm_tensor *const x[]) {
    cm_tensor *all = cm_add(x[2], from_state(cell, x[0], 0, 4)),
              *open = cm_sigmoid(gates(cell, all, 1, 0, 3));
    cm_tensor *kept = cm_mul(gates(cell, open, 1, 2, 1), x[1]);
    cm_tensor *c =
        cm_add(kept, cm_mul(gates(cell, open, 1, 0, 1), cm_tanh(gates(cell, all, 1, 3, 1))));
    cm_tensor *h = cm_mul(gates(cell, open, 1, 1, 1), cm_tanh(c));
    return cm_tuple(h, c, h);
}

static cm_tensor *gru_step(void *context, cm_tensor *const x[]) {
    const struct cell *cell = context;
    cm_tensor *open = cm_sigmoid(cm_add(gates(cell, x[1], 1, 0, 2), from_state(cell, x[0], 0, 2)));
    cm_tensor *update = gates(cell, open, 1, 0, 1), *reset = gates(cell, open, 1, 1, 1);
    cm_tensor *recalled = cell->attributes.resets_first
                              ? from_state(cell, cm_mul(reset, x[0]), 2, 1)
                              : cm_mul(reset, from_state(cell, x[0], 2, 1));
    cm_tensor *fresh = cm_tanh(cm_add(gates(cell, x[1], 1, 2, 1), recalled));
    cm_tensor *h = cm_add(fresh, cm_mul(update, cm_sub(x[0], fresh)));
    return cm_tuple(h, h);
}

/* The input's share of the gates is one product for all steps. */
static cm_tensor *from_input(const cm_request *request) {
    cm_tensor *const *in = request->inputs;
    int64_t units =
        cm_gate_count(request->op) * ((const cm_recurrent_attributes *)request->attributes)->hidden;
    return cm_linear(in[CM_RECURRENT_X], cm_squeeze(in[CM_RECURRENT_W], 0),
                     cm_slice(cm_squeeze(in[CM_RECURRENT_BIAS], 0), 0, 0, units));
}

static cm_tensor *body(const cm_request *request) {
    cm_tensor *const *in = request->inputs;
    int count = cm_gate_count(request->op), state_count = request->op->extra_outputs;
    struct cell cell = {*(const cm_recurrent_attributes *)request->attributes,
                        cm_squeeze(in[CM_RECURRENT_R], 0)};
    cm_tensor *biases = cm_squeeze(in[CM_RECURRENT_BIAS], 0), *states[3] = {NULL},
              *results[4] = {NULL};
    cell.bias = gates(&cell, biases, 0, count, count);
    cm_tensor *shares = from_input(request);
    for (int i = 0; i < state_count; i++) states[i] = cm_squeeze(in[CM_RECURRENT_STATES + i], 0);
    cm_tensor *last = cm_scan(request->op == &cm_op_lstm ? lstm_step : gru_step, &cell, states,
                              CM_TENSORS(shares));
    results[0] = cm_unsqueeze(cm_at(last, state_count), 1);
    for (int i = 0; i < state_count; i++) results[1 + i] = cm_unsqueeze(cm_at(last, i), 0);
    return cm_tuple_list(results);
}

#define RECURRENT(its_name, states, ...)                                                           \
    {                                                                                              \
        .name = its_name,                                                                          \
        CM_ATTRIBUTES(cm_recurrent_attributes, CM_FIELD(cm_recurrent_attributes, INTEGER, hidden), \
                      CM_FIELD(cm_recurrent_attributes, INTEGER, resets_first)),                   \
        .extra_outputs = states, __VA_ARGS__                                                       \
    }

/* ---- The steps alone ---- */

static const char *infer_steps(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *const *in = signature->inputs;
    cm_type w = *in[CM_STEPS_R];
    w.shape.dims[2] = in[CM_STEPS_FROM_INPUT]->shape.dims[2];
    const cm_type *whole[] = {in[CM_STEPS_FROM_INPUT], &w,
                              in[CM_STEPS_R],          in[CM_STEPS_BIAS],
                              in[CM_STEPS_STATES],     in[signature->input_count - 1]};
    return infer(&(cm_signature){signature->op->extra_outputs > 1 ? &cm_op_lstm : &cm_op_gru,
                                 signature->attributes, whole, signature->input_count + 1},
                 outputs);
}

#define STEPS(name, states)                                                      \
    RECURRENT(name, states, .infer = infer_steps, .family = CM_FAMILY_RECURRENT, \
              .no_gradient = "only a plan holds it")
static const cm_op lstm_steps = STEPS("lstm", 2), gru_steps = STEPS("gru", 1);

static cm_tensor *split(const cm_request *request, cm_device *device) {
    cm_tensor *inputs[CM_STEPS_STATES + 2] = {request->inputs[CM_RECURRENT_X]};
    cm_request steps = {request->op == &cm_op_lstm ? &lstm_steps : &gru_steps, request->attributes,
                        inputs, request->input_count - 1};
    for (int i = CM_STEPS_R; i < steps.input_count; i++) inputs[i] = request->inputs[i + 1];
    if (!device || !cm_has_kernel(device, &steps)) return NULL;
    inputs[CM_STEPS_FROM_INPUT] = from_input(request);
    return cm_apply(steps.op, steps.attributes, inputs, steps.input_count);
}

const cm_op cm_op_lstm = RECURRENT("lstm", 2, .infer = infer, .body = body, .fuse = split);
const cm_op cm_op_gru = RECURRENT("gru", 1, .infer = infer, .body = body, .fuse = split);

cm_tensor *cm_recur(const cm_op *op, cm_recurrent_attributes attributes, cm_tensor *const given[],
                    bool backwards) {
    cm_tensor *x = given[CM_RECURRENT_X], *inputs[CM_RECURRENT_STATES + 2];
    CM_REQUIRE(cm_check_tensor(x, op->name));
    int count = CM_RECURRENT_STATES + op->extra_outputs;
    cm_dim biases = cm_dim_mul(CM_DIM(2 * (int64_t)cm_gate_count(op)), CM_DIM(attributes.hidden));
    cm_shape state =
        CM_SHAPE(1, x->type.shape.rank > 1 ? x->type.shape.dims[1] : CM_DIM(1), attributes.hidden);
    for (int i = 0; i < count; i++)
        inputs[i] = given[i]
                        ? given[i]
                        : cm_to(cm_full(x->type.dtype,
                                        i == CM_RECURRENT_BIAS ? CM_SHAPE(1, biases) : state, 0),
                                cm_device_of(x));
    if (backwards) inputs[CM_RECURRENT_X] = cm_flip(x, CM_AXES(0));
    cm_tensor *result = cm_apply(op, &attributes, inputs, count);
    if (!backwards || cm_status_of(result)) return result;
    return cm_tuple(cm_flip(cm_at(result, 0), CM_AXES(0)), cm_at(result, 1),
                    op->extra_outputs > 1 ? cm_at(result, 2) : NULL);
}
