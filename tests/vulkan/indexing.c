/* Gathers, scatters, sorts, running totals and dropout, at sizes that take each of their paths.
 * Every test runs a second time with bindings of 16 KiB. Terms are whole numbers, so sums are
 * exact.
 */
#include "vulkan/factors.h"

#include <math.h>

/* The two runs share a process, and so their pipelines. */
#define TEST_TWICE(name)                                  \
    static void check_##name(cm_device *vulkan);          \
    TEST(name) {                                          \
        cm_device *vulkan = open_vulkan(AS_GPU);          \
        check_##name(vulkan);                             \
        state_of(vulkan)->limits.binding_range = 16384;   \
        state_of(vulkan)->limits.binding_alignment = 256; \
        check_##name(vulkan);                             \
    }                                                     \
    static void check_##name(cm_device *vulkan)

/* From -limit to limit - 1, and mostly near zero, as words are in a text. */
static cm_tensor *skewed(cm_shape shape, int64_t limit) {
    cm_tensor *spread = cm_pow(noise(shape), cm_scalar(5));
    return cm_cast(cm_mul(spread, cm_scalar((double)limit)), CM_I64);
}

static cm_tensor *select_and_back(cm_tensor *table, int axis, cm_tensor *index,
                                  cm_tensor *upstream) {
    table = cm_watch(table);
    cm_tensor *y = cm_index_select(table, axis, index);
    return cm_tuple(y, cm_gradient(cm_mul(y, upstream), table));
}

TEST_TWICE(rows_are_looked_up_and_their_gradients_summed) {
    const struct {
        cm_dtype dtype;
        int64_t rows, width, count;
    } sizes[] = {{CM_F32, 65, 8, 4200},  {CM_F32, 900, 12, 300}, {CM_F32, 70, 7, 17},
                 {CM_F16, 400, 24, 700}, {CM_F16, 9, 5, 100},    {CM_F32, 3, 5000, 20}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        cm_tensor *table = whole(sizes[i].dtype, CM_SHAPE(sizes[i].rows, sizes[i].width));
        cm_tensor *index = skewed(CM_SHAPE(sizes[i].count), sizes[i].rows);
        cm_tensor *upstream = whole(sizes[i].dtype, CM_SHAPE(sizes[i].count, sizes[i].width));
        assert_agrees(select_and_back(ON(table), 0, ON(index), ON(upstream)), 0);
    }
    cm_tensor *table = whole(CM_F32, CM_SHAPE(3, 20, 8)), *index = skewed(CM_SHAPE(50), 20);
    cm_tensor *upstream = whole(CM_F32, CM_SHAPE(3, 50, 8));
    assert_agrees(select_and_back(ON(table), 1, ON(index), ON(upstream)), 0);
    assert_agrees(cm_index_select(cm_slice(ON(table), 2, 1, 5), 1, ON(index)), 0);
    assert_agrees(cm_index_select(cm_flip(ON(table), CM_AXES(1)), 1, ON(index)), 0);
}

TEST_TWICE(elements_are_scattered_along_long_lines) {
    const struct {
        cm_dtype dtype;
        cm_shape x, index;
    } sizes[] = {{CM_F32, CM_SHAPE(1, 9000), CM_SHAPE(1, 5000)},
                 {CM_F32, CM_SHAPE(3, 10, 5), CM_SHAPE(2, 300, 4)},
                 {CM_F32, CM_SHAPE(2, 10, 3, 3), CM_SHAPE(2, 40, 2, 2)},
                 {CM_I64, CM_SHAPE(2, 3000), CM_SHAPE(2, 600)},
                 {CM_I8, CM_SHAPE(3, 7), CM_SHAPE(3, 900)}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        cm_tensor *x = whole(sizes[i].dtype, sizes[i].x);
        cm_tensor *index = skewed(sizes[i].index, cm_size(x, 1));
        cm_tensor *source = whole(sizes[i].dtype, sizes[i].index);
        assert_agrees(cm_scatter_add(ON(x), 1, ON(index), ON(source)), 0);
        assert_agrees(cm_scatter(ON(x), 1, ON(index), ON(source)), 0);
        assert_agrees(cm_gather(ON(x), 1, ON(index)), 0);
    }
    cm_tensor *ones = cm_to(cm_ones(CM_SHAPE(40)), vulkan), *places = cm_to(cm_arange(40), vulkan);
    assert_fails(cm_scatter_add(cm_slice(ones, 0, 0, 39), 0, places, ones), CM_ERROR_RANGE,
                 "index 39 is out of range for size 39");
}

