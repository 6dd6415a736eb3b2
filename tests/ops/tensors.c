/* The wider tensor ops at their edges. Expected values are PyTorch 2.10's, or the C library's. */
#include "support/test.h"

#include <math.h>

static cm_tensor *matrix(int64_t rows, int64_t columns) {
    return cm_reshape(cm_arange(rows * columns), CM_SHAPE(rows, columns));
}

#define FLAT(x) cm_flatten(x, 0)
#define NOTHING cm_zeros(CM_SHAPE(0))

/* The gradient of an expression in `x`, at a point. */
#define assert_slope(expression, point, expected)                 \
    do {                                                          \
        cm_tensor *x = cm_watch(point);                           \
        assert_close(cm_gradient(expression, x), expected, 1e-6); \
    } while (0)

/* ---- Elementwise ---- */

TEST(rounding_goes_to_even_and_leaves_integers_alone) {
    assert_equal(cm_round(FLOATS(0.5f, 1.5f, 2.5f, -2.5f, 0.49999997f, 8388609, NAN)),
                 FLOATS(0, 2, 2, -2, 0, 8388609, NAN));
    assert_equal(cm_trunc(FLOATS(-1.7f, 1.7f, -INFINITY, NAN)), FLOATS(-1, 1, -INFINITY, NAN));
    assert_equal(cm_trunc(cm_round(INTEGERS(INT64_MAX))), INTEGERS(INT64_MAX));
    assert_equal(cm_square(INTEGERS(-3)), INTEGERS(9));
    assert_equal(cm_rsqrt(INTEGERS(4, 0)), FLOATS(0.5f, INFINITY));
}

TEST(division_with_a_remainder_follows_python) {
    cm_tensor *a = FLOATS(1, -1, 7, -7, 1, 0, 5, -5, INFINITY);
    cm_tensor *b = FLOATS(0.1f, 0.1f, -2, 2, 0, 0, INFINITY, INFINITY, 2);
    assert_equal(cm_floor_divide(a, b), FLOATS(9, -10, -4, -4, INFINITY, NAN, 0, -1, NAN));
    assert_equal(cm_remainder(a, b),
                 FLOATS(9.999998659e-2f, 1.490116119e-8f, -1, 1, NAN, NAN, 5, INFINITY, NAN));
    assert_equal(cm_fmod(FLOATS(7, -7, 1e30f), FLOATS(-2, 2, 7)), FLOATS(1, -1, 1));
    a = INTEGERS(7, -7, -6, 5, INT64_MIN, INT64_MAX), b = INTEGERS(-2, 2, 3, 0, -1, 10);
    assert_equal(cm_floor_divide(a, b), INTEGERS(-4, -4, -2, 0, INT64_MIN, INT64_MAX / 10));
    assert_equal(cm_remainder(a, b), INTEGERS(-1, 1, 0, 5, 0, 7));
    assert_equal(cm_fmod(a, b), INTEGERS(1, -1, 0, 5, 0, 7));
    assert_slope(cm_remainder(cm_select(x, 0, 0), cm_select(x, 0, 1)), FLOATS(-7, 2), FLOATS(1, 4));
    assert_slope(cm_floor_divide(x, cm_scalar(0)), FLOATS(1), FLOATS(0));
}

TEST(clamp_passes_nan_and_the_gradient_on_its_bounds) {
    assert_equal(cm_clamp(FLOATS(0, 5, NAN), 2, 1), FLOATS(1, 1, NAN));
    assert_equal(cm_clamp(FLOATS(-1, INFINITY), 0, INFINITY), FLOATS(0, INFINITY));
    assert_equal(cm_clamp(INTEGERS(1, 2, 3), 1.5, 2.5), FLOATS(1.5f, 2, 2.5f));
    assert_equal(cm_clamp(INTEGERS(INT64_MIN, 3), -INFINITY, 2), INTEGERS(INT64_MIN, 2));
    assert_slope(cm_clamp(x, 0, 1), FLOATS(-1, 0, 0.5f, 1, 2, NAN), FLOATS(0, 1, 1, 1, 0, 0));
    assert_slope(cm_clamp(x, 2, 1), FLOATS(0, 1, 2), FLOATS(0, 0, 0));
    assert_fails(cm_clamp(FLOATS(1), NAN, 1), CM_ERROR_ARGUMENT, "a bound is NaN");
}

