/* Each option has its effect, and all go to JSON and back. */
#include "base/system.h"
#include "nn/storage.h"
#include "session/fixtures.h"
#include "support/built.h"
#include "support/stored.h"

#include <math.h>
#include <string.h>

#define SQUARE CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(32, 32)))

static cm_tensor *wasteful(void *unused, cm_tensor *const x[]) {
    (void)unused;
    static const float zeros[32][32];
    cm_tensor *constant = cm_exp(cm_tensor_new(CM_F32, CM_SHAPE(32, 32), zeros));
    return cm_matmul(cm_matmul(cm_softmax(x[0], 1), cm_softmax(x[0], 1)), constant);
}

static int count_in(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++) count++;
    return count;
}

TEST(basic_optimization_folds_constants_and_drops_repeats) {
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(32, 32)));
    for (cm_optimization level = CM_OPTIMIZE_DEFAULT; level <= CM_OPTIMIZE_ALL; level++) {
        cm_session *session =
            cm_session_trace(wasteful, NULL, SQUARE, .provider = "cpu", .optimization = level);
        const char *nodes = placement_text(cm_session_placement(session));
        ck_assert_int_eq(count_in(nodes, "Exp"), level == CM_OPTIMIZE_NONE);
        ck_assert_int_eq(count_in(nodes, "Softmax"), level == CM_OPTIMIZE_NONE ? 2 : 1);
        assert_close(cm_session_run(session, x), wasteful(NULL, x), 1e-6);
    }
}

TEST_EACH(extended_optimization_leaves_small_weights_small, 2) {
    cm_module *layer = cm_nn_linear(32, 64);
    cm_convert_weights(layer, CM_F16);
    cm_tensor *x = cm_rand(CM_SHAPE(32, 32)), *expected = cm_forward(layer, x);
    cm_session *session =
        cm_session_trace(cm_module_callback, layer, SQUARE, .provider = "cpu",
                         .optimization = _i ? CM_OPTIMIZE_EXTENDED : CM_OPTIMIZE_BASIC);
    watch_expansions();
    assert_close(cm_session_run(session, CM_TENSORS(x)), expected, 1e-5);
    ck_assert_int_eq(largest_expansion() == 32 * 64, !_i);
}

static cm_tensor *times(void *weight, cm_tensor *const x[]) {
    return cm_matmul(x[0], weight);
}

TEST(a_session_rounds_only_if_asked_and_allowed) {
    cm_tensor *x = cm_randn(CM_SHAPE(20, 48));
    cm_tensor *parts[] = {cm_cast(cm_mul(cm_randn(CM_SHAPE(48, 32)), cm_scalar(30)), CM_I8),
                          cm_rand(CM_SHAPE(48, 1))};
    const cm_port *inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(20, 48)));
    for (int own = CM_NEVER_QUANTIZES; own <= 1; own++) {
        for (int asked = 0; asked < 2; asked++) {
            cm_session *session =
                cm_session_trace(times, cm_stored_variable(&(cm_packing){32, own}, parts), inputs,
                                 .provider = "cpu", .quantize_activations = asked);
            cm_tensor *eager = cm_stored_variable(&(cm_packing){32, own + asked > 0}, parts);
            assert_equal(cm_session_run(session, CM_TENSORS(x)), cm_matmul(x, eager));
        }
    }
}

static cm_tensor *three_steps(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_neg(cm_abs(cm_sin(x[0])));
}

TEST_EACH(full_optimization_fuses_and_writes_in_place, 2) {
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(32, 32)));
    cm_optimization level = _i ? CM_OPTIMIZE_ALL : CM_OPTIMIZE_EXTENDED;
    cm_session *session =
        cm_session_trace(three_steps, NULL, SQUARE, .provider = "cpu", .optimization = level);
    assert_close(cm_session_run(session, x), three_steps(NULL, x), 1e-6);
    ck_assert_int_eq(cm_session_memory(session)->arena_bytes < sizeof(float[2][32][32]), _i);
    if (!HAS_VULKAN) return;
    session =
        cm_session_trace(three_steps, NULL, SQUARE, .provider = "vulkan", .optimization = level);
    ck_assert_int_eq(count_in(placement_text(cm_session_placement(session)), "vulkan"), _i ? 1 : 3);
}

