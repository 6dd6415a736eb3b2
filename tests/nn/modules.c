#include "support/test.h"

#include <math.h>

static cm_tensor *residual(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *body = cm_forward(cm_child(self, "body"), x[0]);
    return cm_add(x[0], cm_mul(body, cm_member(self, "scale")));
}

static cm_module *make_residual(void) {
    cm_module *block = cm_module_new("Residual", residual, NULL, 0);
    cm_add_child(block, "body",
                 cm_nn_sequential(cm_nn_linear(2, 3), cm_nn_dropout(0.5),
                                  cm_nn_linear(3, 2, .no_bias = true)));
    cm_add_buffer(block, "count", INTEGERS(0));
    cm_add_parameter(block, "scale", FLOATS(2));
    return block;
}

static void assert_names(const cm_named *list, const char *const names[]) {
    for (; *names; list++, names++) ck_assert_pstr_eq(list->name, *names);
    ck_assert_ptr_null(list->name);
}

TEST(variables_have_pytorchs_names_and_order) {
    cm_module *block = make_residual();
    assert_names(cm_parameters(block),
                 CM_NAMES("scale", "body.0.weight", "body.0.bias", "body.2.weight"));
    assert_names(cm_variables(block),
                 CM_NAMES("scale", "count", "body.0.weight", "body.0.bias", "body.2.weight"));
    ck_assert_int_eq(cm_parameter_count(block), 1 + 6 + 3 + 6);
    assert_type(cm_member(block, "body.0.weight"), "F32 [3, 2]");
    ck_assert_str_eq(cm_module_type(cm_child(block, "body.1")), "Dropout");
    assert_fails(cm_member(block, "body.2.bias"), CM_ERROR_ARGUMENT,
                 "no parameter or buffer 'body.2.bias'");
}

TEST(a_module_computes_with_its_members_in_either_mode) {
    cm_module *block = make_residual();
    cm_tensor *x = cm_randn(CM_SHAPE(50, 2));
    cm_tensor *hidden =
        cm_linear(x, cm_member(block, "body.0.weight"), cm_member(block, "body.0.bias"));
    cm_tensor *expected =
        cm_add(x, cm_mul(cm_linear(hidden, cm_member(block, "body.2.weight"), NULL), cm_scalar(2)));
    ck_assert(cm_is_training(cm_child(block, "body.1")));
    ck_assert(cm_item(cm_max(cm_abs(cm_sub(cm_forward(block, x), expected)))) > 0.1);
    cm_set_training(block, false);
    assert_equal(cm_forward(block, x), expected);
}

TEST(a_tied_weight_is_one_parameter_with_both_gradients) {
    cm_module *pair = cm_module_new("Pair", NULL, NULL, 0);
    cm_tensor *first = cm_add_parameter(pair, "first", FLOATS(3)),
              *second = cm_add_parameter(pair, "second", first);
    assert_names(cm_parameters(pair), CM_NAMES("first"));
    cm_backward(cm_mul(first, second));
    assert_equal(cm_grad(first), FLOATS(6));
}

TEST(weights_start_as_in_pytorch) {
    cm_tensor *weight = cm_member(cm_nn_conv2d(32, 200, 5, .groups = 2), "weight");
    assert_type(weight, "F32 [200, 16, 5, 5]");
    ck_assert_double_eq_tol(cm_item(cm_max(cm_abs(weight))), 0.05, 1e-5);
    ck_assert_double_eq_tol(cm_item(cm_mean(weight)), 0, 5e-4);
    ck_assert_double_eq_tol(sqrt(cm_item(cm_mean(cm_mul(weight, weight)))), 0.05 / sqrt(3), 3e-4);
    assert_type(cm_member(cm_nn_conv2d(1, 1, 3, .kernels = {1}), "weight"), "F32 [1, 1, 1, 3]");
}

TEST(an_error_names_the_module_path) {
    cm_module *net = cm_nn_sequential(cm_nn_relu(), make_residual());
    assert_fails(cm_forward(net, cm_ones(CM_SHAPE(4, 5))), CM_ERROR_SHAPE,
                 "the weight takes 2 features, not 5, in 1.body.0");
}

TEST(a_module_remembers_a_failure_to_build_it) {
    cm_module *block = make_residual(), *outer = cm_nn_sequential(block);
    assert_fails(cm_add_child(block, "outer", outer), CM_ERROR_ARGUMENT, "cannot contain itself");
    assert_fails(cm_forward(outer, FLOATS(1, 2)), CM_ERROR_ARGUMENT, "cannot contain itself");
    assert_fails(cm_sgd(outer, 1), CM_ERROR_ARGUMENT, "cannot contain itself");
    assert_fails(cm_add_buffer(make_residual(), "scale", FLOATS(1)), CM_ERROR_ARGUMENT,
                 "already has a member named 'scale'");
    assert_fails(cm_nn_linear(-1, 2), CM_ERROR_SHAPE, "negative");
    assert_fails(cm_nn_conv1d(3, 4, 1, .groups = 2), CM_ERROR_ARGUMENT, "do not make 2 groups");
}
