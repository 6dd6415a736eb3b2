/* Exports that prove themselves, the test layout, and training steps. */
#include "onnx/cases.h"

#include "base/folder.h"
#include "base/text.h"

#define VECTOR CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n")))
#define ROWS CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 6)))

static cm_verification proof;

TEST(a_network_proves_itself_and_is_left_as_it_was) {
    cm_module *net = small_cnn();
    cm_seed(5);
    cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 12, 12))),
              .verify = &proof, .external_data = true);
    assert_ok();
    ck_assert(proof.examples == 3 && proof.compared == 1 && !proof.not_compared);
    ck_assert(proof.largest_error < 1e-5 && cm_is_training(net));
    cm_tensor *drawn = cm_rand(CM_SHAPE(3));
    cm_seed(5);
    assert_equal(drawn, cm_rand(CM_SHAPE(3)));
}

TEST_EACH(small_storage_proves_itself, 2) {
    cm_module *net = cm_nn_sequential(cm_nn_linear(6, 70), cm_nn_relu(), cm_nn_linear(70, 3));
    cm_convert_weights(net, _i ? CM_Q8 : CM_F16);
    cm_export(net, "net.onnx", ROWS, .verify = &proof);
    assert_ok();
    ck_assert(proof.compared == 1 && proof.largest_error < 1e-5);
}

TEST(no_case_raises_a_false_alarm) {
    for (int i = 0; i < export_case_count(); i++) {
        const op_case *which = export_case(i);
        cm_scope scope = cm_scope_begin();
        cm_tensor *examples[CASE_SIZINGS + 1] = {NULL};
        for (int sizing = 0; sizing < CASE_SIZINGS; sizing++)
            examples[sizing] = cm_tuple_list(case_inputs(which, sizing));
        for (int backward = 0; backward <= case_has_gradient(which); backward++)
            cm_export_function(backward ? case_backward : case_forward, (void *)which, NULL,
                               case_ports(which), .to_memory = &(cm_exported_bytes){0},
                               .verify = &proof, .examples = examples);
        ck_assert_msg(!cm_scope_end(scope), "%s: %s", which->name, cm_last_error());
    }
}

/* A plain integer is not what a trace's sizes are, so this takes one branch when traced. */
static cm_tensor *branching(cm_module *self, cm_tensor *const x[]) {
    (void)self;
    cm_tensor *y = cm_exp(x[0]);
    return cm_dim_of(y, 0).size > 4 ? cm_cos(y) : cm_sin(y);
}

TEST(a_mismatch_names_the_first_node_and_leaves_the_earlier_file) {
    cm_module *net = cm_nn_sequential(
        cm_nn_linear(6, 4), cm_module_new("Branch", branching, NULL, 0), cm_nn_linear(4, 2));
    cm_export(small_mlp(), "net.onnx", ROWS, .doc = "earlier");
    assert_fails(cm_export(net, "net.onnx", ROWS, .verify = &proof), CM_ERROR_TRACE,
                 "differs from the eager model for x [5, 6], first at the node '1/Sin' (Sin): the "
                 "output 'output' has ");
    ck_assert_str_eq(cm_model_describe(cm_model_open("net.onnx"))->doc, "earlier");
    ck_assert(!cm_list_folder(".")[1]);
    cm_export(net, "net.onnx", ROWS, .verify = &proof,
              .sizes = CM_AXIS_SIZES({"batch", {0, 1, 4}}));
}

static cm_tensor *drifting(void *calls, cm_tensor *const x[]) {
    double scale = 2 + 2e-3 * (*(int *)calls)++;
    return cm_neg(cm_mul(cm_exp(x[0]), cm_scalar(scale)));
}

TEST(the_tolerance_decides) {
    assert_fails(cm_export_function(drifting, &(int){0}, "f.onnx", VECTOR, .verify = &proof),
                 CM_ERROR_TRACE, "the node 'Mul'");
    cm_export_function(drifting, &(int){0}, "f.onnx", VECTOR, .verify = &proof, .tolerance = 1e-2);
    ck_assert_double_eq_tol(proof.largest_error, 1.5e-3, 1e-5);
}

static cm_tensor *cut_when_eager(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_dim_of(x[0], 0).expression ? cm_neg(x[0]) : cm_slice(cm_neg(x[0]), 0, 0, 1);
}

TEST(a_wrong_shape_is_a_mismatch) {
    assert_fails(cm_export_function(cut_when_eager, NULL, "f.onnx", VECTOR, .verify = &proof),
                 CM_ERROR_TRACE, "(Neg): the output 'output' is F32 [2], not F32 [1]");
}

static cm_tensor *noisy(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_tuple(cm_exp(x[0]), cm_add(x[0], cm_rand_like(x[0])));
}

TEST(random_outputs_are_reported_as_not_compared) {
    cm_export_function(noisy, NULL, "f.onnx", VECTOR, .outputs = CM_NAMES("mean", "sample"),
                       .verify = &proof);
    ck_assert_str_eq(
        proof.summary,
        "1 of 2 outputs compared on 3 examples, largest error 0; random, so not compared: sample");
    ck_assert(proof.compared == 1 && proof.not_compared == 1);
    assert_fails(cm_export_function(noisy, NULL, "f", VECTOR, .test_layout = true),
                 CM_ERROR_ARGUMENT, "'output_1' is random");
}

