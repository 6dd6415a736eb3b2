/* A list of commands, with all that they need. They take effect as if one after another, and after
 * those of earlier recordings. They reach the driver only when the list is complete, as encoding.h
 * says, since a later command may be able to run beside a much earlier one. */
#ifndef CM_VULKAN_RECORDING_H
#define CM_VULKAN_RECORDING_H

#include "vulkan/descriptors.h"
#include "vulkan/hazards.h"

typedef struct cm_vk_dispatch {
    cm_vk_variant variant;
    /* Within the device's limits. One that the variant does not use may be left empty. */
    cm_vk_range bindings[CM_VK_MOST_BINDINGS];
    int64_t groups;       /* at least one */
    double multiply_adds; /* roughly; needed only if they far outnumber the bytes */
} cm_vk_dispatch;

/* A dispatch if it has a pipeline; else a copy if it has a source; else it writes zeros. */
typedef struct cm_vk_command {
    uint32_t wave, number;
    uint32_t task; /* in its run, from 1; or 0 */
    double work;   /* an estimate, in multiply-adds */

    const cm_vk_pipeline *pipeline;
    VkDescriptorSet set;
    int64_t groups;
    char parameters[CM_VK_PARAMETER_BYTES];

    VkBuffer to, from;
    VkBufferCopy region;
} cm_vk_command;

struct cm_vk_scratch {
    cm_vk_buffer *buffer;
    size_t used;
    size_t task; /* the last to use it */
};

typedef struct cm_vk_recording {
    cm_vk_device *device;
    CM_VECTOR(cm_vk_command) commands;
    double work;
    cm_vk_descriptors descriptors;

    CM_VECTOR(struct cm_vk_scratch) scratch;
    size_t tasks; /* how many have begun */
    uint32_t task;

    /* Once it is encoded: command buffers, of which `part_count` are in use, a submission each. */
    CM_VECTOR(VkCommandBuffer) parts;
    size_t part_count, dispatches, barriers;

    uint64_t last_use;
    struct cm_vk_recording *next; /* while it waits to be freed */
    cm_vk_hazards hazards;
} cm_vk_recording;

/* NULL on failure. */
cm_vk_recording *cm_vk_recording_new(cm_vk_device *device);
/* These need the device to have done with it. The first only undoes its encoding, and the second
 * leaves it empty. */
void cm_vk_drop_parts(cm_vk_recording *recording);
void cm_vk_recording_clear(cm_vk_recording *recording);
void cm_vk_recording_free(cm_vk_recording *recording);

/* Each notes that the open batch uses its buffers. */
cm_status cm_vk_record_dispatch(cm_vk_recording *recording, const cm_vk_dispatch *dispatch,
                                const void *parameters, size_t parameter_bytes);
cm_status cm_vk_record_copy(cm_vk_recording *recording, cm_vk_range to, cm_vk_range from);
/* Of whole words. */
cm_status cm_vk_record_zeros(cm_vk_recording *recording, cm_vk_range range);

/* The commands that follow are those of the task of that number in its run. */
static inline void cm_vk_begin_task(cm_vk_recording *recording, uint32_t number) {
    recording->tasks++;
    recording->task = number;
}

/* Device memory for what one task's dispatches hand each other. */
cm_status cm_vk_scratch(cm_vk_recording *recording, size_t bytes, cm_vk_range *range);

#endif
