#include "runtime/function.h"
#include "runtime/schedule.h"
#include "support/test.h"

struct job {
    cm_module *net;
    cm_optimizer *adamw;
    int traces;
};

static struct job make_job(void) {
    cm_seed(2);
    struct job job = {cm_nn_sequential(cm_nn_conv2d(1, 4, 3, .padding = 1), cm_nn_relu(),
                                       cm_nn_max_pool(2), cm_nn_flatten(), cm_nn_dropout(0.25),
                                       cm_nn_linear(64, 3))};
    job.adamw = cm_adamw(job.net, 0.01);
    return job;
}

static cm_tensor *train_step(void *context, cm_tensor *const batch[]) {
    struct job *job = context;
    job->traces++;
    cm_tensor *loss = cm_cross_entropy(cm_forward(job->net, batch[0]), batch[1]);
    cm_minimize(job->adamw, loss);
    return loss;
}

static cm_tensor *predict(void *context, cm_tensor *const x[]) {
    struct job *job = context;
    job->traces++;
    return cm_forward(job->net, x[0]);
}

static cm_tensor *images(int64_t count) {
    return cm_sin(cm_reshape(cm_arange(count * 64), CM_SHAPE(count, 1, 8, 8)));
}

static cm_tensor *all_weights(const struct job *job) {
    cm_tensor *weights[5] = {NULL};
    const cm_named *named = cm_parameters(job->net);
    for (int i = 0; i < 4; i++) weights[i] = cm_flatten(named[i].tensor, 0);
    return cm_concat(weights, 0);
}

#define IMAGE CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 8, 8))
#define BATCH CM_INPUTS(IMAGE, CM_INPUT("label", CM_I64, CM_SHAPE("batch")))

static cm_tensor *train(bool compiled) {
    struct job job = make_job();
    cm_function *step = cm_compile(train_step, &job, .inputs = BATCH);
    cm_tensor *losses[13] = {NULL};
    for (int i = 0; i < 12; i++) {
        cm_tensor *const *batch = CM_TENSORS(images(3 - i % 2), cm_arange(3 - i % 2));
        losses[i] = cm_unsqueeze(compiled ? cm_call(step, batch) : train_step(&job, batch), 0);
    }
    ck_assert_int_eq(job.traces, compiled ? 1 : 12);
    return cm_tuple(cm_concat(losses, 0), all_weights(&job));
}

TEST(a_compiled_training_step_equals_the_eager_one) {
    cm_tensor *eager = train(false), *losses = cm_at(eager, 0);
    assert_close(train(true), eager, 1e-6);
    ck_assert(cm_item(cm_slice(losses, 0, 10, 11)) < cm_item(cm_slice(losses, 0, 0, 1)));
}

TEST(a_repeated_step_allocates_nothing) {
    struct job job = make_job();
    cm_function *step = cm_compile(train_step, &job);
    cm_tensor *const *batch = CM_TENSORS(images(3), INTEGERS(0, 1, 2));
    uint64_t before = 0;
    for (int i = 0; i < 5; i++) {
        if (i == 1) before = cm_allocation_count();
        cm_scope scope = cm_scope_begin();
        cm_item(cm_call(step, batch));
        ck_assert(!cm_scope_end(scope));
    }
    ck_assert_uint_eq(cm_allocation_count(), before);
}

TEST(a_failed_step_changes_no_variable) {
    struct job job = make_job(), twin = make_job();
    cm_function *step = cm_compile(train_step, &job);
    assert_fails(cm_call(step, CM_TENSORS(images(2), INTEGERS(0, 3))), CM_ERROR_RANGE,
                 "label 3 is not one of 3");
    cm_tensor *const *batch = CM_TENSORS(images(2), INTEGERS(0, 2));
    cm_seed(1);
    cm_call(step, batch);
    cm_seed(1);
    train_step(&twin, batch);
    assert_close(all_weights(&job), all_weights(&twin), 1e-6);
}

TEST(it_is_traced_again_only_for_a_new_shape_or_mode) {
    struct job job = make_job();
    cm_function *function = cm_compile(predict, &job);
    for (int round = 0; round < 8; round++) {
        cm_set_training(job.net, round & 1);
        cm_tensor *const *x = CM_TENSORS(images(round & 2 ? 2 : 5));
        cm_tensor *first = cm_call(function, x), *second = cm_call(function, x);
        ck_assert_int_eq(cm_item(cm_min(cm_equal(first, second))) == 0, round & 1);
    }
    ck_assert_int_eq(job.traces, 4);
}

TEST(inputs_are_checked_against_what_was_declared) {
    struct job job = make_job();
    cm_function *step = cm_compile(train_step, &job, .inputs = BATCH);
    assert_fails(cm_call(step, CM_TENSORS(images(2))), CM_ERROR_ARGUMENT,
                 "expected 2 inputs, got 1");
    assert_fails(cm_call(step, CM_TENSORS(images(2), INTEGERS(0))), CM_ERROR_SHAPE,
                 "input 'label': expected I64 [batch], where batch is 2, got I64 [1]");
    assert_fails(cm_call(step, CM_TENSORS(FLOATS(1), INTEGERS(0))), CM_ERROR_SHAPE,
                 "input 'image': expected F32 [batch, 1, 8, 8], got F32 [1]");
}

