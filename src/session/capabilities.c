/* What providers can run, by the names of operators. For the built-in ones, that is the importer's
 * table, which lies above the registry. */
#include "onnx/import/operators.h"
#include "trace/registry.h"

#include <cameo/partition.h>

#include <stdlib.h>

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, each once, in the current scope. NULL on failure. */
static const char *const *builtin_operators(bool on_host) {
    size_t own = 0, registered = 0, kept = 0;
    while (cm_operator_at(own)) own++;
    while (cm_registered_at(registered, on_host)) registered++;
    size_t count = own + registered;
    const char **names = cm_temporary(count + 1, sizeof *names);
    if (!names) return NULL;
    for (size_t i = 0; i < count; i++)
        names[i] = (i < own ? cm_operator_at(i) : cm_registered_at(i - own, on_host))->name;
    qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++)
        if (!kept || strcmp(names[kept - 1], names[i]) != 0) names[kept++] = names[i];
    names[kept] = NULL;
    return names;
}

const cm_provider_info *const *cm_registry_list(cm_registry *registry) {
    registry = cm_registry_resolve(registry, __func__);
    cm_entry **entries = cm_status_of(registry) ? NULL : cm_registry_entries(registry, true);
    size_t count = 0;
    while (entries && entries[count]) count++;
    const cm_provider_info **list = entries ? cm_temporary(count + 1, sizeof(void *)) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        cm_provider_info *info = cm_entry_describe(entries[i]);
        if (info && !info->operators) info->operators = builtin_operators(!info->has_own_memory);
        if (!info || !info->operators) return NULL;
        list[i] = info;
    }
    return list;
}

const char *cm_registry_best(cm_registry *registry, const char *const operators[]) {
    for (const cm_provider_info *const *info = cm_registry_list(registry); info && *info; info++) {
        bool has_all = !*(*info)->problem;
        for (size_t i = 0; has_all && operators && operators[i]; i++)
            has_all = cm_is_listed((*info)->operators, operators[i]);
        if (has_all) return (*info)->name;
    }
    return NULL;
}