TEST(numbers_that_are_not_finite_are_found_and_replaced) {
    cm_tensor *x = cm_cast(FLOATS(INFINITY, -INFINITY, NAN, 65504), CM_F16);
    assert_equal(cm_cast(cm_isnan(x), CM_I64), INTEGERS(0, 0, 1, 0));
    assert_equal(cm_cast(cm_isinf(x), CM_I64), INTEGERS(1, 1, 0, 0));
    assert_equal(cm_cast(cm_isfinite(x), CM_I64), INTEGERS(0, 0, 0, 1));
    assert_equal(cm_cast(cm_isfinite(INTEGERS(INT64_MAX)), CM_I64), INTEGERS(1));
    assert_equal(cm_nan_to_num(x, 0, INFINITY, -INFINITY),
                 cm_cast(FLOATS(65504, -65504, 0, 65504), CM_F16));
    assert_fails(cm_masked_fill(FLOATS(1), cm_isnan(x), 0), CM_ERROR_SHAPE, "broadcast to the");
    assert_fails(cm_masked_fill(x, x, 0), CM_ERROR_SHAPE, "the mask must be BOOL");
}

/* ---- Reductions ---- */

TEST(reductions_of_nothing_give_their_identities) {
    assert_equal(FLAT(cm_prod(NOTHING)), FLOATS(1));
    assert_equal(FLAT(cm_logsumexp(NOTHING)), FLOATS(-INFINITY));
    assert_equal(FLAT(cm_vector_norm(NOTHING, 2)), FLOATS(0));
    assert_equal(FLAT(cm_vector_norm(NOTHING, INFINITY)), FLOATS(0));
    assert_equal(FLAT(cm_var(NOTHING)), FLOATS(NAN));
    ck_assert(cm_item(cm_any(NOTHING)) == 0 && cm_item(cm_all(NOTHING)) == 1);
    assert_type(cm_cumsum(cm_zeros(CM_SHAPE(2, 0)), 1), "F32 [2, 0]");
    assert_equal(cm_sort(NOTHING, 0), cm_tuple(NOTHING, cm_arange(0)));
}

TEST(a_product_with_zeros_has_two_right_gradients) {
    assert_slope(cm_prod(x), FLOATS(2, 0, 3), FLOATS(0, 6, 0));
    assert_slope(cm_prod(x), FLOATS(0, 0, 3), FLOATS(0, 0, 0));
    assert_slope(cm_select(cm_gradient(cm_prod(x), x), 0, 0), FLOATS(0, 0, 3), FLOATS(0, 3, 0));
    assert_slope(cm_select(cm_gradient(cm_prod(x), x), 0, 0), FLOATS(2, 0, 3), FLOATS(0, 3, 0));
    assert_equal(FLAT(cm_prod(cm_cast(INTEGERS(100, -100, 3), CM_I8))), INTEGERS(-30000));
}

TEST(spread_is_stable_and_takes_a_correction) {
    assert_equal(FLAT(cm_var(FLOATS(1e7f, 1e7f + 1, 1e7f + 2))), FLOATS(1));
    assert_close(FLAT(cm_var(INTEGERS(1, 2, 4), .correction = 0.5)), FLOATS(1.8666667f), 1e-6);
    assert_equal(FLAT(cm_var(FLOATS(1))), FLOATS(NAN));
    assert_equal(FLAT(cm_var(FLOATS(1, 2), .correction = 3)), FLOATS(INFINITY));
    ck_assert(cm_item(cm_std(cm_cast(FLOATS(-1000, 1000), CM_F16), .biased = true)) == 1000);
    assert_slope(cm_std(x), FLOATS(2, 2), FLOATS(0, 0));
    assert_fails(cm_var(NOTHING, .biased = true, .correction = 2), CM_ERROR_ARGUMENT, "biased");
    assert_fails(cm_std(NOTHING, .axes = CM_AXES(0, -1)), CM_ERROR_SHAPE, "axis 0 is named twice");
}

