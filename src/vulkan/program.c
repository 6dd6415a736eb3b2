#include "vulkan/program.h"

#include "vulkan/encoding.h"

#include <stdlib.h>

/* Recording again costs less than copying a result that is larger than the first. */
enum { MOST_STAND_IN_BYTES = 64 << 20, READS_THAT_MAKE_A_HABIT = 2 };

struct slot {
    bool used;
    uint64_t id; /* of its storage at the last launch */
    /* If the run sets this many bytes and touches no others, it can work on other memory. */
    size_t result_bytes;
    /* A caller who keeps results gives other storage each time. The replay then writes here, and
     * that is copied out. */
    cm_storage stand_in;
};

struct read {
    size_t slot, offset, bytes;
};

struct cm_vk_program {
    cm_vk_run run;
    cm_vk_recording *replay;
    CM_VECTOR(struct slot) slots;

    /* Since the last launch; and after how many launches in a row there have been some. */
    struct read reads[CM_VK_MOST_FETCHES];
    size_t read_count;
    int habit;
};

static bool note_operand(cm_vk_program *program, const cm_operand *operand, bool sets) {
    while (program->slots.count <= (size_t)operand->slot)
        if (!cm_push(&program->slots, (struct slot){0})) return false;
    struct slot *slot = &program->slots.items[operand->slot];
    int64_t first, span = cm_layout_span(&operand->layout, &first);
    if (!span) return true; /* it is never bound, and may have no storage */
    size_t end = (size_t)(first + span) * cm_dtype_size(operand->layout.dtype);
    if (!slot->used && sets && !first && end <= MOST_STAND_IN_BYTES) slot->result_bytes = end;
    if (end > slot->result_bytes) slot->result_bytes = 0;
    slot->used = true;
    return true;
}

static bool note_task(cm_vk_program *program, const cm_task *task) {
    for (int i = 0; i < task->input_count; i++)
        if (!note_operand(program, &task->inputs[i], false)) return false;
    for (int i = 0; i < cm_output_count(task->op); i++)
        if (!note_operand(program, &task->outputs[i], !task->commits)) return false;
    return true;
}

cm_vk_program *cm_vk_program_new(cm_vk_device *device, const cm_task tasks[], size_t count) {
    cm_vk_program *program = cm_allocate(1, sizeof *program);
    if (!program) return NULL;
    program->run = (cm_vk_run){tasks, count};
    bool ready = !cm_vk_run_start(device, &program->run);
    for (size_t i = 0; ready && i < count; i++) ready = note_task(program, &tasks[i]);
    if (ready) return program;
    cm_vk_program_free(device, program);
    return NULL;
}

void cm_vk_program_free(cm_vk_device *device, cm_vk_program *program) {
    if (device->launched == program) device->launched = NULL;
    cm_vk_discard(device, program->replay);
    cm_vk_run_end(device, &program->run);
    for (size_t i = 0; i < program->slots.count; i++)
        cm_vk_buffer_free(device, program->slots.items[i].stand_in.memory);
    free(program->slots.items);
    free(program);
}

/* ---- Keeping the replay good ---- */

/* Drops the replay if a slot that it uses has other storage now. */
static void follow_slots(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]) {
    for (size_t i = 0; i < program->slots.count; i++) {
        struct slot *slot = &program->slots.items[i];
        if (!slot->used || slot->id == slots[i]->id) continue;
        bool moved = slot->id;
        slot->id = slots[i]->id;
        if (slot->stand_in.memory) continue;
        cm_vk_discard(device, program->replay);
        program->replay = NULL;
        cm_vk_buffer *buffer;
        if (moved && slot->result_bytes &&
            !cm_vk_buffer_new(device, CM_VK_ON_DEVICE, slot->result_bytes, &buffer))
            slot->stand_in.memory = buffer;
    }
}

static cm_storage *bound_to(struct slot *slot, cm_storage *given) {
    return slot->stand_in.memory ? &slot->stand_in : given;
}

