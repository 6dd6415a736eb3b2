/* The kernels for weights in small storage, in every set that this processor runs, at awkward
 * sizes, against plain references. */
#include "cpu/trials.h"
#include "nn/storage.h"
#include "support/references.h"
#include "support/test.h"

#include <math.h>

static const struct form {
    cm_dtype storage;
    int block;
} forms[] = {{CM_F16}, {CM_BF16}, {CM_Q8, 32}, {CM_Q8, 1}, {CM_Q8, 7}, {CM_Q8, 75}};

#define TRIALS (kernel_count() * (int)COUNT(forms))

static struct form start_trial(int trial) {
    cm_use_kernels(cm_kernels_at((size_t)trial / COUNT(forms)));
    return forms[(size_t)trial % COUNT(forms)];
}

/* A stored weight, and in `plain` what its parts stand for, worked out here. */
static cm_tensor *random_weight(struct form form, cm_shape shape, struct array *plain) {
    cm_tensor *weight = cm_variable(cm_mul(cm_randn(shape), cm_scalar(0.1)));
    cm_store_as(weight, form.storage, .block = form.block);
    assert_ok();
    cm_tensor *const *parts = weight->slot->store->parts;
    *plain = array_of(parts[0]);
    if (!form.block) return weight;
    struct array scales = array_of(parts[1]);
    int64_t length = cm_shape_product(&shape, 1, shape.rank).size;
    for (int64_t i = 0; i < cm_element_count(weight); i++)
        ((double *)plain->values)[i] *=
            scales.values[i / length * scales.sizes[1] + i % length / form.block];
    return weight;
}

static cm_tensor *as_f32(const double values[], cm_shape shape) {
    return cm_cast(cm_tensor_new(CM_F64, shape, values), CM_F32);
}

static cm_tensor *plain_product(const struct array *x, const struct array *w, bool by_rows,
                                const struct array *bias) {
    int64_t m = x->sizes[0], k = x->sizes[1], n = w->sizes[!by_rows];
    double *y = cm_temporary((size_t)(m * n), sizeof *y);
    for (int64_t i = 0; i < m * n; i++)
        y[i] = dot(x, i / n * k, 1, w, i % n * (by_rows ? k : 1), by_rows ? 1 : n, k) +
               (bias ? bias->values[i % n] : 0);
    return as_f32(y, CM_SHAPE(m, n));
}

/* (m, n, k): around a vector, a block, four rows, a tile and a panel. */
static const int64_t sizes[][3] = {{1, 1, 1},    {1, 3, 31}, {2, 67, 33},   {4, 5, 257},
                                   {1, 259, 64}, {5, 9, 17}, {7, 261, 290}, {259, 6, 40},
                                   {3, 4, 0},    {6, 4, 0},  {0, 4, 5},     {3, 0, 5}};

TEST_EACH(products_match_the_reference, TRIALS) {
    struct form form = start_trial(_i);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        int64_t m = sizes[i][0], n = sizes[i][1], k = sizes[i][2];
        cm_tensor *x = cm_randn(CM_SHAPE(m, k)), *bias = cm_randn(CM_SHAPE(n));
        struct array plain_x = array_of(x), plain_bias = array_of(bias), plain;
        cm_tensor *w = random_weight(form, CM_SHAPE(n, k), &plain);
        assert_equal(w, as_f32(plain.values, CM_SHAPE(n, k)));
        assert_close(cm_linear(x, w, bias), plain_product(&plain_x, &plain, true, &plain_bias),
                     5e-6);
        w = random_weight(form, CM_SHAPE(k, n), &plain);
        assert_close(cm_matmul(x, w), plain_product(&plain_x, &plain, false, NULL), 5e-6);
    }
}

TEST_EACH(convolutions_match_the_reference, TRIALS) {
    static const int64_t channels[][3] = {{1, 1, 1}, {5, 19, 1}, {6, 6, 6}, {22, 74, 2}};
    struct form form = start_trial(_i);
    for (size_t i = 0; i < COUNT(channels); i++) {
        int64_t in = channels[i][0], out = channels[i][1], groups = channels[i][2];
        cm_window_options options = {CM_SIZED_(cm_window_options), .strides = {2, 1}, .padding = 1,
                                     .groups = (int)groups};
        cm_window window = cm_window_from(&options, 0);
        cm_tensor *x = cm_randn(CM_SHAPE(2, in, 7, 5)), *bias = cm_randn(CM_SHAPE(out));
        struct array plain_x = array_of(x), plain_bias = array_of(bias), plain;
        cm_tensor *w = random_weight(form, CM_SHAPE(out, in / groups, 3, 2), &plain);
        cm_tensor *y = cm_conv_with(x, w, bias, &options);
        struct array expected = array_of(y);
        double *next = (double *)expected.values;
        int64_t at[CM_MAX_RANK] = {0};
        do *next++ = convolved(&plain_x, &plain, &window, at) + plain_bias.values[at[1]];
        while (next_place(at, expected.sizes, expected.rank));
        assert_close(y, as_f32(expected.values, cm_shape_of(y)), 5e-6);
    }
}

