/* Optimizers on the device: many tensors a dispatch, and steps that need nothing from the host. */
#include "ops/random.h"
#include "vulkan/harness.h"

struct job {
    cm_module *net;
    cm_optimizer *optimizer;
    cm_dtype precision;
};

/* ---- Many tensors of awkward sizes ---- */

enum { TENSORS = 17, METHODS = 4 };

static struct job make_heap(int method, cm_device *device) {
    cm_seed(4);
    cm_module *heap = cm_module_new("Heap", NULL, NULL, 0);
    for (int i = 0; i < TENSORS; i++)
        cm_add_parameter(heap, (char[]){(char)('a' + i), 0},
                         noise(CM_SHAPE(i == 5 ? 9001 : i * i)));
    cm_module_to(heap, device);
    if (method == 0)
        return (struct job){heap, cm_sgd(heap, 0.1, .weight_decay = 0.1, .clip_value = 0.5,
                                         .schedule = CM_STEP_DECAY, .decay_steps = 2)};
    if (method == 1)
        return (struct job){heap, cm_sgd(heap, 0.1, .momentum = 0.9, .nesterov = true,
                                         .clip_norm = 20, .warmup_steps = 2,
                                         .schedule = CM_LINEAR_DECAY, .decay_steps = 2)};
    if (method == 2) return (struct job){heap, cm_adam(heap, 0.01, .weight_decay = 4)};
    return (struct job){heap, cm_adamw(heap, 0.01, .clip_norm = 1, .schedule = CM_COSINE_DECAY,
                                       .decay_steps = 5, .loss_scaling = true, .initial_scale = 64,
                                       .growth_interval = 2)};
}

/* Through a concatenation, the gradients lie at every alignment. Every other one is a half. */
static cm_tensor *heap_step(void *context, cm_tensor *const factor[]) {
    struct job *job = context;
    cm_tensor *parts[2][TENSORS + 1] = {{NULL}}, *loss = cm_scalar(0);
    for (int i = 0; i < TENSORS; i++)
        parts[i % 2][i / 2] = cm_cast(cm_parameters(job->net)[i].tensor, i % 2 ? CM_F16 : CM_F32);
    for (int half = 0; half < 2; half++) {
        cm_tensor *all = cm_cast(cm_concat(parts[half], 0), CM_F32);
        cm_tensor *slopes = cm_div(cm_arange(cm_size(all, 0)), cm_scalar(4096));
        cm_tensor *terms = cm_mul(all, cm_to(slopes, cm_device_of(all)));
        for (int64_t first = 0; first < cm_size(all, 0); first += 3500)
            loss = cm_add(loss, cm_sum(cm_slice(terms, 0, first, first + 3500)));
    }
    cm_minimize(job->optimizer, cm_mul(loss, factor[0]));
    return cm_tuple_list(NULL);
}

static void assert_same_state(const cm_named *actual, const cm_named *expected, double tolerance) {
    for (; expected->name; actual++, expected++)
        assert_close_in(expected->name, actual->tensor, expected->tensor, tolerance);
}

TEST_EACH(each_method_steps_as_on_the_cpu, METHODS) {
    cm_device *vulkan = open_vulkan(_i % MODES);
    if (_i % 2) {
        state_of(vulkan)->limits.binding_range = 16384;
        state_of(vulkan)->limits.binding_alignment = 256;
    }
    struct job jobs[] = {make_heap(_i, cm_cpu()), make_heap(_i, vulkan), make_heap(_i, vulkan)};
    cm_function *compiled = cm_compile(heap_step, &jobs[2], .no_fallback = true);
    for (int step = 0; step < 5; step++) {
        /* With loss scaling, one step overflows in the halves alone. */
        cm_tensor *const *factor = CM_TENSORS(cm_scalar(_i == 3 && step == 1 ? 4096 : 1 << step));
        heap_step(&jobs[0], factor);
        heap_step(&jobs[1], factor);
        cm_call(compiled, factor);
        assert_ok();
    }
    for (int i = 1; i < 3; i++) {
        assert_same_state(cm_parameters(jobs[i].net), cm_parameters(jobs[0].net), 1e-5);
        assert_same_state(cm_optimizer_variables(jobs[i].optimizer),
                          cm_optimizer_variables(jobs[0].optimizer), 1e-5);
    }
    ck_assert_double_eq(cm_loss_scale(jobs[2].optimizer), _i == 3 ? 64 : 1);
    assert_equal(cm_min(cm_optimizer_variables(jobs[2].optimizer)[1].tensor),
                 cm_scalar(_i == 3 ? 4 : 5));
}

