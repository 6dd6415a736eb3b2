#include "vulkan/device.h"

#include <stdlib.h>
#include <string.h>

enum { SETS_PER_POOL = 64, LEAST_SCRATCH = 1 << 20 };

cm_vk_recording *cm_vk_recording_new(cm_vk_device *device) {
    cm_vk_recording *recording = cm_allocate(1, sizeof *recording);
    if (!recording) return NULL;
    recording->device = device;
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = device->command_pool,
                                        .commandBufferCount = 1};
    if (!cm_vk_check(device->vk.AllocateCommandBuffers(device->handle, &info, &recording->handle),
                     "make a command buffer"))
        return recording;
    free(recording);
    return NULL;
}

void cm_vk_recording_clear(cm_vk_recording *recording) {
    cm_vk_device *device = recording->device;
    device->vk.ResetCommandBuffer(recording->handle, 0);
    for (size_t i = 0; i * SETS_PER_POOL < recording->sets; i++)
        device->vk.ResetDescriptorPool(device->handle, recording->pools.items[i], 0);
    for (size_t i = 0; i < recording->views.count; i++)
        device->vk.DestroyBufferView(device->handle, recording->views.items[i], NULL);
    for (size_t i = 0; i < recording->scratch.count; i++)
        cm_vk_buffer_free(device, recording->scratch.items[i]);
    recording->dispatches = recording->barriers = 0;
    recording->commands = recording->sets = recording->views.count = recording->scratch.count = 0;
}

void cm_vk_recording_free(cm_vk_recording *recording) {
    if (!recording) return;
    cm_vk_device *device = recording->device;
    cm_vk_recording_clear(recording);
    device->vk.FreeCommandBuffers(device->handle, device->command_pool, 1, &recording->handle);
    for (size_t i = 0; i < recording->pools.count; i++)
        device->vk.DestroyDescriptorPool(device->handle, recording->pools.items[i], NULL);
    free(recording->pools.items);
    free(recording->views.items);
    free(recording->scratch.items);
    free(recording);
}

/* ---- Barriers ---- */

enum {
    WORK = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    WRITES = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
    READS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT,
};

static void barrier(cm_vk_recording *recording, VkPipelineStageFlags stages, VkAccessFlags access) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WRITES, access};
    recording->device->vk.CmdPipelineBarrier(recording->handle, WORK, stages, 0, 1, &memory, 0,
                                             NULL, 0, NULL);
    recording->access_count = 0;
    recording->barriers++;
}

cm_status cm_vk_recording_begin(cm_vk_recording *recording, bool replays) {
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = replays
                                                  ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                  : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return cm_vk_check(recording->device->vk.BeginCommandBuffer(recording->handle, &info),
                       "start recording");
}

/* Its last barrier also stands between it and whatever is submitted next. */
VkResult cm_vk_recording_end(cm_vk_recording *recording) {
    if (recording->commands)
        barrier(recording, WORK | VK_PIPELINE_STAGE_HOST_BIT,
                READS | WRITES | VK_ACCESS_HOST_READ_BIT);
    return recording->device->vk.EndCommandBuffer(recording->handle);
}

static bool conflicts(const cm_vk_recording *recording, const struct cm_vk_access *access) {
    for (size_t i = 0; i < recording->access_count; i++) {
        const struct cm_vk_access *other = &recording->accesses[i];
        if ((access->writes || other->writes) && access->buffer == other->buffer &&
            access->start < other->end && other->start < access->end)
            return true;
    }
    return false;
}