TEST(norms_of_every_order) {
    const double orders[] = {0, 1, 2, INFINITY, -INFINITY, -1, 0.5};
    const float norms[] = {2, 7, 5, 4, 0, 0, 13.928204f};
    for (size_t i = 0; i < COUNT(orders); i++)
        assert_close(FLAT(cm_vector_norm(FLOATS(3, -4, 0), orders[i])), FLOATS(norms[i]), 1e-6);
    ck_assert(cm_item(cm_vector_norm(cm_cast(FLOATS(3000, 4000), CM_F16), 2)) == 5000);
    assert_slope(cm_vector_norm(x, 2), FLOATS(0, 0), FLOATS(0, 0));
    assert_slope(cm_vector_norm(x, 3), FLOATS(0, 0), FLOATS(0, 0));
    assert_slope(cm_vector_norm(x, 0.5), FLOATS(0, 4), FLOATS(0, 1));
}

TEST(logsumexp_does_not_overflow) {
    cm_tensor *x =
        cm_reshape(FLOATS(1000, 1000, -INFINITY, -INFINITY, INFINITY, 1), CM_SHAPE(3, 2));
    assert_close(cm_logsumexp(x, .axes = CM_AXES(-1)), FLOATS(1000.6932f, -INFINITY, INFINITY),
                 1e-7);
}

TEST(running_totals_are_kept_wide) {
    assert_equal(FLAT(cm_cumsum(cm_cast(matrix(3, 2), CM_BOOL), -2)), INTEGERS(0, 1, 1, 2, 2, 3));
    ck_assert(cm_item(cm_select(cm_cumsum(cm_full(CM_F16, CM_SHAPE(4096), 1), 0), 0, -1)) == 4096);
}

TEST(sorting_is_stable_and_puts_nan_highest) {
    cm_tensor *x = FLOATS(2, NAN, 0, -0.0f, INFINITY, 2, -NAN, -INFINITY);
    assert_equal(cm_argsort(x, 0), INTEGERS(7, 2, 3, 0, 5, 4, 1, 6));
    assert_equal(cm_argsort(x, -1, .descending = true), INTEGERS(1, 6, 4, 0, 5, 2, 3, 7));
    assert_equal(cm_topk(x, 2, 0, .smallest = true),
                 cm_tuple(FLOATS(-INFINITY, 0), INTEGERS(7, 2)));
    cm_tensor *wide = INTEGERS(INT64_MAX, INT64_MIN, INT64_MAX - 1, -1);
    assert_equal(cm_argsort(wide, 0), INTEGERS(1, 3, 2, 0));
    assert_equal(cm_argsort(cm_cast(wide, CM_U64), 0), INTEGERS(2, 0, 1, 3));
    assert_type(cm_at(cm_topk(x, 0, 0), 0), "F32 [0]");
    assert_fails(cm_topk(x, 9, 0), CM_ERROR_SHAPE, "fewer than the 9 elements");
    assert_fails(cm_topk(x, -1, 0), CM_ERROR_SHAPE, "negative");
}

TEST(the_top_few_are_the_start_of_the_whole_order) {
    cm_tensor *x = cm_randint(0, 300, CM_SHAPE(2, 1001, 3));
    cm_tensor *sorted = cm_sort(x, 1, .descending = true), *places = cm_at(sorted, 1);
    cm_tensor *keys = cm_sub(cm_mul(cm_at(sorted, 0), cm_scalar(2000)), places);
    ck_assert(cm_item(cm_all(cm_greater(cm_slice(keys, 1, 0, -1), cm_slice(keys, 1, 1, CM_END)))) ==
              1);
    for (int k = 1; k < 1001; k = 3 * k + 1)
        assert_equal(cm_at(cm_topk(x, k, 1), 1), cm_slice(places, 1, 0, k));
}

/* ---- Products ---- */

