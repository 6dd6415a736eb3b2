#include "runtime.h"

#include "print.h"

#include <string.h>

static const char *provider, *optimization, *options_path, *log_level;
static struct words plugins;
static bool no_fallback, quantizes;
static int threads;

const struct flag runtime_flags[] = {
    {"provider", "NAME,...", "cpu, vulkan[:N] or a plug-in's (a GPU, else the CPU)",
     .text = &provider},
    {"no-fallback", NULL, "fail rather than use another provider", .on = &no_fallback},
    {"threads", "N", "CPU threads (all cores)", .count = &threads},
    {"optimization", "LEVEL", "none, basic, extended or all (all)", .text = &optimization},
    {"quantize-activations", NULL, "multiply by Q8 weights in integers", .on = &quantizes},
    {"options", "FILE", "session options as JSON, which flags override", .text = &options_path},
    {"plugin", "FILE", "load providers or operators from a shared library", .repeated = &plugins},
    {"log", "LEVEL", "verbose, info, warning, error or off (off)", .text = &log_level},
    {0},
};

static cm_session_options options = {CM_OPTIONS_SIZE(cm_session_options)};

/* Both enums count these from 1. */
static const char *const levels[] = {"none", "basic", "extended", "all", NULL};
static const char *const log_levels[] = {"verbose", "info", "warning", "error", "off", NULL};

static int number_in(const char *const names[], const char *name) {
    for (int i = 0; name && names[i]; i++)
        if (!strcmp(names[i], name)) return i + 1;
    return 0;
}

cm_optimization find_level(const char *name) {
    return (cm_optimization)number_in(levels, name);
}

const char *level_name(cm_optimization level) {
    return levels[(level ? level : CM_OPTIMIZE_ALL) - 1];
}

void allow_level_as_provider(void) {
    if (!find_level(provider)) return;
    optimization = provider;
    provider = NULL;
}

static void print_log(void *unused, cm_log_level level, const char *id, const char *tag,
                      const char *message) {
    (void)unused, (void)tag;
    print_message("%s: %s%s%s", log_levels[level - 1], id, *id ? ": " : "", message);
}

cm_status load_plugins(void) {
    for (int i = 0; i < plugins.count; i++) TRY(cm_registry_load(NULL, plugins.items[i]));
    return CM_OK;
}

cm_status open_providers(const char *chain) {
    if (cm_registry_open(NULL, chain)) return CM_OK;
    if (chain && cm_last_status() == CM_ERROR_ARGUMENT) wrong_usage("%s", cm_last_error());
    return cm_last_status();
}

cm_status start_runtime(void) {
    if (optimization && !find_level(optimization))
        wrong_usage("--optimization takes none, basic, extended or all, not '%s'", optimization);
    if (log_level && !number_in(log_levels, log_level))
        wrong_usage("--log takes verbose, info, warning, error or off, not '%s'", log_level);
    if (options_path) TRY(cm_session_options_load(&options, options_path));
    if (provider) options.provider = provider;
    if (threads) options.threads = threads;
    if (optimization) options.optimization = find_level(optimization);
    if (log_level) options.log_level = (cm_log_level)number_in(log_levels, log_level);
    if (options.log_level) options.log = print_log;
    options.no_fallback |= no_fallback;
    options.quantize_activations |= quantizes;

    TRY(load_plugins());
    cm_set_threads(options.threads);
    /* A preset's provider is the session's to open. */
    return options.provider || !options.preset ? open_providers(options.provider) : CM_OK;
}

cm_session_options runtime_options(void) {
    return options;
}

static int count_ports(const cm_port ports[]) {
    int count = 0;
    while (ports[count].name) count++;
    return count;
}

cm_status describe_runner(const char *path, struct runner *runner) {
    cm_model *model = cm_model_open(path);
    TRY(cm_status_of(model));
    const cm_model_info *info = cm_model_describe(model);
    *runner = (struct runner){NULL,
                              info->inputs,
                              info->outputs,
                              count_ports(info->inputs),
                              count_ports(info->outputs),
                              info->initializers,
                              count_ports(info->initializers),
                              model};
    return CM_OK;
}

cm_status open_runner(const char *path, struct runner *runner) {
    TRY(describe_runner(path, runner));
    return cm_status_of(runner->session = cm_model_session_with(runner->model, &options));
}
