#include "support/test.h"
#include "tensor/tensor.h"

#include <math.h>

struct job {
    cm_module *pair;
    cm_tensor *a, *b;
    cm_optimizer *optimizer;
};

static struct job make_job(int method) {
    struct job job = {cm_module_new("Pair", NULL, NULL, 0)};
    job.a = cm_add_parameter(job.pair, "a", FLOATS(1, -2));
    job.b = cm_add_parameter(job.pair, "b", FLOATS(0.5f, 3));
    cm_optimizer *methods[] = {
        cm_sgd(job.pair, 0.1),
        cm_sgd(job.pair, 0.1, .momentum = 0.9, .weight_decay = 0.05),
        cm_sgd(job.pair, 0.1, .momentum = 0.9, .nesterov = true),
        cm_adamw(job.pair, 0.1),
        cm_adamw(job.pair, 0.1, .no_momentum = true, .beta2 = 0.9, .epsilon = 1e-2,
                 .no_decay = true),
        cm_adam(job.pair, 0.1, .weight_decay = 0.5),
        cm_sgd(job.pair, 0.1, .momentum = 0.9, .clip_norm = 2),
        cm_sgd(job.pair, 0.1, .weight_decay = 0.05, .clip_norm = 4, .clip_value = 2.5),
        cm_sgd(job.pair, 0.1, .warmup_steps = 4),
        cm_sgd(job.pair, 0.1, .warmup_steps = 2, .schedule = CM_LINEAR_DECAY, .decay_steps = 4,
               .decay_factor = 0.2),
        cm_adamw(job.pair, 0.1, .clip_norm = 1, .warmup_steps = 2, .schedule = CM_COSINE_DECAY,
                 .decay_steps = 6, .decay_factor = 0.1, .loss_scaling = true),
        cm_sgd(job.pair, 0.1, .schedule = CM_STEP_DECAY, .decay_steps = 3, .decay_factor = 0.5),
    };
    job.optimizer = methods[method];
    return job;
}

/* a and b after eight steps of the same in PyTorch 2.10, with b frozen for the first three. */
static const float from_pytorch[][4] = {
    {-0.01469376f, -0.4394352f, 0.404621f, 2.878685f},
    {-0.8691287f, 1.696376f, 1.163929f, 2.662935f},
    {-0.5937906f, -0.4260905f, 1.395091f, 3.157818f},
    {0.2279645f, -1.184132f, 0.01055984f, 3.296709f},
    {0.3518963f, -0.9570281f, 0.06305423f, 2.714165f},
    {0.233292f, -1.195686f, 0.01534832f, 2.507704f},
    {-1.052166f, 0.4075683f, 0.8604413f, 2.776445f},
    {0.000648506f, -0.4537188f, 0.3988719f, 2.719764f},
    {0.09047345f, -0.384186f, 0.316459f, 3.06916f},
    {0.214853f, -0.8552961f, 0.4201308f, 2.937096f},
    {0.4834496f, -1.462564f, 0.225344f, 3.253932f},
    {0.1826547f, -0.725781f, 0.4395084f, 2.872494f},
};

static cm_tensor *loss_of(const struct job *job) {
    return cm_sum(cm_add(cm_sin(cm_mul(job->a, job->b)), cm_mul(job->a, job->a)));
}

static cm_tensor *in_one_call(void *context, cm_tensor *const unused[]) {
    (void)unused;
    struct job *job = context;
    cm_tensor *loss = loss_of(job);
    cm_minimize(job->optimizer, loss);
    return loss;
}

static cm_tensor *in_parts(void *context, cm_tensor *const unused[]) {
    (void)unused;
    struct job *job = context;
    cm_zero_grad(job->optimizer);
    cm_backward(cm_scale_loss(job->optimizer, cm_mul(loss_of(job), cm_scalar(0.25))));
    cm_backward(cm_scale_loss(job->optimizer, cm_mul(loss_of(job), cm_scalar(0.75))));
    cm_optimizer_step(job->optimizer);
    return cm_tuple_list(NULL);
}

TEST_EACH(steps_follow_pytorch_eagerly_and_compiled, COUNT(from_pytorch)) {
    for (int way = 0; way < 4; way++) {
        struct job job = make_job(_i);
        cm_callback *step = way & 1 ? in_parts : in_one_call;
        cm_function *compiled = cm_compile(step, &job);
        for (int i = 0; i < 8; i++) {
            cm_set_trainable(job.b, i >= 3);
            (void)(way & 2 ? cm_call(compiled, NULL) : step(&job, NULL));
        }
        assert_close(cm_concat(CM_TENSORS(job.a, job.b), 0),
                     cm_tensor_new(CM_F32, CM_SHAPE(4), from_pytorch[_i]), 3e-6);
    }
}

static cm_tensor *magnified(void *context, cm_tensor *const factor[]) {
    struct job *job = context;
    cm_minimize(job->optimizer, cm_mul(loss_of(job), factor[0]));
    return cm_tuple_list(NULL);
}

