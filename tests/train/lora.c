#include "support/built.h"
#include "support/test.h"
#include "trace/trace.h"

#include <string.h>

static const cm_dtype storages[] = {CM_F32, CM_F16, CM_Q8};
#define ROWS CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 8)))

static cm_module *mlp(cm_dtype storage) {
    cm_module *net = cm_nn_sequential(cm_nn_linear(8, 12), cm_nn_tanh(), cm_nn_linear(12, 4));
    cm_convert_weights(net, storage);
    return net;
}

/* Takes the adapters away from zero, as training would. */
static void disturb(cm_module *net) {
    for (const cm_named *named = cm_parameters(net); named->name; named++)
        if (strstr(named->name, ".lora_B"))
            cm_assign(named->tensor, cm_mul(cm_randn_like(named->tensor), cm_scalar(0.2)));
}

static cm_tensor *update_of(cm_module *net, const char *down, const char *up, double scale) {
    return cm_mul(cm_matmul(cm_member(net, up), cm_member(net, down)), cm_scalar(scale));
}

static cm_tensor *forward(void *net, cm_tensor *const x[]) {
    return cm_forward_list(net, x);
}

static bool forms_a_sum(cm_module *net, cm_tensor *x) {
    const cm_graph *graph = cm_trace_function(forward, net, &x->type, 1, CM_TRACE_STATEFUL);
    assert_ok();
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (!strcmp(graph->nodes.items[n]->request.op->name, "low_rank_sum")) return true;
    return false;
}

TEST_EACH(an_adapter_starts_at_zero_and_then_adds_its_product, COUNT(storages)) {
    cm_module *net = mlp(storages[_i]);
    cm_tensor *x = cm_randn(CM_SHAPE(5, 8)), *before = cm_forward(net, x);
    cm_function *compiled = cm_compile(forward, net);
    cm_call(compiled, CM_TENSORS(x));
    cm_add_lora(net, CM_NAMES("0"), 2, .alpha = 3);
    assert_type(cm_member(net, "0.weight.lora_A"), "F32 [2, 8]");
    assert_type(cm_member(net, "0.weight.lora_B"), "F32 [12, 2]");
    assert_equal(cm_forward(net, x), before);
    for (const cm_named *named = cm_parameters(net); named->name; named++)
        ck_assert(cm_requires_grad(named->tensor) == !!strstr(named->name, "lora"));

    disturb(net);
    cm_tensor *weight = cm_add(cm_member(net, "0.weight"),
                               update_of(net, "0.weight.lora_A", "0.weight.lora_B", 1.5));
    cm_tensor *expected =
        cm_forward(cm_child(net, "2"), cm_tanh(cm_linear(x, weight, cm_member(net, "0.bias"))));
    cm_tensor *y = cm_forward(net, x);
    cm_tensor *factors[] = {cm_member(net, "0.weight.lora_A"), cm_member(net, "0.weight.lora_B"),
                            NULL};
    assert_close(y, expected, 1e-5);
    assert_close(cm_gradients(cm_square(y), factors), cm_gradients(cm_square(expected), factors),
                 1e-5);
    assert_close(cm_call(compiled, CM_TENSORS(x)), expected, 1e-5);
    ck_assert(!forms_a_sum(net, x));
    ck_assert_int_eq(cm_stored_as(cm_member(net, "0.weight")), storages[_i]);
}

struct job {
    cm_module *net;
    cm_optimizer *adam;
};

static cm_tensor *step(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    cm_tensor *loss = cm_mse_loss(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->adam, loss);
    return loss;
}

TEST_EACH(a_loaded_file_learns_through_adapters_and_exports_them_merged, COUNT(storages)) {
    cm_export(mlp(storages[_i]), "base.onnx", ROWS);
    struct job job = {cm_import("base.onnx")};
    cm_tensor *base = cm_detach(cm_member(job.net, "2.weight"));
    cm_add_lora(job.net, CM_NAMES("0/Gemm", "2.weight"), 4);
    job.adam = cm_adam(job.net, 0.03);
    cm_tensor *batch[] = {cm_randn(CM_SHAPE(6, 8)), cm_randn(CM_SHAPE(6, 4)), NULL};
    ck_assert(!forms_a_sum(job.net, batch[0]));
    cm_function *compiled = cm_compile(step, &job);
    double first = cm_item(step(&job, batch)), last = first;
    for (int i = 0; i < 60; i++) last = cm_item(cm_call(compiled, batch));
    assert_ok();
    ck_assert_double_lt(last, first / 20);
    assert_equal(cm_member(job.net, "2.weight"), base);

    cm_export(job.net, "merged.onnx", ROWS, .verify = &(cm_verification){0});
    cm_module *merged = cm_import("merged.onnx");
    double rounding = storages[_i] == CM_F16 ? 5e-3 : 1e-5;
    ck_assert_int_eq(cm_parameter_count(merged), cm_parameter_count(mlp(CM_F32)));
    ck_assert_int_eq(cm_stored_as(cm_member(merged, "2.weight")), _i == 1 ? CM_F16 : CM_F32);
    assert_close(cm_member(merged, "2.weight"),
                 cm_add(base, update_of(job.net, "2.weight.lora_A", "2.weight.lora_B", 2)),
                 rounding);
    assert_close(cm_forward(merged, batch[0]), cm_forward(job.net, batch[0]), rounding);
}

