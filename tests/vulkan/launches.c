/* What a compiled function costs each time that it is called. */
#include "../../bench/workloads.h"
#include "vulkan/harness.h"

#include <cameo/profile.h>

#include <math.h>

static cm_tensor *pick(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_neg(cm_gather(x[0], 0, x[1]));
}

static cm_tensor *call(cm_function *function, cm_tensor *table, int64_t index) {
    return cm_call(function, CM_TENSORS(table, INTEGERS(index)));
}

TEST_EACH(keeping_results_has_nothing_recorded_again, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *table = cm_to(cm_arange_float(0, 12, 1), vulkan), *results[12];
    cm_function *function = cm_compile(pick, NULL, .no_fallback = true);
    for (int i = 0; i < 12; i++) {
        results[i] = call(function, table, i);
        if (i > 6) assert_equal(results[i], FLOATS((float)-i));
    }
    /* Once more than a function whose results are let go. */
    ck_assert_uint_eq(state_of(vulkan)->counts.recordings, 2);
    for (int i = 0; i < 12; i++) assert_equal(results[i], FLOATS((float)-i));
}

/* Calls it, and reads the result if `reads`. */
static cm_vk_counts cost_of_call(cm_function *function, cm_tensor *table, int index, bool reads) {
    const cm_vk_counts *counts = &state_of(cm_device_of(table))->counts, before = *counts;
    cm_scope scope = cm_scope_begin();
    cm_tensor *result = call(function, table, index);
    if (reads) assert_equal(result, FLOATS((float)-index));
    ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    return (cm_vk_counts){.submissions = counts->submissions - before.submissions,
                          .bytes_up = counts->bytes_up - before.bytes_up,
                          .bytes_down = counts->bytes_down - before.bytes_down};
}

TEST_EACH(a_result_that_is_always_read_takes_one_submission, MODES) {
    cm_tensor *table = cm_to(cm_arange_float(0, 12, 1), open_vulkan(_i));
    cm_function *function = cm_compile(pick, NULL, .no_fallback = true);
    for (int i = 0; i < 6; i++) {
        cm_vk_counts cost = cost_of_call(function, table, i, true);
        ck_assert_uint_eq(cost.bytes_up, sizeof(int64_t));
        ck_assert_uint_eq(cost.bytes_down, sizeof(float));
        if (i >= 2) ck_assert_uint_eq(cost.submissions, 1);
    }
    assert_fails(cm_item(call(function, table, 12)), CM_ERROR_RANGE, "index 12");
    /* What came down unasked is not taken for the next result. */
    cost_of_call(function, table, 7, false);
    cost_of_call(function, table, 8, true);
}

TEST_EACH(a_result_that_is_seldom_read_comes_down_only_then, MODES) {
    cm_tensor *table = cm_to(cm_arange_float(0, 12, 1), open_vulkan(_i));
    cm_function *function = cm_compile(pick, NULL, .no_fallback = true);
    for (int i = 0; i < 12; i++) {
        bool reads = i % 2;
        cm_vk_counts cost = cost_of_call(function, table, i, reads);
        ck_assert_uint_eq(cost.bytes_down, reads ? sizeof(float) : 0);
        if (!reads) ck_assert_uint_eq(cost.submissions, 1);
    }
}

static VKAPI_ATTR VkResult VKAPI_CALL forbid(VkDevice device, const VkMemoryAllocateInfo *info,
                                             const VkAllocationCallbacks *allocator,
                                             VkDeviceMemory *memory) {
    (void)device, (void)allocator, (void)memory;
    ck_abort_msg("the driver was asked for %zu bytes", (size_t)info->allocationSize);
}

TEST_EACH(later_calls_ask_the_driver_for_no_memory, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *table = cm_to(cm_arange_float(0, 12, 1), vulkan);
    cm_function *function = cm_compile(pick, NULL, .no_fallback = true);
    for (int i = 0; i < 12; i++) {
        if (i == 6) state_of(vulkan)->vk.AllocateMemory = forbid;
        cost_of_call(function, table, i, i % 6 > 2);
    }
}

/* Four chains of three running totals, one chain after another. */
static cm_tensor *chains(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *ends[5] = {NULL};
    for (int i = 0; i < 4; i++)
        ends[i] = cm_cumsum(cm_cumsum(cm_cumsum(cm_select(x[0], 0, i), 0), 0), 0);
    return cm_tuple_list(ends);
}

