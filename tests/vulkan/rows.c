/* Reductions, softmax and norms against their formulas in double, at sizes that are ragged, that
 * fill several chunks, and that are past the binding range. */
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "vulkan/formulas.h"

#include <math.h>

/* ---- Reductions ---- */

/* Of (before, kept, after), over the first and last axes. */
static void check_reductions(cm_tensor *x, bool all) {
    int64_t before = cm_size(x, 0), kept = cm_size(x, 1), after = cm_size(x, 2);
    double count = (double)(before * after);
    const double *values = values_of(x);
    double *means = doubles(kept), *variances = doubles(kept), *norms = doubles(kept),
           *tops = doubles(kept);
    for (int64_t k = 0; k < kept; k++) tops[k] = -INFINITY;
    for (int64_t i = 0; i < before * kept * after; i++)
        means[i / after % kept] += values[i] / count;
    for (int64_t i = 0; i < before * kept * after; i++) {
        int64_t k = i / after % kept;
        variances[k] += pow(values[i] - means[k], 2) / count;
        norms[k] = hypot(norms[k], values[i]);
        tops[k] = fmax(tops[k], values[i]);
    }
    check_formula("mean", cm_mean(x, .axes = CM_AXES(0, 2)), means);
    if (!all) return;
    check_formula("norm", cm_vector_norm(x, 2, .axes = CM_AXES(0, 2)), norms);
    check_formula("max", cm_max(x, .axes = CM_AXES(0, 2)), tops);
    cm_tensor *moments = CM_APPLY(&cm_op_moments, &(cm_reduce_attributes){5}, x);
    check_formula("first moment", cm_at(moments, 0), means);
    check_formula("second moment", cm_at(moments, 1), variances);
}

TEST(reductions_match_their_formulas) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    static const struct {
        cm_dtype dtype;
        int before, kept, after, skipped;
        bool all;
    } cases[] = {
        {CM_F32, 1, 37, 10},   {CM_F32, 1, 3, 5004},           {CM_F32, 1, 1, 300001},
        {CM_F32, 131, 516, 1}, {CM_F32, 131, 516, 1, 2},       {CM_F32, 9001, 12, 1, 0, true},
        {CM_F32, 33, 5, 196},  {CM_F16, 1, 301, 72},           {CM_F16, 701, 20, 1},
        {CM_F16, 19, 7, 49},   {CM_F16, 70, 3, 2000, 0, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cm_shape shape = CM_SHAPE(cases[i].before, cases[i].kept, cases[i].after);
        check_reductions(placed(vulkan, cases[i].dtype, shape, cases[i].skipped), cases[i].all);
    }
    /* A half would stop counting at 2048, and a sum of squares would lose this variance. */
    cm_tensor *ones = cm_to(cm_cast(cm_ones(CM_SHAPE(3, 5000)), CM_F16), vulkan);
    check_formula("count", cm_sum(ones, .axes = CM_AXES(1)), (double[]){5000, 5000, 5000});
    cm_tensor *far = cm_to(cm_reshape(FLOATS(10001, 10002, 10003, 10006), CM_SHAPE(4)), vulkan);
    check_formula("variance", cm_at(CM_APPLY(&cm_op_moments, &(cm_reduce_attributes){1}, far), 1),
                  (double[]){3.5});
}

/* Loss scaling counts on the overflow. A sum is written alone, and a dropout in fours. */
TEST(halves_round_to_the_nearest_and_overflow) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *terms = cm_reshape(FLOATS(2048, 3, -2048, -1, 60000, 60000), CM_SHAPE(3, 2));
    assert_equal(cm_sum(cm_to(cm_cast(terms, CM_F16), vulkan), .axes = CM_AXES(1)),
                 cm_cast(FLOATS(2052, -2048, INFINITY), CM_F16));
    cm_tensor *x = cm_cast(cm_mul(noise(CM_SHAPE(400)), cm_scalar(65000)), CM_F16);
    assert_agrees((cm_seed(9), cm_dropout(ON(x), 0.2)), 0);
}

/* ---- Softmax ---- */

