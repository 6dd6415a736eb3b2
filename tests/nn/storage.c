/* Models whose weights are stored as F16, BF16 or Q8. */
#include "nn/module.h"
#include "support/stored.h"
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const cm_dtype storages[] = {CM_Q8, CM_F16, CM_BF16};

/* Uses `table` as an embedding and as the output layer, and a matrix in every way. */
static cm_tensor *forward(cm_module *self, cm_tensor *const inputs[]) {
    cm_tensor *table = cm_member(self, "table"), *matrix = cm_member(self, "matrix");
    cm_tensor *x = cm_add(cm_index_select(table, 0, inputs[0]), inputs[1]);
    x = cm_tanh(cm_forward(cm_child(self, "conv"), x));
    x = cm_tanh(cm_matmul(x, matrix));
    x = cm_add(cm_matmul(x, cm_transpose(matrix, 0, 1)), cm_slice(table, 0, 2, 5));
    x = cm_linear(x, cm_slice(table, 0, 10, 55), NULL);
    x = cm_transpose(cm_matmul(cm_slice(table, 0, 0, 45), cm_transpose(x, 1, 2)), 1, 2);
    return cm_forward(cm_child(self, "head"), x);
}

static cm_module *new_model(void) {
    cm_seed(3);
    cm_module *model = cm_module_new("Model", forward, NULL, 0);
    cm_tensor *table = cm_add_parameter(
        model, "table", cm_mul(cm_sub(cm_rand(CM_SHAPE(70, 45)), cm_scalar(0.5)), cm_scalar(0.5)));
    cm_add_parameter(model, "matrix", cm_sub(cm_rand(CM_SHAPE(45, 50)), cm_scalar(0.5)));
    cm_add_child(model, "conv", cm_nn_conv1d(3, 3, 3, .padding = 1));
    cm_module *head = cm_nn_linear(45, 70), *tied = cm_module_new("Tied", NULL, NULL, 0);
    cm_add_child(model, "head", head);
    cm_add_parameter(tied, "weight", table);
    cm_add_child(model, "tied", tied);
    return model;
}

/* An F32 model with the values that `model` reads as. */
static cm_module *twin_of(cm_module *model) {
    cm_module *twin = new_model();
    for (const cm_named *named = cm_parameters(model); named->name; named++)
        cm_assign(cm_member(twin, named->name), named->tensor);
    return twin;
}

#define INPUTS \
    CM_TENSORS(cm_reshape(INTEGERS(0, 69, -2, 5, 5, 31), CM_SHAPE(2, 3)), cm_rand(CM_SHAPE(45)))

static cm_tensor *output_and_gradient(void *model, cm_tensor *const inputs[]) {
    cm_tensor *x = cm_watch(inputs[1]), *y = cm_forward(model, inputs[0], x);
    return cm_tuple(y, cm_gradient(cm_sin(y), x));
}

TEST(q8_rounds_each_block_by_its_largest_magnitude) {
    cm_tensor *w = cm_variable(
        cm_reshape(FLOATS(127, -63.4f, 0.6f, 0, 0, 0, 3e-3f, -254, 3, 5, 1.27f, 0.014f, -0.016f, 0),
                   CM_SHAPE(2, 7, 1)));
    ck_assert_ptr_eq(cm_store_as(w, CM_Q8, .block = 3), w);
    assert_type(w, "F32 [2, 7, 1]");
    ck_assert_int_eq(cm_stored_as(w), CM_Q8);
    ck_assert_int_eq(cm_stored_bytes(w), 14 + 2 * 3 * 4);
    assert_close(cm_flatten(w, 0),
                 FLOATS(127, -63, 1, 0, 0, 0, 3e-3f, -254, 4, 4, 1.27f, 0.01f, -0.02f, 0), 1e-7);
    ck_assert_float_eq(((const float *)cm_data(w))[1], -63);
}

TEST(q8_holds_the_extremes_of_f32) {
    cm_tensor *values = cm_reshape(FLOATS(0x1.fffffep127f, 0, 0x1p-149f * 190, 0), CM_SHAPE(2, 2));
    const float *stored = cm_data(cm_store_as(cm_variable(values), CM_Q8));
    ck_assert(isfinite(stored[0]) && stored[0] > 0x1.fffp127f && stored[2] > 0);
}