TEST(einsum_takes_every_form_of_equation) {
    cm_tensor *square = matrix(3, 3), *wide = matrix(2, 3);
    assert_equal(FLAT(cm_einsum("ii", square)), INTEGERS(12));
    assert_equal(cm_einsum("iii->i", cm_reshape(cm_arange(8), CM_SHAPE(2, 2, 2))), INTEGERS(0, 7));
    assert_equal(cm_einsum("aB", wide), cm_transpose(wide, 0, 1));
    assert_equal(cm_einsum(" ...i -> i ", wide), INTEGERS(3, 5, 7));
    assert_equal(FLAT(cm_einsum("ij,ij", matrix(2, 1), matrix(1, 3))), INTEGERS(3));
    assert_equal(cm_einsum("...i,...i", wide, FLOATS(1, 0, 0.5f)), FLOATS(1, 5.5f));
    assert_equal(cm_einsum(",i,i,i->i", cm_scalar(2), FLOATS(3), FLOATS(5), FLOATS(7)),
                 FLOATS(210));
    assert_equal(FLAT(cm_einsum("i,j->", NOTHING, FLOATS(1))), FLOATS(0));
    assert_type(cm_einsum("ii->i", matrix(0, 0)), "I64 [0]");
}

TEST(einsum_says_what_is_wrong) {
    cm_tensor *x = matrix(2, 3), *deep = cm_zeros(CM_SHAPE(1, 1, 1, 1, 1));
    assert_fails(cm_einsum("ij,jk", x, x), CM_ERROR_SHAPE,
                 "einsum \"ij,jk\": 'j' has the sizes 3 and 2");
    assert_fails(cm_einsum("ij,jk", x), CM_ERROR_ARGUMENT, "for 2 operands, not 1");
    assert_fails(cm_einsum("ijk...", x), CM_ERROR_SHAPE,
                 "operand 0 has 3 labels, but is I64 [2, 3]");
    assert_fails(cm_einsum("ii", x), CM_ERROR_SHAPE, "the axes 'i' of I64 [2, 3] differ");
    assert_fails(cm_einsum("ij->k", x), CM_ERROR_ARGUMENT, "'k' is on no operand");
    assert_fails(cm_einsum("ij->ii", x), CM_ERROR_ARGUMENT, "'i' is repeated");
    assert_fails(cm_einsum("i..", x), CM_ERROR_ARGUMENT, "at \"..\"");
    assert_fails(cm_einsum("......", x), CM_ERROR_ARGUMENT, "one \"...\"");
    assert_fails(cm_einsum("abcde,fghij", deep, deep), CM_ERROR_SHAPE, "more than 8 axes");
    assert_fails(cm_outer(x, x), CM_ERROR_SHAPE, "it needs vectors");
}

/* ---- Arranging ---- */

static cm_tensor *chunks(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_chunk(x[0], 2, 0);
}

TEST(cutting_gives_as_many_parts_as_in_pytorch) {
    assert_equal(cm_split(cm_arange(5), 3, -1), cm_tuple(INTEGERS(0, 1, 2), INTEGERS(3, 4)));
    assert_equal(cm_chunk(cm_arange(6), 4, 0),
                 cm_tuple(INTEGERS(0, 1), INTEGERS(2, 3), INTEGERS(4, 5)));
    assert_equal(cm_unbind(matrix(2, 2), 1), cm_tuple(INTEGERS(0, 2), INTEGERS(1, 3)));
    ck_assert_int_eq(cm_tuple_size(cm_chunk(NOTHING, 3, 0)), 3);
    ck_assert_int_eq(cm_tuple_size(cm_split(NOTHING, 2, 0)), 1);
    ck_assert_int_eq(cm_tuple_size(cm_unbind(NOTHING, 0)), 0);
    assert_type(cm_unflatten(matrix(0, 6), -1, CM_SHAPE(-1, 2)), "I64 [0, 3, 2]");
    assert_fails(cm_unflatten(matrix(0, 6), 1, CM_SHAPE(4, -1)), CM_ERROR_SHAPE, "into [4, -1]");
    assert_fails(cm_split_sizes(cm_arange(5), CM_SHAPE(2, 2), 0), CM_ERROR_SHAPE, "do not add up");
    assert_fails(cm_split(NOTHING, 0, 0), CM_ERROR_ARGUMENT, "0 is not a length");
    assert_fails(cm_select(cm_arange(2), 0, -3), CM_ERROR_RANGE, "index -3 is out of range");
    const cm_port *inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch")));
    assert_fails(cm_call(cm_compile(chunks, NULL, .inputs = inputs), CM_TENSORS(NOTHING)),
                 CM_ERROR_TRACE, "depend on the dynamic size batch");
}

