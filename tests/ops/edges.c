/* Types, empty tensors, extreme values and misuse. */
#include "ops/elementwise.h"
#include "ops/random.h"
#include "support/test.h"

#include <math.h>

static cm_tensor *vector(cm_dtype dtype) {
    return cm_full(dtype, CM_SHAPE(2), 3);
}

TEST(types_are_promoted_as_in_pytorch) {
    assert_type(cm_add(vector(CM_U8), vector(CM_I8)), "I16 [2]");
    assert_type(cm_add(vector(CM_I64), vector(CM_F16)), "F16 [2]");
    assert_type(cm_add(vector(CM_BF16), vector(CM_F16)), "F32 [2]");
    assert_type(cm_add(vector(CM_F32), cm_constant(CM_F64, 1)), "F32 [2]");
    assert_type(cm_add(vector(CM_I32), cm_constant(CM_F64, 1)), "F64 [2]");
    assert_type(cm_add(vector(CM_U8), cm_scalar(1)), "U8 [2]");
    assert_type(cm_add(vector(CM_U8), cm_scalar(0.5)), "F32 [2]");
    assert_type(cm_div(vector(CM_I64), vector(CM_I64)), "F32 [2]");
    assert_type(cm_sqrt(vector(CM_I32)), "F32 [2]");
    assert_type(cm_sum(vector(CM_U8)), "I64 []");
}

TEST(a_literal_keeps_its_precision) {
    ck_assert(cm_item(cm_mul(cm_constant(CM_F64, 1), cm_scalar(0.1))) == 0.1);
    ck_assert(cm_item(cm_less(cm_constant(CM_U8, 200), cm_scalar(300))) == 1);
    assert_equal(cm_mul(cm_constant(CM_F16, 0.25), cm_scalar(131072)), cm_constant(CM_F16, 32768));
}

TEST(integers_wrap_and_never_raise_a_signal) {
    assert_equal(CM_MAP(CM_DIV, INTEGERS(7, -7, 1, INT64_MIN), INTEGERS(2, 2, 0, -1)),
                 INTEGERS(3, -3, 0, INT64_MIN));
    assert_equal(cm_add(INTEGERS(INT64_MAX, (1LL << 53) + 1), INTEGERS(1)),
                 INTEGERS(INT64_MIN, (1LL << 53) + 2));
    assert_equal(cm_pow(INTEGERS(3, 2, -1), INTEGERS(39, -1, -3)),
                 INTEGERS(4052555153018976267, 0, -1));
    assert_equal(cm_cast(FLOATS(NAN, 1e30f, -1e30f, -2.9f), CM_I64),
                 INTEGERS(0, INT64_MAX, INT64_MIN, -2));
    assert_equal(cm_cast(cm_cast(INTEGERS(200, -129), CM_I8), CM_I64), INTEGERS(-56, 127));
    assert_equal(cm_matmul(INTEGERS(1LL << 53, 1), INTEGERS(1, 1)),
                 cm_squeeze(INTEGERS((1LL << 53) + 1), 0));
}

TEST(nan_is_passed_on) {
    cm_tensor *x = FLOATS(1, NAN, 3, -1), *planes = cm_reshape(x, CM_SHAPE(1, 1, 4));
    assert_equal(cm_relu(x), FLOATS(1, NAN, 3, 0));
    assert_equal(cm_maximum(cm_scalar(2), x), FLOATS(2, NAN, 3, 2));
    assert_equal(cm_minimum(x, cm_scalar(2)), FLOATS(1, NAN, 2, -1));
    assert_equal(cm_flatten(cm_max_pool(planes, 2), 0), FLOATS(NAN, 3));
    assert_equal(cm_softmax(x, 0), FLOATS(NAN, NAN, NAN, NAN));
    ck_assert(isnan(cm_item(cm_max(x))) && cm_item(cm_argmax(x, 0)) == 1);
}

