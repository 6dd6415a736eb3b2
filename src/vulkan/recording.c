#include "vulkan/device.h"

#include <stdlib.h>
#include <string.h>

/* About as many multiply-adds take as long as moving a byte does. */
enum { WORK_PER_BYTE = 8 };

cm_vk_recording *cm_vk_recording_new(cm_vk_device *device) {
    cm_vk_recording *recording = cm_allocate(1, sizeof *recording);
    if (recording) recording->device = device;
    return recording;
}

void cm_vk_drop_parts(cm_vk_recording *recording) {
    for (size_t i = 0; i < recording->part_count; i++)
        recording->device->vk.ResetCommandBuffer(recording->parts.items[i], 0);
    recording->part_count = recording->dispatches = recording->barriers = 0;
}

void cm_vk_recording_clear(cm_vk_recording *recording) {
    cm_vk_device *device = recording->device;
    cm_vk_drop_parts(recording);
    cm_vk_descriptors_clear(device, &recording->descriptors);
    for (size_t i = 0; i < recording->scratch.count; i++)
        cm_vk_buffer_free(device, recording->scratch.items[i].buffer);
    recording->commands.count = recording->scratch.count = recording->hazards.count = 0;
    recording->hazards.floor = 0;
    recording->work = 0;
}

void cm_vk_recording_free(cm_vk_recording *recording) {
    if (!recording) return;
    cm_vk_device *device = recording->device;
    cm_vk_recording_clear(recording);
    for (size_t i = 0; i < recording->parts.count; i++)
        device->vk.FreeCommandBuffers(device->handle, device->command_pool, 1,
                                      &recording->parts.items[i]);
    cm_vk_descriptors_free(device, &recording->descriptors);
    free(recording->commands.items);
    free(recording->parts.items);
    free(recording->scratch.items);
    free(recording);
}

/* `writes` has a bit for each range. */
static cm_status add(cm_vk_recording *recording, cm_vk_command *command, const cm_vk_range ranges[],
                     size_t count, uint32_t writes) {
    for (size_t i = 0; i < count; i++) {
        if (!ranges[i].size) continue;
        ranges[i].buffer->last_use = cm_vk_open_number(&recording->device->queue);
        command->work += (double)(WORK_PER_BYTE * ranges[i].size);
    }
    command->wave = cm_vk_place_command(&recording->hazards, ranges, count, writes);
    command->number = (uint32_t)recording->commands.count;
    command->task = recording->task;
    recording->work += command->work;
    return cm_push(&recording->commands, *command) ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Copies ---- */

/* With a `from` that has no buffer, it writes zeros. */
cm_status cm_vk_record_copy(cm_vk_recording *recording, cm_vk_range to, cm_vk_range from) {
    while (to.size) {
        cm_vk_range ends[] = {cm_vk_first_piece(to), from.buffer ? cm_vk_first_piece(from) : to};
        size_t size = ends[0].size = ends[1].size = CM_MIN(ends[0].size, ends[1].size);
        cm_vk_command command = {.to = ends[0].buffer->handle,
                                 .from = from.buffer ? ends[1].buffer->handle : VK_NULL_HANDLE,
                                 .region = {ends[1].buffer->offset + ends[1].offset,
                                            ends[0].buffer->offset + ends[0].offset, size}};
        CM_TRY(add(recording, &command, ends, from.buffer ? 2 : 1, 1));
        to = (cm_vk_range){to.buffer, to.offset + size, to.size - size};
        from = (cm_vk_range){from.buffer, from.offset + size, to.size};
    }
    return CM_OK;
}

cm_status cm_vk_record_zeros(cm_vk_recording *recording, cm_vk_range range) {
    return cm_vk_record_copy(recording, range, (cm_vk_range){0});
}

/* ---- Dispatches ---- */

/* A descriptor cannot reach across two pieces of a buffer. So a binding that does is copied to
 * scratch memory, along with all that overlap it, and copied back if any of them is written. */
struct detour {
    cm_vk_range home, away;
    bool written;
};

static bool overlap(cm_vk_range a, cm_vk_range b) {
    return a.size && a.buffer == b.buffer && a.offset < b.offset + b.size &&
           b.offset < a.offset + a.size;
}

static cm_status take_detour(cm_vk_recording *recording, cm_vk_range ranges[], uint32_t writes,
                             struct detour *detour) {
    cm_vk_range *home = &detour->home;
    for (size_t before = 0; before != home->size;) {
        before = home->size;
        for (const cm_vk_range *range = ranges; range < ranges + CM_VK_MOST_BINDINGS; range++) {
            if (!overlap(*range, *home)) continue;
            size_t end = CM_MAX(home->offset + home->size, range->offset + range->size);
            home->offset = CM_MIN(home->offset, range->offset);
            home->size = end - home->offset;
        }
    }
    if (home->size > recording->device->limits.allocation)
        return cm_raise(CM_ERROR_UNSUPPORTED, "operands that overlap span more than an allocation");
    CM_TRY(cm_vk_scratch(recording, home->size, &detour->away));
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        if (!overlap(ranges[i], *home)) continue;
        ranges[i].buffer = detour->away.buffer;
        ranges[i].offset += detour->away.offset - home->offset;
        detour->written |= writes >> i & 1;
    }
    return cm_vk_record_copy(recording, detour->away, *home);
}