static void check_softmax(cm_device *vulkan, cm_dtype dtype, int64_t rows, int64_t size,
                          int64_t skipped) {
    cm_shape shape = CM_SHAPE(rows, size);
    cm_tensor *x = cm_watch(placed(vulkan, dtype, shape, skipped)),
              *g = placed(vulkan, dtype, shape, 0);
    cm_tensor *labels = cm_to(indices(CM_SHAPE(rows), size), vulkan);
    cm_tensor *shares = cm_softmax(x, 1), *logarithms = cm_log_softmax(x, 1);
    const double *xs = values_of(x), *gs = values_of(g), *chosen = values_of(labels);
    /* A gradient starts from the result as it was rounded. */
    const double *ys = values_of(shares), *ls = values_of(logarithms);
    double *expected[6];
    for (size_t i = 0; i < COUNT(expected); i++) expected[i] = doubles(rows * size);
    for (int64_t row = 0, start = 0; row < rows; row++, start += size) {
        double total = 0, weighted = 0, plain = 0;
        for (int64_t i = start; i < start + size; i++) {
            total += exp(xs[i]);
            weighted += gs[i] * ys[i];
            plain += gs[i];
        }
        int64_t label = start + (int64_t)chosen[row];
        for (int64_t i = start; i < start + size; i++) {
            expected[0][i] = exp(xs[i]) / total;
            expected[1][i] = xs[i] - log(total);
            expected[2][i] = ys[i] * (gs[i] - weighted);
            expected[3][i] = gs[i] - exp(ls[i]) * plain;
            expected[4][i] = (double)(row + 1) * (expected[0][i] - (i == label));
        }
        expected[5][row] = -expected[1][label];
    }
    check_formula("softmax", shares, expected[0]);
    check_formula("log_softmax", logarithms, expected[1]);
    check_formula("softmax's gradient", pulled_back(shares, g, 1), expected[2]);
    check_formula("log_softmax's gradient", pulled_back(logarithms, g, 1), expected[3]);
    cm_tensor *losses = CM_APPLY(&cm_op_cross_entropy, NULL, x, labels);
    cm_tensor *counts =
        cm_to(cm_cast(cm_add(cm_arange(CM_DIM(rows)), cm_scalar(1)), CM_F32), vulkan);
    check_formula("cross_entropy", losses, expected[5]);
    check_formula("cross_entropy's gradient", pulled_back(losses, counts, 1), expected[4]);
}

TEST(softmaxes_match_their_formulas) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    check_softmax(vulkan, CM_F32, 131, 10, 0);
    check_softmax(vulkan, CM_F32, 5, 1024, 0);
    check_softmax(vulkan, CM_F32, 5, 128, 3);
    check_softmax(vulkan, CM_F16, 5, 20257, 0);
}

/* ---- Norms ---- */

static void check_norm(cm_device *vulkan, bool centres, cm_dtype dtype, int64_t rows,
                       int64_t size) {
    cm_shape shape = CM_SHAPE(rows, size);
    cm_tensor *x = cm_watch(placed(vulkan, dtype, shape, 0)), *g = placed(vulkan, dtype, shape, 0);
    cm_tensor *weight = cm_watch(placed(vulkan, dtype, CM_SHAPE(size), 0));
    cm_tensor *bias = centres ? cm_watch(placed(vulkan, dtype, CM_SHAPE(size), 1)) : NULL;
    const double *xs = values_of(x), *gs = values_of(g), *ws = values_of(weight);
    const double *bs = centres ? values_of(bias) : doubles(size), epsilon = 1e-3, n = (double)size;
    double *y = doubles(rows * size), *of_x = doubles(rows * size), *of_weight = doubles(size),
           *of_bias = doubles(size);
    for (int64_t start = 0; start < rows * size; start += size) {
        double mean = 0, variance = epsilon, of_mean = 0, of_variance = 0;
        for (int64_t i = 0; centres && i < size; i++) mean += xs[start + i] / n;
        for (int64_t i = 0; i < size; i++) variance += pow(xs[start + i] - mean, 2) / n;
        for (int64_t i = 0, at = start; i < size; i++, at++) {
            double normalized = (xs[at] - mean) / sqrt(variance);
            y[at] = normalized * ws[i] + bs[i];
            of_weight[i] += gs[at] * normalized;
            of_bias[i] += gs[at];
            of_x[at] = gs[at] * ws[i] / sqrt(variance);
            of_mean -= centres ? of_x[at] : 0;
            of_variance -= gs[at] * ws[i] * normalized / (2 * variance);
        }
        for (int64_t at = start; at < start + size; at++)
            of_x[at] += (of_mean + 2 * of_variance * (xs[at] - mean)) / n;
    }
    cm_tensor *result = centres ? cm_layer_norm(x, weight, bias, .epsilon = epsilon)
                                : cm_rms_norm(x, weight, .epsilon = epsilon);
    cm_tensor *all = pulled_back(result, g, centres ? 3 : 2);
    check_formula("norm", result, y);
    check_formula("gradient of x", cm_at(all, 0), of_x);
    check_formula("gradient of the weight", cm_at(all, 1), of_weight);
    if (centres) check_formula("gradient of the bias", cm_at(all, 2), of_bias);
}

TEST(norms_match_their_formulas) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    check_norm(vulkan, true, CM_F32, 37, 10);
    check_norm(vulkan, true, CM_F16, 1100, 768);
    check_norm(vulkan, false, CM_F32, 9, 384);
    check_norm(vulkan, false, CM_F16, 3, 9001);
    /* As on the smallest device, where a workgroup then takes several rows of several chunks. */
    state_of(vulkan)->limits.group_size = 128;
    check_norm(vulkan, true, CM_F32, 261, 2051);
}

