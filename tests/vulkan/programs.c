/* Compiled steps: training, replay, failures and threads. */
#include "vulkan/harness.h"

#include <pthread.h>

struct job {
    cm_module *net;
    cm_optimizer *adamw;
};

static struct job make_cnn(cm_device *device) {
    cm_seed(2);
    cm_module *net = cm_module_to(
        cm_nn_sequential(cm_nn_conv2d(1, 4, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2),
                         cm_nn_conv2d(4, 6, 3, .padding = 1), cm_nn_relu(), cm_nn_max_pool(2),
                         cm_nn_flatten(), cm_nn_linear(24, 5)),
        device);
    return (struct job){net, cm_adamw(net, 1e-2)};
}

static struct job make_linear(cm_device *device) {
    cm_seed(2);
    cm_module *net = cm_module_to(cm_nn_linear(3, 5), device);
    return (struct job){net, cm_adamw(net, 1e-2)};
}

static cm_tensor *train_step(void *context, cm_tensor *const batch[]) {
    struct job *job = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->adamw, loss);
    return loss;
}

TEST_EACH(a_cnn_trains_as_on_the_cpu, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    struct job on_cpu = make_cnn(cm_cpu()), compiled = make_cnn(vulkan), eager = make_cnn(vulkan);
    cm_function *step = cm_compile(train_step, &compiled, .no_fallback = true);
    cm_tensor *const *batch = CM_TENSORS(noise(CM_SHAPE(6, 1, 8, 8)), indices(CM_SHAPE(6), 5));
    double first = 0, last = 0;
    for (int i = 0; i < 8; i++) {
        cm_tensor *loss = train_step(&on_cpu, batch);
        assert_close(cm_call(step, batch), loss, 1e-4);
        assert_close(train_step(&eager, all_to(batch, vulkan)), loss, 1e-4);
        *(i ? &last : &first) = cm_item(loss);
    }
    ck_assert(last < first - 0.1);
    assert_close(cm_forward(compiled.net, cm_to(batch[0], vulkan)),
                 cm_forward(on_cpu.net, batch[0]), 1e-3);
}

static int dispatches;
static PFN_vkCmdDispatch real_dispatch;

static VKAPI_ATTR void VKAPI_CALL count_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                 uint32_t z) {
    dispatches++;
    real_dispatch(commands, x, y, z);
}

TEST_EACH(a_step_is_replayed_and_not_recorded_again, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    real_dispatch = state_of(vulkan)->vk.CmdDispatch;
    state_of(vulkan)->vk.CmdDispatch = count_dispatch;
    struct job on_cpu = make_linear(cm_cpu()), job = make_linear(vulkan);
    cm_function *step = cm_compile(train_step, &job, .no_fallback = true);
    int recorded = 0;
    for (int i = 0; i < 20; i++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *const *batch = CM_TENSORS(noise(CM_SHAPE(4, 3)), indices(CM_SHAPE(4), 5));
        cm_set_learning_rate(on_cpu.adamw, 0.1 / (i + 1));
        cm_set_learning_rate(job.adamw, 0.1 / (i + 1));
        cm_tensor *loss = cm_call(step, i % 2 ? batch : all_to(batch, vulkan));
        cm_tensor *expected = train_step(&on_cpu, batch);
        /* Most replays are launched while the one before is still in flight. */
        if (i % 5 == 4) assert_close(loss, expected, 1e-5);
        if (i == 1) recorded = dispatches;
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
    ck_assert_int_gt(recorded, 0);
    ck_assert_int_eq(dispatches, recorded);
}

static cm_tensor *pick(void *context, cm_tensor *const x[]) {
    (void)context;
    return cm_neg(cm_gather(x[0], 0, x[1]));
}

TEST(results_that_are_kept_are_not_written_over) {
    cm_tensor *x = cm_to(FLOATS(1, 2, 3), open_vulkan(AS_SOFTWARE)), *results[3];
    cm_scope scope = cm_scope_begin();
    cm_function *function = cm_compile(pick, NULL, .no_fallback = true);
    for (int i = 0; i < 3; i++)
        results[i] = cm_retain(cm_call(function, CM_TENSORS(x, INTEGERS(i))));
    /* The function goes while its work is in flight. */
    ck_assert(!cm_scope_end(scope));
    for (int i = 0; i < 3; i++) assert_equal(cm_own(results[i]), FLOATS((float)(-1 - i)));
}

/* ---- Failures ---- */

TEST(an_eager_op_reports_its_bad_index) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_tensor *x = cm_to(FLOATS(1, 2), vulkan);
    assert_fails(cm_gather(x, 0, cm_to(INTEGERS(0, -3), vulkan)), CM_ERROR_RANGE,
                 "gather: index -3 is out of range for size 2");
    assert_fails(cm_scatter_add(x, 0, cm_to(INTEGERS(1, 1LL << 32), vulkan), x), CM_ERROR_RANGE,
                 "scatter_add: index 4294967296 is out of range");
    assert_fails(cm_cross_entropy(cm_unsqueeze(x, 0), cm_to(INTEGERS(-1), vulkan)), CM_ERROR_RANGE,
                 "label -1 is not one of 2 classes");
    assert_equal(cm_gather(x, 0, cm_to(INTEGERS(-2, 1), vulkan)), x);
}

