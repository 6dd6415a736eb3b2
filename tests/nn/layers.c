/* What the op cases cannot show: state, caches, edges and files. ./dev parity has PyTorch judge the
 * values. */
#include "support/test.h"

#include <math.h>
#include <string.h>

#define COLUMN(...) cm_unsqueeze(FLOATS(__VA_ARGS__), 1)

/* The file's operators in order of name, such as "Conv Relu". */
static const char *operators_of(const char *path) {
    static char text[1000];
    const cm_model_info *info = cm_model_describe(cm_model_open(path));
    assert_ok();
    int length = 0;
    for (const cm_tally *tally = info->operators; tally->name; tally++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%s", length ? " " : "",
                           tally->name);
    return text;
}

/* ---- Norms ---- */

static cm_tensor *run(void *net, cm_tensor *const x[]) {
    return cm_forward_list(net, x);
}

TEST_EACH(a_batch_norm_keeps_running_statistics, 2) {
    cm_module *norm = cm_nn_batch_norm(1, .momentum = 0.5);
    cm_function *compiled = cm_compile(run, norm);
    cm_tensor *const x[] = {COLUMN(0, 4), NULL};
    for (int step = 0; step < 2; step++)
        assert_close(_i ? cm_call(compiled, x) : run(norm, x), COLUMN(-1, 1), 1e-5);
    /* The batch has a mean of 2, and an unbiased variance of 8. */
    assert_equal(cm_member(norm, "running_mean"), FLOATS(1.5f));
    assert_equal(cm_member(norm, "running_var"), FLOATS(6.25f));
    cm_set_training(norm, false);
    assert_close(_i ? cm_call(compiled, x) : run(norm, x), COLUMN(-0.6f, 1), 1e-5);
    ck_assert_double_eq(cm_item(cm_member(norm, "num_batches_tracked")), 2);
}

TEST(a_frozen_batch_norm_stays_so_in_a_training_model) {
    cm_module *net = cm_nn_sequential(cm_nn_batch_norm(1, .frozen = true), cm_nn_batch_norm(1));
    cm_set_training(net, true);
    cm_set_training(cm_child(net, "1"), false);
    cm_tensor *x = COLUMN(0, 4);
    assert_close(cm_forward(net, x), x, 1e-4);
    cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1))));
    assert_close(cm_forward(cm_import("net.onnx"), x), x, 1e-4);
    assert_equal(cm_member(net, "0.running_mean"), FLOATS(0));
    assert_equal(cm_member(net, "1.running_mean"), FLOATS(0));
}

TEST(norms_hold_at_a_large_mean_and_in_halves) {
    cm_tensor *x = cm_unsqueeze(FLOATS(99999, 100001, 99999, 100001), 0);
    cm_tensor *signs = cm_unsqueeze(FLOATS(-1, 1, -1, 1), 0);
    assert_close(cm_layer_norm(x, NULL, NULL), signs, 1e-5);
    assert_close(cm_group_norm(x, 2, NULL, NULL), signs, 1e-5);
    assert_close(cm_forward(cm_nn_batch_norm(1), cm_transpose(x, 0, 1)), cm_transpose(signs, 0, 1),
                 1e-5);
    /* Their squares are past the largest F16. */
    cm_tensor *halves = cm_cast(cm_mul(signs, cm_scalar(1000)), CM_F16);
    assert_equal(cm_rms_norm(halves, NULL), cm_cast(signs, CM_F16));
    assert_equal(cm_forward(cm_nn_layer_norm(4), halves), cm_cast(signs, CM_F16));
}

/* ---- Attention ---- */

TEST_EACH(a_fully_masked_row_gives_zeros_both_ways, 2) {
    cm_tensor *mask = _i ? COLUMN(0, -INFINITY) : cm_cast(COLUMN(1, 0), CM_BOOL);
    cm_tensor *query = cm_watch(cm_randn(CM_SHAPE(1, 2, 2, 4)));
    cm_tensor *key = cm_watch(cm_randn(CM_SHAPE(1, 1, 3, 4)));
    cm_tensor *y = cm_attention(query, key, key, .mask = mask);
    cm_tensor *alone = cm_attention(cm_slice(query, 2, 0, 1), key, key);
    assert_close(y, cm_concat(CM_TENSORS(alone, cm_zeros(CM_SHAPE(1, 2, 1, 4))), 2), 1e-6);
    assert_close(cm_gradients(y, CM_TENSORS(query, key)),
                 cm_gradients(alone, CM_TENSORS(query, key)), 1e-6);
}

static cm_module *decoder(void) {
    return cm_nn_transformer_block(16, 4, 8, .kv_heads = 2, .causal = true, .rotary = true,
                                   .norm_first = true, .rms_norm = true, .gated = true);
}

