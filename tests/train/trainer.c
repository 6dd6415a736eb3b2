#include "train/runs.h"

#include <math.h>
#include <string.h>

static void assert_names(const char *const names[], const char *const expected[]) {
    for (; *expected; names++, expected++) ck_assert_pstr_eq(*names, *expected);
    ck_assert_pstr_eq(*names, NULL);
}

static cm_module *twin_of(cm_module *net, cm_module *blank) {
    cm_set_state(blank, cm_variables(net));
    return blank;
}

static cm_tensor *const *rows_between(cm_tensor *const rows[], int64_t start, int64_t stop) {
    static cm_tensor *part[3];
    for (int i = 0; i < 2; i++) part[i] = cm_slice(rows[i], 0, start, stop);
    return part;
}

/* ---- Steps ---- */

enum { COMPILED, EAGER, ON_VULKAN, WAYS };

/* NULL if there is no such device. */
static cm_module *placed(cm_module *net, int way) {
    if (way != ON_VULKAN) return net;
    return cm_device_exists("vulkan") ? cm_module_to(net, cm_device_open("vulkan")) : NULL;
}

static cm_optimizer *make_sgd(cm_module *net) {
    return cm_sgd(net, 0.1, .momentum = 0.9, .groups = CM_GROUPS({"*.bias", .rate_factor = 2}));
}

TEST_EACH(steps_equal_a_loop_written_by_hand, WAYS) {
    cm_module *expected = plain_network(), *net = placed(twin_of(expected, plain_network()), _i);
    if (!net) return;
    cm_optimizer *sgd = make_sgd(expected);
    cm_trainer *trainer = cm_trainer_new(net, make_sgd(net), .loss = {"cross_entropy"},
                                         .metrics = CM_METRICS({"accuracy"}), .eager = _i == EAGER);
    for (int64_t rows = 6; rows > 0; rows -= 5) {
        cm_tensor *const *batch = make_rows(rows), *logits = cm_forward(expected, batch[0]);
        cm_tensor *loss = cm_cross_entropy(logits, batch[1]);
        cm_tensor *share = cm_mean(cm_cast(cm_equal(cm_argmax(logits, 1), batch[1]), CM_F32));
        cm_minimize(sgd, loss);
        assert_close(cm_train_on_batch(trainer, batch), cm_tuple(loss, share), 1e-5);
    }
    assert_close(values_of(cm_variables(net)), values_of(cm_variables(expected)), 1e-5);
}

TEST_EACH(unequal_parts_accumulate_to_the_whole_batch, WAYS) {
    cm_module *whole = plain_network(), *net = placed(twin_of(whole, plain_network()), _i);
    if (!net) return;
    cm_optimizer *sgd = make_sgd(net), *reference = make_sgd(whole);
    cm_trainer *trainer = cm_trainer_new(net, sgd, .loss = {"cross_entropy"}, .eager = _i == EAGER);
    for (int step = 0; step < 3; step++) {
        cm_tensor *const *rows = make_rows(9);
        cm_tensor *loss = cm_cross_entropy(cm_forward(whole, rows[0]), rows[1]);
        cm_accumulate_gradients(trainer, rows_between(rows, 0, 7));
        cm_accumulate_gradients(trainer, rows_between(rows, 7, 9));
        assert_close(cm_grad(cm_member(net, "0.weight")),
                     cm_gradient(loss, cm_member(whole, "0.weight")), 1e-5);
        cm_apply_gradients(trainer);
        cm_minimize(reference, loss);
        if (step)
            cm_reset_gradients(trainer);
        else
            cm_zero_grad(sgd);
    }
    assert_close(values_of(cm_variables(net)), values_of(cm_variables(whole)), 1e-5);
    assert_fails(cm_apply_gradients(trainer), CM_ERROR_ARGUMENT,
                 "no cm_accumulate_gradients since");
}