/* The numbers are PyTorch's, with GradScaler, and a scheduler that counts the steps taken. */
TEST_EACH(the_loss_scale_moves_as_in_pytorch, 2) {
    const double factors[] = {1, INFINITY, 1, 1, 1, NAN, 1, 1, 1, 1};
    const double scales[] = {1024, 512, 512, 1024, 1024, 512, 512, 1024, 1024, 2048};
    struct job job = make_job(0);
    job.optimizer = cm_adamw(job.pair, 0.1, .clip_norm = 2, .warmup_steps = 8, .loss_scaling = true,
                             .initial_scale = 1024, .growth_interval = 2);
    cm_function *compiled = cm_compile(magnified, &job);
    for (size_t i = 0, taken = 0; i < COUNT(factors); taken += factors[i++] == 1) {
        ck_assert_double_eq_tol(cm_scheduled_rate(job.optimizer), (double)(taken + 1) / 80, 1e-12);
        cm_tensor *const *factor = CM_TENSORS(cm_scalar(factors[i]));
        (void)(_i ? cm_call(compiled, factor) : magnified(&job, factor));
        ck_assert_double_eq(cm_loss_scale(job.optimizer), scales[i]);
    }
    assert_close(cm_concat(CM_TENSORS(job.a, job.b), 0),
                 FLOATS(0.5472118f, -1.541145f, 0.04592545f, 3.435556f), 3e-6);
    ck_assert_double_eq_tol(cm_gradient_norm(job.optimizer), 2.171802, 1e-5);
    assert_equal(cm_optimizer_variables(job.optimizer)[1].tensor, FLOATS(8, 8));
}

static cm_tensor *only_accumulates(void *job, cm_tensor *const unused[]) {
    (void)unused;
    cm_backward(loss_of(job));
    return cm_tuple_list(NULL);
}

TEST(gradients_accumulate_across_compiled_calls) {
    struct job job = make_job(0);
    cm_function *accumulate = cm_compile(only_accumulates, &job);
    cm_tensor *once = cm_gradient(loss_of(&job), job.a);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++) cm_call(accumulate, NULL);
        assert_close(cm_grad(job.a), cm_mul(once, cm_scalar(3)), 1e-6);
        cm_zero_grad(job.optimizer);
    }
}

TEST(a_new_rate_reaches_a_compiled_step) {
    struct job job = make_job(0);
    cm_function *step = cm_compile(in_one_call, &job);
    cm_call(step, NULL);
    cm_tensor *expected =
        cm_sub(job.a, cm_mul(cm_gradient(loss_of(&job), job.a), cm_scalar(0.003)));
    cm_set_learning_rate(job.optimizer, 0.003);
    cm_call(step, NULL);
    assert_close(job.a, expected, 1e-6);
    ck_assert(cm_learning_rate(job.optimizer) == 0.003);
}

TEST(a_failed_step_is_never_applied) {
    struct job job = make_job(3);
    assert_fails(cm_minimize(job.optimizer, cm_add(loss_of(&job), cm_matmul(job.a, FLOATS(1)))),
                 CM_ERROR_SHAPE, "matmul");
    assert_fails((cm_backward(loss_of(&job)), cm_backward(NULL), cm_optimizer_step(job.optimizer)),
                 CM_ERROR_ARGUMENT, "NULL");
    assert_equal(job.a, FLOATS(1, -2));
}

TEST(half_parameters_keep_f32_moments) {
    cm_module *one = cm_module_new("One", NULL, NULL, 0);
    cm_tensor *w = cm_add_parameter(one, "w", cm_constant(CM_F16, 1));
    cm_minimize(cm_adamw(one, 0.25, .no_decay = true), cm_mul(w, cm_scalar(0x1p-14)));
    assert_equal(w, cm_constant(CM_F16, 0.75));
}

TEST(bad_settings_are_named) {
    cm_module *net = cm_nn_linear(1, 1);
    assert_fails(cm_adamw(net, NAN), CM_ERROR_ARGUMENT, "not a learning rate");
    assert_fails(cm_adamw(net, 1, .beta2 = 1), CM_ERROR_ARGUMENT, "beta2 cannot be 1");
    assert_fails(cm_sgd(net, 1, .nesterov = true), CM_ERROR_ARGUMENT, "needs a momentum");
    assert_fails(cm_sgd(cm_nn_relu(), 1), CM_ERROR_ARGUMENT, "no parameters");
    assert_fails(cm_adam(net, 1, .momentum = 0.9), CM_ERROR_ARGUMENT, "does not take 'momentum'");
    assert_fails(cm_sgd(net, 1, .clip_norm = -1), CM_ERROR_ARGUMENT, "clip_norm cannot be -1");
    assert_fails(cm_sgd(net, 1, .schedule = CM_COSINE_DECAY), CM_ERROR_ARGUMENT, "decay_steps");
    assert_fails(cm_sgd(net, 1, .decay_steps = 9), CM_ERROR_ARGUMENT, "need a schedule");
    assert_fails(cm_sgd(net, 1, .initial_scale = 2), CM_ERROR_ARGUMENT, "need loss_scaling");
}

TEST(a_restored_rate_is_the_one_reported) {
    cm_optimizer *sgd = cm_sgd(cm_nn_linear(2, 2), 0.1);
    cm_assign(cm_optimizer_variables(sgd)[0].tensor, cm_scalar(0.5));
    ck_assert(cm_learning_rate(sgd) == 0.5);
}