TEST(the_optimized_model_is_saved_from_any_source) {
    cm_exported_bytes bytes;
    cm_export_function(wasteful, NULL, "plain.onnx", SQUARE);
    cm_export_function(wasteful, NULL, NULL, SQUARE, .to_memory = &bytes);
    cm_session_open("plain.onnx", .provider = "cpu", .optimized_path = "0.onnx");
    cm_session_open_memory(bytes.data, bytes.size, .provider = "cpu", .optimized_path = "1.onnx");
    cm_session_trace(wasteful, NULL, SQUARE, .provider = "cpu", .optimized_path = "2.onnx");
    cm_session_open("plain.onnx", .provider = "cpu", .optimized_path = "3.onnx",
                    .optimization = CM_OPTIMIZE_NONE);
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(32, 32)));
    for (char path[] = "0.onnx"; *path < '4'; ++*path) {
        cm_model *saved = cm_model_open(path);
        assert_ok();
        bool has_exp = false;
        for (const cm_model_node *node = cm_model_describe(saved)->nodes; node->name; node++)
            has_exp |= !strcmp(node->op, "Exp");
        ck_assert_int_eq(has_exp, *path == '3');
        assert_close(cm_session_run(cm_model_session(saved, .provider = "cpu"), x),
                     wasteful(NULL, x), 1e-6);
    }
    assert_fails(cm_session_open("plain.onnx", .provider = "cpu", .optimized_path = "no/0.onnx"),
                 CM_ERROR_FILE, "no/0.onnx");
}

/* ---- Threads, as the kernel of an operator sees them ---- */

static atomic_int threads_seen, arrived;

/* Waits until as many calls as its context says are inside at once. */
static cm_status meet(const cm_operator_node *node, const cm_array x[], const cm_array y[]) {
    threads_seen = cm_threads();
    int wanted = *(int *)node->context, ticket = arrived++;
    for (double end = cm_seconds() + 60; arrived < ticket / wanted * wanted + wanted; cm_yield())
        if (cm_seconds() > end) return cm_status_of(cm_fail(CM_ERROR_DEVICE, "nobody came"));
    memcpy(y->data, x->data, (size_t)y->count * sizeof(float));
    return *(float *)x->data < 0
               ? cm_status_of(cm_fail(CM_ERROR_RANGE, "it got %g", *(float *)x->data))
               : CM_OK;
}

static cm_tensor *first_input(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return x[0];
}

static cm_tensor *three_branches(void *op, cm_tensor *const x[]) {
    cm_tensor *ends[4] = {NULL};
    for (int i = 0; i < 3; i++)
        ends[i] = cm_custom_call(op, CM_TENSORS(cm_add(x[0], cm_scalar(i + 1))));
    return cm_concat(ends, 0);
}

