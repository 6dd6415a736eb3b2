#include "support/test.h"

#include "base/object.h"

#include <malloc.h>
#include <math.h>
#include <pthread.h>

/* One epoch of a loader's first tensor, joined. */
static cm_tensor *epoch(cm_loader *loader) {
    cm_tensor *all = NULL;
    for (cm_tensor *const *batch; (batch = cm_loader_next(loader));)
        all = all ? cm_concat(CM_TENSORS(all, batch[0]), 0) : cm_add(batch[0], cm_scalar(0));
    return all ? cm_cast(all, CM_I64) : NULL;
}

static bool same(cm_tensor *a, cm_tensor *b) {
    return cm_item(cm_sum(cm_not_equal(a, b))) == 0;
}

TEST(the_last_batch_is_smaller) {
    cm_loader *loader = cm_loader_new(CM_TENSORS(cm_arange(5), FLOATS(5, 6, 7, 8, 9)), 3);
    ck_assert_int_eq(cm_loader_batches(loader), 2);
    for (int pass = 0; pass < 2; pass++) {
        assert_equal(cm_tuple_of(cm_loader_next(loader)),
                     cm_tuple(INTEGERS(0, 1, 2), FLOATS(5, 6, 7)));
        assert_equal(cm_tuple_of(cm_loader_next(loader)), cm_tuple(INTEGERS(3, 4), FLOATS(8, 9)));
        ck_assert_ptr_null(cm_loader_next(loader));
    }
}

TEST(drop_last_leaves_it_out) {
    cm_loader *loader = cm_loader_new(CM_TENSORS(cm_arange(5)), 2, .drop_last = true);
    ck_assert_int_eq(cm_loader_batches(loader), 2);
    assert_equal(epoch(loader), cm_arange(4));
}

TEST(an_epoch_may_have_one_batch_or_none) {
    assert_equal(epoch(cm_loader_new(CM_TENSORS(cm_arange(5)), INT64_MAX)), cm_arange(5));
    ck_assert_ptr_null(epoch(cm_loader_new(CM_TENSORS(cm_arange(5)), 6, .drop_last = true)));
    ck_assert_ptr_null(epoch(cm_loader_new(CM_TENSORS(cm_arange(0)), 6, .shuffle = true)));
}

TEST(shuffling_gives_each_row_once_and_keeps_views_in_step) {
    enum { ROWS = 50 };
    cm_tensor *grid = cm_reshape(cm_arange(3 * ROWS), CM_SHAPE(3, ROWS));
    cm_tensor *sources[] = {
        cm_arange(ROWS),
        cm_transpose(grid, 0, 1),
        cm_slice(cm_arange(90), 0, 40, 90),
        cm_slice_by(cm_arange(2 * ROWS), 0, CM_DIM(-1), CM_DIM(0), -2),
        cm_ones(CM_SHAPE(ROWS, 2)),
        cm_ones(CM_SHAPE(ROWS, 0)),
        NULL,
    };
    cm_loader *loader = cm_loader_new(sources, 7, .shuffle = true);
    int seen[ROWS] = {0};
    for (cm_tensor *const *batch; (batch = cm_loader_next(loader));) {
        const int64_t *rows = cm_data(batch[0]);
        for (int64_t i = 0; i < cm_size(batch[0], 0); i++) seen[rows[i]]++;
        for (int i = 1; sources[i]; i++)
            assert_equal(batch[i], cm_index_select(sources[i], 0, batch[0]));
    }
    for (int row = 0; row < ROWS; row++) ck_assert_int_eq(seen[row], 1);
}

static cm_loader *shuffled(uint64_t seed, int64_t rows) {
    cm_seed(seed);
    return cm_loader_new(CM_TENSORS(cm_arange(rows)), 8, .shuffle = true);
}

TEST(the_seed_at_its_making_fixes_every_order) {
    cm_loader *a = shuffled(7, 30), *b = shuffled(7, 30), *other = shuffled(8, 30);
    cm_tensor *first = epoch(a), *second = epoch(a);
    ck_assert(!same(first, cm_arange(30)) && !same(first, second) && !same(first, epoch(other)));
    cm_rand(CM_SHAPE(3));
    assert_equal(epoch(b), first);
    assert_equal(epoch(b), second);
}

