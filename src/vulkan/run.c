#include "vulkan/run.h"

#include "vulkan/encoding.h"
#include "vulkan/kernels/kernels.h"

cm_status cm_vk_run_start(cm_vk_device *device, cm_vk_run *run) {
    bool reports = false;
    for (size_t i = 0; i < run->count; i++) reports |= run->tasks[i].op->can_fail;
    if (!reports) return CM_OK;
    if (!(run->sites = cm_vk_sites_new(run->tasks, run->count))) return CM_ERROR_MEMORY;
    return cm_vk_allocate(device, CM_VK_ON_DEVICE, sizeof(cm_vk_status), &run->status);
}

void cm_vk_run_end(cm_vk_device *device, cm_vk_run *run) {
    cm_vk_buffer_free(device, run->status);
    cm_release(run->sites);
}

cm_status cm_vk_run_record(const cm_vk_run *run, cm_vk_recording *recording,
                           cm_storage *const slots[]) {
    CM_TRY(cm_vk_record_zeros(recording, cm_vk_status_range(run->status)));
    for (size_t i = 0; i < run->count; i++) {
        cm_vk_job job = {recording->device, recording,       &run->tasks[i],      slots,
                         run->status,       (uint32_t)i + 1, (uint32_t)run->count};
        cm_vk_begin_task(recording, job.number);
        CM_TRY(cm_vk_record_task(&job));
    }
    return CM_OK;
}

cm_status cm_vk_run_report(cm_vk_device *device, const cm_vk_run *run) {
    if (!run->status) return CM_OK;
    cm_vk_recording *batch = cm_vk_batch(device);
    return batch ? cm_vk_request_report(batch, run->status, run->sites) : cm_last_status();
}

/* All of its commands or none. A part of a task would leave tickets taken, or half a variable. */
static cm_status add_to_batch(cm_vk_device *device, const cm_vk_run *run,
                              cm_storage *const slots[]) {
    cm_vk_recording *batch = cm_vk_batch(device);
    if (!batch) return cm_last_status();
    size_t earlier = batch->commands.count;
    cm_status status = cm_vk_run_record(run, batch, slots);
    if (!status && run->status) status = cm_vk_request_report(batch, run->status, run->sites);
    if (status) batch->commands.count = earlier;
    return status;
}

cm_status cm_vk_run_task(cm_vk_device *device, const cm_task *task, cm_storage *const slots[]) {
    cm_vk_forget_fetches(device);
    device->launched = NULL;
    cm_vk_run run = {task, 1};
    cm_status status = cm_vk_run_start(device, &run);
    if (!status) status = add_to_batch(device, &run, slots);
    cm_vk_run_end(device, &run);
    return status;
}

static cm_status time_recording(cm_vk_recording *recording, const cm_vk_run *run,
                                VkQueryPool timestamps, cm_vk_cost costs[]) {
    cm_vk_device *device = recording->device;
    CM_TRY(cm_vk_encode(recording, false, timestamps));
    CM_TRY(cm_vk_enqueue(device, recording));
    if (cm_vk_run_report(device, run)) {
        cm_vk_withdraw(device);
        return cm_last_status();
    }
    CM_TRY(cm_vk_finish(device));
    return cm_vk_add_costs(recording, timestamps, costs);
}

cm_status cm_vk_run_timed(cm_vk_device *device, const cm_vk_run *run, cm_storage *const slots[],
                          cm_vk_cost costs[]) {
    cm_vk_forget_fetches(device);
    device->launched = NULL;
    cm_vk_recording *recording = cm_vk_recording_new(device);
    if (!recording) return CM_ERROR_MEMORY;
    VkQueryPool timestamps = VK_NULL_HANDLE;
    cm_status status = cm_vk_run_record(run, recording, slots);
    if (!status) status = cm_vk_timestamps_new(recording, &timestamps);
    if (!status) status = time_recording(recording, run, timestamps, costs);
    device->vk.DestroyQueryPool(device->handle, timestamps, NULL);
    cm_vk_discard(device, recording);
    return status;
}
