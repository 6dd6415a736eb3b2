/* Splitting a graph along a chain of providers. */
#include "base/memory.h"
#include "ops/random.h"
#include "session/fixtures.h"
#include "support/built.h"

#include <string.h>

#define SQUARE CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(4, 4)))

static void add_providers(void) {
    cm_registry_add(NULL, new_provider("near", CM_NAMES("Tanh", "Add"), false));
    cm_registry_add(NULL, new_provider("far", CM_NAMES("Gemm", "MatMul", "Add"), true));
    cm_registry_add(NULL, new_provider("yonder", CM_NAMES("Mul", "Tanh"), true));
}

static cm_session *open_net(const char *provider) {
    return cm_session_open(net_file(), .provider = provider);
}

TEST(each_node_goes_to_the_first_provider_that_takes_it) {
    add_providers();
    static const char *const cases[][2] = {
        {"near", "Gemm:cpu Tanh:near:0 Gemm:cpu"},
        {"far", "Gemm:far:0 Tanh:cpu Gemm:far:0"},
        {"far,yonder,near", "Gemm:far:0 Tanh:yonder:0 Gemm:far:0"},
        {"near,yonder,far", "Gemm:far:0 Tanh:near:0 Gemm:far:0"},
#if HAS_VULKAN
        {"far,vulkan", "Gemm:far:0 Tanh:vulkan:0 Gemm:far:0"},
#endif
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cm_session *session = open_net(cases[i][0]);
        ck_assert_str_eq(placement_text(cm_session_placement(session)), cases[i][1]);
        assert_close_in(cases[i][0], cm_session_run(session, CM_TENSORS(rows(3))),
                        cm_forward(new_net(), rows(3)), 1e-5);
    }
    ck_assert_int_eq(counts.ran, 1 + 2 + 3 + 3 + 2 * HAS_VULKAN);
    ck_assert(!strstr(placement_text(cm_session_placement(open_net("cpu,far"))), "far"));
}

TEST(without_fallback_a_node_that_nobody_takes_is_refused_or_listed) {
    add_providers();
    cm_model *model = cm_model_open(net_file());
    assert_fails(cm_model_session(model, .provider = "far", .no_fallback = true),
                 CM_ERROR_UNSUPPORTED,
                 "tanh of F32 [batch, 16]: far:0 has no kernel for this, and falling back");
    assert_fails(cm_model_session(model, .provider = "far", .preset = CM_PRESET_PRODUCTION),
                 CM_ERROR_UNSUPPORTED, "falling back");
    ck_assert_str_eq(
        placement_text(cm_model_placement(model, .provider = "far", .no_fallback = true)),
        "Gemm:far:0 Tanh:nobody Gemm:far:0");
    ck_assert_int_eq(counts.uploads, 0);
    cm_model_session(model, .provider = "far,near", .no_fallback = true);
    cm_model_session(model, .provider = "far,cpu", .no_fallback = true);
}

TEST(weights_are_copied_once_and_a_warm_run_allocates_nothing) {
    add_providers();
    cm_session *session = open_net("far,yonder");
    ck_assert_int_eq(counts.uploads, 4);
    cm_tensor *const *x = CM_TENSORS(rows(3));
    uint64_t before = 0;
    for (int i = 0; i < 3; i++) {
        if (i == 1) before = cm_allocation_count();
        cm_scope scope = cm_scope_begin();
        cm_session_run(session, x);
        ck_assert(!cm_scope_end(scope));
    }
    ck_assert_uint_eq(cm_allocation_count(), before);
    ck_assert(counts.uploads == 4 + 3 * 3 && counts.downloads == 3 * 3);
    /* Another choice of outputs finds the weights there. */
    cm_session_run(session, x, .outputs = CM_NAMES("y"));
    ck_assert_int_eq(counts.uploads, 4 + 4 * 3);
    ck_assert_uint_eq(cm_session_memory(session)->weight_bytes, NET_BYTES);
    ck_assert_uint_eq(cm_session_memory(session)->device_free_bytes, 12345);
}

static cm_tensor *two_towers(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *square = cm_matmul(x[0], x[0]), *wave = cm_sin(square);
    cm_tensor *cube = cm_matmul(square, x[0]);
    return cm_tuple(wave, cm_cos(cube));
}

