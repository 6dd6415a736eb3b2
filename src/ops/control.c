#include "ops/control.h"

#include "base/budget.h"
#include "ops/view.h"
#include "tensor/values.h"

#include <cameo/ops.h>

static void destroy_control(void *object) {
    cm_control *control = object;
    cm_release(control->graphs[0]);
    cm_release(control->graphs[1]);
    cm_release(control->custom);
}

/* The callbacks were checked when they were traced. */
static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    memcpy(outputs, cm_control_of(signature->op)->outputs,
           (size_t)cm_output_count(signature->op) * sizeof *outputs);
    return NULL;
}

cm_control *cm_control_new(cm_control_kind kind, const char *name, int output_count) {
    static const cm_class class = {"op", destroy_control};
    static void (*const gradients[CM_CONTROL_CUSTOM + 1])(const cm_pullback *) = {
        cm_cond_gradient, cm_scan_gradient, cm_loop_gradient};
    cm_control *control =
        cm_object_new(&class, sizeof *control + (size_t)output_count * sizeof(cm_type));
    if (control)
        control->op =
            (cm_op){name,           .owner = control,     .extra_outputs = output_count - 1,
                    .infer = infer, .variant = (int)kind, .gradient = gradients[kind]};
    return control;
}

cm_tensor **cm_unpack(cm_tensor *value, int spare) {
    if (!cm_is_tuple(value) && cm_check_value(value, "the result of a callback")) return NULL;
    cm_tensor **list =
        cm_temporary((size_t)cm_tuple_size(value) + (size_t)spare + 1, sizeof(cm_tensor *));
    for (int i = 0; list && i < cm_tuple_size(value); i++) list[i] = cm_member_at(value, i);
    return list;
}

cm_tensor *cm_plain_values(cm_tensor *value) {
    cm_tensor **items = cm_unpack(value, 0);
    if (!items) return cm_failure();
    for (int i = 0; items[i]; i++) items[i] = cm_cast(items[i], items[i]->type.dtype);
    return cm_is_tuple(value) ? cm_tuple_list(items) : items[0];
}

cm_tensor *cm_control_apply(cm_control *control, cm_tensor *const leading[],
                            const cm_closure closures[], int closure_count, cm_tensor *last) {
    int count = cm_list_length(leading), total = count + 1;
    for (int i = 0; i < closure_count; i++) total += closures[i].capture_count;
    cm_tensor **inputs = cm_temporary((size_t)total, sizeof(cm_tensor *));
    if (!inputs) return cm_failure();
    for (int i = 0; i < count; i++) inputs[i] = leading[i];
    for (int i = 0; i < closure_count; i++) {
        control->graphs[i] = cm_retain(closures[i].graph);
        for (int j = 0; j < closures[i].capture_count; j++)
            inputs[count++] = closures[i].captures[j];
    }
    if (last) inputs[count++] = last;
    cm_tensor *result = cm_apply(&control->op, NULL, inputs, count);
    return cm_is_tuple(result) ? result : cm_tuple(result);
}

/* As a scalar. */
static cm_tensor *as_condition(cm_tensor *x, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function));
    if (x->type.dtype == CM_BOOL && cm_dim_is(cm_shape_count(&x->type.shape), 1))
        return cm_reshape(x, CM_SCALAR_SHAPE);
    return cm_fail(CM_ERROR_SHAPE, "%s: the condition must be one BOOL, not %s", function,
                   cm_type_text(&x->type).chars);
}

/* ---- Conditions ---- */

struct branch {
    cm_callback *callback;
    void *context;
    cm_tensor *const *inputs;
};

static cm_tensor *take_branch(void *context, cm_tensor *const none[]) {
    const struct branch *branch = context;
    return branch->callback(branch->context, branch->inputs ? branch->inputs : none);
}

