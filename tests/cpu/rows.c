/* The kernels that reduce, normalize and move, with every set of kernels and at awkward sizes. F64
 * has none of them, so its plain loops and the ops' bodies are the reference. */
#include "cpu/trials.h"
#include "ops/reduce.h"
#include "support/test.h"

#include <math.h>

typedef cm_tensor *function(cm_tensor *const x[], const void *settings);

enum { MOST_INPUTS = 4 };

/* The result, and the gradient of each input. */
static cm_tensor *both_ways(function *f, cm_tensor *const inputs[], const void *settings,
                            cm_dtype dtype) {
    cm_tensor *x[MOST_INPUTS + 1] = {NULL}, *results[MOST_INPUTS + 2] = {NULL};
    for (int i = 0; inputs[i]; i++) x[i] = cm_watch(cm_cast(inputs[i], dtype));
    cm_tensor *y = results[0] = f(x, settings);
    cm_tensor *g =
        cm_sin(cm_cast(cm_reshape(cm_arange(cm_element_count(y)), cm_shape_of(y)), CM_F64));
    cm_tensor *gradients = cm_gradients(cm_mul(y, cm_cast(g, dtype)), x);
    for (int i = 0; x[i]; i++) results[1 + i] = cm_at(gradients, i);
    for (int i = 0; results[i]; i++) results[i] = cm_cast(results[i], CM_F32);
    return cm_tuple_list(results);
}

static void check(function *f, cm_tensor *const inputs[], const void *settings, double tolerance) {
    cm_scope scope = cm_scope_begin();
    cm_set_threads(1);
    cm_tensor *alone = both_ways(f, inputs, settings, CM_F32);
    assert_close(alone, both_ways(f, inputs, settings, CM_F64), tolerance);
    cm_set_threads(3);
    assert_equal(both_ways(f, inputs, settings, CM_F32), alone);
    ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
}

/* ---- Softmax and norms ---- */

static cm_tensor *softmaxes(cm_tensor *const x[], const void *axis) {
    return cm_add(cm_softmax(x[0], *(const int *)axis), cm_log_softmax(x[0], *(const int *)axis));
}

static cm_tensor *losses(cm_tensor *const x[], const void *labels) {
    return cm_cross_entropy(x[0], (cm_tensor *)labels, .reduction = CM_REDUCTION_NONE);
}

static cm_tensor *norms(cm_tensor *const x[], const void *unused) {
    (void)unused;
    cm_tensor *weight = x[1], *bias = x[2];
    return cm_concat(CM_TENSORS(cm_layer_norm(x[0], weight, bias),
                                cm_layer_norm(x[0], weight, NULL), cm_rms_norm(x[0], weight),
                                cm_group_norm(x[0], 1, weight, bias)),
                     0);
}

TEST_EACH(softmaxes_and_norms_of_every_length, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int64_t size = 1; size < 1400; size += 1 + size / 2) {
        int64_t rows = size == 139 ? 150 : between(1, 5);
        cm_tensor *x = cm_add(cm_mul(cm_randn(CM_SHAPE(rows, size)), cm_scalar(4)), cm_scalar(3));
        for (int axis = 0; axis < 2; axis++) check(softmaxes, CM_TENSORS(x), &axis, 1e-5);
        check(softmaxes, CM_TENSORS(cm_randn(CM_SHAPE(2, 3, size))), &(int){1}, 1e-5);
        check(losses, CM_TENSORS(x),
              cm_cast(cm_mul(cm_rand(CM_SHAPE(rows)), cm_scalar((double)size)), CM_I64), 1e-5);
        check(norms, CM_TENSORS(x, cm_randn(CM_SHAPE(size)), cm_randn(CM_SHAPE(size))), NULL,
              size < 3 ? 1e-3 : 2e-5);
    }
}

TEST_EACH(hidden_and_spoilt_rows_of_a_softmax, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    cm_tensor *x = cm_reshape(FLOATS(0, -INFINITY, 0, 1, NAN, 2, -INFINITY, -INFINITY, -INFINITY),
                              CM_SHAPE(3, 3));
    cm_tensor *y = cm_reshape(FLOATS(0.5f, 0, 0.5f, NAN, NAN, NAN, NAN, NAN, NAN), CM_SHAPE(3, 3));
    assert_equal(cm_softmax(x, 1), y);
    assert_equal(cm_softmax(cm_transpose(x, 0, 1), 0), cm_transpose(y, 0, 1));
}

