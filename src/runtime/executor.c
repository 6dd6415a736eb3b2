/* Running a plan. At sizes that a context has seen, this allocates nothing. */
#include "base/budget.h"
#include "ops/random.h"
#include "runtime/account.h"
#include "runtime/run.h"
#include "runtime/schedule.h"
#include "trace/apply.h"
#include "trace/variable.h"

#include <stdlib.h>

enum { KEPT_SCHEDULES = 16, MOST_IDLE_RESULT_BYTES = 4 << 20 };

struct cm_context {
    struct cm_context *next;
    cm_storage *arenas[CM_SIDES], *key;
    cm_schedule *schedules[KEPT_SCHEDULES]; /* the most recently used first */
};

static void free_arena(const cm_plan *plan, cm_storage **arena) {
    if (*arena) cm_account_arena(plan->target.account, (*arena)->bytes, 0);
    cm_replace(arena, NULL);
}

void cm_plan_free_contexts(cm_plan *plan) {
    while (plan->idle) {
        struct cm_context *context = plan->idle;
        plan->idle = context->next;
        for (int i = 0; i < KEPT_SCHEDULES; i++) cm_release(context->schedules[i]);
        for (int side = 0; side < CM_SIDES; side++) free_arena(plan, &context->arenas[side]);
        cm_release(context->key);
        free(context);
    }
}

size_t cm_plan_arena_bytes(cm_plan *plan) {
    size_t bytes = 0;
    cm_lock(&plan->lock);
    for (const struct cm_context *context = plan->idle; context; context = context->next)
        for (int side = 0; side < CM_SIDES; side++)
            bytes += context->arenas[side] ? context->arenas[side]->bytes : 0;
    cm_unlock(&plan->lock);
    return bytes;
}

static bool is_for(const cm_schedule *schedule, const cm_binding bindings[], size_t count) {
    for (size_t i = 0; schedule && i < count; i++)
        if (schedule->bindings.items[i].size != bindings[i].size) return false;
    return schedule;
}

/* While sizes keep changing, each schedule would hold a result that is never used again. */
static void drop_large_result(cm_schedule *schedule) {
    if (!schedule || !schedule->result) return;
    size_t bytes = 0;
    for (int i = 0; i < cm_tuple_size(schedule->result); i++)
        bytes += cm_member_at(schedule->result, i)->storage->bytes;
    if (bytes > MOST_IDLE_RESULT_BYTES) cm_replace(&schedule->result, NULL);
}

static cm_schedule *find_schedule(cm_plan *plan, struct cm_context *context,
                                  const cm_binding bindings[], size_t count) {
    cm_schedule **kept = context->schedules;
    size_t at = 0;
    while (at < KEPT_SCHEDULES && !is_for(kept[at], bindings, count)) at++;
    if (at == KEPT_SCHEDULES) {
        cm_schedule *made = cm_schedule_new(plan, bindings, count);
        if (cm_status_of(made)) return made;
        drop_large_result(kept[0]);
        at--;
        cm_replace(&kept[at], made);
    }
    cm_schedule *found = kept[at];
    memmove(kept + 1, kept, at * sizeof(cm_schedule *));
    return kept[0] = found;
}

/* ---- Filling the slots ---- */

static cm_status reserve(const cm_plan *plan, cm_storage **arena, int side, size_t bytes) {
    if (*arena && (*arena)->bytes >= bytes) return CM_OK;
    free_arena(plan, arena);
    *arena = cm_storage_new(plan->sides[side], bytes);
    if (!*arena) return cm_last_status();
    cm_account_arena(plan->target.account, 0, bytes);
    return CM_OK;
}

