#include "support/test.h"

#include "io/loader.h"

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
        assert_equal(cm_tuple_list(cm_loader_next(loader)),
                     cm_tuple(INTEGERS(0, 1, 2), FLOATS(5, 6, 7)));
        assert_equal(cm_tuple_list(cm_loader_next(loader)), cm_tuple(INTEGERS(3, 4), FLOATS(8, 9)));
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

/* ---- Callbacks and prefetching ---- */

/* The rows, and a random number for each. */
static cm_tensor *augment(void *context, const int64_t rows[], int64_t count) {
    if (context) *(pthread_t *)context = pthread_self();
    return cm_tuple(cm_tensor_new(CM_I64, CM_SHAPE(count), rows), cm_rand(CM_SHAPE(count)));
}

static cm_loader *augmented(uint64_t seed, int prefetch) {
    cm_seed(seed);
    return cm_callback_loader(augment, NULL, 11, 3, .shuffle = true, .prefetch = prefetch);
}

static void assert_go_on_alike(cm_loader *a, cm_loader *b, int calls) {
    while (calls--) {
        ck_assert_int_eq(cm_loader_position(a), cm_loader_position(b));
        cm_tensor *const *first = cm_loader_next(a), *const *second = cm_loader_next(b);
        ck_assert(!first == !second);
        if (first) assert_equal(cm_tuple_list(first), cm_tuple_list(second));
    }
}

TEST_EACH(prefetching_changes_no_batch, 6) {
    assert_go_on_alike(augmented(3, -1), augmented(3, _i + 1), 17);
}

TEST_EACH(only_prefetching_uses_another_thread, 2) {
    static pthread_t reader;
    ck_assert_ptr_nonnull(
        cm_loader_next(cm_callback_loader(augment, &reader, 2, 2, .prefetch = _i)));
    ck_assert_int_eq(!pthread_equal(reader, pthread_self()), _i);
}

TEST(a_callback_draws_afresh_and_leaves_the_generator_alone) {
    cm_loader *loader = cm_callback_loader(augment, NULL, 4, 2);
    cm_seed(5);
    cm_tensor *first = cm_share(cm_loader_next(loader)[1]);
    ck_assert(!same(first, cm_loader_next(loader)[1]));
    ck_assert_ptr_null(cm_loader_next(loader));
    ck_assert(!same(first, cm_loader_next(loader)[1]));
    cm_tensor *drawn = cm_rand(CM_SHAPE(4));
    cm_seed(5);
    assert_equal(drawn, cm_rand(CM_SHAPE(4)));
}

static cm_tensor *fail_at_row_two(void *failures_left, const int64_t rows[], int64_t count) {
    if (rows[0] == 2 && (*(int *)failures_left)-- > 0) return cm_fail(CM_ERROR_FILE, "no row 2");
    return cm_tensor_new(CM_I64, CM_SHAPE(count), rows);
}

TEST_EACH(a_failure_comes_in_its_turn_and_can_be_tried_again, 2) {
    static int failures_left;
    failures_left = 1;
    cm_loader *loader =
        cm_callback_loader(fail_at_row_two, &failures_left, 6, 2, .prefetch = 3 * _i);
    assert_equal(cm_loader_next(loader)[0], INTEGERS(0, 1));
    assert_fails(ck_assert_ptr_null(cm_loader_next(loader)), CM_ERROR_FILE, "no row 2");
    assert_equal(epoch(loader), INTEGERS(2, 3, 4, 5));
}

static cm_tensor *give(void *x, const int64_t rows[], int64_t count) {
    (void)rows, (void)count;
    return x;
}

TEST(a_callback_is_checked) {
    assert_fails(cm_loader_next(cm_callback_loader(give, NULL, 4, 2)), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_loader_next(cm_callback_loader(give, FLOATS(1), 4, 2)), CM_ERROR_SHAPE,
                 "F32 [1] for 2 rows");
    assert_fails(cm_callback_loader(NULL, NULL, 4, 2), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_callback_loader(give, NULL, -1, 2), CM_ERROR_ARGUMENT, "-1 rows");
    assert_fails(cm_callback_loader(give, NULL, 4, 2, .prefetch = -2), CM_ERROR_ARGUMENT, "-2");
}

static cm_tensor *jitter(void *context, cm_tensor *const batch[], bool is_held_out) {
    if (context) return context;
    return cm_tuple(batch[0], is_held_out ? batch[0] : cm_add(batch[0], cm_rand_like(batch[0])));
}

TEST(a_transform_is_repeatable_and_knows_what_is_held_out) {
    cm_tensor *x = cm_cast(cm_arange(9), CM_F32);
    cm_loader *loader = cm_loader_new(CM_TENSORS(x), 4, .transform = jitter, .prefetch = 2);
    cm_loader *twin = cm_loader_new(CM_TENSORS(x), 4, .transform = jitter);
    cm_loader_restore(twin, cm_loader_state(loader));
    assert_go_on_alike(loader, twin, 4);
    cm_tensor *const *batch = cm_loader_next(cm_loader_split(loader, 0.3));
    assert_equal(batch[1], batch[0]);
    batch = cm_loader_next(loader);
    ck_assert(!same(batch[1], batch[0]));
    assert_fails(cm_loader_next(
                     cm_loader_new(CM_TENSORS(x), 4, .transform = jitter, .transform_context = x)),
                 CM_ERROR_SHAPE, "the transform gave F32 [9] for 4 rows");
}

/* ---- State ---- */