/* Comes before each command. `writes` has a bit for each range. */
static void prepare(cm_vk_recording *recording, const cm_vk_range ranges[], size_t count,
                    uint32_t writes) {
    struct cm_vk_access accesses[CM_VK_MOST_BINDINGS];
    bool waits = recording->access_count + count > CM_COUNT(recording->accesses);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        cm_vk_buffer *buffer = ranges[i].buffer;
        if (!ranges[i].size) continue;
        size_t start = buffer->offset + ranges[i].offset;
        accesses[used] =
            (struct cm_vk_access){buffer->handle, start, start + ranges[i].size, writes >> i & 1};
        waits = waits || conflicts(recording, &accesses[used]);
        used++;
        buffer->last_use = cm_vk_open_number(&recording->device->queue);
    }
    if (waits) barrier(recording, WORK, READS | WRITES);
    memcpy(recording->accesses + recording->access_count, accesses, used * sizeof *accesses);
    recording->access_count += used;
    recording->commands++;
}

/* ---- Commands ---- */

void cm_vk_record_copy(cm_vk_recording *recording, cm_vk_range to, cm_vk_range from) {
    prepare(recording, (cm_vk_range[]){to, from}, 2, 1);
    VkBufferCopy region = {from.buffer->offset + from.offset, to.buffer->offset + to.offset,
                           to.size};
    recording->device->vk.CmdCopyBuffer(recording->handle, from.buffer->handle, to.buffer->handle,
                                        1, &region);
}

void cm_vk_record_zeros(cm_vk_recording *recording, cm_vk_range range) {
    prepare(recording, &range, 1, 1);
    recording->device->vk.CmdFillBuffer(recording->handle, range.buffer->handle,
                                        range.buffer->offset + range.offset, range.size, 0);
}

static cm_status add_pool(cm_vk_recording *recording) {
    cm_vk_device *device = recording->device;
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * CM_VK_MOST_BINDINGS},
        {VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, SETS_PER_POOL * CM_VK_MOST_BINDINGS},
    };
    VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = SETS_PER_POOL, .poolSizeCount = CM_COUNT(sizes),
                                       .pPoolSizes = sizes};
    VkDescriptorPool pool;
    CM_TRY(cm_vk_check(device->vk.CreateDescriptorPool(device->handle, &info, NULL, &pool),
                       "make a descriptor pool"));
    if (cm_push(&recording->pools, pool)) return CM_OK;
    device->vk.DestroyDescriptorPool(device->handle, pool, NULL);
    return CM_ERROR_MEMORY;
}

static cm_status add_view(cm_vk_recording *recording, const VkDescriptorBufferInfo *bytes,
                          VkBufferView *view) {
    cm_vk_device *device = recording->device;
    VkBufferViewCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                   .buffer = bytes->buffer, .format = VK_FORMAT_R32_SFLOAT,
                                   .offset = bytes->offset, .range = bytes->range};
    CM_TRY(cm_vk_check(device->vk.CreateBufferView(device->handle, &info, NULL, view),
                       "make a buffer view"));
    if (cm_push(&recording->views, *view)) return CM_OK;
    device->vk.DestroyBufferView(device->handle, *view, NULL);
    return CM_ERROR_MEMORY;
}

static cm_status describe(cm_vk_recording *recording, const cm_vk_module *module,
                          const cm_vk_range ranges[], VkDescriptorSet *set) {
    cm_vk_device *device = recording->device;
    size_t pool = recording->sets / SETS_PER_POOL;
    if (pool == recording->pools.count) CM_TRY(add_pool(recording));
    VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                        recording->pools.items[pool], 1, &module->set_layout};
    CM_TRY(cm_vk_check(device->vk.AllocateDescriptorSets(device->handle, &info, set),
                       "make a descriptor set"));
    recording->sets++;
    VkDescriptorBufferInfo buffers[CM_VK_MOST_BINDINGS];
    VkWriteDescriptorSet writes[CM_VK_MOST_BINDINGS];
    VkBufferView views[CM_VK_MOST_BINDINGS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        if (!ranges[i].size) continue;
        const cm_vk_buffer *buffer = ranges[i].buffer;
        buffers[i] = (VkDescriptorBufferInfo){buffer->handle, buffer->offset + ranges[i].offset,
                                              ranges[i].size};
        if (module->bindings.texels >> i & 1) CM_TRY(add_view(recording, &buffers[i], &views[i]));
        writes[count++] =
            (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = *set,
                                   .dstBinding = i,
                                   .descriptorCount = 1,
                                   .descriptorType = cm_vk_descriptor_type(module->bindings, i),
                                   .pBufferInfo = &buffers[i],
                                   .pTexelBufferView = &views[i]};
    }
    device->vk.UpdateDescriptorSets(device->handle, count, writes, 0, NULL);
    return CM_OK;
}

