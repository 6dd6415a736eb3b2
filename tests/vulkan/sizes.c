/* Sizes that fill several tiles, that are empty, and that are past a device's limits. */
#include "vulkan/factors.h"

static cm_tensor *ripple(cm_tensor *y) {
    return cm_div(cm_sin(y), cm_scalar(8));
}

/* For operands that are not whole, where a sign could round either way. */
static cm_tensor *conv_smooth(cm_tensor *x, cm_tensor *w, cm_window_options options) {
    return conv_under(ripple, x, w, cm_sum(cm_flatten(w, 1), .axes = CM_AXES(1)), options);
}

static cm_tensor *pool_all(cm_tensor *x, int kernel, cm_window_options options) {
    options.struct_size = CM_OPTIONS_SIZE(cm_window_options);
    cm_window window = cm_window_from(&options, kernel);
    cm_tensor *y = cm_max_pool_with(x, kernel, &options);
    return cm_tuple(y, CM_APPLY(&cm_op_max_pool_indices, &window, x),
                    CM_APPLY(&cm_op_max_pool_gradient, &window, x, y));
}

TEST_EACH(products_and_windows_span_tiles, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    const int sizes[][3] = {{131, 37, 150}, {30, 19, 29}, {1, 2100, 70}, {70, 1, 3}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        cm_tensor *x = whole(CM_F32, CM_SHAPE(sizes[i][0], sizes[i][1])),
                  *bias = whole(CM_F32, CM_SHAPE(sizes[i][2]));
        cm_tensor *w = whole(CM_F32, CM_SHAPE(sizes[i][2], sizes[i][1]));
        assert_agrees(cm_linear(ON(x), ON(w), ON(bias)), 0);
    }
    cm_tensor *a = whole(CM_F32, CM_SHAPE(2, 1, 2, 1, 2, 1, 9, 5)),
              *b = whole(CM_F32, CM_SHAPE(2, 1, 2, 1, 2, 9, 7));
    assert_agrees(cm_matmul(cm_transpose(ON(a), -1, -2),
                            cm_slice_by(ON(b), -1, CM_DIM(-1), CM_DIM(-100), -2)),
                  0);

    cm_tensor *x = noise(CM_SHAPE(7, 34, 13, 12)), *w = noise(CM_SHAPE(38, 17, 3, 2));
    assert_agrees(conv_smooth(ON(x), ON(w), WINDOW(.groups = 2, .padding = 1)), 1e-4);
    cm_tensor *cube = noise(CM_SHAPE(2, 3, 7, 8, 9)), *taps = noise(CM_SHAPE(4, 3, 2, 3, 2));
    assert_agrees(conv_smooth(ON(cube), ON(taps),
                              WINDOW(.strides = {2, 1, 3}, .dilations = {3, 2, 1}, .padding = 2)),
                  1e-4);
    cm_tensor *ties = whole(CM_F32, CM_SHAPE(2, 3, 7, 8, 9));
    assert_agrees(pool_all(ON(ties), 3,
                           WINDOW(.strides = {1, 2, 2}, .dilations = {1, 2, 1}, .padding = 1,
                                  .ceil_mode = true)),
                  0);
}

/* Each is longer than the 65,535 iterations at which lavapipe silently stops. */
TEST_EACH(long_sums_are_whole, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *x = whole(CM_F32, CM_SHAPE(3, 200001)), *index = indices(CM_SHAPE(3, 200001), 5);
    cm_tensor *bins = whole(CM_F32, CM_SHAPE(3, 5)), *labels = INTEGERS(0, 200000, 77777);
    assert_agrees(cm_sum(ON(x)), 0);
    assert_agrees(cm_sum(ON(x), .axes = CM_AXES(1)), 0);
    assert_agrees(cm_matmul(ON(x), cm_transpose(ON(x), 0, 1)), 0);
    assert_agrees(cm_scatter_add(ON(bins), 1, ON(index), ON(x)), 0);
    assert_agrees(cm_log_softmax(ON(x), 1), 1e-5);
    assert_agrees(cm_cross_entropy(ON(x), ON(labels)), 1e-5);
    /* Ties, and a winner in the last slice. */
    cm_tensor *peaked = cm_pad(x, CM_SHAPE(0), CM_SHAPE(2), 9);
    assert_agrees(cm_argmax(ON(peaked), 1), 0);
    assert_agrees(cm_argmin(ON(peaked), 1), 0);

    cm_window window = cm_window_from(NULL, 0);
    window.result = CM_SHAPE(1, 1, 1);
    cm_tensor *line = cm_unsqueeze(x, 1);
    assert_agrees(CM_APPLY(&cm_op_conv_weight_gradient, &window, ON(line), ON(line)), 0);
    assert_fails(cm_max_pool(cm_to(line, vulkan), 70000), CM_ERROR_UNSUPPORTED,
                 "a window's size is 70000");
}

