/* Chains on the CPU, with every set of kernels. */
#include "cpu/chain.h"
#include "cpu/trials.h"
#include "support/references.h"
#include "support/test.h"

#include <float.h>
#include <math.h>

/* ---- The scalar functions ---- */

static double step_up(double x) {
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

TEST_EACH(own_maths_is_within_a_few_units_in_the_last_place, kernel_count()) {
    static const struct {
        cm_tensor *(*function)(cm_tensor *x);
        double (*reference)(double x);
        float units;
    } rows[] = {{cm_exp, exp, 2},          {cm_expm1, expm1, 3}, {cm_tanh, tanh, 3},
                {cm_sigmoid, logistic, 3}, {cm_erf, erf, 4},     {cm_log, log, 2},
                {cm_log1p, log1p, 2},      {cm_sin, sin, 2},     {cm_cos, cos, 2},
                {cm_floor, floor, 0},      {cm_ceil, ceil, 0},   {cm_round, rint, 0},
                {cm_sign, step_up, 0}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    enum { SPECIAL = 6, STEP = 29989 };
    static float xs[(1ULL << 32) / STEP + SPECIAL] = {INFINITY, -INFINITY, -0.0f, -1, 2.5f, -0.5f};
    for (uint32_t i = SPECIAL; i < COUNT(xs); i++)
        memcpy(&xs[i], &(uint32_t){(i - SPECIAL) * STEP}, sizeof(float));
    cm_tensor *x = cm_tensor_new(CM_F32, CM_SHAPE(COUNT(xs)), xs);
    for (size_t row = 0; row < COUNT(rows); row++) {
        const float *ys = cm_data(rows[row].function(x));
        for (size_t i = 0; i < COUNT(xs); i++) {
            float wanted = (float)rows[row].reference(xs[i]);
            float allowed = rows[row].units * (FLT_EPSILON * fabsf(wanted) + FLT_MIN / 4);
            bool right = isnan(wanted) ? isnan(ys[i])
                                       : (ys[i] == wanted || fabsf(ys[i] - wanted) <= allowed) &&
                                             !signbit(ys[i]) == !signbit(wanted);
            if (!right) ck_abort_msg("function %zu of %a is %a, not %a", row, xs[i], ys[i], wanted);
        }
    }
}

TEST_EACH(powers_among_squares, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    cm_tensor *x = cm_rand(CM_SHAPE(80)),
              *exponents = cm_where(cm_less(cm_arange(80), cm_scalar(37)), cm_scalar(2), x);
    assert_close(cm_pow(x, exponents), cm_cast(cm_pow(cm_cast(x, CM_F64), exponents), CM_F32),
                 1e-7);
}

/* ---- Random chains ---- */

enum { GIVEN = 8, STEPS = 26, RESULTS = 4 };

struct trial {
    uint64_t seed;
    bool is_plain; /* each input is first made whole and dense, so that no op broadcasts */
};

static size_t pick(uint64_t *state, size_t count) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*state >> 33) % count;
}

static cm_tensor *random_step(uint64_t *state, cm_tensor *const values[], size_t count) {
    static cm_tensor *(*const unary[])(cm_tensor * x) = {cm_relu, cm_relu6, cm_gelu, cm_hardswish,
                                                         cm_silu, cm_atan,  cm_neg};
    static cm_tensor *(*const binary[])(cm_tensor * a, cm_tensor * b) = {
        cm_add, cm_add, cm_mul, cm_sub, cm_minimum, cm_less};
    static const cm_dtype dtypes[] = {CM_F32, CM_F32, CM_F16, CM_BF16, CM_BOOL};
    cm_tensor *a = values[count - 1 - pick(state, 2)],
              *b = values[pick(state, pick(state, 2) ? GIVEN : count)];
    if (cm_dtype_of(b) == CM_BOOL)
        return cm_dtype_of(a) == CM_BOOL ? cm_logical_or(a, cm_logical_not(b))
                                         : cm_where(b, a, values[0]);
    if (cm_dtype_of(a) == CM_BOOL) return cm_where(a, b, cm_scalar(2));
    switch (pick(state, 8)) {
    case 0:
        return cm_cast(a, dtypes[pick(state, COUNT(dtypes))]);
    case 1:
        return cm_clamp(cm_add(cm_mul(a, b), values[1]), -3, 2);
    case 2:
    case 3:
        return unary[pick(state, COUNT(unary))](a);
    default:
        return binary[pick(state, COUNT(binary))](a, b);
    }
}

/* Element by element, with none of the kernels under test. */
static cm_tensor *made_dense(cm_tensor *x, cm_shape shape) {
    return cm_cast(cm_cast(cm_expand(x, shape), CM_F64), cm_dtype_of(x));
}

