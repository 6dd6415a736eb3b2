/* cameo providers */
#include "print.h"
#include "runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHOWN = 64 };

static bool as_json;

static const struct flag flags[] = {
    {"json", NULL, "print one JSON object", .on = &as_json},
    {0},
};

static const char *speed_name(cm_speed speed) {
    static const char *const names[] = {"slow", "CPU", "fast CPU", "integrated GPU",
                                        "discrete GPU"};
    return (size_t)speed < COUNT(names) ? names[speed] : "?";
}

/* For the caller to free. */
static char *device_name(const cm_provider_info *provider, int index) {
    return strcmp(provider->name, "cpu") != 0 ? format_text("%s:%d", provider->name, index)
                                              : format_text("cpu");
}

/* ---- As text ---- */

static void print_list(const char *label, const char *const names[]) {
    char *line = NULL;
    int count = 0;
    for (; names[count]; count++) join_text(&line, " ", names[count]);
    if (count > MOST_SHOWN)
        print_line("  %s: %d, which --json lists", label, count);
    else if (line)
        print_line("  %s: %s", label, line);
    free(line);
}

static void print_device(const cm_provider_info *provider, int index) {
    const cm_device_properties *device = provider->devices[index];
    char *name = device_name(provider, index), *facts = NULL;
    char *memory = format_text("%" PRIu64 " MiB", device->memory_bytes >> 20);
    if (*device->hardware) join_text(&facts, "; ", device->hardware);
    join_text(&facts, "; ", speed_name(device->speed));
    if (device->memory_bytes) join_text(&facts, "; ", memory);
    if (*device->driver) join_text(&facts, "; ", device->driver);
    print_line("  %s: %s", name, facts);
    if (*device->features) print_line("    features: %s", device->features);
    if (*device->problem) print_line("    unusable: %s", device->problem);
    free(name);
    free(memory);
    free(facts);
}

static void print_provider(const cm_provider_info *provider) {
    print_line("%s", provider->name);
    if (*provider->problem) print_line("  unusable: %s", provider->problem);
    if (*provider->library && strcmp(provider->library, provider->name) != 0)
        print_line("  library: %s", provider->library);
    for (int i = 0; provider->devices[i]; i++) print_device(provider, i);
    print_list("operators", provider->operators);
    print_list("options", provider->options);
    print_list("needs", provider->features);
}

/* ---- As JSON ---- */

static json_t *names_json(const char *const names[]) {
    json_t *list = or_exit(json_array());
    for (; *names; names++) json_add(list, json_name(*names));
    return list;
}

static void put_problem(json_t *object, const char *problem) {
    json_put(object, "usable", json_boolean(!*problem));
    json_put(object, "problem", *problem ? json_name(problem) : json_null());
}

static json_t *device_json(const cm_provider_info *provider, int index) {
    const cm_device_properties *device = provider->devices[index];
    json_t *object = or_exit(json_object());
    char *name = device_name(provider, index);
    json_put(object, "name", json_name(name));
    free(name);
    put_problem(object, device->problem);
    json_put(object, "hardware", json_name(device->hardware));
    json_put(object, "driver", json_name(device->driver));
    json_put(object, "features", json_name(device->features));
    json_put(object, "speed", json_name(speed_name(device->speed)));
    json_put(object, "memory_bytes", json_integer((json_int_t)device->memory_bytes));
    return object;
}

static json_t *provider_json(const cm_provider_info *provider) {
    json_t *object = or_exit(json_object()), *devices = or_exit(json_array());
    json_t *types = provider->dtypes ? or_exit(json_array()) : json_null();
    for (const cm_dtype *dtype = provider->dtypes; dtype && *dtype; dtype++)
        json_add(types, json_name(cm_dtype_name(*dtype)));
    for (int i = 0; provider->devices[i]; i++) json_add(devices, device_json(provider, i));
    json_put(object, "name", json_name(provider->name));
    put_problem(object, provider->problem);
    json_put(object, "library", *provider->library ? json_name(provider->library) : json_null());
    json_put(object, "operators", names_json(provider->operators));
    json_put(object, "types", types);
    json_put(object, "options", names_json(provider->options));
    json_put(object, "needs", names_json(provider->features));
    json_put(object, "own_memory", json_boolean(provider->has_own_memory));
    json_put(object, "devices", devices);
    return object;
}

/* ---- The two reports ---- */

/* A default that cannot be opened is the very thing that this report should explain. */
static cm_status list_providers(void) {
    const cm_provider_info *const *providers = cm_registry_list(NULL);
    if (!providers) return cm_last_status();
    cm_scope scope = cm_scope_begin();
    char *chain = NULL;
    for (cm_device *const *device = cm_registry_open(NULL, NULL); device && *device; device++)
        join_text(&chain, ",", cm_device_name(*device));
    if (cm_scope_end(scope)) print_message("%s", cm_last_error());
    if (as_json) {
        json_t *object = or_exit(json_object()), *list = or_exit(json_array());
        for (; *providers; providers++) json_add(list, provider_json(*providers));
        json_put(object, "default", chain ? json_name(chain) : json_null());
        json_put(object, "providers", list);
        print_json(object);
    } else {
        for (; *providers; providers++) print_provider(*providers);
        print_line("default: %s", chain ? chain : "none");
    }
    free(chain);
    return CM_OK;
}

static cm_status list_nodes(const char *path) {
    cm_session_options options = runtime_options();
    const cm_placement *const *nodes = cm_model_placement_with(cm_model_open(path), &options);
    if (!nodes) return cm_last_status();
    json_t *list = as_json ? or_exit(json_array()) : NULL;
    for (; *nodes; nodes++) {
        const cm_placement *node = *nodes;
        if (!list) {
            print_line("%-12s %-24s %s", node->device ? node->device : "nobody", node->op,
                       node->node);
            continue;
        }
        json_t *entry = or_exit(json_object());
        json_put(entry, "node", json_name(node->node));
        json_put(entry, "op", json_name(node->op));
        json_put(entry, "device", node->device ? json_name(node->device) : json_null());
        json_add(list, entry);
    }
    if (!list) return CM_OK;
    json_t *object = or_exit(json_object());
    json_put(object, "nodes", list);
    print_json(object);
    return CM_OK;
}

static cm_status providers(struct words operands) {
    TRY(operands.count ? start_runtime() : load_plugins());
    return operands.count ? list_nodes(operands.items[0]) : list_providers();
}

const struct command providers_command = {
    .name = "providers",
    .operand = "MODEL",
    .operand_is_optional = true,
    .summary = "list devices, or where a model's nodes would run",
    .description = "Lists providers and their devices in order of preference, and says why any is\n"
                   "unusable. Given a model, it lists the device that takes each node instead.",
    .flags = {flags, runtime_flags},
    .run = providers,
};