/* An epoch is four batches and a NULL. */
TEST_EACH(a_state_resumes_exactly_from_anywhere, 11) {
    cm_loader *unbroken = augmented(3, 2), *resumed = augmented(4, _i % 3);
    for (int i = 0; i < _i; i++) cm_loader_next(unbroken);
    cm_loader_next(resumed);
    ck_assert(!cm_loader_restore(resumed, cm_loader_state(unbroken)));
    assert_go_on_alike(unbroken, resumed, 12);
}

TEST(a_state_serves_another_batch_size) {
    cm_loader *loader = shuffled(1, 30),
              *other = cm_loader_new(CM_TENSORS(cm_arange(30)), 5, .shuffle = true);
    cm_loader_next(loader);
    cm_loader_restore(other, cm_loader_state(loader));
    assert_equal(epoch(other), epoch(loader));
}

TEST(a_wrong_state_changes_nothing) {
    cm_loader *loader = shuffled(1, 30), *plain = cm_loader_new(CM_TENSORS(cm_arange(30)), 8);
    cm_tensor *before = cm_loader_state(loader);
    assert_fails(cm_loader_restore(loader, cm_loader_state(shuffled(2, 31))), CM_ERROR_SHAPE,
                 "had 31 rows, and this one has 30");
    assert_fails(cm_loader_restore(loader, cm_loader_state(plain)), CM_ERROR_ARGUMENT,
                 "did not shuffle");
    assert_fails(cm_loader_restore(loader, FLOATS(1)), CM_ERROR_FORMAT, "F32 [1] is not");
    assert_fails(cm_loader_restore(loader, INTEGERS(30, 1, 0, 0, 0, 31)), CM_ERROR_FORMAT,
                 "row 31");
    assert_equal(cm_loader_state(loader), before);
}

TEST(rewinding_repeats_the_epoch) {
    cm_loader *loader = augmented(3, 2);
    cm_loader_next(loader);
    ck_assert_int_eq(cm_loader_position(loader), 1);
    cm_loader_rewind(loader);
    assert_go_on_alike(loader, augmented(3, 0), 7);
}

/* ---- Dividing ---- */

static cm_tensor *sorted(cm_tensor *x) {
    return cm_index_select(x, 0, cm_argsort(x, 0));
}

TEST(a_split_is_scattered_disjoint_and_the_same_for_any_seed) {
    cm_loader *loader = shuffled(1, 100), *part = cm_loader_split(loader, 0.2);
    cm_loader *second = cm_loader_split(loader, 0.25);
    ck_assert(cm_loader_rows(loader) == 60 && cm_loader_rows(part) == 20);
    cm_tensor *held = epoch(part);
    assert_equal(held, sorted(held));
    ck_assert_double_eq_tol(cm_item(cm_sum(held)) / 20, 50, 15);
    assert_equal(sorted(cm_concat(CM_TENSORS(epoch(loader), held, epoch(second)), 0)),
                 cm_arange(100));
    assert_equal(epoch(cm_loader_split(shuffled(2, 100), 0.2)), held);

    assert_fails(cm_loader_split(loader, 0.001), CM_ERROR_ARGUMENT, "empty");
    assert_fails(cm_loader_split(loader, 1), CM_ERROR_ARGUMENT, "empty");
    assert_fails(cm_loader_split(loader, NAN), CM_ERROR_ARGUMENT, "empty");
    cm_loader_next(loader);
    assert_fails(cm_loader_split(loader, 0.5), CM_ERROR_ARGUMENT, "mid-epoch");
}

TEST(shards_join_to_the_batches_of_one_loader) {
    cm_loader *ranks[] = {shuffled(1, 38), shuffled(1, 38)};
    cm_seed(1);
    cm_loader *whole = cm_loader_new(CM_TENSORS(cm_arange(38)), 16, .shuffle = true);
    for (int rank = 0; rank < 2; rank++) cm_loader_shard(ranks[rank], rank, 2);
    for (cm_tensor *const *batch; (batch = cm_loader_next(whole));) {
        cm_tensor *parts[] = {cm_loader_next(ranks[0])[0], cm_loader_next(ranks[1])[0], NULL};
        assert_equal(cm_concat(parts, 0), batch[0]);
        assert_equal(cm_loader_state(ranks[1]), cm_loader_state(whole));
    }
    ck_assert(!cm_loader_next(ranks[0]) && !cm_loader_next(ranks[1]));
    assert_fails(cm_loader_shard(whole, 2, 2), CM_ERROR_ARGUMENT, "no rank 2 among 2");
}

TEST(a_last_batch_is_filled_up_for_training_and_not_for_evaluation) {
    cm_tensor *filled[] = {INTEGERS(0, 1, 6), INTEGERS(2, 3, 0), INTEGERS(4, 5, 1)};
    cm_tensor *exact[] = {INTEGERS(0, 1, 6), INTEGERS(2, 3), INTEGERS(4, 5)};
    cm_loader *loader = cm_loader_new(CM_TENSORS(cm_arange(7)), 2, .prefetch = 2);
    for (int rank = 0; rank < 3; rank++) {
        cm_loader_shard(loader, rank, 3);
        ck_assert_int_eq(cm_loader_batches(loader), 2);
        assert_equal(epoch(loader), filled[rank]);
        cm_loader_shard_exactly(loader, rank, 3);
        ck_assert_int_eq(cm_loader_batches(loader), rank ? 1 : 2);
        assert_equal(epoch(loader), exact[rank]);
    }
}
