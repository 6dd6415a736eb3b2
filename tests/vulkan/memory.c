/* The allocator, and copies. */
#include "vulkan/harness.h"

#include <stdlib.h>

TEST_EACH(buffers_never_overlap_and_all_come_back, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    enum { KEPT = 40 };
    cm_tensor *on_host[KEPT] = {NULL}, *on_device[KEPT] = {NULL};
    unsigned seed = 1;
    for (int round = 0; round < 600; round++) {
        cm_scope scope = cm_scope_begin();
        int i = rand_r(&seed) % KEPT, most = 1 << rand_r(&seed) % 14, count = rand_r(&seed) % most;
        if (on_host[i] && round % 8 == 0) assert_equal(on_device[i], on_host[i]);
        cm_tensor *x = noise(CM_SHAPE(count));
        cm_replace(&on_host[i], cm_neg(x));
        /* The operand is freed before the device has read it. */
        cm_replace(&on_device[i], cm_neg(cm_to(x, vulkan)));
        ck_assert(!cm_scope_end(scope));
    }
    cm_scope scope = cm_scope_begin();
    for (int i = 0; i < KEPT; i++) assert_equal(cm_own(on_device[i]), cm_own(on_host[i]));
    ck_assert(!cm_scope_end(scope));
    cm_vk_device *state = state_of(vulkan);
    const cm_vk_buffer *rest = state->memory.pools[CM_VK_ON_DEVICE].free;
    ck_assert(!state->memory.deferred && !rest->next);
    cm_vk_memory_trim(state);
    ck_assert_uint_eq(state->memory.pools[CM_VK_ON_DEVICE].bytes,
                      state->blank->size + state->tickets->size + rest->size);
}

TEST(a_large_copy_is_staged_in_pieces) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *x = cm_slice(cm_arange(5000001), 0, 1, CM_END);
    ck_assert(!memcmp(cm_data(cm_to(x, vulkan)), cm_data(x), 5000000 * sizeof(int64_t)));
}

static VKAPI_ATTR VkResult VKAPI_CALL refuse(VkDevice device, const VkMemoryAllocateInfo *info,
                                             const VkAllocationCallbacks *allocator,
                                             VkDeviceMemory *memory) {
    (void)device, (void)info, (void)allocator, (void)memory;
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

TEST(running_out_of_memory_is_survived) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *one = cm_to(FLOATS(1), vulkan);
    assert_equal(one,
                 FLOATS(1)); /* which gives a discrete GPU the host memory that reading needs */
    assert_fails(cm_neg(cm_expand(one, CM_SHAPE(1 << 20, 1 << 20))), CM_ERROR_MEMORY, "at most");
    state_of(vulkan)->vk.AllocateMemory = refuse;
    assert_fails(cm_neg(cm_expand(one, CM_SHAPE(20000000))), CM_ERROR_MEMORY, "out of memory");
    /* The block holds one of these at a time, so the second must wait for the first. */
    for (int i = 0; i < 2; i++) {
        cm_scope scope = cm_scope_begin();
        cm_neg(cm_expand(one, CM_SHAPE(9000000)));
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
    assert_equal(cm_neg(one), FLOATS(-1));
}

static VKAPI_ATTR VkResult VKAPI_CALL fail_to_end(VkCommandBuffer commands) {
    (void)commands;
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static cm_tensor *negate_first(void *variable, cm_tensor *const x[]) {
    (void)x;
    return cm_neg(cm_slice(variable, 0, 0, 2));
}

TEST(a_recording_that_failed_keeps_no_memory_from_others) {
    setenv("CAMEO_VULKAN_MAX_MEMORY", "1000000", true);
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_vk_device *state = state_of(vulkan);
    cm_tensor *most = noise(CM_SHAPE(100000));
    cm_scope scope = cm_scope_begin();
    cm_tensor *variable = cm_variable(cm_to(most, vulkan));
    cm_function *function = cm_compile(negate_first, variable, .no_fallback = true);
    cm_device_finish(vulkan);
    PFN_vkEndCommandBuffer end = state->vk.EndCommandBuffer;
    state->vk.EndCommandBuffer = fail_to_end;
    assert_fails(cm_call(function, NULL), CM_ERROR_MEMORY, "record commands");
    state->vk.EndCommandBuffer = end;
    ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    most = noise(CM_SHAPE(150000));
    assert_equal(cm_to(most, vulkan), most);
}
