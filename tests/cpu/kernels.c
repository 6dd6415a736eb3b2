/* Every set of kernels that this processor runs, at awkward sizes, against plain references. */
#include "cpu/trials.h"
#include "support/references.h"
#include "support/test.h"

#include <math.h>

/* ---- Windows ---- */

struct trial {
    cm_window window;
    cm_tensor *x, *w;
};

/* Most are small with odd settings. Some are large enough to be cut into bands and blocks. */
static struct trial random_trial(bool pool) {
    int axes = (int)between(1, 3);
    bool large = !between(0, 5), wide = !large && !between(0, 5);
    struct trial trial = {.window.groups = pool ? 1 : between(1, 2)};
    cm_shape w = {
        2, {cm_fixed(trial.window.groups * (wide ? 37 : between(1, 9))), cm_fixed(between(1, 3))}};
    cm_shape x = {
        2, {cm_fixed(between(1, wide ? 2 : 3)), cm_fixed(w.dims[1].size * trial.window.groups)}};
    for (int i = 0; i < axes; i++) {
        int64_t kernel = trial.window.kernels[i] = between(1, axes == 3 ? 2 : 4);
        int64_t reach = (kernel - 1) * (trial.window.dilations[i] = between(1, 3));
        trial.window.strides[i] = between(1, large ? 2 : 4);
        trial.window.before[i] = between(0, pool ? kernel / 2 : 3);
        trial.window.after[i] = between(0, pool ? kernel / 2 : 3);
        w.dims[w.rank++] = cm_fixed(kernel);
        x.dims[x.rank++] =
            cm_fixed(reach + (large ? (int64_t[]){900, 33, 9}[axes - 1] : between(1, 12 / axes)));
    }
    trial.x = cm_watch(cm_randn(x));
    trial.w = cm_watch(cm_randn(w));
    return trial;
}

static cm_tensor *plain_window(const struct trial *trial, cm_tensor *like, bool pool) {
    struct array x = array_of(trial->x), w = array_of(trial->w), y = array_of(like);
    double *values = cm_temporary((size_t)cm_element_count(like), sizeof *values), *next = values;
    int64_t at[CM_MAX_RANK] = {0};
    do *next++ = pool ? pooled(&x, &trial->window, at) : convolved(&x, &w, &trial->window, at);
    while (next_place(at, y.sizes, y.rank));
    return cm_cast(cm_tensor_new(CM_F64, cm_shape_of(like), values), CM_F32);
}

static double inner_product(cm_tensor *a, cm_tensor *b) {
    struct array x = array_of(a), y = array_of(b);
    return dot(&x, 0, 1, &y, 0, 1, cm_element_count(a));
}

/* A convolution is linear in x, so its gradient is right only if <g, conv(v, w)> = <gradient, v>
 * for any v; likewise in w. */
TEST_EACH(convolutions_and_their_gradients, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 120; round++) {
        cm_scope scope = cm_scope_begin();
        struct trial trial = random_trial(false);
        cm_tensor *y = CM_APPLY(&cm_op_conv, &trial.window, trial.x, trial.w),
                  *g = cm_randn(cm_shape_of(y));
        assert_close(y, plain_window(&trial, y, false), 1e-5);
        cm_tensor *gradients = cm_gradients(cm_mul(y, g), CM_TENSORS(trial.x, trial.w));
        for (int i = 0; i < 2; i++) {
            struct trial other = trial;
            cm_tensor **input = i ? &other.w : &other.x;
            *input = cm_randn(cm_shape_of(*input));
            cm_tensor *moved = plain_window(&other, y, false);
            ck_assert_double_eq_tol(inner_product(cm_at(gradients, i), *input),
                                    inner_product(g, moved),
                                    1e-5 * (1 + sqrt(inner_product(moved, moved))));
        }
        ck_assert(!cm_scope_end(scope));
    }
}

TEST_EACH(pools_and_their_winners, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 120; round++) {
        cm_scope scope = cm_scope_begin();
        struct trial trial = random_trial(true);
        cm_tensor *y = CM_APPLY(&cm_op_max_pool, &trial.window, trial.x),
                  *g = cm_randn(cm_shape_of(y));
        cm_tensor *places =
            cm_flatten(CM_APPLY(&cm_op_max_pool_indices, &trial.window, trial.x), 2);
        cm_tensor *planes = cm_flatten(trial.x, 2);
        assert_equal(y, plain_window(&trial, y, true));
        assert_equal(cm_gather(planes, 2, places), cm_flatten(y, 2));
        assert_equal(cm_flatten(cm_gradient(cm_mul(y, g), trial.x), 2),
                     cm_scatter_add(cm_zeros(cm_shape_of(planes)), 2, places, cm_flatten(g, 2)));
        ck_assert(!cm_scope_end(scope));
    }
}

/* Each window then holds a whole row of x, as it does with less padding. */
TEST(a_window_that_is_nearly_all_padding) {
    cm_tensor *x = cm_watch(cm_randn(CM_SHAPE(2, 3, 5))), *g = cm_randn(CM_SHAPE(2, 3, 5));
    cm_tensor *y = cm_max_pool(x, 2000000001, .stride = 1, .padding = 1000000000);
    cm_tensor *expected = cm_max_pool(x, 9, .stride = 1, .padding = 4);
    assert_equal(y, expected);
    assert_close(cm_gradient(cm_mul(y, g), x), cm_gradient(cm_mul(expected, g), x), 1e-6);
}

