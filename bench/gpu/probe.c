#include "probe.h"

#include "vulkan/device.h"
#include "vulkan/provider.h"

static cm_vk_device *state_of(cm_device *device) {
    return device->provider == &cm_vulkan_provider ? device->state : NULL;
}

json_t *device_counts(cm_device *device) {
    const cm_vk_device *state = state_of(device);
    if (!state) return json_object();
    const cm_vk_counts *counts = &state->counts;
    return json_pack("{sI sI sI sI sI sI}", "dispatches", (json_int_t)counts->dispatches,
                     "barriers", (json_int_t)counts->barriers, "submissions",
                     (json_int_t)counts->submissions, "recordings", (json_int_t)counts->recordings,
                     "up", (json_int_t)counts->bytes_up, "down", (json_int_t)counts->bytes_down);
}

static VKAPI_ATTR void VKAPI_CALL skip(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                       uint32_t z) {
    (void)commands, (void)x, (void)y, (void)z;
}

static VKAPI_ATTR void VKAPI_CALL skip_band(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                            uint32_t z, uint32_t width, uint32_t height,
                                            uint32_t depth) {
    skip(commands, x + width, y + height, z + depth);
}

void stop_computing(cm_device *device) {
    cm_vk_device *state = state_of(device);
    if (!state) return;
    state->vk.CmdDispatch = skip;
    state->vk.CmdDispatchBase = skip_band;
    state->limits.memory = SIZE_MAX / 4;
    state->limits.work = cm_vk_most_work(true);
}

static void append_types(cm_text *text, const cm_operand operands[], int count) {
    for (int i = 0; i < count; i++) {
        const cm_layout *layout = &operands[i].layout;
        cm_append(text, "%s%s[", i ? " " : "",
                  layout->dtype == CM_F32 ? "" : cm_dtype_name(layout->dtype));
        for (int axis = 0; axis < layout->rank; axis++)
            cm_append(text, "%s%lld", axis ? "," : "", (long long)layout->sizes[axis]);
        cm_append(text, "]%s", cm_layout_is_dense(layout) ? "" : "'");
    }
}

static void note_task(void *list, const cm_task *task, const cm_vk_cost *cost) {
    cm_text inputs = {0}, outputs = {0};
    append_types(&inputs, task->inputs, CM_MIN(task->input_count, 4));
    if (task->input_count > 4) cm_append(&inputs, " +%d", task->input_count - 4);
    append_types(&outputs, task->outputs, 1);
    json_array_append_new(list, json_pack("{ss ss ss sf sI sI}", "op", task->op->name, "inputs",
                                          inputs.chars, "output", outputs.chars, "seconds",
                                          cost->seconds, "dispatches", (json_int_t)cost->dispatches,
                                          "barriers", (json_int_t)cost->barriers));
}

void time_kernels(cm_device *device, json_t *list) {
    cm_vk_device *state = state_of(device);
    if (state) state->observer = (cm_vk_observer){list ? note_task : NULL, list};
}
