#include "support/test.h"
#include "trace/node.h"

static cm_tensor *halved(cm_tensor *x) {
    return cm_cast(x, CM_F16);
}

/* The types are those under torch.autocast on CUDA, but for the norm's, which is the CPU's. */
TEST(each_op_gets_the_type_of_its_rule) {
    cm_tensor *x = cm_randn(CM_SHAPE(2, 2, 4, 4)), *w = cm_randn(CM_SHAPE(4, 4));
    cm_tensor *filter = cm_randn(CM_SHAPE(2, 2, 3, 3)), *bias = cm_randn(CM_SHAPE(2));
    cm_tensor *half = halved(w), *places = cm_full(CM_I64, CM_SHAPE(1, 4), 2);
    cm_autocast(CM_F16);
    cm_tensor *narrow[] = {cm_matmul(w, w),       cm_matmul(half, w),
                           cm_linear(x, w, NULL), cm_conv(x, filter, bias),
                           cm_attention(x, x, x), cm_conv_transpose(x, filter, bias),
                           cm_gelu(half),         cm_layer_norm(half, FLOATS(1, 2, 3, 4), NULL)};
    cm_tensor *wide[] = {cm_add(half, w),
                         cm_sum(half),
                         cm_softmax(half, 1),
                         cm_exp(half),
                         cm_mse_loss(half, half),
                         cm_cross_entropy(half, INTEGERS(0, 1, 2, 3)),
                         cm_cross_entropy(half, INTEGERS(0, 1, 2, 3), .label_smoothing = 0.1),
                         cm_scatter_add(w, 0, places, cm_slice(half, 0, 0, 1))};
    for (size_t i = 0; i < COUNT(narrow); i++) ck_assert_int_eq(cm_dtype_of(narrow[i]), CM_F16);
    for (size_t i = 0; i < COUNT(wide); i++) ck_assert_int_eq(cm_dtype_of(wide[i]), CM_F32);
    assert_type(cm_matmul(cm_cast(w, CM_F64), cm_cast(w, CM_F64)), "F64 [4, 4]");
    assert_type(cm_matmul(cm_cast(w, CM_I64), cm_cast(w, CM_I64)), "I64 [4, 4]");
}

TEST(the_mode_ends_with_its_scope) {
    cm_tensor *w = cm_randn(CM_SHAPE(2, 2));
    cm_scope outer = cm_scope_begin();
    cm_autocast(CM_BF16);
    cm_scope inner = cm_scope_begin();
    assert_type(cm_matmul(w, w), "BF16 [2, 2]");
    cm_autocast(CM_F32);
    assert_type(cm_matmul(w, w), "F32 [2, 2]");
    cm_scope_end(inner);
    assert_type(cm_matmul(w, w), "BF16 [2, 2]");
    cm_scope_end(outer);
    assert_type(cm_matmul(w, w), "F32 [2, 2]");
    assert_fails(cm_autocast(CM_I8), CM_ERROR_ARGUMENT, "not I8");
}

/* One weight, used as it is and transposed. */
static cm_tensor *tied(void *w, cm_tensor *const x[]) {
    cm_tensor *y = cm_matmul(cm_tanh(cm_matmul(x[0], w)), cm_transpose(w, 0, 1));
    cm_tensor *loss = cm_cross_entropy(y, INTEGERS(0, 2));
    return cm_tuple(loss, cm_gradient(loss, w));
}

static cm_tensor *tied_by_hand(cm_tensor *w, cm_tensor *x) {
    cm_tensor *y =
        cm_matmul(cm_tanh(cm_matmul(halved(x), halved(w))), cm_transpose(halved(w), 0, 1));
    cm_tensor *loss = cm_cross_entropy(cm_cast(y, CM_F32), INTEGERS(0, 2));
    return cm_tuple(loss, cm_gradient(loss, w));
}

TEST(eager_and_compiled_code_follow_the_mode_and_the_weights) {
    cm_tensor *w = cm_parameter(cm_randn(CM_SHAPE(3, 5))), *x = cm_randn(CM_SHAPE(2, 3));
    cm_function *compiled = cm_compile(tied, w);
    cm_tensor *next = cm_randn(CM_SHAPE(3, 5)), *full = tied(w, &x);
    cm_tensor *mixed[] = {tied_by_hand(w, x), tied_by_hand(cm_watch(next), x)};
    assert_close(cm_call(compiled, CM_TENSORS(x)), full, 1e-6);
    ck_assert(cm_item(cm_at(full, 0)) != cm_item(cm_at(mixed[0], 0)));
    cm_autocast(CM_F16);
    for (int i = 0; i < 2; i++) {
        assert_close(tied(w, &x), mixed[i], 1e-6);
        assert_close(cm_at(cm_call(compiled, CM_TENSORS(x)), 0), cm_at(mixed[i], 0), 1e-6);
        assert_close(cm_call(compiled, CM_TENSORS(x)), mixed[i], 2e-3);
        cm_assign(w, next);
    }
}

TEST(an_eager_weight_is_converted_once) {
    cm_tensor *w = cm_parameter(cm_randn(CM_SHAPE(3, 3))), *x = cm_randn(CM_SHAPE(2, 3));
    cm_autocast(CM_F16);
    cm_tensor *first = cm_matmul(x, w), *second = cm_matmul(x, cm_transpose(w, 0, 1));
    ck_assert_ptr_eq(first->node->request.inputs[1]->storage,
                     second->node->request.inputs[1]->storage);
}

/* Its gradients are near 1e-9, which F16 holds only when they are scaled. */
static double faint_step(bool scaled) {
    cm_seed(1);
    cm_module *layer = cm_nn_linear(4, 4);
    cm_tensor *weight = cm_member(layer, "weight"), *before = cm_detach(weight);
    cm_optimizer *sgd = cm_sgd(layer, 0x1p30, .loss_scaling = scaled);
    cm_autocast(CM_F16);
    cm_minimize(sgd,
                cm_mul(cm_sum(cm_forward(layer, cm_ones(CM_SHAPE(1, 4)))), cm_scalar(0x1p-30)));
    return cm_item(cm_mean(cm_sub(before, weight)));
}

TEST(loss_scaling_keeps_faint_gradients) {
    ck_assert_double_eq(faint_step(false), 0);
    ck_assert_double_eq_tol(faint_step(true), 1, 1e-6);
}

TEST(a_stored_half_is_used_as_it_is) {
    cm_module *layer = cm_nn_linear(8, 4);
    cm_tensor *x = cm_randn(CM_SHAPE(2, 8));
    cm_autocast(CM_F16);
    cm_tensor *expected = cm_forward(layer, x);
    cm_convert_weights(layer, CM_F16);
    assert_equal(cm_forward(layer, x), expected);
}
