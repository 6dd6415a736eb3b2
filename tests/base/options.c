/* Options from programs of other releases, and options that a call has no use for. */
#include "support/test.h"

TEST(fields_past_a_program_s_size_are_not_read) {
    cm_linear_options earlier = {offsetof(cm_linear_options, no_bias), .no_bias = true};
    ck_assert_int_eq(cm_parameter_count(cm_nn_linear_with(2, 3, &earlier)), 9);
}

TEST(a_later_release_s_option_is_refused_only_if_it_is_set) {
    struct later_options {
        size_t struct_size;
        bool no_bias, is_quantum;
        char end_;
    } later = {CM_OPTIONS_SIZE(struct later_options), true};
    ck_assert_int_eq(cm_parameter_count(cm_nn_linear_with(2, 3, (const void *)&later)), 6);
    later.is_quantum = true;
    assert_fails(cm_nn_linear_with(2, 3, (const void *)&later), CM_ERROR_UNSUPPORTED, "too new");
}

TEST(a_size_that_was_not_set_is_an_error_of_any_kind_of_result) {
    const char *advice = "set it to CM_OPTIONS_SIZE(cm_";
    cm_tensor *x = FLOATS(1);
    assert_fails(ck_assert(cm_status_of(cm_sum_with(x, &(cm_reduce_options){0}))),
                 CM_ERROR_ARGUMENT, advice);
    assert_fails(ck_assert(cm_print_with(stdout, x, &(cm_print_options){SIZE_MAX})),
                 CM_ERROR_ARGUMENT, advice);
    assert_fails(ck_assert(!cm_session_options_to_json(&(cm_session_options){0})),
                 CM_ERROR_ARGUMENT, advice);
    assert_fails(ck_assert(!*cm_csv_classes_with("a", &(cm_csv_options){0})), CM_ERROR_ARGUMENT,
                 advice);
}

TEST(an_option_of_another_call_is_refused) {
#define assert_refuses(call, field) assert_fails(call, CM_ERROR_ARGUMENT, "not take '" field "'")
    cm_tensor *x = cm_ones(CM_SHAPE(2, 2, 4)), *weight = cm_ones(CM_SHAPE(2, 2, 1));
    assert_refuses(cm_conv(x, weight, NULL, .no_bias = true), "no_bias");
    assert_refuses(cm_conv(x, weight, NULL, .output_paddings = {0, 1}), "output_paddings");
    assert_refuses(cm_conv_transpose(x, weight, NULL, .ceil_mode = true), "ceil_mode");
    assert_refuses(cm_nn_conv2d(2, 2, 3, .output_padding = 1), "output_padding");
    assert_refuses(cm_max_pool(x, 2, .exclude_padding = true), "exclude_padding");
    assert_refuses(cm_nn_avg_pool(2, .groups = 2), "groups");
    assert_refuses(cm_nn_batch_norm(2, .training = true), "training");
    assert_refuses(cm_nn_layer_norm(2, .momentum = 0.5), "momentum");
    assert_refuses(cm_nn_group_norm(1, 2, .shape = CM_SHAPE(2)), "shape");
    assert_refuses(cm_rms_norm(x, NULL, .no_affine = true), "no_affine");
    assert_refuses(cm_nn_multihead_attention(4, 2, .gated = true), "gated");
    assert_refuses(cm_nn_transformer_block(4, 2, 8, .cross = true), "cross");
}
