/* Caches that grow in place. The tests look at where values lie, and at the bytes that move. */
#include "ops/control.h"
#include "runtime/cache.h"
#include "vulkan/harness.h"

#include <pthread.h>
#include <string.h>

enum { BATCH = 2, HEADS = 3, WIDTH = 4, LENGTH = 2 /* the axis */ };

#define PORT(name, length) CM_INPUT(name, CM_F32, CM_SHAPE("batch", HEADS, length, WIDTH))

static cm_tensor *tokens(int64_t count) {
    return noise(CM_SHAPE(BATCH, HEADS, count, WIDTH));
}

/* (x, past) to (y, present) */
static cm_tensor *decode(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *present = cm_concat(CM_TENSORS(x[1], cm_tanh(x[0])), LENGTH);
    return cm_tuple(cm_attention(x[0], present, present), present);
}

static cm_tensor *start(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *present = cm_tanh(x[0]);
    return cm_tuple(cm_attention(x[0], present, present), present);
}

static cm_tensor *decode_given(void *x, cm_tensor *const none[]) {
    (void)none;
    return decode(NULL, x);
}

static cm_tensor *start_given(void *x, cm_tensor *const none[]) {
    (void)none;
    return start(NULL, x);
}

static cm_tensor *merged(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_cond_of_labels(x[2], decode_given, start_given, (void *)x);
}

static const char *provider_for(bool on_vulkan) {
    return on_vulkan ? cm_device_name(open_vulkan(AS_GPU)) : "cpu";
}

static cm_session *open_decoder(const char *provider, bool is_merged) {
    if (is_merged)
        cm_export_function(merged, NULL, "decoder.onnx",
                           CM_INPUTS(PORT("x", "new"), PORT("past", "old"),
                                     CM_INPUT("use_cache_branch", CM_BOOL, CM_SCALAR_SHAPE)));
    else
        cm_export_function(decode, NULL, "decoder.onnx",
                           CM_INPUTS(PORT("x", "new"), PORT("past", "old")));
    return cm_session_open("decoder.onnx", .provider = provider);
}

/* Returns the present, having checked both results against eager code. */
static cm_tensor *step(cm_session *session, cm_tensor *x, cm_tensor *past) {
    bool has_past = cm_size(past, LENGTH), is_merged = cm_session_inputs(session)[2].name;
    cm_tensor *flag = is_merged ? cm_tensor_new(CM_BOOL, CM_SCALAR_SHAPE, &has_past) : NULL;
    cm_tensor *result = cm_session_run(session, CM_TENSORS(x, past, flag));
    assert_close(result, decode(NULL, CM_TENSORS(x, cm_to(past, cm_cpu()))), 1e-5);
    ck_assert_ptr_eq(cm_device_of(cm_at(result, 0)), cm_cpu());
    return cm_at(result, 1);
}

static cm_tensor *snapshot(cm_tensor *x) {
    return cm_tensor_new(cm_dtype_of(x), cm_shape_of(x), cm_data(x));
}

/* All that the tasks of a run write, and that it moves, as "F32 [2, 3]" or "U8 [24]". */
static bool writes(cm_profile *profile, const char *type) {
    for (const cm_profile_entry *const *entry = cm_profile_entries(profile); *entry; entry++)
        if (!strcmp((*entry)->output, type)) return true;
    return false;
}

TEST_EACH(a_cache_that_is_fed_back_moves_only_to_double, 2 * PROVIDERS) {
    cm_session *session = open_decoder(provider_for(_i & 2), _i & 1);
    cm_tensor *past = step(session, tokens(5), tokens(0));
    /* A merged decoder learns that the length varies. */
    for (int i = 0; i < 4; i++) past = step(session, tokens(1), past);
    cm_tensor *early = past, *expected = snapshot(early);
    for (int64_t length = 10; length <= 19; length++) {
        cm_tensor *present = step(session, tokens(1), past);
        ck_assert_int_eq(present->storage != past->storage, length == 17);
        ck_assert_ptr_eq(cm_device_of(present), cm_session_device(session));
        past = present;
    }
    assert_equal(early, expected);

    cm_profile *profile = cm_profile_new();
    cm_tensor *flag = _i & 1 ? cm_tensor_new(CM_BOOL, CM_SCALAR_SHAPE, &(bool){true}) : NULL;
    cm_session_run(session, CM_TENSORS(tokens(1), past, flag), .profile = profile);
    ck_assert(writes(profile, "F32 [2, 3, 1, 4]"));
    ck_assert(!writes(profile, "F32 [2, 3, 19, 4]") && !writes(profile, "F32 [2, 3, 20, 4]"));
    ck_assert(!writes(profile, "U8 [1824]") && !writes(profile, "U8 [3072]"));
}

TEST_EACH(a_past_that_is_extended_twice_is_copied_and_no_value_changes, PROVIDERS) {
    cm_session *session = open_decoder(provider_for(_i), false);
    cm_tensor *trunk = step(session, tokens(5), tokens(0));
    cm_tensor *first = step(session, tokens(1), trunk), *expected = snapshot(first);
    cm_tensor *second = step(session, tokens(1), trunk);
    ck_assert(first->storage == trunk->storage && second->storage != trunk->storage);
    ck_assert(step(session, tokens(2), second)->storage == second->storage);

    /* Views with other places or fewer of them. */
    ck_assert(step(session, tokens(1), cm_slice(first, LENGTH, 0, 4))->storage != first->storage);
    ck_assert(step(session, tokens(1), cm_flip(first, CM_AXES(0)))->storage != first->storage);
    ck_assert(step(session, cm_slice(tokens(1), 0, 0, 1), cm_slice(first, 0, 0, 1))->storage !=
              first->storage);
    assert_equal(first, expected);
    ck_assert(step(session, tokens(0), first)->storage == first->storage);
}

