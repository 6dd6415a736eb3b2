/* Loading plug-ins, and finding those of the default registry. */
#include "base/folder.h"
#include "base/library.h"
#include "trace/registry.h"
#include "trace/trace.h"

#include <stdlib.h>

typedef cm_status plugin_start(cm_registry *registry);

static _Thread_local const char *starting = "";

const char *cm_starting_plugin(void) {
    return starting;
}

/* Without a slash, the system would search its own folders for it. */
static plugin_start *find_start(const char *path) {
    const char *file = strchr(path, '/') ? path : cm_format("./%s", path);
    return file ? (plugin_start *)cm_library_function(file, "cameo_plugin_start", CM_ERROR_FILE)
                : NULL;
}

static cm_status start(cm_registry *registry, const char *path, plugin_start *function) {
    const char *outer = starting;
    cm_trace *trace = cm_trace_switch(NULL);
    starting = path;
    cm_status status = function ? function(registry) : CM_OK;
    starting = outer;
    cm_trace_switch(trace);
    if (status && !cm_scope_status()) cm_fail(status, "it failed, and did not say why");
    return cm_scope_status() ? cm_explain("cannot load the plug-in '%s'", path) : CM_OK;
}

cm_status cm_registry_load(cm_registry *registry, const char *path) {
    CM_TRY(cm_status_of(registry = cm_registry_resolve(registry, __func__)));
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "%s: the path is NULL", __func__);
    cm_scope scope = cm_scope_begin();
    start(registry, path, find_start(path));
    return cm_scope_leave(scope);
}

/* ---- Finding ---- */

static bool is_plugin_name(const char *name) {
    const char *extension = strrchr(name, '.');
    return !strncmp(name, "cameo-", strlen("cameo-")) && extension && !strcmp(extension, ".so");
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* `started` knows a library that two paths lead to, by its function. */
static void search(cm_registry *registry, const char *folder, cm_map *started) {
    const char *const *names = folder ? cm_list_folder(folder) : NULL;
    size_t count = 0;
    while (names && names[count]) count++;
    if (count) qsort((void *)names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++) {
        const char *path = is_plugin_name(names[i]) ? cm_format("%s%s", folder, names[i]) : NULL;
        if (!path) continue;
        cm_scope scope = cm_scope_begin();
        plugin_start *function = find_start(path);
        bool is_new = !function || (!cm_map_get(started, (uintptr_t)function) &&
                                    cm_map_put(started, (uintptr_t)function, registry));
        if (is_new && start(registry, path, function))
            cm_registry_note_failure(registry, path, cm_last_error());
        cm_scope_end(scope);
    }
}

/* A folder that is empty or relative would depend on the current one, so it is passed over. */
void cm_find_plugins(cm_registry *registry) {
    cm_scope scope = cm_scope_begin();
    cm_map started = {0};
    for (const char *list = cm_environment("CAMEO_PLUGIN_PATH"); list && *list;) {
        size_t length = strcspn(list, ":");
        if (*list == '/')
            search(registry,
                   cm_format("%.*s%s", (int)length, list, list[length - 1] == '/' ? "" : "/"),
                   &started);
        list += length + (list[length] == ':');
    }
    const char *library = cm_library_path();
    if (library) search(registry, cm_folder_of(library), &started);
    cm_map_free(&started);
    cm_scope_end(scope);
}
