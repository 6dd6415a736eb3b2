/* Awkward values: NaN, infinities, the ends of each integer type, and rounding. */
#include "ops/elementwise.h"
#include "support/references.h"
#include "vulkan/harness.h"

#include <math.h>

static cm_tensor *special_floats(void) {
    return FLOATS(NAN, INFINITY, -INFINITY, 0, -0.0f, 1, -1, 2, -2, 3, -3, 0.5f, -0.5f, 2.5f, 1e-5f,
                  -1e-5f, 17, -17, 100, -100, 1e30f, -1e30f);
}

static cm_tensor *special_integers(void) {
    return INTEGERS(0, 1, -1, 2, -2, 3, -7, 63, 127, -128, 255, 32767, -32768, 16777217, 16777219,
                    INT32_MAX, INT32_MIN, UINT32_MAX, 0x100000000, 0x123456789abcdef,
                    -0x123456789ab, INT64_MAX, INT64_MIN);
}

/* Every function that is defined for x's type, on every pair of its values. */
static void check_functions(cm_device *vulkan, cm_tensor *x) {
    cm_tensor *column = cm_unsqueeze(x, 1), *flags = cm_cast(indices(cm_shape_of(x), 2), CM_BOOL);
    for (int f = 0; f < CM_SCALAR_FUNCTION_COUNT; f++) {
        const cm_elementwise *row = &cm_elementwise_ops[f];
        if (!(row->takes & cm_dtype_kind(cm_dtype_of(x)))) continue;
        cm_tensor *const *inputs = f == CM_WHERE ? CM_TENSORS(flags, column, x)
                                   : f >= CM_ADD ? CM_TENSORS(column, x)
                                                 : CM_TENSORS(x);
        int count = cm_list_length(inputs);
        check_agreement(vulkan, cm_apply(&row->op, NULL, all_to(inputs, vulkan), count),
                        cm_apply(&row->op, NULL, inputs, count), 1e-5, row->op.name, __FILE__,
                        __LINE__);
    }
}

TEST(functions_agree_on_special_floats) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    check_functions(vulkan, special_floats());
    cm_tensor *half = cm_cast(special_floats(), CM_F16);
    assert_agrees(cm_mul(ON(half), ON(half)), 0);
}

TEST(functions_agree_on_integers_and_bools) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    const cm_dtype dtypes[] = {CM_I64, CM_U64, CM_I32, CM_I8, CM_U16, CM_BOOL};
    for (size_t i = 0; i < COUNT(dtypes); i++)
        check_functions(vulkan, cm_cast(special_integers(), dtypes[i]));
}

/* Against the C library, by relative error, from tiny arguments to huge ones. */
TEST(functions_are_accurate_at_every_scale) {
    static const struct {
        cm_tensor *(*function)(cm_tensor *x);
        double (*reference)(double x);
    } functions[] = {{cm_exp, exp}, {cm_log, log},   {cm_sin, sin},   {cm_cos, cos},
                     {cm_erf, erf}, {cm_tanh, tanh}, {cm_sqrt, sqrt}, {cm_sigmoid, logistic}};
    enum { SAMPLES = 20000 };
    static float x[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) x[i] = (float)((i % 2 ? -1 : 1) * exp(i * 0.0085 - 85));
    cm_tensor *input = cm_to(cm_tensor_new(CM_F32, CM_SHAPE(SAMPLES), x), open_vulkan(AS_SOFTWARE));
    for (size_t f = 0; f < COUNT(functions); f++) {
        const float *y = cm_data(functions[f].function(input));
        assert_ok();
        for (int i = 0; i < SAMPLES; i++) {
            double wanted = (float)functions[f].reference(x[i]), got = y[i];
            if (got == wanted || (isnan(got) && isnan(wanted))) continue;
            /* A device may flush subnormal results to zero. */
            if (!(isfinite(wanted) && fabs(got - wanted) <= 1e-6 * fabs(wanted) + 0x1p-126))
                ck_abort_msg("function %zu of %.9g is %.9g, not %.9g", f, x[i], got, wanted);
        }
    }
}