static cm_status record(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]) {
    cm_storage **bound = cm_allocate(program->slots.count + 1, sizeof(cm_storage *));
    if (!bound) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < program->slots.count; i++)
        bound[i] = bound_to(&program->slots.items[i], slots[i]);
    cm_vk_recording *replay = cm_vk_recording_new(device);
    if (replay && !cm_vk_run_record(&program->run, replay, bound) &&
        !cm_vk_encode(replay, true, VK_NULL_HANDLE))
        program->replay = replay;
    else
        cm_vk_recording_free(replay);
    free(bound);
    device->counts.recordings++;
    return program->replay ? CM_OK : cm_last_status();
}

/* ---- Launching ---- */

static cm_status enqueue(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]) {
    CM_TRY(cm_vk_enqueue(device, program->replay));
    uint64_t number = cm_vk_open_number(&device->queue);
    for (size_t i = 0; i < program->slots.count; i++) {
        struct slot *slot = &program->slots.items[i];
        if (slot->used) ((cm_vk_buffer *)bound_to(slot, slots[i])->memory)->last_use = number;
    }
    if (program->run.status) program->run.status->last_use = number;
    return CM_OK;
}

static cm_status hand_out(cm_vk_device *device, const cm_vk_program *program,
                          cm_storage *const slots[]) {
    for (size_t i = 0; i < program->slots.count; i++) {
        const struct slot *slot = &program->slots.items[i];
        if (!slot->stand_in.memory) continue;
        cm_vk_recording *batch = cm_vk_batch(device);
        if (!batch) return cm_last_status();
        CM_TRY(cm_vk_record_copy(batch, (cm_vk_range){slots[i]->memory, 0, slot->result_bytes},
                                 (cm_vk_range){slot->stand_in.memory, 0, slot->result_bytes}));
    }
    return cm_vk_run_report(device, &program->run);
}

static cm_status fetch_as_is_the_habit(cm_vk_device *device, cm_vk_program *program,
                                       cm_storage *const slots[]) {
    size_t count = program->read_count;
    program->read_count = 0;
    program->habit = count ? CM_MIN(program->habit + 1, READS_THAT_MAKE_A_HABIT) : 0;
    if (program->habit < READS_THAT_MAKE_A_HABIT) return CM_OK;
    for (const struct read *read = program->reads; read < program->reads + count; read++)
        if (read->offset + read->bytes <= slots[read->slot]->bytes)
            CM_TRY(cm_vk_fetch(device, slots[read->slot], read->offset, read->bytes));
    return CM_OK;
}

/* `times` may be NULL. */
cm_status cm_vk_launch_timed(cm_vk_device *device, cm_vk_program *program,
                             cm_storage *const slots[], cm_interval times[]) {
    const cm_vk_run *run = &program->run;
    const cm_vk_observer *observer = &device->observer;
    cm_vk_cost *costs = cm_allocate(run->count + 1, sizeof *costs);
    cm_status status = costs ? cm_vk_run_timed(device, run, slots, costs) : CM_ERROR_MEMORY;
    for (size_t i = 0; !status && i < run->count; i++) {
        if (times) times[i] = (cm_interval){costs[i].start, costs[i].seconds};
        if (observer->report) observer->report(observer->context, &run->tasks[i], &costs[i]);
    }
    free(costs);
    return status;
}

cm_status cm_vk_launch(cm_vk_device *device, cm_vk_program *program, cm_storage *const slots[]) {
    if (device->observer.report) return cm_vk_launch_timed(device, program, slots, NULL);
    cm_vk_forget_fetches(device);
    follow_slots(device, program, slots);
    if (!program->replay) CM_TRY(record(device, program, slots));
    CM_TRY(enqueue(device, program, slots));
    if (hand_out(device, program, slots) || fetch_as_is_the_habit(device, program, slots)) {
        cm_vk_withdraw(device);
        return cm_last_status();
    }
    device->launched = program;
    return cm_vk_submit(device);
}

void cm_vk_note_read(cm_vk_device *device, const cm_storage *from, size_t offset, size_t bytes) {
    cm_vk_program *program = device->launched;
    for (size_t i = 0; program && i < program->slots.count; i++)
        if (program->slots.items[i].id == from->id && program->read_count < CM_VK_MOST_FETCHES)
            program->reads[program->read_count++] = (struct read){i, offset, bytes};
}