TEST_EACH(a_failed_step_changes_no_variable, MODES) {
    cm_device *vulkan = open_vulkan(_i);
    struct job spared = make_linear(vulkan), job = make_linear(vulkan);
    cm_function *reference = cm_compile(train_step, &spared, .no_fallback = true);
    cm_function *step = cm_compile(train_step, &job, .no_fallback = true);
    cm_tensor *x = noise(CM_SHAPE(2, 3)), *on_device = cm_to(x, vulkan);
    cm_tensor *const *good = CM_TENSORS(x, INTEGERS(1, 4)), *const *bad =
                                                                CM_TENSORS(x, INTEGERS(1, 5));
    assert_equal(cm_call(step, good), cm_call(reference, good));
    assert_fails(cm_item(cm_call(step, bad)), CM_ERROR_RANGE, "label 5 is not one of 5 classes");
    assert_equal(cm_forward(job.net, on_device), cm_forward(spared.net, on_device));

    /* A good step counts even while the failure before it has not been read. The moments and the
     * step count show in the weights. */
    cm_call(step, bad);
    cm_call(step, good);
    cm_call(reference, good);
    assert_fails(cm_device_finish(vulkan), CM_ERROR_RANGE, "label 5");
    assert_equal(cm_forward(job.net, on_device), cm_forward(spared.net, on_device));
}

/* ---- Threads ---- */

struct worker {
    cm_device *vulkan;
    cm_function *shared;
    int number, wrong;
};

/* Odd workers fail on purpose, and each must hear of its own failures alone. */
static void *work(void *context) {
    struct worker *worker = context;
    for (int i = 0; i < 60; i++) {
        cm_scope scope = cm_scope_begin();
        bool fails = worker->number % 2 && i % 3 == 0;
        float own = (float)(worker->number * 100 + i);
        cm_tensor *x = cm_neg(cm_to(FLOATS(0, own), worker->vulkan));
        double got = cm_item(cm_call(worker->shared, CM_TENSORS(x, INTEGERS(fails ? 2 : 1))));
        cm_status status = cm_scope_end(scope);
        worker->wrong += fails ? status != CM_ERROR_RANGE : status || got != own;
    }
    return NULL;
}

TEST_EACH(threads_share_a_device, MODES) {
    struct worker workers[4];
    pthread_t threads[COUNT(workers)];
    cm_device *vulkan = open_vulkan(_i);
    cm_function *shared = cm_compile(pick, NULL, .no_fallback = true);
    for (size_t i = 0; i < COUNT(workers); i++) {
        workers[i] = (struct worker){vulkan, shared, (int)i};
        ck_assert(!pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    for (size_t i = 0; i < COUNT(workers); i++) ck_assert(!pthread_join(threads[i], NULL));
    for (size_t i = 0; i < COUNT(workers); i++) ck_assert_int_eq(workers[i].wrong, 0);
}
