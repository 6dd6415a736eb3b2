/* Running a condition or a loop of a plan: by the eager functions, with compiled graphs as their
 * callbacks. Unlike the rest of a run, this allocates. */
#include "ops/control.h"
#include "runtime/schedule.h"

#include <cameo/autograd.h>

struct body {
    const cm_schedule *schedule;
    const cm_graph *graph;
    cm_tensor *const *captures;
};

static cm_tensor *run_body(void *context, cm_tensor *const given[]) {
    const struct body *body = context;
    size_t own = (size_t)cm_list_length(given), count = body->graph->inputs.count;
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, count);
    if (!inputs) return cm_failure();
    for (size_t i = 0; i < count; i++) inputs[i] = i < own ? given[i] : body->captures[i - own];
    return cm_plan_run(cm_map_get(&body->schedule->plan->bodies, body->graph->trace), inputs,
                       body->schedule->bindings.items, body->schedule->bindings.count);
}

static cm_tensor *run(const cm_schedule *schedule, const cm_control *control, cm_tensor *inputs[],
                      int count) {
    int states = control->state_count, sliced = states + control->sequence_count;
    struct body body = {schedule, control->graphs[0], inputs + sliced};
    if (control->op.variant == CM_CONTROL_COND) {
        if (cm_item(inputs[count - 1]) == 0)
            body = (struct body){schedule, control->graphs[1], inputs + body.graph->inputs.count};
        return cm_scope_status() ? cm_failure() : run_body(&body, NULL);
    }
    cm_tensor *first = cm_tuple_new(inputs, states);
    cm_tensor **state_list = cm_unpack(first, 0),
              **sequences = cm_unpack(cm_tuple_new(inputs + states, sliced - states), 0);
    if (!state_list || !sequences) return cm_failure();
    if (control->op.variant == CM_CONTROL_LOOP)
        return cm_loop(inputs[count - 1], run_body, &body, state_list);
    int64_t longest = 0;
    for (int i = 0; sequences[i]; i++) longest = CM_MAX(longest, sequences[i]->layout.sizes[0]);
    return longest ? cm_scan(run_body, &body, state_list, sequences) : first;
}

static cm_status run_and_store(const cm_schedule *schedule, const cm_task *task) {
    cm_device *device = schedule->plan->device;
    cm_tensor **inputs = cm_temporary((size_t)task->input_count, sizeof(cm_tensor *));
    if (!inputs) return CM_ERROR_MEMORY;
    /* Out of the arena once, rather than at every step. */
    for (int i = 0; i < task->input_count; i++)
        inputs[i] = cm_compact(
            cm_tensor_over(schedule->slots.items[task->inputs[i].slot], &task->inputs[i].layout),
            device);
    CM_TRY(cm_scope_status());
    cm_tensor *result = run(schedule, cm_control_of(task->op), inputs, task->input_count);
    CM_TRY(cm_status_of(result));
    /* A scan of no steps gives only its states. */
    for (int i = 0; i < cm_tuple_size(result); i++) {
        const cm_layout *to = &task->outputs[i].layout;
        cm_tensor *value = cm_compact(cm_member_at(result, i), device);
        CM_TRY(cm_status_of(value));
        cm_type expected;
        cm_type_of(to, &expected);
        if (!cm_shape_same(&expected.shape, &value->type.shape))
            return cm_raise(CM_ERROR_SHAPE, "%s: it should give %s, but gives %s", task->op->name,
                            cm_type_text(&expected).chars, cm_type_text(&value->type).chars);
        CM_TRY(cm_storage_copy(schedule->slots.items[task->outputs[i].slot],
                               (size_t)to->offset * cm_dtype_size(to->dtype), value->storage, 0,
                               cm_layout_bytes(to)));
    }
    return CM_OK;
}

cm_status cm_run_control(const cm_schedule *schedule, const cm_task *task) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    run_and_store(schedule, task);
    return cm_scope_leave(scope);
}
