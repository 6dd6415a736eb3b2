/* Each of the provider's allocations fails in turn, and each call of the driver's that may run out
 * of memory. The work must then succeed all the same, or else say that memory ran out, change
 * nothing, and succeed when it is tried again. The device's memory must all come back, and under
 * ./dev sanitize the host's too. */
#include "faults/shortage.h"
#include "faults/world.h"
#include "vulkan/driver.h"
#include "vulkan/factors.h"

#include <cameo/profile.h>

/* So the driver's calls take their turns among the allocations. */
static bool allocation_fails(void) {
    void *volatile memory = malloc(1);
    bool failed = !memory;
    free(memory);
    return failed;
}

/* The validation layer objects if a device is destroyed with anything left in it. */
TEST_EACH(opening_a_device_may_run_out_of_memory, 2) {
    prepare_vulkan(_i ? AS_GPU : AS_SOFTWARE);
    stand_in_for_driver((driver_quirks){allocation_fails});
    int refusals = 0;
    for (bool has_failed = true; has_failed;) {
        cm_scope scope = cm_scope_begin();
        begin_shortage((shortage){.lasts = _i});
        const cm_vk_device *device = cm_vk_device_open(0);
        has_failed = end_shortage();
        ck_assert_msg(cm_scope_end(scope) == (device ? CM_OK : CM_ERROR_MEMORY), "%s",
                      cm_last_error());
        ck_assert(device || has_failed);
        refusals += !device;
    }
    ck_assert_int_ge(refusals, 20);
}

/* ---- The work. Each gives what it made, or NULL for the world's weights. ---- */

struct job {
    struct world world;
    cm_function *step;
    cm_tensor *wide, *on_device;
};

static struct job new_job(cm_device *device) {
    cm_seed(2);
    struct job job = {{cm_module_to(cm_nn_linear(3, 5), device)}};
    job.world.adamw = cm_sgd(job.world.net, 0.1);
    job.world.images = noise(CM_SHAPE(4, 3));
    job.world.labels = indices(CM_SHAPE(4), 5);
    job.wide = whole(CM_F32, CM_SHAPE(2, 6000));
    job.on_device = cm_to(job.wide, device);
    return job;
}

/* Its slices are in several dispatches, which together leave their tickets at zero. Each try gets
 * the same ones, as some later product would. */
static cm_tensor *multiply(struct job *job) {
    cm_device *device = cm_device_of(job->on_device);
    if (device != cm_cpu()) state_of(device)->next_ticket = 0;
    return cm_linear(job->on_device, job->on_device, NULL);
}

static cm_tensor *go_up_and_down(struct job *job) {
    cm_device *device = cm_device_of(job->on_device);
    cm_tensor *rows = cm_to(INTEGERS(1, 0), device);
    return cm_to(cm_index_select(cm_to(job->wide, device), 0, rows), cm_cpu());
}

static cm_tensor *train(struct job *job) {
    cm_call(job->step, CM_TENSORS(job->world.images, job->world.labels));
    return NULL;
}

static cm_tensor *profile(struct job *job) {
    cm_function *function = cm_compile(predict, &job->world, .no_fallback = true);
    return cm_profile_call(cm_profile_new(), function, CM_TENSORS(job->world.images));
}

static const struct work {
    cm_tensor *(*run)(struct job *job);
    bool tries_every_call; /* and not only the first from each place */
    int steps_before;      /* whose results are read and kept */
} works[] = {
    {multiply, true}, {go_up_and_down, true}, {train}, {train, true, 2}, {profile},
};

/* ---- Striking it ---- */

static void prepare(const struct work *work, struct job *job) {
    job->step = cm_compile(train_step, &job->world, .no_fallback = true);
    for (int i = 0; i < work->steps_before; i++)
        cm_item(cm_call(job->step, CM_TENSORS(job->world.images, job->world.labels)));
}

/* Returns the result on the host, or NULL on failure. `kind` may be NULL. */
static cm_tensor *attempt(const struct work *work, struct job *job, const shortage *kind,
                          bool *has_failed) {
    cm_scope scope = cm_scope_begin();
    if (kind) begin_shortage(*kind);
    cm_tensor *result = cm_retain(work->run(job));
    if (kind) *has_failed = end_shortage();
    cm_status status = cm_scope_end(scope);
    ck_assert_msg(!status || (kind && status == CM_ERROR_MEMORY), "%s", cm_last_error());
    cm_tensor *kept = status ? NULL : result ? cm_to(result, cm_cpu()) : weights_of(job->world.net);
    cm_release(result);
    return kept;
}

static size_t bytes_in_use(cm_device *vulkan) {
    /* Only a submission ends the uses of a recording that never ran. */
    cm_scope scope = cm_scope_begin();
    cm_data(cm_neg(cm_to(FLOATS(1, 2), vulkan)));
    ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    size_t bytes = 0;
    for (int place = 0; place < CM_VK_PLACES; place++) {
        const struct cm_vk_pool *pool = &state_of(vulkan)->memory.pools[place];
        bytes += pool->bytes;
        for (const cm_vk_buffer *free = pool->free; free; free = free->next) bytes -= free->size;
    }
    return bytes;
}

/* As a GPU, the shortage lasts. As a software device, one allocation fails. */
TEST_EACH(any_allocation_or_call_may_fail, 2 * COUNT(works)) {
    const struct work *work = &works[_i / 2];
    shortage kind = {.lasts = _i % 2};
    if (work->tries_every_call) setenv("EVERY_ALLOCATION", "1", true);
    setenv("CAMEO_VULKAN_MAX_BINDING", "16384", true);
    setenv("CAMEO_VULKAN_MAX_ALLOCATION", "1000000", true); /* small blocks are quicker to make */
    stand_in_for_driver((driver_quirks){allocation_fails});
    cm_device *vulkan = open_vulkan(kind.lasts ? AS_GPU : AS_SOFTWARE);
    struct job on_cpu = new_job(cm_cpu());
    prepare(work, &on_cpu);
    cm_tensor *expected = attempt(work, &on_cpu, NULL, NULL);
    size_t in_use = bytes_in_use(vulkan);
    int failures = 0, refusals = 0;
    for (bool has_failed = true; has_failed; failures++) {
        cm_scope scope = cm_scope_begin();
        struct job job = new_job(vulkan);
        prepare(work, &job);
        cm_vk_memory_trim(state_of(vulkan));
        cm_tensor *result = attempt(work, &job, &kind, &has_failed);
        refusals += !result;
        if (!result) result = attempt(work, &job, NULL, NULL);
        char label[32];
        snprintf(label, sizeof label, "at %d", failures);
        assert_close_in(label, result, expected, 1e-6);
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
        ck_assert_uint_eq(bytes_in_use(vulkan), in_use);
    }
    ck_assert_int_gt(refusals, failures / 3);
}
