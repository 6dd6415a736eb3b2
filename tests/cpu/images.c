/* Plans that keep images channels-last, with every set of kernels. Their judge is the same function
 * run eagerly in F64, which takes plain loops. */
#include "cpu/trials.h"
#include "ops/window.h"
#include "support/test.h"

#include <math.h>

typedef cm_tensor *image_function(const cm_window *window, cm_tensor *const x[]);

struct trial {
    image_function *function;
    cm_window window;
    cm_tensor *inputs[5];
    int gradients; /* of the first so many inputs */
};

static cm_tensor *results(void *context, cm_tensor *const x[]) {
    const struct trial *trial = context;
    cm_tensor *watched[5] = {NULL}, *wanted[5] = {NULL}, *all[6] = {NULL};
    for (int i = 0; trial->inputs[i]; i++)
        watched[i] = i < trial->gradients ? wanted[i] = cm_watch(x[i]) : x[i];
    all[0] = trial->function(&trial->window, watched);
    cm_tensor *gradients = trial->gradients ? cm_gradients(cm_sin(all[0]), wanted) : NULL;
    for (int i = 0; i < trial->gradients; i++) all[1 + i] = cm_at(gradients, i);
    return cm_tuple_list(all);
}

static cm_tensor *compiled(struct trial *trial) {
    return cm_call(cm_compile(results, trial), trial->inputs);
}

/* Relative to each result's largest element, since a gradient is a long sum. */
static void check(struct trial *trial) {
    cm_tensor *wide[5] = {NULL};
    for (int i = 0; trial->inputs[i]; i++) wide[i] = cm_cast(trial->inputs[i], CM_F64);
    cm_tensor *wanted = results(trial, wide), *got = compiled(trial);
    for (int i = 0; i <= trial->gradients; i++) {
        cm_tensor *right = cm_cast(cm_at(wanted, i), CM_F32);
        cm_tensor *size = cm_add(cm_max(cm_abs(right)), cm_scalar(1));
        assert_close(cm_div(cm_at(got, i), size), cm_div(right, size), 1e-5);
    }
}

/* ---- Convolutions ---- */

static cm_tensor *convolve(const cm_window *window, cm_tensor *const x[]) {
    return CM_APPLY(&cm_op_conv, window, x[0], x[1], x[2]);
}

static cm_tensor *with_residual(const cm_window *window, cm_tensor *const x[]) {
    return cm_clamp(cm_add(convolve(window, x), convolve(window, CM_TENSORS(x[3], x[1], x[2]))), -1,
                    1);
}

static cm_tensor *with_chain(const cm_window *window, cm_tensor *const x[]) {
    return cm_silu(convolve(window, x));
}

static void fill_inputs(struct trial *trial, cm_shape x, cm_shape w) {
    double depth = (double)cm_shape_product(&w, 1, w.rank).size;
    trial->inputs[0] = cm_randn(x);
    trial->inputs[1] = cm_div(cm_randn(w), cm_scalar(sqrt(depth)));
    trial->inputs[2] = cm_randn(CM_SHAPE(w.dims[0]));
    trial->inputs[3] = cm_randn(x);
}

static void choose_function(struct trial *trial, int round) {
    trial->function = (image_function *const[]){convolve, with_residual, with_chain}[round % 3];
    trial->gradients = round % 3 ? 0 : 3;
}

