#include "runtime.h"

static const char *provider;
static bool no_fallback;
static int threads;

const struct flag runtime_flags[] = {
    {"provider", "NAME", "cpu or vulkan[:N] (a GPU if there is one, else the CPU)",
     .text = &provider},
    {"no-fallback", NULL, "fail rather than use another provider", .on = &no_fallback},
    {"threads", "N", "CPU threads (all cores)", .count = &threads},
    {0},
};

cm_status start_runtime(void) {
    cm_set_threads(threads);
    cm_device *device = cm_device_open(provider);
    if (cm_status_of(device) == CM_ERROR_ARGUMENT) wrong_usage("%s", cm_error_of(device));
    return cm_status_of(device);
}

static int count_ports(const cm_port ports[]) {
    int count = 0;
    while (ports[count].name) count++;
    return count;
}

cm_status open_runner(const char *path, struct runner *runner) {
    cm_model *model = cm_model_open(path);
    cm_session *session = cm_model_session(model, .provider = provider, .no_fallback = no_fallback);
    TRY(cm_status_of(session));
    const cm_model_info *info = cm_model_describe(model);
    *runner = (struct runner){session, info->inputs, info->outputs, count_ports(info->inputs),
                              count_ports(info->outputs)};
    return CM_OK;
}
