/* Products in each type, with chains after them, and past the device's limits. */
#include "vulkan/factors.h"

TEST_EACH(halves_are_read_as_they_are, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    const cm_dtype types[] = {CM_F16, CM_BF16};
    for (size_t i = 0; i < COUNT(types); i++) {
        cm_tensor *x = whole(types[i], CM_SHAPE(36, 40)),
                  *w = whole(types[i], CM_SHAPE(43 + (int)i, 40));
        cm_tensor *bias = whole(types[i], CM_SHAPE(43 + (int)i));
        assert_agrees(cm_linear(ON(x), ON(w), ON(bias)), 0);
    }
    cm_tensor *x = whole(CM_F16, CM_SHAPE(3, 6, 9)), *w = whole(CM_F16, CM_SHAPE(5, 6, 3));
    assert_agrees(cm_conv(ON(x), ON(w), NULL, .padding = 1), 0);
    /* In F16, a running sum of ones would stop at 2048. */
    cm_tensor *ones = cm_cast(cm_ones(CM_SHAPE(3, 4096)), CM_F16);
    assert_agrees(cm_matmul(ON(ones), turned(ON(ones))), 0);
}

TEST(a_pointwise_convolution_reads_vectors) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *x = whole(CM_F32, CM_SHAPE(3, 40, 4, 6)), *w = whole(CM_F32, CM_SHAPE(48, 40, 1, 1));
    assert_agrees(conv_all(ON(x), ON(w), NULL, WINDOW(.stride = 1)), 0);
}

TEST(integer_products_wrap) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    const cm_dtype types[] = {CM_I8, CM_U16, CM_I32, CM_I64};
    for (size_t i = 0; i < COUNT(types); i++) {
        cm_tensor *big =
            cm_mul(indices(CM_SHAPE(2, 7, 33), 1 << 20), indices(CM_SHAPE(2, 7, 33), 1 << 20));
        cm_tensor *x = cm_cast(big, types[i]);
        assert_agrees(cm_matmul(ON(x), turned(ON(x))), 0);
    }
    cm_tensor *row = whole(CM_I32, CM_SHAPE(2, 70001)), *bias = whole(CM_I32, CM_SHAPE(2));
    assert_agrees(cm_linear(ON(row), ON(row), ON(bias)), 0);
}

static cm_tensor *stored_products(cm_tensor *x, cm_tensor *values, int block) {
    cm_tensor *w = cm_store_as(cm_parameter(values), CM_Q8, .block = block);
    cm_tensor *y = cm_linear(x, w, NULL);
    cm_tensor *filters = cm_store_as(cm_parameter(cm_unsqueeze(values, 1)), CM_Q8, .block = block);
    return cm_tuple(y, cm_matmul(y, w), cm_conv(cm_unsqueeze(x, 1), filters, NULL, .padding = 2));
}

TEST_EACH(q8_is_expanded_as_it_is_read, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    /* (rows, depth, block): the last block is short, and the last case has no vectors. */
    const int cases[][3] = {{1, 200, 32}, {70, 200, 32}, {3, 45, 7}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        cm_tensor *x = noise(CM_SHAPE(cases[i][0], cases[i][1])),
                  *w = noise(CM_SHAPE(52, cases[i][1]));
        assert_agrees(stored_products(ON(x), ON(w), cases[i][2]), 1e-4);
    }
}

TEST_EACH(operands_over_the_binding_range_are_cut, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_vk_limits *limits = &state_of(vulkan)->limits;
    limits->binding_range = 1 << 17;
    limits->binding_alignment = 256;
    limits->groups[0] = 5;
    cm_tensor *table = whole(CM_F32, CM_SHAPE(1203, 64)), *x = whole(CM_F32, CM_SHAPE(2, 20, 64));
    cm_tensor *g = whole(CM_F32, CM_SHAPE(40, 1203));
    assert_agrees(cm_linear(ON(x), ON(table), NULL), 0);
    assert_agrees(cm_matmul(ON(g), ON(table)), 0);
    assert_agrees(cm_matmul(turned(ON(g)), cm_reshape(ON(x), CM_SHAPE(40, 64))), 0);
    assert_agrees(cm_matmul(cm_flip(ON(g), CM_AXES(0, 1)), cm_flip(ON(table), CM_AXES(0))), 0);
    /* Both factors are as far over, so that cutting either leaves the worst as it was. */
    cm_tensor *wide = whole(CM_F32, CM_SHAPE(16, 3000));
    assert_agrees(cm_linear(ON(wide), ON(wide), NULL), 0);
    cm_tensor *images = whole(CM_F32, CM_SHAPE(9, 6, 30, 28)),
              *w = whole(CM_F32, CM_SHAPE(8, 6, 3, 3));
    assert_agrees(conv_all(ON(images), ON(w), NULL, WINDOW(.padding = 1)), 0);
    cm_tensor *image = whole(CM_F32, CM_SHAPE(1, 6, 90, 84));
    assert_agrees(conv_all(ON(image), ON(w), NULL, WINDOW(.padding = 1)), 0);

    cm_tensor *plane = cm_to(whole(CM_F32, CM_SHAPE(1, 1, 200, 200)), vulkan);
    assert_fails(cm_conv(plane, cm_to(whole(CM_F32, CM_SHAPE(1, 1, 3, 3)), vulkan), NULL),
                 CM_ERROR_UNSUPPORTED, "the limit on this Vulkan device is 131072");
}

/* Each result is used twice, and the other operands lie along each axis in turn. */
static cm_tensor *finished_products(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *sums = cm_linear(x[0], x[1], x[2]),
              *planes = cm_conv(x[4], x[5], NULL, .padding = 1);
    return cm_tuple(sums, cm_cast(cm_mul(cm_relu(sums), x[3]), CM_F16),
                    cm_relu(cm_add(cm_mul(planes, x[6]), x[4])));
}

TEST_EACH(a_chain_finishes_a_product, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    /* Rows of whole vectors in one mode, and not in the other; and the convolution is cut. */
    state_of(vulkan)->limits.binding_range = 1 << 17;
    const int columns = 44 + _i, side = 28 + _i;
    cm_tensor *const *inputs =
        CM_TENSORS(whole(CM_F32, CM_SHAPE(20, 1500)), whole(CM_F32, CM_SHAPE(columns, 1500)),
                   whole(CM_F32, CM_SHAPE(columns)), whole(CM_F32, CM_SHAPE(20, 1)),
                   whole(CM_F32, CM_SHAPE(9, 6, side, side)), whole(CM_F32, CM_SHAPE(6, 6, 3, 3)),
                   whole(CM_F32, CM_SHAPE(6, 1, 1)));
    cm_function *compiled = cm_compile(finished_products, NULL, .no_fallback = true);
    assert_close(cm_call(compiled, all_to(inputs, vulkan)), finished_products(NULL, inputs), 0);
}
