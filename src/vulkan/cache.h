/* The driver's compiled pipelines, kept in a file for each device and driver. Nothing here fails:
 * without the file, or with a damaged one, pipelines are only compiled again. */
#ifndef CM_VULKAN_CACHE_H
#define CM_VULKAN_CACHE_H

#include "vulkan/memory.h"

typedef struct cm_vk_cache {
    VkPipelineCache handle;
    bool opened, used; /* the second: since it was last read or saved */
    size_t bytes;      /* that it had then */
    double time;       /* likewise */
} cm_vk_cache;

/* What to make a pipeline with, which may be null. The first call reads the file. */
VkPipelineCache cm_vk_cache_for_adding(cm_vk_device *device);

/* These save what is new. The first does so only now and then, for a process that gets killed. */
void cm_vk_cache_tend(cm_vk_device *device);
void cm_vk_cache_close(cm_vk_device *device);

#endif