TEST_EACH(a_cache_gives_what_the_whole_sequence_does, 3) {
    cm_module *block = decoder(), *stepper = block;
    if (_i) {
        cm_shape cache = CM_SHAPE("batch", 2, "past", 4);
        cm_export(block, "block.onnx",
                  CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", "length", 16)),
                            CM_INPUT("key", CM_F32, cache), CM_INPUT("value", CM_F32, cache)),
                  .opset = _i == 1 ? 13 : 23);
        stepper = cm_import("block.onnx");
    }
    cm_tensor *x = cm_randn(CM_SHAPE(2, 6, 16)), *whole = cm_forward(block, x);
    cm_tensor *key = cm_zeros(CM_SHAPE(2, 2, 0, 4)), *value = key;
    static const int cuts[] = {0, 3, 4, 6};
    for (int i = 0; i < 3; i++) {
        cm_tensor *next = cm_forward(stepper, cm_slice(x, 1, cuts[i], cuts[i + 1]), key, value);
        assert_close(cm_at(next, 0), cm_slice(whole, 1, cuts[i], cuts[i + 1]), 1e-5);
        key = cm_at(next, 1);
        value = cm_at(next, 2);
    }
    assert_type(key, "F32 [2, 2, 6, 4]");
}

TEST(masked_padding_in_front_changes_nothing) {
    cm_module *block = decoder();
    cm_tensor *x = cm_randn(CM_SHAPE(1, 5, 16));
    cm_tensor *padded = cm_forward(block, x, cm_greater(cm_arange(5), cm_scalar(1)));
    assert_close(cm_slice(padded, 1, 2, 5), cm_forward(block, cm_slice(x, 1, 2, 5)), 1e-5);
}

TEST(attention_drops_weights_in_training_only) {
    cm_module *layer = cm_nn_multihead_attention(4, 2, .dropout = 1);
    cm_tensor *x = cm_randn(CM_SHAPE(1, 3, 4));
    assert_equal(cm_forward(layer, x), cm_zeros(CM_SHAPE(1, 3, 4)));
    cm_set_training(layer, false);
    ck_assert(cm_item(cm_min(cm_abs(cm_forward(layer, x)))) > 0);
}

/* ---- Embeddings and losses ---- */

TEST(rows_that_are_looked_up_twice_add_their_gradients) {
    cm_tensor *table = cm_watch(COLUMN(5, 6, 7)), *rows = INTEGERS(1, 1, 2);
    assert_equal(cm_gradient(cm_embedding(rows, table), table), COLUMN(0, 2, 1));
    cm_tensor *padded = cm_embedding(rows, table, .padding_index = CM_SOME(-1));
    assert_equal(padded, COLUMN(6, 6, 7));
    assert_equal(cm_gradient(padded, table), COLUMN(0, 2, 0));
}

TEST(losses_stay_finite_at_the_extremes) {
    assert_equal(cm_bce_with_logits(FLOATS(1e30f, -1e30f, 1e30f), FLOATS(1, 0, 0),
                                    .reduction = CM_REDUCTION_NONE),
                 FLOATS(0, 0, 1e30f));
    ck_assert_double_eq(cm_item(cm_kl_div(FLOATS(-INFINITY, 0), FLOATS(0, 1))), 0);
    cm_tensor *logits = cm_reshape(FLOATS(-INFINITY, 0, 1, 1), CM_SHAPE(2, 2));
    ck_assert_double_eq_tol(
        cm_item(cm_cross_entropy(logits, INTEGERS(-100, 1), .ignore_index = CM_SOME(-100))), log(2),
        1e-6);
    cm_tensor *many = cm_full(CM_F16, CM_SHAPE(1000), 200);
    assert_equal(cm_l1_loss(many, cm_neg(many)), cm_full(CM_F16, CM_SCALAR_SHAPE, 400));
}

/* ---- Files ---- */

static void assert_kept(cm_module *net, cm_shape shape, int opset, const char *operators) {
    const cm_port inputs[] = {{"x", CM_F32, shape}, {0}};
    cm_export(net, "first.onnx", inputs, .opset = opset);
    ck_assert_str_eq(operators_of("first.onnx"), operators);
    cm_export(cm_import("first.onnx"), "second.onnx", inputs, .opset = opset);
    ck_assert_str_eq(operators_of("second.onnx"), operators);
}

TEST(files_show_each_layer_s_own_operator_and_keep_it) {
    cm_module *net = cm_nn_sequential(
        cm_nn_conv_transpose2d(2, 4, 2, .stride = 2), cm_nn_batch_norm(4), cm_nn_relu6(),
        cm_nn_avg_pool(2), cm_nn_leaky_relu(0.1), cm_nn_upsample(.scale = 2), cm_nn_elu(1),
        cm_nn_group_norm(2, 4), cm_nn_selu(), cm_nn_group_norm(4, 4), cm_nn_gelu(), cm_nn_silu(),
        cm_nn_adaptive_avg_pool(CM_SHAPE(1, 1)), cm_nn_softplus(), cm_nn_layer_norm(1),
        cm_nn_mish(), cm_nn_rms_norm(1), cm_nn_hardsigmoid(), cm_nn_hardswish());
    assert_kept(net, CM_SHAPE("batch", 2, "height", "width"), 24,
                "AveragePool BatchNormalization Clip ConvTranspose Elu Gelu GlobalAveragePool "
                "GroupNormalization HardSigmoid HardSwish InstanceNormalization LayerNormalization "
                "LeakyRelu Mish RMSNormalization Resize Selu Softplus Swish");
    cm_export(decoder(), "block.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", "m", 16))),
              .opset = 23);
    ck_assert(strstr(operators_of("block.onnx"), "Attention") &&
              strstr(operators_of("block.onnx"), "RotaryEmbedding"));
    cm_export(cm_nn_embedding(9, 2), "table.onnx", CM_INPUTS(CM_INPUT("x", CM_I64, CM_SHAPE("n"))));
    ck_assert_str_eq(operators_of("table.onnx"), "Gather");
}

