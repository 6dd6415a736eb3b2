/* What exporters write in pieces comes down to a few kernels on the CPU, and to no copies. */
#include "cpu/chain.h"
#include "runtime/schedule.h"
#include "support/test.h"

#include <math.h>

#define CALLBACK(name) \
    static cm_tensor *name(void *context CK_ATTRIBUTE_UNUSED, cm_tensor *const x[])

static const cm_schedule *schedule_of(cm_callback *callback, void *context,
                                      cm_tensor *const inputs[]) {
    cm_type types[CM_FEW_INPUTS];
    int count = cm_list_length(inputs);
    for (int i = 0; i < count; i++) types[i] = inputs[i]->type;
    cm_graph *graph = cm_trace_function(callback, context, types, count, CM_TRACE_STATEFUL);
    const cm_schedule *schedule =
        cm_schedule_new(cm_plan_new(graph, &(cm_target){cm_cpu()}), NULL, 0);
    assert_ok();
    return schedule;
}

/* The tasks of a run, with the number of instructions after each chain: "chain:1 attention ". */
static cm_text tasks_of(const cm_schedule *schedule) {
    cm_text text = {0};
    for (size_t i = 0; i < schedule->tasks.count; i++) {
        const cm_task *task = &schedule->tasks.items[i];
        cm_append(&text, "%s", task->op->name);
        if (task->op->family == CM_FAMILY_CHAIN) {
            cm_chain_program program;
            cm_chain_compile(&program, &((const cm_chain_attributes *)task->attributes)->formula,
                             0);
            cm_append(&text, ":%d", program.count);
        }
        cm_append(&text, " ");
    }
    return text;
}

static void check(cm_callback *callback, void *context, cm_tensor *const inputs[],
                  const char *tasks, double tolerance) {
    cm_text found = tasks_of(schedule_of(callback, context, inputs));
    ck_assert_str_eq(found.chars, tasks);
    assert_close_in(tasks, cm_call(cm_compile(callback, context), inputs),
                    callback(context, inputs), tolerance);
}

static cm_tensor *times(cm_tensor *x, double factor) {
    return cm_mul(x, cm_scalar(factor));
}

static cm_tensor *one_plus(cm_tensor *x) {
    return cm_add(cm_scalar(1), x);
}

/* ---- GELU ---- */

/* The last two are near misses. */
CALLBACK(gelu_in_pieces) {
    int form = *(int *)context;
    cm_tensor *v = x[0], *half = times(v, 0.5);
    cm_tensor *erf = one_plus(cm_erf(cm_div(v, cm_scalar(form == 5 ? 1.41 : sqrt(2)))));
    cm_tensor *cube = form == 2 ? cm_mul(v, cm_mul(v, v)) : cm_pow(v, cm_scalar(form == 6 ? 2 : 3));
    cm_tensor *bent = form == 4
                          ? cm_mul(times(v, 0.7978845608), one_plus(cm_mul(times(v, 0.044715), v)))
                          : times(cm_add(v, times(cube, 0.044715)), 0.7978845608);
    cm_tensor *step = form < 2 || form == 5 ? erf : one_plus(cm_tanh(bent));
    return form % 2 ? cm_mul(half, step) : times(cm_mul(v, step), 0.5);
}

CALLBACK(activation_gradient) {
    cm_tensor *input = cm_watch(x[0]);
    return cm_gradient(cm_mul(*(bool *)context ? cm_gelu(input) : cm_gelu_tanh(input), x[1]),
                       input);
}

TEST(a_gelu_or_its_gradient_is_one_loop) {
    cm_tensor *const *x = CM_TENSORS(times(cm_randn(CM_SHAPE(301)), 3), cm_randn(CM_SHAPE(301)));
    for (int form = 0; form < 7; form++)
        check(gelu_in_pieces, &form, x,
              form < 5    ? "chain:1 "
              : form == 5 ? "chain:5 "
                          : "chain:7 ",
              1e-6);
    for (int exact = 0; exact < 2; exact++)
        check(activation_gradient, &(bool){exact}, x, "chain:2 ", 0);
}

/* ---- Attention ---- */

