/* RNN, GRU and LSTM. The usual forms of the last two are ops of their own, and the rest are scans.
 */
#include "ops/recurrent.h"
#include "onnx/import/common.h"
#include "ops/activation.h"

#include <cameo/control.h>

#include <math.h>
#include <strings.h>

enum { SEQUENCE, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { RNN, GRU, LSTM };

/* ---- Activations ---- */

enum {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY,
    THRESHOLDED,
    SCALED_TANH,
    HARD,
    ELU,
    SOFTSIGN,
    SOFTPLUS
};

/* With the defaults of its settings, and NaN for those that it does not take. */
static const struct activation {
    const char *name;
    int kind;
    double settings[2];
} activations[] = {
    {"Sigmoid", SIGMOID, {NAN, NAN}},
    {"Tanh", TANH, {NAN, NAN}},
    {"Relu", RELU, {NAN, NAN}},
    {"Affine", AFFINE, {1, 0}},
    {"LeakyRelu", LEAKY, {0.01f, NAN}},
    {"ThresholdedRelu", THRESHOLDED, {1, NAN}},
    {"ScaledTanh", SCALED_TANH, {1, 1}},
    {"HardSigmoid", HARD, {0.2f, 0.5}},
    {"Elu", ELU, {1, NAN}},
    {"Softsign", SOFTSIGN, {NAN, NAN}},
    {"Softplus", SOFTPLUS, {NAN, NAN}},
};

static cm_tensor *activate(const struct activation *activation, cm_tensor *x) {
    double alpha = activation->settings[0], beta = activation->settings[1];
    switch (activation->kind) {
    case SIGMOID:
        return cm_sigmoid(x);
    case TANH:
        return cm_tanh(x);
    case RELU:
        return cm_relu(x);
    case AFFINE:
        return cm_add(cm_mul(x, cm_scalar(alpha)), cm_scalar(beta));
    case LEAKY:
        return cm_leaky_relu(x, alpha);
    case THRESHOLDED:
        return cm_where(cm_less(x, cm_scalar(alpha)), cm_scalar(0), x);
    case SCALED_TANH:
        return cm_mul(cm_tanh(cm_mul(x, cm_scalar(beta))), cm_scalar(alpha));
    case HARD:
        return cm_activate(CM_HARD_SIGMOID, x, alpha, beta);
    case ELU:
        return cm_elu(x, alpha);
    case SOFTSIGN:
        return cm_div(x, cm_add(cm_abs(x), cm_scalar(1)));
    default:
        return cm_softplus(x);
    }
}

static cm_status find_activation(ProtobufCBinaryData name, struct activation *found) {
    const char *text = name.len ? (const char *)name.data : "";
    for (size_t i = 0; i < CM_COUNT(activations); i++) {
        *found = activations[i];
        if (strlen(found->name) == name.len && !cm_compare_caseless(found->name, text, name.len))
            return CM_OK;
    }
    return cm_raise(CM_ERROR_UNSUPPORTED, "the activation '%.*s' is not supported",
                    (int)CM_MIN(name.len, 100), text);
}

/* ---- One step ---- */

/* One direction. */
struct cell {
    int kind;
    int64_t hidden;
    double clip;
    bool resets_first, couples_gates, has_lengths;
    struct activation activations[3];
    cm_tensor *r, *bias, *peepholes;
};

static cm_tensor *gate(const struct cell *cell, cm_tensor *all, int axis, int64_t first,
                       int count) {
    return cm_slice(all, axis, first * cell->hidden, (first + count) * cell->hidden);
}

/* The state's share of some gates. */
static cm_tensor *recall(const struct cell *cell, cm_tensor *h, int first, int count) {
    return cm_linear(h, gate(cell, cell->r, 0, first, count),
                     gate(cell, cell->bias, 0, first, count));
}

static cm_tensor *squash(const struct cell *cell, int activation, cm_tensor *x) {
    if (cell->clip < INFINITY) x = cm_clamp(x, -cell->clip, cell->clip);
    return activate(&cell->activations[activation], x);
}

/* Each takes the states, and then the input's share of the gates. It gives the next states. */

static cm_tensor *rnn_step(const struct cell *cell, cm_tensor *const x[]) {
    return squash(cell, 0, cm_add(x[1], recall(cell, x[0], 0, 1)));
}

static cm_tensor *gru_step(const struct cell *cell, cm_tensor *const x[]) {
    cm_tensor *open = squash(cell, 0, cm_add(gate(cell, x[1], 1, 0, 2), recall(cell, x[0], 0, 2)));
    cm_tensor *update = gate(cell, open, 1, 0, 1), *reset = gate(cell, open, 1, 1, 1);
    cm_tensor *past = cell->resets_first ? recall(cell, cm_mul(reset, x[0]), 2, 1)
                                         : cm_mul(reset, recall(cell, x[0], 2, 1));
    cm_tensor *fresh = squash(cell, 1, cm_add(gate(cell, x[1], 1, 2, 1), past));
    return cm_add(fresh, cm_mul(update, cm_sub(x[0], fresh)));
}

static cm_tensor *lstm_gate(const struct cell *cell, cm_tensor *all, int which, cm_tensor *c) {
    cm_tensor *x = gate(cell, all, 1, which, 1);
    if (cell->peepholes) x = cm_add(x, cm_mul(gate(cell, cell->peepholes, 0, which, 1), c));
    return squash(cell, 0, x);
}

/* The clip bounds what enters the gates, and not the cell. */
static cm_tensor *lstm_step(const struct cell *cell, cm_tensor *const x[]) {
    enum { IN, OUT, FORGET, FRESH };
    cm_tensor *all = cm_add(x[2], recall(cell, x[0], 0, 4)), *in = lstm_gate(cell, all, IN, x[1]);
    cm_tensor *kept =
        cell->couples_gates ? cm_sub(cm_scalar(1), in) : lstm_gate(cell, all, FORGET, x[1]);
    cm_tensor *c =
        cm_add(cm_mul(kept, x[1]), cm_mul(in, squash(cell, 1, gate(cell, all, 1, FRESH, 1))));
    return cm_tuple(cm_mul(lstm_gate(cell, all, OUT, c), activate(&cell->activations[2], c)), c);
}

static const struct kind {
    int gates, states, activation_count, activations[3];
    cm_tensor *(*step)(const struct cell *cell, cm_tensor *const x[]);
    const cm_op *op;
} kinds[] = {
    [RNN] = {1, 1, 1, {TANH}, rnn_step},
    [GRU] = {3, 1, 2, {SIGMOID, TANH}, gru_step, &cm_op_gru},
    [LSTM] = {4, 2, 3, {SIGMOID, TANH, TANH}, lstm_step, &cm_op_lstm},
};

/* With lengths, the last input says which sequences go on. The rest keep their states, and give
 * zeros. */
static cm_tensor *step(void *context, cm_tensor *const x[]) {
    const struct cell *cell = context;
    int count = kinds[cell->kind].states;
    cm_tensor *next = kinds[cell->kind].step(cell, x), *results[4] = {NULL};
    cm_tensor *goes_on = cell->has_lengths ? x[count + 1] : NULL;
    for (int i = 0; i < count; i++)
        results[i] = goes_on ? cm_where(goes_on, cm_at(next, i), x[i]) : cm_at(next, i);
    results[count] = goes_on ? cm_where(goes_on, results[0], cm_scalar(0)) : results[0];
    return cm_tuple_list(results);
}

/* ---- One direction. Its inputs and results are laid out as those of the ops are. ---- */

static cm_tensor *in_order(cm_tensor *x, bool backwards) {
    return x && backwards ? cm_flip(x, CM_AXES(0)) : x;
}

/* The only member of `x`, or zeros. */
static cm_tensor *only(cm_tensor *x, cm_shape shape, const char *role, cm_tensor *like) {
    if (!x) return cm_to(cm_full(cm_dtype_of(like), shape, 0), cm_device_of(like));
    x = cm_shaped(cm_squeeze(x, 0), shape, role);
    return cm_dtype_is_half(cm_dtype_of(x)) ? cm_cast(x, CM_F32) : x;
}

static cm_tensor *scan(struct cell *cell, cm_tensor *const x[], bool backwards) {
    const struct kind *kind = &kinds[cell->kind];
    cm_set_precision(NULL); /* a state must keep its type */
    cm_dtype dtype = cm_dtype_of(x[SEQUENCE]);
    cm_tensor *in = cm_cast(x[SEQUENCE], cm_working_float(dtype));
    cm_dim steps = cm_dim_of(in, 0), batch = cm_dim_of(in, 1);
    int64_t hidden = cell->hidden, units = kind->gates * hidden;
    cm_tensor *biases = only(x[BIAS], CM_SHAPE(2 * units), "B", in);
    cell->r = only(x[R], CM_SHAPE(units, hidden), "R", in);
    cell->bias = cm_slice(biases, 0, units, CM_END);
    if (x[PEEPHOLES]) cell->peepholes = only(x[PEEPHOLES], CM_SHAPE(3 * hidden), "P", in);
    cm_tensor *shares = cm_linear(in, only(x[W], CM_SHAPE(units, cm_dim_of(in, 2)), "W", in),
                                  cm_slice(biases, 0, 0, units));
    cm_tensor *states[3] = {NULL}, *results[4] = {NULL}, *lengths = NULL, *goes_on = NULL;
    for (int i = 0; i < kind->states; i++)
        states[i] =
            only(x[FIRST_H + i], CM_SHAPE(batch, hidden), i ? "initial_c" : "initial_h", in);
    if (x[LENGTHS]) {
        lengths = cm_unsqueeze(cm_shaped(x[LENGTHS], CM_SHAPE(batch), "sequence_lens"), 1);
        lengths = cm_checked_places(lengths, cm_dim_add(steps, cm_fixed(1)), false);
        goes_on = cm_less(cm_count_along(steps, 0, 3, in), lengths);
    }
    CM_REQUIRE(cm_scope_status());
    cm_tensor *last = cm_scan(
        step, cell, states, CM_TENSORS(in_order(shares, backwards), in_order(goes_on, backwards)));
    results[0] = cm_cast(cm_unsqueeze(in_order(cm_at(last, kind->states), backwards), 1), dtype);
    for (int i = 0; i < kind->states; i++) {
        /* An empty sequence has no last output. */
        cm_tensor *state = cm_at(last, i), *zero = cm_scalar(0);
        if (lengths) state = cm_where(cm_equal(lengths, zero), zero, state);
        results[1 + i] = cm_cast(cm_unsqueeze(state, 0), dtype);
    }
    return cm_tuple_list(results);
}

static cm_tensor *run_direction(struct cell *cell, cm_tensor *const x[], bool backwards) {
    const struct kind *kind = &kinds[cell->kind];
    bool usual =
        kind->op && !x[LENGTHS] && !x[PEEPHOLES] && !cell->couples_gates && cell->clip == INFINITY;
    for (int i = 0; i < kind->activation_count; i++)
        usual &= cell->activations[i].kind == kind->activations[i];
    if (!usual) return scan(cell, x, backwards);
    cm_tensor *inputs[] = {x[SEQUENCE], x[W], x[R], x[BIAS], x[FIRST_H], x[FIRST_C]};
    return cm_recur(kind->op, (cm_recurrent_attributes){cell->hidden, cell->resets_first}, inputs,
                    backwards);
}

/* ---- The node ---- */

/* The activations take their settings in turn, each from its own list. */
static cm_status read_activations(const cm_onnx_node *node, int directions, struct cell cells[]) {
    const struct kind *kind = &kinds[node->variant];
    const cm_attribute_proto *names = cm_attribute(node, "activations");
    const cm_attribute_proto *lists[] = {cm_attribute(node, "activation_alpha"),
                                         cm_attribute(node, "activation_beta")};
    int each = kind->activation_count, count = directions * each;
    size_t taken[2] = {0};
    if (names && names->n_strings < (size_t)count)
        return cm_raise(CM_ERROR_FORMAT, "it needs %d activations", count);
    for (int i = 0; i < count; i++) {
        struct activation *own = &cells[i / each].activations[i % each];
        *own = activations[kind->activations[i % each]];
        if (names) CM_TRY(find_activation(names->strings[i], own));
        for (int j = 0; j < 2; j++)
            if (!isnan(own->settings[j]) && lists[j] && taken[j] < lists[j]->n_floats)
                own->settings[j] = lists[j]->floats[taken[j]++];
    }
    return CM_OK;
}

static cm_status read_cells(const cm_onnx_node *node, cm_tensor *const x[], int directions,
                            struct cell cells[]) {
    if (x[SEQUENCE]->type.shape.rank != 3 || !cm_dtype_is_float(x[SEQUENCE]->type.dtype))
        return cm_raise(CM_ERROR_SHAPE, "its input must be floats, with three axes");
    int64_t hidden = cm_attribute(node, "hidden_size") ? 0 : cm_size(x[R], -1);
    CM_TRY(cm_read_integers(node, "hidden_size", 1, 1, &hidden));
    cells[0] = cells[1] = (struct cell){
        node->variant,
        hidden,
        cm_float_attribute(node, "clip", INFINITY),
        .resets_first =
            node->variant == GRU && !cm_integer_attribute(node, "linear_before_reset", 0),
        .couples_gates = cm_integer_attribute(node, "input_forget", 0),
        .has_lengths = x[LENGTHS],
    };
    if (!(cells->clip > 0)) return cm_raise(CM_ERROR_FORMAT, "'clip' must be positive");
    CM_TRY(read_activations(node, directions, cells));
    return cm_scope_status();
}

static cm_tensor *recurrent(const cm_onnx_node *node, cm_tensor *const x[]) {
    int choice;
    CM_REQUIRE(cm_choice_attribute(node, "direction",
                                   CM_NAMES("forward", "reverse", "bidirectional"), &choice));
    int directions = choice == BIDIRECTIONAL ? 2 : 1;
    struct cell cells[2];
    CM_REQUIRE(read_cells(node, x, directions, cells));
    bool batch_first = cm_integer_attribute(node, "layout", 0);
    cm_tensor *inputs[2][PEEPHOLES + 1] = {{NULL}}, *each[2] = {NULL}, *results[4] = {NULL};
    for (int i = 0; i <= PEEPHOLES; i++) {
        if (!x[i]) continue;
        bool turned = batch_first && (i == SEQUENCE || i == FIRST_H || i == FIRST_C);
        cm_tensor *whole = turned ? cm_transpose(x[i], 0, 1) : x[i];
        bool shared = i == SEQUENCE || i == LENGTHS;
        if (!shared && cm_dim_differs(cm_dim_of(whole, 0), cm_fixed(directions)))
            return cm_fail(CM_ERROR_SHAPE, "input %d is not for %d directions", i, directions);
        for (int d = 0; d < directions; d++)
            inputs[d][i] = shared ? whole : cm_narrow(whole, 0, cm_fixed(d), cm_fixed(1));
    }
    CM_REQUIRE(cm_scope_status());
    for (int d = 0; d < directions; d++)
        each[d] = run_direction(&cells[d], inputs[d], d || choice == REVERSE);
    for (int i = 0; i <= kinds[node->variant].states; i++) {
        results[i] = each[1] ? cm_concat(CM_TENSORS(cm_at(each[0], i), cm_at(each[1], i)), !i)
                             : cm_at(each[0], i);
        if (batch_first)
            results[i] =
                i ? cm_transpose(results[i], 0, 1) : cm_permute(results[i], CM_AXES(2, 0, 1, 3));
    }
    return cm_tuple_list(results);
}

#define CELL "activations:S activation_alpha:F activation_beta:F clip:f direction:s hidden_size:i "
/* "output_sequence" only says whether the first output may be left out. */
#define ROWS(name, first, inputs, attributes)                                        \
    {#name, first, 6, inputs, CELL attributes "output_sequence:i", recurrent, name}, \
        {#name, 7, 13, inputs, CELL attributes, recurrent, name}, {                  \
#name, 14, 0, inputs, CELL attributes "layout:b", recurrent, name            \
    }

const cm_operator cm_recurrent_operators[] = {
    ROWS(RNN, 1, "TTTttt", ""),
    {"GRU", 1, 2, "TTTttt", CELL "output_sequence:i", recurrent, GRU},
    ROWS(GRU, 3, "TTTttt", "linear_before_reset:i "),
    ROWS(LSTM, 1, "TTTttttt", "input_forget:b "),
    {0},
};
