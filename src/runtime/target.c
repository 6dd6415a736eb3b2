#include "runtime/target.h"

#include "trace/apply.h"

static void destroy_chain(void *object) {
    cm_chain *chain = object;
    for (size_t i = 0; i < chain->count; i++) cm_release(chain->devices[i]);
}

cm_chain *cm_chain_new(cm_device *const devices[]) {
    static const cm_class class = {"chain", destroy_chain};
    if (!devices) return cm_failure();
    size_t count = 0;
    while (devices[count]) count++;
    cm_chain *chain = cm_object_new(&class, sizeof *chain + count * sizeof(cm_device *));
    if (!chain) return cm_failure();
    for (; chain->count < count; chain->count++)
        chain->devices[chain->count] = cm_retain(devices[chain->count]);
    return chain;
}

cm_device *cm_chain_home(const cm_chain *chain) {
    for (size_t i = 0; i < chain->count; i++)
        if (!cm_is_plugin(chain->devices[i])) return chain->devices[i];
    return cm_cpu();
}

cm_device *cm_target_at(const cm_target *target, size_t index) {
    size_t count = target->chain ? target->chain->count : 1;
    if (index < count) return target->chain ? target->chain->devices[index] : target->device;
    return index == count && !target->no_fallback ? cm_cpu() : NULL;
}

bool cm_target_allows(const cm_target *target, const cm_device *device) {
    size_t i = 0;
    while (cm_target_at(target, i) && cm_target_at(target, i) != device) i++;
    return cm_target_at(target, i);
}

cm_device *cm_first_taker(const cm_target *target, const cm_request *request) {
    cm_device *device;
    for (size_t i = 0; (device = cm_target_at(target, i)); i++)
        if (cm_has_kernel(device, request)) break;
    return device;
}

/* A built-in device would rather run a composite in pieces than pass it down the chain. */
bool cm_plugin_takes(const cm_target *target, const cm_request *request) {
    for (size_t i = 0; target->chain && i < target->chain->count; i++) {
        cm_device *device = target->chain->devices[i];
        if (cm_has_kernel(device, request)) return cm_is_plugin(device);
        if (!cm_is_plugin(device) && cm_can_decompose(request)) break;
    }
    return false;
}

cm_text cm_target_text(const cm_target *target) {
    cm_text text = {0};
    for (size_t i = 0; i < (target->chain ? target->chain->count : 1); i++)
        cm_append(&text, "%s%s", i ? ", " : "", cm_target_at(target, i)->name);
    return text;
}
