/* Benchmarks, statistics and profiles. */
#include "session/fixtures.h"
#include "support/built.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static cm_tensor *count_up(void *counter, cm_tensor *const inputs[]) {
    cm_tensor *sum = cm_add(counter, inputs[0]);
    cm_assign(counter, sum);
    return sum;
}

TEST(a_benchmark_of_a_function_keeps_its_first_and_last_results) {
    cm_function *function = cm_compile(count_up, cm_variable(FLOATS(10)));
    ck_assert_uint_eq(cm_function_memory(function)->peak_bytes, 0);
    const cm_benchmark *times = cm_function_benchmark(function, CM_TENSORS(FLOATS(2)), .runs = 5);
    ck_assert(times->runs == 5 && cm_item(times->first_result) == 12);
    ck_assert(cm_item(times->last_result) == 10 + 2 * (3 + 5));
    ck_assert_uint_eq(cm_function_memory(function)->weight_bytes, sizeof(float));
    assert_fails(cm_function_benchmark(function, CM_TENSORS(FLOATS(1, 2))), CM_ERROR_SHAPE, "[2]");
    assert_fails(cm_function_benchmark(NULL, NULL), CM_ERROR_ARGUMENT, "compiled function");
}

TEST(a_benchmark_warms_up_and_counts_its_runs) {
    cm_session *session = cm_session_open(net_file(), .provider = "cpu");
    const cm_benchmark *times = cm_session_benchmark(session, CM_TENSORS(rows(4)), .runs = 50);
    ck_assert(times->runs == 50 && cm_session_statistics(session)->runs == 53);
    ck_assert(0 < times->min_ms && times->min_ms <= times->median_ms &&
              times->median_ms <= times->p90_ms && times->p90_ms <= times->p99_ms &&
              times->p99_ms <= times->max_ms && times->min_ms < times->max_ms);
    ck_assert_double_eq_tol(times->mean_ms * times->runs_per_second, 1000, 1e-6);

    cm_profile *profile = cm_profile_new();
    times = cm_session_benchmark(
        session, NULL, .seconds = 0.002, .no_warmup = true,
        .run = &(cm_run_options){CM_OPTIONS_SIZE(cm_run_options), .profile = profile});
    ck_assert(times->mean_ms * (double)times->runs > 1.999);
    ck_assert_int_eq(calls_of(profile, NULL) % times->runs, 0);
    ck_assert(strstr(cm_profile_entries(profile)[0]->output, "F32 [1, "));

    assert_fails(cm_session_benchmark(session, CM_TENSORS(FLOATS(1))), CM_ERROR_SHAPE, "input 'x'");
    assert_fails(cm_session_benchmark(session, NULL, .runs = 1, .seconds = 1), CM_ERROR_ARGUMENT,
                 "not both");
    const cm_run_statistics *sums = cm_session_statistics(session);
    ck_assert(sums->runs == 53 + times->runs + 1 && sums->failed_runs == 1);
    ck_assert(0 < sums->max_ms && sums->max_ms < sums->total_ms);
}

TEST(a_profile_takes_a_devices_times_from_its_own_clock) {
    cm_registry_add(NULL, new_provider("far", CM_NAMES("Gemm"), true));
    cm_session *session = cm_session_trace(cm_module_callback, new_net(), ROWS, .provider = "far");
    cm_profile *profile = cm_profile_new();
    for (int i = 0; i < 3; i++)
        assert_close(cm_session_run(session, CM_TENSORS(rows(2)), .profile = profile),
                     cm_forward(new_net(), rows(2)), 1e-5);
    const cm_profile_entry *first = cm_profile_entries(profile)[0];
    ck_assert(!strcmp(first->node, "0") && !strcmp(first->op, "Gemm") &&
              !strcmp(first->device, "far:0") && !strcmp(first->output, "F32 [2, 16]"));
    ck_assert(first->calls == 3 && first->total_ms == 6000);
    ck_assert(calls_of(profile, "Tanh") == 3 && calls_of(profile, "upload") == 6 &&
              calls_of(profile, "download") == 6);

    char *table;
    size_t size;
    FILE *stream = open_memstream(&table, &size);
    cm_print_profile(stream, profile);
    fclose(stream);
    ck_assert_msg(strstr(table, "6000.000  2000.0000       3  Gemm      far:0   F32 [2, 16]  0\n"),
                  "%s", table);
    free(table);

    cm_profile_save(profile, "trace.json");
    json_t *trace = json_load_file("trace.json", 0, NULL);
    json_t *events = json_object_get(trace, "traceEvents"), *second = json_array_get(events, 1);
    ck_assert_int_eq((int64_t)json_array_size(events), calls_of(profile, NULL));
    ck_assert_str_eq(json_string_value(json_object_get(second, "ph")), "X");
    ck_assert(json_number_value(json_object_get(second, "dur")) == 2e6);
    json_decref(trace);
}

static cm_tensor *doubles(void *variable, cm_tensor *const x[]) {
    cm_assign(variable, cm_add(variable, variable));
    return cm_matmul(x[0], x[0]);
}

TEST_EACH(a_compiled_step_is_profiled_and_still_does_its_work, PROVIDERS) {
    cm_device *device = cm_device_open(_i ? "vulkan" : "cpu");
    cm_tensor *variable = cm_variable(cm_to(FLOATS(1, 2), device));
    cm_function *step = cm_compile(doubles, variable);
    cm_profile *profile = cm_profile_new();
    for (int i = 0; i < 2; i++) cm_profile_call(profile, step, CM_TENSORS(rows(8)));
    cm_call(step, CM_TENSORS(rows(8)));
    assert_equal(variable, FLOATS(8, 16));
    ck_assert_int_eq(calls_of(profile, "MatMul"), 2);
}