/* ---- Attention ---- */

struct attention {
    cm_tensor *mask;
    bool causal;
    int64_t past, layout;
};

/* Given as (batch, length, heads, width), or with the width outermost. */
static cm_tensor *attend(cm_tensor *const x[], const void *settings) {
    const struct attention *with = settings;
    cm_tensor *heads[3];
    for (int i = 0; i < 3; i++) {
        heads[i] = cm_transpose(x[i], 1, 2);
        if (with->layout >> i & 1)
            heads[i] = cm_transpose(cm_neg(cm_transpose(heads[i], 2, 3)), 2, 3);
    }
    return cm_attention(heads[0], heads[1], heads[2], .mask = with->mask, .causal = with->causal,
                        .past = cm_fixed(with->past));
}

/* None, for padding, a triangle, or any; some rows see nothing. */
static cm_tensor *random_mask(int64_t batch, int64_t queries, int64_t keys) {
    cm_tensor *places = cm_arange(keys), *seen;
    int64_t kind = between(0, 3);
    if (!kind) return NULL;
    if (kind == 1)
        seen = cm_less(places, cm_mul(cm_rand(CM_SHAPE(batch, 1, 1, 1)), cm_scalar((double)keys)));
    else if (kind == 2)
        seen = cm_less(places, cm_unsqueeze(cm_arange(queries), 1));
    else
        seen = cm_less(cm_rand(CM_SHAPE(queries, keys)), cm_scalar(0.6));
    return between(0, 1) ? seen : cm_where(seen, cm_randn(cm_shape_of(seen)), cm_scalar(-INFINITY));
}

TEST_EACH(attention_of_every_kind, kernel_count()) {
    static const int64_t sizes[][4] = {/* queries, keys, and the two widths */
                                       {1, 1, 1, 1},    {1, 1100, 8, 5},  {3, 530, 19, 72},
                                       {5, 7, 3, 17},   {33, 33, 16, 16}, {70, 140, 5, 9},
                                       {9, 20, 130, 3}, {2, 0, 4, 4}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (size_t round = 0; round < 5 * COUNT(sizes); round++) {
        const int64_t *size = sizes[round % COUNT(sizes)], queries = size[0], keys = size[1];
        int64_t batch = between(1, 2), key_heads = between(1, 2), heads = key_heads * between(1, 2);
        struct attention with = {random_mask(batch, queries, keys), between(0, 1), between(0, keys),
                                 between(0, 2) ? 0 : between(1, 7)};
        check(attend,
              CM_TENSORS(cm_randn(CM_SHAPE(batch, queries, heads, size[2])),
                         cm_randn(CM_SHAPE(batch, keys, key_heads, size[2])),
                         cm_randn(CM_SHAPE(batch, keys, key_heads, size[3]))),
              &with, 1e-5);
    }
}

/* ---- Reductions ---- */

static cm_tensor *reductions(cm_tensor *x, int64_t axes) {
    cm_reduce_attributes along = {axes};
    cm_tensor *moments = CM_APPLY(&cm_op_moments, &along, x),
              *sum = CM_APPLY(&cm_reduce_ops[CM_REDUCE_SUM], &along, x);
    cm_tensor *results[] = {cm_at(moments, 0),
                            cm_at(moments, 1),
                            CM_APPLY(&cm_op_mean, &along, x),
                            sum,
                            CM_APPLY(&cm_reduce_ops[CM_REDUCE_MAX], &along, x),
                            CM_APPLY(&cm_reduce_ops[CM_REDUCE_MIN], &along, x),
                            cm_argmax(x, -1),
                            cm_argmin(x, -1),
                            NULL};
    for (int i = 0; results[i]; i++) results[i] = cm_cast(results[i], CM_F32);
    return cm_tuple_list(results);
}

TEST_EACH(reductions_over_any_axes, kernel_count()) {
    static const int64_t sizes[][3] = {
        {1, 1, 1}, {3, 5, 7}, {2, 37, 1030}, {1500, 2, 24}, {1, 1, 70001}};
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        cm_tensor *x =
            cm_add(cm_randn(CM_SHAPE(sizes[i][0], sizes[i][1], sizes[i][2])), cm_scalar(100));
        if (i % 2) x = cm_where(cm_less(x, cm_scalar(i == 1 ? 98 : 96)), cm_scalar(NAN), x);
        for (int64_t axes = 1; axes < 8; axes++) {
            cm_scope scope = cm_scope_begin();
            cm_set_threads(1);
            cm_tensor *alone = reductions(x, axes);
            assert_close(alone, reductions(cm_cast(x, CM_F64), axes), 2e-6);
            cm_set_threads(3);
            assert_equal(reductions(x, axes), alone);
            ck_assert(!cm_scope_end(scope));
        }
    }
}