/* Rows of 3, 1, 0 and 0 labels, and then a step with none at all. */
TEST_EACH(padded_parts_count_for_their_labels, WAYS) {
    cm_module *whole = plain_network(), *net = placed(twin_of(whole, plain_network()), _i);
    if (!net) return;
    cm_tensor *labels =
        cm_concat(CM_TENSORS(INTEGERS(2, 0, 1, 1), cm_full(CM_I64, CM_SHAPE(8), -100)), 0);
    cm_tensor *const *rows =
        CM_TENSORS(cm_randn(CM_SHAPE(4, 3, FEATURES)), cm_reshape(labels, CM_SHAPE(4, 3)));
    cm_tensor *loss =
        cm_cross_entropy(cm_forward(whole, rows[0]), rows[1], .ignore_index = CM_SOME(-100));
    cm_trainer *trainer =
        cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"cross_entropy"}, .eager = _i == EAGER);
    ck_assert_double_eq_tol(cm_score_of(cm_validate(trainer, cm_loader_new(rows, 1)), "loss"),
                            cm_item(loss), 1e-5);
    for (int64_t i = 3; i < 7; i++)
        cm_accumulate_gradients(trainer, rows_between(rows, i % 4, i % 4 + 1));
    assert_close(cm_grad(cm_member(net, "0.weight")),
                 cm_gradient(loss, cm_member(whole, "0.weight")), 1e-5);

    ck_assert_double_eq(cm_item(cm_at(cm_train_on_batch(trainer, rows_between(rows, 2, 4)), 0)), 0);
    assert_equal(values_of(cm_variables(net)), values_of(cm_variables(whole)));
}

TEST(loss_scaling_recovers_from_an_overflow_while_accumulating) {
    cm_module *net = plain_network();
    cm_optimizer *sgd = cm_sgd(net, 0.5, .loss_scaling = true, .initial_scale = 0x1p22);
    cm_trainer *trainer = cm_trainer_new(net, sgd, .loss = {"cross_entropy"}, .autocast = CM_F16);
    cm_loader *loader = cm_loader_new(make_rows(32), 8);
    double before = cm_score_of(cm_validate(trainer, loader), "loss");
    cm_fit(trainer, loader, .epochs = 12, .accumulate = 2);
    ck_assert_double_lt(cm_loss_scale(sgd), 0x1p22);
    ck_assert_double_lt(cm_score_of(cm_validate(trainer, loader), "loss"), 0.7 * before);
}

static int traces;

/* By its setting, it needs nothing, the batch's size, or its data. */
static cm_tensor *demanding(cm_module *self, cm_tensor *const x[]) {
    int demand = *(const int *)cm_module_data(self);
    traces++;
    if (demand == 1) cm_size(x[0], 0);
    if (demand == 2) cm_item(cm_sum(x[0]));
    return cm_forward(cm_child(self, "body"), x[0]);
}

TEST_EACH(a_step_is_traced_as_seldom_as_the_model_allows, 3) {
    cm_module *net = cm_module_new("Demanding", demanding, &_i, sizeof _i);
    cm_add_child(net, "body", plain_network());
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"cross_entropy"});
    traces = 0;
    cm_fit(trainer, cm_loader_new(make_rows(10), 4), .epochs = 2);
    ck_assert_int_eq(traces, ((int[]){1, 1 + 2, 2 + 6})[_i]);
}

TEST(stated_axes_are_dynamic_for_the_labels_too) {
    cm_module *net = cm_module_new("Demanding", demanding, &(int){0}, sizeof(int));
    cm_add_child(net, "body", plain_network());
    cm_trainer *trainer =
        cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"cross_entropy"},
                       .inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", "time", FEATURES))));
    traces = 0;
    for (int64_t time = 2; time < 5; time++)
        cm_train_on_batch(trainer, CM_TENSORS(cm_randn(CM_SHAPE(2, time, FEATURES)),
                                              cm_randint(0, CLASSES, CM_SHAPE(2, time))));
    ck_assert_int_eq(traces, 1);
}

TEST(evaluating_changes_nothing_and_keeps_each_mode) {
    cm_module *net = noisy_network(), *norm = cm_child(net, "1");
    cm_set_training(norm, false);
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"cross_entropy"});
    cm_tensor *const *batch = make_rows(5), *before = values_of(cm_variables(net));
    cm_tensor *results = cm_eval_on_batch(trainer, batch);
    assert_equal(values_of(cm_variables(net)), before);
    ck_assert(cm_is_training(net) && cm_is_training(cm_child(net, "3")) && !cm_is_training(norm));

    cm_module *twin = twin_of(net, noisy_network());
    cm_set_training(twin, false);
    cm_tensor *logits = cm_forward(twin, batch[0]);
    assert_close(results, cm_tuple(cm_cross_entropy(logits, batch[1]), logits), 1e-6);

    cm_train_on_batch(trainer, batch);
    assert_equal(cm_member(norm, "running_mean"), cm_zeros(CM_SHAPE(8)));
}