TEST(large_values_stay_accurate) {
    assert_close(cm_softmax(FLOATS(1e4f, 1e4f, -INFINITY), 0), FLOATS(0.5f, 0.5f, 0), 1e-7);
    assert_close(cm_log_softmax(FLOATS(1e9f, 1e9f), 0), FLOATS(-0.6931472f, -0.6931472f), 1e-7);
    assert_close(cm_cross_entropy(FLOATS(-500, 500), cm_constant(CM_I32, 0)), cm_scalar(1000),
                 1e-7);
    assert_equal(cm_sigmoid(FLOATS(-200, 200)), FLOATS(0, 1));
    ck_assert(cm_item(cm_sum(cm_ones(CM_SHAPE(20000000)))) == 2e7);
    ck_assert(cm_item(cm_mean(cm_full(CM_F16, CM_SHAPE(70000), 3))) == 3);
}

static cm_tensor *gradient_of_maximum(void *unused, cm_tensor *const inputs[]) {
    (void)unused;
    cm_tensor *x = cm_watch(inputs[0]);
    return cm_mul(cm_cast(cm_gradient(cm_max(x), x), CM_F32), cm_scalar(70000));
}

/* More of them tie than a half can count. Their share is a subnormal half, good to 0.2 %. */
TEST(many_equal_halves_share_the_gradient_of_their_maximum) {
    cm_tensor *ones = cm_ones(CM_SHAPE(70000)), *halves[] = {cm_cast(ones, CM_F16), NULL};
    assert_close(gradient_of_maximum(NULL, halves), ones, 1e-3);
    assert_close(cm_call(cm_compile(gradient_of_maximum, NULL), halves), ones, 1e-3);
}

TEST(padding_never_wins_a_pool) {
    cm_tensor *x = cm_watch(cm_reshape(FLOATS(-INFINITY, -2, -3), CM_SHAPE(1, 1, 3)));
    cm_tensor *y = cm_max_pool(x, 2, .padding = 1, .stride = 1);
    assert_equal(cm_flatten(y, 0), FLOATS(-INFINITY, -2, -2, -3));
    assert_equal(cm_flatten(cm_gradient(y, x), 0), FLOATS(1, 2, 1));
}

TEST(empty_tensors_work) {
    assert_equal(cm_linear(cm_ones(CM_SHAPE(1, 0)), cm_ones(CM_SHAPE(2, 0)), FLOATS(1, 2)),
                 cm_unsqueeze(FLOATS(1, 2), 0));
    assert_equal(cm_sum(cm_ones(CM_SHAPE(0, 2)), .axes = CM_AXES(0)), FLOATS(0, 0));
    assert_equal(cm_max(cm_ones(CM_SHAPE(2, 0)), .axes = CM_AXES(1)), FLOATS(-INFINITY, -INFINITY));
    assert_equal(cm_concat(CM_TENSORS(cm_slice(FLOATS(1, 2), 0, 5, 9), FLOATS(3)), 0), FLOATS(3));
    cm_tensor *weight = cm_watch(cm_ones(CM_SHAPE(2, 1, 3, 3)));
    cm_tensor *y = cm_max_pool(cm_conv(cm_ones(CM_SHAPE(0, 1, 4, 4)), weight, NULL), 2);
    assert_type(y, "F32 [0, 2, 1, 1]");
    assert_equal(cm_gradient(y, weight), cm_zeros(CM_SHAPE(2, 1, 3, 3)));
    assert_equal(cm_conv(cm_ones(CM_SHAPE(1, 0, 2)), cm_ones(CM_SHAPE(1, 0, 1)), FLOATS(5)),
                 cm_full(CM_F32, CM_SHAPE(1, 1, 2), 5));
}

TEST(halves_compute_in_f32) {
    cm_tensor *ones = cm_full(CM_F16, CM_SHAPE(1, 4096), 1);
    assert_equal(cm_linear(ones, ones, NULL), cm_full(CM_F16, CM_SHAPE(1, 1), 4096));
    cm_tensor *line = cm_full(CM_BF16, CM_SHAPE(1, 1, 512), 1);
    assert_equal(cm_conv(line, line, NULL), cm_full(CM_BF16, CM_SHAPE(1, 1, 1), 512));
}

