/* Updates that write variables in place are independent, so a run of them shares dispatches. */
#include "ops/update.h"

#include "vulkan/kernels/optimizer.h"

#include <math.h>

/* As in shaders/update.comp. */
enum { SLOTS = 6, GROUP_VECTORS = 2 * CM_VK_GROUP_SIZE };
enum { NESTEROV = 1, RESCALES = 2, IN_PLACE = 4 };
enum { RATE_BINDING = 1, FACTOR_BINDING, STEP_BINDING, WINDOW_BINDING };
enum { WINDOWS = 2, SLOT_BINDING = WINDOW_BINDING + WINDOWS };

struct parameters {
    uint32_t vector_counts[SLOTS], gradient_places[SLOTS], step_places[SLOTS];
    int32_t rate_at, factor_at;
    uint32_t flags;
    float beta1, beta2, rest1, rest2, log_beta1, log_beta2, epsilon, decay, penalty, limit;
};
CM_VK_PARAMETERS(struct parameters);

/* The pieces of parameters that wait for a dispatch. */
struct batch {
    cm_vk_dispatch dispatch;
    int count;
    struct piece {
        cm_vk_view gradient, step;
        int window;
    } pieces[SLOTS];
};

static bool is_in_place(const cm_task *task) {
    bool in_place = task->commits;
    for (int i = 0; i < cm_output_count(task->op); i++)
        in_place &= task->outputs[i].slot == task->inputs[CM_UPDATE_VALUES + i].slot;
    return in_place;
}

static struct parameters parameters_of(const cm_task *task) {
    const cm_update_attributes *with = task->attributes;
    return (struct parameters){
        .flags = (with->nesterov ? NESTEROV : 0u) | (with->rescales ? RESCALES : 0u) |
                 (is_in_place(task) ? IN_PLACE : 0u),
        .beta1 = (float)with->beta1,
        .beta2 = (float)with->beta2,
        .rest1 = (float)(1 - with->beta1),
        .rest2 = (float)(1 - with->beta2),
        .log_beta1 = (float)log(with->beta1),
        .log_beta2 = (float)log(with->beta2),
        .epsilon = (float)with->epsilon,
        .decay = (float)with->decay,
        .penalty = (float)with->penalty,
        .limit = (float)with->limit,
    };
}

static cm_status flush(const cm_vk_job *job, struct batch *batch) {
    if (!batch->count) return CM_OK;
    cm_vk_dispatch *dispatch = &batch->dispatch;
    cm_vk_range *bindings = dispatch->bindings;
    struct parameters parameters = parameters_of(job->task);
    dispatch->variant =
        (cm_vk_variant){CM_VK_UPDATE, {(uint32_t)job->task->op->variant, cm_vk_is_gated(job)}};
    if (cm_vk_is_gated(job)) bindings[0] = cm_vk_status_range(job->status);
    cm_vk_view rate = cm_vk_input(job, CM_UPDATE_RATE), factor = cm_vk_input(job, CM_UPDATE_FACTOR);
    CM_TRY(cm_vk_bind(job, &rate, &bindings[RATE_BINDING], &parameters.rate_at));
    CM_TRY(cm_vk_bind(job, &factor, &bindings[FACTOR_BINDING], &parameters.factor_at));
    for (int i = 0; i < batch->count; i++) {
        const struct piece *piece = &batch->pieces[i];
        size_t size = cm_dtype_size(piece->gradient.layout.dtype);
        int64_t vectors = cm_ceil_div(piece->gradient.layout.sizes[0], 4);
        dispatch->groups += cm_ceil_div(vectors, GROUP_VECTORS);
        parameters.vector_counts[i] = (uint32_t)vectors;
        parameters.gradient_places[i] =
            cm_vk_place_in(&bindings[WINDOW_BINDING + piece->window], &piece->gradient, 4 * size) |
            (uint32_t)piece->window << 30 | (uint32_t)(size == 2) << 31;
        parameters.step_places[i] = cm_vk_place_in(&bindings[STEP_BINDING], &piece->step, 4);
    }
    cm_status status = CM_VK_DISPATCH(job, dispatch, &parameters);
    *batch = (struct batch){0};
    return status;
}