TEST(a_device_gets_its_nodes_in_one_stretch_and_each_value_once) {
    add_providers();
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(4, 4)));
    cm_session *all = cm_session_trace(two_towers, NULL, SQUARE, .provider = "far");
    assert_close(cm_session_run(all, x), two_towers(NULL, x), 1e-5);
    ck_assert(counts.launched == 1 && counts.uploads == 1 && counts.downloads == 2);
    cm_session_run(cm_session_trace(two_towers, NULL, SQUARE, .provider = "far",
                                    .optimization = CM_OPTIMIZE_EXTENDED),
                   x);
    ck_assert_int_eq(counts.launched, 1 + 2);
}

TEST(a_light_node_between_others_on_the_host_stays_there) {
    add_providers();
    ck_assert(!strstr(placement_text(cm_session_placement(open_net("yonder"))), "yonder"));
    cm_session *literal =
        cm_session_open(net_file(), .provider = "yonder", .optimization = CM_OPTIMIZE_EXTENDED);
    ck_assert_str_eq(placement_text(cm_session_placement(literal)),
                     "Gemm:cpu Tanh:yonder:0 Gemm:cpu");
}

static cm_tensor *random_graph(void *seed, cm_tensor *const x[]) {
    cm_tensor *values[24] = {x[0], cm_cos(cm_reshape(cm_arange(16), CM_SHAPE(4, 4)))};
    for (uint32_t count = 2, words[4]; count < COUNT(values); count++) {
        cm_philox((cm_key){*(uint64_t *)seed, 0}, count, words);
        cm_tensor *a = values[words[0] % count], *b = values[words[1] % count];
        cm_tensor *choices[] = {cm_tanh(a),
                                cm_add(a, b),
                                cm_mul(a, b),
                                cm_sin(cm_matmul(a, b)),
                                cm_transpose(a, 0, 1),
                                cm_tanh(cm_linear(a, b, NULL)),
                                cm_flip(a, CM_AXES(1)),
                                cm_softmax(a, 1)};
        values[count] = choices[words[2] % COUNT(choices)];
    }
    return cm_tuple(values[23], values[22], values[21], values[12]);
}

TEST(random_graphs_give_the_same_along_any_chain_with_any_options) {
    add_providers();
    static const char *const chains[] = {"cpu", "far", "yonder,far", "near,far,yonder",
                                         "yonder,near"};
    for (uint64_t seed = 0; seed < 240; seed++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(4, 4)));
        cm_session *session = cm_session_trace(
            random_graph, &seed, SQUARE, .provider = chains[seed % 5],
            .optimization = (cm_optimization)(1 + seed % 4), .branch_threads = 1 + (int)(seed % 3),
            .no_memory_plan = seed % 7 == 0, .no_arena = seed % 11 == 0);
        char label[32];
        snprintf(label, sizeof label, "seed %d", (int)seed);
        for (int i = 0; i < 2; i++)
            assert_close_in(label, cm_session_run(session, x), random_graph(&seed, x), 1e-4);
        ck_assert(!cm_scope_end(scope));
    }
    ck_assert_int_eq(counts.allocations, 0);
}

static cm_tensor *step(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_tanh(cm_add(x[0], x[1]));
}

static cm_tensor *scans(void *unused, cm_tensor *const x[]) {
    return cm_scan(step, unused, CM_TENSORS(cm_zeros(CM_SHAPE(4))), x);
}

TEST(the_body_of_a_loop_is_split_too) {
    add_providers();
    cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(4, 4)));
    cm_session *session = cm_session_trace(scans, NULL, SQUARE, .provider = "far,near");
    ck_assert_str_eq(placement_text(cm_session_placement(session)), "Add:far:0 Tanh:near:0");
    assert_close(cm_session_run(session, x), scans(NULL, x), 1e-5);
    ck_assert_int_eq(counts.ran, 8);
}

