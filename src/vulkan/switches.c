#include "vulkan/switches.h"

#include "base/error.h"
#include "base/library.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

cm_status cm_vk_read_switches(cm_vk_switches *switches) {
    const struct {
        const char *name;
        uint64_t *value, least;
    } table[] = {
        {"CAMEO_VULKAN_STAGING", &switches->staging, 1},
        {"CAMEO_VULKAN_GPU_KERNELS", &switches->gpu_kernels, 1},
        {"CAMEO_VULKAN_BASIC", &switches->basic, 1},
        {"CAMEO_VULKAN_NO_MATRICES", &switches->no_matrices, 1},
        {"CAMEO_VULKAN_SMALLEST", &switches->smallest, 1},
        {"CAMEO_VULKAN_NO_CACHE", &switches->no_cache, 1},
        {"CAMEO_VULKAN_MAX_BINDING", &switches->most_binding, 4096},
        {"CAMEO_VULKAN_MAX_GROUPS", &switches->most_groups, 1},
        {"CAMEO_VULKAN_MAX_ALLOCATION", &switches->most_allocation, 16384},
        {"CAMEO_VULKAN_MAX_MEMORY", &switches->most_memory, 65536},
        {"CAMEO_VULKAN_MAX_WORK", &switches->most_work, 1},
    };
    for (size_t i = 0; i < CM_COUNT(table); i++) {
        const char *given = cm_environment(table[i].name), *text = given ? given : "";
        uint64_t value = *table[i].value = strtoull(text, NULL, 10);
        if (text[strspn(text, "0123456789")])
            return cm_raise(CM_ERROR_ARGUMENT, "%s is '%s', which is not a whole number",
                            table[i].name, text);
        if (value && value < table[i].least)
            return cm_raise(CM_ERROR_ARGUMENT, "%s is %s, but must be at least %llu", table[i].name,
                            text, (unsigned long long)table[i].least);
    }
    return CM_OK;
}
