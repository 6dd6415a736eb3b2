/* Rows of op_cases.c: sorting, scanning, indexing and the wider maths. */

/* Of row i of a matrix, up to column `end`. */
struct row_totals {
    double sum, product, squares, cubes;
};

static struct row_totals row_totals(const struct array x[], int64_t i, int64_t end) {
    struct row_totals totals = {.product = 1};
    for (int64_t j = 0; j < end; j++) {
        double value = X(0, i, j);
        totals.sum += value;
        totals.product *= value;
        totals.squares += value * value;
        totals.cubes += fabs(value) * value * value;
    }
    return totals;
}

static double row_variance(const struct array x[], int64_t i, double correction) {
    struct row_totals totals = row_totals(x, i, 5);
    return (totals.squares - totals.sum * totals.sum / 5) / (5 - correction);
}

/* The column of row i that has `rank` others before it, going up (1) or down (-1). */
static int64_t ranked(const struct array x[], int64_t i, int64_t rank, int direction) {
    for (int64_t j = 0;; j++) {
        int64_t before = 0;
        for (int64_t k = 0; k < x[0].sizes[1]; k++)
            before += X(0, i, k) == X(0, i, j) ? k < j : direction * (X(0, i, k) - X(0, i, j)) < 0;
        if (before == rank) return j;
    }
}

static double last_scattered(const struct array x[], int64_t i, int64_t column) {
    for (int64_t j = x[1].sizes[1]; j--;)
        if ((int64_t)X(1, i, j) == column) return X(2, i, j);
    return X(0, i, column);
}

static int64_t reflected(int64_t at, int64_t size) {
    return at < 0 ? -at : at < size ? at : 2 * (size - 1) - at;
}

static int64_t nearest_inside(int64_t at, int64_t size) {
    return at < 0 ? 0 : at < size ? at : size - 1;
}

/* Of x0 (n, m), x1 (m, 2) and x2 (2, 2). */
static double three_factors(const struct array x[], int64_t i, int64_t l) {
    return dot(&x[0], i * 5, 1, &x[1], 0, 2, 5) * X(2, 0, l) +
           dot(&x[0], i * 5, 1, &x[1], 1, 2, 5) * X(2, 1, l);
}

/* Below 0, at 0 and above, the quotient is NaN, infinite and finite. */
static cm_tensor *three_kinds(cm_tensor *x) {
    return cm_div(cm_scalar(1), cm_sqrt(x));
}

static cm_tensor *beside(cm_tensor *x, cm_tensor *made) {
    return cm_to(made, cm_device_of(x));
}

static cm_tensor *swapped_parts(cm_tensor *parts, int axis) {
    return cm_concat(CM_TENSORS(cm_at(parts, cm_tuple_size(parts) - 1), cm_at(parts, 0)), axis);
}