TEST(eager_ops_run_on_a_plugins_device_where_it_has_a_kernel) {
    add_providers();
    cm_tensor *host = rows(8), *x = cm_to(host, cm_device_open("far"));
    assert_close(cm_matmul(cm_transpose(x, 0, 1), x), cm_matmul(cm_transpose(host, 0, 1), host),
                 1e-5);
    assert_equal(cm_slice(x, 1, 2, 4), cm_slice(host, 1, 2, 4));
    assert_fails(cm_exp(x), CM_ERROR_UNSUPPORTED, "far:0 has no kernel");
    assert_close(cm_call(cm_compile(step, NULL), CM_TENSORS(x, x)),
                 step(NULL, CM_TENSORS(host, host)), 1e-5);
}

TEST(a_part_of_a_model_compiles_to_a_kernel_with_its_own_counts) {
    add_providers();
    cm_model *model = cm_model_open(net_file());
    const char *hidden = cm_model_describe(model)->nodes[1].outputs[0];
    const cm_port *inputs = CM_INPUTS(CM_INPUT(hidden, CM_F32, CM_SHAPE("n", 16)));
    cm_session *kernel = cm_model_session(cm_model_part(model, inputs, NULL), .provider = "far",
                                          .no_fallback = true);
    cm_tensor *h = cm_rand(CM_SHAPE(2, 16));
    assert_close(cm_session_run(kernel, CM_TENSORS(h)), cm_forward(cm_child(new_net(), "2"), h),
                 1e-5);
    ck_assert_int_eq(cm_session_statistics(kernel)->runs, 1);
    ck_assert_uint_eq(cm_session_memory(kernel)->weight_bytes, sizeof(float[16 + 1][3]));
    assert_fails(cm_model_part(model, inputs, CM_NAMES("y", "x")), CM_ERROR_ARGUMENT,
                 "depend on 'x', which is not an input");
}

/* ---- What a plug-in sees ---- */

static char seen[8192];

static bool note_request(cm_device *device, const cm_request *request) {
    (void)device;
    char *end = seen + strlen(seen);
    end += sprintf(end, "%s-%d", cm_request_operator(request), cm_request_version(request));
    for (int i = 0; cm_request_input(request, i); i++)
        *end++ = cm_request_is_constant(request, i) ? 'c' : 'v';
    for (const cm_setting *setting = cm_request_attributes(request); setting->name; setting++) {
        end += sprintf(end, " %s", setting->name);
        for (size_t i = 0; i < setting->count && setting->kind == CM_SETTING_INT; i++)
            end += sprintf(end, "%c%d", i ? ',' : '=', (int)((const int64_t *)setting->values)[i]);
        if (setting->kind == CM_SETTING_FLOAT)
            end += sprintf(end, "=%g", *(const double *)setting->values);
    }
    memcpy(end, ";", sizeof ";");
    return false;
}

static cm_tensor *many_kinds(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = cm_conv(x[0], cm_full(cm_dtype_of(x[0]), CM_SHAPE(4, 1, 3, 3), 1), NULL,
                           .strides = {2, 1}, .paddings = {1, 2}, .groups = 2);
    y = cm_leaky_relu(cm_max_pool(y, 2, .ceil_mode = true), 0.25);
    return cm_softmax(cm_mean(y, .axes = CM_AXES(-1, 2)), -1);
}

TEST_EACH(a_plugin_sees_onnx_operators_of_the_types_that_it_lists, 2) {
    cm_provider *provider = new_provider(
        "spy", CM_NAMES("Conv", "MaxPool", "LeakyRelu", "ReduceMean", "Softmax"), false);
    provider->takes = note_request;
    cm_registry_add(NULL, provider);
    static const char *const expected[] = {
        "Conv-11vc strides=2,1 dilations=1,1 pads=1,2,1,2 group=2;",
        "MaxPool-22v strides=2,2 dilations=1,1 pads=0,0,0,0 kernel_shape=2,2 ceil_mode=1;",
        "LeakyRelu-16v alpha=0.25;",
        "ReduceMean-13v axes=2,3 keepdims=0;",
        "Softmax-13v axis=1;",
    };
    cm_dtype dtype = _i ? CM_F32 : CM_F64;
    cm_session_trace(many_kinds, NULL, CM_INPUTS(CM_INPUT("x", dtype, CM_SHAPE(1, 2, 8, 8))),
                     .provider = "spy");
    for (size_t i = 0; i < COUNT(expected); i++)
        ck_assert_msg(!strstr(seen, expected[i]) == (dtype == CM_F64), "%s", seen);
}
