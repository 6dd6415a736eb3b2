/* An optimizer's step: one op decides what concerns all parameters, and one more updates each. */
#include "autograd/autograd.h"
#include "trace/trace.h"
#include "trace/variable.h"
#include "train/optimizer.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>

/* What a step assigns. */
struct changes {
    cm_tensor **variables, **values;
    size_t count;
};

static void change(struct changes *changes, cm_tensor *variable, cm_tensor *value) {
    changes->variables[changes->count] = variable;
    changes->values[changes->count++] = cm_cast(value, variable->type.dtype);
}

/* Under mixed precision a weight's gradient is a half that was widened. A graph is better off
 * reading the half. */
static cm_tensor *smallest_form(cm_tensor *gradient) {
    if (cm_is_eager() || !gradient->node || gradient->node->request.op != &cm_op_cast)
        return gradient;
    cm_tensor *source = gradient->node->request.inputs[0];
    return source->type.dtype == CM_F16 && gradient->type.dtype == CM_F32 ? source : gradient;
}

static cm_tensor *decide(const cm_optimizer *optimizer, cm_tensor *const gradients[],
                         cm_device *device) {
    cm_tensor **inputs = cm_temporary(CM_STEP_GRADIENTS + optimizer->count, sizeof(cm_tensor *));
    float *taken = cm_temporary(optimizer->count, sizeof *taken);
    if (!inputs || !taken) return cm_failure();
    int count = CM_STEP_GRADIENTS;
    for (size_t i = 0; i < optimizer->count; i++) {
        taken[i] = gradients[i] != NULL;
        if (gradients[i] && optimizer->controls[CM_STEP_NORM])
            inputs[count++] = cm_to(gradients[i], device);
    }
    inputs[CM_STEP_TAKEN] = cm_to(cm_tensor_new(CM_F32, CM_SHAPE(optimizer->count), taken), device);
    /* The rate stands in for those that the op will not use. */
    for (int i = 0; i < CM_STEP_SHARED; i++)
        inputs[i] =
            optimizer->controls[i] ? cm_to(optimizer->controls[i], device) : inputs[CM_STEP_RATE];
    return cm_apply(&cm_op_step_controls, &optimizer->method.step, inputs, count);
}

static cm_tensor *updated(const cm_optimizer *optimizer, size_t i, cm_tensor *gradient,
                          cm_tensor *controls) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *parameter = optimizer->variables[i], *steps = cm_member_at(controls, CM_STEP_STEPS);
    cm_tensor *inputs[CM_UPDATE_VALUES + CM_MOST_UPDATED] = {
        [CM_UPDATE_RATE] = cm_member_at(controls, CM_STEP_RATE),
        [CM_UPDATE_FACTOR] = cm_member_at(controls, CM_STEP_FACTOR),
        [CM_UPDATE_STEP] = cm_squeeze(cm_slice(steps, 0, i, i + 1), 0),
        [CM_UPDATE_GRADIENT] = gradient,
    };
    int count = CM_UPDATE_VALUES;
    for (size_t v = 0; v < optimizer->width; v++)
        inputs[count++] = optimizer->variables[v * optimizer->count + i];
    for (int at = 0; at < count; at++) {
        inputs[at] = cm_to(inputs[at], cm_device_of(parameter));
        if (at != CM_UPDATE_GRADIENT) inputs[at] = cm_cast(inputs[at], cm_working_dtype(parameter));
    }
    return cm_scope_return(
        scope, cm_apply(optimizer->method.op, &optimizer->method.update, inputs, count));
}

static void change_counters(const cm_optimizer *optimizer, cm_tensor *controls,
                            struct changes *changes) {
    cm_tensor *unused = cm_member_at(controls, CM_STEP_RATE);
    for (int i = CM_STEP_STEPS; i < CM_STEP_OUTPUTS; i++) {
        cm_tensor *counter = optimizer->controls[i], *value = cm_member_at(controls, i);
        if (counter && !cm_is_eager())
            value = CM_APPLY(&cm_update_ops[CM_UPDATE_REPLACE], &(cm_update_attributes){0}, unused,
                             unused, unused, value, counter);
        if (counter) change(changes, counter, value);
    }
}