/* clang-format off */
#define SMALL(CASE, name, value) \
    CASE(name, "f(n,m)", "F32 [3, 5]", cm_##name(cm_mul(x[0], cm_scalar(0.375))), value(A * 0.375))
#define ROWS .axes = CM_AXES(1)

#define TENSORS_CASES(CASE) \
    UNARY(CASE, round, "f", rint(A)) \
    UNARY(CASE, trunc, "f", trunc(A)) \
    UNARY(CASE, rsqrt, "p", 1 / sqrt(A)) \
    UNARY(CASE, expm1, "f", expm1(A)) \
    UNARY(CASE, log1p, "p", log1p(A)) \
    UNARY(CASE, log2, "p", log2(A)) \
    UNARY(CASE, log10, "p", log10(A)) \
    UNARY(CASE, atan, "f", atan(A)) \
    UNARY(CASE, sinh, "f", sinh(A)) \
    UNARY(CASE, cosh, "f", cosh(A)) \
    SMALL(CASE, tan, tan) \
    SMALL(CASE, asin, asin) \
    SMALL(CASE, acos, acos) \
    CASE(atan2, "f(n,m) f(m)", "F32 [3, 5]", cm_atan2(x[0], x[1]), atan2(A, B)) \
    CASE(fmod, "f(n,m) p(m)", "F32 [3, 5]", cm_fmod(x[0], x[1]), fmod(A, B)) \
    CASE(remainder, "f(n,m) p(m)", "F32 [3, 5]", cm_remainder(x[0], cm_neg(x[1])), A + floor(A / -B) * B) \
    CASE(floor_divide, "f(n,m) p(m)", "F32 [3, 5]", cm_floor_divide(x[0], x[1]), floor(A / B)) \
    CASE(integer_floor_divide, "s(n,m)", "I32 [3, 5]", cm_floor_divide(x[0], cm_scalar(-4)), floor(A / -4)) \
    CASE(clamp, "f(n,m)", "F32 [3, 5]", cm_clamp(x[0], -1, 0.5), fmin(fmax(A, -1), 0.5)) \
    BINARY(CASE, logical_xor, "b(n,1,m) b(2,m)", "BOOL", A != B) \
    CASE(isinf, "i3(n,m)", "BOOL [3, 5]", cm_isinf(three_kinds(cm_sub(x[0], cm_scalar(1)))), A == 1) \
    CASE(nan_to_num, "i3(n,m)", "F32 [3, 5]", cm_nan_to_num(three_kinds(cm_sub(x[0], cm_scalar(1))), 7, 8, 9), A == 2 ? 1 : 7 + A) \
    CASE(masked_fill, "f(n,m) b(m)", "F32 [3, 5]", cm_masked_fill(x[0], x[1], 3), B != 0 ? 3 : A) \
    \
    CASE(prod, "f(n,5)", "F32 [3]", cm_prod(x[0], ROWS), row_totals(x, i, 5).product) \
    CASE(any_but_not_all, "b(m,2)", "BOOL [5]", cm_logical_xor(cm_any(x[0], ROWS), cm_all(x[0], ROWS)), OVER(2).sum == 1) \
    CASE(logsumexp, "f(n,m)", "F32 [1, 5]", cm_logsumexp(x[0], .axes = CM_AXES(0), .keep_dims = true), log(OVER(1).sum_of_powers)) \
    CASE(norm, "f(n,m)", "F32 [3]", cm_vector_norm(x[0], 2, ROWS), sqrt(row_totals(x, i, 5).squares)) \
    CASE(norm_of_cubes, "f(n,m)", "F32 [3]", cm_vector_norm(x[0], 3, ROWS), cbrt(row_totals(x, i, 5).cubes)) \
    CASE(var, "f(n,m)", "F32 [3]", cm_var(x[0], ROWS), row_variance(x, i, 1)) \
    CASE(std, "f(n,m)", "F32 [3, 1]", cm_std(x[0], ROWS, .biased = true, .keep_dims = true), sqrt(row_variance(x, i, 0))) \
    CASE(cumsum, "f(n,m)", "F32 [3, 5]", cm_cumsum(x[0], -1), row_totals(x, i, j + 1).sum) \
    CASE(sort, "f(n,m)", "F32 [3, 5]", cm_at(cm_sort(x[0], 1), 0), X(0, i, ranked(x, i, j, 1))) \
    CASE(argsort_with_ties, "i3(n,m)", "I64 [3, 5]", cm_argsort(x[0], 1, .descending = true), (double)ranked(x, i, j, -1)) \
    CASE(topk_of_columns, "f(n,m)", "F32 [2, 3]", cm_at(cm_topk(cm_transpose(x[0], 0, 1), 2, 0), 0), X(0, j, ranked(x, j, i, -1))) \
    \
    CASE(einsum_of_batches, "f(n,2,m) f(n,4,m)", "F32 [3, 4, 2]", cm_einsum("...qd,...kd->...kq", x[0], x[1]), \
         dot(&x[0], (i * 2 + k) * 5, 1, &x[1], (i * 4 + j) * 5, 1, 5)) \
    CASE(einsum_of_three, "f(n,m) f(m,2) f(2,2)", "F32 [3, 2]", cm_einsum("ij,jk,kl", x[0], x[1], x[2]), three_factors(x, i, j)) \
    CASE(einsum_of_a_diagonal, "f(n,2,n) f(m)", "F32 [5, 3]", cm_einsum("iji,k->ki", x[0], x[1]), (X(0, j, 0, j) + X(0, j, 1, j)) * X(1, i)) \
    CASE(outer, "f(n) f(m)", "F32 [3, 5]", cm_outer(x[0], x[1]), X(0, i) * X(1, j)) \
    \
    CASE(unflatten_and_select, "f(n,6)", "F32 [3, 2]", cm_select(cm_unflatten(x[0], 1, CM_SHAPE(2, -1)), 2, -1), X(0, i, j * 3 + 2)) \
    CASE(flip, "f(n,m)", "F32 [3, 5]", cm_flip(x[0], CM_AXES(0, -1)), X(0, 2 - i, 4 - j)) \
    CASE(split_sizes, "f(n,m)", "F32 [3, 5]", \
         swapped_parts(cm_split_sizes(x[0], CM_SHAPE(2, cm_dim_sub(cm_dim_of(x[0], 1), CM_DIM(2))), 1), 1), X(0, i, (j + 2) % 5)) \
    CASE(stack, "f(n,m) f(n,m)", "F32 [3, 2, 5]", cm_stack(CM_TENSORS(x[0], x[1]), -2), X(j, i, k)) \
    CASE(tile, "f(n,2)", "F32 [2, 3, 6]", cm_tile(x[0], CM_SHAPE(2, 1, cm_dim_of(x[0], 0))), X(0, j, k % 2)) \
    CASE(repeat_interleave, "f(n,m)", "F32 [6, 5]", cm_repeat_interleave(x[0], 2, 0), X(0, i / 2, j)) \
    CASE(roll, "f(n,m)", "F32 [3, 5]", cm_roll(x[0], -7, 1), X(0, i, (j + 2) % 5)) \
    CASE(pad_by_reflecting, "f(n,3,m)", "F32 [3, 5, 9]", cm_pad_edges(x[0], CM_SHAPE(2, 1), CM_SHAPE(0, 3), CM_PAD_REFLECT), \
         X(0, i, reflected(j - 2, 3), reflected(k - 1, 5))) \
    CASE(pad_by_replicating, "f(n,m)", "F32 [5, 8]", cm_pad_edges(x[0], CM_SHAPE(2, 1), CM_SHAPE(0, 2), CM_PAD_REPLICATE), \
         X(0, nearest_inside(i - 2, 3), nearest_inside(j - 1, 5))) \
    CASE(pad_in_a_circle, "f(n,m)", "F32 [3, 10]", cm_pad_edges(x[0], CM_SHAPE(2), CM_SHAPE(3), CM_PAD_CIRCULAR), X(0, i, (j + 3) % 5)) \
    CASE(triu, "f(2,n,m)", "F32 [2, 3, 5]", cm_triu(x[0], 0), k >= j ? A : 0) \
    CASE(causal_mask, "b(n,m)", "BOOL [3, 5]", \
         cm_tril(cm_ones_like(x[0]), cm_dim_sub(cm_dim_of(x[0], 1), cm_dim_of(x[0], 0))), j <= i + 2) \
    CASE(scatter, "f(n,4) i4(n,m) f(n,m)", "F32 [3, 4]", cm_scatter(x[0], 1, x[1], x[2]), last_scattered(x, i, j)) \
    CASE(one_hot, "i4(n,m)", "I64 [3, 5, 4]", cm_one_hot(x[0], 4), X(0, i, j) == (double)k) \
    \
    CASE(arange_by, "b(n,m)", "I64 [3]", beside(x[0], cm_arange_by(cm_dim_of(x[0], 1), -1, -2)), 5 - 2 * (double)i) \
    CASE(linspace, "b(n)", "F32 [3]", beside(x[0], cm_linspace(-1, 4, cm_dim_of(x[0], 0))), 2.5 * (double)i - 1) \
    CASE(eye, "b(n,m)", "F32 [3, 5]", beside(x[0], cm_eye(cm_dim_of(x[0], 0), cm_dim_of(x[0], 1))), i == j)
/* clang-format on */