TEST(an_adaptive_pool_from_12_to_7_exports) {
    cm_module *pool = cm_nn_adaptive_avg_pool(CM_SHAPE(7, 7));
    cm_tensor *line = cm_cast(cm_arange(12), CM_F32),
              *means = FLOATS(0.5f, 2, 4, 5.5f, 7, 9, 10.5f);
    cm_shape from = CM_SHAPE(1, 1, 12, 12), to = CM_SHAPE(1, 1, 7, 7);
    cm_tensor *x = cm_reshape(cm_mul(cm_unsqueeze(line, 1), line), from);
    cm_tensor *expected = cm_reshape(cm_mul(cm_unsqueeze(means, 1), means), to);
    assert_close(cm_forward(pool, x), expected, 1e-6);
    cm_export(pool, "pool.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, from)));
    assert_close(cm_forward(cm_import("pool.onnx"), x), expected, 1e-6);
}

/* ---- Mistakes ---- */

TEST(mistakes_are_named) {
    cm_tensor *rows = cm_zeros(CM_SHAPE(1, 4)), *image = cm_zeros(CM_SHAPE(1, 4, 3, 3));
    cm_tensor *sequence = cm_zeros(CM_SHAPE(1, 3, 4));
    cm_module *attention = cm_nn_multihead_attention(4, 2), *norm = cm_nn_batch_norm(3);
    assert_fails(cm_forward(cm_nn_batch_norm(4), rows), CM_ERROR_SHAPE, "more than one value");
    assert_fails(cm_forward(norm, image), CM_ERROR_SHAPE, "one element for each channel");
    ck_assert_double_eq(cm_item(cm_member(norm, "num_batches_tracked")), 0);
    assert_fails(cm_batch_norm(image, NULL, NULL, NULL, NULL), CM_ERROR_ARGUMENT, "batch_norm");
    assert_fails(cm_forward(cm_nn_layer_norm(1), rows), CM_ERROR_SHAPE, "it must end in [1]");
    assert_fails(cm_layer_norm(rows, NULL, NULL, .epsilon = -1), CM_ERROR_ARGUMENT, "epsilon");
    assert_fails(cm_group_norm(image, 0, NULL, NULL), CM_ERROR_SHAPE, "do not make 0 groups");
    assert_fails(cm_nn_group_norm(3, 4), CM_ERROR_ARGUMENT, "4 channels do not make 3 groups");
    assert_fails(cm_embedding(INTEGERS(-1), rows), CM_ERROR_RANGE, "out of range");
    assert_fails(cm_nn_embedding(3, 2, .padding_index = CM_SOME(3)), CM_ERROR_RANGE, "3 rows");
    assert_fails(cm_conv_transpose(image, image, NULL), CM_ERROR_SHAPE, "the input's channels");
    assert_fails(cm_forward(cm_nn_conv_transpose2d(4, 1, 2, .output_padding = 1), image),
                 CM_ERROR_SHAPE, "output padding");
    assert_fails(cm_adaptive_avg_pool(image, CM_SHAPE(2)), CM_ERROR_SHAPE, "a size for each axis");
    assert_fails(cm_interpolate(image, .mode = CM_INTERPOLATE_LINEAR), CM_ERROR_ARGUMENT,
                 "a scale or sizes");
    assert_fails(cm_interpolate(image, .scale = NAN), CM_ERROR_ARGUMENT, "not a scale");
    assert_fails(cm_nn_multihead_attention(4, 3), CM_ERROR_ARGUMENT, "does not make 3 heads");
    assert_fails(cm_forward(attention, rows), CM_ERROR_SHAPE, "it takes (batch, length, 4)");
    assert_fails(cm_forward(attention, sequence, sequence, sequence), CM_ERROR_SHAPE, "`.cross`");
    assert_fails(cm_forward(attention, sequence, rows), CM_ERROR_SHAPE,
                 "broadcast to [1, 2, 3, 3]");
    assert_fails(cm_rotary(image, cm_arange(3)), CM_ERROR_SHAPE, "the width must be even");
    assert_fails(cm_mse_loss(rows, rows, .delta = 1), CM_ERROR_ARGUMENT, "does not take 'delta'");
    assert_fails(cm_cross_entropy(rows, INTEGERS(0), .weight = FLOATS(1)), CM_ERROR_SHAPE,
                 "a weight for each class");
    assert_fails(cm_cross_entropy(rows, INTEGERS(-1), .ignore_index = CM_SOME(-100)),
                 CM_ERROR_RANGE, "label -1");
}