enum { BATCH = 2, LENGTH = 7, HEADS = 4, WIDTH = 6 };

/* Of (batch, length, 3, heads, width) and a BOOL mask. */
CALLBACK(attention_in_pieces) {
    int form = *(int *)context;
    cm_tensor *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = cm_transpose(cm_select(x[0], 2, i), 1, 2);
        if (!i || form != 1) continue;
        cm_tensor *shared = cm_unsqueeze(cm_slice(parts[i], 1, 0, HEADS / 2), 2);
        parts[i] = cm_reshape(cm_expand(shared, CM_SHAPE(BATCH, HEADS / 2, 2, LENGTH, WIDTH)),
                              cm_shape_of(parts[0]));
    }
    cm_tensor *key = cm_transpose(cm_reshape(parts[1], CM_SHAPE(-1, LENGTH, WIDTH)), 1, 2);
    key = cm_reshape(key, CM_SHAPE(BATCH, HEADS, WIDTH, LENGTH));
    cm_tensor *scores = cm_matmul(times(parts[0], 0.5), times(key, 0.5));
    scores = form == 2 ? cm_add(cm_sin(cm_reshape(cm_arange(LENGTH), CM_SHAPE(1, LENGTH))), scores)
                       : cm_where(x[1], scores, cm_scalar(-INFINITY));
    return cm_flatten(cm_transpose(cm_matmul(cm_softmax(scores, -1), parts[2]), 1, 2), 2);
}

static cm_tensor *const *attention_inputs(cm_tensor *inputs[3]) {
    inputs[0] = cm_randn(CM_SHAPE(BATCH, LENGTH, 3, HEADS, WIDTH));
    inputs[1] = cm_less_equal(cm_arange(LENGTH), cm_unsqueeze(cm_arange(LENGTH), 1));
    inputs[2] = NULL;
    return inputs;
}

TEST(attention_copies_nothing) {
    for (int form = 0; form < 3; form++)
        check(attention_in_pieces, &form, attention_inputs((cm_tensor *[3]){0}), "attention ",
              1e-5);
}

/* The scores are a sum of a column and a row, as in a graph attention network. */
CALLBACK(additive_attention) {
    cm_tensor *column = cm_matmul(x[0], cm_slice(cm_eye(WIDTH, WIDTH), 1, 0, 1));
    cm_tensor *scores = cm_add(column, cm_transpose(cm_sin(column), 1, 2));
    return cm_matmul(cm_softmax(scores, -1), x[0]);
}

TEST(a_mask_can_broadcast_one_key_to_a_dynamic_length) {
    const cm_port *ports = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(BATCH, "length", WIDTH)));
    cm_tensor *const *x = CM_TENSORS(cm_randn(CM_SHAPE(BATCH, LENGTH, WIDTH)));
    assert_close(cm_call(cm_compile(additive_attention, NULL, .inputs = ports), x),
                 additive_attention(NULL, x), 1e-5);
}

/* A constant mask with 3 keys of past, or with 2, which leaves the last key unseen. */
CALLBACK(attention_and_gradient) {
    cm_tensor *query = cm_watch(x[0]), *y = cm_attention(query, x[1], x[1], .mask = context);
    return cm_tuple(y, cm_gradient(cm_sin(y), query));
}

TEST(a_constant_triangle_is_the_causal_rule) {
    cm_tensor *const *x = CM_TENSORS(cm_randn(CM_SHAPE(1, 2, LENGTH, WIDTH)),
                                     cm_randn(CM_SHAPE(1, 2, LENGTH + 3, WIDTH)));
    for (int round = 0; round < 4; round++) {
        cm_tensor *last = cm_unsqueeze(cm_add(cm_arange(LENGTH), cm_scalar(round < 2 ? 3 : 2)), 1);
        cm_tensor *mask = cm_less_equal(cm_arange(LENGTH + 3), last);
        if (round % 2) mask = cm_log(cm_cast(mask, CM_F32));
        assert_close(cm_call(cm_compile(attention_and_gradient, mask), x),
                     attention_and_gradient(mask, x), 1e-6);
        const cm_schedule *schedule = schedule_of(attention_and_gradient, mask, x);
        ck_assert_int_eq(schedule->tasks.items->input_count, round < 2 ? 3 : 4);
    }
}