static cm_status check_limit(const cm_schedule *schedule, size_t limit) {
    double bytes = 0;
    for (int side = 0; side < CM_SIDES; side++) bytes += (double)schedule->arena_bytes[side];
    for (size_t i = 0; i < schedule->outputs.count; i++) {
        const cm_type *type = &schedule->outputs.items[i];
        bytes += (double)cm_shape_count(&type->shape).size * (double)cm_dtype_size(type->dtype);
    }
    for (size_t i = 0; i < schedule->extensions.count; i++) {
        const cm_extension *extension = &schedule->extensions.items[i];
        cm_layout present = cm_prefix_of(extension, extension->present);
        bytes += (double)(cm_layout_bytes(&extension->whole) - cm_layout_bytes(&present));
    }
    if (bytes <= (double)limit) return CM_OK;
    return cm_raise(CM_ERROR_MEMORY, "the run needs %.0f bytes, and its memory_limit_bytes is %zu",
                    bytes, limit);
}

static cm_status fill(cm_storage **slot, cm_tensor *x) {
    CM_TRY(cm_status_of(x));
    *slot = x->storage;
    return CM_OK;
}

static bool is_ours_alone(const cm_tensor *x) {
    return cm_is_unshared(x) && cm_is_unshared(x->storage) && !cm_storage_is_borrowed(x->storage);
}

/* Tasks find a cache's past in its output. */
static bool is_read_in_its_slot(const cm_plan *plan, size_t input) {
    for (size_t i = 0; i < plan->caches.count; i++)
        if (plan->caches.items[i].input == input) return false;
    return plan->values.items[cm_value_number(plan, plan->graph->inputs.items[input])].readers;
}

static cm_status fill_inputs(const cm_plan *plan, cm_storage *slots[], cm_tensor *const inputs[]) {
    for (size_t i = 0; i < plan->graph->inputs.count; i++) {
        cm_tensor *x = inputs[i];
        cm_device *device = cm_stages_inputs(plan) ? cm_storage_device(x->storage) : plan->device;
        bool fits = !x->layout.offset && cm_layout_is_dense(&x->layout) &&
                    x->storage->device == cm_memory_of(device);
        CM_TRY(fill(&slots[cm_input_slot(i)],
                    fits || !is_read_in_its_slot(plan, i) ? x : cm_compact(x, device)));
    }
    return CM_OK;
}

/* The storage that a run may overwrite: the variable's, once nothing else can see it. */
static cm_tensor *writable(cm_tensor *variable, cm_device *device) {
    cm_tensor *value = variable->slot->value;
    if (value && value->storage->device == cm_memory_of(device) && is_ours_alone(value))
        return value;
    cm_tensor *own = cm_tensor_on(device, &variable->type);
    if (!value || cm_status_of(own)) return own;
    CM_REQUIRE(cm_storage_copy(own->storage, 0, value->storage, 0, own->storage->bytes));
    cm_variable_set(variable, own);
    return own;
}

static cm_status fill_states(const cm_plan *plan, cm_storage *slots[]) {
    const cm_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        cm_tensor *value = state->variable->slot->value;
        if (state->output)
            value = writable(state->variable, plan->device);
        else if (state->input && !cm_stages_state(plan, state))
            value = cm_transfer(value, plan->device);
        if (value) CM_TRY(fill(&slots[cm_state_slot(graph, i)], value));
    }
    return CM_OK;
}

static bool can_overwrite(cm_tensor *result) {
    if (!result || !cm_is_unshared(result)) return false;
    for (int i = 0; i < cm_tuple_size(result); i++)
        if (!is_ours_alone(cm_member_at(result, i))) return false;
    return true;
}

static cm_status make_result(cm_schedule *schedule, cm_tensor *const inputs[]) {
    const cm_plan *plan = schedule->plan;
    int count = (int)plan->graph->outputs.count;
    cm_tensor *few[CM_FEW_INPUTS] = {NULL}, **outputs = CM_ROOM(few, count);
    if (!outputs) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < plan->caches.count; i++) {
        const cm_cache *cache = &plan->caches.items[i];
        outputs[cache->output] =
            cm_extend(plan, inputs[cache->input], &schedule->extensions.items[i]);
    }
    for (int i = 0; i < count; i++)
        if (!outputs[i]) outputs[i] = cm_tensor_on(plan->device, &schedule->outputs.items[i]);
    cm_tensor *result = plan->graph->returns_tuple ? cm_tuple_new(outputs, count) : outputs[0];
    CM_TRY(cm_status_of(result));
    cm_replace(&schedule->result, result);
    return CM_OK;
}

