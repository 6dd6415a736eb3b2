/* Registries, and the life of a provider in one. */
#include "session/fixtures.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Without Vulkan, so that nothing depends on this machine's devices. */
static cm_registry *bare_registry(void) {
    cm_registry *registry = cm_registry_new();
    cm_registry_remove(registry, "vulkan");
    return registry;
}

static const char *order_text(cm_registry *registry) {
    static char text[256];
    char *end = text;
    for (const char *const *name = cm_registry_order(registry); *name; name++)
        end += sprintf(end, "%s%s", end == text ? "" : " ", *name);
    return text;
}

static const cm_provider_info *info_of(cm_registry *registry, const char *name) {
    const cm_provider_info *const *info = cm_registry_list(registry);
    while (*info && strcmp((*info)->name, name) != 0) info++;
    ck_assert(*info);
    return *info;
}

static bool is_a_gpu(int index, cm_device_properties *properties) {
    properties->speed = CM_SPEED_DISCRETE_GPU;
    return !index;
}

static bool is_a_fast_cpu(int index, cm_device_properties *properties) {
    properties->speed = CM_SPEED_FAST_CPU;
    return !index;
}

static bool lacks_a_driver(int index, cm_device_properties *properties) {
    (void)index, (void)properties;
    counts.described++;
    cm_fail(CM_ERROR_DEVICE, "libmock.so is missing");
    return false;
}

static cm_status fails_to_open(cm_device *device, int index) {
    (void)device, (void)index;
    return CM_ERROR_DEVICE;
}

static cm_provider *add(cm_registry *registry, const char *name, const char *const operators[],
                        bool (*describe)(int, cm_device_properties *)) {
    cm_provider *provider = new_provider(name, operators, false);
    if (describe) provider->describe = describe;
    cm_registry_add(registry, provider);
    return provider;
}

TEST(a_private_registry_is_its_own_and_refuses_bad_tables) {
    cm_registry *registry = cm_registry_new();
    cm_provider table = *add(registry, "near", CM_NAMES("Tanh"), NULL);
    ck_assert(cm_registry_open(registry, "near") && !cm_device_exists("near"));
    assert_fails(cm_device_open("cuda"), CM_ERROR_ARGUMENT,
                 "there is no provider 'cuda'; there are: cpu, vulkan");
    assert_fails(cm_registry_add(registry, &table), CM_ERROR_ARGUMENT, "already a provider 'near'");
    table.name = "Near:1";
    assert_fails(cm_registry_add(registry, &table), CM_ERROR_ARGUMENT, "lower-case");
    table = (cm_provider){CM_PROVIDER_VERSION + 1, "later"};
    assert_fails(cm_registry_add(registry, &table), CM_ERROR_UNSUPPORTED, "of version 2");
    table.version--;
    assert_fails(cm_registry_add(registry, &table), CM_ERROR_ARGUMENT, "`operators` and `run`");
    table = *new_provider("far", CM_NAMES("Tanh"), true);
    table.copy = NULL;
    assert_fails(cm_registry_add(registry, &table), CM_ERROR_ARGUMENT, "go together");
    assert_fails(cm_registry_remove(registry, "far"), CM_ERROR_ARGUMENT, "cpu, vulkan, near");
    assert_fails(cm_registry_remove(registry, "cpu"), CM_ERROR_ARGUMENT, "cannot be removed");
    assert_fails(cm_registry_list((cm_registry *)rows(1)), CM_ERROR_ARGUMENT,
                 "expected a registry");
    ck_assert_int_eq(counts.shut_down, 0);
}

