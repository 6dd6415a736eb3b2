/* Opening a session, asking about it, and the ways to run it. */
#include "base/file.h"
#include "session/fixtures.h"
#include "support/built.h"

#include <math.h>
#include <sched.h>
#include <string.h>

TEST(a_session_from_a_file_from_memory_or_from_a_function_describes_itself) {
    cm_module *net = new_net();
    cm_bytes bytes;
    cm_read_file(net_file(), &bytes);
    cm_session *sessions[] = {cm_session_open("net.onnx", .provider = "cpu"),
                              cm_session_open_memory(bytes.data, bytes.size, .provider = "cpu"),
                              cm_session_trace(cm_module_callback, net, ROWS, .provider = "cpu")};
    for (int i = 0; i < 3; i++) {
        const cm_session_info *info = cm_session_describe(sessions[i]);
        char text[64];
        ck_assert_str_eq(cm_port_format(info->inputs, text, sizeof text), "F32 [batch, 8]");
        ck_assert_str_eq(cm_port_format(info->outputs, text, sizeof text), "F32 [batch, 3]");
        ck_assert_str_eq(cm_session_outputs(sessions[i])->name, i < 2 ? "y" : "output");
        ck_assert(!info->inputs[1].name && !info->outputs[1].name && !info->initializers->name);
        ck_assert(!strcmp(info->axes[0], "batch") && !info->axes[1]);
        ck_assert_pstr_eq(info->metadata->value, i < 2 ? "MIT" : NULL);
        ck_assert_int_eq(info->parameter_count, NET_PARAMETERS);
        assert_close(cm_session_run(sessions[i], CM_TENSORS(rows(4))), cm_forward(net, rows(4)),
                     1e-6);
    }
    assert_fails(ck_assert(!cm_session_describe(cm_session_open("none.onnx"))), CM_ERROR_FILE,
                 "none");
    assert_fails(cm_session_open_memory("hello", 5), CM_ERROR_FORMAT, "not an ONNX model");
}

#define PAIR CM_INPUTS(CM_INPUT("a", CM_F32, CM_SHAPE("n")), CM_INPUT("b", CM_F32, CM_SHAPE("n")))

static cm_tensor *two_ways(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_tuple(cm_sub(x[0], x[1]), cm_div(x[0], x[1]));
}

static cm_session *pair_session(int kind, const char *provider) {
    if (kind) return cm_session_trace(two_ways, NULL, PAIR, .provider = provider);
    cm_export_function(two_ways, NULL, "pair.onnx", PAIR);
    return cm_session_open("pair.onnx", .provider = provider);
}

TEST_EACH(inputs_go_by_name_or_in_order, 2) {
    cm_session *session = pair_session(_i, "cpu");
    cm_tensor *a = FLOATS(6, 8), *b = FLOATS(3, 2),
              *expected = cm_tuple(FLOATS(3, 6), FLOATS(2, 4));
    assert_equal(cm_session_run(session, NULL, .inputs = CM_NAMED({"b", b}, {"a", a})), expected);
    assert_equal(cm_session_run(session, CM_TENSORS(b), .inputs = CM_NAMED({"a", a})), expected);
    assert_fails(cm_session_run(session, NULL, .inputs = CM_NAMED({"c", a})), CM_ERROR_ARGUMENT,
                 "there is no input 'c'; the inputs are: 'a', 'b'");
    assert_fails(cm_session_run(session, NULL, .inputs = CM_NAMED({"a", a})), CM_ERROR_ARGUMENT,
                 "input 'b' (F32 [n]) is missing");
    assert_fails(cm_session_run(session, NULL, .inputs = CM_NAMED({"a", a}, {"a", b})),
                 CM_ERROR_ARGUMENT, "given twice");
    assert_fails(cm_session_run(session, CM_TENSORS(a, b), .inputs = CM_NAMED({"a", a})),
                 CM_ERROR_ARGUMENT, "too many inputs");
    assert_fails(cm_session_run(session, CM_TENSORS(a), .inputs = CM_NAMED({"b", INTEGERS(1, 2)})),
                 CM_ERROR_SHAPE, "input 'b': expected F32 [n], got I64 [2]");
}

TEST_EACH(only_the_outputs_asked_for_are_computed, 2) {
    cm_session *session = pair_session(_i, "cpu");
    cm_tensor *const *x = CM_TENSORS(FLOATS(6, 8), FLOATS(3, 2));
    cm_profile *profile = cm_profile_new();
    assert_equal(cm_session_run(session, x, .outputs = CM_NAMES("output_1"), .profile = profile),
                 FLOATS(2, 4));
    ck_assert(calls_of(profile, "Div") == 1 && calls_of(profile, NULL) == 1);
    /* More choices than a session keeps. */
    for (int count = 2; count < 22; count++) {
        const char *names[24] = {NULL};
        for (int i = 0; i < count; i++) names[i] = i % 2 ? "output_0" : "output_1";
        cm_tensor *result = cm_session_run(session, x, .outputs = names);
        assert_equal(cm_at(result, count - 1), count % 2 ? FLOATS(2, 4) : FLOATS(3, 6));
    }
    assert_fails(cm_session_run(session, x, .outputs = CM_NAMES("z")), CM_ERROR_ARGUMENT,
                 "outputs are: 'output_0', 'output_1'");
    assert_fails(cm_session_run(session, x, .outputs = (const char *[]){NULL}), CM_ERROR_ARGUMENT,
                 "names none");
}