/* Half precision would stop counting at 2048. */
TEST(halves_are_summed_in_f32) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *ones = cm_to(cm_full(CM_F16, CM_SHAPE(3000), 1), vulkan);
    cm_tensor *zeros = cm_to(cm_full(CM_I64, CM_SHAPE(3000), 0), vulkan);
    ck_assert_double_eq(cm_item(cm_slice(cm_scatter_add(ones, 0, zeros, ones), 0, 0, 1)), 3000);
    ck_assert_double_eq(cm_item(cm_slice(cm_cumsum(ones, 0), 0, -1, CM_END)), 3000);
}

TEST_TWICE(lines_of_any_length_and_type_are_sorted) {
    const struct {
        cm_dtype dtype;
        cm_shape shape;
    } sizes[] = {{CM_F32, CM_SHAPE(700, 5)},  {CM_F32, CM_SHAPE(2, 1)},
                 {CM_F32, CM_SHAPE(2, 5000)}, {CM_F16, CM_SHAPE(2, 1025, 2)},
                 {CM_I64, CM_SHAPE(1, 4100)}, {CM_I8, CM_SHAPE(5, 1024)}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        int64_t limit = sizes[i].dtype == CM_I64 ? INT64_C(1) << 40 : 100;
        cm_tensor *x = cm_cast(skewed(sizes[i].shape, limit), sizes[i].dtype);
        assert_agrees(cm_argsort(ON(x), 1), 0);
        assert_agrees(cm_topk(ON(x), (cm_size(x, 1) + 1) / 2, 1), 0);
    }
    cm_tensor *odd = cm_cast(FLOATS(2, NAN, 0, -0.0f, INFINITY, -1e-7f, -NAN, -INFINITY), CM_F16);
    assert_agrees(cm_argsort(ON(odd), 0), 0);
}

TEST_TWICE(lines_of_any_length_and_type_are_totalled) {
    const cm_shape shapes[] = {CM_SHAPE(700, 7), CM_SHAPE(3, 9000), CM_SHAPE(2, 1100, 33),
                               CM_SHAPE(3, 700, 2), CM_SHAPE(1, 3, 5000)};
    const cm_dtype dtypes[] = {CM_F32, CM_F16, CM_I64};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (size_t j = 0; j < COUNT(dtypes); j++) {
            cm_tensor *x = whole(dtypes[j], shapes[i]);
            assert_agrees(cm_cumsum(ON(x), 1), 0);
        }
    }
}

static cm_tensor *drop_and_back(cm_tensor *x) {
    cm_seed(9);
    x = cm_watch(x);
    cm_tensor *y = cm_dropout(x, 0.5);
    return cm_tuple(y, cm_gradient(cm_mul(y, cm_detach(x)), x));
}

TEST_TWICE(dropout_is_one_pass_with_the_cpus_mask) {
    cm_tensor *x = noise(CM_SHAPE(9003)), *halves = cm_cast(x, CM_F16);
    assert_agrees(drop_and_back(ON(x)), 0);
    assert_agrees(drop_and_back(cm_slice(ON(halves), 0, 1, CM_END)), 0);
    x = cm_to(cm_slice(x, 0, 0, 1000), vulkan);
    cm_device_finish(vulkan);
    uint64_t before = state_of(vulkan)->counts.dispatches;
    cm_dropout(x, 0.5);
    cm_device_finish(vulkan);
    ck_assert_uint_eq(state_of(vulkan)->counts.dispatches - before, 1);
}