TEST(repeating_rolling_and_flipping_at_the_edges) {
    assert_equal(FLAT(cm_tile(matrix(2, 2), CM_SHAPE(2))), INTEGERS(0, 1, 0, 1, 2, 3, 2, 3));
    assert_type(cm_repeat(cm_arange(2), CM_SHAPE(3, 0)), "I64 [3, 0]");
    assert_type(cm_tile(cm_zeros(CM_SHAPE(1, 1, 1, 1, 1, 1, 1, 2)), CM_SHAPE(2, 2)),
                "F32 [1, 1, 1, 1, 1, 1, 2, 4]");
    assert_equal(cm_repeat_interleave(cm_arange(2), 3, -1), INTEGERS(0, 0, 0, 1, 1, 1));
    assert_equal(cm_roll(cm_arange(3), 4, 0), INTEGERS(2, 0, 1));
    assert_equal(cm_roll(cm_flip(NOTHING, CM_AXES(0)), 1, 0), NOTHING);
    assert_fails(cm_repeat(matrix(2, 2), CM_SHAPE(2)), CM_ERROR_SHAPE, "a count for each axis");
    assert_fails(cm_tile(NOTHING, CM_SHAPE(-1)), CM_ERROR_SHAPE, "a count is negative");
    assert_fails(cm_flip(NOTHING, CM_AXES(0, -1)), CM_ERROR_SHAPE, "named twice");
    assert_fails(cm_stack(CM_TENSORS(FLOATS(1), NOTHING), 0), CM_ERROR_SHAPE, "part 1 is F32 [0]");
}

TEST(edges_pad_as_far_as_they_reach) {
    cm_tensor *x = INTEGERS(1, 2, 3);
    cm_shape two = CM_SHAPE(2), three = CM_SHAPE(3);
    assert_equal(cm_pad_edges(x, two, two, CM_PAD_REFLECT), INTEGERS(3, 2, 1, 2, 3, 2, 1));
    assert_equal(cm_pad_edges(x, CM_SHAPE(4), two, CM_PAD_REPLICATE),
                 INTEGERS(1, 1, 1, 1, 1, 2, 3, 3, 3));
    assert_equal(cm_pad_edges(x, two, three, CM_PAD_CIRCULAR), INTEGERS(2, 3, 1, 2, 3, 1, 2, 3));
    assert_fails(cm_pad_edges(x, two, three, CM_PAD_REFLECT), CM_ERROR_SHAPE,
                 "shorter than its axis");
    assert_fails(cm_pad_edges(x, CM_SHAPE(4), two, CM_PAD_CIRCULAR), CM_ERROR_SHAPE, "only once");
    assert_fails(cm_pad_edges(NOTHING, two, two, CM_PAD_REPLICATE), CM_ERROR_SHAPE, "no edge");
}

TEST(triangles_and_scatters_replace_rather_than_multiply) {
    cm_tensor *x = cm_full(CM_F32, CM_SHAPE(2, 2), NAN), *labels = INTEGERS(0, -1);
    assert_equal(FLAT(cm_tril(x, -1)), FLOATS(0, 0, NAN, 0));
    assert_equal(FLAT(cm_triu(x, INT64_MAX)), FLOATS(0, 0, 0, 0));
    assert_equal(cm_scatter(FLAT(x), 0, labels, cm_scalar(5)), FLOATS(5, NAN, NAN, 5));
    assert_equal(cm_scatter(cm_full(CM_BOOL, CM_SHAPE(3), 0), 0, labels, cm_scalar(1)),
                 cm_cast(INTEGERS(1, 0, 1), CM_BOOL));
    assert_fails(cm_tril(FLOATS(1), 0), CM_ERROR_SHAPE, "it needs matrices");
    assert_fails(cm_scatter(FLOATS(1), 0, INTEGERS(1), FLOATS(2)), CM_ERROR_RANGE, "index 1");
    assert_fails(cm_one_hot(labels, 3), CM_ERROR_RANGE, "one_hot needs labels from 0 to 2");
    assert_fails(cm_one_hot(x, 3), CM_ERROR_SHAPE, "must be integers");
}