/* A NULL gradient leaves its parameter alone. */
static cm_status take_step(const cm_optimizer *optimizer, cm_tensor *gradients[]) {
    cm_device *device = NULL;
    for (size_t i = 0; i < optimizer->count; i++) {
        if (!gradients[i]) continue;
        gradients[i] = smallest_form(gradients[i]);
        if (!device) device = cm_device_of(optimizer->variables[i]);
    }
    if (!device) return CM_OK;
    size_t most = optimizer->count * optimizer->width + CM_STEP_OUTPUTS;
    cm_tensor **room = cm_temporary(2 * most, sizeof(cm_tensor *));
    if (!room) return CM_ERROR_MEMORY;
    struct changes changes = {room, room + most};
    cm_tensor *controls = decide(optimizer, gradients, device);
    CM_TRY(cm_status_of(controls));
    for (size_t i = 0; i < optimizer->count; i++) {
        cm_tensor *values = gradients[i] ? updated(optimizer, i, gradients[i], controls) : NULL;
        for (size_t v = 0; values && v < optimizer->width; v++)
            change(&changes, optimizer->variables[v * optimizer->count + i], cm_at(values, (int)v));
    }
    change_counters(optimizer, controls, &changes);
    CM_TRY(cm_scope_status());
    return cm_assign_all(changes.variables, changes.values, changes.count);
}

cm_tensor *cm_scale_loss(cm_optimizer *optimizer, cm_tensor *loss) {
    CM_REQUIRE(cm_check(optimizer, &cm_optimizer_class, __func__));
    CM_REQUIRE_TENSOR(loss);
    cm_tensor *scale = optimizer->controls[CM_STEP_SCALE];
    if (!scale) return cm_share(cm_resolve(loss, __func__));
    cm_scope scope = cm_scope_begin();
    cm_tensor *wide = cm_cast(loss, cm_working_dtype(loss));
    return cm_scope_return(scope, cm_mul(wide, cm_to(scale, cm_device_of(loss))));
}

/* With no `loss`, the gradients are those that have accumulated. */
static cm_status step(cm_optimizer *optimizer, cm_tensor *loss, const char *function) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, function));
    if (cm_scope_is_open()) CM_TRY(cm_scope_status());
    cm_scope scope = cm_scope_begin();
    cm_set_precision(NULL);
    cm_set_grad_enabled(true);
    cm_tensor **gradients = cm_temporary(optimizer->count, sizeof(cm_tensor *));
    if (gradients && loss)
        cm_loss_gradients(cm_scale_loss(optimizer, loss), optimizer->variables, optimizer->count,
                          gradients, function);
    cm_no_grad();
    for (size_t i = 0; gradients && i < optimizer->count; i++) {
        if (!cm_variable_is_trainable(optimizer->variables[i]))
            gradients[i] = NULL;
        else if (!loss)
            gradients[i] = cm_grad(optimizer->variables[i]);
    }
    if (gradients && !cm_scope_status()) take_step(optimizer, gradients);
    return cm_scope_leave(scope);
}

cm_status cm_minimize(cm_optimizer *optimizer, cm_tensor *loss) {
    CM_TRY(cm_check_tensor(loss, __func__));
    return step(optimizer, loss, __func__);
}

cm_status cm_optimizer_step(cm_optimizer *optimizer) {
    return step(optimizer, NULL, __func__);
}

cm_status cm_zero_grad(cm_optimizer *optimizer) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, __func__));
    for (size_t i = 0; i < optimizer->count; i++) CM_TRY(cm_clear_grad(optimizer->variables[i]));
    return CM_OK;
}
