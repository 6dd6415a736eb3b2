/* The operators of ai.onnx.preview.training. */
#include "onnx/import/common.h"
#include "onnx/import/run.h"

#include <cameo/autograd.h>

#include <math.h>

/* ---- Optimizers. Each takes a rate, a count of updates, and then lists
 * of one length: the weights, their gradients, and each of its states. It gives the new weights and
 * states, likewise. ---- */

struct update {
    const cm_onnx_node *node;
    cm_tensor *rate, *count; /* scalars, of the weight's type */
    cm_tensor *weight, *gradient, *states[2];
};

static cm_tensor *times(cm_tensor *x, double factor) {
    return cm_mul(x, cm_scalar(factor));
}

/* The rate times `direction`, over the root of `squares`. */
static cm_tensor *scaled_step(const struct update *update, cm_tensor *direction,
                              cm_tensor *squares) {
    cm_tensor *epsilon = cm_scalar(cm_float_attribute(update->node, "epsilon", 1e-6f));
    return cm_div(cm_mul(update->rate, direction), cm_add(cm_sqrt(squares), epsilon));
}

static cm_tensor *after_first(const struct update *update, cm_tensor *factor) {
    return cm_where(cm_greater(update->count, cm_scalar(0)),
                    cm_cast(factor, cm_dtype_of(update->count)), cm_scalar(1));
}

/* Each of these replaces the weight and the states. */

static cm_status adagrad(struct update *update) {
    cm_tensor *decay = times(update->count, cm_float_attribute(update->node, "decay_factor", 0));
    update->rate = cm_div(update->rate, cm_add(decay, cm_scalar(1)));
    update->states[0] = cm_add(update->states[0], cm_square(update->gradient));
    update->weight =
        cm_sub(update->weight, scaled_step(update, update->gradient, update->states[0]));
    return cm_scope_status();
}

static cm_status adam(struct update *update) {
    double keeps[] = {cm_float_attribute(update->node, "alpha", 0.9f),
                      cm_float_attribute(update->node, "beta", 0.999f)};
    cm_tensor *news[] = {update->gradient, cm_square(update->gradient)}, *shares[2];
    for (int i = 0; i < 2; i++) {
        update->states[i] =
            cm_add(times(update->states[i], keeps[i]), times(news[i], 1 - keeps[i]));
        /* 1 - keep^count, which would cancel if it were computed so. */
        shares[i] = cm_neg(cm_expm1(times(update->count, log(keeps[i]))));
    }
    update->rate = cm_mul(update->rate, after_first(update, cm_div(cm_sqrt(shares[1]), shares[0])));
    update->weight =
        times(cm_sub(update->weight, scaled_step(update, update->states[0], update->states[1])),
              1 - cm_float_attribute(update->node, "norm_coefficient_post", 0));
    return cm_scope_status();
}

static cm_status momentum(struct update *update) {
    int nesterov;
    CM_TRY(cm_choice_attribute(update->node, "mode", CM_NAMES("standard", "nesterov"), &nesterov));
    double keep = cm_float_attribute(update->node, "alpha", 0);
    cm_tensor *share = after_first(update, cm_scalar(cm_float_attribute(update->node, "beta", 0)));
    cm_tensor *speed = cm_add(times(update->states[0], keep), cm_mul(update->gradient, share));
    update->states[0] = speed;
    if (nesterov) speed = cm_add(update->gradient, times(speed, keep));
    update->weight = cm_sub(update->weight, cm_mul(update->rate, speed));
    return cm_scope_status();
}

enum { ADAGRAD, ADAM, MOMENTUM };

static cm_tensor *optimize(const cm_onnx_node *node, cm_tensor *const x[]) {
    static cm_status (*const methods[])(struct update *) = {
        [ADAGRAD] = adagrad, [ADAM] = adam, [MOMENTUM] = momentum};
    int states = node->variant == ADAM ? 2 : 1, given = cm_list_length(x) - 2;
    int count = given / (2 + states);
    if (given % (2 + states))
        return cm_fail(CM_ERROR_FORMAT, "it needs %d inputs for each weight", 2 + states);
    cm_tensor **results = cm_temporary((size_t)given, sizeof(cm_tensor *));
    if (!results) return cm_failure();
    double decay = cm_float_attribute(node, "norm_coefficient", 0);
    for (int i = 0; i < count; i++) {
        cm_tensor *weight = x[2 + i], *gradient = x[2 + count + i];
        struct update update = {
            node,
            cm_cast(cm_reshape(x[0], CM_SCALAR_SHAPE), weight->type.dtype),
            cm_cast(cm_reshape(x[1], CM_SCALAR_SHAPE), weight->type.dtype),
            weight,
            decay == 0 ? gradient : cm_add(gradient, times(weight, decay)),
        };
        for (int s = 0; s < states; s++) update.states[s] = x[2 + (2 + s) * count + i];
        CM_REQUIRE(methods[node->variant](&update));
        results[i] = update.weight;
        for (int s = 0; s < states; s++) results[(1 + s) * count + i] = update.states[s];
    }
    return cm_tuple_list(results);
}