/* ---- Making ---- */

TEST(ranges_end_where_they_should) {
    assert_equal(cm_arange_by(-1, 6, 3), INTEGERS(-1, 2, 5));
    assert_equal(cm_arange_by(INT64_MAX, INT64_MAX - 2, -1), INTEGERS(INT64_MAX, INT64_MAX - 1));
    assert_type(cm_arange_by(3, 1, 1), "I64 [0]");
    assert_equal(cm_arange_float(1, 1.3, 0.1), FLOATS(1, 1.1f, 1.2f, 1.3f));
    assert_equal(cm_linspace(3, 9, 1), FLOATS(3));
    assert_equal(cm_linspace(3, 9, 0), NOTHING);
    assert_equal(cm_index_select(cm_linspace(0.1, 1e6, 77), 0, INTEGERS(0, -1)),
                 FLOATS(0.1f, 1e6f));
    assert_equal(cm_full_like(INTEGERS(1, 2), 7), INTEGERS(7, 7));
    assert_fails(cm_arange_by(0, 1, 0), CM_ERROR_ARGUMENT, "0 is not a step");
    assert_fails(cm_arange_float(0, 1, 0), CM_ERROR_ARGUMENT, "from 0 to 1 by 0");
}

/* Each bound is five standard errors. */
TEST(random_draws_have_their_distributions) {
    cm_tensor *rolls = cm_add(cm_randint(-2, 4, CM_SHAPE(6000)), cm_scalar(2));
    cm_tensor *counts = cm_sum(cm_one_hot(rolls, 6), .axes = CM_AXES(0));
    ck_assert(cm_item(cm_vector_norm(cm_sub(counts, cm_scalar(1000)), INFINITY)) < 145);
    cm_tensor *wide = cm_randint(0, INT64_MAX, CM_SHAPE(2500));
    ck_assert_double_eq_tol(cm_item(cm_mean(wide)) / 0x1p63, 0.5, 0.029);
    ck_assert_double_eq_tol(cm_item(cm_mean(cm_remainder(wide, cm_scalar(2)))), 0.5, 0.05);
    cm_tensor *flips = cm_bernoulli(cm_expand(FLOATS(0, 0.2f, 1), CM_SHAPE(1600, 3)));
    assert_close(cm_mean(flips, .axes = CM_AXES(0)), FLOATS(0, 0.2f, 1), 0.042);
    cm_tensor *noise = cm_randn_like(cm_full(CM_F64, CM_SHAPE(5000), 0));
    assert_close(cm_std(noise), cm_full(CM_F64, CM_SCALAR_SHAPE, 1), 0.025);
    assert_fails(cm_randint(1, 1, CM_SHAPE(1)), CM_ERROR_ARGUMENT, "from 1 to 1 is empty");
    assert_fails(cm_bernoulli(INTEGERS(1)), CM_ERROR_SHAPE, "it needs floats");
}

static cm_tensor *shuffle(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_randperm(cm_dim_of(x[0], 0));
}

TEST(a_compiled_permutation_is_new_at_each_call) {
    cm_function *function =
        cm_compile(shuffle, NULL, .inputs = CM_INPUTS(CM_INPUT("x", CM_I64, CM_SHAPE("count"))));
    cm_tensor *x = cm_arange(50), *first = cm_call(function, CM_TENSORS(x));
    assert_equal(cm_at(cm_sort(first, 0), 0), x);
    ck_assert(cm_item(cm_sum(cm_equal(first, cm_call(function, CM_TENSORS(x))))) < 10);
    cm_seed(1);
    assert_equal(cm_randperm(50), first);
}
