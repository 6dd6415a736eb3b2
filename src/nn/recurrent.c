#include "ops/recurrent.h"
#include "base/options.h"
#include "nn/layers.h"
#include "nn/module.h"
#include "ops/view.h"

#include <cameo/ops.h>
#include <cameo/recurrent.h>

#include <math.h>

struct recurrent {
    const cm_op *op;
    int64_t hidden;
    cm_recurrent_options options;
};

static cm_text member_name(const char *kind, int layer, int direction) {
    cm_text name = {0};
    cm_append(&name, "%s_l%d%s", kind, layer, direction ? "_reverse" : "");
    return name;
}

/* (G H, ...) with PyTorch's gates becomes (1, G H, ...) with ONNX's. */
static cm_tensor *reordered(cm_module *self, const char *kind, int layer, int direction) {
    const struct recurrent *recurrent = cm_module_data(self);
    static const int64_t lstm_order[] = {0, 3, 1, 2}, gru_order[] = {1, 0, 2};
    int count = cm_gate_count(recurrent->op);
    cm_tensor *x = cm_member(self, member_name(kind, layer, direction).chars);
    cm_tensor *order = cm_tensor_new(CM_I64, CM_SHAPE(count), count == 4 ? lstm_order : gru_order);
    cm_tensor *split = cm_reshape_axes(x, 0, 1, CM_SHAPE(count, recurrent->hidden));
    return cm_reshape_axes(cm_index_select(split, 0, cm_to(order, cm_device_of(x))), 0, 2,
                           CM_SHAPE(1, count * recurrent->hidden));
}

static cm_tensor *run_direction(cm_module *self, cm_tensor *x, cm_tensor *const states[], int layer,
                                int direction) {
    const struct recurrent *recurrent = cm_module_data(self);
    cm_tensor *inputs[CM_RECURRENT_STATES + 2] = {x, reordered(self, "weight_ih", layer, direction),
                                                  reordered(self, "weight_hh", layer, direction)};
    if (!recurrent->options.no_bias)
        inputs[CM_RECURRENT_BIAS] =
            cm_concat(CM_TENSORS(reordered(self, "bias_ih", layer, direction),
                                 reordered(self, "bias_hh", layer, direction)),
                      1);
    int place = layer * (1 + recurrent->options.bidirectional) + direction;
    for (int i = 0; states[i]; i++)
        inputs[CM_RECURRENT_STATES + i] = cm_slice(states[i], 0, place, place + 1);
    return cm_recur(recurrent->op, (cm_recurrent_attributes){recurrent->hidden}, inputs, direction);
}

static cm_status check_inputs(const struct recurrent *recurrent, cm_tensor *const inputs[],
                              int count) {
    int given = cm_list_length(inputs), state_count = recurrent->op->extra_outputs;
    if (given != 1 && given != 1 + state_count)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: expected 1 or %d inputs, got %d",
                        recurrent->op->name, 1 + state_count, given);
    for (int i = 0; i < given; i++) {
        CM_TRY(cm_check_tensor(inputs[i], recurrent->op->name));
        const cm_type *type = &inputs[i]->type;
        if (type->shape.rank != 3 || (i && cm_dim_differs(type->shape.dims[0], cm_fixed(count))))
            return cm_raise(
                CM_ERROR_SHAPE,
                "%s: the input needs three axes, and each state (%d, batch, hidden); got %s",
                recurrent->op->name, count, cm_type_text(type).chars);
    }
    return CM_OK;
}

static cm_tensor *joined(cm_tensor *const parts[], int axis) {
    return parts[1] ? cm_concat(parts, axis) : parts[0];
}

static cm_tensor *forward(cm_module *self, cm_tensor *const inputs[]) {
    const struct recurrent *recurrent = cm_module_data(self);
    const cm_recurrent_options *options = &recurrent->options;
    int directions = 1 + options->bidirectional, count = options->layers * directions;
    CM_REQUIRE(check_inputs(recurrent, inputs, count));
    cm_tensor **last =
        cm_temporary(2 * ((size_t)count + 1), sizeof(cm_tensor *)); /* each h, then each c */
    if (!last) return cm_failure();

    cm_tensor *x = options->batch_first ? cm_transpose(inputs[0], 0, 1) : inputs[0];
    for (int layer = 0; layer < options->layers; layer++) {
        cm_tensor *outputs[3] = {NULL};
        if (layer && cm_is_training(self)) x = cm_dropout(x, options->dropout);
        for (int direction = 0; direction < directions; direction++) {
            cm_tensor *result = run_direction(self, x, inputs + 1, layer, direction);
            outputs[direction] = cm_squeeze(cm_at(result, 0), 1);
            for (int i = 0; i < recurrent->op->extra_outputs; i++)
                last[i * (count + 1) + layer * directions + direction] = cm_at(result, 1 + i);
        }
        x = joined(outputs, 2);
    }
    if (options->batch_first) x = cm_transpose(x, 0, 1);
    return cm_tuple(x, joined(last, 0), last[count + 1] ? joined(last + count + 1, 0) : NULL);
}

static cm_module *make(const cm_op *op, const char *type, int64_t in, int64_t hidden,
                       const cm_recurrent_options *given) {
    CM_READ_OPTIONS(cm_recurrent_options, options, given, cm_failure());
    if (in < 1 || hidden < 1 || hidden > INT32_MAX || options.layers < 0 ||
        options.layers > INT16_MAX)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: its sizes and its number of layers must be positive",
                       type);
    if (!(options.dropout >= 0 && options.dropout <= 1))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %g is not a probability", type, options.dropout);
    options.layers = CM_MAX(options.layers, 1);
    cm_scope scope = cm_scope_begin();
    cm_module *module = cm_module_new(type, forward, &(struct recurrent){op, hidden, options},
                                      sizeof(struct recurrent));
    int64_t units = cm_gate_count(op) * hidden, directions = 1 + options.bidirectional;
    double bound = 1 / sqrt((double)hidden);
    static const char *const kinds[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    for (int layer = 0; layer < options.layers; layer++) {
        cm_shape shapes[] = {CM_SHAPE(units, layer ? directions * hidden : in),
                             CM_SHAPE(units, hidden), CM_SHAPE(units), CM_SHAPE(units)};
        for (int direction = 0; direction < directions; direction++)
            for (int i = 0; i < (options.no_bias ? 2 : 4); i++)
                cm_add_parameter(module, member_name(kinds[i], layer, direction).chars,
                                 cm_uniform_within(shapes[i], bound));
    }
    return cm_scope_return(scope, module);
}

cm_module *cm_nn_lstm_with(int64_t in, int64_t hidden, const cm_recurrent_options *options) {
    return make(&cm_op_lstm, "LSTM", in, hidden, options);
}

cm_module *cm_nn_gru_with(int64_t in, int64_t hidden, const cm_recurrent_options *options) {
    return make(&cm_op_gru, "GRU", in, hidden, options);
}
