#include "vulkan/provider.h"

#include "base/library.h"
#include "vulkan/description.h"
#include "vulkan/kernels/kernels.h"
#include "vulkan/program.h"
#include "vulkan/transfer.h"

#include <stdio.h>

static cm_status open_device(cm_device *device, int index) {
    cm_vk_device *state = device->state = cm_vk_device_open(index);
    if (!state) return cm_last_status();
    snprintf(device->description, sizeof device->description, "%s (%s%s)", device->name,
             state->adapter->properties.deviceName, state->is_gpu ? "" : ", in software");
    return CM_OK;
}

static bool takes(cm_device *device, const cm_request *request) {
    (void)device;
    return cm_vk_takes(request);
}

/* Returns what `call` does, with `state` locked. */
#define RETURN_LOCKED(call)                           \
    do {                                              \
        cm_vk_device *state = device->state;          \
        CM_TRY(cm_vk_check_process(state->instance)); \
        cm_vk_lock(state);                            \
        cm_status status = (call);                    \
        cm_vk_unlock(state);                          \
        return status;                                \
    } while (0)

/* In a forked child, what is to be freed is the parent's. */
#define FREE_LOCKED(call)                                        \
    do {                                                         \
        cm_vk_device *state = device->state;                     \
        if (state->instance->process != cm_process_id()) return; \
        cm_lock(&state->lock);                                   \
        call;                                                    \
        cm_unlock(&state->lock);                                 \
    } while (0)

static cm_status allocate_buffer(cm_vk_device *state, size_t bytes, void **memory) {
    cm_vk_buffer *buffer = NULL;
    CM_TRY(cm_vk_allocate(state, CM_VK_ON_DEVICE, bytes, &buffer));
    *memory = buffer;
    return CM_OK;
}

static cm_status allocate(cm_device *device, size_t bytes, void **memory) {
    RETURN_LOCKED(allocate_buffer(state, bytes, memory));
}

static void free_memory(cm_device *device, void *memory) {
    FREE_LOCKED(cm_vk_buffer_free(state, memory));
}

static cm_status transfer(cm_vk_device *state, cm_storage *to, size_t to_offset,
                          const cm_storage *from, size_t from_offset, size_t bytes) {
    if (!to->device) cm_vk_note_read(state, from, from_offset, bytes);
    return cm_vk_transfer(state, to, to_offset, from, from_offset, bytes);
}

static cm_status copy(cm_device *device, cm_storage *to, size_t to_offset, const cm_storage *from,
                      size_t from_offset, size_t bytes) {
    RETURN_LOCKED(transfer(state, to, to_offset, from, from_offset, bytes));
}

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    RETURN_LOCKED(cm_vk_run_task(state, task, slots));
}

static cm_status compile(cm_device *device, const cm_task tasks[], size_t count, void **program) {
    RETURN_LOCKED((*program = cm_vk_program_new(state, tasks, count)) ? CM_OK : cm_last_status());
}

static cm_status launch(cm_device *device, void *program, cm_storage *const slots[]) {
    RETURN_LOCKED(cm_vk_launch(state, program, slots));
}

static void discard(cm_device *device, void *program) {
    FREE_LOCKED(cm_vk_program_free(state, program));
}

static cm_status finish(cm_device *device) {
    RETURN_LOCKED(cm_vk_finish(state));
}

static cm_status time_program(cm_device *device, void *program, cm_storage *const slots[],
                              cm_interval times[]) {
    RETURN_LOCKED(cm_vk_launch_timed(state, program, slots, times));
}

static cm_status measure_memory(cm_device *device, cm_device_memory *memory) {
    RETURN_LOCKED((*memory = cm_vk_memory_now(state), cm_vk_check_queue(&state->queue)));
}

const cm_provider cm_vulkan_provider = {
    .version = CM_PROVIDER_VERSION,
    .name = "vulkan",
    .describe = cm_vk_describe_device,
    .open = open_device,
    .takes = takes,
    .allocate = allocate,
    .free = free_memory,
    .copy = copy,
    .run = run,
    .compile = compile,
    .launch = launch,
    .discard = discard,
    .finish = finish,
    .time = time_program,
    .memory = measure_memory,
};