static cm_tensor *random_chain(void *context, cm_tensor *const x[]) {
    const struct trial *trial = context;
    uint64_t state = trial->seed;
    cm_tensor *values[GIVEN + STEPS] = {x[1],
                                        x[2],
                                        x[3],
                                        cm_transpose(x[4], 1, 2),
                                        cm_slice(x[5], 2, 1, INT64_MAX),
                                        x[6],
                                        cm_cast(cm_flip(x[7], CM_AXES(2)), CM_F32),
                                        cm_cumsum(x[0], 0)};
    for (size_t i = 0; trial->is_plain && i < GIVEN; i++)
        values[i] = made_dense(values[i], cm_shape_of(x[0]));
    for (size_t i = GIVEN; i < COUNT(values); i++) values[i] = random_step(&state, values, i);
    cm_tensor *results[RESULTS] = {values[COUNT(values) - 1]};
    for (size_t i = 1; i < RESULTS; i++) results[i] = values[GIVEN + pick(&state, STEPS)];
    for (size_t i = 0; i < RESULTS; i++) results[i] = cm_expand(results[i], cm_shape_of(x[0]));
    return cm_tuple_new(results, RESULTS);
}

TEST_EACH(random_chains_give_the_bits_of_their_ops, kernel_count()) {
    static const int64_t sizes[][3] = {{3, 5, 1},  {2, 70, 3},   {1, 130, 16}, {3, 7, 49},
                                       {2, 9, 64}, {1, 3, 2500}, {4, 67, 77},  {1, 1, 5}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (uint64_t seed = 0; seed < 48; seed++) {
        cm_scope scope = cm_scope_begin();
        const int64_t *size = sizes[seed % COUNT(sizes)], n = size[0], h = size[1], w = size[2];
        cm_tensor *const *x = CM_TENSORS(
            cm_randn(CM_SHAPE(n, h, w)), cm_randn(CM_SHAPE(w)), cm_randn(CM_SHAPE(h, 1)),
            cm_cast(cm_randn(CM_SHAPE(n, 1, w)), CM_F16), cm_randn(CM_SHAPE(n, w, h)),
            cm_randn(CM_SHAPE(n, h, w + 1)), cm_less(cm_randn(CM_SHAPE(h, w)), cm_scalar(0)),
            cm_cast(cm_randn(CM_SHAPE(n, h, w)), CM_I64));
        struct trial trial = {seed};
        cm_tensor *expected = random_chain(&(struct trial){seed, true}, x);
        assert_equal(random_chain(&trial, x), expected);
        assert_equal(cm_call(cm_compile(random_chain, &trial), x), expected);
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
}

/* ---- As a head's epilogue ---- */

/* The outputs are relu(head + bias) and the head, whose values start in the place of the first. */
TEST_EACH(blocks_of_a_head_are_finished_in_place, kernel_count()) {
    enum { SUM = CM_CHAIN_FIRST_STEP, RESULT = SUM + 1, HEAD = CM_CHAIN_HEAD };
    static const cm_chain_attributes attributes = {
        {1,
         0,
         2,
         2,
         {CM_F32, [HEAD] = CM_F32, [SUM] = CM_F32, CM_F32},
         {{CM_ADD, {HEAD, 0, 0}}, {CM_RELU, {SUM, SUM, SUM}}},
         {RESULT, HEAD}}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 60; round++) {
        cm_scope scope = cm_scope_begin();
        int64_t rows = between(1, 40), channels = between(1, 70),
                columns = channels * between(1, 2);
        cm_shape shape = CM_SHAPE(rows * columns / channels, channels);
        cm_tensor *head = cm_randn(shape), *bias = cm_expand(cm_randn(CM_SHAPE(channels)), shape);
        cm_tensor *y = cm_neg(cm_neg(head)), *copy = cm_randn(shape);
        cm_operand operands[] = {{bias->layout, 0}, {y->layout, 1}, {copy->layout, 2}};
        cm_running_chain chain;
        cm_chain_start(&chain, &(cm_task){NULL, &attributes, operands, operands + 1, 1},
                       (cm_storage *[]){bias->storage, y->storage, copy->storage}, columns);
        int64_t height = between(1, rows), width = between(1, columns);
        for (int64_t row = 0; row < rows; row += height)
            for (int64_t column = 0; column < columns; column += width)
                cm_chain_run(&chain,
                             &(cm_chain_block){row, CM_MIN(height, rows - row), column,
                                               CM_MIN(width, columns - column),
                                               (float *)y->storage->memory + row * columns + column,
                                               columns});
        assert_equal(y, cm_relu(cm_add(head, made_dense(bias, shape))));
        assert_equal(copy, head);
        ck_assert(!cm_scope_end(scope));
    }
}
