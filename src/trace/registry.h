/* The parts of a registry: its list (registry.c), each provider's devices (devices.c), chains of
 * those (chain.c), and plug-ins (plugins.c). */
#ifndef CM_TRACE_REGISTRY_H
#define CM_TRACE_REGISTRY_H

#include "base/threads.h"
#include "trace/provider.h"

#include <cameo/registry.h>

/* A registered provider. Those of the built-in ones are in every registry, and last as long as the
 * process. */
typedef struct cm_entry {
    cm_object object;
    const cm_provider *provider; /* NULL for a plug-in that did not load */
    char *library;
    cm_mutex lock;
    bool is_detected, is_retired;
    /* These never change once it is detected. */
    int64_t process;
    CM_VECTOR(cm_device_properties) found;
    cm_text problem;
    cm_device *devices;
} cm_entry;

/* In the current scope. */
cm_entry *cm_entry_new(const cm_provider *provider, const char *library);
/* NULL past the last. */
cm_entry *cm_builtin_entry(size_t index);

/* Detects its hardware, if that is still to do, and says whether any can be used. */
bool cm_entry_is_usable(cm_entry *entry);
/* That of its first device. */
cm_speed cm_entry_speed(cm_entry *entry);

/* `options` are as in cm_device. The device belongs to the current scope. */
cm_device *cm_entry_open(cm_entry *entry, int index, const char *options, size_t options_size);
/* Lets go of a plug-in's devices, which close when they are no longer used. */
void cm_entry_retire(cm_entry *entry);

/* In the current scope; NULL on failure. The operators of a built-in provider are left NULL. */
cm_provider_info *cm_entry_describe(cm_entry *entry);

/* The registry itself, or the default one for NULL. */
cm_registry *cm_registry_resolve(cm_registry *registry, const char *function);

/* Its entries in the current scope, ending in NULL: as they were added, or in the order of
 * preference, which detects their hardware. NULL on failure. */
cm_entry **cm_registry_entries(cm_registry *registry, bool by_preference);

/* Whether a list that ends in NULL has the name. */
bool cm_is_listed(const char *const names[], const char *name);

/* Raises the error for a name that none of `entries` has. */
cm_status cm_raise_no_provider(cm_entry *const entries[], const char *name);

/* Lists a plug-in that was found but did not load. */
void cm_registry_note_failure(cm_registry *registry, const char *library, const char *problem);

/* Loads the plug-ins that belong in the default registry. It does not fail. */
void cm_find_plugins(cm_registry *registry);
/* The path of the plug-in that this thread is starting, or "". */
const char *cm_starting_plugin(void);

#endif