TEST_EACH(a_converted_model_equals_f32_with_the_same_values, COUNT(storages)) {
    cm_module *model = new_model();
    cm_tensor *const *inputs = INPUTS;
    cm_tensor *before = cm_forward_list(model, inputs);
    ck_assert(!cm_convert_weights(model, storages[_i]));
    ck_assert_int_eq(cm_stored_as(cm_member(model, "tied.weight")), storages[_i]);
    ck_assert_int_eq(cm_stored_as(cm_member(model, "head.bias")), _i ? storages[_i] : CM_F32);
    assert_close(cm_forward_list(model, inputs), before, 0.03);

    cm_tensor *expected = output_and_gradient(twin_of(model), inputs);
    assert_close(output_and_gradient(model, inputs), expected, 2e-5);
    assert_close(cm_call(cm_compile(output_and_gradient, model), inputs), expected, 2e-5);
    ck_assert(!cm_convert_weights(model, CM_F32));
    assert_equal(output_and_gradient(model, inputs), expected);
    ck_assert(cm_requires_grad(cm_member(model, "table")));
}

TEST_EACH(weights_are_not_expanded, COUNT(storages)) {
    cm_module *model = new_model();
    cm_convert_weights(model, storages[_i]);
    cm_tensor *const *inputs = INPUTS;
    cm_function *compiled = cm_compile(output_and_gradient, model);
    watch_expansions();
    output_and_gradient(model, inputs);
    cm_call(compiled, inputs);
    ck_assert_int_eq(largest_expansion(), 6 * 45); /* the rows that were looked up */
    cm_sum(cm_member(model, "table"));
    ck_assert_int_eq(largest_expansion(), 70 * 45);
}

TEST(plain_halves_multiply_f32_without_being_expanded) {
    cm_tensor *x = cm_rand(CM_SHAPE(2, 40)), *w = cm_cast(cm_rand(CM_SHAPE(30, 40)), CM_F16);
    cm_tensor *bias = cm_cast(cm_rand(CM_SHAPE(30)), CM_F16), *wide = cm_cast(w, CM_F32);
    cm_tensor *expected = cm_linear(x, wide, cm_cast(bias, CM_F32));
    watch_expansions();
    assert_close(cm_linear(x, w, bias), expected, 1e-6);
    assert_close(cm_add(cm_matmul(x, cm_transpose(w, 0, 1)), bias), expected, 1e-6);
    assert_close(cm_linear(cm_cast(x, CM_F16), w, bias), cm_cast(expected, CM_F16), 2e-3);
    ck_assert_int_lt(largest_expansion(), 30 * 40);
}

TEST(compiled_functions_follow_a_conversion_and_sessions_do_not) {
    cm_module *model = new_model();
    cm_tensor *const *inputs = INPUTS;
    cm_function *compiled = cm_compile(cm_module_callback, model);
    cm_session *session = cm_session_trace(
        cm_module_callback, model,
        CM_INPUTS(CM_INPUT("ids", CM_I64, CM_SHAPE("n", 3)), CM_INPUT("x", CM_F32, CM_SHAPE(45))),
        .provider = "cpu");
    cm_tensor *first = cm_call(compiled, inputs);
    for (size_t i = 0; i < 4; i++) {
        cm_convert_weights(model, i < 3 ? storages[i] : CM_F32);
        assert_close(cm_call(compiled, inputs), cm_forward_list(model, inputs), 1e-5);
        cm_assign(cm_member(model, "matrix"), cm_rand(CM_SHAPE(45, 50)));
        assert_close(cm_call(compiled, inputs), cm_forward_list(model, inputs), 1e-5);
    }
    assert_close(cm_session_run(session, inputs), first, 1e-5);
}

static cm_tensor *recur(void *layer, cm_tensor *const inputs[]) {
    return cm_tanh(cm_add(cm_forward(layer, inputs[0]), inputs[1]));
}

static cm_tensor *scan(void *layer, cm_tensor *const inputs[]) {
    return cm_at(cm_scan(recur, layer, CM_TENSORS(inputs[0]), CM_TENSORS(inputs[1])), 0);
}

static cm_tensor *scan_gradient(void *layer, cm_tensor *const inputs[]) {
    cm_tensor *first = cm_watch(inputs[0]);
    return cm_gradient(scan(layer, CM_TENSORS(first, inputs[1])), first);
}