TEST(independent_chains_share_their_barriers) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = noise(CM_SHAPE(4, 3)), *on_device = cm_to(x, vulkan);
    cm_function *function = cm_compile(chains, NULL, .no_fallback = true);
    cm_device_finish(vulkan);
    const cm_vk_counts *counts = &state_of(vulkan)->counts, before = *counts;
    cm_tensor *ends = cm_call(function, CM_TENSORS(on_device));
    /* One more follows the copy of the input. */
    ck_assert_uint_le(counts->barriers - before.barriers,
                      (counts->dispatches - before.dispatches) / 4 + 1);
    assert_close(ends, chains(NULL, CM_TENSORS(x)), 1e-6);
}

static cm_tensor *square(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_cumsum(cm_matmul(x[0], x[0]), 0);
}

TEST_EACH(long_work_goes_in_several_submissions, MODES) {
    setenv("CAMEO_VULKAN_MAX_WORK", "4000000", true);
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *x = cm_round(noise(CM_SHAPE(300, 300)));
    cm_function *function = cm_compile(square, NULL, .no_fallback = true);
    for (int compiled = 0; compiled < 2; compiled++) {
        uint64_t before = state_of(vulkan)->counts.submissions;
        assert_agrees(
            (compiled ? cm_call(function, CM_TENSORS(ON(x))) : square(NULL, CM_TENSORS(ON(x)))), 0);
        /* The product alone is 27 million multiply-adds. */
        ck_assert_uint_ge(state_of(vulkan)->counts.submissions - before, 7);
    }
}

static PFN_vkGetQueryPoolResults real_read;

/* A clock by which each command takes a million ticks. */
static VKAPI_ATTR VkResult VKAPI_CALL read_clock(VkDevice device, VkQueryPool pool, uint32_t first,
                                                 uint32_t count, size_t size, void *ticks,
                                                 VkDeviceSize stride, VkQueryResultFlags flags) {
    VkResult result = real_read(device, pool, first, count, size, ticks, stride, flags);
    for (uint32_t i = 0; i < count; i++) ((uint64_t *)ticks)[i] = 1000000 * (uint64_t)i;
    return result;
}

TEST(a_profile_has_the_devices_own_times) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_vk_device *state = state_of(vulkan);
    real_read = state->vk.GetQueryPoolResults;
    state->vk.GetQueryPoolResults = read_clock;
    cm_tensor *x = cm_round(noise(CM_SHAPE(40, 40)));
    cm_function *function = cm_compile(square, NULL, .no_fallback = true);
    cm_profile *profile = cm_profile_new();
    assert_equal(cm_profile_call(profile, function, CM_TENSORS(cm_to(x, vulkan))),
                 square(NULL, CM_TENSORS(x)));
    const cm_profile_entry *const *entry = cm_profile_entries(profile);
    while (*entry && strcmp((*entry)->op, "cumsum") != 0) entry++;
    ck_assert(*entry);
    double commands = (*entry)->total_ms / state->adapter->properties.limits.timestampPeriod;
    ck_assert(commands > 0.5);
    ck_assert_double_eq_tol(commands, round(commands), 1e-6);
}

static VKAPI_ATTR void VKAPI_CALL skip(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                       uint32_t z) {
    (void)commands, (void)x, (void)y, (void)z;
}

/* At its full size, with a GPU's kernels, which are recorded but not run. */
TEST(the_mlps_step_is_at_most_20_dispatches_in_one_submission) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_device *state = state_of(vulkan);
    state->vk.CmdDispatch = skip;
    workload mlp;
    start_workload(&mlp, find_workload("mlp"), vulkan, false);
    cm_vk_counts before;
    for (int step = 0; step < 3; step++) {
        before = state->counts;
        cm_scope scope = cm_scope_begin();
        run_workload(&mlp);
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
    const cm_vk_counts *after = &state->counts;
    ck_assert_uint_gt(after->dispatches, before.dispatches);
    ck_assert_uint_le(after->dispatches - before.dispatches, 20);
    ck_assert_uint_eq(after->submissions - before.submissions, 1);
    ck_assert_uint_eq(after->recordings, before.recordings);
    /* The batch, its labels, and the learning rate. */
    ck_assert_uint_eq(after->bytes_up - before.bytes_up, 128 * (784 * 4 + 8) + 4);
    ck_assert_uint_eq(after->bytes_down, before.bytes_down);
}
