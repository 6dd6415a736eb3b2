#include "base/system.h"
#include "vulkan/device.h"
#include "vulkan/encoding.h"

#include <stdlib.h>

/* These bound how far the host runs ahead, and so the memory that is waiting to be freed. */
enum { BATCH_COMMANDS = 64, MOST_IN_FLIGHT = 4, MOST_DEFERRED_BYTES = 256 << 20 };

struct cm_vk_batch {
    /* Commands go to `before` until there is a replay, which is not the batch's to free. */
    cm_vk_recording *before, *replay, *after;
    VkFence fence;
    int waiters; /* threads that wait for the fence without the lock, and so keep it from reuse */
    struct cm_vk_batch *next;
};

cm_status cm_vk_check_queue(const cm_vk_queue *queue) {
    return cm_vk_check(queue->is_lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS, "run its work");
}

static cm_status check_work(cm_vk_device *device, VkResult result) {
    device->queue.is_lost |= result < 0;
    return cm_vk_check_queue(&device->queue);
}

/* Waking a sleeping thread takes longer than a small model's whole run, so it first spins. A
 * software device needs that core. */
static VkResult wait_for(const cm_vk_device *device, VkFence fence) {
    VkResult result = device->vk.GetFenceStatus(device->handle, fence);
    for (double end = cm_seconds() + 2e-3;
         result == VK_NOT_READY && device->is_gpu && cm_seconds() < end;) {
        cm_pause();
        result = device->vk.GetFenceStatus(device->handle, fence);
    }
    /* A driver may shorten even an endless wait. */
    while (result == VK_NOT_READY || result == VK_TIMEOUT)
        result = device->vk.WaitForFences(device->handle, 1, &fence, true, UINT64_MAX);
    return result;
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
    CM_TRY(cm_vk_check_queue(queue));
    uint64_t done_before = queue->done;
    VkResult result = VK_SUCCESS;
    for (struct cm_vk_batch *batch; (batch = queue->in_flight);) {
        result = cm_vk_is_done(queue, awaited)
                     ? device->vk.GetFenceStatus(device->handle, batch->fence)
                     : wait_for(device, batch->fence);
        if (result) break;
        queue->done++;
        queue->in_flight = batch->next;
        batch->next = queue->spare;
        queue->spare = batch;
        cm_vk_recording_clear(batch->before);
        cm_vk_recording_clear(batch->after);
    }
    if (queue->done != done_before) {
        cm_vk_failures_collect(device);
        free_discarded(queue);
        cm_vk_memory_collect(device);
    }
    return check_work(device, result);
}

static void free_batches(cm_vk_device *device, struct cm_vk_batch *batch) {
    for (struct cm_vk_batch *next; batch; batch = next) {
        next = batch->next;
        device->vk.DestroyFence(device->handle, batch->fence, NULL);
        cm_vk_recording_free(batch->before);
        cm_vk_recording_free(batch->after);
        free(batch);
    }
}

void cm_vk_queue_end(cm_vk_device *device) {
    cm_vk_queue *queue = &device->queue;
    device->vk.DeviceWaitIdle(device->handle);
    queue->done = cm_vk_open_number(queue);
    free_batches(device, queue->open);
    free_batches(device, queue->in_flight);
    free_batches(device, queue->spare);
    queue->open = queue->in_flight = queue->spare = NULL;
    queue->is_lost = true;
    cm_vk_memory_collect(device);
}

/* ---- Starting ---- */

/* NULL on failure. */
static struct cm_vk_batch *new_batch(cm_vk_device *device) {
    struct cm_vk_batch *batch = cm_allocate(1, sizeof *batch);
    if (!batch) return NULL;
    VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if ((batch->before = cm_vk_recording_new(device)) &&
        (batch->after = cm_vk_recording_new(device)) &&
        !cm_vk_check(device->vk.CreateFence(device->handle, &info, NULL, &batch->fence),
                     "make a fence"))
        return batch;
    batch->fence = VK_NULL_HANDLE;
    free_batches(device, batch);
    return NULL;
}

static cm_status open_batch(cm_vk_device *device) {
    cm_vk_queue *queue = &device->queue;
    if (queue->open) return cm_vk_check_queue(queue);
    CM_TRY(collect(device, queue->submitted - CM_MIN(queue->submitted, MOST_IN_FLIGHT - 1)));
    struct cm_vk_batch **link = &queue->spare;
    while (*link && (*link)->waiters) link = &(*link)->next;
    if (!*link && !(*link = new_batch(device))) return cm_last_status();
    struct cm_vk_batch *batch = *link;
    CM_TRY(cm_vk_check(device->vk.ResetFences(device->handle, 1, &batch->fence), "reset a fence"));
    *link = batch->next;
    batch->next = NULL;
    queue->open = batch;
    return CM_OK;
}

static cm_vk_recording *recording_of(const struct cm_vk_batch *batch) {
    return batch->replay ? batch->after : batch->before;
}

cm_vk_recording *cm_vk_batch(cm_vk_device *device) {
    const struct cm_vk_batch *batch = device->queue.open;
    const cm_vk_recording *open = batch && !batch->replay ? batch->before : NULL;
    if (open && (open->commands.count >= BATCH_COMMANDS || open->work >= device->limits.work) &&
        cm_vk_submit(device))
        return NULL;
    return open_batch(device) ? NULL : recording_of(device->queue.open);
}