TEST(misuse_names_the_op_and_the_shapes) {
    cm_tensor *x = cm_ones(CM_SHAPE(2, 3)), *image = cm_ones(CM_SHAPE(1, 3, 4, 4));
    assert_fails(cm_add(x, FLOATS(1, 2)), CM_ERROR_SHAPE,
                 "add of F32 [2, 3] and F32 [2]: the shapes do not");
    assert_fails(cm_reshape(x, CM_SHAPE(4, -1)), CM_ERROR_SHAPE,
                 "no single size completes [4, -1]");
    assert_fails(cm_reshape(x, CM_SHAPE(7)), CM_ERROR_SHAPE, "[7] has another number");
    assert_fails(cm_permute(x, CM_AXES(0, 0)), CM_ERROR_SHAPE, "twice");
    assert_fails(cm_expand(x, CM_SHAPE(3)), CM_ERROR_SHAPE, "does not broadcast to [3]");
    assert_fails(cm_sum(x, .axes = CM_AXES(2)), CM_ERROR_SHAPE, "axis 2 is out of range");
    assert_fails(cm_unsqueeze(cm_ones(CM_SHAPE(1, 1, 1, 1, 1, 1, 1, 1)), 0), CM_ERROR_SHAPE,
                 "0 to 8 axes");
    assert_fails(cm_conv(image, cm_ones(CM_SHAPE(1, 2, 3, 3)), NULL), CM_ERROR_SHAPE,
                 "takes 2 channels, not 3");
    assert_fails(cm_max_pool(image, 5), CM_ERROR_SHAPE, "larger than the padded input");
    assert_fails(cm_max_pool(image, 2, .stride = -1), CM_ERROR_SHAPE, "must be positive");

    assert_fails(cm_mse_loss(x, FLOATS(1, 2, 3)), CM_ERROR_SHAPE, "the shapes differ");
    assert_fails(cm_cross_entropy(x, FLOATS(0, 1)), CM_ERROR_SHAPE, "labels must be integers");
    assert_fails(cm_cross_entropy(x, INTEGERS(0, -1)), CM_ERROR_RANGE,
                 "label -1 is not one of 3 classes");
    assert_fails(cm_index_select(x, 1, INTEGERS(3)), CM_ERROR_RANGE,
                 "index 3 is out of range for size 3");
    assert_fails(cm_scatter_add(FLOATS(1), 0, INTEGERS(-2), FLOATS(1)), CM_ERROR_RANGE, "index -2");
}

/* ---- Random numbers ---- */

/* The known answers that its authors publish with Random123. */
TEST(the_generator_is_philox) {
    uint32_t words[4];
    cm_philox((cm_key){0, 0}, 0, words);
    ck_assert_mem_eq(words, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}),
                     sizeof words);
    cm_philox((cm_key){0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88, words);
    ck_assert_mem_eq(words, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}),
                     sizeof words);
}

TEST(a_seed_repeats_and_draws_differ) {
    cm_seed(5);
    cm_tensor *first = cm_rand(CM_SHAPE(99)), *second = cm_rand(CM_SHAPE(99));
    ck_assert(cm_item(cm_sum(cm_equal(first, second))) == 0);
    cm_seed(5);
    assert_equal(cm_rand(CM_SHAPE(99)), first);
}

TEST(normal_numbers_and_dropout_have_the_right_moments) {
    cm_tensor *x = cm_randn(CM_SHAPE(200000));
    ck_assert_double_eq_tol(cm_item(cm_mean(x)), 0, 0.01);
    ck_assert_double_eq_tol(cm_item(cm_mean(cm_mul(x, x))), 1, 0.015);
    ck_assert_double_eq_tol(cm_item(cm_mean(cm_less(cm_abs(x), cm_scalar(1)))), 0.6827, 0.005);
    cm_tensor *kept = cm_dropout(cm_ones(CM_SHAPE(200000)), 0.25);
    ck_assert_double_eq_tol(cm_item(cm_mean(cm_equal(kept, cm_scalar(0)))), 0.25, 0.005);
    ck_assert_double_eq_tol(cm_item(cm_max(kept)), 4.0 / 3, 1e-6);
}