/* A binding that the variant leaves alone still needs a buffer. If the shader could write to it,
 * that is one which the dispatch writes anyway, so that it makes no hazard. */
static void complete_bindings(const cm_vk_device *device, cm_vk_bindings bindings,
                              cm_vk_range ranges[]) {
    cm_vk_range blank = {device->blank, 0, device->blank->size}, written = blank;
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        if (!ranges[i].size) continue;
        ranges[i] = cm_vk_first_piece(ranges[i]);
        if (bindings.writes >> i & 1) written = ranges[i];
    }
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++)
        if (bindings.used >> i & 1 && !ranges[i].size)
            ranges[i] = bindings.writes >> i & 1 ? written : blank;
}

cm_status cm_vk_record_dispatch(cm_vk_recording *recording, const cm_vk_dispatch *dispatch,
                                const void *parameters, size_t parameter_bytes) {
    cm_vk_device *device = recording->device;
    if (cm_ceil_div(dispatch->groups, device->limits.groups[0]) > device->limits.groups[1])
        return cm_raise(CM_ERROR_UNSUPPORTED, "%lld workgroups are more than the device can run",
                        (long long)dispatch->groups);
    cm_vk_command command = {.pipeline = cm_vk_pipeline_for(device, &dispatch->variant),
                             .groups = dispatch->groups,
                             .work = dispatch->multiply_adds};
    if (!command.pipeline) return cm_last_status();
    memcpy(command.parameters, parameters, parameter_bytes);

    const cm_vk_module *module = command.pipeline->module;
    cm_vk_range ranges[CM_VK_MOST_BINDINGS];
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++)
        ranges[i] = module->bindings.used >> i & 1 ? dispatch->bindings[i] : (cm_vk_range){0};
    struct detour detours[CM_VK_MOST_BINDINGS], *last = detours;
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        if (!ranges[i].size || cm_vk_first_piece(ranges[i]).size == ranges[i].size) continue;
        *last = (struct detour){ranges[i]};
        CM_TRY(take_detour(recording, ranges, module->bindings.writes, last++));
    }
    complete_bindings(device, module->bindings, ranges);
    CM_TRY(cm_vk_describe(device, &recording->descriptors, module, ranges, &command.set));
    CM_TRY(add(recording, &command, ranges, CM_VK_MOST_BINDINGS, module->bindings.writes));
    for (const struct detour *detour = detours; detour < last; detour++)
        if (detour->written) CM_TRY(cm_vk_record_copy(recording, detour->home, detour->away));
    return CM_OK;
}

/* ---- Scratch ---- */

/* Memory that an earlier task has had is taken only when there is no other, since sharing it makes
 * the two wait for each other. */
static struct cm_vk_scratch *find_scratch(cm_vk_recording *recording, size_t bytes) {
    struct cm_vk_scratch *all = recording->scratch.items;
    for (size_t i = 0; i < recording->scratch.count; i++)
        if (all[i].used + bytes <= all[i].buffer->size && !all[i].buffer->pieces) return &all[i];
    struct cm_vk_scratch *oldest = NULL;
    for (size_t i = 0; i < recording->scratch.count; i++)
        if (bytes <= all[i].buffer->size &&
            all[i].task < (oldest ? oldest->task : recording->tasks))
            oldest = &all[i];
    if (oldest) oldest->used = 0;
    return oldest;
}

cm_status cm_vk_scratch(cm_vk_recording *recording, size_t bytes, cm_vk_range *range) {
    cm_vk_device *device = recording->device;
    size_t room = cm_round_up(bytes, CM_VK_ALIGNMENT);
    struct cm_vk_scratch *scratch = find_scratch(recording, room);
    if (!scratch) {
        cm_vk_buffer *buffer = NULL;
        size_t size = CM_MAX(room, device->memory.block_size / 4);
        if (cm_vk_buffer_new(device, CM_VK_ON_DEVICE, size, &buffer))
            CM_TRY(cm_vk_allocate_amid_task(device, CM_VK_ON_DEVICE, room, &buffer));
        if (!cm_push(&recording->scratch, (struct cm_vk_scratch){buffer})) {
            cm_vk_buffer_free(device, buffer);
            return CM_ERROR_MEMORY;
        }
        scratch = &recording->scratch.items[recording->scratch.count - 1];
    }
    *range = (cm_vk_range){scratch->buffer, scratch->used, bytes};
    scratch->used += room;
    scratch->task = recording->tasks;
    return CM_OK;
}