cm_status cm_vk_enqueue(cm_vk_device *device, cm_vk_recording *replay) {
    CM_TRY(open_batch(device));
    device->queue.open->replay = replay;
    replay->last_use = cm_vk_open_number(&device->queue);
    return CM_OK;
}

void cm_vk_withdraw(cm_vk_device *device) {
    device->queue.open->replay = NULL;
    cm_vk_recording_clear(device->queue.open->after);
    cm_vk_forget_fetches(device);
}

/* A submission that is refused for want of memory has no effect. So the device is lost only if it
 * has taken a part of the batch. */
static cm_status send(cm_vk_device *device, VkSubmitInfo *info, VkFence fence, bool *has_begun) {
    VkResult result = device->vk.QueueSubmit(device->queue.handle, 1, info, fence);
    if (!*has_begun &&
        (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY))
        return cm_vk_check(result, "take its work");
    *has_begun = true;
    info->commandBufferCount = 0;
    device->counts.submissions++;
    return check_work(device, result);
}

/* One submission, unless a recording is in several parts. */
static cm_status send_batch(cm_vk_device *device, const struct cm_vk_batch *batch) {
    const cm_vk_recording *recordings[] = {batch->before, batch->replay, batch->after};
    VkCommandBuffer parts[CM_COUNT(recordings)];
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .pCommandBuffers = parts};
    bool has_begun = false;
    size_t dispatches = 0, barriers = 0;
    for (size_t i = 0; i < CM_COUNT(recordings); i++) {
        if (!recordings[i]) continue;
        for (size_t part = 0; part < recordings[i]->part_count; part++) {
            if (part) CM_TRY(send(device, &info, VK_NULL_HANDLE, &has_begun));
            parts[info.commandBufferCount++] = recordings[i]->parts.items[part];
        }
        dispatches += recordings[i]->dispatches;
        barriers += recordings[i]->barriers;
    }
    CM_TRY(send(device, &info, batch->fence, &has_begun));
    device->counts.dispatches += dispatches;
    device->counts.barriers += barriers;
    return CM_OK;
}

cm_status cm_vk_submit(cm_vk_device *device) {
    cm_vk_queue *queue = &device->queue;
    struct cm_vk_batch *batch = queue->open;
    CM_TRY(cm_vk_check_queue(queue));
    if (!batch) return CM_OK;
    if (cm_vk_encode(batch->before, false, VK_NULL_HANDLE) ||
        cm_vk_encode(batch->after, false, VK_NULL_HANDLE) || send_batch(device, batch)) {
        if (queue->is_lost) return cm_last_status(); /* some of it may still be running */
        cm_vk_drop_parts(batch->before);
        cm_vk_withdraw(device);
        return cm_last_status();
    }
    struct cm_vk_batch **end = &queue->in_flight;
    while (*end) end = &(*end)->next;
    *end = batch;
    batch->replay = NULL;
    queue->open = NULL;
    queue->submitted++;

    /* A software driver compiles a pipeline when it first runs it. An exit meanwhile would destroy
     * the compiler's state under it, before our own exit handler can wait. */
    bool compiles = !device->is_gpu && queue->settled != device->pipelines.newest;
    queue->settled = device->pipelines.newest;
    return compiles ? collect(device, queue->submitted) : CM_OK;
}

/* ---- Waiting ---- */

cm_status cm_vk_finish(cm_vk_device *device) {
    CM_TRY(cm_vk_submit(device));
    uint64_t number = device->queue.submitted;
    struct cm_vk_batch *last = device->queue.in_flight;
    if (last) {
        while (last->next) last = last->next;
        last->waiters++;
        cm_unlock(&device->lock);
        VkResult result = wait_for(device, last->fence);
        cm_lock(&device->lock);
        last->waiters--;
        CM_TRY(check_work(device, result));
        CM_TRY(collect(device, number));
    }
    cm_vk_cache_tend(device);
    return cm_vk_raise_failure(device);
}

/* What a recording used before it failed waits for the next batch, even for an empty one. */
static cm_status drain(cm_vk_device *device) {
    if (device->memory.deferred) CM_TRY(open_batch(device));
    CM_TRY(cm_vk_submit(device));
    return collect(device, device->queue.submitted);
}

cm_status cm_vk_allocate_amid_task(cm_vk_device *device, cm_vk_place place, size_t bytes,
                                   cm_vk_buffer **buffer) {
    if (!cm_vk_buffer_new(device, place, bytes, buffer)) return CM_OK;
    CM_TRY(collect(device, device->queue.submitted));
    cm_vk_memory_trim(device);
    return cm_vk_check(cm_vk_buffer_new(device, place, bytes, buffer), "allocate memory");
}

cm_status cm_vk_allocate(cm_vk_device *device, cm_vk_place place, size_t bytes,
                         cm_vk_buffer **buffer) {
    if (bytes > device->limits.memory)
        return cm_raise(CM_ERROR_MEMORY, "the Vulkan device holds at most %zu bytes, not %zu",
                        device->limits.memory, bytes);
    if (device->memory.deferred_bytes > MOST_DEFERRED_BYTES) CM_TRY(drain(device));
    if (!cm_vk_buffer_new(device, place, bytes, buffer)) return CM_OK;
    CM_TRY(drain(device));
    return cm_vk_allocate_amid_task(device, place, bytes, buffer);
}