/* ---- Gradient. The nodes that lead to "y" run again, from its inputs in place of the values that
 * "xs" and "zs" name. ---- */

/* Of a value that is there before the node runs. */
static cm_status find_value(const cm_onnx_node *node, ProtobufCBinaryData name, size_t *place) {
    const cm_graph_proto *graph = node->program->model->proto->graph;
    *place = cm_place_of_text(node->program, name);
    size_t index = 0;
    while (graph->node[index] != node->proto) index++;
    if (*place < graph->n_initializer + node->program->model->input_count ||
        (*place != SIZE_MAX && node->program->uses[*place].maker < index))
        return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "nothing before it computes '%.*s'",
                    (int)CM_MIN(name.len, 100), name.len ? (const char *)name.data : "");
}

static cm_status need(const cm_frame *frame, size_t place, bool needed[]) {
    const cm_model *model = frame->program->model;
    const cm_use *use = &frame->program->uses[place];
    size_t initializers = model->proto->graph->n_initializer;
    if (frame->values[place] || place < initializers) return CM_OK;
    if (place >= initializers + model->input_count)
        needed[use->maker] = true;
    else if (!use->constant_depth)
        return cm_raise(CM_ERROR_FORMAT, "'y' depends on '%s', which is in neither 'xs' nor 'zs'",
                        model->values.list.items[place].name);
    return CM_OK;
}

static cm_status run_up_to(cm_frame *frame, size_t target) {
    const cm_graph_proto *graph = frame->program->model->proto->graph;
    bool *needed = cm_temporary(graph->n_node, sizeof *needed);
    if (!needed) return CM_ERROR_MEMORY;
    CM_TRY(need(frame, target, needed));
    for (size_t n = graph->n_node; n--;) {
        const cm_node_proto *node = graph->node[n];
        for (size_t i = 0; needed[n] && i < node->n_input; i++)
            if (*node->input[i])
                CM_TRY(need(frame, cm_place_of(frame->program, node->input[i]), needed));
    }
    for (size_t n = 0; n < graph->n_node; n++)
        if (needed[n]) CM_TRY(cm_run_node(frame, n));
    return CM_OK;
}

static cm_tensor *differentiate(const cm_onnx_node *node, cm_tensor *const x[], cm_frame *frame) {
    const cm_attribute_proto *xs = cm_attribute(node, "xs"), *zs = cm_attribute(node, "zs");
    size_t count = xs->n_strings + (zs ? zs->n_strings : 0), place;
    if (count != node->proto->n_input)
        return cm_fail(CM_ERROR_FORMAT, "it needs an input for each of 'xs' and 'zs'");
    cm_tensor **watched = cm_temporary(count + 1, sizeof(cm_tensor *));
    if (!watched) return cm_failure();
    for (size_t i = 0; i < count; i++) {
        bool varies = i < xs->n_strings;
        cm_tensor *value = varies ? watched[i] = cm_watch(x[i]) : x[i];
        CM_REQUIRE(
            cm_status_of(value) ||
            find_value(node, varies ? xs->strings[i] : zs->strings[i - xs->n_strings], &place));
        cm_replace(&frame->values[place], value);
    }
    CM_REQUIRE(find_value(node, cm_attribute(node, "y")->s, &place) || run_up_to(frame, place));
    return cm_gradients(frame->values[place] ? frame->values[place] : cm_scalar(0), watched);
}

static cm_tensor *gradient(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_frame frame = {node->program, .can_stage = node->frame->can_stage};
    frame.values = cm_temporary(node->program->model->values.list.count, sizeof(cm_tensor *));
    if (!frame.values) return cm_failure();
    bool history = cm_set_grad_enabled(true);
    cm_tensor *result = differentiate(node, x, &frame);
    cm_set_grad_enabled(history);
    cm_frame_end(&frame);
    return result;
}

#define TRAINING "ai.onnx.preview.training."

const cm_operator cm_training_operators[] = {
    {TRAINING "Adagrad", 1, 1, "SST*", "norm_coefficient:f decay_factor:f epsilon:f", optimize,
     ADAGRAD},
    {TRAINING "Adam", 1, 1, "SST*",
     "norm_coefficient:f norm_coefficient_post:f alpha:f beta:f epsilon:f", optimize, ADAM},
    {TRAINING "Momentum", 1, 1, "SST*", "norm_coefficient:f! alpha:f! beta:f! mode:s!", optimize,
     MOMENTUM},
    {TRAINING "Gradient", 1, 1, "T*", "xs:S! zs:S y:s!", gradient},
    {0},
};