TEST_EACH(channels_last_convolutions_of_any_window, kernel_count()) {
    /* Groups, and the channels of x and of y in each. */
    static const int64_t kinds[][3] = {{1, 3, 21}, {1, 1, 4}, {1, 9, 37}, {1, 64, 5}, {3, 5, 4},
                                       {2, 4, 18}, {5, 1, 1}, {43, 1, 1}, {1, 256, 4}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 90; round++) {
        cm_scope scope = cm_scope_begin();
        const int64_t *kind = kinds[between(0, COUNT(kinds) - 1)];
        int axes = (int)between(1, 3);
        bool large = kind[1] < 5 && !between(0, 3), pointwise = !between(0, 5);
        struct trial trial = {.window.groups = kind[0]};
        cm_shape w = CM_SHAPE(kind[0] * kind[2], kind[1]);
        cm_shape x = CM_SHAPE(between(1, 3), kind[0] * kind[1]);
        for (int i = 0; i < axes; i++) {
            int64_t kernel = pointwise ? 1 : between(1, axes == 3 ? 2 : 3);
            int64_t reach = (kernel - 1) * (trial.window.dilations[i] = between(1, 2));
            trial.window.strides[i] = pointwise ? 1 : between(1, large ? 2 : 3);
            trial.window.before[i] = pointwise ? 0 : between(0, 2);
            trial.window.after[i] = pointwise ? 0 : between(0, 2);
            w.dims[w.rank++] = cm_fixed(kernel);
            x.dims[x.rank++] = cm_fixed(
                reach + (large ? (int64_t[]){700, 27, 8}[axes - 1] : between(1, 9 / axes)));
        }
        choose_function(&trial, round);
        fill_inputs(&trial, x, w);
        check(&trial);
        ck_assert(!cm_scope_end(scope));
    }
}

/* As in a squeeze-and-excite gate. Its channels are side by side in either layout. */
TEST_EACH(an_image_of_one_pixel, 6) {
    struct trial trial = {.window = {{1, 1, 1}, {1, 1, 1}, .groups = 1}};
    choose_function(&trial, _i);
    fill_inputs(&trial, CM_SHAPE(1 + _i / 3, 3, 1, 1), CM_SHAPE(12, 3, 1, 1));
    check(&trial);
}

static const cm_window three_by_three = {{1, 1, 1}, {1, 1, 1}, {1, 1}, {1, 1}, .groups = 1};

TEST_EACH(winograd_at_awkward_sizes, kernel_count()) {
    /* The batch, the channels of x and y, the height and width, and the padding. */
    static const int64_t sizes[][6] = {
        {1, 16, 16, 7, 7, 1}, {2, 19, 35, 9, 6, 1}, {1, 131, 17, 10, 9, 0}, {3, 17, 16, 21, 18, 2}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 3 * (int)COUNT(sizes); round++) {
        const int64_t *n = sizes[round / 3];
        struct trial trial = {.window = three_by_three};
        trial.window.before[0] = trial.window.before[1] = trial.window.after[1] = n[5];
        choose_function(&trial, round);
        fill_inputs(&trial, CM_SHAPE(n[0], n[1], n[3], n[4]), CM_SHAPE(n[2], n[1], 3, 3));
        check(&trial);
    }
}

TEST(an_infinity_reaches_only_the_windows_that_hold_it) {
    struct trial trial = {convolve, three_by_three};
    fill_inputs(&trial, CM_SHAPE(1, 16, 8, 8), CM_SHAPE(16, 16, 3, 3));
    for (int place = 0; place < 64; place += 3) {
        cm_tensor *is_there =
            cm_equal(cm_reshape(cm_arange(1024), CM_SHAPE(1, 16, 8, 8)), cm_scalar(place));
        trial.inputs[0] = cm_where(is_there, cm_scalar(INFINITY), trial.inputs[3]);
        assert_close(cm_at(compiled(&trial), 0), convolve(&trial.window, trial.inputs), 1e-5);
    }
}

/* ---- What follows a convolution ---- */

static cm_tensor *pool(const cm_window *window, cm_tensor *const x[]) {
    cm_tensor *ties = cm_sub(x[0], cm_detach(cm_sub(x[0], cm_round(x[0]))));
    return CM_APPLY(&cm_op_max_pool, window, cm_conv(ties, cm_detach(cm_round(x[1])), NULL));
}