/* Pearson's statistic has 23 degrees of freedom, and passes 49.7 once in a thousand. */
TEST(all_orders_of_four_rows_are_equally_likely) {
    enum { ORDERS = 24, EACH = 200 };
    cm_loader *loader = shuffled(1, 4);
    int counts[256] = {0}, orders = 0;
    for (int i = 0; i < ORDERS * EACH; i++) {
        const int64_t *rows = cm_data(cm_loader_next(loader)[0]);
        orders += !counts[rows[0] * 64 + rows[1] * 16 + rows[2] * 4 + rows[3]]++;
        ck_assert_ptr_null(cm_loader_next(loader));
    }
    double statistic = 0;
    for (size_t i = 0; i < COUNT(counts); i++)
        if (counts[i]) statistic += pow(counts[i] - EACH, 2) / (double)EACH;
    ck_assert_int_eq(orders, ORDERS);
    ck_assert_double_lt(statistic, 49.7);
}

TEST(a_retained_batch_and_a_variable_keep_their_values) {
    cm_tensor *variable = cm_variable(FLOATS(1, 2, 3, 4));
    cm_loader *loader = cm_loader_new(CM_TENSORS(variable), 2);
    cm_tensor *first = cm_share(cm_loader_next(loader)[0]);
    cm_assign(variable, FLOATS(0, 0, 0, 0));
    assert_equal(cm_loader_next(loader)[0], FLOATS(3, 4));
    assert_equal(first, FLOATS(1, 2));
}

/* On a thread of its own, which has no scope open. */
static void *count_batches_still_held(void *loader) {
    static int held;
    for (int i = 0; i < 100; i++) {
        cm_tensor *const *batch = cm_loader_next(loader);
        if (!batch) continue;
        cm_tensor *rows = cm_retain(batch[0]);
        cm_loader_next(loader);
        held += !cm_is_unshared(rows);
        cm_release(rows);
    }
    return &held;
}

TEST(nothing_but_the_loader_holds_a_batch) {
    pthread_t thread;
    void *held = NULL;
    ck_assert(!pthread_create(&thread, NULL, count_batches_still_held, shuffled(1, 30)));
    ck_assert(!pthread_join(thread, &held));
    ck_assert_int_eq(*(int *)held, 0);
}

TEST(the_heap_is_flat_over_many_epochs) {
    cm_loader *loader = shuffled(1, 30);
    for (int i = 0; i < 100; i++) cm_loader_next(loader);
    struct mallinfo2 before = mallinfo2();
    for (int i = 0; i < 50000; i++) cm_loader_next(loader);
    struct mallinfo2 after = mallinfo2();
    ck_assert_uint_le(after.uordblks + after.hblkhd, before.uordblks + before.hblkhd + 4096);
}

static cm_tensor *take_a_batch(void *loader, cm_tensor *const inputs[]) {
    cm_tensor *const *batch = cm_loader_next(loader);
    return batch ? batch[0] : inputs[0];
}

TEST(misuse_is_explained) {
    cm_tensor *x = cm_arange(4);
    assert_fails(cm_loader_new(CM_TENSORS(x, FLOATS(1)), 2), CM_ERROR_SHAPE, "I64 [4] and F32 [1]");
    assert_fails(cm_loader_new(CM_TENSORS(cm_scalar(1)), 2), CM_ERROR_SHAPE, "scalar");
    assert_fails(cm_loader_new(CM_TENSORS(x), 0), CM_ERROR_ARGUMENT, "0 rows");
    assert_fails(cm_loader_new(NULL, 2), CM_ERROR_ARGUMENT, "no tensors");
    assert_fails(cm_loader_new(CM_TENSORS(x), 2, .device = cm_device_open("absent")),
                 CM_ERROR_ARGUMENT, "no provider");
    assert_fails(cm_loader_next(cm_loader_new(CM_TENSORS(cm_read_idx("absent")), 2)), CM_ERROR_FILE,
                 "absent");
    assert_fails(cm_call(cm_compile(take_a_batch, shuffled(1, 4)), CM_TENSORS(x)), CM_ERROR_TRACE,
                 "frozen");
}