TEST(casts_agree_exactly) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    const cm_dtype dtypes[] = {CM_F32, CM_F16, CM_BF16, CM_BOOL, CM_U8,  CM_I8,
                               CM_U16, CM_I16, CM_U32,  CM_I32,  CM_U64, CM_I64};
    cm_tensor *edges =
        FLOATS(0.99f, -0.99f, 127.5f, -128.5f, 255.5f, 256, 65504, 65519, 65520, 2049, 2051, 257,
               259, 0x1p-24f, 0x1p-25f, 0x1.8p-24f, 0x1.ffep-15f, 0x1p31f, -0x1p31f, 0x1p32f,
               0x1.fffffep62f, 0x1p63f, -0x1p63f, 0x1p64f);
    cm_tensor *floats = cm_concat(CM_TENSORS(special_floats(), edges), 0);
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        cm_tensor *integers = special_integers(), *other = cm_cast(integers, dtypes[i]);
        assert_agrees(cm_cast(ON(floats), dtypes[i]), 0);
        assert_agrees(cm_cast(ON(integers), dtypes[i]), 0);
        assert_agrees(cm_cast(ON(other), CM_F32), 0);
        assert_agrees(cm_cast(ON(other), CM_I64), 0);
    }
    cm_tensor *patterns = cm_cast(cm_arange(65536), CM_U16);
    cm_tensor *halves = cm_tensor_new(CM_F16, CM_SHAPE(65536), cm_data(patterns));
    assert_agrees(cm_cast(ON(halves), CM_F32), 0);
    assert_agrees(cm_cast(cm_mul(cm_cast(ON(halves), CM_F32), cm_scalar(0.75)), CM_F16), 0);
}

TEST(narrow_casts_agree_exactly) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *patterns = cm_cast(cm_arange(65536), CM_U16);
    cm_tensor *floats = cm_cast(cm_tensor_new(CM_BF16, CM_SHAPE(65536), cm_data(patterns)), CM_F32);
    cm_tensor *integers = cm_arange_by(-300, 300, 1);
    for (cm_dtype dtype = CM_F8_E4M3; dtype <= CM_I2; dtype++) {
        cm_tensor *narrow = cm_cast(floats, dtype);
        assert_agrees(cm_cast(ON(floats), dtype), 0);
        assert_agrees(cm_cast(ON(narrow), CM_F32), 0);
        if (dtype != CM_F8_E4M3 && dtype != CM_I4) continue;
        assert_agrees(cm_cast(ON(integers), dtype), 0);
        assert_agrees(cm_cast(ON(narrow), CM_I64), 0);
        assert_agrees(cm_index_select(ON(narrow), 0, ON(cm_mul(integers, cm_scalar(100)))), 0);
    }
}

TEST(f64_moves_and_converts_but_does_not_compute) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_div(cm_cast(noise(CM_SHAPE(3, 4)), CM_F64), cm_scalar(3));
    assert_agrees(cm_concat(CM_TENSORS(ON(x), ON(x)), 1), 0);
    assert_fails(cm_exp(cm_to(x, vulkan)), CM_ERROR_UNSUPPORTED, "has no kernel");
    cm_tensor *edges = VECTOR_(CM_F64, double, 1 + 0x1p-24, 1 + 0x1.00000001p-24, 1 + 0x1.8p-23,
                               0x1.ffffffp127, 0x1.fffffefp127, 1e300, -1e300, 1e-300, 0x1p-1074,
                               0x1.fffffffffffffp62, -0x1p63, 0x1p64, 4503599627370495.5, -0.99);
    cm_tensor *floats = cm_concat(CM_TENSORS(cm_flatten(x, 0), special_floats(), edges), 0);
    const cm_dtype dtypes[] = {CM_F32, CM_F16, CM_BOOL, CM_I8, CM_U32, CM_U64, CM_I64};
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        cm_tensor *other = cm_concat(
            CM_TENSORS(cm_cast(floats, dtypes[i]), cm_cast(special_integers(), dtypes[i])), 0);
        assert_agrees(cm_cast(ON(floats), dtypes[i]), 0);
        assert_agrees(cm_cast(ON(other), CM_F64), 0);
    }
}