static const char *branches_file(int *wanted) {
    cm_register_operator("com.test", "Meet", .kernel = meet, .context = wanted);
    cm_export_function(three_branches,
                       cm_custom_op_new("Meet", first_input, NULL, .domain = "com.test"),
                       "branches.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(1))));
    return "branches.onnx";
}

TEST(a_session_has_its_own_thread_count) {
    static int alone = 1;
    const char *path = branches_file(&alone);
    cm_set_threads(5);
    cm_session_run(cm_session_open(path, .provider = "cpu", .threads = 3), CM_TENSORS(FLOATS(0)));
    ck_assert(threads_seen == 3 && cm_threads() == 5);
    cm_session_run(cm_session_open(path, .provider = "cpu"), CM_TENSORS(FLOATS(0)));
    ck_assert_int_eq(threads_seen, 5);
}

TEST(independent_branches_run_at_the_same_time) {
    static int all = 3;
    cm_session *session =
        cm_session_open(branches_file(&all), .provider = "cpu", .branch_threads = 3, .threads = 4);
    assert_equal(cm_session_run(session, CM_TENSORS(FLOATS(10))), FLOATS(11, 12, 13));
    ck_assert_int_eq(threads_seen, 4);
    /* A worker that is late from that run may take another's branch, which then sits this one out.
     */
    all = 1;
    assert_fails(cm_session_run(session, CM_TENSORS(FLOATS(-2.5f))), CM_ERROR_RANGE,
                 "com.test.Meet: it got -1.5");
}

/* ---- Memory ---- */

static cm_tensor *ten_products(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = x[0];
    for (int i = 0; i < 10; i++) y = cm_matmul(y, x[0]);
    return y;
}

static const cm_memory_use *memory_after_a_run(const cm_session_options *options) {
    cm_session *session = cm_session_trace_with(ten_products, NULL, SQUARE, options);
    cm_tensor *const *x = CM_TENSORS(cm_div(cm_rand(CM_SHAPE(32, 32)), cm_scalar(16)));
    for (int i = 0; i < 2; i++)
        assert_close(cm_session_run(session, x), ten_products(NULL, x), 1e-5);
    return cm_session_memory(session);
}

TEST(the_memory_plan_and_the_arena_can_be_turned_off) {
    size_t square = sizeof(float[32][32]);
    const cm_memory_use *use = memory_after_a_run(CM_SESSION_OPTIONS(.provider = "cpu"));
    ck_assert(use->arena_bytes == 2 * square && use->peak_bytes == 2 * square);
    ck_assert(!use->weight_bytes && use->device_free_bytes > 0);
    use = memory_after_a_run(CM_SESSION_OPTIONS(.provider = "cpu", .no_memory_plan = true));
    ck_assert_uint_eq(use->arena_bytes, 9 * square);
    use = memory_after_a_run(CM_SESSION_OPTIONS(.provider = "cpu", .no_arena = true));
    ck_assert(!use->arena_bytes && use->peak_bytes == 2 * square);
}

/* ---- Settings ---- */

TEST(a_memory_limit_refuses_a_run_before_it_allocates) {
    cm_session *session =
        cm_session_trace(ten_products, NULL, SQUARE, .provider = "cpu",
                         .settings = CM_SETTINGS(CM_INT_SETTING("memory_limit_bytes", 12287)));
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(32, 32)));
    assert_fails(cm_session_run(session, x), CM_ERROR_MEMORY, "needs 12288 bytes");
    ck_assert_uint_eq(cm_session_memory(session)->peak_bytes, 0);
    cm_session_run(session, x,
                   .settings = CM_SETTINGS(CM_INT_SETTING("memory_limit_bytes", 12288)));
}

static cm_tensor *negate(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = cm_neg(x[0]);
    return cm_tuple(y, y);
}

/* Fifty steps, each of which leaves a copy of the input. */
static cm_tensor *stacked_steps(void *unused, cm_tensor *const x[]) {
    cm_tensor *all = cm_scan(negate, unused, CM_TENSORS(x[0]), CM_TENSORS(cm_arange(50)));
    return cm_at(all, 0);
}

/* The plan itself needs 5.1 MB, and the steps as much twice more. */
TEST_EACH(a_session_is_good_after_a_loop_passes_a_limit, PROVIDERS) {
    cm_tensor *x = cm_rand(CM_SHAPE(25000));
    cm_session *session =
        cm_session_trace(stacked_steps, NULL, CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(25000))),
                         .provider = _i ? "vulkan" : "cpu");
#define RUN_WITH(key, value) \
    cm_session_run(session, CM_TENSORS(x), .settings = CM_SETTINGS(CM_INT_SETTING(key, value)))
    assert_fails(RUN_WITH("memory_limit_bytes", 6000000), CM_ERROR_MEMORY, "bytes or more");
    assert_fails(RUN_WITH("loop_limit", 49), CM_ERROR_CANCELLED, "its loop_limit of 49");
    assert_equal(RUN_WITH("loop_limit", 50), x);
    assert_equal(RUN_WITH("memory_limit_bytes", 20000000), x);
}