static cm_tensor *pooling(void *window, cm_tensor *const x[]) {
    int size = *(int *)window;
    return cm_reshape(cm_max_pool(x[0], size), CM_SHAPE(cm_dim_of(x[0], 0), size > 8 ? 100 : -1));
}

static cm_tensor *looking_up(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_index_select(FLOATS(5, 6, 7), 0, cm_sub(x[0], cm_scalar(10)));
}

TEST(made_up_inputs_grow_to_suit_the_model_or_are_given) {
    const cm_port *images =
        CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1, "height", "width")));
    cm_export_function(pooling, &(int){8}, "f.onnx", images, .verify = &proof);
    assert_ok();
    assert_fails(cm_export_function(pooling, &(int){9}, "f.onnx", images, .verify = &proof),
                 CM_ERROR_SHAPE, "`sizes` or `examples` can give others");
    cm_export_function(pooling, &(int){9}, "f.onnx", images, .verify = &proof,
                       .sizes = CM_AXIS_SIZES({"height", {90, 45, 9}}, {"width", {90, 180, 900}}));
    assert_fails(cm_export_function(pooling, &(int){8}, "f.onnx", images, .verify = &proof,
                                    .sizes = CM_AXIS_SIZES({"depth", {1, 2, 3}})),
                 CM_ERROR_ARGUMENT, "'depth', which is no input's");

    const cm_port *tokens = CM_INPUTS(CM_INPUT("tokens", CM_I64, CM_SHAPE("n")));
    assert_fails(cm_export_function(looking_up, NULL, "f.onnx", tokens, .verify = &proof),
                 CM_ERROR_RANGE, "made-up inputs");
    assert_fails(cm_export_function(looking_up, NULL, "f.onnx", tokens, .verify = &proof,
                                    .examples = CM_TENSORS(FLOATS(1))),
                 CM_ERROR_SHAPE, "'tokens' must be I64 [n], not F32 [1]");
    cm_export_function(looking_up, NULL, "f", tokens, .verify = &proof, .test_layout = true,
                       .examples = CM_TENSORS(INTEGERS(10), INTEGERS(12, 11)));
    ck_assert_int_eq(proof.examples, 2);
    assert_equal(cm_read_tensor_proto("f/test_data_set_1/output_0.pb"), FLOATS(7, 6));
}

static cm_tensor *both(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_tuple(cm_exp(x[0]), cm_neg(x[0]));
}

TEST(a_test_layout_holds_three_sizes_and_nothing_of_an_earlier_one) {
    cm_tensor *x = FLOATS(1);
    cm_export_function(both, NULL, "a/b", VECTOR, .test_layout = true,
                       .examples = CM_TENSORS(x, x, x, x));
    ck_assert(cm_exists("a/b/test_data_set_3/output_1.pb"));
    cm_module *net = small_mlp();
    cm_export(net, "a/b", ROWS, .test_layout = true);
    ck_assert(!cm_exists("a/b/test_data_set_3") && !cm_exists("a/b/test_data_set_0/output_1.pb"));
    cm_set_training(net, false);
    for (int set = 0; set < 3; set++) {
        x = cm_read_tensor_proto(cm_format("a/b/test_data_set_%d/input_0.pb", set));
        ck_assert_int_eq(cm_size(x, 0), ((int[]){2, 5, 1})[set]);
        assert_equal(cm_read_tensor_proto(cm_format("a/b/test_data_set_%d/output_0.pb", set)),
                     cm_forward(net, x));
    }
}

/* ---- Training steps ---- */

struct trainer {
    cm_module *net;
    cm_optimizer *optimizer;
    bool clears;
};

static cm_tensor *step(void *context, cm_tensor *const x[]) {
    const struct trainer *trainer = context;
    cm_tensor *y = cm_forward(trainer->net, x[0]), *loss = cm_mean(cm_mul(y, y));
    cm_backward(loss);
    cm_optimizer_step(trainer->optimizer);
    if (trainer->clears) cm_zero_grad(trainer->optimizer);
    return loss;
}

static cm_text names_of(const cm_port *port) {
    cm_text text = {0};
    for (; port->name; port++) cm_append(&text, "%s ", port->name);
    return text;
}

TEST(a_training_step_takes_and_gives_what_it_assigns) {
    cm_module *net = cm_nn_linear(6, 2);
    cm_set_trainable(cm_member(net, "bias"), false);
    struct trainer trainer = {net, cm_sgd(net, 0.1, .momentum = 0.9), true};
    cm_tensor *before = cm_detach(cm_member(net, "weight"));
    cm_export_function(step, &trainer, "step.onnx", ROWS, .outputs = CM_NAMES("loss"),
                       .training = true, .module = net,
                       .variables = cm_optimizer_variables(trainer.optimizer), .verify = &proof);
    assert_equal(cm_member(net, "weight"), before);
    const cm_model_info *info = cm_model_describe(cm_model_open("step.onnx"));
    cm_text inputs = names_of(info->inputs), outputs = names_of(info->outputs);
    ck_assert_str_eq(inputs.chars, "x weight optimizer.steps weight.momentum_buffer ");
    ck_assert_str_eq(outputs.chars,
                     "loss weight.next optimizer.steps.next weight.momentum_buffer.next ");
    ck_assert_int_eq(proof.compared, 4);

    trainer.clears = false;
    assert_fails(cm_export_function(step, &trainer, "step.onnx", ROWS, .training = true),
                 CM_ERROR_TRACE, "its next run would differ");
}
