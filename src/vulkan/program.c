#include "vulkan/program.h"

#include "vulkan/kernels/kernels.h"

#include <stdlib.h>

/* Tasks, with what they need if any of them can fail. */
struct run {
    const cm_task *tasks;
    size_t count;
    cm_vk_buffer *status;
    cm_vk_sites *sites;
};

struct cm_vk_program {
    struct run run;
    cm_vk_recording *replay;
    /* For each slot, the id of the storage that the replay has in it, or 0 if no task uses it. */
    CM_VECTOR(uint64_t) recorded;
};

static cm_status start_run(cm_vk_device *device, struct run *run) {
    bool reports = false;
    for (size_t i = 0; i < run->count; i++) reports |= run->tasks[i].op->can_fail;
    if (!reports) return CM_OK;
    if (!(run->sites = cm_vk_sites_new(run->tasks, run->count))) return CM_ERROR_MEMORY;
    return cm_vk_allocate(device, CM_VK_ON_DEVICE, sizeof(cm_vk_status), &run->status);
}

static void end_run(cm_vk_device *device, struct run *run) {
    cm_vk_buffer_free(device, run->status);
    cm_release(run->sites);
}

static cm_status record_run(cm_vk_recording *recording, const struct run *run,
                            cm_storage *const slots[], cm_vk_stopwatch *watch) {
    if (run->status) cm_vk_record_zeros(recording, cm_vk_status_range(run->status));
    for (size_t i = 0; i < run->count; i++) {
        CM_TRY(cm_vk_record_task(&(cm_vk_job){recording->device, recording, &run->tasks[i], slots,
                                              run->status, (uint32_t)i + 1}));
        if (watch) cm_vk_stopwatch_lap(watch, recording);
    }
    return CM_OK;
}

static cm_status report_run(cm_vk_device *device, const struct run *run) {
    if (!run->status) return CM_OK;
    cm_vk_recording *batch = cm_vk_batch(device);
    return batch ? cm_vk_request_report(batch, run->status, run->sites) : cm_last_status();
}

cm_status cm_vk_run(cm_vk_device *device, const cm_task *task, cm_storage *const slots[]) {
    struct run run = {task, 1};
    cm_vk_recording *batch = start_run(device, &run) ? NULL : cm_vk_batch(device);
    cm_status status = batch ? record_run(batch, &run, slots, NULL) : cm_last_status();
    if (!status) status = report_run(device, &run);
    end_run(device, &run);
    return status;
}

/* ---- Programs ---- */

static bool note_slots(cm_vk_program *program, const cm_operand operands[], int count) {
    for (int i = 0; i < count; i++) {
        size_t slot = (size_t)operands[i].slot;
        while (program->recorded.count <= slot)
            if (!cm_push(&program->recorded, 0)) return false;
        /* Empty operands are never bound, and may have no storage. */
        if (cm_layout_count(&operands[i].layout)) program->recorded.items[slot] = UINT64_MAX;
    }
    return true;
}

cm_vk_program *cm_vk_program_new(cm_vk_device *device, const cm_task tasks[], size_t count) {
    cm_vk_program *program = cm_allocate(1, sizeof *program);
    if (!program) return NULL;
    program->run = (struct run){tasks, count};
    bool ready = !start_run(device, &program->run);
    for (size_t i = 0; ready && i < count; i++)
        ready = note_slots(program, tasks[i].inputs, tasks[i].input_count) &&
                note_slots(program, tasks[i].outputs, cm_output_count(tasks[i].op));
    if (ready) return program;
    cm_vk_program_free(device, program);
    return NULL;
}

void cm_vk_program_free(cm_vk_device *device, cm_vk_program *program) {
    cm_vk_discard(device, program->replay);
    end_run(device, &program->run);
    free(program->recorded.items);
    free(program);
}

static cm_status record_again(cm_vk_device *device, cm_vk_program *program,
                              cm_storage *const slots[]) {
    cm_vk_discard(device, program->replay);
    device->counts.recordings++;
    cm_vk_recording *replay = program->replay = cm_vk_recording_new(device);
    if (replay && !cm_vk_recording_begin(replay, true) &&
        !record_run(replay, &program->run, slots, NULL) &&
        !cm_vk_check(cm_vk_recording_end(replay), "record commands"))
        return CM_OK;
    cm_vk_recording_free(replay);
    program->replay = NULL;
    return cm_last_status();
}

static cm_status observe(cm_vk_device *device, const struct run *run, cm_storage *const slots[]) {
    cm_vk_recording *batch = cm_vk_batch(device);
    if (!batch) return cm_last_status();
    cm_vk_stopwatch watch;
    cm_status status = cm_vk_stopwatch_start(&watch, batch, run->count);
    if (!status) status = record_run(batch, run, slots, &watch);
    if (!status) status = report_run(device, run);
    cm_status finished = cm_vk_finish(device);
    if (!status) status = finished ? finished : cm_vk_stopwatch_read(&watch, device);
    for (size_t i = 0; !status && i < run->count; i++)
        device->observer.report(device->observer.context, &run->tasks[i], &watch.costs[i]);
    cm_vk_stopwatch_end(&watch, device);
    return status;
}

cm_status cm_vk_launch(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]) {
    if (device->observer.report) return observe(device, &program->run, slots);
    /* The replay joins the open batch, whose number stays as it is from here on. */
    if (!cm_vk_batch(device)) return cm_last_status();
    uint64_t number = cm_vk_open_number(&device->queue);
    bool stale = !program->replay;
    for (size_t slot = 0; slot < program->recorded.count; slot++) {
        uint64_t *id = &program->recorded.items[slot];
        if (!*id) continue;
        stale |= *id != slots[slot]->id;
        *id = slots[slot]->id;
        ((cm_vk_buffer *)slots[slot]->memory)->last_use = number;
    }
    if (program->run.status) program->run.status->last_use = number;
    if (stale) CM_TRY(record_again(device, program, slots));
    CM_TRY(cm_vk_submit(device, program->replay));
    return report_run(device, &program->run);
}
