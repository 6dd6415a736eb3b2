/* Every tiling of the products, against the CPU. Operands are small whole numbers, so results are
 * exact in any order, and in F16 too. */
#include "ops/window.h"
#include "vulkan/harness.h"
#include "vulkan/kernels/tiling.h"

static cm_tensor *whole(cm_dtype dtype, cm_shape shape) {
    return cm_cast(cm_sub(indices(shape, 5), cm_scalar(2)), dtype);
}

static cm_tensor *turned(cm_tensor *x) {
    return cm_transpose(x, -1, -2);
}

/* A convolution and its gradients. */
static cm_tensor *conv_all(cm_tensor *x, cm_tensor *w, cm_tensor *bias, cm_window_options options) {
    options.size = CM_OPTIONS_SIZE(cm_window_options);
    cm_window window = cm_window_from(&options, 0);
    cm_tensor *y = cm_conv_with(x, w, bias, &options), *g = cm_sign(y);
    window.result = cm_shape_of(x);
    cm_tensor *of_x = CM_APPLY(&cm_op_conv_transpose, &window, g, w);
    window.result = cm_shape_of(w);
    return cm_tuple(y, of_x, CM_APPLY(&cm_op_conv_weight_gradient, &window, x, g));
}

#define WINDOW(...) ((cm_window_options){.size = 0, __VA_ARGS__})

/* Its sizes are past a tile's each way. With `odd`, nothing can be read as vectors. */
static void check_matrices(cm_device *vulkan, cm_dtype dtype, int odd) {
    const int rows = 136 + odd, depth = 200 + odd, columns = 264 + odd;
    cm_tensor *x = whole(dtype, CM_SHAPE(rows, depth)), *w = whole(dtype, CM_SHAPE(columns, depth));
    cm_tensor *bias = whole(dtype, CM_SHAPE(columns)), *g = whole(dtype, CM_SHAPE(rows, columns));
    assert_agrees(cm_linear(ON(x), ON(w), ON(bias)), 0);
    assert_agrees(cm_matmul(turned(ON(g)), ON(x)), 0);
}

static void check_convolutions(cm_device *vulkan, cm_dtype dtype) {
    cm_tensor *x = whole(dtype, CM_SHAPE(3, 16, 9, 8)), *w = whole(dtype, CM_SHAPE(38, 8, 3, 2));
    cm_tensor *bias = whole(dtype, CM_SHAPE(38));
    assert_agrees(
        conv_all(ON(x), ON(w), ON(bias), WINDOW(.groups = 2, .padding = 1, .strides = {2, 1})), 0);
}

/* A process for each of these shares of the table keeps the test's time spread over the cores. */
enum { SHARES = 4 };

TEST_EACH(every_tiling_is_right, SHARES) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_device *state = state_of(vulkan);
    struct cm_vk_tiling_hooks *hooks = &cm_vk_tiling_hooks;
    for (const cm_vk_tiling *tiling = cm_vk_tilings; tiling->rows; tiling++) {
        int number = (int)(tiling - cm_vk_tilings);
        bool halves = tiling->engine == CM_VK_MATRICES;
        if (number % SHARES != _i || tiling->engine == CM_VK_TEXELS ||
            tiling->engine == CM_VK_INTEGERS || (halves && !state->features.matrices))
            continue;
        /* A GPU has time for every combination. Software takes turns. */
        for (int way = 0; way < 4; way++) {
            if (!state->is_gpu && way != number % 4) continue;
            *hooks = (struct cm_vk_tiling_hooks){tiling, way & 1 ? 3 : 1};
            cm_dtype dtype = halves ? CM_F16 : CM_F32;
            check_matrices(vulkan, dtype, way >> 1);
            if (state->is_gpu || !tiling[1].rows || tiling[1].engine != tiling->engine)
                check_convolutions(vulkan, dtype);
            /* Only a tiling that is over the device's limits may go unused. */
            ck_assert(hooks->uses || tiling->rows * tiling->columns >= 128 * 128);
        }
    }
}

TEST_EACH(halves_are_read_as_they_are, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    check_matrices(vulkan, CM_F16, 0);
    check_matrices(vulkan, CM_BF16, _i);
    check_convolutions(vulkan, CM_F16);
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
    cm_tensor *images = whole(CM_F32, CM_SHAPE(9, 6, 30, 28)),
              *w = whole(CM_F32, CM_SHAPE(8, 6, 3, 3));
    assert_agrees(conv_all(ON(images), ON(w), NULL, WINDOW(.padding = 1)), 0);
    cm_tensor *image = whole(CM_F32, CM_SHAPE(1, 6, 90, 84));
    assert_agrees(conv_all(ON(image), ON(w), NULL, WINDOW(.padding = 1)), 0);

    cm_tensor *plane = cm_to(whole(CM_F32, CM_SHAPE(1, 1, 200, 200)), vulkan);
    assert_fails(cm_conv(plane, cm_to(whole(CM_F32, CM_SHAPE(1, 1, 3, 3)), vulkan), NULL),
                 CM_ERROR_UNSUPPORTED, "the limit on this Vulkan device is 131072");
}
