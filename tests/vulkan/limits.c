/* Devices that run short of room, or are lost. */
#include "vulkan/harness.h"

TEST(a_bad_switch_is_named) {
    setenv("CAMEO_VULKAN_MAX_MEMORY", "2G", true);
    assert_fails(cm_device_open("vulkan"), CM_ERROR_ARGUMENT, "MAX_MEMORY is '2G', which is not");
    setenv("CAMEO_VULKAN_MAX_MEMORY", "5", true);
    assert_fails(cm_device_open("vulkan"), CM_ERROR_ARGUMENT, "must be at least 65536");
}

/* ---- Buffers in pieces ---- */

static cm_tensor *advance(void *variable, cm_tensor *const x[]) {
    cm_tensor *y = cm_softmax(cm_add(x[0], variable), 1);
    cm_assign(variable, cm_add(variable, y));
    return cm_concat(CM_TENSORS(y, cm_flip(y, CM_AXES(0))), 1);
}

TEST_EACH(tensors_and_arenas_may_be_larger_than_an_allocation, MODES) {
    setenv("CAMEO_VULKAN_MAX_ALLOCATION", "40000", true);
    cm_device *vulkan = open_vulkan(_i);
    cm_tensor *x = noise(CM_SHAPE(301, 103)),
              *bytes = cm_cast(indices(CM_SHAPE(100001), 99), CM_U8);
    assert_equal(cm_to(x, vulkan), x);
    assert_agrees(cm_add(cm_slice(ON(bytes), 0, 3, CM_END), cm_slice(ON(bytes), 0, 0, -3)), 0);
    cm_tensor *on_cpu = cm_variable(x), *on_device = cm_variable(cm_to(x, vulkan));
    cm_function *function = cm_compile(advance, on_device, .no_fallback = true);
    for (int i = 0; i < 3; i++)
        assert_close(cm_call(function, CM_TENSORS(x)), advance(on_cpu, CM_TENSORS(x)), 1e-6);
    assert_close(on_device, on_cpu, 1e-6);
}

/* ---- Surviving ---- */

struct job {
    cm_module *net;
    cm_optimizer *optimizer;
    cm_function *step;
};

static cm_tensor *train(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->optimizer, loss);
    return loss;
}

static void start(struct job *job, cm_device *device) {
    cm_seed(2);
    job->net = cm_module_to(cm_nn_linear(3, 5), device);
    job->optimizer = cm_sgd(job->net, 0.1);
    job->step = cm_compile(train, job, .no_fallback = true);
}

static cm_tensor *step(const struct job *job, int64_t batch) {
    cm_seed(3);
    return cm_call(job->step, CM_TENSORS(noise(CM_SHAPE(batch, 3)), indices(CM_SHAPE(batch), 5)));
}

static void assert_same_weights(const struct job *a, const struct job *b) {
    assert_close(cm_member(a->net, "weight"), cm_member(b->net, "weight"), 1e-6);
    assert_close(cm_member(a->net, "bias"), cm_member(b->net, "bias"), 1e-6);
}

TEST_EACH(a_batch_that_does_not_fit_changes_nothing, MODES) {
    setenv("CAMEO_VULKAN_MAX_MEMORY", "1000000", true);
    cm_device *vulkan = open_vulkan(_i);
    struct job job, on_cpu;
    start(&job, vulkan);
    start(&on_cpu, cm_cpu());
    cm_tensor *ballast = cm_to(noise(CM_SHAPE(100000)), vulkan);
    assert_close(step(&job, 4), step(&on_cpu, 4), 1e-6);
    assert_fails(step(&job, 15000), CM_ERROR_MEMORY, "the device is out of memory");
    assert_fails(cm_neg(cm_expand(ballast, CM_SHAPE(3, 100000))), CM_ERROR_MEMORY,
                 "at most 1000000");
    assert_close(step(&job, 4), step(&on_cpu, 4), 1e-6);
    assert_same_weights(&job, &on_cpu);
    cm_device_memory memory = cm_device_memory_of(vulkan);
    ck_assert(memory.total == 1000000 && memory.used > 400000 && memory.used <= memory.total);
}

static VKAPI_ATTR VkResult VKAPI_CALL lose_in_flight(VkDevice device, VkFence fence) {
    (void)device, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

TEST_EACH(training_goes_on_from_its_checkpoint_after_the_device_is_lost, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    struct job job, on_cpu, resumed;
    start(&job, vulkan);
    start(&on_cpu, cm_cpu());
    assert_close(step(&job, 4), step(&on_cpu, 4), 1e-6);
    cm_save_state(job.net, "checkpoint");
    cm_tensor *loss = step(&job, 4);
    assert_ok();

    state_of(vulkan)->vk.GetFenceStatus = lose_in_flight;
    assert_fails(cm_item(loss), CM_ERROR_DEVICE, "the device was lost");
    assert_fails(step(&job, 4), CM_ERROR_DEVICE, "the device was lost");
    assert_fails(cm_to(FLOATS(1, 2), vulkan), CM_ERROR_DEVICE, "the device was lost");
    assert_fails(cm_save_state(job.net, "checkpoint"), CM_ERROR_DEVICE, "the device was lost");

    start(&resumed, cm_cpu());
    cm_load_state(resumed.net, "checkpoint");
    assert_close(step(&resumed, 4), step(&on_cpu, 4), 1e-6);
    assert_same_weights(&resumed, &on_cpu);
}

static void read_in_callback(void *sum, cm_status status, const char *message) {
    (void)status, (void)message;
    cm_scope scope = cm_scope_begin();
    const char *chosen = getenv("CAMEO_TEST_DEVICE");
    *(double *)sum +=
        cm_item(cm_neg(cm_to(FLOATS(-1), cm_device_open(chosen ? chosen : "vulkan"))));
    cm_scope_end(scope);
}

TEST(the_error_callback_may_use_the_device) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_to(FLOATS(1), vulkan);
    double sum = 0;
    cm_on_error(read_in_callback, &sum);
    assert_fails(cm_neg(cm_expand(x, CM_SHAPE(1 << 20, 1 << 20))), CM_ERROR_MEMORY, "at most");
    assert_fails(cm_gather(x, 0, cm_to(INTEGERS(1), vulkan)), CM_ERROR_RANGE, "index 1");
    assert_fails(cm_device_open("vulkan:99"), CM_ERROR_DEVICE, "there is no vulkan:99");
    ck_assert(sum == 3);
}
