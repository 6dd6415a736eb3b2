/* LSTM and GRU, with their usual activations. */
#include "ops/recurrent.h"
#include "onnx/import/operators.h"

enum { LENGTHS = 4, PEEPHOLES = 7 };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static cm_tensor *part(cm_tensor *x, int direction, bool batch_first) {
    return x ? cm_slice(batch_first ? cm_transpose(x, 0, 1) : x, 0, direction, direction + 1)
             : NULL;
}

static cm_tensor *lower_recurrent(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_op *op = node->variant ? &cm_op_lstm : &cm_op_gru;
    int choice;
    CM_REQUIRE(cm_choice_attribute(node, "direction",
                                   CM_NAMES("forward", "reverse", "bidirectional"), &choice));
    if (x[LENGTHS] || x[PEEPHOLES] || cm_integer_attribute(node, "input_forget", 0))
        return cm_fail(CM_ERROR_UNSUPPORTED,
                       "sequence_lens, peepholes and input_forget are not supported");
    int directions = choice == BIDIRECTIONAL ? 2 : 1;
    if (cm_dim_differs(cm_dim_of(x[1], 0), cm_fixed(directions)))
        return cm_fail(CM_ERROR_SHAPE, "its weights are not for %d directions", directions);
    bool batch_first = cm_integer_attribute(node, "layout", 0);
    cm_recurrent_attributes attributes = {
        cm_integer_attribute(node, "hidden_size", cm_dim_of(x[2], -1).size),
        op == &cm_op_gru && !cm_integer_attribute(node, "linear_before_reset", 0)};
    cm_tensor *sequence = batch_first ? cm_transpose(x[0], 0, 1) : x[0], *each[2] = {NULL},
              *results[4] = {NULL};
    for (int d = 0; d < directions; d++) {
        cm_tensor *inputs[] = {sequence,
                               part(x[1], d, false),
                               part(x[2], d, false),
                               part(x[3], d, false),
                               part(x[5], d, batch_first),
                               part(x[6], d, batch_first)};
        each[d] = cm_recur(op, attributes, inputs, d || choice == REVERSE);
    }
    for (int i = 0; i < cm_output_count(op); i++) {
        results[i] = each[1] ? cm_concat(CM_TENSORS(cm_at(each[0], i), cm_at(each[1], i)), !i)
                             : cm_at(each[0], i);
        if (batch_first)
            results[i] =
                i ? cm_transpose(results[i], 0, 1) : cm_permute(results[i], CM_AXES(2, 0, 1, 3));
    }
    return cm_tuple_of(results);
}

const cm_operator cm_recurrent_operators[] = {
    {"GRU", 7, 0, "TTTttt", "direction:s hidden_size:i layout:i linear_before_reset:i",
     lower_recurrent, false},
    {"LSTM", 7, 0, "TTTttttt", "direction:s hidden_size:i layout:i input_forget:i", lower_recurrent,
     true},
    {0},
};
