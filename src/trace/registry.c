/* Finding providers by name, and keeping their devices open. */
#include "base/threads.h"
#include "trace/provider.h"

#include <stdio.h>
#include <stdlib.h>

const cm_class cm_device_class = {"device", NULL};

static cm_mutex lock = CM_MUTEX_INIT;
static cm_device *open_devices;

static cm_status start(cm_device *device, const cm_provider *provider, int index) {
    device->object = (cm_object)CM_STATIC_OBJECT(&cm_device_class);
    device->provider = provider;
    return provider->open(device, index);
}

static cm_device cpu = {.name = "cpu"};

static void start_cpu(void) {
    start(&cpu, cm_builtin_providers[0], 0);
}

cm_device *cm_cpu(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_cpu);
    return &cpu;
}

static cm_device *find_or_open(const cm_provider *provider, int index) {
    char name[sizeof cpu.name];
    snprintf(name, sizeof name, "%s:%d", provider->name, index);
    for (cm_device *device = open_devices; device; device = device->next)
        if (!strcmp(device->name, name)) return device;
    cm_device *device = cm_allocate(1, sizeof *device);
    if (!device) return cm_failure();
    memcpy(device->name, name, sizeof name);
    if (start(device, provider, index)) {
        free(device);
        return cm_failure();
    }
    device->next = open_devices;
    return open_devices = device;
}

static cm_device *open_device(const cm_provider *provider, int index) {
    if (provider == cm_builtin_providers[0])
        return index ? cm_fail(CM_ERROR_DEVICE, "there is no cpu:%d, only cpu", index) : cm_cpu();
    cm_lock(&lock);
    cm_device *device = find_or_open(provider, index);
    cm_unlock(&lock);
    return device;
}

/* A driver that is missing or broken means the CPU. */
static cm_device *best_device(void) {
    cm_device *best = cm_cpu();
    cm_scope scope = cm_scope_begin();
    for (const cm_provider *const *provider = cm_builtin_providers; *provider; provider++) {
        if (best != cm_cpu() || !(*provider)->has_gpu || !(*provider)->has_gpu()) continue;
        cm_device *device = open_device(*provider, 0);
        if (!cm_status_of(device)) best = device;
    }
    cm_scope_end(scope);
    return best;
}

cm_device *cm_device_open(const char *name) {
    if (!name) return best_device();
    size_t length = strcspn(name, ":");
    const char *number = name[length] ? name + length + 1 : "0";
    size_t digits = strspn(number, "0123456789");
    if (!digits || digits > 4 || number[digits])
        return cm_fail(CM_ERROR_ARGUMENT, "'%s' is not a device: a number must follow the colon",
                       name);
    cm_text known = {0};
    for (const cm_provider *const *provider = cm_builtin_providers; *provider; provider++) {
        if (strlen((*provider)->name) == length && !strncmp((*provider)->name, name, length))
            return open_device(*provider, (int)strtol(number, NULL, 10));
        cm_append(&known, "%s%s", known.length ? ", " : "", (*provider)->name);
    }
    return cm_fail(CM_ERROR_ARGUMENT, "there is no provider '%s'; there are: %s", name,
                   known.chars);
}

bool cm_device_exists(const char *name) {
    cm_scope scope = cm_scope_begin();
    cm_device_open(name);
    return !cm_scope_end(scope);
}

const char *cm_device_name(const cm_device *device) {
    return cm_check(device, &cm_device_class, __func__) ? "" : device->name;
}

const char *cm_device_description(const cm_device *device) {
    return cm_check(device, &cm_device_class, __func__) ? "" : device->description;
}

cm_status cm_device_finish(cm_device *device) {
    CM_TRY(cm_check(device, &cm_device_class, __func__));
    return device->provider->finish ? device->provider->finish(device) : CM_OK;
}
