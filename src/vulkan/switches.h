/* The environment variables that turn a feature off or lower a limit, so that tests reach the paths
 * that other devices take. docs/vulkan.md describes each. */
#ifndef CM_VULKAN_SWITCHES_H
#define CM_VULKAN_SWITCHES_H

#include <cameo/error.h>

/* Zero where the variable is not set. */
typedef struct cm_vk_switches {
    uint64_t staging, gpu_kernels, basic, no_matrices, smallest, no_cache;
    uint64_t most_binding, most_groups, most_allocation, most_memory, most_work;
} cm_vk_switches;

cm_status cm_vk_read_switches(cm_vk_switches *switches);

static inline size_t cm_vk_lowered(size_t limit, uint64_t most) {
    return most && most < limit ? (size_t)most : limit;
}

#endif
