/* A command buffer with all that its commands need. They take effect as if one after another, and
 * after those of earlier recordings, but have a barrier between them only where there is a hazard.
 */
#ifndef CM_VULKAN_RECORDING_H
#define CM_VULKAN_RECORDING_H

#include "vulkan/pipelines.h"

/* Bytes of a buffer. */
typedef struct cm_vk_range {
    cm_vk_buffer *buffer;
    size_t offset, size;
} cm_vk_range;

typedef struct cm_vk_dispatch {
    cm_vk_variant variant;
    /* Within the device's limits. One that the variant does not use may be left empty. */
    cm_vk_range bindings[CM_VK_MOST_BINDINGS];
    int64_t groups; /* at least one */
} cm_vk_dispatch;

typedef struct cm_vk_recording {
    cm_vk_device *device;
    VkCommandBuffer handle;
    size_t commands, dispatches, barriers;

    CM_VECTOR(VkDescriptorPool) pools;
    size_t sets;
    CM_VECTOR(VkBufferView) views;

    /* What the commands since the last barrier touch. */
    struct cm_vk_access {
        VkBuffer buffer;
        size_t start, end;
        bool writes;
    } accesses[256];
    size_t access_count;

    CM_VECTOR(cm_vk_buffer *) scratch; /* the last is the largest, and the one in use */
    size_t scratch_used;

    uint64_t last_use;
    struct cm_vk_recording *next; /* while it waits to be freed */
} cm_vk_recording;

/* NULL on failure. */
cm_vk_recording *cm_vk_recording_new(cm_vk_device *device);
/* These two need the device to have done with it. The first leaves it ready to begin again. */
void cm_vk_recording_clear(cm_vk_recording *recording);
void cm_vk_recording_free(cm_vk_recording *recording);

/* One that `replays` may be submitted again, even before it has run. */
cm_status cm_vk_recording_begin(cm_vk_recording *recording, bool replays);
/* What it writes is then visible to the host once it has run. It raises nothing. */
VkResult cm_vk_recording_end(cm_vk_recording *recording);

/* Each notes that the open batch uses its buffers. */
cm_status cm_vk_record_dispatch(cm_vk_recording *recording, const cm_vk_dispatch *dispatch,
                                const void *parameters, size_t parameter_bytes);
void cm_vk_record_copy(cm_vk_recording *recording, cm_vk_range to, cm_vk_range from);
/* Of whole words. */
void cm_vk_record_zeros(cm_vk_recording *recording, cm_vk_range range);

/* Device memory for what one task's dispatches hand each other. It is reused once `scratch_used` is
 * set to zero. */
cm_status cm_vk_scratch(cm_vk_recording *recording, size_t bytes, cm_vk_range *range);

#endif
