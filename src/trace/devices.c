/* Detecting a provider's hardware, and keeping its devices open. */
#include "base/library.h"
#include "base/system.h"
#include "trace/registry.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_BUILTIN = 4, MOST_DEVICES = 256 };

/* ---- Devices ---- */

static void destroy_device(void *object) {
    cm_device *device = object;
    if (device->is_open && device->provider->close) device->provider->close(device);
    free(device->options);
    cm_release(device->entry);
}

const cm_class cm_device_class = {"device", destroy_device};

static cm_device cpu = {CM_STATIC_OBJECT(&cm_device_class), .name = "cpu"};

static void start_cpu(void) {
    cpu.provider = cm_builtin_providers[0];
    cpu.provider->open(&cpu, 0);
}

cm_device *cm_cpu(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_cpu);
    return &cpu;
}

const char *cm_device_name(const cm_device *device) {
    return cm_check(device, &cm_device_class, __func__) ? "" : device->name;
}

const char *cm_device_description(const cm_device *device) {
    return cm_check(device, &cm_device_class, __func__) ? "" : device->description;
}

cm_status cm_device_finish(cm_device *device) {
    CM_TRY(cm_check(device, &cm_device_class, __func__));
    return device->provider->finish ? cm_provider_status(device, device->provider->finish(device))
                                    : CM_OK;
}

cm_device_memory cm_device_memory_of(cm_device *device) {
    cm_device_memory memory = {0};
    if (cm_check(device, &cm_device_class, __func__)) return memory;
    if (device->provider->memory) {
        cm_provider_status(device, device->provider->memory(device, &memory));
    } else if (!cm_memory_of(device)) {
        cm_host_memory host = cm_host_memory_now();
        memory = (cm_device_memory){host.total, host.resident, host.available};
    }
    return memory;
}

const char *cm_device_option(const cm_device *device, const char *key) {
    const char *found = NULL;
    for (const char *at = device->options; at && *at; at += strlen(at) + 1) {
        bool matches = !strcmp(at, key);
        at += strlen(at) + 1;
        if (matches) found = at;
    }
    return found;
}

void cm_device_set_state(cm_device *device, void *state) {
    device->state = state;
}

void *cm_device_state(const cm_device *device) {
    return device->state;
}

/* ---- Entries ---- */

static void destroy_entry(void *object) {
    cm_entry *entry = object;
    if (entry->is_retired && entry->provider && entry->provider->shutdown)
        entry->provider->shutdown();
    free(entry->library);
    free(entry->found.items);
    pthread_mutex_destroy(&entry->lock);
}

static const cm_class entry_class = {"provider", destroy_entry};

cm_entry *cm_entry_new(const cm_provider *provider, const char *library) {
    cm_entry *entry = cm_object_new(&entry_class, sizeof *entry);
    if (!entry) return cm_failure();
    pthread_mutex_init(&entry->lock, NULL);
    entry->provider = provider;
    entry->library = cm_copy_string(library);
    return entry->library ? entry : cm_failure();
}

static cm_entry builtins[MOST_BUILTIN];

static void start_builtins(void) {
    for (size_t i = 0; i < MOST_BUILTIN && cm_builtin_providers[i]; i++)
        builtins[i] = (cm_entry){CM_STATIC_OBJECT(&entry_class), cm_builtin_providers[i], "",
                                 CM_MUTEX_INIT, .devices = i ? NULL : cm_cpu()};
}

cm_entry *cm_builtin_entry(size_t index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_builtins);
    return index < MOST_BUILTIN && builtins[index].provider ? &builtins[index] : NULL;
}

void cm_entry_retire(cm_entry *entry) {
    if (entry->provider && !entry->provider->operators) return;
    cm_lock(&entry->lock);
    cm_device *devices = entry->devices;
    entry->devices = NULL;
    entry->is_retired = true;
    cm_unlock(&entry->lock);
    while (devices) {
        cm_device *device = devices;
        devices = device->next;
        cm_release(device);
    }
}

/* ---- Detecting ---- */

static cm_status find_devices(cm_entry *entry) {
    const cm_provider *provider = entry->provider;
    for (const char *const *feature = provider->features; feature && *feature; feature++)
        if (!cm_has_feature(*feature))
            return cm_raise(CM_ERROR_DEVICE, "the processor lacks %s", *feature);
    for (int index = 0; index < MOST_DEVICES; index++) {
        cm_device_properties found = {0};
        if (provider->describe ? !provider->describe(index, &found) : index) break;
        found.hardware[sizeof found.hardware - 1] = found.driver[sizeof found.driver - 1] = '\0';
        found.features[sizeof found.features - 1] = found.problem[sizeof found.problem - 1] = '\0';
        if (!cm_push(&entry->found, found)) return CM_ERROR_MEMORY;
    }
    if (entry->found.count && !*entry->found.items->problem) return CM_OK;
    CM_TRY(cm_scope_status());
    return cm_raise(CM_ERROR_DEVICE, "%s",
                    entry->found.count ? entry->found.items->problem : "it finds no device");
}

bool cm_entry_is_usable(cm_entry *entry) {
    cm_postpone_callback();
    cm_lock(&entry->lock);
    if (!entry->is_detected) {
        cm_scope scope = cm_scope_begin();
        entry->found.count = entry->problem.length = 0;
        *entry->problem.chars = '\0';
        cm_status status = find_devices(entry);
        if (status) cm_append(&entry->problem, "%s", cm_last_error());
        cm_scope_end(scope);
        entry->process = cm_process_id();
        entry->is_detected = status != CM_ERROR_MEMORY;
    }
    bool is_usable = !entry->problem.length;
    cm_unlock(&entry->lock);
    cm_resume_callback();
    return is_usable;
}