static cm_tensor *trace_cond(cm_tensor *condition, struct branch branches[], bool labels) {
    cm_closure closures[2];
    for (int i = 0; i < 2; i++)
        CM_REQUIRE(cm_trace_closure(take_branch, &branches[i], NULL, 0, &closures[i], "cm_cond"));
    const cm_tensor_list *first = &closures[0].graph->outputs,
                         *second = &closures[1].graph->outputs;
    if (first->count != second->count)
        return cm_fail(CM_ERROR_SHAPE, "cm_cond: the branches return %zu and %zu tensors",
                       first->count, second->count);
    cm_control *control = cm_control_new(CM_CONTROL_COND, "cond", (int)first->count);
    if (!control) return cm_failure();
    for (size_t i = 0; i < first->count; i++) {
        const cm_type *a = &first->items[i]->type, *b = &second->items[i]->type;
        bool alike =
            labels ? !cm_shape_differs(&a->shape, &b->shape) : cm_shape_same(&a->shape, &b->shape);
        if (a->dtype != b->dtype || !alike)
            return cm_fail(CM_ERROR_SHAPE, "cm_cond: the branches return %s and %s",
                           cm_type_text(a).chars, cm_type_text(b).chars);
        control->outputs[i] = *a;
    }
    cm_tensor *result = cm_control_apply(control, NULL, closures, 2, condition);
    return closures[0].graph->returns_tuple || first->count > 1 ? result : cm_at(result, 0);
}

static cm_tensor *cond(cm_tensor *condition, struct branch branches[], bool labels) {
    condition = as_condition(condition, "cm_cond");
    if (cm_status_of(condition)) return condition;
    if (!branches[0].callback || !branches[1].callback)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_cond: a branch is NULL");
    if (condition->trace) return trace_cond(condition, branches, labels);
    bool chosen = cm_item(condition) != 0;
    CM_REQUIRE(cm_scope_status());
    return cm_plain_values(take_branch(&branches[!chosen], (cm_tensor *const[]){NULL}));
}

cm_tensor *cm_cond(cm_tensor *condition, cm_callback *if_true, cm_callback *if_false, void *context,
                   cm_tensor *const inputs[]) {
    struct branch branches[] = {{if_true, context, inputs}, {if_false, context, inputs}};
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cond(condition, branches, false));
}

cm_tensor *cm_cond_of_labels(cm_tensor *condition, cm_callback *if_true, cm_callback *if_false,
                             void *context) {
    return cond(condition, (struct branch[]){{if_true, context}, {if_false, context}}, true);
}

/* ---- What the two loops share ---- */

struct loop {
    const char *function;
    cm_callback *step;
    void *context;
    int state_count, sequence_count;
    cm_tensor **inputs; /* the first states, then the sequences */
};

static cm_status begin(struct loop *loop, cm_tensor *const states[], cm_tensor *const sequences[]) {
    if (!loop->step) return cm_raise(CM_ERROR_ARGUMENT, "%s: a callback is NULL", loop->function);
    loop->state_count = cm_list_length(states);
    loop->sequence_count = cm_list_length(sequences);
    loop->inputs = cm_temporary((size_t)loop->state_count + (size_t)loop->sequence_count + 1,
                                sizeof(cm_tensor *));
    if (!loop->inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < loop->state_count; i++) loop->inputs[i] = states[i];
    for (int i = 0; sequences && sequences[i]; i++)
        loop->inputs[loop->state_count + i] = sequences[i];
    for (int i = 0; i < loop->state_count + loop->sequence_count; i++) {
        loop->inputs[i] = cm_resolve(loop->inputs[i], loop->function);
        CM_TRY(cm_status_of(loop->inputs[i]));
        /* Inside a traced body a literal would be a plain F32, so it is one here too. */
        if (loop->inputs[i]->is_literal) loop->inputs[i] = cm_cast(loop->inputs[i], CM_F32);
    }
    return cm_scope_status();
}

/* The user's step, with its result checked, resolved and made a tuple. */
static cm_tensor *checked_step(void *context, cm_tensor *const inputs[]) {
    const struct loop *loop = context;
    cm_tensor **results = cm_unpack(loop->step(loop->context, inputs), 0);
    if (!results) return cm_failure();
    if (cm_list_length(results) < loop->state_count + !loop->sequence_count)
        return cm_fail(CM_ERROR_SHAPE, "%s: the step must return all %d states", loop->function,
                       loop->state_count);
    for (int i = 0; results[i]; i++) {
        results[i] = cm_cast(results[i], results[i]->type.dtype);
        if (cm_status_of(results[i])) return results[i];
        const cm_type *before = i < loop->state_count ? &inputs[i]->type : NULL,
                      *after = &results[i]->type;
        if (before &&
            (before->dtype != after->dtype || cm_shape_differs(&before->shape, &after->shape)))
            return cm_fail(CM_ERROR_SHAPE, "%s: state %d is %s, but the step returns %s",
                           loop->function, i, cm_type_text(before).chars,
                           cm_type_text(after).chars);
    }
    if (!loop->sequence_count)
        results[loop->state_count] = as_condition(results[loop->state_count], loop->function);
    return cm_tuple_list(results);
}

