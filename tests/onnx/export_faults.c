/* Faults that users of other exporters have met. Tied weights and repeated outputs are in export.c,
 * and saving twice is in saving.c. */
#include "onnx/cases.h"

static cm_tensor *run_file(const char *path, cm_tensor *x) {
    return cm_session_run(cm_session_open(path, .provider = "cpu"), CM_TENSORS(x));
}

/* (B, T, 8) to (B, 2, T, 4), attention within each head, and back. */
static cm_tensor *two_heads(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_dim batch = cm_dim_of(x[0], 0), length = cm_dim_of(x[0], 1);
    cm_tensor *heads = cm_transpose(cm_reshape(x[0], CM_SHAPE(batch, length, 2, 4)), 1, 2);
    cm_tensor *weights = cm_softmax(cm_matmul(heads, cm_transpose(heads, 2, 3)), -1);
    return cm_reshape(cm_transpose(cm_matmul(weights, heads), 1, 2), CM_SHAPE(batch, length, 8));
}

TEST(a_split_into_heads_runs_at_other_sizes) {
    cm_export_function(
        two_heads, NULL, "f.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", "length", 8))),
        .verify = &(cm_verification){0}, .examples = CM_TENSORS(cm_randn(CM_SHAPE(2, 3, 8))));
    cm_tensor *x = cm_randn(CM_SHAPE(5, 7, 8));
    assert_close(run_file("f.onnx", x), two_heads(NULL, CM_TENSORS(x)), 1e-6);
}

static cm_tensor *slope_of_square(void *unused, cm_tensor *const inputs[]) {
    (void)unused;
    cm_tensor *x = cm_watch(inputs[0]);
    return cm_gradient(cm_mul(x, x), x);
}

/* tests/vulkan/export.c has the same from a device. */
TEST(a_gradient_is_not_frozen) {
    cm_export_function(slope_of_square, NULL, "f.onnx",
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(1))),
                       .verify = &(cm_verification){0}, .examples = CM_TENSORS(FLOATS(1)));
    assert_equal(run_file("f.onnx", FLOATS(3)), FLOATS(6));
}

TEST(a_frozen_batch_norm_keeps_its_statistics_in_a_model_that_is_training) {
    cm_module *net = cm_nn_sequential(cm_nn_batch_norm(1, .frozen = true));
    cm_tensor *x = cm_reshape(FLOATS(0, 4), CM_SHAPE(2, 1));
    assert_close(cm_forward(net, x), x, 1e-4);
    for (int training = 0; training < 2; training++) {
        cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 1))),
                  .training = training);
        assert_close(run_file("net.onnx", x), x, 1e-4);
    }
}

TEST_EACH(an_uneven_adaptive_pool_equals_eager, 2) {
    cm_module *pool = cm_nn_adaptive_avg_pool(CM_SHAPE(7, 7));
    cm_shape shape = _i ? CM_SHAPE("batch", 3, "height", "width") : CM_SHAPE("batch", 3, 12, 12);
    cm_export(pool, "pool.onnx", CM_INPUTS({"x", CM_F32, shape}), .verify = &(cm_verification){0});
    cm_tensor *x = cm_randn(CM_SHAPE(2, 3, 12, 12));
    assert_close(run_file("pool.onnx", x), cm_forward(pool, x), 1e-6);
}
