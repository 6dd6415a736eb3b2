/* What other drivers ask of the provider, and lavapipe does not. */
#include "vulkan/driver.h"
#include "vulkan/factors.h"
#include "vulkan/kernels/tiling.h"

static PFN_vkCreateComputePipelines real_create;
static VkPipelineShaderStageCreateFlags last_flags;

static VKAPI_ATTR VkResult VKAPI_CALL note_flags(VkDevice device, VkPipelineCache cache,
                                                 uint32_t count,
                                                 const VkComputePipelineCreateInfo *info,
                                                 const VkAllocationCallbacks *allocator,
                                                 VkPipeline *pipeline) {
    last_flags = info->stage.flags;
    return real_create(device, cache, count, info, allocator, pipeline);
}

/* The second time, the driver has no way to be asked. */
TEST_EACH(subgroups_are_whole_or_are_not_used, 2) {
    if (_i)
        stand_in_for_driver((driver_quirks){.hidden_extension = "VK_EXT_subgroup_size_control"});
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_device *state = state_of(vulkan);
    ck_assert(_i ? !state->features.full : state->features.full || state->is_gpu);
    real_create = state->vk.CreateComputePipelines;
    state->vk.CreateComputePipelines = note_flags;
    cm_tensor *x = whole(CM_F32, CM_SHAPE(5, 301));
    assert_agrees(cm_sum(ON(x), .axes = CM_AXES(1)), 0);
    ck_assert(state->features.full ==
              !!(last_flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT));
}

TEST(without_coherence_a_barrier_comes_before_slices_are_added) {
    stand_in_for_driver((driver_quirks){.hidden_extension = "VK_KHR_vulkan_memory_model"});
    cm_device *vulkan = open_vulkan(AS_GPU);
    const cm_vk_tiling *thin = cm_vk_tilings;
    while (thin->engine != CM_VK_THIN) thin++;
    cm_vk_tiling_hooks = (struct cm_vk_tiling_hooks){thin, 4};
    cm_tensor *x = whole(CM_F32, CM_SHAPE(2, 2048)), *on_device = cm_to(x, vulkan);
    cm_device_finish(vulkan);
    const cm_vk_counts *counts = &state_of(vulkan)->counts, before = *counts;
    cm_tensor *y = cm_linear(on_device, on_device, NULL);
    cm_device_finish(vulkan);
    ck_assert_uint_eq(counts->dispatches - before.dispatches, 2);
    ck_assert_uint_eq(counts->barriers - before.barriers, 2); /* the other ends the batch */
    assert_equal(y, cm_linear(x, x, NULL));
}

TEST(no_buffer_is_larger_than_the_driver_allows) {
    stand_in_for_driver((driver_quirks){.largest_buffer = 1 << 20});
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *x = noise(CM_SHAPE(300000)), *on_device = cm_to(x, vulkan);
    assert_equal(on_device, x);
    ck_assert_uint_eq(state_of(vulkan)->limits.allocation, 1 << 20);
}

TEST(two_devices_keep_their_tensors_apart) {
    prepare_vulkan(AS_GPU);
    stand_in_for_driver((driver_quirks){.has_twin = true});
    cm_device *first = cm_device_open("vulkan:0"), *second = cm_device_open("vulkan:1");
    assert_ok();
    ck_assert(state_of(first)->handle != state_of(second)->handle);
    cm_tensor *x = cm_neg(cm_to(FLOATS(1, 2), first)), *y = cm_neg(cm_to(x, second));
    ck_assert_ptr_eq(cm_device_of(y), second);
    assert_equal(y, FLOATS(1, 2));
    assert_fails(cm_add(x, y), CM_ERROR_DEVICE, "the inputs are on vulkan:0 and vulkan:1");
}

static VKAPI_ATTR VkResult VKAPI_CALL lose(VkDevice device, VkFence fence) {
    (void)device, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

TEST(a_lost_gpu_is_no_longer_chosen) {
    prepare_vulkan(AS_GPU);
    stand_in_for_driver((driver_quirks){.is_discrete = true});
    /* So that Vulkan is asked although /dev shows no GPU. */
    setenv("VK_ADD_DRIVER_FILES", "no-such-driver.json", false);
    cm_device *gpu = cm_device_open(NULL);
    ck_assert(gpu == cm_device_open("vulkan") && gpu == cm_device_open("gpu"));
    cm_tensor *x = cm_to(FLOATS(1, 2), gpu);
    state_of(gpu)->vk.GetFenceStatus = lose;
    assert_fails(cm_data(x), CM_ERROR_DEVICE, "the device was lost");
    ck_assert(cm_device_open(NULL) == cm_cpu());
    assert_fails(cm_device_open("gpu"), CM_ERROR_DEVICE, "the device was lost");
}
