/* Registries of providers. Wherever one is taken, NULL means the default registry: the CPU, Vulkan,
 * and each plug-in named cameo-*.so that lies beside the library or in a folder on
 * CAMEO_PLUGIN_PATH. Any thread may call any of these at any time. */
#ifndef CAMEO_REGISTRY_H
#define CAMEO_REGISTRY_H

#include <cameo/provider.h>

typedef struct cm_registry cm_registry;

/* A private one, with only the CPU and Vulkan. */
CM_API cm_registry *cm_registry_new(void);

/* The table, and all that it points to, must last until its `shutdown`. A name that is taken is an
 * error. */
CM_API cm_status cm_registry_add(cm_registry *registry, const cm_provider *provider);

/* Sessions and tensors that use the provider go on doing so. The CPU cannot be removed. */
CM_API cm_status cm_registry_remove(cm_registry *registry, const char *name);

/* Removes every provider but the CPU, as releasing a private registry does. */
CM_API cm_status cm_registry_shutdown(cm_registry *registry);

/* ---- Plug-ins ---- */

/* A plug-in is a shared library that defines this function, to add providers and custom operators:
 *
 *     CM_PLUGIN(registry) { return cm_registry_add(registry, &provider); } */
#define CM_PLUGIN(registry)                                  \
    CM_API cm_status cameo_plugin_start(cm_registry *given); \
    cm_status cameo_plugin_start(cm_registry *registry)

/* Loads one, from any path. It then stays loaded. */
CM_API cm_status cm_registry_load(cm_registry *registry, const char *path);

/* ---- Choosing ---- */

/* The devices of a chain of providers, ending in NULL, which last as long as the current scope.
 * NULL on failure. A chain is names with commas between, as in "tuned:tile=64,vulkan:1,cpu": each
 * as for cm_device_open, and a backslash quotes the next character. A NULL chain is the value of
 * CAMEO_PROVIDER if that is set, or else the usable providers that precede the CPU in the order of
 * preference, or else the CPU. */
CM_API cm_device *const *cm_registry_open(cm_registry *registry, const char *chain);

/* The order of preference: names ending in NULL, which last as long as the current scope. It goes
 * by speed, GPUs first, until it is replaced. Providers that `names` leaves out come last, after
 * the CPU, and NULL restores the default. */
CM_API const char *const *cm_registry_order(cm_registry *registry);
CM_API cm_status cm_registry_set_order(cm_registry *registry, const char *const names[]);

/* ---- Looking inside ---- */

/* Of all its devices, since it was added. The CPU's and Vulkan's are of the whole process. */
typedef struct cm_provider_statistics {
    int64_t open_devices;
    int64_t compiled_nodes;       /* that plans have given it */
    int64_t executed_nodes;       /* that runs of those have given it */
    int64_t copies, copied_bytes; /* that runs have made to and from its own memory */
} cm_provider_statistics;

/* Lists end in NULL or 0. Later releases may add fields at the end. */
typedef struct cm_provider_info {
    const char *name;    /* or the path of a plug-in that was found and did not load */
    const char *problem; /* why it cannot be used, or "" */
    const char *library; /* the plug-in that it came from, or "" */
    /* The CPU and Vulkan list every operator that Cameo has; docs/operators.md gives their limits.
     */
    const char *const *operators;
    const cm_dtype *dtypes; /* NULL if it states no limit */
    const char *const *features, *const *options;
    bool has_own_memory;
    cm_speed speed; /* of its first device */
    const cm_device_properties *const *devices;
    const cm_provider_statistics *statistics;
} cm_provider_info;

/* In the order of preference, ending in NULL. All of it lasts as long as the current scope. NULL on
 * failure. Hardware is detected when it is first needed, once. */
CM_API const cm_provider_info *const *cm_registry_list(cm_registry *registry);

#endif