/* ---- A whole step ---- */

static struct job make_mlp(cm_device *device, bool with_everything) {
    cm_seed(5);
    cm_module *net =
        cm_module_to(cm_nn_sequential(cm_nn_linear(12, 32), cm_nn_tanh(), cm_nn_dropout(0.25),
                                      cm_nn_linear(32, 16), cm_nn_tanh(), cm_nn_linear(16, 5)),
                     device);
    if (!with_everything) return (struct job){net, cm_adamw(net, 0.01), CM_F32};
    return (struct job){net,
                        cm_adamw(net, 0.01, .clip_norm = 0.5, .warmup_steps = 3,
                                 .schedule = CM_COSINE_DECAY, .decay_steps = 20,
                                 .loss_scaling = true, .initial_scale = 0x1p21),
                        CM_F16};
}

static cm_tensor *mlp_step(void *context, cm_tensor *const batch[]) {
    struct job *job = context;
    cm_autocast(job->precision);
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->optimizer, loss);
    return loss;
}

static cm_tensor *const *make_batch(void) {
    cm_tensor **batch = cm_temporary(3, sizeof(cm_tensor *));
    batch[0] = noise(CM_SHAPE(8, 12));
    batch[1] = indices(CM_SHAPE(8), 5);
    return batch;
}

static void train(cm_function *step, cm_tensor *const batch[], int count) {
    for (int i = 0; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        cm_call(step, batch);
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
}

TEST(a_step_with_everything_is_a_replay) {
    enum { STEPS = 12 };
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *const *batch = make_batch();
    struct job on_cpu = make_mlp(cm_cpu(), true);
    train(cm_compile(mlp_step, &on_cpu), batch, 2 + STEPS);

    struct job job = make_mlp(vulkan, true);
    cm_function *step = cm_compile(mlp_step, &job, .no_fallback = true);
    train(step, batch, 2);
    cm_device_finish(vulkan);
    cm_vk_counts before = state_of(vulkan)->counts;
    train(step, batch, STEPS);
    cm_device_finish(vulkan);
    cm_vk_counts after = state_of(vulkan)->counts;

    /* With the batch go the generator's state, and the rate as the host last set it. */
    size_t each = (size_t)(cm_stored_bytes(batch[0]) + cm_stored_bytes(batch[1])) + sizeof(cm_key) +
                  sizeof(float);
    ck_assert_uint_eq(after.recordings, before.recordings);
    ck_assert_uint_le(after.submissions - before.submissions, STEPS + 1);
    ck_assert_uint_eq(after.bytes_up - before.bytes_up, STEPS * each);
    ck_assert_uint_eq(after.bytes_down, before.bytes_down);

    ck_assert_double_lt(cm_loss_scale(job.optimizer), 0x1p21);
    ck_assert_double_eq(cm_loss_scale(job.optimizer), cm_loss_scale(on_cpu.optimizer));
    assert_same_state(cm_parameters(job.net), cm_parameters(on_cpu.net), 3e-3);
}

struct tally {
    size_t dispatches, barriers;
};

static void count_task(void *context, const cm_task *task, const cm_vk_cost *cost) {
    struct tally *tally = context;
    if (task->op->family != CM_FAMILY_OPTIMIZER && !task->commits) return;
    tally->dispatches += cost->dispatches;
    tally->barriers += cost->barriers;
}

/* Decisions, updates and counters; before those, with clipping or scaling, the squares. */
TEST_EACH(the_optimizer_takes_few_dispatches, 2) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    struct job job = make_mlp(vulkan, _i);
    struct tally tally = {0};
    state_of(vulkan)->observer = (cm_vk_observer){count_task, &tally};
    train(cm_compile(mlp_step, &job, .no_fallback = true), make_batch(), 1);
    ck_assert_uint_eq(tally.dispatches, _i ? 4 : 3);
    ck_assert_uint_le(tally.barriers, _i ? 3 : 2);
}