TEST_EACH(a_traced_loop_uses_stored_weights, COUNT(storages)) {
    cm_module *layer = cm_nn_linear(40, 40);
    cm_convert_weights(layer, storages[_i]);
    cm_tensor *const *inputs = CM_TENSORS(cm_rand(CM_SHAPE(2, 40)), cm_rand(CM_SHAPE(3, 2, 40)));
    assert_close(cm_call(cm_compile(scan_gradient, layer), inputs), scan_gradient(layer, inputs),
                 1e-5);
    const cm_port *ports = CM_INPUTS(CM_INPUT("first", CM_F32, CM_SHAPE(2, 40)),
                                     CM_INPUT("steps", CM_F32, CM_SHAPE("n", 2, 40)));
    cm_export_function(scan, layer, "scan.onnx", ports);
    assert_close(cm_forward_list(cm_import("scan.onnx"), inputs), scan(layer, inputs), 1e-5);

    cm_set_trainable(cm_member(layer, "weight"), false);
    watch_expansions();
    cm_function *compiled = cm_compile(scan, layer);
    assert_close(cm_call(compiled, inputs), scan(layer, inputs), 1e-5);
    assert_close(cm_session_run(cm_session_trace(scan, layer, ports, .provider = "cpu"), inputs),
                 scan(layer, inputs), 1e-5);
    ck_assert_int_le(largest_expansion(), 40);
    cm_convert_weights(layer, CM_F32);
    assert_close(cm_call(compiled, inputs), scan(layer, inputs), 1e-5);
}

TEST_EACH(a_transformer_does_not_expand_its_weights, COUNT(storages)) {
    cm_module *net = cm_nn_sequential(cm_nn_embedding(50, 32), cm_nn_transformer_block(32, 4, 48));
    cm_module *cross = cm_nn_multihead_attention(32, 2, .cross = true);
    cm_tensor *ids = cm_reshape(INTEGERS(4, 49, 0), CM_SHAPE(1, 3)), *x = cm_forward(net, ids);
    cm_tensor *y = cm_forward(cross, x, x);
    cm_convert_weights(net, storages[_i]);
    cm_convert_weights(cross, storages[_i]);
    watch_expansions();
    assert_close(cm_forward(net, ids), x, 0.03);
    assert_close(cm_call(cm_compile(cm_module_callback, net), CM_TENSORS(ids)), x, 0.03);
    assert_close(cm_forward(cross, x, x), y, 0.03);
    ck_assert_int_le(largest_expansion(), 3 * 32);
}

TEST(an_optimizer_keeps_no_moments_for_q8) {
    cm_module *layer = cm_nn_linear(8, 8);
    cm_convert_weights(layer, CM_Q8);
    int biases = 0;
    for (const cm_named *named = cm_optimizer_variables(cm_adamw(layer, 1)); named->name; named++) {
        ck_assert_ptr_null(strstr(named->name, "weight"));
        biases += strstr(named->name, "bias") != NULL;
    }
    ck_assert_int_eq(biases, 2);
}

struct job {
    cm_module *model;
    cm_optimizer *optimizer;
};

static cm_tensor *train_step(void *context, cm_tensor *const inputs[]) {
    struct job *job = context;
    cm_tensor *y = cm_forward_list(job->model, inputs), *loss = cm_mean(cm_mul(y, y));
    cm_minimize(job->optimizer, loss);
    return loss;
}

/* Eagerly, and then compiled. */
TEST_EACH(a_step_moves_halves_and_leaves_q8_alone, 2 * COUNT(storages)) {
    cm_module *model = new_model();
    cm_dtype storage = storages[_i / 2];
    cm_convert_weights(model, storage);
    cm_module *twin = twin_of(model);
    cm_tensor *const *inputs = INPUTS, *before = cm_detach(cm_member(model, "matrix"));
    struct job job = {model, cm_sgd(model, 0.5)};
    _i % 2 ? cm_call(cm_compile(train_step, &job), inputs) : train_step(&job, inputs);
    train_step(&(struct job){twin, cm_sgd(twin, 0.5)}, inputs);
    assert_close(cm_member(model, "conv.bias"), cm_member(twin, "conv.bias"), 4e-3);
    assert_close(cm_member(model, "matrix"), storage == CM_Q8 ? before : cm_member(twin, "matrix"),
                 storage == CM_Q8 ? 0 : 2e-3);
    ck_assert(cm_item(cm_max(cm_abs(cm_sub(cm_member(twin, "matrix"), before)))) > 1e-2);
    ck_assert_int_eq(cm_stored_as(cm_member(model, "matrix")), storage);
}

static int64_t bytes_in(const cm_named *list) {
    int64_t bytes = 0;
    for (; list->name; list++) bytes += cm_stored_bytes(list->tensor);
    return bytes;
}