TEST(an_inner_value_goes_by_its_name_or_its_modules_path) {
    cm_module *net = new_net();
    cm_tensor *const *x = CM_TENSORS(rows(2)), *first = cm_forward(cm_child(net, "0"), x[0]);
    cm_model *model = cm_model_open(net_file());
    assert_close(cm_session_run(cm_model_session(model, .provider = "cpu"), x,
                                .outputs = cm_model_describe(model)->nodes[0].outputs),
                 first, 1e-6);
    cm_session *traced = cm_session_trace(cm_module_callback, net, ROWS, .provider = "cpu");
    cm_assign(cm_member(net, "0.bias"), cm_zeros(CM_SHAPE(16)));
    assert_close(cm_session_run(traced, x, .outputs = CM_NAMES("1", "0")),
                 cm_tuple(cm_tanh(first), first), 1e-6);
}

TEST_EACH(outputs_go_to_the_callers_buffers_and_a_warm_run_allocates_nothing, PROVIDERS) {
    cm_session *session = pair_session(0, _i ? "vulkan" : "cpu");
    float a[] = {6, 8}, difference[3] = {0, 0, -1}, ratio[2];
    const cm_named *x =
        CM_NAMED({"a", cm_tensor_borrow(CM_F32, CM_SHAPE(2), a)}, {"b", FLOATS(3, 2)});
    const cm_output_buffer *buffers =
        CM_OUTPUT_BUFFERS({difference, sizeof difference}, {ratio, sizeof ratio});
    uint64_t before = 0;
    for (int i = 0; i < 12; i++) {
        if (i == 8) before = cm_allocation_count();
        a[0] = (float)(3 * i);
        cm_scope scope = cm_scope_begin();
        cm_session_run(session, NULL, .inputs = x, .buffers = buffers);
        cm_session_run(session, NULL, .inputs = x, .outputs = CM_NAMES("output_1"));
        ck_assert(!cm_scope_end(scope));
        ck_assert(difference[0] == a[0] - 3 && difference[1] == 6 && difference[2] == -1);
        ck_assert(fabsf(ratio[0] - (float)i) < 1e-5f && ratio[1] == 4);
    }
    ck_assert_uint_eq(cm_allocation_count(), before);
    difference[0] = 0;
    assert_fails(cm_session_run(session, NULL, .inputs = x,
                                .buffers = CM_OUTPUT_BUFFERS({difference, 8}, {ratio, 7})),
                 CM_ERROR_SHAPE, "output 'output_1' is F32 [2], of 8 bytes, but its buffer has 7");
    ck_assert(difference[0] == 0);
    assert_fails(
        cm_session_run(session, NULL, .inputs = x, .buffers = CM_OUTPUT_BUFFERS({ratio, 8})),
        CM_ERROR_ARGUMENT, "1 buffers for 2 outputs");

    cm_tensor *kept = cm_session_run(session, NULL, .inputs = x);
    cm_session_run(session, CM_TENSORS(FLOATS(0, 0), FLOATS(1, 1)));
    assert_equal(cm_at(kept, 0), FLOATS(30, 6));
    ck_assert_ptr_eq(cm_device_of(cm_at(kept, 0)), cm_cpu());
}

TEST(a_run_chooses_its_provider) {
    cm_registry_add(NULL, new_provider("near", CM_NAMES("Tanh"), false));
    cm_session *session = cm_session_open(net_file(), .provider = "cpu");
    cm_tensor *const *x = CM_TENSORS(rows(2));
    assert_close(cm_session_run(session, x, .provider = "near"), cm_session_run(session, x), 1e-5);
    ck_assert_int_eq(counts.ran, 1);
    assert_fails(cm_session_run(session, x, .provider = "tensorrt"), CM_ERROR_ARGUMENT,
                 "there are: cpu, vulkan, near");
}

/* ---- In the background ---- */

static cm_tensor *is_positive(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_greater(x[0], cm_scalar(0));
}

static cm_tensor *stays(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_abs(x[0]);
}

static cm_tensor *endless(void *unused, cm_tensor *const x[]) {
    return cm_at(cm_while(is_positive, stays, unused, x), 0);
}

static cm_session *endless_session(const cm_setting settings[]) {
    return cm_session_trace(endless, NULL, CM_INPUTS(CM_INPUT("x", CM_F32, CM_SCALAR_SHAPE)),
                            .provider = "cpu", .settings = settings);
}