static cm_tensor *product_and_gradient(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *a = cm_watch(x[0]), *y = cm_mul(a, x[1]);
    return cm_tuple(y, cm_gradient(y, a));
}

static cm_tensor *product(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_mul(x[0], x[1]);
}

TEST(two_axes_broadcast_or_fail_when_their_sizes_are_known) {
    const cm_port *apart =
        CM_INPUTS(CM_INPUT("a", CM_F32, CM_SHAPE("n")), CM_INPUT("b", CM_F32, CM_SHAPE("m")));
    cm_function *function = cm_compile(product_and_gradient, NULL, .inputs = apart);
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(2), FLOATS(3, 4))),
                 cm_tuple(FLOATS(6, 8), FLOATS(7)));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1, 2), FLOATS(3, 4))),
                 cm_tuple(FLOATS(3, 8), FLOATS(3, 4)));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1, 2), FLOATS(3))),
                 cm_tuple(FLOATS(3, 6), FLOATS(3, 3)));
    cm_tensor *empty = cm_zeros(CM_SHAPE(0));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1), empty)), cm_tuple(empty, FLOATS(0)));
    assert_fails(cm_call(function, CM_TENSORS(FLOATS(1, 2), FLOATS(1, 2, 3))), CM_ERROR_SHAPE,
                 "mul of F32 [2] and F32 [3]");

    const cm_port *labelled =
        CM_INPUTS(CM_INPUT("a", CM_F32, CM_SHAPE("n")), CM_INPUT("b", CM_F32, CM_SHAPE("n")));
    cm_export_function(product, NULL, "labelled.onnx", labelled);
    assert_equal(cm_session_run(cm_session_open("labelled.onnx", .provider = "cpu"),
                                CM_TENSORS(FLOATS(2), FLOATS(3, 4))),
                 FLOATS(6, 8));
}

static cm_tensor *long_chain(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = x[0];
    cm_exp(y); /* dead */
    for (int i = 0; i < 50; i++)
        y = cm_matmul(cm_add(cm_tanh(y), cm_tanh(y)), cm_exp(cm_zeros(CM_SHAPE(32, 32))));
    return y;
}

TEST(a_plan_drops_needless_nodes_and_reuses_its_arena) {
    cm_graph *graph = cm_trace_function(long_chain, NULL, &(cm_type){CM_F32, CM_SHAPE(32, 32)}, 1,
                                        CM_TRACE_STATEFUL);
    cm_schedule *schedule = cm_schedule_new(cm_plan_new(graph, &(cm_target){cm_cpu()}), NULL, 0);
    ck_assert_uint_eq(schedule->tasks.count, 51); /* a chain, and then each product heads one */
    ck_assert_uint_eq(schedule->arena_bytes[CM_ON_DEVICE], sizeof(float[2][32][32]));
}

/* ---- Sessions ---- */

TEST(a_session_keeps_the_weights_that_it_was_made_with) {
    struct job job = make_job();
    cm_session *session = cm_session_trace(predict, &job, CM_INPUTS(IMAGE), .provider = "cpu");
    cm_set_training(job.net, false);
    cm_tensor *expected =
        cm_session_run(cm_session_trace(predict, &job, CM_INPUTS(IMAGE), .provider = "cpu"),
                       CM_TENSORS(images(4)));
    assert_close(expected, cm_forward(job.net, images(4)), 1e-6);
    cm_function *step = cm_compile(train_step, &job);
    for (int i = 0; i < 3; i++) cm_call(step, CM_TENSORS(images(2), INTEGERS(0, 1)));
    assert_equal(cm_session_run(session, CM_TENSORS(images(4))), expected);
    ck_assert_str_eq(cm_session_inputs(session)->name, "image");
    assert_fails(cm_session_trace(train_step, &job, BATCH, .provider = "cpu"), CM_ERROR_TRACE,
                 "cannot change variables");
}

struct service {
    cm_session *session;
    cm_tensor *expected;
};

static void *serve(void *context) {
    const struct service *service = context;
    for (int i = 0; i < 200; i++) {
        cm_scope scope = cm_scope_begin();
        int count = 1 + i % 20; /* more sizes than a context keeps */
        cm_tensor *y = cm_session_run(service->session, CM_TENSORS(images(count)));
        double error = cm_item(cm_max(cm_abs(cm_sub(y, cm_slice(service->expected, 0, 0, count)))));
        if (cm_scope_end(scope) || !(error < 1e-5)) return "a wrong result";
    }
    return NULL;
}

TEST(many_threads_run_one_session) {
    struct job job = make_job();
    cm_set_training(job.net, false);
    struct service service = {cm_session_trace(predict, &job, CM_INPUTS(IMAGE), .provider = "cpu"),
                              cm_forward(job.net, images(20))};
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        ck_assert(!pthread_create(&threads[i], NULL, serve, &service));
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *problem;
        ck_assert(!pthread_join(threads[i], &problem) && !problem);
    }
    ck_assert_int_eq(job.traces, 1);
}
