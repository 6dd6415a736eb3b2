#include "ops/random.h"
#include "support/test.h"
#include "tensor/dim.h"

#define assert_dim(dim, expected) \
    ck_assert_str_eq(cm_dim_format(dim, (char[100]){0}, 100), expected)

TEST(equal_sizes_are_the_same_expression) {
    cm_dim a = CM_DIM("a"), b = CM_DIM("b"), one = CM_DIM(1), two = CM_DIM(2);
    ck_assert(cm_dim_same(cm_dim_add(a, b), cm_dim_add(b, a)));
    ck_assert(cm_dim_same(cm_dim_mul(cm_dim_add(a, b), cm_dim_sub(a, b)),
                          cm_dim_sub(cm_dim_mul(a, a), cm_dim_mul(b, b))));
    assert_dim(cm_dim_sub(cm_dim_add(a, b), b), "a");
    assert_dim(cm_dim_div(cm_dim_mul(cm_dim_mul(a, b), CM_DIM(12)), cm_dim_mul(a, CM_DIM(4))),
               "3*b");
    assert_dim(cm_dim_add(cm_dim_div(cm_dim_sub(a, two), two), one), "floor(a/2)");
    assert_dim(cm_dim_div(cm_dim_sub(a, one), two), "floor((a + 1)/2) - 1");
    cm_dim gap = cm_dim_sub(two, a);
    assert_dim(cm_dim_div(cm_dim_mul(gap, cm_dim_add(b, one)), gap), "b + 1");
    assert_dim(cm_dim_min(a, cm_dim_add(a, b)), "a");
    assert_dim(cm_dim_max(a, CM_DIM(0)), "a");
}

static int64_t pick(int64_t choices) {
    uint32_t words[4];
    cm_philox(cm_take_draws(1), 0, words);
    return words[0] % choices;
}

struct sample {
    cm_dim dim;
    int64_t value;
};

/* A random expression, and its value worked out without the algebra. */
static struct sample grow(const cm_binding axes[], int depth) {
    if (!depth || !pick(5)) {
        int64_t leaf = pick(14);
        return leaf < 6 ? (struct sample){{0, axes[leaf % 3].axis}, axes[leaf % 3].size}
                        : (struct sample){CM_DIM(leaf - 9), leaf - 9};
    }
    struct sample a = grow(axes, depth - 1), b = grow(axes, depth - 1);
    int64_t kind = pick(6);
    if (kind == 0) return (struct sample){cm_dim_sub(a.dim, b.dim), a.value - b.value};
    if (kind == 1) return (struct sample){cm_dim_mul(a.dim, b.dim), a.value * b.value};
    if (kind == 2) return (struct sample){cm_dim_min(a.dim, b.dim), CM_MIN(a.value, b.value)};
    if (kind == 3) return (struct sample){cm_dim_max(a.dim, b.dim), CM_MAX(a.value, b.value)};
    if (kind == 4 || b.value <= 0)
        return (struct sample){cm_dim_add(a.dim, b.dim), a.value + b.value};
    int64_t remainder = (a.value % b.value + b.value) % b.value;
    return (struct sample){cm_dim_div(a.dim, b.dim), (a.value - remainder) / b.value};
}

TEST(simplifying_never_changes_a_value) {
    for (int round = 0; round < 20000; round++) {
        cm_binding axes[] = {
            {CM_DIM("a").expression, 0}, {CM_DIM("b").expression, 0}, {CM_DIM("c").expression, 0}};
        for (size_t i = 0; i < COUNT(axes); i++) axes[i].size = pick(9);
        struct sample sample = grow(axes, 4);
        bool right = cm_dim_is(cm_dim_evaluate(sample.dim, axes, COUNT(axes)), sample.value) &&
                     (sample.value >= 0 || !cm_dim_is_nonnegative(sample.dim));
        if (!right)
            ck_abort_msg("%s is not %lld", cm_dim_text(sample.dim).chars, (long long)sample.value);
    }
}

TEST(bad_arithmetic_fails_whatever_receives_it) {
    assert_fails(cm_zeros(CM_SHAPE(cm_dim_mul(CM_DIM(INT64_MAX), CM_DIM(2)))), CM_ERROR_SHAPE,
                 "out of range");
    assert_fails(cm_zeros(CM_SHAPE(cm_dim_div(CM_DIM("a"), CM_DIM(0)))), CM_ERROR_SHAPE,
                 "out of range");
    assert_fails(cm_zeros(CM_SHAPE(1 << 30, 1 << 30, 0, 1 << 30)), CM_ERROR_SHAPE, "too large");
    assert_fails(cm_zeros(CM_SHAPE(2, -3)), CM_ERROR_SHAPE, "negative");
    assert_fails(cm_zeros(CM_SHAPE("batch")), CM_ERROR_TRACE, "only under a trace");
}