TEST_EACH(check_nan_names_the_node, PROVIDERS) {
    cm_module *net = new_net();
    cm_assign(cm_member(net, "2.bias"), FLOATS(0, NAN, 0));
    cm_session *session =
        cm_session_trace(cm_module_callback, net, ROWS, .provider = _i ? "vulkan" : "cpu",
                         .settings = CM_SETTINGS(CM_INT_SETTING("check_nan", 1)));
    assert_fails(cm_session_run(session, CM_TENSORS(rows(2))), CM_ERROR_RANGE, "gave a NaN, in 2");
    cm_session_run(session, CM_TENSORS(rows(2)),
                   .settings = CM_SETTINGS(CM_INT_SETTING("check_nan", 0)));
}

TEST(wrong_options_are_refused) {
    const char *path = net_file();
    assert_fails(cm_session_open(path, .settings = CM_SETTINGS(CM_INT_SETTING("turbo", 1))),
                 CM_ERROR_ARGUMENT,
                 "there is no setting 'turbo'; there are: time_limit_ms, memory_limit_bytes, "
                 "loop_limit, check_nan");
    assert_fails(
        cm_session_open(path, .settings = CM_SETTINGS(CM_STRING_SETTING("check_nan", "yes"))),
        CM_ERROR_ARGUMENT, "takes a whole number from 0 to 1");
    assert_fails(cm_session_open(path, .threads = -1), CM_ERROR_ARGUMENT, "'threads' cannot be -1");
    assert_fails(cm_session_open(path, .optimization = (cm_optimization)5), CM_ERROR_ARGUMENT,
                 "'optimization' cannot be 5");
}

/* ---- Logging ---- */

static void append_log(void *text, cm_log_level level, const char *id, const char *tag,
                       const char *message) {
    sprintf((char *)text + strlen(text), "%d|%s|%s|%s\n", level, id, tag, message);
}

TEST(the_log_has_levels_an_id_and_tags) {
    cm_registry_add(NULL, new_provider("near", CM_NAMES("Gemm"), false));
    char log[4096] = "";
    cm_tensor *const *x = CM_TENSORS(rows(1));
    cm_session *session = cm_session_open(net_file(), .provider = "near", .log = append_log,
                                          .log_context = log, .log_id = "net");
    cm_session_run(session, x);
    ck_assert_str_eq(log, "3|net||1 node falls back to the CPU, such as Tanh\n");
    *log = '\0';
    cm_session_run(session, x, .tag = "first", .log_level = CM_LOG_VERBOSE);
    assert_fails(cm_session_run(session, NULL, .tag = "second"), CM_ERROR_ARGUMENT, "got 0");
    assert_fails(cm_session_run(session, NULL, .log_level = CM_LOG_OFF), CM_ERROR_ARGUMENT,
                 "got 0");
    ck_assert_msg(strstr(log, "1|net|first|ran in ") == log && count_in(log, "\n") == 2 &&
                      strstr(log, "4|net|second|cm_session_run: expected 1 input"),
                  "%s", log);
    *log = '\0';
    cm_session_open("net.onnx", .provider = "near,cpu", .log = append_log, .log_context = log,
                    .log_level = CM_LOG_INFO);
    ck_assert_msg(strstr(log, ": 2 on near:0, 1 on cpu\n2|||opened net.onnx on near:0, cpu\n"),
                  "%s", log);
}

/* ---- JSON ---- */

