#include "vulkan/device.h"

static size_t staging_bytes(const cm_vk_device *device) {
    return device->memory.block_size / 4;
}

static cm_status copy(cm_vk_device *device, cm_vk_range to, cm_vk_range from) {
    cm_vk_recording *batch = cm_vk_batch(device);
    return batch ? cm_vk_record_copy(batch, to, from) : cm_last_status();
}

/* As much of a range, after its first `done` bytes, as is staged at once. */
static cm_vk_range next_part(const cm_vk_device *device, cm_vk_range range, size_t done) {
    return (cm_vk_range){range.buffer, range.offset + done,
                         CM_MIN(range.size - done, staging_bytes(device))};
}

/* ---- Up ---- */

static cm_status stage_up(cm_vk_device *device, cm_vk_range to, const char *from) {
    cm_vk_range staging = {.size = to.size};
    if (cm_vk_buffer_new(device, CM_VK_IN_WINDOW, to.size, &staging.buffer)) {
        /* The driver is not asked again for what it has refused. */
        struct cm_vk_pool *window = &device->memory.pools[CM_VK_IN_WINDOW];
        window->most_bytes = window->bytes;
        CM_TRY(cm_vk_allocate(device, CM_VK_ON_HOST, to.size, &staging.buffer));
    }
    memcpy(staging.buffer->mapped, from, to.size);
    cm_status status = copy(device, to, staging);
    cm_vk_buffer_free(device, staging.buffer);
    return status;
}

static cm_status upload(cm_vk_device *device, cm_vk_range to, const char *from) {
    device->counts.bytes_up += to.size;
    if (to.buffer->mapped && cm_vk_is_done(&device->queue, to.buffer->last_use) &&
        !device->queue.is_lost) {
        memcpy(to.buffer->mapped + to.offset, from, to.size);
        return CM_OK;
    }
    for (size_t done = 0; done < to.size; done += staging_bytes(device))
        CM_TRY(stage_up(device, next_part(device, to, done), from + done));
    return CM_OK;
}

/* ---- Down ---- */

/* These two take over the staging buffer: the first if it fails, and the second always. */
static cm_status start_down(cm_vk_device *device, cm_vk_range from, cm_vk_range staging) {
    device->counts.bytes_down += from.size;
    cm_status status = copy(device, staging, from);
    if (status) cm_vk_buffer_free(device, staging.buffer);
    return status;
}

static cm_status end_down(cm_vk_device *device, char *to, cm_vk_range staging) {
    cm_status status = cm_vk_finish(device);
    if (!status) memcpy(to, staging.buffer->mapped, staging.size);
    cm_vk_buffer_free(device, staging.buffer);
    return status;
}

cm_status cm_vk_fetch(cm_vk_device *device, const cm_storage *from, size_t offset, size_t bytes) {
    cm_vk_fetches *fetches = &device->fetches;
    cm_vk_range source = {from->memory, offset, bytes};
    if (source.buffer->mapped || bytes > staging_bytes(device) ||
        fetches->count == CM_VK_MOST_FETCHES)
        return CM_OK;
    struct cm_vk_fetch fetch = {from->id, offset, {.size = bytes}};
    if (cm_vk_buffer_new(device, CM_VK_ON_HOST, bytes, &fetch.copy.buffer)) return CM_OK;
    CM_TRY(start_down(device, source, fetch.copy));
    fetches->items[fetches->count++] = fetch;
    return CM_OK;
}

void cm_vk_forget_fetches(cm_vk_device *device) {
    while (device->fetches.count)
        cm_vk_buffer_free(device, device->fetches.items[--device->fetches.count].copy.buffer);
}

static cm_status download(cm_vk_device *device, char *to, cm_vk_range from, uint64_t storage) {
    cm_vk_fetches *fetches = &device->fetches;
    for (size_t i = 0; i < fetches->count; i++) {
        struct cm_vk_fetch fetch = fetches->items[i];
        if (fetch.storage != storage || fetch.offset != from.offset || fetch.copy.size != from.size)
            continue;
        fetches->items[i] = fetches->items[--fetches->count];
        return end_down(device, to, fetch.copy);
    }
    if (from.buffer->mapped) {
        CM_TRY(cm_vk_finish(device));
        memcpy(to, from.buffer->mapped + from.offset, from.size);
        device->counts.bytes_down += from.size;
        return CM_OK;
    }
    for (size_t done = 0; done < from.size; done += staging_bytes(device)) {
        cm_vk_range part = next_part(device, from, done), staging = {.size = part.size};
        CM_TRY(cm_vk_allocate(device, CM_VK_ON_HOST, part.size, &staging.buffer));
        CM_TRY(start_down(device, part, staging));
        CM_TRY(end_down(device, to + done, staging));
    }
    return CM_OK;
}

cm_status cm_vk_transfer(cm_vk_device *device, cm_storage *to, size_t to_offset,
                         const cm_storage *from, size_t from_offset, size_t bytes) {
    cm_vk_range target = {to->memory, to_offset, bytes},
                source = {from->memory, from_offset, bytes};
    if (!to->device) return download(device, (char *)to->memory + to_offset, source, from->id);
    cm_vk_forget_fetches(device);
    if (!from->device) return upload(device, target, (char *)from->memory + from_offset);
    return copy(device, target, source);
}
