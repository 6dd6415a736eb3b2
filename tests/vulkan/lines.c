/* Sorts and running totals that take several passes, and functions far from 1. */
#include "vulkan/harness.h"

#include <math.h>

TEST(long_lines_are_sorted_and_totalled) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *ties = indices(CM_SHAPE(2, 777, 3), 100), *row = noise(CM_SHAPE(70001));
    cm_tensor *odd = FLOATS(2, NAN, 0, -0.0f, INFINITY, 2, -NAN, -INFINITY);
    assert_agrees(cm_argsort(ON(ties), 1), 0);
    assert_agrees(cm_at(cm_topk(ON(ties), 5, 1), 1), 0);
    assert_agrees(cm_argsort(ON(row), 0), 0);
    assert_agrees(cm_argsort(ON(odd), 0), 0);
    assert_agrees(cm_argsort(ON(odd), 0, .descending = true), 0);
    assert_agrees(cm_cumsum(ON(ties), 1), 0);
    assert_agrees(cm_cumsum(cm_abs(ON(row)), 0), 1e-6);
    assert_agrees(cm_prod(cm_add(cm_add(ON(ties), ON(ties)), cm_scalar(1))), 0);
    assert_agrees(cm_zeros_like(ON(ties)), 0);
}

TEST(functions_keep_their_relative_precision) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *sizes = cm_exp(cm_linspace(-60, 0, 500));
    cm_tensor *x = cm_concat(CM_TENSORS(sizes, cm_mul(sizes, cm_scalar(-0.999))), 0);
    cm_tensor *(*const functions[])(cm_tensor *) = {cm_expm1, cm_log1p, cm_tan, cm_asin,
                                                    cm_acos,  cm_atan,  cm_sinh};
    for (size_t i = 0; i < COUNT(functions); i++)
        assert_agrees(cm_div(functions[i](ON(x)), ON(functions[i](x))), 3e-7);
    cm_tensor *powers = cm_pow(cm_scalar(2), cm_arange_float(-126, 128, 1));
    assert_agrees(cm_log2(ON(powers)), 0);
    assert_agrees(cm_fmod(ON(cm_unsqueeze(cm_reciprocal(x), 1)), ON(cm_slice(x, 0, 0, 9))), 0);
}