/* ---- Moving ---- */

static const float *element(cm_tensor *x, int64_t index) {
    return (const float *)x->storage->memory + cm_layout_locate(&x->layout, index);
}

static cm_tensor *random_view(void) {
    static const int64_t sides[] = {1, 2, 2, 3, 9, 16, 67, 300};
    cm_tensor *x = cm_randn(CM_SHAPE(between(1, 3), sides[between(0, 6)], sides[between(0, 7)]));
    for (int64_t changes = between(1, 3); changes--;) {
        int axis = (int)between(0, 2);
        int64_t kind = between(0, 4);
        if (kind < 2) x = cm_transpose(x, axis, (axis + 1) % 3);
        if (kind == 2) x = cm_slice_by(x, axis, CM_DIM(0), CM_DIM(CM_END), 2);
        if (kind == 3) x = cm_flip(x, CM_AXES(axis));
        if (kind == 4) x = cm_expand(cm_slice(x, axis, 0, 1), cm_shape_of(x));
    }
    return x;
}

TEST_EACH(copies_gathers_and_scatters_of_any_view, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int round = 0; round < 150; round++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *x = random_view();
        int axis = (int)between(0, 2);
        int64_t size = cm_size(x, axis), inner = 1, picks = between(1, 2 * size),
                count = cm_element_count(x);
        for (int i = axis + 1; i < 3; i++) inner *= cm_size(x, i);
        cm_tensor *index =
            cm_cast(cm_mul(cm_rand(CM_SHAPE(picks)), cm_scalar((double)size)), CM_I64);
        const int64_t *indices = cm_data(index);
        cm_tensor *watched = cm_watch(x), *y = cm_index_select(watched, axis, index);
        const float *twice = cm_data(cm_concat(CM_TENSORS(x, x), axis)), *gathered = cm_data(y);
        const float *scattered = cm_data(cm_gradient(cm_mul(y, cm_detach(y)), watched));
        float *sums = cm_temporary((size_t)count, sizeof *sums);
        bool right = true;
        for (int64_t i = 0; i < 2 * count; i++)
            right &=
                twice[i] == *element(x, i / (2 * size * inner) * size * inner + i % (size * inner));
        for (int64_t i = 0; i < count / size * picks; i++) {
            int64_t from =
                (i / inner / picks * size + indices[i / inner % picks]) * inner + i % inner;
            right &= gathered[i] == *element(x, from);
            sums[from] += gathered[i];
        }
        for (int64_t i = 0; i < count; i++) right &= scattered[i] == sums[i];
        ck_assert_msg(right, "round %d", round);
        ck_assert(!cm_scope_end(scope));
    }
}

TEST_EACH(uniform_numbers_are_those_of_philox, kernel_count()) {
    cm_use_kernels(cm_kernels_at((size_t)_i));
    for (int64_t count = 1; count < 20000; count = 3 * count + 2) {
        cm_key key = {0x123456789abcdef, 0xfedcba9876543 + (uint64_t)count};
        cm_set_generator_state(key);
        const float *drawn = cm_data(cm_rand(CM_SHAPE(count)));
        for (int64_t i = 0; i < count; i++) {
            uint32_t words[4];
            cm_philox(key, (uint64_t)i / 4, words);
            if (drawn[i] != (float)(words[i % 4] >> 8) * 0x1p-24f)
                ck_abort_msg("element %d", (int)i);
        }
    }
}