TEST_EACH(every_half_widens_exactly, kernel_count()) {
    static uint16_t bits[1 << 16];
    static float wide[COUNT(bits)];
    for (size_t i = 0; i < COUNT(bits); i++) bits[i] = (uint16_t)i;
    for (int brain = 0; brain < 2; brain++) {
        cm_stored_rows rows = {brain ? CM_BF16 : CM_F16, bits, .length = COUNT(bits)};
        cm_kernels_at((size_t)_i)->stored->expand(wide, 0, &rows, 0, 1, 0, COUNT(bits));
        for (size_t i = 0; i < COUNT(bits); i++) {
            double wanted = cm_element_load(rows.dtype, &bits[i]);
            if (isnan(wanted) ? !isnan(wide[i]) : wide[i] != wanted)
                ck_abort_msg("%#zx became %a", i, wide[i]);
        }
    }
}

/* ---- Quantised activations ---- */

/* Each factor is off by at most half a step, which is its norm over 32,000. Such errors add up as
 * a random walk does, so a result is within a few steps of one times the norm of the other. */
TEST_EACH(integer_products_are_within_their_rounding, kernel_count() * 4) {
    static const int64_t tall[][3] = {
        {12, 1, 1}, {13, 67, 33}, {31, 150, 801}, {600, 17, 64}, {14, 112, 451}};
    cm_use_kernels(cm_kernels_at((size_t)_i / 4));
    struct form form = forms[2 + _i % 4];
    for (size_t i = 0; i < 2 * COUNT(tall); i++) {
        int64_t m = tall[i / 2][0], n = tall[i / 2][1], k = tall[i / 2][2];
        bool by_rows = i % 2;
        cm_tensor *x = cm_randn(CM_SHAPE(m, k));
        struct array plain_x = array_of(x), plain;
        cm_tensor *w = random_weight(form, by_rows ? CM_SHAPE(n, k) : CM_SHAPE(k, n), &plain);
        cm_store_as(w, CM_Q8, .block = form.block, .quantize_activations = true);
        struct array scales = array_of(w->slot->store->parts[1]);
        struct array y = array_of(by_rows ? cm_linear(x, w, NULL) : cm_matmul(x, w));
        for (int64_t at = 0; at < m * n; at++) {
            int64_t row = at / n * k, column = at % n * (by_rows ? k : 1), step = by_rows ? 1 : n;
            double squares = dot(&plain, column, step, &plain, column, step, k);
            if (!by_rows && !((n | form.block) % CM_PANEL)) /* it is scaled as if all were 128 */
                squares = 128 * 128 *
                          dot(&scales, column / form.block, scales.sizes[1], &scales,
                              column / form.block, scales.sizes[1], k);
            double norms = sqrt(dot(&plain_x, row, 1, &plain_x, row, 1, k) * squares);
            double error = y.values[at] - dot(&plain_x, row, 1, &plain, column, step, k);
            if (!(fabs(error) <= 2.5 * norms / 32000)) ck_abort_msg("%zu is off by %g", i, error);
        }
    }
}

TEST_EACH(integer_products_do_not_overflow_or_hide_nan, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    cm_tensor *parts[] = {cm_full(CM_I8, CM_SHAPE(1, 999), -128), cm_ones(CM_SHAPE(1, 32))};
    cm_tensor *w = cm_stored_variable(&(cm_packing){32, true}, parts);
    cm_tensor *rows = cm_reshape(FLOATS(127, -127, 0, 1e-20f, NAN, INFINITY), CM_SHAPE(6, 1, 1));
    const float *y = cm_data(cm_linear(cm_expand(rows, CM_SHAPE(6, 4, 999)), w, NULL));
    ck_assert_float_eq_tol(y[0], -128 * 127 * 999, 1e4);
    ck_assert_float_eq_tol(y[4], 128 * 127 * 999, 1e4);
    ck_assert_float_eq(y[8], 0);
    ck_assert_float_eq_tol(y[12], -128e-20f * 999, 1e-17f);
    ck_assert(isnan(y[16]) && !isfinite(y[20]));
}

/* ---- Threads ---- */

static cm_tensor *results_with(int threads, struct form form, bool integers) {
    cm_set_threads(threads);
    cm_seed(5);
    cm_module *net =
        cm_nn_sequential(cm_nn_conv2d(7, 70, 3), cm_nn_flatten(), cm_nn_linear(70 * 9, 600));
    cm_convert_weights(net, form.storage, .block = form.block, .quantize_activations = integers);
    cm_tensor *one = cm_watch(cm_randn(CM_SHAPE(1, 7, 5, 5)));
    cm_tensor *many = cm_watch(cm_randn(CM_SHAPE(270, 7, 5, 5)));
    cm_tensor *y = cm_forward(net, one), *ys = cm_forward(net, many);
    return cm_tuple(y, ys, cm_gradient(y, one), cm_gradient(ys, many));
}

TEST_EACH(bits_of_stored_products_do_not_depend_on_the_thread_count, 3) {
    struct form form = forms[_i ? 2 : 0];
    cm_tensor *alone = results_with(1, form, _i == 2);
    assert_equal(results_with(2, form, _i == 2), alone);
    assert_equal(results_with(7, form, _i == 2), alone);
}