static cm_tensor *with_positions(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *places = cm_arange(cm_dim_of(x[0], 0));
    return cm_add(x[0], cm_forward(cm_child(self, "table"), places));
}

/* The places are made on the host, and meet nothing but the weight. */
TEST_WITH_VULKAN(a_file_s_small_weight_draws_other_inputs_to_its_device) {
    cm_module *net = cm_module_new("Positions", with_positions, NULL, 0);
    cm_add_child(net, "table", cm_nn_embedding(6, 8));
    cm_convert_weights(net, CM_Q8);
    cm_export(net, "base.onnx", ROWS);
    cm_device *device = cm_device_open("vulkan");
    cm_tensor *x = cm_randn(CM_SHAPE(5, 8));
    assert_close(cm_forward(cm_module_to(cm_import("base.onnx"), device), cm_to(x, device)),
                 cm_forward(net, x), 1e-6);
}

TEST(a_saved_state_keeps_the_base_and_the_adapter_apart) {
    cm_module *net = mlp(CM_Q8), *other = mlp(CM_Q8);
    cm_add_lora(net, CM_NAMES("*"), 2);
    cm_add_lora(other, CM_NAMES("*"), 2);
    disturb(net);
    cm_save_state(net, "net.safetensors");
    cm_load_state(other, "net.safetensors");
    cm_tensor *x = cm_randn(CM_SHAPE(3, 8));
    assert_equal(cm_forward(other, x), cm_forward(net, x));
}

/* The weight is (in, out), and is used in every way that has a rule, and in one that has none. */
static cm_tensor *every_use(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *weight = cm_member(self, "weight"), *columns = cm_transpose(x[0], 0, 1);
    return cm_tuple(cm_matmul(x[0], weight), cm_matmul(cm_transpose(weight, 0, 1), columns),
                    cm_matmul(x[0], cm_slice(weight, 1, 1, 4)),
                    cm_linear(cm_slice(x[0], 1, 0, 6), cm_slice(weight, 0, 2, 5), NULL),
                    cm_index_select(weight, 0, INTEGERS(7, 0, 7)), cm_tanh(weight));
}

static cm_module *with_every_use(cm_tensor *weight) {
    cm_module *layer = cm_module_new("Mine", every_use, NULL, 0);
    cm_add_parameter(layer, "weight", weight);
    return layer;
}

TEST_EACH(every_use_of_a_weight_sees_its_adapter, COUNT(storages)) {
    cm_module *net = with_every_use(cm_randn(CM_SHAPE(8, 6)));
    cm_convert_weights(net, storages[_i]);
    cm_add_lora(net, CM_NAMES("weight"), 3, .transposed = true);
    assert_type(cm_member(net, "weight.lora_A"), "F32 [3, 8]");
    disturb(net);
    cm_tensor *update = cm_transpose(update_of(net, "weight.lora_A", "weight.lora_B", 2), 0, 1);
    cm_tensor *x = cm_randn(CM_SHAPE(5, 8));
    cm_tensor *expected = cm_forward(with_every_use(cm_add(cm_member(net, "weight"), update)), x);
    assert_close(cm_forward(net, x), expected, 1e-5);
    assert_close(cm_call(cm_compile(forward, net), CM_TENSORS(x)), expected, 1e-5);
}

TEST(attention_and_mixed_precision_take_adapters) {
    cm_module *net = cm_nn_transformer_block(8, 2, 16);
    cm_add_lora(net, CM_NAMES("self_attn*"), 2);
    disturb(net);
    cm_tensor *x = cm_randn(CM_SHAPE(2, 3, 8)), *y = cm_forward(net, x);
    ck_assert(!forms_a_sum(net, x));
    cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(2, 3, 8))));
    assert_close(cm_forward(cm_import("net.onnx"), x), y, 1e-5);
    cm_autocast(CM_F16);
    assert_close(cm_cast(cm_forward(net, x), CM_F32), y, 1e-2);
}

TEST(a_bad_choice_of_adapters_changes_nothing) {
    cm_module *net = cm_nn_sequential(cm_nn_embedding(5, 8), cm_nn_linear(8, 4));
    assert_fails(cm_add_lora(net, CM_NAMES("1", "0"), 2), CM_ERROR_ARGUMENT,
                 "no linear layer matches '0'; the first are '1.weight'");
    assert_fails(cm_add_lora(net, CM_NAMES("1"), 0), CM_ERROR_ARGUMENT, "rank");
    assert_fails(cm_add_lora(net, NULL, 2), CM_ERROR_ARGUMENT, "no patterns");
    ck_assert(cm_requires_grad(cm_member(net, "1.bias")));
    ck_assert_int_eq(cm_parameter_count(net), 76);
    cm_add_lora(net, CM_NAMES("*"), 2);
    assert_fails(cm_add_lora(net, CM_NAMES("*"), 2), CM_ERROR_ARGUMENT, "has an adapter already");
}