TEST(the_order_puts_gpus_first_until_it_is_replaced) {
    cm_registry *registry = bare_registry();
    add(registry, "broken", CM_NAMES("Gemm"), lacks_a_driver);
    add(registry, "slow", CM_NAMES("Gemm", "com.example.Rare"), NULL);
    add(registry, "tuned", CM_NAMES("Gemm", "Tanh"), is_a_fast_cpu);
    add(registry, "card", CM_NAMES("Gemm"), is_a_gpu);
    ck_assert_str_eq(order_text(registry), "card tuned cpu slow broken");
    ck_assert_str_eq(cm_registry_best(registry, CM_NAMES("Gemm")), "card");
    ck_assert_str_eq(cm_registry_best(registry, CM_NAMES("Gemm", "Tanh")), "tuned");
    ck_assert_str_eq(cm_registry_best(registry, CM_NAMES("Gemm", "LSTM")), "cpu");
    ck_assert_str_eq(cm_registry_best(registry, CM_NAMES("com.example.Rare")), "slow");
    ck_assert_ptr_null(cm_registry_best(registry, CM_NAMES("LSTM", "com.example.Rare")));
    const char *path = net_file();
    ck_assert_str_eq(
        placement_text(cm_session_placement(cm_session_open(path, .registry = registry))),
        "Gemm:card:0 Tanh:tuned:0 Gemm:card:0");
    ck_assert_str_eq(cm_device_name(cm_session_device(
                         cm_session_open(path, .registry = registry, .preset = CM_PRESET_GPU))),
                     "card:0");

    cm_registry_set_order(registry, CM_NAMES("broken", "slow"));
    ck_assert_str_eq(order_text(registry), "broken slow cpu tuned card");
    ck_assert_str_eq(
        placement_text(cm_session_placement(cm_session_open(path, .registry = registry))),
        "Gemm:slow:0 Tanh:cpu Gemm:slow:0");
    assert_fails(cm_registry_set_order(registry, CM_NAMES("card", "tpu")), CM_ERROR_ARGUMENT,
                 "'tpu'");
    ck_assert_str_eq(order_text(registry), "broken slow cpu tuned card");
    cm_registry_set_order(registry, NULL);
    ck_assert_str_eq(order_text(registry), "card tuned cpu slow broken");
    ck_assert_int_eq(counts.described, 2);
}

static bool lacks_memory_at_first(int index, cm_device_properties *properties) {
    if (counts.described++) return is_a_gpu(index, properties);
    cm_fail(CM_ERROR_MEMORY, "out of memory");
    return false;
}

TEST(a_provider_that_lacked_memory_is_asked_again) {
    cm_registry *registry = bare_registry();
    add(registry, "card", CM_NAMES("Neg"), lacks_memory_at_first);
    assert_fails(cm_registry_open(registry, "card"), CM_ERROR_DEVICE, "out of memory");
    ck_assert_ptr_nonnull(cm_registry_open(registry, "card"));
}

TEST(what_cannot_be_used_says_why_and_leaves_the_cpu) {
    cm_registry *registry = bare_registry();
    add(registry, "broken", CM_NAMES("Gemm"), lacks_a_driver);
    add(registry, "stuck", CM_NAMES("Gemm"), is_a_gpu)->open = fails_to_open;
    add(registry, "picky", CM_NAMES("Gemm"), is_a_gpu)->features = CM_NAMES("warp-drive");
    add(registry, "near", CM_NAMES("Gemm"), NULL);
    ck_assert_ptr_eq(cm_registry_open(registry, NULL)[0], cm_cpu());
    ck_assert_str_eq(info_of(registry, "broken")->problem, "libmock.so is missing");
    ck_assert_str_eq(info_of(registry, "picky")->problem, "the processor lacks warp-drive");
    ck_assert_str_eq(info_of(registry, "near")->devices[1]->problem, "it is unplugged");
    ck_assert(info_of(registry, "cpu")->devices[0]->memory_bytes > 0);
    assert_fails(cm_registry_open(registry, "broken"), CM_ERROR_DEVICE, "libmock.so is missing");
    assert_fails(cm_registry_open(registry, "near:1"), CM_ERROR_DEVICE, "it is unplugged");
    assert_fails(cm_registry_open(registry, "near:2"), CM_ERROR_DEVICE,
                 "the last device is near:1");
    assert_fails(cm_session_open(net_file(), .registry = registry, .preset = CM_PRESET_GPU),
                 CM_ERROR_DEVICE,
                 "there is no GPU; stuck: stuck:0 failed, and did not say why; broken: libmock");
}

