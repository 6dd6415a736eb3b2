/* The device's one stream of work. Every thread records into the open batch, which is submitted
 * when it is long enough or someone waits. Batches are numbered from 1 and end in order, so one
 * number says whether anything is still in use. */
#ifndef CM_VULKAN_QUEUE_H
#define CM_VULKAN_QUEUE_H

#include "vulkan/failures.h"

typedef struct cm_vk_queue {
    VkQueue handle;
    struct cm_vk_batch *open, *in_flight, *spare; /* those in flight oldest first */
    uint64_t submitted, done;
    const cm_vk_pipeline *settled; /* the newest at the last submission */
    cm_vk_recording *discarded;    /* replays that are still in use */
    bool is_lost;                  /* nobody knows what has run, so all that follows fails */
} cm_vk_queue;

static inline uint64_t cm_vk_open_number(const cm_vk_queue *queue) {
    return queue->submitted + 1;
}

static inline bool cm_vk_is_done(const cm_vk_queue *queue, uint64_t number) {
    return number <= queue->done;
}

/* Fails once the device is lost. */
cm_status cm_vk_check_queue(const cm_vk_queue *queue);

/* Waits, and frees all batches and the buffers that they kept. The device takes no more work. */
void cm_vk_queue_end(cm_vk_device *device);

/* The open batch's recording, which is good until the next call to anything here. NULL on failure.
 */
cm_vk_recording *cm_vk_batch(cm_vk_device *device);

/* Adds an encoded recording to the open batch. It, and the commands that follow it, must then be
 * submitted or else withdrawn, with no wait between. */
cm_status cm_vk_enqueue(cm_vk_device *device, cm_vk_recording *replay);
void cm_vk_withdraw(cm_vk_device *device);
/* If this fails, those are withdrawn. Other commands stay for another try. */
cm_status cm_vk_submit(cm_vk_device *device);
/* Frees such a recording after its last use. NULL is allowed. */
void cm_vk_discard(cm_vk_device *device, cm_vk_recording *replay);

/* Waits for all work so far, and raises this thread's failure. Others get the lock meanwhile. */
cm_status cm_vk_finish(cm_vk_device *device);

/* Like cm_vk_buffer_new, but it waits for freed buffers if memory is short, or if many pile up. */
cm_status cm_vk_allocate(cm_vk_device *device, cm_vk_place place, size_t bytes,
                         cm_vk_buffer **buffer);
/* The same amid a task's commands, where it can wait only for what has been submitted. */
cm_status cm_vk_allocate_amid_task(cm_vk_device *device, cm_vk_place place, size_t bytes,
                                   cm_vk_buffer **buffer);

#endif