/* Weights are F32 whatever x is, as in mixed precision. */
static cm_tensor *norms_of_channels(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *const *inputs = CM_TENSORS(cm_watch(x[0]), cm_watch(x[1]), cm_watch(x[2]));
    cm_tensor *grouped = cm_group_norm(inputs[0], 2, inputs[1], inputs[2]);
    cm_tensor *batched =
        cm_batch_norm(inputs[0], NULL, NULL, inputs[1], inputs[2], .training = true);
    cm_tensor *both = cm_add(cm_cast(grouped, CM_F32), cm_cast(batched, CM_F32));
    cm_tensor *all = cm_gradients(cm_sum(cm_mul(both, x[3])), inputs);
    return cm_tuple(grouped, batched, cm_at(all, 0), cm_at(all, 1), cm_at(all, 2));
}

TEST(batch_and_group_norms_agree_with_doubles) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_shape shape = CM_SHAPE(5, 6, 13, 11);
    cm_tensor *const *x =
        CM_TENSORS(cm_cast(cm_add(noise(shape), cm_scalar(3)), CM_F16), noise(CM_SHAPE(6)),
                   noise(CM_SHAPE(6)), cm_cast(cm_cast(noise(shape), CM_F16), CM_F32));
    cm_tensor *wide[5] = {NULL};
    for (int i = 0; i < 4; i++) wide[i] = cm_cast(x[i], CM_F64);
    cm_tensor *expected = norms_of_channels(NULL, wide);
    cm_tensor *actual =
        cm_call(cm_compile(norms_of_channels, NULL, .no_fallback = true), all_to(x, vulkan));
    /* The gradient of x is a sum of three halves. */
    for (int i = 0; i < 5; i++)
        check_within("norms of channels", cm_at(actual, i), values_of(cm_at(expected, i)),
                     i < 2    ? 5e-4
                     : i == 2 ? 2e-3
                              : 2e-5);
}

/* ---- Limits, and plans ---- */

TEST_EACH(rows_are_cut_to_the_binding_range, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_vk_limits *limits = &state_of(vulkan)->limits;
    limits->binding_range = 16384;
    limits->groups[0] = 3;
    static const int shapes[][3] = {
        {1, 1, 30001}, {1, 300, 52}, {150, 92, 1}, {3, 5001, 1}, {3, 7, 901}};
    for (size_t i = 0; i < COUNT(shapes); i++)
        check_reductions(
            placed(vulkan, CM_F32, CM_SHAPE(shapes[i][0], shapes[i][1], shapes[i][2]), 0), !i);
    cm_tensor *ties = indices(CM_SHAPE(3, 9000), 3000);
    assert_agrees(cm_argmax(ON(ties), 0), 0);
    assert_agrees(cm_argmax(ON(ties), 1), 0);
    if (_i != AS_GPU) return;
    check_softmax(vulkan, CM_F32, 101, 103, 0);
    check_norm(vulkan, true, CM_F32, 301, 103);
}

static cm_tensor *between_casts(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *halves = cm_watch(x[0]), *stream = cm_watch(x[1]), *weight = cm_watch(x[2]);
    cm_tensor *wide = cm_cast(halves, CM_F32),
              *losses = cm_cross_entropy(wide, x[3], .reduction = CM_REDUCTION_NONE);
    cm_tensor *normalized = cm_cast(cm_layer_norm(stream, weight, NULL), CM_F16);
    cm_tensor *of_norm =
        cm_gradients(cm_cross_entropy(cm_cast(normalized, CM_F32), x[3]), CM_TENSORS(stream));
    return cm_tuple(cm_cast(cm_softmax(wide, -1), CM_F16), cm_sum(wide), losses,
                    cm_at(cm_gradients(cm_mean(losses), CM_TENSORS(halves)), 0), normalized,
                    cm_at(of_norm, 0));
}

static void note_cast(void *casts, const cm_task *task, const cm_vk_cost *cost) {
    (void)cost;
    *(int *)casts += task->op == &cm_op_cast;
}

TEST(casts_fold_into_their_neighbours) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_shape shape = CM_SHAPE(3, 11, 20);
    cm_tensor *const *x = CM_TENSORS(cm_cast(noise(shape), CM_F16), noise(shape),
                                     noise(CM_SHAPE(20)), indices(CM_SHAPE(3, 11), 20));
    int casts = 0;
    state_of(vulkan)->observer = (cm_vk_observer){note_cast, &casts};
    cm_function *compiled = cm_compile(between_casts, NULL, .no_fallback = true);
    assert_close(cm_call(compiled, all_to(x, vulkan)), between_casts(NULL, x), 1e-3);
    ck_assert_int_eq(casts, 0);
}