static bool has_room(const cm_vk_job *job, struct batch *batch, struct piece *piece) {
    cm_vk_range *bindings = batch->dispatch.bindings;
    if (batch->count == SLOTS) return false;
    piece->window = cm_vk_fit_window(job, &bindings[WINDOW_BINDING], WINDOWS, &piece->gradient);
    return piece->window >= 0 && !cm_vk_fit_window(job, &bindings[STEP_BINDING], 1, &piece->step);
}

static cm_status bind_slot(const cm_vk_job *job, struct batch *batch, int slot,
                           const cm_vk_view values[], int64_t first, int64_t count) {
    cm_vk_range *bindings = &batch->dispatch.bindings[SLOT_BINDING + CM_MOST_UPDATED * slot];
    for (int i = 0; i < cm_output_count(job->task->op); i++) {
        cm_vk_view part = cm_vk_stretch(&values[i], first, count);
        CM_TRY(cm_vk_bind(job, &part, &bindings[i], &(int32_t){0}));
    }
    return CM_OK;
}

static cm_status add_task(const cm_vk_job *job, struct batch *batch) {
    cm_vk_view gradient, before[CM_MOST_UPDATED], after[CM_MOST_UPDATED];
    CM_TRY(cm_vk_aligned_input(job, CM_UPDATE_GRADIENT, 16, &gradient));
    for (int i = 0; i < cm_output_count(job->task->op); i++) {
        after[i] = cm_vk_output(job, i);
        CM_TRY(cm_vk_aligned_input(job, CM_UPDATE_VALUES + i, job->device->limits.binding_alignment,
                                   &before[i]));
    }
    int64_t total = gradient.layout.sizes[0], most = cm_vk_longest_piece(job);
    for (int64_t first = 0; first < total; first += most) {
        int64_t count = CM_MIN(total - first, most);
        struct piece piece = {cm_vk_stretch(&gradient, first, count),
                              cm_vk_input(job, CM_UPDATE_STEP)};
        if (!has_room(job, batch, &piece)) {
            CM_TRY(flush(job, batch));
            has_room(job, batch, &piece);
        }
        CM_TRY(bind_slot(job, batch, batch->count, before, first, count));
        batch->pieces[batch->count++] = piece;
        if (is_in_place(job->task)) continue;
        CM_TRY(bind_slot(job, batch, 1, after, first, count));
        CM_TRY(flush(job, batch));
    }
    return CM_OK;
}

static bool is_same_scalar(const cm_operand *a, const cm_operand *b) {
    return a->slot == b->slot && a->layout.offset == b->layout.offset;
}

static bool go_together(const cm_task *a, const cm_task *b) {
    return a->op == b->op && is_in_place(a) && is_in_place(b) &&
           cm_attributes_same(a->op, a->attributes, b->attributes) &&
           is_same_scalar(&a->inputs[CM_UPDATE_RATE], &b->inputs[CM_UPDATE_RATE]) &&
           is_same_scalar(&a->inputs[CM_UPDATE_FACTOR], &b->inputs[CM_UPDATE_FACTOR]);
}

/* The first task of a run records them all. */
cm_status cm_vk_record_update(const cm_vk_job *job) {
    if (job->number > 1 && go_together(job->task - 1, job->task)) return CM_OK;
    struct batch batch = {0};
    cm_vk_job each = *job;
    CM_TRY(add_task(&each, &batch));
    while (each.number < each.task_count && go_together(each.task, each.task + 1)) {
        each.task++;
        each.number++;
        CM_TRY(add_task(&each, &batch));
    }
    return flush(job, &batch);
}