static cm_tensor *largest(void *factor, cm_tensor *outputs, cm_tensor *const batch[]) {
    (void)batch;
    return cm_mul(cm_max(outputs), cm_scalar(*(double *)factor));
}

TEST(a_separate_file_evaluates_with_the_trained_parameters) {
    cm_module *net = plain_network();
    cm_export(plain_network(), "eval.onnx",
              CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", FEATURES))),
              .outputs = CM_NAMES("logits"));
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0.5), .loss = {"cross_entropy"},
                                         .metrics = CM_METRICS({"peak", largest, &(double){2}}),
                                         .eval_module = cm_import("eval.onnx"));
    assert_names(cm_trainer_inputs(trainer, CM_TRAINING_GRAPH), CM_NAMES("input", "labels"));
    assert_names(cm_trainer_outputs(trainer, CM_TRAINING_GRAPH), CM_NAMES("loss", "peak"));
    assert_names(cm_trainer_inputs(trainer, CM_EVALUATION_GRAPH), CM_NAMES("x", "labels"));
    assert_names(cm_trainer_outputs(trainer, CM_EVALUATION_GRAPH),
                 CM_NAMES("loss", "peak", "logits"));
    cm_tensor *const *batch = make_rows(5);
    for (int step = 0; step < 2; step++) {
        cm_train_on_batch(trainer, batch);
        cm_tensor *logits = cm_forward(net, batch[0]);
        assert_close(cm_eval_on_batch(trainer, batch),
                     cm_tuple(cm_cross_entropy(logits, batch[1]),
                              cm_mul(cm_max(logits), cm_scalar(2)), logits),
                     1e-5);
    }
    assert_fails(cm_trainer_new(net, NULL, .loss = {"mse"}, .eval_module = cm_nn_linear(2, 2)),
                 CM_ERROR_ARGUMENT, "shares no parameter");
    assert_fails(cm_trainer_new(net, NULL, .loss = {"mse"},
                                .eval_module = cm_nn_sequential(cm_nn_linear(2, 2))),
                 CM_ERROR_SHAPE, "'0.weight' is F32 [8, 4] in one model");
}

/* ---- Built-in losses and accuracy ---- */

static void check_scores(const char *loss, cm_tensor *output, cm_tensor *labels, double expected,
                         double accuracy) {
    cm_trainer *trainer =
        cm_trainer_new(cm_nn_identity(), NULL, .loss = {loss}, .metrics = CM_METRICS({"accuracy"}));
    assert_close_in(loss, cm_eval_on_batch(trainer, CM_TENSORS(output, labels)),
                    cm_tuple(cm_scalar(expected), cm_scalar(accuracy), output), 1e-6);
}

TEST(built_in_losses_take_labels_as_files_have_them) {
    cm_tensor *shares = cm_reshape(FLOATS(0.25f, 0.75f, 0.6f, 0.4f), CM_SHAPE(2, 2));
    double both = -(log(0.75) + log(0.4)) / 2;
    check_scores("log_loss", shares, INTEGERS(1, 1), both, 0.5);
    check_scores("cross_entropy", cm_log(shares), cm_cast(INTEGERS(1, 1), CM_U8), both, 0.5);
    check_scores("cross_entropy", cm_log(shares), cm_unsqueeze(INTEGERS(1, 1), 1), both, 0.5);
    check_scores("cross_entropy", cm_log(shares), cm_one_hot(INTEGERS(1, 1), 2), both, 0.5);
    check_scores("cross_entropy", cm_log(shares), INTEGERS(1, -100), -log(0.75), 1);

    cm_tensor *yes = cm_slice(shares, 1, 1, 2),
              *logits = cm_log(cm_div(yes, cm_slice(shares, 1, 0, 1)));
    check_scores("binary_log_loss", yes, INTEGERS(1, 1), both, 0.5);
    check_scores("binary_cross_entropy", logits, FLOATS(1, 1), both, 0.5);
    check_scores("mse", yes, INTEGERS(1, 0), (0.0625 + 0.16) / 2, 1);
    check_scores("l1", yes, INTEGERS(1, 0), (0.25 + 0.4) / 2, 1);
    check_scores("huber", yes, INTEGERS(3, 0), (1.75 + 0.08) / 2, 1);
}