TEST_EACH(nan_and_infinity_pass_through_rows_and_windows, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *rows = cm_reshape(FLOATS(1, NAN, 3, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY,
                                        -INFINITY, 2, 2, 1000, INFINITY, 0, INFINITY, -1),
                                 CM_SHAPE(4, 4));
    cm_tensor *x = cm_pad(rows, CM_SHAPE(37), CM_SHAPE(30), -INFINITY),
              *labels = INTEGERS(37, 38, 39, 40);
    assert_agrees(cm_max(ON(x), .axes = CM_AXES(1)), 0);
    assert_agrees(cm_min(ON(x), .axes = CM_AXES(1)), 0);
    assert_agrees(cm_sum(ON(rows), .axes = CM_AXES(1)), 0);
    assert_agrees(cm_argmax(ON(x), 1), 0);
    assert_agrees(cm_argmin(ON(x), 1), 0);
    assert_agrees(cm_softmax(ON(x), 1), 1e-6);
    assert_agrees(cm_log_softmax(ON(x), 1), 1e-6);
    assert_agrees(cm_cross_entropy(ON(x), ON(labels), .reduction = CM_REDUCTION_NONE), 1e-6);
    assert_agrees(cm_max_pool(cm_unsqueeze(ON(rows), 0), 2, .padding = 1), 0);
    assert_agrees(cm_matmul(ON(rows), cm_transpose(ON(rows), 0, 1)), 1e-6);
}

TEST(integers_reduce_pool_and_scatter) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    const cm_dtype dtypes[] = {CM_I64, CM_I32, CM_I8, CM_U8};
    cm_tensor *index = indices(CM_SHAPE(2, 3, 23), 23);
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        cm_tensor *all = cm_expand(cm_cast(special_integers(), dtypes[i]), CM_SHAPE(2, 3, 23));
        cm_tensor *x = cm_gather(all, 2, index);
        assert_agrees(cm_sum(ON(x)), 0);
        assert_agrees(cm_max(ON(x), .axes = CM_AXES(2)), 0);
        assert_agrees(cm_argmin(ON(x), 2), 0);
        /* Rounding keeps the order, so the CPU's float pool can judge. */
        assert_equal(cm_cast(cm_max_pool(cm_to(x, vulkan), 3, .padding = 1), CM_F32),
                     cm_max_pool(cm_cast(x, CM_F32), 3, .padding = 1));
        assert_agrees(cm_scatter_add(ON(x), 2, ON(index), ON(x)), 0);
        /* Narrow elements at odd offsets. */
        assert_agrees(cm_concat(CM_TENSORS(cm_slice(ON(x), 2, 1, 4), ON(x)), 2), 0);
    }
}

static cm_tensor *drop_twice(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_dropout(cm_dropout(x[0], 0.5), 0.75);
}

TEST(random_numbers_are_the_cpus) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *like = cm_ones(CM_SHAPE(3, 3335));
    assert_agrees((cm_seed(0xfedcba9876543210), cm_rand_like(ON(like))), 0);
    assert_agrees((cm_seed(5), drop_twice(NULL, CM_TENSORS(ON(like)))), 0);
    /* A replay draws afresh. */
    cm_function *compiled = cm_compile(drop_twice, NULL, .no_fallback = true);
    assert_agrees((cm_seed(5), cm_tuple(cm_call(compiled, CM_TENSORS(ON(like))),
                                        cm_call(compiled, CM_TENSORS(ON(like))))),
                  0);
}
