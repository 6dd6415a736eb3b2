/* One pass over the gradients leaves a sum of squares for each workgroup, and one more workgroup
 * makes the step's decisions from those. */
#include "ops/step_controls.h"

#include "vulkan/kernels/optimizer.h"

/* As in shaders/squares.comp. */
enum { SLOTS = 14, GROUP_BYTES = 16 * 8 * CM_VK_GROUP_SIZE, WINDOW_BINDING = 2, WINDOWS = 4 };

struct squares_parameters {
    uint32_t counts[SLOTS], places[SLOTS], groups;
    int32_t scale_at;
    uint32_t is_scaled;
};
CM_VK_PARAMETERS(struct squares_parameters);

/* The pieces of gradients that wait for a dispatch. */
struct batch {
    cm_vk_dispatch dispatch;
    int count, windows[SLOTS];
    cm_vk_view pieces[SLOTS];
};

struct pass {
    struct batch batch;
    cm_vk_view sums;
    int64_t filled;
};

static int64_t groups_for(int64_t count, cm_dtype dtype) {
    return cm_ceil_div(count * (int64_t)cm_dtype_size(dtype), GROUP_BYTES);
}

/* Each dispatch's sums fill whole units of a binding's alignment, so that none waits for another.
 */
static int64_t sums_unit(const cm_vk_job *job) {
    return (int64_t)(job->device->limits.binding_alignment / sizeof(float));
}

static cm_status flush(const cm_vk_job *job, struct pass *pass) {
    struct batch *batch = &pass->batch;
    if (!batch->count) return CM_OK;
    cm_vk_dispatch *dispatch = &batch->dispatch;
    const cm_step_attributes *with = job->task->attributes;
    struct squares_parameters parameters = {.is_scaled = with->growth_interval != 0};
    for (int i = 0; i < batch->count; i++) {
        const cm_layout *layout = &batch->pieces[i].layout;
        const cm_vk_range *window = &dispatch->bindings[WINDOW_BINDING + batch->windows[i]];
        dispatch->groups += groups_for(layout->sizes[0], layout->dtype);
        parameters.counts[i] = (uint32_t)layout->sizes[0];
        parameters.places[i] = cm_vk_place_in(window, &batch->pieces[i], 16) |
                               (uint32_t)batch->windows[i] << 29 |
                               (uint32_t)(layout->dtype == CM_F16) << 31;
    }
    dispatch->variant = (cm_vk_variant){CM_VK_SQUARES, {CM_VK_GROUP_SIZE}};
    dispatch->groups = cm_ceil_div(dispatch->groups, sums_unit(job)) * sums_unit(job);
    parameters.groups = (uint32_t)dispatch->groups;
    cm_vk_view sums = cm_vk_stretch(&pass->sums, pass->filled, dispatch->groups);
    cm_vk_view scale = cm_vk_input(job, CM_STEP_SCALE);
    pass->filled += dispatch->groups;
    CM_TRY(cm_vk_bind(job, &sums, &dispatch->bindings[0], &(int32_t){0}));
    CM_TRY(cm_vk_bind(job, &scale, &dispatch->bindings[1], &parameters.scale_at));
    cm_status status = CM_VK_DISPATCH(job, dispatch, &parameters);
    *batch = (struct batch){0};
    return status;
}

static cm_status add_piece(const cm_vk_job *job, struct pass *pass, cm_vk_view piece) {
    struct batch *batch = &pass->batch;
    cm_vk_range *windows = &batch->dispatch.bindings[WINDOW_BINDING];
    int window = batch->count < SLOTS ? cm_vk_fit_window(job, windows, WINDOWS, &piece) : -1;
    if (window < 0) {
        CM_TRY(flush(job, pass));
        window = cm_vk_fit_window(job, windows, WINDOWS, &piece);
    }
    batch->windows[batch->count] = window;
    batch->pieces[batch->count++] = piece;
    return CM_OK;
}

static cm_status sum_squares(const cm_vk_job *job, cm_vk_view *sums) {
    const cm_task *task = job->task;
    int64_t most = cm_vk_longest_piece(job), room = 0;
    for (int i = CM_STEP_GRADIENTS; i < task->input_count; i++) {
        int64_t count = cm_layout_count(&task->inputs[i].layout);
        room += groups_for(count, CM_F32) + cm_ceil_div(count, most) * (1 + sums_unit(job));
    }
    struct pass pass = {.sums.layout.dtype = CM_F32};
    if (room) CM_TRY(cm_vk_temporary(job, CM_F32, room, &pass.sums));
    for (int i = CM_STEP_GRADIENTS; i < task->input_count; i++) {
        cm_vk_view gradient;
        CM_TRY(cm_vk_aligned_input(job, i, 16, &gradient));
        for (int64_t first = 0, total = gradient.layout.sizes[0]; first < total; first += most)
            CM_TRY(add_piece(job, &pass,
                             cm_vk_stretch(&gradient, first, CM_MIN(total - first, most))));
    }
    CM_TRY(flush(job, &pass));
    *sums = cm_vk_stretch(&pass.sums, 0, pass.filled);
    return CM_OK;
}

struct parameters {
    int32_t offsets[CM_STEP_GRADIENTS + CM_STEP_OUTPUTS];
    uint32_t sum_vectors, count, schedule, warmup_steps, decay_steps, growth_interval;
    float clip_norm, decay_factor;
};
CM_VK_PARAMETERS(struct parameters);

cm_status cm_vk_record_step_controls(const cm_vk_job *job) {
    const cm_step_attributes *with = job->task->attributes;
    cm_vk_view sums;
    CM_TRY(sum_squares(job, &sums));
    struct parameters parameters = {
        .sum_vectors = (uint32_t)(sums.layout.sizes[0] / 4),
        .count = (uint32_t)cm_layout_count(&job->task->inputs[CM_STEP_STEPS].layout),
        .schedule = (uint32_t)with->schedule,
        .warmup_steps = (uint32_t)with->warmup_steps,
        .decay_steps = (uint32_t)with->decay_steps,
        .growth_interval = (uint32_t)with->growth_interval,
        .clip_norm = (float)with->clip_norm,
        .decay_factor = (float)with->decay_factor,
    };
    cm_vk_dispatch dispatch = {{CM_VK_STEP_CONTROLS, {CM_VK_GROUP_SIZE}}, .groups = 1};
    CM_TRY(cm_vk_bind(job, &sums, &dispatch.bindings[0], &(int32_t){0}));
    for (int i = 0; i < (int)CM_COUNT(parameters.offsets); i++) {
        cm_vk_view view =
            i < CM_STEP_GRADIENTS ? cm_vk_input(job, i) : cm_vk_output(job, i - CM_STEP_GRADIENTS);
        CM_TRY(cm_vk_bind(job, &view, &dispatch.bindings[1 + i], &parameters.offsets[i]));
    }
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}
