/* Buffers, cut from a few large blocks, since a driver's own allocations are slow and limited. */
#ifndef CM_VULKAN_MEMORY_H
#define CM_VULKAN_MEMORY_H

#include "vulkan/loader.h"

typedef struct cm_vk_device cm_vk_device;

typedef enum cm_vk_place {
    CM_VK_ON_DEVICE,
    CM_VK_ON_HOST,
    /* The device's own memory where the host can write to it. Not every device has any. */
    CM_VK_IN_WINDOW,
    CM_VK_PLACES,
} cm_vk_place;

/* A multiple of any device's binding alignment. */
enum { CM_VK_ALIGNMENT = 256 };

/* A stretch of a block, with an aligned offset and size. One that is larger than the device can
 * allocate has only a size and pieces instead, each but the last as large as the first. */
typedef struct cm_vk_buffer {
    VkBuffer handle; /* the whole block's */
    size_t offset, size;
    char *mapped;      /* its first byte, or NULL if the host must go through a copy */
    uint64_t last_use; /* the number of the last batch with a command on it */

    struct cm_vk_buffer **pieces; /* ending in NULL */

    struct cm_vk_block *block;
    bool is_free;
    struct cm_vk_buffer *before, *after; /* its neighbours in the block */
    struct cm_vk_buffer *next, **link;   /* in the free or the deferred list */
} cm_vk_buffer;

/* Bytes of a buffer. */
typedef struct cm_vk_range {
    cm_vk_buffer *buffer;
    size_t offset, size;
} cm_vk_range;

/* As much of a range's start as lies in one piece, as a range of that piece. */
static inline cm_vk_range cm_vk_first_piece(cm_vk_range range) {
    cm_vk_buffer **pieces = range.buffer->pieces;
    if (!pieces) return range;
    size_t each = pieces[0]->size, offset = range.offset % each;
    return (cm_vk_range){pieces[range.offset / each], offset, CM_MIN(range.size, each - offset)};
}

typedef struct cm_vk_memory {
    struct cm_vk_pool {
        uint32_t type;
        bool mapped;
        size_t bytes, most_bytes; /* in its blocks */
        cm_vk_buffer *free;
    } pools[CM_VK_PLACES];
    cm_vk_buffer *deferred; /* freed, but still in the device's use */
    size_t deferred_bytes;
    size_t block_size; /* of those that several buffers share */
} cm_vk_memory;

/* Chooses memory types. */
cm_status cm_vk_memory_start(cm_vk_device *device);

/* Raises nothing, so that the caller can make room and try again. */
VkResult cm_vk_buffer_new(cm_vk_device *device, cm_vk_place place, size_t bytes,
                          cm_vk_buffer **buffer);
/* Its memory is reused only after its last use. NULL is allowed. */
void cm_vk_buffer_free(cm_vk_device *device, cm_vk_buffer *buffer);

/* Takes back the freed buffers whose last use has now ended. */
void cm_vk_memory_collect(cm_vk_device *device);
/* Gives every empty block back to the driver. */
void cm_vk_memory_trim(cm_vk_device *device);

#endif