static cm_status fill_outputs(cm_schedule *schedule, cm_tensor *const inputs[]) {
    const cm_plan *plan = schedule->plan;
    const cm_graph *graph = plan->graph;
    const cm_cache *caches = plan->caches.items;
    const cm_extension *extensions = schedule->extensions.items;
    int count = (int)graph->outputs.count;
    bool reuses = can_overwrite(schedule->result);
    for (size_t i = 0; reuses && i < plan->caches.count; i++)
        reuses = !cm_has_room(plan, inputs[caches[i].input], &extensions[i]);
    if (!reuses) CM_TRY(make_result(schedule, inputs));
    for (size_t i = 0; reuses && i < plan->caches.count; i++)
        CM_TRY(cm_start_over(cm_member_at(schedule->result, (int)caches[i].output),
                             inputs[caches[i].input], &extensions[i]));
    for (int i = 0; i < count; i++)
        schedule->slots.items[cm_output_slot(graph, (size_t)i)] =
            cm_member_at(schedule->result, i)->storage;
    return CM_OK;
}

static cm_status fill_slots(cm_schedule *schedule, struct cm_context *context,
                            cm_tensor *const inputs[]) {
    const cm_plan *plan = schedule->plan;
    cm_storage **slots = schedule->slots.items;
    const cm_run *run = cm_current_run();
    CM_TRY(cm_budget_check_time());
    if (run && run->memory_limit) CM_TRY(check_limit(schedule, run->memory_limit));
    for (int side = 0; side < plan->side_count; side++) {
        CM_TRY(reserve(plan, &context->arenas[side], side, schedule->arena_bytes[side]));
        slots[side] = context->arenas[side];
    }
    if (plan->graph->key) {
        if (!context->key && !(context->key = cm_storage_on_host(sizeof(cm_key))))
            return CM_ERROR_MEMORY;
        *(cm_key *)context->key->memory = cm_take_draws(plan->graph->draws);
        slots[CM_KEY_SLOT] = context->key;
    }
    CM_TRY(fill_inputs(plan, slots, inputs));
    CM_TRY(fill_states(plan, slots));
    return fill_outputs(schedule, inputs);
}

/* ---- Running ---- */

/* Only the host can fill or empty a slot, so it must first know that the run succeeded. */
static cm_status settle_states(const cm_schedule *schedule) {
    const cm_graph *graph = schedule->plan->graph;
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        if (!state->assigned || !state->output == !state->variable->slot->value) continue;
        CM_TRY(cm_device_finish(schedule->plan->device));
        cm_layout layout;
        cm_layout_of(&state->variable->type, &layout);
        cm_storage *storage = schedule->slots.items[cm_state_slot(graph, i)];
        cm_tensor *value = state->output ? cm_tensor_over(storage, &layout) : NULL;
        CM_TRY(cm_status_of(value));
        cm_variable_set(state->variable, value);
    }
    return CM_OK;
}

cm_tensor *cm_plan_run(cm_plan *plan, cm_tensor *const inputs[], const cm_binding bindings[],
                       size_t binding_count) {
    cm_lock(&plan->lock);
    struct cm_context *context = plan->idle;
    if (context) plan->idle = context->next;
    cm_unlock(&plan->lock);
    if (!context) context = cm_allocate(1, sizeof *context);
    if (!context) return cm_failure();

    cm_scope scope = cm_scope_begin();
    cm_schedule *schedule = find_schedule(plan, context, bindings, binding_count);
    bool ran = !cm_status_of(schedule) && !fill_slots(schedule, context, inputs) &&
               !cm_schedule_run(schedule) && !settle_states(schedule);
    cm_tensor *result = cm_scope_return(scope, ran ? schedule->result : NULL);
    if (plan->target.no_arena) {
        for (int side = 0; side < plan->side_count; side++)
            free_arena(plan, &context->arenas[side]);
        if (context->schedules[0]) cm_replace(&context->schedules[0]->result, NULL);
    }

    cm_lock(&plan->lock);
    context->next = plan->idle;
    plan->idle = context;
    cm_unlock(&plan->lock);
    return result;
}
