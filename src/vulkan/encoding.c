#include "vulkan/encoding.h"

#include "vulkan/device.h"

#include <math.h>
#include <stdlib.h>

struct encoder {
    cm_vk_recording *recording;
    cm_vk_device *device;
    bool replays;
    VkCommandBuffer part;
    double work;                    /* in this part */
    const cm_vk_pipeline *pipeline; /* the one that is bound */
};

static cm_status end_part(const struct encoder *encoder) {
    return cm_vk_check(encoder->device->vk.EndCommandBuffer(encoder->part), "record commands");
}

static cm_status add_part(cm_vk_recording *recording) {
    cm_vk_device *device = recording->device;
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = device->command_pool,
                                        .commandBufferCount = 1};
    VkCommandBuffer part;
    CM_TRY(cm_vk_check(device->vk.AllocateCommandBuffers(device->handle, &info, &part),
                       "make a command buffer"));
    if (cm_push(&recording->parts, part)) return CM_OK;
    device->vk.FreeCommandBuffers(device->handle, device->command_pool, 1, &part);
    return CM_ERROR_MEMORY;
}

/* Leaves the encoder in a part that has room for `work`, or else in a new one. */
static cm_status make_room(struct encoder *encoder, double work) {
    cm_vk_recording *recording = encoder->recording;
    bool fits = encoder->work == 0 || encoder->work + work <= encoder->device->limits.work;
    encoder->work = (fits ? encoder->work : 0) + work;
    if (encoder->part && fits) return CM_OK;
    if (encoder->part) CM_TRY(end_part(encoder));
    if (recording->part_count == recording->parts.count) CM_TRY(add_part(recording));
    encoder->part = recording->parts.items[recording->part_count++];
    encoder->pipeline = NULL;
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = encoder->replays
                                                  ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                  : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return cm_vk_check(encoder->device->vk.BeginCommandBuffer(encoder->part, &info),
                       "start recording");
}

/* ---- Commands ---- */

enum {
    SHADERS = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    TRANSFERS = VK_PIPELINE_STAGE_TRANSFER_BIT,
    HOST = VK_PIPELINE_STAGE_HOST_BIT,
};

static VkAccessFlags writes_of(VkPipelineStageFlags stages) {
    return (stages & SHADERS ? VK_ACCESS_SHADER_WRITE_BIT : 0U) |
           (stages & TRANSFERS ? VK_ACCESS_TRANSFER_WRITE_BIT : 0U);
}

static VkAccessFlags reads_of(VkPipelineStageFlags stages) {
    return (stages & SHADERS ? VK_ACCESS_SHADER_READ_BIT : 0U) |
           (stages & TRANSFERS ? VK_ACCESS_TRANSFER_READ_BIT : 0U) |
           (stages & HOST ? VK_ACCESS_HOST_READ_BIT : 0U);
}

static void barrier(const struct encoder *encoder, VkPipelineStageFlags before,
                    VkPipelineStageFlags after) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes_of(before),
                              reads_of(after) | writes_of(after)};
    encoder->device->vk.CmdPipelineBarrier(encoder->part, before, after, 0, 1, &memory, 0, NULL, 0,
                                           NULL);
    encoder->recording->barriers++;
}

static void bind(struct encoder *encoder, const cm_vk_command *command) {
    const cm_vk_device *device = encoder->device;
    VkPipelineLayout layout = command->pipeline->module->layout;
    if (encoder->pipeline != command->pipeline)
        device->vk.CmdBindPipeline(encoder->part, VK_PIPELINE_BIND_POINT_COMPUTE,
                                   command->pipeline->handle);
    encoder->pipeline = command->pipeline;
    device->vk.CmdBindDescriptorSets(encoder->part, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                     &command->set, 0, NULL);
    device->vk.CmdPushConstants(encoder->part, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                sizeof command->parameters, command->parameters);
}

/* Workgroups are folded into rows. A dispatch too long for a submission goes in bands of them. */
static cm_status dispatch(struct encoder *encoder, const cm_vk_command *command) {
    const cm_vk_device *device = encoder->device;
    int64_t most_rows = CM_MIN(command->groups, (int64_t)device->limits.groups[1] - 1);
    int64_t bands =
        (int64_t)fmax(1, fmin(ceil(command->work / device->limits.work), (double)most_rows));
    int64_t rows = CM_MAX(cm_ceil_div(command->groups, device->limits.groups[0]), bands);
    uint32_t columns = (uint32_t)cm_ceil_div(command->groups, rows);
    for (int64_t band = 0; band < bands; band++) {
        uint32_t first = (uint32_t)(rows * band / bands),
                 end = (uint32_t)(rows * (band + 1) / bands);
        CM_TRY(make_room(encoder, command->work / (double)bands));
        /* Bands write apart, but validation cannot tell, and it costs nothing beside their work. */
        if (band) barrier(encoder, SHADERS, SHADERS);
        bind(encoder, command);
        if (first)
            device->vk.CmdDispatchBase(encoder->part, 0, first, 0, columns, end - first, 1);
        else
            device->vk.CmdDispatch(encoder->part, columns, end, 1);
        encoder->recording->dispatches++;
    }
    return CM_OK;
}

static cm_status transfer(struct encoder *encoder, const cm_vk_command *command) {
    const cm_vk_device *device = encoder->device;
    const VkBufferCopy *region = &command->region;
    CM_TRY(make_room(encoder, command->work));
    if (command->from)
        device->vk.CmdCopyBuffer(encoder->part, command->from, command->to, 1, region);
    else
        device->vk.CmdFillBuffer(encoder->part, command->to, region->dstOffset, region->size, 0);
    return CM_OK;
}

/* ---- The whole ---- */

static int by_wave(const void *a, const void *b) {
    const cm_vk_command *x = a, *y = b;
    if (x->wave != y->wave) return x->wave < y->wave ? -1 : 1;
    return x->number < y->number ? -1 : 1;
}

static void stamp(const struct encoder *encoder, VkQueryPool timestamps, size_t index) {
    if (timestamps)
        encoder->device->vk.CmdWriteTimestamp(encoder->part, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                              timestamps, (uint32_t)index);
}

cm_status cm_vk_encode(cm_vk_recording *recording, bool replays, VkQueryPool timestamps) {
    cm_vk_command *commands = recording->commands.items;
    size_t count = recording->commands.count, transfers_end = 0;
    if (!count) return CM_OK;
    qsort(commands, count, sizeof *commands, by_wave);
    for (size_t i = 0; i < count; i++)
        if (!commands[i].pipeline) transfers_end = i + 1;

    struct encoder encoder = {recording, recording->device, replays};
    CM_TRY(make_room(&encoder, 0));
    if (timestamps)
        encoder.device->vk.CmdResetQueryPool(encoder.part, timestamps, 0, (uint32_t)count + 1);
    stamp(&encoder, timestamps, 0);
    VkPipelineStageFlags wave = SHADERS;
    for (size_t i = 0; i < count; i++) {
        if (i && commands[i].wave != commands[i - 1].wave) {
            barrier(&encoder, wave, SHADERS | (i < transfers_end ? TRANSFERS : 0));
            wave = SHADERS;
        }
        CM_TRY((commands[i].pipeline ? dispatch : transfer)(&encoder, &commands[i]));
        if (!commands[i].pipeline) wave |= TRANSFERS;
        stamp(&encoder, timestamps, i + 1);
    }
    /* This one also stands between the recording and whatever is submitted next. */
    barrier(&encoder, SHADERS | (transfers_end ? TRANSFERS : 0), SHADERS | TRANSFERS | HOST);
    return end_part(&encoder);
}