cm_speed cm_entry_speed(cm_entry *entry) {
    return cm_entry_is_usable(entry) ? entry->found.items->speed : CM_SPEED_SLOW;
}

/* ---- Opening ---- */

static cm_status check_options(const cm_provider *provider, const char *options) {
    for (const char *key = options; *key; key += strlen(key) + 1, key += strlen(key) + 1) {
        cm_text known = {0};
        const char *const *listed = provider->options;
        for (; listed && *listed && strcmp(*listed, key) != 0; listed++)
            cm_append(&known, "%s%s", known.length ? ", " : "", *listed);
        if (!listed || !*listed)
            return cm_raise(CM_ERROR_ARGUMENT, "%s has no option '%s'; it has: %s", provider->name,
                            key, known.length ? known.chars : "none");
    }
    return CM_OK;
}

/* A built-in provider gives its own reasons when it is opened. */
static cm_status check_device(cm_entry *entry, int index) {
    const char *name = entry->provider->name;
    if (entry == builtins && index)
        return cm_raise(CM_ERROR_DEVICE, "there is no cpu:%d, only cpu", index);
    if (!entry->provider->operators) return CM_OK;
    if (!cm_entry_is_usable(entry))
        return cm_raise(CM_ERROR_DEVICE, "%s cannot be used: %s", name, entry->problem.chars);
    if ((size_t)index >= entry->found.count)
        return cm_raise(CM_ERROR_DEVICE, "there is no %s:%d; the last device is %s:%zu", name,
                        index, name, entry->found.count - 1);
    const char *problem = entry->found.items[index].problem;
    return *problem ? cm_raise(CM_ERROR_DEVICE, "%s:%d cannot be used: %s", name, index, problem)
                    : CM_OK;
}

/* The entry is locked. */
static cm_device *find_or_open(cm_entry *entry, int index, const char *options, size_t size) {
    const cm_provider *provider = entry->provider;
    if (entry->is_retired)
        return cm_fail(CM_ERROR_ARGUMENT, "the provider '%s' has been removed", provider->name);
    char name[sizeof cpu.name];
    snprintf(name, sizeof name, "%s:%d", provider->name, index);
    for (cm_device *device = entry->devices; device; device = device->next)
        if (!strcmp(device->name, name) && device->options_size == size &&
            !memcmp(device->options, options, size))
            return cm_share(device);

    cm_device *device = cm_allocate(1, sizeof *device);
    if (!device) return cm_failure();
    cm_object_start(&device->object, &cm_device_class);
    device->provider = provider;
    device->entry = cm_retain(entry);
    memcpy(device->name, name, sizeof name);
    const char *hardware = provider->operators ? entry->found.items[index].hardware : "";
    snprintf(device->description, sizeof device->description, *hardware ? "%s (%s)" : "%s", name,
             hardware);
    device->options = cm_allocate_raw(device->options_size = size);
    if (device->options) memcpy(device->options, options, size);
    if (!device->options ||
        (provider->open && cm_provider_status(device, provider->open(device, index)))) {
        cm_release(device);
        return cm_failure();
    }
    device->is_open = true;
    if (!provider->operators) device->object = (cm_object)CM_STATIC_OBJECT(&cm_device_class);
    device->next = entry->devices;
    return cm_share(entry->devices = device);
}

cm_device *cm_entry_open(cm_entry *entry, int index, const char *options, size_t options_size) {
    CM_REQUIRE(check_options(entry->provider, options) || check_device(entry, index));
    if (entry == builtins) return cm_cpu();
    cm_postpone_callback(); /* it may open a device */
    cm_lock(&entry->lock);
    cm_device *device = find_or_open(entry, index, options, options_size);
    cm_unlock(&entry->lock);
    cm_resume_callback();
    return device;
}

/* ---- Describing ---- */

cm_provider_info *cm_entry_describe(cm_entry *entry) {
    static const char *const none[] = {NULL};
    static const cm_provider absent = {.operators = none};
    cm_speed speed = cm_entry_speed(entry);
    struct {
        cm_provider_info info;
        cm_provider_statistics sums;
        const cm_device_properties *devices[];
    } *all = cm_temporary(1, sizeof *all + (entry->found.count + 1) * sizeof(void *));
    if (!all) return NULL;
    for (size_t i = 0; i < entry->found.count; i++) all->devices[i] = &entry->found.items[i];
    cm_lock(&entry->lock);
    for (cm_device *device = entry->devices; device; device = device->next) {
        all->sums.open_devices++;
        all->sums.compiled_nodes += device->compiled_nodes;
        all->sums.executed_nodes += device->executed_nodes;
        all->sums.copies += device->copies;
        all->sums.copied_bytes += device->copied_bytes;
    }
    cm_unlock(&entry->lock);
    const cm_provider *provider = entry->provider ? entry->provider : &absent;
    all->info = (cm_provider_info){
        .name = entry->provider ? provider->name : entry->library,
        .problem = entry->problem.chars,
        .library = entry->library,
        .operators = provider->operators,
        .dtypes = provider->dtypes,
        .features = provider->features ? provider->features : none,
        .options = provider->options ? provider->options : none,
        .has_own_memory = provider->allocate,
        .speed = speed,
        .devices = all->devices,
        .statistics = &all->sums,
    };
    return &all->info;
}
