#include "session/fixtures.h"

#include <string.h>

static void note_id(void *text, cm_log_level level, const char *id, const char *tag,
                    const char *message) {
    (void)level, (void)tag, (void)message;
    sprintf(text, "%s", id);
}

static cm_tensor *second_row(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_index_select(x[0], 0, INTEGERS(1));
}

TEST(a_manager_loads_lists_times_and_unloads) {
    cm_registry_add(NULL, new_provider("near", CM_NAMES("Tanh"), false));
    char provider[] = "near", id[32] = "";
    cm_manager *models = cm_manager_new(.provider = provider, .log = note_id, .log_context = id);
    *provider = '?';
    cm_manager_load(models, "first", net_file());
    ck_assert_str_eq(id, "first");
    cm_manager_add(models, "picky", cm_session_trace(second_row, NULL, ROWS, .provider = "cpu"));
    cm_manager_load(models, "third", "net.onnx", .preset = CM_PRESET_CPU);
    ck_assert_str_eq(cm_device_name(cm_session_device(cm_manager_find(models, "first"))), "near:0");
    ck_assert_ptr_eq(cm_session_device(cm_manager_find(models, "third")), cm_cpu());
    assert_fails(cm_manager_load(models, "first", "net.onnx"), CM_ERROR_ARGUMENT, "already");
    assert_fails(cm_manager_add(models, "third", cm_manager_find(models, "first")),
                 CM_ERROR_ARGUMENT, "already");
    assert_fails(cm_manager_load(models, "fourth", "none.onnx"), CM_ERROR_FILE, "none.onnx");
    assert_fails(cm_manager_find(models, "fourth"), CM_ERROR_ARGUMENT,
                 "there is no model 'fourth'; there are: 'first', 'picky', 'third'");

    const cm_managed *const *all = cm_manager_benchmark(models, .runs = 5);
    ck_assert(all[0]->benchmark->runs == 5 && all[2]->benchmark->runs == 5 && !all[3]);
    ck_assert_msg(!all[1]->benchmark && strstr(all[1]->problem, "index"), "%s", all[1]->problem);
    ck_assert(all[0]->memory->weight_bytes == NET_BYTES && all[0]->memory->arena_bytes > 0);

    cm_manager_unload(models, "first");
    assert_fails(cm_manager_unload(models, "first"), CM_ERROR_ARGUMENT,
                 "there is no model 'first'");
    cm_session_run(all[0]->session, CM_TENSORS(rows(1)));
    all = cm_manager_list(models);
    ck_assert(!strcmp(all[0]->name, "picky") && !all[1]->benchmark && !all[2]);
    ck_assert(!cm_manager_list(cm_manager_new())[0]);
}

struct service {
    cm_manager *models;
    cm_tensor *expected;
};

static void serve_or_reload(void *context, int number) {
    const struct service *service = context;
    for (int served = 0; served < 30;) {
        cm_scope scope = cm_scope_begin();
        if (!number) {
            cm_manager_unload(service->models, "net");
            cm_manager_load(service->models, "net", "net.onnx");
        }
        cm_manager_list(service->models);
        cm_session *session = cm_manager_find(service->models, "net");
        if (cm_status_of(session) && number) {
            cm_scope_end(scope);
            continue;
        }
        expect_close(cm_session_run(session, CM_TENSORS(rows(3))), service->expected);
        cm_scope_return(scope, NULL);
        served++;
    }
}

TEST(a_model_is_unloaded_while_threads_run_it) {
    struct service service = {cm_manager_new(.provider = "cpu"), cm_forward(new_net(), rows(3))};
    cm_manager_load(service.models, "net", net_file());
    on_threads(4, serve_or_reload, &service);
}