TEST_EACH(channels_last_pools_find_the_first_winner, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 40; round++) {
        int axes = (int)between(1, 3);
        struct trial trial = {pool, .window.ceil_mode = between(0, 1), .gradients = 1};
        cm_shape x = CM_SHAPE(between(1, 2), 2), w = CM_SHAPE(between(4, 21), 2);
        for (int i = 0; i < axes; i++) {
            int64_t kernel = trial.window.kernels[i] = between(1, 3);
            int64_t reach = (kernel - 1) * (trial.window.dilations[i] = between(1, 2));
            trial.window.strides[i] = between(1, 3);
            trial.window.before[i] = between(0, kernel / 2);
            trial.window.after[i] = between(0, kernel / 2);
            x.dims[x.rank++] = cm_fixed(reach + between(1, 12 / axes));
            w.dims[w.rank++] = cm_fixed(1);
        }
        trial.inputs[0] = cm_div(cm_round(cm_mul(cm_randn(x), cm_scalar(4))), cm_scalar(4));
        trial.inputs[1] = cm_randn(w);
        check(&trial);
    }
}

/* Every op that passes the layout on, and some that cannot. */
static cm_tensor *mixture(const cm_window *window, cm_tensor *const x[]) {
    cm_tensor *y = convolve(window, x),
              *gate = cm_mean(y, .axes = CM_AXES(2, 3), .keep_dims = true);
    y = cm_concat(CM_TENSORS(x[3], cm_mul(y, cm_sigmoid(gate)), cm_slice(y, 1, 1, 4)), 1);
    y = cm_avg_pool(cm_batch_norm(y, NULL, NULL, NULL, NULL, .training = true), 3, .stride = 1,
                    .padding = 1, .exclude_padding = true);
    y = cm_add(cm_softmax(y, 1), cm_sum(y, .axes = CM_AXES(1), .keep_dims = true));
    y = cm_index_select(cm_slice(y, 3, 1, 5), 2, INTEGERS(0, 0, 4, 2));
    return cm_concat(CM_TENSORS(cm_flatten(y, 1), cm_mean(y, .axes = CM_AXES(2, 3)),
                                cm_flatten(cm_mean(y, .axes = CM_AXES(2)), 1),
                                cm_flatten(cm_mean(y, .axes = CM_AXES(1)), 1)),
                     1);
}

TEST(other_ops_follow_the_layout) {
    struct trial trial = {mixture, three_by_three, .gradients = 2};
    fill_inputs(&trial, CM_SHAPE(2, 5, 6, 7), CM_SHAPE(9, 5, 3, 3));
    check(&trial);
}

/* With three axes, moving the channels last is the same as moving them first. */
static cm_tensor *tokens(const cm_window *window, cm_tensor *const x[]) {
    cm_tensor *y = cm_transpose(cm_flatten(convolve(window, x), 2), 1, 2);
    return cm_add(cm_concat(CM_TENSORS(cm_reshape(x[2], CM_SHAPE(1, 1, 9)), y), 1),
                  cm_reshape(cm_slice(cm_flatten(x[3], 0), 0, 0, 63), CM_SHAPE(1, 7, 9)));
}

TEST(patches_become_tokens) {
    struct trial trial = {tokens, three_by_three, .gradients = 3};
    fill_inputs(&trial, CM_SHAPE(1, 11, 2, 3), CM_SHAPE(9, 11, 3, 3));
    check(&trial);
}

static cm_tensor *network(const cm_window *window, cm_tensor *const x[]) {
    cm_tensor *y = cm_max_pool(with_chain(window, x), 2);
    y = cm_conv(y, cm_slice(x[1], 1, 0, 1), NULL, .groups = 40);
    return cm_conv(y, x[1], NULL, .stride = 2);
}

TEST(channels_last_bits_do_not_depend_on_the_thread_count) {
    struct trial trial = {network, three_by_three, .gradients = 3};
    fill_inputs(&trial, CM_SHAPE(5, 40, 30, 26), CM_SHAPE(40, 40, 3, 3));
    cm_set_threads(1);
    cm_tensor *alone = compiled(&trial);
    for (int threads = 2; threads < 20; threads += 5) {
        cm_set_threads(threads);
        assert_equal(compiled(&trial), alone);
    }
}
