#include "vulkan/device.h"

#include <stdlib.h>

/* These bound how far the host runs ahead, and so the memory that is waiting to be freed. */
enum { BATCH_COMMANDS = 64, MOST_IN_FLIGHT = 4, MOST_DEFERRED_BYTES = 256 << 20 };

struct cm_vk_batch {
    cm_vk_recording *recording;
    VkFence fence;
    int waiters; /* threads that wait for the fence without the lock, and so keep it from reuse */
    struct cm_vk_batch *next;
};

static cm_status check_work(cm_vk_device *device, VkResult result) {
    if (result < 0 && !device->queue.broken) device->queue.broken = result;
    if (!device->queue.broken) return CM_OK;
    return cm_vk_check(device->queue.broken, "run its work");
}

/* ---- Ending ---- */

static void free_discarded(cm_vk_queue *queue) {
    for (cm_vk_recording **link = &queue->discarded, *replay; (replay = *link);) {
        if (cm_vk_is_done(queue, replay->last_use)) {
            *link = replay->next;
            cm_vk_recording_free(replay);
        } else {
            link = &replay->next;
        }
    }
}

void cm_vk_discard(cm_vk_device *device, cm_vk_recording *replay) {
    if (!replay) return;
    replay->next = device->queue.discarded;
    device->queue.discarded = replay;
    free_discarded(&device->queue);
}

/* Retires the batches that have ended, after waiting for those up to number `awaited`. */
static cm_status collect(cm_vk_device *device, uint64_t awaited) {
    cm_vk_queue *queue = &device->queue;
    uint64_t done_before = queue->done;
    VkResult result = queue->broken;
    for (struct cm_vk_batch *batch; !result && (batch = queue->in_flight);) {
        result = cm_vk_is_done(queue, awaited)
                     ? device->vk.GetFenceStatus(device->handle, batch->fence)
                     : device->vk.WaitForFences(device->handle, 1, &batch->fence, true, UINT64_MAX);
        if (result) break;
        queue->done++;
        queue->in_flight = batch->next;
        batch->next = queue->spare;
        queue->spare = batch;
        cm_vk_recording_clear(batch->recording);
    }
    if (queue->done != done_before) {
        cm_vk_failures_collect(device);
        free_discarded(queue);
        cm_vk_memory_collect(device);
    }
    return check_work(device, result);
}

/* ---- Starting ---- */

/* NULL on failure. */
static struct cm_vk_batch *new_batch(cm_vk_device *device) {
    struct cm_vk_batch *batch = cm_allocate(1, sizeof *batch);
    if (!batch) return NULL;
    VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if ((batch->recording = cm_vk_recording_new(device)) &&
        !cm_vk_check(device->vk.CreateFence(device->handle, &info, NULL, &batch->fence),
                     "make a fence"))
        return batch;
    cm_vk_recording_free(batch->recording);
    free(batch);
    return NULL;
}

static cm_status open_batch(cm_vk_device *device) {
    cm_vk_queue *queue = &device->queue;
    if (queue->open) return check_work(device, VK_SUCCESS);
    CM_TRY(collect(device, queue->submitted - CM_MIN(queue->submitted, MOST_IN_FLIGHT - 1)));
    struct cm_vk_batch **link = &queue->spare;
    while (*link && (*link)->waiters) link = &(*link)->next;
    if (!*link && !(*link = new_batch(device))) return cm_last_status();
    struct cm_vk_batch *batch = *link;
    CM_TRY(cm_vk_check(device->vk.ResetFences(device->handle, 1, &batch->fence), "reset a fence"));
    CM_TRY(cm_vk_recording_begin(batch->recording, false));
    *link = batch->next;
    batch->next = NULL;
    queue->open = batch;
    return CM_OK;
}

cm_vk_recording *cm_vk_batch(cm_vk_device *device) {
    const struct cm_vk_batch *open = device->queue.open;
    if (open && open->recording->commands >= BATCH_COMMANDS && cm_vk_submit(device, NULL))
        return NULL;
    return open_batch(device) ? NULL : device->queue.open->recording;
}

cm_status cm_vk_submit(cm_vk_device *device, cm_vk_recording *replay) {
    cm_vk_queue *queue = &device->queue;
    if (!queue->open && !replay) return check_work(device, VK_SUCCESS);
    CM_TRY(open_batch(device));
    struct cm_vk_batch *batch = queue->open;
    VkCommandBuffer buffers[] = {batch->recording->handle, replay ? replay->handle : NULL};
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = replay ? 2 : 1,
                         .pCommandBuffers = buffers};
    CM_TRY(check_work(device, cm_vk_recording_end(batch->recording)));
    CM_TRY(check_work(device, device->vk.QueueSubmit(queue->handle, 1, &info, batch->fence)));
    struct cm_vk_batch **end = &queue->in_flight;
    while (*end) end = &(*end)->next;
    *end = batch;
    queue->open = NULL;
    queue->submitted++;
    device->counts.submissions++;
    device->counts.dispatches += batch->recording->dispatches + (replay ? replay->dispatches : 0);
    device->counts.barriers += batch->recording->barriers + (replay ? replay->barriers : 0);
    if (replay) replay->last_use = queue->submitted;

    /* A software driver compiles a pipeline when it first runs it. An exit meanwhile would destroy
     * the compiler's state under it, before our own exit handler can wait. */
    bool compiles = !device->is_gpu && queue->settled != device->pipelines.newest;
    queue->settled = device->pipelines.newest;
    return compiles ? collect(device, queue->submitted) : CM_OK;
}

/* ---- Waiting ---- */

cm_status cm_vk_finish(cm_vk_device *device) {
    CM_TRY(cm_vk_submit(device, NULL));
    uint64_t number = device->queue.submitted;
    struct cm_vk_batch *last = device->queue.in_flight;
    if (last) {
        while (last->next) last = last->next;
        last->waiters++;
        cm_unlock(&device->lock);
        VkResult result =
            device->vk.WaitForFences(device->handle, 1, &last->fence, true, UINT64_MAX);
        cm_lock(&device->lock);
        last->waiters--;
        CM_TRY(check_work(device, result));
        CM_TRY(collect(device, number));
    }
    return cm_vk_raise_failure(device);
}

static cm_status drain(cm_vk_device *device) {
    CM_TRY(cm_vk_submit(device, NULL));
    return collect(device, device->queue.submitted);
}

cm_status cm_vk_allocate(cm_vk_device *device, cm_vk_place place, size_t bytes,
                         cm_vk_buffer **buffer) {
    if (bytes > device->limits.allocation)
        return cm_raise(CM_ERROR_MEMORY, "the Vulkan device allocates at most %zu bytes, not %zu",
                        device->limits.allocation, bytes);
    if (device->memory.deferred_bytes > MOST_DEFERRED_BYTES) CM_TRY(drain(device));
    if (!cm_vk_buffer_new(device, place, bytes, buffer)) return CM_OK;
    CM_TRY(drain(device));
    cm_vk_memory_trim(device);
    return cm_vk_check(cm_vk_buffer_new(device, place, bytes, buffer), "allocate memory");
}