static cm_tensor *tangled(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *a = cm_concat(CM_TENSORS(x[1], x[0], cm_neg(x[0])), LENGTH);
    cm_tensor *b = cm_concat(CM_TENSORS(x[2], cm_abs(x[0])), LENGTH);
    cm_tensor *c = cm_concat(CM_TENSORS(x[1], x[1]), LENGTH);
    return cm_tuple(a, b, c, a, cm_transpose(b, 0, 1), x[1], cm_exp(x[1]),
                    cm_add(cm_sum(a), cm_add(cm_sum(b), cm_sum(c))));
}

TEST_EACH(a_past_may_be_given_twice_and_be_used_in_other_ways, PROVIDERS) {
    cm_session *session = cm_session_trace(
        tangled, NULL, CM_INPUTS(PORT("x", "new"), PORT("a", "old"), PORT("b", "old")),
        .provider = provider_for(_i), .branch_threads = 2);
    cm_tensor *past = tokens(7);
    for (int i = 0; i < 3; i++) {
        cm_tensor *x = tokens(1), *host = cm_to(past, cm_cpu());
        cm_tensor *result = cm_session_run(session, CM_TENSORS(x, past, past));
        assert_close(result, tangled(NULL, CM_TENSORS(x, host, host)), 1e-5);
        ck_assert_int_eq(cm_at(result, 0)->storage == past->storage, i > 0);
        past = cm_at(result, 0);
    }
}

TEST(a_run_that_repeats_its_past_allocates_nothing) {
    cm_session *session = open_decoder("cpu", false);
    uint64_t allocations = 0;
    for (int i = 0; i < 3; i++) {
        cm_tensor *x = tokens(1), *past = tokens(6), *expected = decode(NULL, CM_TENSORS(x, past));
        cm_scope scope = cm_scope_begin();
        allocations = cm_allocation_count();
        cm_tensor *result = cm_session_run(session, CM_TENSORS(x, past));
        allocations = cm_allocation_count() - allocations;
        assert_close(result, expected, 1e-5);
        ck_assert(!cm_scope_end(scope));
    }
    ck_assert_uint_eq(allocations, 0);
}

TEST(a_session_counts_its_caches_and_refuses_parts_that_do_not_fit) {
    enum { ROOM = BATCH * HEADS * 1024 * WIDTH * sizeof(float) };
    cm_session *session = open_decoder("cpu", false);
    cm_tensor *past = tokens(512);
    step(session, tokens(1), past);
    ck_assert_uint_ge(cm_session_memory(session)->arena_bytes, ROOM);
    assert_fails(
        cm_session_run(session, CM_TENSORS(tokens(1), past),
                       .settings = CM_SETTINGS(CM_INT_SETTING("memory_limit_bytes", ROOM))),
        CM_ERROR_MEMORY, "memory_limit_bytes");
    assert_fails(cm_session_run(session, CM_TENSORS(cm_slice(tokens(1), 0, 0, 1), past)),
                 CM_ERROR_SHAPE, "the sizes differ on axis 0");
}

TEST(sizes_that_keep_changing_leave_no_large_results_behind) {
    enum { LONG = 1 << 16, ROOM = sizeof(float) * BATCH * HEADS * LONG * WIDTH };
    cm_session *session = open_decoder("cpu", false);
    for (int64_t length = LONG - 8; length < LONG; length++) {
        cm_scope scope = cm_scope_begin();
        cm_session_run(session,
                       CM_TENSORS(tokens(1), cm_zeros(CM_SHAPE(BATCH, HEADS, length, WIDTH))));
        ck_assert(!cm_scope_end(scope));
    }
    ck_assert_uint_lt(cm_session_memory(session)->peak_bytes, 2 * (size_t)ROOM);
}

struct racer {
    cm_session *session;
    cm_tensor *x, *past, *result;
};

static void *race(void *context) {
    struct racer *racer = context;
    racer->result = cm_retain(cm_session_run(racer->session, CM_TENSORS(racer->x, racer->past)));
    return NULL;
}

TEST(of_threads_that_extend_one_past_one_does_so_in_place) {
    cm_session *session = open_decoder("cpu", false);
    cm_tensor *past = step(session, tokens(5), tokens(0));
    struct racer racers[4];
    pthread_t threads[COUNT(racers)];
    for (size_t i = 0; i < COUNT(racers); i++) {
        racers[i] = (struct racer){session, tokens(1), past};
        ck_assert(!pthread_create(&threads[i], NULL, race, &racers[i]));
    }
    for (size_t i = 0; i < COUNT(racers); i++) pthread_join(threads[i], NULL);
    int in_place = 0;
    for (size_t i = 0; i < COUNT(racers); i++) {
        assert_close(racers[i].result, decode(NULL, CM_TENSORS(racers[i].x, past)), 1e-5);
        in_place += cm_at(racers[i].result, 1)->storage == past->storage;
        cm_release(racers[i].result);
    }
    ck_assert_int_eq(in_place, 1);
}