static cm_tensor *unreduced(void *context, cm_tensor *outputs, cm_tensor *const batch[]) {
    (void)context;
    return cm_sub(outputs, batch[0]);
}

TEST(mistakes_are_named) {
    cm_module *net = plain_network();
    cm_optimizer *sgd = cm_sgd(net, 0.1);
    cm_tensor *const *batch = make_rows(2);
    assert_fails(cm_trainer_new(net, sgd), CM_ERROR_ARGUMENT, "needs a loss");
    assert_fails(cm_trainer_new(net, sgd, .loss = {"accuracy"}), CM_ERROR_ARGUMENT,
                 "no loss 'accuracy'; the built-in ones are cross_entropy,");
    assert_fails(cm_trainer_new(net, sgd, .loss = {"mse"}, .metrics = CM_METRICS({"l1"}, {"l1"})),
                 CM_ERROR_ARGUMENT, "two metrics are named 'l1'");
    assert_fails(cm_accumulate_gradients(cm_trainer_new(net, NULL, .loss = {"mse"}), batch),
                 CM_ERROR_ARGUMENT, "no optimizer");
    assert_fails(
        cm_train_on_batch(
            cm_trainer_new(net, cm_sgd(plain_network(), 1), .loss = {"cross_entropy"}), batch),
        CM_ERROR_ARGUMENT, "none of the optimizer's parameters");
    assert_fails(
        cm_eval_on_batch(cm_trainer_new(cm_nn_identity(), NULL, .loss = {.compute = unreduced}),
                         CM_TENSORS(batch[0])),
        CM_ERROR_SHAPE, "the loss: it must be one number, and is F32 [batch, 4]");

    cm_trainer *trainer = cm_trainer_new(net, sgd, .loss = {"cross_entropy"});
    assert_fails(cm_train_on_batch(trainer, CM_TENSORS(batch[0])), CM_ERROR_ARGUMENT,
                 "1 input and then the labels, and this one has 1 tensor");
    assert_fails(cm_train_on_batch(trainer, rows_between(batch, 0, 0)), CM_ERROR_SHAPE, "no rows");
    assert_fails(cm_train_on_batch(trainer, CM_TENSORS(batch[0], INTEGERS(0, 7))), CM_ERROR_RANGE,
                 "7");
    assert_fails(cm_trainer_export(trainer, "net.onnx"), CM_ERROR_ARGUMENT, ".inputs");
}

/* ---- NaN ---- */

/* The labels go under a logarithm, and under a root whose slope at zero is infinite. */
static cm_tensor *fragile(void *context, cm_tensor *outputs, cm_tensor *const batch[]) {
    (void)context;
    cm_tensor *size = cm_mul(cm_mean(cm_square(outputs)), cm_mean(batch[1]));
    return cm_add(cm_log(cm_add(size, cm_mul(cm_min(batch[1]), cm_scalar(9)))),
                  cm_sqrt(cm_mul(size, cm_abs(cm_min(batch[2])))));
}