TEST(a_forked_child_passes_over_its_parents_gpu) {
    cm_registry *registry = bare_registry();
    cm_provider *card = new_provider("card", CM_NAMES("Gemm"), true);
    card->describe = is_a_gpu;
    cm_registry_add(registry, card);
    ck_assert_ptr_ne(cm_registry_open(registry, NULL)[0], cm_cpu());
    pid_t child = fork();
    if (!child) _exit(cm_registry_open(registry, NULL)[0] != cm_cpu());
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

TEST(each_provider_of_a_chain_has_its_options) {
    add(NULL, "near", CM_NAMES("Gemm"), NULL);
    cm_device *const *devices = cm_registry_open(NULL, "near:0:mode=a=b:path=c\\:\\,d,near,cpu:0");
    ck_assert(devices[0] != devices[1] && devices[2] == cm_cpu() && !devices[3]);
    ck_assert_str_eq(cm_device_option(devices[0], "mode"), "a=b");
    ck_assert_str_eq(cm_device_option(devices[0], "path"), "c:,d");
    ck_assert_ptr_null(cm_device_option(devices[1], "mode"));
    ck_assert_ptr_eq(cm_device_open("near:0"), devices[1]);
    ck_assert_str_eq(cm_device_description(devices[1]), "near:0 (a mock)");
    assert_fails(cm_device_open("near:speed=1"), CM_ERROR_ARGUMENT,
                 "near has no option 'speed'; it has: mode, path");
    assert_fails(cm_device_open("cpu:mode=1"), CM_ERROR_ARGUMENT, "it has: none");
    assert_fails(cm_device_open("near,cpu"), CM_ERROR_ARGUMENT, "several devices");
    assert_fails(cm_registry_open(NULL, "near,"), CM_ERROR_ARGUMENT, "no provider ''");
    assert_fails(cm_registry_open(NULL, "near:"), CM_ERROR_ARGUMENT, "must follow the colon");
}

TEST(the_environment_overrides_only_the_default) {
    add(NULL, "near", CM_NAMES("Gemm"), NULL);
    const char *path = net_file();
    setenv("CAMEO_PROVIDER", "near", true);
    ck_assert_str_eq(cm_device_name(cm_session_device(cm_session_open(path))), "near:0");
    ck_assert_ptr_eq(cm_session_device(cm_session_open(path, .preset = CM_PRESET_CPU)), cm_cpu());
    ck_assert_ptr_eq(cm_device_open(NULL), cm_cpu());
    setenv("CAMEO_PROVIDER", "tpu", true);
    assert_fails(cm_device_open(NULL), CM_ERROR_ARGUMENT,
                 "CAMEO_PROVIDER: there is no provider 'tpu'");
    ck_assert_ptr_eq(cm_registry_open(bare_registry(), NULL)[0], cm_cpu());
}

TEST_EACH(a_provider_outlasts_its_registration_while_it_is_used, 3) {
    cm_tensor *expected = cm_forward(new_net(), rows(2));
    cm_scope outer = cm_scope_begin(), inner = cm_scope_begin();
    cm_registry *registry = bare_registry();
    cm_registry_add(registry, new_provider("far", CM_NAMES("Gemm"), true));
    cm_session *session = cm_session_open(net_file(), .registry = registry, .provider = "far");
    cm_session_run(session, CM_TENSORS(rows(2)));
    const cm_provider_statistics *sums = info_of(registry, "far")->statistics;
    ck_assert(sums->open_devices == 1 && sums->compiled_nodes == 2 && sums->executed_nodes == 2);
    ck_assert(sums->copies == 4 && sums->copied_bytes == sizeof(float[2][8 + 16 + 16 + 3]));
    if (_i == 0) cm_registry_remove(registry, "far");
    if (_i == 1) cm_registry_shutdown(registry);
    if (_i < 2) ck_assert_str_eq(order_text(registry), "cpu");
    session = cm_scope_return(inner, session);

    assert_close(cm_slice(cm_session_run(session, CM_TENSORS(rows(5))), 0, 0, 2), expected, 1e-5);
    ck_assert(counts.opened == 1 && !counts.closed && !counts.shut_down);
    ck_assert(!cm_scope_end(outer));
    ck_assert(counts.closed == 1 && counts.shut_down == 1 && !counts.allocations);
}

struct churn {
    cm_provider *provider;
    cm_tensor *expected;
};

static void churn(void *context, int number) {
    const struct churn *shared = context;
    for (int i = 0; i < 40; i++) {
        cm_scope attempt = cm_scope_begin();
        (void)(number % 2 ? cm_registry_remove(NULL, "far")
                          : cm_registry_add(NULL, shared->provider));
        cm_registry_set_order(NULL, i % 2 ? CM_NAMES("far") : NULL);
        cm_registry_list(NULL);
        cm_scope_end(attempt);
        attempt = cm_scope_begin();
        cm_session *session = cm_retain(cm_session_open("net.onnx"));
        cm_scope_end(attempt);
        expect_close(cm_session_run(session, CM_TENSORS(rows(2))), shared->expected);
        cm_release(session);
    }
}

TEST(threads_change_a_registry_while_others_use_it) {
    net_file();
    cm_registry_remove(NULL, "vulkan");
    on_threads(4, churn,
               &(struct churn){new_provider("far", CM_NAMES("Gemm"), true),
                               cm_forward(new_net(), rows(2))});
    cm_registry_shutdown(NULL);
    ck_assert(counts.closed == counts.opened && counts.shut_down > 0 && !counts.allocations);
}