/* Into the same storage, and into F32. */
TEST_EACH(state_dicts_keep_small_storage_exactly, 2 * COUNT(storages)) {
    cm_dtype storage = storages[_i / 2];
    cm_module *model = new_model(), *other = new_model();
    for (const cm_named *named = cm_parameters(other); named->name; named++)
        cm_assign(named->tensor, cm_zeros(cm_shape_of(named->tensor)));
    cm_convert_weights(model, storage, .block = storage == CM_Q8 ? 23 : 0);
    if (_i % 2) cm_convert_weights(other, storage, .block = storage == CM_Q8 ? 23 : 0);
    ck_assert(!cm_save_state(model, "small.safetensors"));
    ck_assert_int_eq(bytes_in(cm_read_safetensors("small.safetensors")),
                     bytes_in(cm_variables(model)) + (storage == CM_Q8 ? 4 * 8 : 0));
    ck_assert(!cm_load_state(other, "small.safetensors"));
    for (const cm_named *named = cm_parameters(model); named->name; named++)
        assert_equal(cm_member(other, named->name), named->tensor);
    ck_assert_int_eq(cm_stored_as(cm_member(other, "table")), _i % 2 ? storage : CM_F32);

    ck_assert(!cm_save_state(model, "wide.safetensors", .dtype = CM_F32));
    ck_assert_int_eq(bytes_in(cm_read_safetensors("wide.safetensors")),
                     4 * cm_parameter_count(model));
}

TEST(a_q8_entry_whose_parts_disagree_is_refused) {
    cm_module *layer = cm_nn_linear(8, 2, .no_bias = true);
    cm_named entries[] = {{"weight", cm_full(CM_I8, CM_SHAPE(2, 8), 3)},
                          {"weight.scales", cm_full(CM_F32, CM_SHAPE(2, 2), 0.5)},
                          {"weight.block", INTEGERS(3)},
                          {0}};
    assert_fails(cm_set_state(layer, entries), CM_ERROR_SHAPE, "the scales must be [2, 3]");
    entries[2].tensor = INTEGERS(0);
    assert_fails(cm_set_state(layer, entries), CM_ERROR_FORMAT, "0 is not a block size");
    entries[2].tensor = INTEGERS(4);
    ck_assert(!cm_set_state(layer, entries));
    assert_equal(cm_member(layer, "weight"), cm_full(CM_F32, CM_SHAPE(2, 8), 1.5));
}

TEST(a_summary_shows_the_storage) {
    cm_module *layer = cm_nn_linear(64, 2);
    cm_convert_weights(layer, CM_Q8);
    char text[512] = "";
    FILE *stream = fopen("summary.txt", "w+");
    ck_assert(stream && !cm_print_summary(stream, layer) && !fseek(stream, 0, SEEK_SET));
    ck_assert(fread(text, 1, sizeof text - 1, stream) && !fclose(stream));
    ck_assert_msg(strstr(text, "weight Q8 [2, 64] frozen") &&
                      strstr(text, "2 trainable; 152 bytes"),
                  "%s", text);
}

static cm_tensor *assign(void *variable, cm_tensor *const inputs[]) {
    cm_assign(variable, inputs[0]);
    return inputs[0];
}

TEST(what_cannot_be_stored_is_refused_or_left_alone) {
    cm_module *model = new_model();
    cm_tensor *mask = cm_add_parameter(model, "mask", cm_full(CM_F32, CM_SHAPE(4, 4), -1e9));
    cm_tensor *holes = cm_add_parameter(model, "holes", cm_full(CM_F32, CM_SHAPE(4, 4), -INFINITY));
    ck_assert(!cm_convert_weights(model, CM_F16));
    ck_assert(cm_stored_as(mask) == CM_F32 && cm_stored_as(holes) == CM_F16);
    ck_assert(!cm_convert_weights(model, CM_Q8));
    ck_assert(cm_stored_as(mask) == CM_Q8 && cm_stored_as(holes) == CM_F16);

    assert_fails(cm_store_as(mask, CM_F16), CM_ERROR_RANGE, "values that F16 cannot hold");
    assert_fails(cm_assign(mask, holes), CM_ERROR_RANGE, "values that Q8 cannot hold");
    assert_fails(cm_call(cm_compile(assign, mask), CM_TENSORS(mask)), CM_ERROR_TRACE, "Q8");
    assert_close(mask, cm_full(CM_F32, CM_SHAPE(4, 4), -1e9), 1e-7);
    assert_fails(cm_store_as(cm_member(model, "head.bias"), CM_Q8), CM_ERROR_SHAPE, "two or more");
    assert_fails(cm_store_as(FLOATS(1), CM_F16), CM_ERROR_ARGUMENT, "expected a variable");
    assert_fails(cm_convert_weights(model, CM_I8), CM_ERROR_ARGUMENT, "not I8");
    assert_fails(cm_convert_weights(model, CM_Q8, .block = -1), CM_ERROR_ARGUMENT, "block size");
    assert_fails(cm_convert_weights(model, CM_F16, .block = 8), CM_ERROR_ARGUMENT, "are for Q8");
    assert_fails(cm_cast(mask, CM_Q8), CM_ERROR_ARGUMENT, "cm_store_as");
}