TEST(the_devices_own_limits_are_kept) {
    /* These are lavapipe's, and a GPU's are too high to reach. */
    setenv("CAMEO_VULKAN_MAX_BINDING", "134217728", true);
    setenv("CAMEO_VULKAN_MAX_GROUPS", "65535", true);
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    /* More than a binding holds, and more than a row of workgroups covers. */
    enum { ROWS = 8500, COLUMNS = 4000 };
    ck_assert((size_t)ROWS * COLUMNS * sizeof(float) > state_of(vulkan)->limits.binding_range);
    cm_tensor *rows = cm_unsqueeze(whole(CM_F32, CM_SHAPE(ROWS)), 1),
              *columns = whole(CM_F32, CM_SHAPE(COLUMNS));
    cm_tensor *large = cm_add(cm_to(rows, vulkan), cm_to(columns, vulkan));
    ck_assert(!memcmp(cm_data(large), cm_data(cm_add(rows, columns)),
                      (size_t)ROWS * COLUMNS * sizeof(float)));
    assert_equal(cm_sum(large, .axes = CM_AXES(0)),
                 cm_add(cm_sum(rows), cm_mul(columns, cm_scalar(ROWS))));

    cm_tensor *tall = cm_reshape(cm_slice(large, 0, 0, 2100), CM_SHAPE(-1, 1));
    ck_assert(cm_size(tall, 0) > (int64_t)state_of(vulkan)->limits.groups[0] * 128);
    ck_assert(!memcmp(cm_data(cm_max(tall, .axes = CM_AXES(1))), cm_data(tall),
                      (size_t)cm_size(tall, 0) * sizeof(float)));
}

TEST_EACH(work_is_cut_to_small_limits, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_vk_limits *limits = &state_of(vulkan)->limits;
    limits->binding_range = 16384;
    limits->binding_alignment = 256;
    limits->groups[0] = 2;
    cm_tensor *x = noise(CM_SHAPE(101, 103)), *index = indices(CM_SHAPE(101, 90), 103);
    cm_tensor *labels = indices(CM_SHAPE(101), 103), *small = whole(CM_F32, CM_SHAPE(3, 37, 35));
    assert_agrees(cm_mul(ON(x), cm_slice(ON(x), 0, 50, 51)), 0);
    assert_agrees(cm_pad(cm_transpose(ON(x), 0, 1), CM_SHAPE(1, 2), CM_SHAPE(3, 0), 7), 0);
    assert_agrees(cm_gather(ON(x), 1, ON(index)), 0);
    cm_tensor *counts = whole(CM_F32, CM_SHAPE(101, 103));
    assert_agrees(cm_scatter_add(ON(counts), 1, ON(index), cm_slice(ON(counts), 1, 3, 93)), 0);
    assert_agrees(cm_softmax(ON(x), 1), 1e-6);
    assert_agrees(cm_cross_entropy(ON(x), ON(labels)), 1e-6);
    assert_agrees((cm_seed(3), cm_rand_like(ON(x))), 0);
    assert_agrees(cm_matmul(cm_transpose(ON(small), 1, 2), ON(small)), 0);
    assert_agrees(cm_sum(ON(small), .axes = CM_AXES(0)), 0);
    assert_agrees(pool_all(ON(small), 2, WINDOW(.stride = 2)), 0);

    cm_tensor *large = cm_to(x, vulkan);
    assert_agrees(cm_matmul(ON(x), cm_transpose(ON(x), 0, 1)), 1e-5);
    assert_agrees(cm_gather(ON(x), 0, ON(cm_remainder(index, cm_scalar(101)))), 0);
    limits->groups[1] = 1;
    assert_fails(cm_neg(large), CM_ERROR_UNSUPPORTED, "workgroups are more than");
}

TEST(the_highest_rank_is_walked) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = whole(CM_F32, CM_SHAPE(2, 3, 2, 3, 2, 3, 2, 3));
    assert_agrees(cm_sub(cm_permute(ON(x), CM_AXES(6, 5, 4, 3, 2, 1, 0, 7)), ON(x)), 0);
    assert_agrees(cm_sum(ON(x), .axes = CM_AXES(0, 2, 4, 6)), 0);
    assert_agrees(cm_max(ON(x), .axes = CM_AXES(1, 3, 5, 7)), 0);
}

static cm_tensor *empty_product(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_linear(x[0], x[1], x[2]);
}

TEST_EACH(empty_tensors_work, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *none = noise(CM_SHAPE(3, 0)), *some = noise(CM_SHAPE(3, 2)),
              *bias = noise(CM_SHAPE(3));
    cm_tensor *no_index = indices(CM_SHAPE(3, 0), 1), *zeros = indices(CM_SHAPE(3, 2), 1);
    assert_agrees(cm_exp(ON(none)), 0);
    assert_agrees(cm_sum(ON(none), .axes = CM_AXES(1)), 0);
    assert_agrees(cm_max(ON(none)), 0);
    assert_agrees(cm_min(ON(no_index)), 0);
    assert_agrees(cm_concat(CM_TENSORS(ON(none), ON(some), ON(none)), 1), 0);
    assert_agrees(cm_scatter_add(ON(some), 1, ON(no_index), ON(none)), 0);
    assert_agrees(cm_linear(ON(none), ON(none), ON(bias)), 0);
    cm_function *compiled = cm_compile(empty_product, NULL, .no_fallback = true);
    assert_agrees(cm_call(compiled, CM_TENSORS(ON(none), ON(none), ON(bias))), 0);
    cm_tensor *no_images = noise(CM_SHAPE(0, 2, 5)), *w = noise(CM_SHAPE(3, 2, 2));
    assert_agrees(conv_smooth(ON(no_images), ON(w), WINDOW(.padding = 1)), 0);
    assert_fails(cm_gather(cm_to(none, vulkan), 1, cm_to(zeros, vulkan)), CM_ERROR_RANGE,
                 "index 0 is out of range for size 0");
    assert_fails(cm_cross_entropy(cm_to(none, vulkan), cm_to(INTEGERS(0, 0, 0), vulkan)),
                 CM_ERROR_RANGE, "label 0 is not one of 0 classes");
}