/* ---- Images with their channels last ---- */

/* A shuffle, a group norm, the same as PyTorch writes it, and an instance norm. */
CALLBACK(between_convolutions) {
    int form = *(int *)context;
    cm_tensor *y = cm_conv(x[0], x[1], NULL), *weight = cm_slice(x[2], 0, 0, form == 2 ? 3 : 12);
    cm_shape shape = cm_shape_of(y);
    if (form == 0) y = cm_transpose(cm_reshape(y, CM_SHAPE(BATCH, 3, 4, 5, 7)), 1, 2);
    if (form == 2) y = cm_reshape(y, CM_SHAPE(BATCH, 3, -1));
    if (form) y = cm_group_norm(y, form == 3 ? 12 : 3, weight, cm_neg(weight));
    return cm_mean(cm_conv(cm_silu(cm_reshape(y, shape)), x[1], NULL), .axes = CM_AXES(2, 3));
}

TEST_EACH(groups_of_channels_keep_the_layout, 4) {
    cm_tensor *const *x = CM_TENSORS(cm_randn(CM_SHAPE(BATCH, 12, 5, 7)),
                                     cm_randn(CM_SHAPE(12, 12, 1, 1)), cm_randn(CM_SHAPE(12)));
    assert_close(cm_call(cm_compile(between_convolutions, &_i), x), between_convolutions(&_i, x),
                 1e-5);
    const cm_schedule *schedule = schedule_of(between_convolutions, &_i, x);
    int copies = 0;
    for (const cm_task *task = schedule->tasks.items;
         task < schedule->tasks.items + schedule->tasks.count; task++)
        copies += task->op == &cm_op_cast &&
                  cm_layout_count(&task->outputs->layout) == cm_element_count(x[0]);
    ck_assert_int_eq(copies, 1); /* of the input */
}

/* ---- Training a file ---- */

/* With a context, the softmax is an output too. */
CALLBACK(block_in_pieces) {
    cm_tensor *centred = cm_sub(x[0], cm_mean(x[0], .axes = CM_AXES(-1), .keep_dims = true));
    cm_tensor *variance =
        cm_mean(cm_pow(centred, cm_scalar(2)), .axes = CM_AXES(-1), .keep_dims = true);
    cm_tensor *y =
        cm_add(cm_mul(cm_div(centred, cm_sqrt(cm_add(variance, cm_scalar(1e-5)))), x[1]), x[1]);
    cm_tensor *weights = cm_softmax(times(cm_matmul(y, cm_transpose(y, 1, 2)), 0.25), -1);
    y = gelu_in_pieces(&(int){0}, CM_TENSORS(cm_matmul(weights, y)));
    return context ? cm_tuple(y, weights) : y;
}

CALLBACK(gradient_of_file) {
    cm_tensor *input = cm_watch(x[0]), *y = cm_forward(context, input, x[1]);
    return cm_gradient(cm_at(y, 0), cm_is_tuple(y) ? cm_at(y, 1) : input);
}

TEST(pieces_of_a_file_are_joined_before_they_are_differentiated) {
    cm_tensor *const *x =
        CM_TENSORS(cm_randn(CM_SHAPE(BATCH, LENGTH, WIDTH)), cm_randn(CM_SHAPE(WIDTH)));
    const cm_port *ports = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", LENGTH, WIDTH)),
                                     CM_INPUT("w", CM_F32, CM_SHAPE(WIDTH)));
    cm_export_function(block_in_pieces, NULL, "block.onnx", ports);
    check(gradient_of_file, cm_import("block.onnx"), x,
          "layer_norm attention chain:1 attention_gradient chain:2 layer_norm_gradient ", 1e-5);

    cm_export_function(block_in_pieces, &ports, "both.onnx", ports);
    cm_module *both = cm_import("both.onnx");
    assert_close(cm_call(cm_compile(gradient_of_file, both), x), gradient_of_file(both, x), 1e-5);
}
