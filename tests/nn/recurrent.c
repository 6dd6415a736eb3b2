#include "support/op_cases.h"
#include "tensor/tensor.h"

static cm_tensor *wave(cm_shape shape, int phase) {
    return cm_reshape(cm_sin(cm_add(cm_arange(cm_shape_count(&shape)), cm_scalar(phase))), shape);
}

/* From PyTorch 2.10: the weighted sum of each output, and that of all the parameters' gradients. */
static const struct trial {
    bool is_lstm;
    cm_recurrent_options options;
    int given_states;
    const char *last_parameter;
    float sums[3], gradients;
} trials[] = {
    {true,
     {CM_SIZED_(cm_recurrent_options), .layers = 2, .bidirectional = true, .batch_first = true},
     2,
     "bias_hh_l1_reverse",
     {-0.1230946f, -1.098925f, -1.552039f},
     -11.84599f},
    {false,
     {CM_SIZED_(cm_recurrent_options), .layers = 2, .no_bias = true},
     0,
     "weight_hh_l1",
     {-0.2319635f, -1.264639f},
     0.009456381f},
    {false,
     {CM_SIZED_(cm_recurrent_options), .layers = 1, .bidirectional = true},
     1,
     "bias_hh_l0_reverse",
     {0.8110372f, 1.368092f},
     -1.811093f},
};

static cm_tensor *sums_and_gradients(void *layer, cm_tensor *const x[]) {
    cm_tensor *outputs = cm_forward_list(layer, x), *sums[5] = {NULL}, *total = cm_scalar(0),
              *gradients = cm_scalar(0);
    int count = cm_tuple_size(outputs);
    for (int i = 0; i < count; i++)
        total = cm_add(total, sums[i] = case_weighted_sum(cm_at(outputs, i)));
    cm_backward(total);
    for (const cm_named *named = cm_parameters(layer); named->name; named++) {
        gradients = cm_add(gradients, case_weighted_sum(cm_grad(named->tensor)));
        cm_clear_grad(named->tensor);
    }
    sums[count] = gradients;
    return cm_tuple_list(sums);
}

TEST_EACH(recurrent_layers_match_pytorch, COUNT(trials)) {
    const struct trial *trial = &trials[_i];
    cm_module *layer = (trial->is_lstm ? cm_nn_lstm_with : cm_nn_gru_with)(3, 2, &trial->options);
    const cm_named *named = cm_parameters(layer);
    for (int k = 0; named->name; named++, k++)
        cm_assign(named->tensor, wave(cm_shape_of(named->tensor), k));
    ck_assert_str_eq(named[-1].name, trial->last_parameter);

    cm_tensor *inputs[4] = {wave(CM_SHAPE(2, 4, 3), 0)}, *expected[5] = {NULL};
    int states = trial->options.layers * (1 + trial->options.bidirectional);
    cm_shape state = CM_SHAPE(states, trial->options.batch_first ? 2 : 4, 2);
    for (int i = 1; i <= trial->given_states; i++) inputs[i] = wave(state, i);
    for (int i = 0; i < 2 + trial->is_lstm; i++) expected[i] = cm_scalar(trial->sums[i]);
    expected[2 + trial->is_lstm] = cm_scalar(trial->gradients);
    assert_close(sums_and_gradients(layer, inputs), cm_tuple_list(expected), 1e-5);
    assert_close(cm_call(cm_compile(sums_and_gradients, layer), inputs), cm_tuple_list(expected),
                 1e-5);
}

TEST(a_recurrent_layer_exports_as_its_operator_for_any_length) {
    cm_module *lstm = cm_nn_lstm(3, 4, .layers = 2, .dropout = 0.5);
    cm_export(lstm, "lstm.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("steps", "batch", 3))));
    const cm_tally *tally = cm_model_describe(cm_model_open("lstm.onnx"))->operators;
    while (tally->name && strcmp(tally->name, "LSTM") != 0) tally++;
    ck_assert_int_eq(tally->value, 2);
    cm_session *session = cm_session_open("lstm.onnx", .provider = "cpu");
    cm_set_training(lstm, false);
    for (int steps = 0; steps < 8; steps += 3) {
        cm_tensor *x = cm_randn(CM_SHAPE(steps, 2, 3));
        assert_close(cm_session_run(session, CM_TENSORS(x)), cm_forward(lstm, x), 1e-6);
    }
}

TEST(a_recurrent_layer_says_what_it_expected) {
    cm_module *lstm = cm_nn_lstm(3, 2);
    cm_tensor *x = cm_ones(CM_SHAPE(5, 1, 3));
    assert_fails(cm_forward(lstm, x, x), CM_ERROR_ARGUMENT, "expected 1 or 3 inputs, got 2");
    assert_fails(cm_forward(lstm, x, x, x), CM_ERROR_SHAPE,
                 "each state (1, batch, hidden); got F32 [5, 1, 3]");
    assert_fails(cm_forward(lstm, cm_ones(CM_SHAPE(5, 1, 4))), CM_ERROR_SHAPE,
                 "should be [1, 8, 4]");
    assert_fails(cm_nn_gru(3, 0), CM_ERROR_ARGUMENT, "must be positive");
}