static cm_tensor *window_results(const struct trial *trial, bool pool, cm_dtype dtype) {
    cm_tensor *x = cm_cast(trial->x, dtype), *w = cm_cast(trial->w, dtype);
    cm_tensor *y = pool ? CM_APPLY(&cm_op_max_pool, &trial->window, x)
                        : CM_APPLY(&cm_op_conv, &trial->window, x, w,
                                   cm_cast(cm_arange(cm_size(w, 0)), dtype));
    cm_tensor *gradients = cm_gradients(cm_mean(cm_sin(y)), CM_TENSORS(trial->x, trial->w));
    return cm_tuple(cm_cast(y, CM_F32), cm_at(gradients, 0), cm_at(gradients, 1));
}

TEST(windows_of_other_types) {
    for (int round = 0; round < 60; round++) {
        cm_scope scope = cm_scope_begin();
        struct trial trial = random_trial(round & 1);
        assert_close(window_results(&trial, round & 1, CM_F64),
                     window_results(&trial, round & 1, CM_F32), 1e-5);
        ck_assert(!cm_scope_end(scope));
    }
    cm_tensor *large = cm_reshape(INTEGERS(INT64_MAX - 1, INT64_MAX, -2, -3), CM_SHAPE(1, 1, 4));
    assert_equal(cm_flatten(cm_max_pool(large, 2), 0), INTEGERS(INT64_MAX, -2));
}

/* ---- Products and reductions ---- */

/* Dense, transposed, with gaps, reversed or broadcast. */
static cm_tensor *matrices(int64_t batch, int64_t rows, int64_t columns) {
    int64_t layout = between(0, 4);
    if (layout == 1) return cm_transpose(cm_randn(CM_SHAPE(batch, columns, rows)), 1, 2);
    if (layout == 2)
        return cm_slice_by(cm_randn(CM_SHAPE(batch, rows, 2 * columns)), 2, CM_DIM(0),
                           CM_DIM(CM_END), 2);
    if (layout == 3)
        return cm_slice_by(cm_randn(CM_SHAPE(batch, rows, columns)), 1, CM_DIM(-1), CM_DIM(-CM_END),
                           -1);
    return cm_expand(cm_randn(CM_SHAPE(batch, layout ? 1 : rows, columns)),
                     CM_SHAPE(batch, rows, columns));
}

TEST(products_of_every_layout) {
    static const int64_t sides[] = {1, 1, 2, 7, 33, 130, 301};
    for (int round = 0; round < 150; round++) {
        cm_scope scope = cm_scope_begin();
        int64_t m = sides[between(0, 6)], n = sides[between(0, 6)], k = sides[between(0, 5)],
                batch = between(1, 2);
        cm_tensor *left = matrices(batch, m, k), *right = matrices(between(0, 1) ? batch : 1, k, n);
        struct array a = array_of(left), b = array_of(right);
        double *values = cm_temporary((size_t)(batch * m * n), sizeof *values);
        for (int64_t i = 0; i < batch * m * n; i++)
            values[i] = dot(&a, i / n * k, 1, &b, i / n / m % b.sizes[0] * k * n + i % n, n, k);
        assert_close(cm_matmul(left, right),
                     cm_cast(cm_tensor_new(CM_F64, CM_SHAPE(batch, m, n), values), CM_F32), 3e-5);
        ck_assert(!cm_scope_end(scope));
    }
}

TEST_EACH(rows_of_every_length, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int64_t width = 1; width < 1200; width += 1 + width / 6) {
        cm_tensor *x = cm_mul(cm_randn(CM_SHAPE(3, width)), cm_scalar(5)),
                  *wide = cm_cast(x, CM_F64);
        assert_close(cm_sum(x, .axes = CM_AXES(1)),
                     cm_cast(cm_sum(wide, .axes = CM_AXES(1)), CM_F32), 2e-5);
        assert_close(cm_sum(x, .axes = CM_AXES(0)),
                     cm_cast(cm_sum(wide, .axes = CM_AXES(0)), CM_F32), 1e-6);
        assert_close(cm_log_softmax(x, 1), cm_cast(cm_log_softmax(wide, 1), CM_F32), 1e-6);
        assert_close(cm_relu(cm_sub(x, cm_slice(x, 1, 0, 1))),
                     cm_cast(cm_relu(cm_sub(wide, cm_slice(wide, 1, 0, 1))), CM_F32), 0);
    }
}

static cm_tensor *gradients_of_a_network(int threads) {
    cm_set_threads(threads);
    cm_seed(3);
    cm_module *net =
        cm_nn_sequential(cm_nn_conv2d(3, 40, 3), cm_nn_relu(), cm_nn_conv2d(40, 8, 3, .stride = 2),
                         cm_nn_max_pool(2), cm_nn_flatten(), cm_nn_linear(392, 400));
    cm_tensor *loss =
        cm_cross_entropy(cm_forward(net, cm_randn(CM_SHAPE(37, 3, 32, 32))), cm_arange(37));
    return cm_gradients(loss, CM_TENSORS(cm_member(net, "0.weight"), cm_member(net, "0.bias"),
                                         cm_member(net, "5.weight")));
}

TEST(bits_do_not_depend_on_the_thread_count) {
    cm_tensor *alone = gradients_of_a_network(1);
    assert_equal(gradients_of_a_network(2), alone);
    assert_equal(gradients_of_a_network(7), alone);
}