TEST_EACH(a_nan_stops_the_step_and_names_the_op, 2 * WAYS - 1) {
    int way = _i / 2;
    cm_tensor *(*step)(cm_trainer *, cm_tensor *const[]) =
        _i % 2 ? cm_accumulate_gradients : cm_train_on_batch;
    cm_module *net = placed(noisy_network(), way);
    if (!net) return;
    cm_optimizer *adam = cm_adam(net, 0.01);
    cm_trainer *trainer =
        cm_trainer_new(net, adam, .loss = {.compute = fragile}, .eager = way == EAGER);
    cm_tensor *x = make_rows(2)[0], *ones = FLOATS(1, 1);
    step(trainer, CM_TENSORS(x, ones, ones));
    if (_i % 2) cm_apply_gradients(trainer);
    cm_tensor *before = values_of(cm_variables(net)),
              *moments = values_of(cm_optimizer_variables(adam));

    assert_fails(step(trainer, CM_TENSORS(x, FLOATS(1, -1), ones)), CM_ERROR_RANGE,
                 "step 2: the loss or its gradient is not finite: log");
    assert_fails(step(trainer, CM_TENSORS(x, ones, FLOATS(0, 1))), CM_ERROR_RANGE,
                 "step 2: the loss or its gradient is not finite");
    assert_fails(step(trainer, CM_TENSORS(cm_mul(x, cm_scalar(NAN)), ones, ones)), CM_ERROR_RANGE,
                 "input 0");
    assert_equal(values_of(cm_variables(net)), before);
    assert_equal(values_of(cm_optimizer_variables(adam)), moments);
    ck_assert(isfinite(cm_item(cm_at(step(trainer, CM_TENSORS(x, ones, ones)), 0))));
}

/* ---- Exporting ---- */

static cm_tensor *two_heads(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *logits = cm_forward(cm_child(self, "body"), x[0]);
    return cm_tuple(logits, cm_softmax(logits, 1));
}

TEST(built_in_losses_score_the_chosen_output_and_axis) {
    cm_module *net = cm_module_new("TwoHeads", two_heads, NULL, 0);
    cm_add_child(net, "body", cm_nn_identity());
    cm_tensor *x = cm_randn(CM_SHAPE(2, 3, 3, 3)), *labels = cm_randint(0, 3, CM_SHAPE(2, 3, 3));
    cm_tensor *loss = cm_cross_entropy(cm_permute(x, CM_AXES(0, 2, 3, 1)), labels);
    cm_tensor *share = cm_mean(cm_cast(cm_equal(cm_argmax(x, 1), labels), CM_F32));
    const char *const *names = CM_NAMES("logits", "shares");
    cm_trainer *trainer =
        cm_trainer_new(net, NULL, .loss = {"log_loss"}, .metrics = CM_METRICS({"accuracy"}),
                       .outputs = names, .scored_output = "shares", .class_axis = 1);
    cm_tensor *forms[] = {labels, cm_unsqueeze(labels, 1),
                          cm_permute(cm_one_hot(labels, 3), CM_AXES(0, 3, 1, 2))};
    for (size_t i = 0; i < COUNT(forms); i++)
        assert_close(cm_eval_on_batch(trainer, CM_TENSORS(x, forms[i])),
                     cm_tuple(loss, share, x, cm_softmax(x, 1)), 1e-5);
    assert_fails(cm_trainer_new(net, NULL, .loss = {"mse"}, .outputs = names, .scored_output = "y"),
                 CM_ERROR_ARGUMENT, "no output 'y' to score, only 'logits', 'shares'");
    assert_fails(cm_eval_on_batch(cm_trainer_new(net, NULL, .loss = {"log_loss"}, .class_axis = 4),
                                  CM_TENSORS(x, labels)),
                 CM_ERROR_SHAPE, "cannot be on axis 4");
}

static const char *port_text(const cm_port *port) {
    static char text[64];
    return cm_port_format(port, text, sizeof text);
}

