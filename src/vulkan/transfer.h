/* Copies. The host reaches memory that is not mapped, or is still in use, through staging buffers.
 *
 * An upload is staged in the device's own memory where the host has a window onto it. The bytes
 * then cross the bus as the host writes them, while earlier work is still running, and all that is
 * left for the queue is a copy within the device. */
#ifndef CM_VULKAN_TRANSFER_H
#define CM_VULKAN_TRANSFER_H

#include "trace/provider.h"
#include "vulkan/memory.h"

/* As cm_provider's `copy`. */
cm_status cm_vk_transfer(cm_vk_device *device, cm_storage *to, size_t to_offset,
                         const cm_storage *from, size_t from_offset, size_t bytes);

enum { CM_VK_MOST_FETCHES = 8 };

/* Downloads that were started before they were asked for. */
typedef struct cm_vk_fetches {
    struct cm_vk_fetch {
        uint64_t storage;
        size_t offset;
        cm_vk_range copy;
    } items[CM_VK_MOST_FETCHES];
    size_t count;
} cm_vk_fetches;

/* Starts one in the open batch, if that would help. */
cm_status cm_vk_fetch(cm_vk_device *device, const cm_storage *from, size_t offset, size_t bytes);
/* Comes before anything that writes on the device. */
void cm_vk_forget_fetches(cm_vk_device *device);

#endif
