#include "support/test.h"

TEST(gradients_accumulate_until_cleared) {
    cm_tensor *w = cm_parameter(FLOATS(1, 2));
    ck_assert_ptr_null(cm_grad(w));
    ck_assert(!cm_backward(cm_sum(cm_mul(w, w))));
    assert_equal(cm_grad(w), FLOATS(2, 4));
    ck_assert(!cm_backward(cm_sum(w)));
    assert_equal(cm_grad(w), FLOATS(3, 5));
    ck_assert(!cm_clear_grad(w));
    ck_assert_ptr_null(cm_grad(w));
}

TEST(detach_no_grad_and_freezing_each_end_the_history) {
    cm_tensor *w = cm_parameter(FLOATS(3));
    assert_equal(cm_gradient(cm_mul(w, cm_detach(w)), w), FLOATS(3));
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    cm_tensor *square = cm_scope_return(scope, cm_mul(w, w));
    assert_equal(cm_gradient(cm_mul(square, w), w), FLOATS(9));
    assert_fails(cm_backward(square), CM_ERROR_ARGUMENT, "has no history");
    cm_set_trainable(w, false);
    ck_assert(!cm_requires_grad(cm_mul(w, w)));
    assert_fails(cm_gradient(cm_mul(w, w), w), CM_ERROR_ARGUMENT, "no history is kept");
}

TEST(history_keeps_the_value_that_was_read) {
    cm_tensor *w = cm_parameter(FLOATS(3)), *square = cm_mul(w, w);
    cm_assign(w, FLOATS(100));
    assert_equal(cm_gradient(square, w), FLOATS(6));
}

TEST(gradients_of_gradients_go_on) {
    cm_tensor *x = cm_watch(FLOATS(2)), *y = cm_mul(cm_mul(x, x), cm_mul(x, x));
    const float derivatives[] = {32, 48, 48, 24, 0};
    for (size_t i = 0; i < COUNT(derivatives); i++) {
        y = cm_gradient(y, x);
        assert_equal(y, FLOATS(derivatives[i]));
    }
}

TEST(targets_may_depend_on_each_other_or_go_unused) {
    cm_tensor *x = cm_watch(FLOATS(3)), *square = cm_mul(x, x), *unused = cm_watch(FLOATS(1, 1));
    assert_equal(cm_gradients(cm_mul(square, x), CM_TENSORS(square, x, unused)),
                 cm_tuple(FLOATS(3), FLOATS(27), FLOATS(0, 0)));
}

TEST(repeated_rows_add_up) {
    cm_tensor *table = cm_parameter(cm_ones(CM_SHAPE(3, 1)));
    assert_equal(cm_flatten(cm_gradient(cm_index_select(table, 0, INTEGERS(1, 1, 2)), table), 0),
                 FLOATS(0, 2, 1));
}

TEST(many_equal_maxima_share_the_gradient_even_in_f16) {
    cm_tensor *x = cm_watch(cm_full(CM_F16, CM_SHAPE(70000), 1));
    assert_equal(cm_gradient(cm_max(x), x), cm_full(CM_F16, CM_SHAPE(70000), 1.0 / 70000));
}

TEST(kinks_and_zeros_follow_pytorch) {
    cm_tensor *zero = cm_watch(FLOATS(0));
    assert_equal(cm_gradient(cm_relu(zero), zero), FLOATS(0));
    assert_equal(cm_gradient(cm_abs(zero), zero), FLOATS(0));
    assert_equal(cm_gradient(cm_maximum(zero, cm_scalar(0)), zero), FLOATS(0.5f));
    assert_equal(cm_gradient(cm_pow(zero, cm_scalar(0)), zero), FLOATS(0));
    cm_tensor *two = cm_watch(FLOATS(2));
    assert_equal(cm_gradient(cm_pow(FLOATS(0), two), two), FLOATS(0));
}

TEST(a_loss_must_be_one_float) {
    assert_fails(cm_backward(cm_parameter(FLOATS(1, 2))), CM_ERROR_SHAPE,
                 "one element, but is F32 [2]");
    assert_fails(cm_parameter(INTEGERS(1)), CM_ERROR_SHAPE, "only floats");
}

TEST(a_long_chain_is_differentiated_and_freed_without_recursion) {
    cm_tensor *x = cm_watch(FLOATS(1));
    cm_scope scope = cm_scope_begin();
    cm_tensor *y = x;
    for (int i = 0; i < 100000; i++) y = cm_add(y, x);
    y = cm_scope_return(scope, y);
    cm_no_grad();
    assert_equal(cm_gradient(y, x), FLOATS(100001));
}