static void note_status(void *status, cm_tensor *result) {
    *(cm_status *)status = cm_status_of(result);
}

TEST(a_run_is_cancelled_in_the_middle_of_a_loop) {
    cm_session *session = endless_session(NULL);
    cm_canceller *canceller = cm_canceller_new();
    cm_profile *progress = cm_profile_new();
    cm_status status = CM_OK;
    cm_job *job = cm_session_start(session, CM_TENSORS(cm_scalar(1)), note_status, &status,
                                   .canceller = canceller, .profile = progress);
    while (calls_of(progress, NULL) < 10) sched_yield();
    ck_assert(!cm_job_is_done(job));
    cm_cancel(canceller);
    assert_fails(cm_job_wait(job), CM_ERROR_CANCELLED, "the run was cancelled");
    ck_assert(cm_job_is_done(job) && status == CM_ERROR_CANCELLED);
    assert_fails(cm_session_run(session, CM_TENSORS(cm_scalar(0)), .canceller = canceller),
                 CM_ERROR_CANCELLED, "cancelled");
    ck_assert(cm_item(cm_session_run(session, CM_TENSORS(cm_scalar(-1)))) == -1);
}

TEST(a_time_limit_is_the_sessions_or_the_runs) {
    cm_tensor *const *x = CM_TENSORS(cm_scalar(1));
    assert_fails(
        cm_session_run(endless_session(CM_SETTINGS(CM_INT_SETTING("time_limit_ms", 5))), x),
        CM_ERROR_CANCELLED, "time_limit_ms");
    assert_fails(cm_job_wait(cm_session_start(
                     endless_session(NULL), x, NULL, NULL,
                     .settings = CM_SETTINGS(CM_FLOAT_SETTING("time_limit_ms", 2.5)))),
                 CM_ERROR_CANCELLED, "time_limit_ms");
    assert_fails(cm_session_start(endless_session(NULL), x, NULL, NULL,
                                  .settings = CM_SETTINGS(CM_INT_SETTING("timeout", 1))),
                 CM_ERROR_ARGUMENT, "there is no setting 'timeout'");
}

static void add_up(void *sum, cm_tensor *result) {
    *(atomic_int *)sum += (int)cm_item(result);
}

TEST(jobs_keep_what_they_are_given) {
    atomic_int sum = 0;
    cm_job *jobs[50];
    float differences[COUNT(jobs)];
    cm_scope scope = cm_scope_begin();
    cm_session *session = pair_session(1, "cpu");
    for (int i = 0; i < (int)COUNT(jobs); i++) {
        char input[] = "a", output[] = "output_0";
        jobs[i] = cm_retain(cm_session_start(
            session, CM_TENSORS(FLOATS(1)), add_up, &sum,
            .inputs = CM_NAMED({input, FLOATS((float)i)}), .outputs = CM_NAMES(output),
            .buffers = CM_OUTPUT_BUFFERS({&differences[i], sizeof(float)})));
        input[0] = output[0] = '?';
    }
    ck_assert(!cm_scope_end(scope));
    for (int i = 0; i < (int)COUNT(jobs); i++) {
        ck_assert(cm_item(cm_job_wait(jobs[i])) == i - 1 && differences[i] == (float)(i - 1));
        cm_release(jobs[i]);
    }
    ck_assert_int_eq(sum, 49 * 50 / 2 - 50);
}

struct service {
    cm_session *session;
    cm_profile *profile;
    cm_tensor *expected;
};

static void serve(void *context, int number) {
    const struct service *service = context;
    for (int i = number; i < 60 + number; i++) {
        int count = 1 + i % 5;
        cm_tensor *const *x = CM_TENSORS(rows(count));
        cm_run_options options = {
            CM_OPTIONS_SIZE(cm_run_options), .outputs = i % 3 ? NULL : CM_NAMES("y"),
            .profile = i % 4 ? NULL : service->profile, .provider = i % 2 ? "far" : NULL};
        expect_close(
            i % 7 ? cm_session_run_with(service->session, x, &options)
                  : cm_job_wait(cm_session_start_with(service->session, x, NULL, NULL, &options)),
            cm_slice(service->expected, 0, 0, count));
        cm_session_memory(service->session);
        cm_session_placement(service->session);
    }
}

TEST(threads_run_one_session_in_every_way_at_once) {
    cm_registry_add(NULL, new_provider("far", CM_NAMES("Gemm"), true));
    struct service service = {cm_session_open(net_file(), .provider = "cpu", .branch_threads = 2),
                              cm_profile_new(), cm_forward(new_net(), rows(5))};
    on_threads(6, serve, &service);
    ck_assert_int_eq(cm_session_statistics(service.session)->runs, 6 * 60);
    ck_assert_int_eq(counts.ran, 6 * 30 * 2);
}