/* A binding that the variant leaves alone still needs a buffer. If the shader could write to it,
 * that is one which the dispatch writes anyway, so that it makes no hazard. */
static void complete_bindings(const cm_vk_device *device, cm_vk_bindings bindings,
                              const cm_vk_range given[], cm_vk_range ranges[]) {
    cm_vk_range blank = {device->blank, 0, device->blank->size}, written = blank;
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++)
        if (bindings.writes >> i & 1 && given[i].size) written = given[i];
    for (uint32_t i = 0; i < CM_VK_MOST_BINDINGS; i++) {
        ranges[i] = given[i].size ? given[i] : bindings.writes >> i & 1 ? written : blank;
        if (!(bindings.used >> i & 1)) ranges[i].size = 0;
    }
}

cm_status cm_vk_record_dispatch(cm_vk_recording *recording, const cm_vk_dispatch *dispatch,
                                const void *parameters, size_t parameter_bytes) {
    cm_vk_device *device = recording->device;
    int64_t rows = cm_ceil_div(dispatch->groups, device->limits.groups[0]);
    if (rows > device->limits.groups[1])
        return cm_raise(CM_ERROR_UNSUPPORTED, "%lld workgroups are more than the device can run",
                        (long long)dispatch->groups);
    const cm_vk_pipeline *pipeline = cm_vk_pipeline_for(device, &dispatch->variant);
    if (!pipeline) return cm_last_status();

    cm_vk_range ranges[CM_VK_MOST_BINDINGS];
    complete_bindings(device, pipeline->module->bindings, dispatch->bindings, ranges);
    VkDescriptorSet set;
    CM_TRY(describe(recording, pipeline->module, ranges, &set));
    prepare(recording, ranges, CM_VK_MOST_BINDINGS, pipeline->module->bindings.writes);

    recording->dispatches++;

    char pushed[CM_VK_PARAMETER_BYTES] = {0};
    memcpy(pushed, parameters, parameter_bytes);
    VkCommandBuffer commands = recording->handle;
    VkPipelineLayout layout = pipeline->module->layout;
    device->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    device->vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set,
                                     0, NULL);
    device->vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed,
                                pushed);
    device->vk.CmdDispatch(commands, (uint32_t)cm_ceil_div(dispatch->groups, rows), (uint32_t)rows,
                           1);
    return CM_OK;
}

cm_status cm_vk_scratch(cm_vk_recording *recording, size_t bytes, cm_vk_range *range) {
    cm_vk_device *device = recording->device;
    size_t count = recording->scratch.count;
    cm_vk_buffer *buffer = count ? recording->scratch.items[count - 1] : NULL;
    size_t room = cm_round_up(bytes, device->limits.binding_alignment);
    if (!buffer || recording->scratch_used + room > buffer->size) {
        size_t size = CM_MAX(room, buffer ? 2 * buffer->size : (size_t)LEAST_SCRATCH);
        CM_TRY(cm_vk_check(cm_vk_buffer_new(device, CM_VK_ON_DEVICE, size, &buffer),
                           "allocate a kernel's scratch memory"));
        if (!cm_push(&recording->scratch, buffer)) {
            cm_vk_buffer_free(device, buffer);
            return CM_ERROR_MEMORY;
        }
        recording->scratch_used = 0;
    }
    *range = (cm_vk_range){buffer, recording->scratch_used, bytes};
    recording->scratch_used += room;
    return CM_OK;
}
