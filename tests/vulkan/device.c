/* Finding devices, and the validation that the other tests rely on. */
#include "vulkan/harness.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TEST(a_missing_loader_is_an_error) {
    cm_vk_hooks.library = "libcameo-no-such-loader.so";
    assert_fails(cm_device_open("vulkan"), CM_ERROR_DEVICE, "the Vulkan loader is not installed");
    ck_assert(cm_device_open(NULL) == cm_cpu());
}

TEST(a_missing_driver_is_an_error) {
    setenv("VK_ICD_FILENAMES", "no-such-driver.json", true);
    setenv("VK_DRIVER_FILES", "no-such-driver.json", true);
    assert_fails(cm_device_open("vulkan"), CM_ERROR_DEVICE, "no driver is installed");
    ck_assert(!cm_device_exists("vulkan"));
    ck_assert(cm_device_open(NULL) == cm_cpu());
}

TEST(only_a_real_gpu_is_chosen_unasked) {
    const VkPhysicalDeviceType order[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_CPU};
    for (size_t i = 1; i < COUNT(order); i++)
        ck_assert_int_lt(cm_vk_preference(order[i - 1]), cm_vk_preference(order[i]));
    cm_device *software = open_vulkan(AS_SOFTWARE), *best = cm_device_open("vulkan");
    ck_assert(!strstr(cm_device_description(software), "in software") ==
              state_of(software)->is_gpu);
    ck_assert(cm_device_open(NULL) == (state_of(best)->is_gpu ? best : cm_cpu()));
    assert_fails(cm_device_open("vulkan:99"), CM_ERROR_DEVICE, "there is no vulkan:99");
}

/* ---- Validation ---- */

static int barriers;
static PFN_vkCmdPipelineBarrier real_barrier;

static VKAPI_ATTR void VKAPI_CALL count_barrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                                                VkPipelineStageFlags to, VkDependencyFlags flags,
                                                uint32_t count, const VkMemoryBarrier *memory,
                                                uint32_t buffer_count,
                                                const VkBufferMemoryBarrier *buffers,
                                                uint32_t image_count,
                                                const VkImageMemoryBarrier *images) {
    barriers++;
    if (real_barrier)
        real_barrier(commands, from, to, flags, count, memory, buffer_count, buffers, image_count,
                     images);
}

static void run_without_barriers(void) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    ck_assert(freopen("messages", "w", stderr));
    ck_assert(!setvbuf(stderr, NULL, _IONBF, 0));
    state_of(vulkan)->vk.CmdPipelineBarrier = count_barrier;
    cm_data(cm_neg(cm_neg(cm_to(FLOATS(1, 2), vulkan))));
}

TEST(validation_notices_a_missing_barrier) {
    ck_assert_int_eq(status_of_child(run_without_barriers), EXIT_INVALID);
    char message[1024] = "";
    FILE *file = fopen("messages", "r");
    ck_assert(file && fgets(message, sizeof message, file) && !fclose(file));
    ck_assert_msg(strstr(message, "READ_AFTER_WRITE"), "%s", message);
}

TEST(validation_is_never_skipped) {
    setenv("VK_LAYER_PATH", "no-such-folder", true);
    cm_vk_hooks.on_message = perror;
    assert_fails(cm_device_open("vulkan"), CM_ERROR_DEVICE, "a layer is not installed");
}

TEST(only_hazards_get_barriers) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    real_barrier = state_of(vulkan)->vk.CmdPipelineBarrier;
    state_of(vulkan)->vk.CmdPipelineBarrier = count_barrier;
    cm_tensor *x = cm_to(FLOATS(1, 2), vulkan), *a = cm_neg(x), *b = cm_neg(a);
    cm_tensor *c = cm_add(x, x), *d = cm_add(a, c);
    cm_device_finish(vulkan);
    /* After a and c, and at the end. A device whose memory is not mapped has one after x too. */
    ck_assert_int_eq(barriers, state_of(vulkan)->blank->mapped ? 2 : 3);
    assert_equal(cm_tuple(b, d), cm_tuple(FLOATS(1, 2), FLOATS(1, 2)));
}

/* ---- The end of a device or a process ---- */

static VKAPI_ATTR VkResult VKAPI_CALL lose_device(VkQueue queue, uint32_t count,
                                                  const VkSubmitInfo *submits, VkFence fence) {
    (void)queue, (void)count, (void)submits, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

TEST(a_lost_device_stays_an_error) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_to(FLOATS(1, 2), vulkan), *y = cm_neg(x);
    PFN_vkQueueSubmit submit = state_of(vulkan)->vk.QueueSubmit;
    state_of(vulkan)->vk.QueueSubmit = lose_device;
    assert_fails(cm_data(y), CM_ERROR_DEVICE, "the device was lost");
    state_of(vulkan)->vk.QueueSubmit = submit;
    assert_fails(cm_neg(x), CM_ERROR_DEVICE, "the device was lost");
    assert_fails(cm_data(y), CM_ERROR_DEVICE, "the device was lost");
}

static PFN_vkQueueSubmit real_submit;

static VKAPI_ATTR VkResult VKAPI_CALL refuse_last_part(VkQueue queue, uint32_t count,
                                                       const VkSubmitInfo *submits, VkFence fence) {
    return fence ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_submit(queue, count, submits, fence);
}

TEST(work_that_is_only_partly_taken_loses_the_device) {
    setenv("CAMEO_VULKAN_MAX_WORK", "100000", true);
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_to(noise(CM_SHAPE(10000)), vulkan);
    cm_data(cm_neg(x));
    real_submit = state_of(vulkan)->vk.QueueSubmit;
    state_of(vulkan)->vk.QueueSubmit = refuse_last_part;
    assert_fails(cm_data(cm_neg(x)), CM_ERROR_DEVICE, "the device was lost");
}

static void leave_work_in_flight(void) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_to(noise(CM_SHAPE(100000)), vulkan);
    for (int i = 0; i < 140; i++) x = cm_sin(x);
    if (cm_status_of(x) || !state_of(vulkan)->queue.in_flight) _exit(EXIT_FAILURE);
}

TEST(a_process_can_exit_with_work_in_flight) {
    ck_assert_int_eq(status_of_child(leave_work_in_flight), EXIT_SUCCESS);
}

static cm_tensor *inherited;

static void use_inherited(void) {
    _exit(cm_status_of(cm_neg(inherited)) == CM_ERROR_DEVICE && strstr(cm_last_error(), "forked")
              ? EXIT_SUCCESS
              : EXIT_FAILURE);
}

TEST(a_forked_child_gets_an_error) {
    inherited = cm_to(FLOATS(1, 2), open_vulkan(AS_SOFTWARE));
    ck_assert_int_eq(status_of_child(use_inherited), EXIT_SUCCESS);
}

TEST(a_device_is_chosen_by_a_part_of_its_name) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    char name[sizeof "vulkan:" + 6];
    snprintf(name, sizeof name, "vulkan:%.6s",
             state_of(vulkan)->adapter->properties.deviceName + 1);
    for (char *letter = name + 7; *letter; letter++) *letter = (char)toupper(*letter);
    ck_assert_ptr_eq(cm_device_open(name), vulkan);
    assert_fails(cm_device_open("vulkan:abacus"), CM_ERROR_ARGUMENT,
                 "no device of vulkan has 'abacus' in its name; there are: ");
}