TEST(options_go_to_json_and_back) {
    const cm_session_options *all =
        CM_SESSION_OPTIONS(.provider = "vulkan,cpu", .no_fallback = true,
                           .preset = CM_PRESET_PRODUCTION, .optimization = CM_OPTIMIZE_BASIC,
                           .optimized_path = "é.onnx", .threads = 3, .branch_threads = 2,
                           .no_memory_plan = true, .no_arena = true, .log_id = "a \"b\"",
                           .log_level = CM_LOG_OFF,
                           .settings = CM_SETTINGS(CM_FLOAT_SETTING("time_limit_ms", 2.5),
                                                   CM_INT_SETTING("check_nan", 1)));
    cm_session_options_save(all, "options.json");
    cm_session_options *read = CM_SESSION_OPTIONS(.threads = 9);
    cm_session_options_load(read, "options.json");
    assert_ok();
    ck_assert(!strcmp(read->provider, all->provider) && !strcmp(read->log_id, all->log_id) &&
              !strcmp(read->optimized_path, all->optimized_path));
    ck_assert(read->no_fallback && read->no_memory_plan && read->no_arena);
    ck_assert(read->preset == all->preset && read->optimization == all->optimization &&
              read->log_level == all->log_level && read->threads == 3 && read->branch_threads == 2);
    ck_assert(cm_setting_number(read->settings, "time_limit_ms", 0) == 2.5);
    ck_assert_str_eq(cm_session_options_to_json(read), cm_session_options_to_json(all));
    ck_assert_str_eq(cm_session_options_to_json(NULL), "{}\n");
    const char *text = "\xef\xbb\xbf{\"preset\": \"cpu\", \"settings\": {\"check_nan\": true}}\r\n";
    read = CM_SESSION_OPTIONS(.threads = 1);
    ck_assert(!cm_session_options_from_json(read, text) && read->threads == 1);
    cm_session *session = cm_session_open_with(net_file(), read);
    assert_fails(cm_session_run(session, CM_TENSORS(cm_log(rows(1)))), CM_ERROR_RANGE, "NaN");
}

TEST(json_is_read_no_further_than_the_caller_s_struct) {
    cm_session_options old = {offsetof(cm_session_options, branch_threads), .branch_threads = 7};
    ck_assert(!cm_session_options_from_json(&old, "{\"threads\": 2}"));
    ck_assert(old.threads == 2 && old.branch_threads == 7);
    ck_assert_uint_eq(old.struct_size, offsetof(cm_session_options, branch_threads));
    assert_fails(cm_session_options_from_json(&old, "{\"no_arena\": true}"), CM_ERROR_UNSUPPORTED,
                 "too new");
}

TEST(wrong_json_is_refused_with_the_cause) {
    static const char *const cases[][2] = {
        {"", "line 1"},
        {"{\n\"threads\": 2,,}", "line 2"},
        {"[]", "must be a JSON object"},
        {"{\"threads\": 1, \"threads\": 2}", "duplicate"},
        {"{\"thread\": 2}", "there is no option 'thread'; there are: preset, provider"},
        {"{\"threads\": -2}", "'threads' must be a whole number"},
        {"{\"threads\": \"2\"}", "'threads' must be a whole number"},
        {"{\"threads\": 4294967297}", "'threads' must be a whole number"},
        {"{\"no_arena\": 1}", "true or false"},
        {"{\"provider\": [\"cpu\"]}", "must be a string"},
        {"{\"optimization\": \"max\"}", "one of: none, basic, extended, all"},
        {"{\"settings\": 1}", "must be an object"},
        {"{\"settings\": {\"turbo\": 1}}", "there is no setting 'turbo'"},
        {"{\"settings\": {\"check_nan\": \"1\"}}", "from 0 to 1"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cm_scope scope = cm_scope_begin();
        cm_session_options *options = CM_SESSION_OPTIONS();
        ck_assert_msg(cm_session_options_from_json(options, cases[i][0]), "%s", cases[i][0]);
        ck_assert(!options->threads && !options->settings);
        ck_assert(cm_scope_end(scope));
        ck_assert_msg(strstr(cm_last_error(), cases[i][1]), "%s", cm_last_error());
    }
    assert_fails(cm_session_options_load(CM_SESSION_OPTIONS(), net_file()), CM_ERROR_FORMAT,
                 "'net.onnx' is not a JSON object");
}