TEST(exports_keep_names_and_axes_and_choose_outputs) {
    cm_module *net = cm_module_new("TwoHeads", two_heads, NULL, 0);
    cm_add_child(net, "body", noisy_network());
    cm_trainer *first =
        cm_trainer_new(net, NULL, .loss = {"cross_entropy"},
                       .inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", FEATURES))),
                       .outputs = CM_NAMES("logits", "shares"));
    cm_trainer_export(first, "both.onnx", .metadata = CM_METADATA({"license", "MIT"}));
    assert_fails(cm_trainer_export(first, "no.onnx", .outputs = CM_NAMES("other")),
                 CM_ERROR_ARGUMENT, "no output 'other'");

    cm_model *file = cm_model_open("both.onnx");
    cm_module *loaded = cm_model_module(file);
    cm_trainer *trainer = cm_trainer_new(loaded, cm_adam(loaded, 0.1), .loss = {"cross_entropy"});
    cm_tensor *const *batch = make_rows(6);
    cm_train_on_batch(trainer, batch);
    cm_trainer_export(trainer, "shares.onnx", .outputs = CM_NAMES("shares"));
    const cm_model_info *info = cm_model_describe(cm_model_open("shares.onnx"));
    assert_ok();
    ck_assert_str_eq(info->inputs[0].name, "x");
    ck_assert_str_eq(info->outputs[0].name, "shares");
    ck_assert_ptr_null(info->outputs[1].name);
    ck_assert_str_eq(port_text(info->outputs), "F32 [n, 3]");
    ck_assert_str_eq(info->metadata[0].value, "MIT");
    assert_close(
        cm_session_run(cm_session_open("shares.onnx", .provider = "cpu"), CM_TENSORS(batch[0])),
        cm_at(cm_forward(loaded, batch[0]), 1), 1e-5);

    /* Saving with external data must leave the loaded file fit to save again. */
    cm_trainer_export(trainer, "external.onnx", .external_data = true);
    cm_trainer_export(trainer, "again.onnx", .outputs = CM_NAMES("shares"));
    assert_equal(file_bytes("again.onnx"), file_bytes("shares.onnx"));

    cm_trainer_export(trainer, "newer.onnx", .opset = 21);
    info = cm_model_describe(cm_model_open("newer.onnx"));
    ck_assert(info->opsets[0].value == 21 && !strcmp(info->metadata[0].value, "MIT"));

    const char *inner = cm_model_describe(file)->nodes[0].outputs[0];
    cm_trainer_export(trainer, "inner.onnx", .outputs = CM_NAMES(inner));
    assert_close(
        cm_forward(cm_import("inner.onnx"), batch[0]),
        cm_linear(batch[0], cm_member(loaded, "body.0.weight"), cm_member(loaded, "body.0.bias")),
        1e-5);
}

/* By its setting, (n, time, classes) becomes a mean over time, or (n, classes, 2 time). */
static cm_tensor *over_time(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *y = cm_forward(cm_child(self, "body"), x[0]);
    if (!*(const int *)cm_module_data(self)) return cm_mean(y, .axes = CM_AXES(1));
    return cm_transpose(cm_concat(CM_TENSORS(y, cm_neg(y)), 1), 1, 2);
}

static cm_tensor *const *rows_over_time(int64_t time, bool has_classes) {
    static cm_tensor *rows[3];
    rows[0] = cm_randn(CM_SHAPE(time - 1, time, FEATURES));
    rows[1] = has_classes ? cm_randint(0, CLASSES, CM_SHAPE(time - 1, 2 * time))
                          : cm_randn(CM_SHAPE(time - 1, CLASSES));
    return rows;
}

/* The example has as many times as classes. */
TEST_EACH(an_exported_step_takes_labels_as_the_output_has_them, 2) {
    cm_module *net = cm_module_new("OverTime", over_time, &_i, sizeof _i);
    cm_add_child(net, "body", plain_network());
    cm_trainer *trainer = cm_trainer_new(
        net, cm_sgd(net, 0.1), .loss = {_i ? "cross_entropy" : "mse"}, .class_axis = _i,
        .inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", "time", FEATURES))));
    cm_trainer_export_step(trainer, rows_over_time(CLASSES, _i), "step.onnx", "state");
    const cm_port *ports = cm_model_describe(cm_model_open("step.onnx"))->inputs;
    ck_assert_str_eq(port_text(&ports[1]), _i ? "I64 [batch, labels_1]" : "F32 [batch, 3]");

    cm_tensor *const *batch = rows_over_time(5, _i), *inputs[16] = {batch[0], batch[1]};
    const cm_named *state = cm_read_safetensors("state");
    for (size_t i = 2; ports[i].name; i++)
        for (const cm_named *named = state; named->name; named++)
            if (!strcmp(named->name, ports[i].name)) inputs[i] = named->tensor;
    cm_tensor *results = cm_session_run(cm_session_open("step.onnx", .provider = "cpu"), inputs);
    assert_close(cm_at(results, 0), cm_at(cm_train_on_batch(trainer, batch), 0), 1e-5);
}