/* Traces the step, and makes the op for it. `length` is that of the sequences. */
static cm_control *trace_step(struct loop *loop, cm_dim length, cm_closure *closure) {
    int count = loop->state_count + loop->sequence_count;
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    for (int i = 0; types && i < count; i++) {
        types[i] = loop->inputs[i]->type;
        if (i >= loop->state_count)
            types[i].shape = cm_shape_splice(types[i].shape, 0, 1, CM_SCALAR_SHAPE);
    }
    if (!types || cm_trace_closure(checked_step, loop, types, count, closure, loop->function))
        return NULL;
    const cm_tensor_list *results = &closure->graph->outputs;
    cm_control *control = loop->sequence_count
                              ? cm_control_new(CM_CONTROL_SCAN, "scan", (int)results->count)
                              : cm_control_new(CM_CONTROL_LOOP, "loop", loop->state_count);
    if (!control) return NULL;
    control->state_count = loop->state_count;
    control->sequence_count = loop->sequence_count;
    for (int i = 0; i < cm_output_count(&control->op); i++) {
        cm_type *type = &control->outputs[i];
        *type = i < loop->state_count ? types[i] : results->items[i]->type;
        if (i >= loop->state_count)
            type->shape = cm_shape_splice(type->shape, 0, 0, CM_SHAPE(length));
    }
    return control;
}

/* Runs one step eagerly, in a scope of its own, and has `*last` hold its result. `*last` starts as
 * a tuple of the states. */
static cm_status advance(struct loop *loop, int64_t index, cm_tensor **last) {
    CM_TRY(cm_budget_step());
    cm_scope scope = cm_scope_begin();
    cm_tensor **inputs = cm_unpack(*last, loop->sequence_count);
    if (inputs) {
        int count = loop->state_count + loop->sequence_count;
        for (int i = loop->state_count; i < count; i++)
            inputs[i] = cm_squeeze(cm_narrow(loop->inputs[i], 0, cm_fixed(index), cm_fixed(1)), 0);
        inputs[count] = NULL;
        cm_tensor *result = cm_scope_status() ? NULL : checked_step(loop, inputs);
        if (!cm_scope_status()) cm_replace(last, result);
    }
    return cm_scope_leave(scope);
}

/* ---- Scan ---- */

static cm_tensor *run_scan(struct loop *loop, int64_t length, cm_tensor **last) {
    cm_tensor **pieces = NULL; /* (outputs, length + 1) */
    size_t row = (size_t)length + 1;
    int count = 0;
    for (int64_t index = 0; index < length; index++) {
        CM_REQUIRE(advance(loop, index, last));
        if (!index) {
            count = cm_tuple_size(*last);
            pieces = cm_temporary(row, (size_t)(count - loop->state_count) * sizeof(cm_tensor *));
        }
        if (!pieces) return cm_failure();
        if (cm_tuple_size(*last) != count)
            return cm_fail(CM_ERROR_SHAPE, "cm_scan: the step returns %d tensors, and then %d",
                           count, cm_tuple_size(*last));
        for (int i = loop->state_count; i < count; i++)
            pieces[(size_t)(i - loop->state_count) * row + (size_t)index] =
                cm_unsqueeze(cm_at(*last, i), 0);
    }
    cm_tensor **results = cm_unpack(cm_share(*last), 0);
    if (!results) return cm_failure();
    for (int i = loop->state_count; i < count; i++)
        results[i] = cm_concat(pieces + (size_t)(i - loop->state_count) * row, 0);
    return cm_tuple_list(results);
}

