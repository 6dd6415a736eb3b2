/* From the text that names providers, such as "tuned:tile=64,vulkan:1", to their devices. */
#include "base/library.h"
#include "trace/registry.h"

#include <stdlib.h>

/* Copies text up to any of `ends` that no backslash quotes, and ends it with NUL. Returns what
 * follows that. */
static char *read_word(const char **text, const char *ends, char *word) {
    for (; **text && !strchr(ends, **text); ++*text) {
        if (**text == '\\' && (*text)[1]) ++*text;
        *word++ = **text;
    }
    *word = '\0';
    return word + 1;
}

/* A driver that is missing, broken or left behind by a fork only means that it is passed over. So
 * does a device that has been lost, which cannot tell of its memory. */
static cm_device *try_open(cm_entry *entry, cm_text *reasons) {
    if (!entry->provider) return NULL;
    const char *name = entry->provider->name;
    if (!cm_entry_is_usable(entry)) {
        cm_append(reasons, "; %s: %s", name, entry->problem.chars);
        return NULL;
    }
    if (entry->provider->allocate && entry->process != cm_process_id()) {
        cm_append(reasons, "; %s was started before this process was forked", name);
        return NULL;
    }
    cm_scope scope = cm_scope_begin();
    cm_device *device = cm_entry_open(entry, 0, "", 1);
    if (!cm_status_of(device) && entry->provider->memory) cm_device_memory_of(device);
    device = cm_scope_status() ? NULL : cm_retain(device);
    if (cm_scope_end(scope)) cm_append(reasons, "; %s: %s", name, cm_last_error());
    return device ? cm_own(device) : NULL;
}

static cm_device *open_gpu(cm_registry *registry) {
    cm_entry **entries = cm_registry_entries(registry, true);
    if (!entries) return cm_failure();
    cm_text reasons = {0};
    for (; *entries; entries++) {
        cm_entry *entry = *entries;
        if (cm_entry_is_usable(entry) && cm_entry_speed(entry) < CM_SPEED_INTEGRATED_GPU) {
            if (entry->provider->allocate)
                cm_append(&reasons, "; %s has only %s", entry->provider->name,
                          entry->found.items->hardware);
            continue;
        }
        cm_device *device = try_open(entry, &reasons);
        if (device) return device;
    }
    return cm_fail(CM_ERROR_DEVICE, "there is no GPU%s", reasons.chars);
}

/* The first device whose hardware has `part` in its name, in any case. */
static cm_status find_hardware(cm_entry *entry, const char *part, int *index) {
    const char *name = entry->provider->name;
    if (!cm_entry_is_usable(entry))
        return cm_raise(CM_ERROR_DEVICE, "%s cannot be used: %s", name, entry->problem.chars);
    cm_text known = {0};
    for (*index = 0; (size_t)*index < entry->found.count; ++*index) {
        const char *hardware = entry->found.items[*index].hardware;
        for (const char *at = hardware; *at; at++)
            if (!cm_compare_caseless(at, part, strlen(part))) return CM_OK;
        cm_append(&known, "%s%s", known.length ? "; " : "", hardware);
    }
    return cm_raise(CM_ERROR_ARGUMENT, "no device of %s has '%s' in its name; there are: %s", name,
                    part, known.chars);
}

/* Reads one NAME[:INDEX or :HARDWARE][:KEY=VALUE]..., up to a comma. */
static cm_device *open_next(cm_registry *registry, const char **text) {
    const char *whole = *text;
    char *name = cm_temporary(strlen(whole) + 3, 1);
    if (!name) return cm_failure();
    char *options = read_word(text, ":,", name), *hardware = NULL, *end = options;
    int index = 0;
    for (bool is_first = true; **text == ':'; is_first = false) {
        ++*text;
        char *key = end, *value = read_word(text, ":,=", key);
        size_t digits = strspn(key, "0123456789");
        if (*key && **text == '=') {
            ++*text;
            end = read_word(text, ":,", value);
        } else if (is_first && digits && digits <= 4 && !key[digits]) {
            index = (int)strtol(key, NULL, 10);
        } else if (is_first && key[digits]) {
            hardware = key;
            options = end = value;
        } else {
            return cm_fail(CM_ERROR_ARGUMENT,
                           "'%s' is not a device: a number or a name must follow the colon, "
                           "or key=value",
                           whole);
        }
    }
    *end++ = '\0';
    if (!strcmp(name, "gpu") && !index && !hardware && !*options) return open_gpu(registry);
    cm_entry **entries = cm_registry_entries(registry, false);
    for (cm_entry **entry = entries; entry && *entry; entry++) {
        if (!(*entry)->provider || strcmp((*entry)->provider->name, name) != 0) continue;
        if (hardware && find_hardware(*entry, hardware, &index)) return cm_failure();
        return cm_entry_open(*entry, index, options, (size_t)(end - options));
    }
    cm_raise_no_provider(entries, name);
    return cm_failure();
}

static cm_device **open_named(cm_registry *registry, const char *text) {
    cm_device **devices = cm_temporary(strlen(text) + 2, sizeof(cm_device *));
    for (size_t count = 0; devices; text++) {
        if (cm_status_of(devices[count++] = open_next(registry, &text))) return NULL;
        if (!*text) break;
    }
    return devices;
}

static cm_device **open_preferred(cm_registry *registry) {
    cm_entry **entries = cm_registry_entries(registry, true);
    size_t before_cpu = 0, count = 0;
    while (entries && entries[before_cpu] != cm_builtin_entry(0)) before_cpu++;
    cm_device **devices = entries ? cm_temporary(before_cpu + 2, sizeof(cm_device *)) : NULL;
    if (!devices) return NULL;
    for (size_t i = 0; i < before_cpu; i++) {
        devices[count] = try_open(entries[i], &(cm_text){0});
        if (cm_status_of(devices[count])) return NULL;
        count += devices[count] != NULL;
    }
    if (!count) devices[0] = cm_cpu();
    return devices;
}

cm_device *const *cm_registry_open(cm_registry *given, const char *chain) {
    cm_registry *registry = cm_registry_resolve(given, __func__);
    if (cm_status_of(registry)) return NULL;
    if (chain) return open_named(registry, chain);
    const char *variable = "CAMEO_PROVIDER", *wanted = given ? NULL : cm_environment(variable);
    if (!wanted) return open_preferred(registry);
    cm_device **devices = open_named(registry, wanted);
    if (!devices) cm_explain("%s", variable);
    return devices;
}

cm_device *cm_device_open(const char *name) {
    cm_scope scope = cm_scope_begin();
    cm_device *const *devices = cm_registry_open(NULL, name);
    if (devices && name && devices[1])
        cm_fail(CM_ERROR_ARGUMENT, "'%s' names several devices, where one is needed", name);
    /* Eager code needs every op, which no plug-in has. */
    while (devices && !name && *devices && cm_is_plugin(*devices)) devices++;
    return cm_scope_return(scope, devices && *devices ? *devices : cm_cpu());
}

bool cm_device_exists(const char *name) {
    cm_scope scope = cm_scope_begin();
    cm_device_open(name);
    return !cm_scope_end(scope);
}
