#include "vulkan/transfer.h"

enum { STAGING_BYTES = 16 << 20 };

static cm_status copy(cm_vk_device *device, cm_vk_range to, cm_vk_range from) {
    cm_vk_recording *batch = cm_vk_batch(device);
    if (!batch) return cm_last_status();
    cm_vk_record_copy(batch, to, from);
    return CM_OK;
}

/* Moves a piece between the device and `host`, in the direction that `up` says. */
static cm_status stage(cm_vk_device *device, cm_vk_range piece, char *host, bool up) {
    cm_vk_range staging = {.size = piece.size};
    CM_TRY(cm_vk_allocate(device, CM_VK_ON_HOST, piece.size, &staging.buffer));
    if (up) memcpy(staging.buffer->mapped, host, piece.size);
    cm_status status = copy(device, up ? piece : staging, up ? staging : piece);
    if (!up && !status) status = cm_vk_finish(device);
    if (!up && !status) memcpy(host, staging.buffer->mapped, piece.size);
    cm_vk_buffer_free(device, staging.buffer);
    return status;
}

static cm_status stage_all(cm_vk_device *device, cm_vk_range range, char *host, bool up) {
    for (size_t done = 0; done < range.size; done += STAGING_BYTES) {
        cm_vk_range piece = {range.buffer, range.offset + done,
                             CM_MIN(range.size - done, (size_t)STAGING_BYTES)};
        CM_TRY(stage(device, piece, host + done, up));
    }
    return CM_OK;
}

static cm_status upload(cm_vk_device *device, cm_vk_range to, char *from) {
    device->counts.bytes_up += to.size;
    if (!to.buffer->mapped || !cm_vk_is_done(&device->queue, to.buffer->last_use))
        return stage_all(device, to, from, true);
    memcpy(to.buffer->mapped + to.offset, from, to.size);
    return CM_OK;
}

static cm_status download(cm_vk_device *device, char *to, cm_vk_range from) {
    device->counts.bytes_down += from.size;
    if (!from.buffer->mapped) return stage_all(device, from, to, false);
    CM_TRY(cm_vk_finish(device));
    memcpy(to, from.buffer->mapped + from.offset, from.size);
    return CM_OK;
}

cm_status cm_vk_transfer(cm_vk_device *device, cm_storage *to, size_t to_offset,
                         const cm_storage *from, size_t from_offset, size_t bytes) {
    cm_vk_range target = {to->memory, to_offset, bytes},
                source = {from->memory, from_offset, bytes};
    if (!from->device) return upload(device, target, (char *)from->memory + from_offset);
    if (!to->device) return download(device, (char *)to->memory + to_offset, source);
    return copy(device, target, source);
}