/* No step runs, but one must be traced to learn what the outputs would be. */
static cm_tensor *empty_scan(const struct loop *loop, const cm_control *control) {
    cm_tensor *results[CM_MAX_OUTPUTS];
    for (int i = 0; i < cm_output_count(&control->op); i++)
        results[i] = i < loop->state_count
                         ? loop->inputs[i]
                         : cm_full(control->outputs[i].dtype, control->outputs[i].shape, 0);
    return cm_tuple_new(results, cm_output_count(&control->op));
}

static cm_tensor *scan(struct loop *loop) {
    if (!loop->sequence_count)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_scan: there must be a sequence");
    cm_dim length = cm_dim_of(loop->inputs[loop->state_count], 0);
    for (cm_tensor **sequence = loop->inputs + loop->state_count; *sequence; sequence++) {
        cm_dim own = cm_dim_of(*sequence, 0);
        CM_REQUIRE(cm_scope_status());
        if (cm_dim_differs(own, length))
            return cm_fail(CM_ERROR_SHAPE, "cm_scan: the sequences have lengths %lld and %lld",
                           (long long)length.size, (long long)own.size);
        length = cm_dim_either(length, own);
    }
    if (cm_is_eager() && length.size) {
        cm_tensor *last = cm_retain(cm_tuple_new(loop->inputs, loop->state_count));
        cm_tensor *result = run_scan(loop, length.size, &last);
        cm_release(last);
        return result;
    }
    cm_closure closure;
    cm_control *control = trace_step(loop, length, &closure);
    if (!control) return cm_failure();
    return cm_dim_is(length, 0) ? empty_scan(loop, control)
                                : cm_control_apply(control, loop->inputs, &closure, 1, NULL);
}

cm_tensor *cm_scan(cm_callback *step, void *context, cm_tensor *const states[],
                   cm_tensor *const sequences[]) {
    cm_scope scope = cm_scope_begin();
    struct loop loop = {__func__, step, context};
    return cm_scope_return(scope, begin(&loop, states, sequences) ? NULL : scan(&loop));
}

/* ---- While ---- */

static cm_tensor *repeat(struct loop *loop, cm_tensor *start) {
    start = as_condition(start, loop->function);
    if (cm_status_of(start)) return start;
    if (!loop->state_count) return cm_fail(CM_ERROR_ARGUMENT, "cm_while: there must be a state");
    if (!cm_is_eager()) {
        cm_closure closure;
        cm_control *control = trace_step(loop, cm_fixed(0), &closure);
        return control ? cm_control_apply(control, loop->inputs, &closure, 1, start) : cm_failure();
    }
    cm_tensor *last = cm_retain(cm_tuple_list(loop->inputs));
    for (double go_on = cm_item(start); go_on > 0 && !advance(loop, 0, &last);)
        go_on = cm_item(cm_member_at(last, loop->state_count));
    cm_tensor **results = cm_unpack(cm_own(last), 0);
    return results ? cm_tuple_new(results, loop->state_count) : cm_failure();
}

cm_tensor *cm_loop(cm_tensor *start, cm_callback *step, void *context, cm_tensor *const states[]) {
    cm_scope scope = cm_scope_begin();
    struct loop loop = {"cm_while", step, context};
    return cm_scope_return(scope, begin(&loop, states, NULL) ? NULL : repeat(&loop, start));
}

struct test_and_step {
    cm_callback *test, *step;
    void *context;
};

static cm_tensor *step_then_test(void *context, cm_tensor *const states[]) {
    const struct test_and_step *both = context;
    cm_tensor **results = cm_unpack(both->step(both->context, states), 1);
    if (!results) return cm_failure();
    int count = cm_list_length(states);
    if (cm_list_length(results) != count)
        return cm_fail(CM_ERROR_SHAPE, "cm_while: the step must return %d states, not %d", count,
                       cm_list_length(results));
    cm_tensor *go_on = both->test(both->context, results);
    results[count] = as_condition(go_on, "cm_while");
    return cm_tuple_list(results);
}

cm_tensor *cm_while(cm_callback *test, cm_callback *step, void *context,
                    cm_tensor *const states[]) {
    if (!test || !step || !cm_list_length(states))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_while: there must be two callbacks, and a state");
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_loop(test(context, states), step_then_test,
                                          &(struct test_and_step){test, step, context}, states));
}
