/* An optimizer's step: one op decides what concerns all parameters, and one more updates each. */
#include "autograd/autograd.h"
#include "trace/trace.h"
#include "trace/variable.h"
#include "train/cluster.h"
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

/* That of the first parameter with a gradient, or NULL. */
static cm_device *device_for(const cm_optimizer *optimizer, cm_tensor *const gradients[]) {
    for (size_t i = 0; i < optimizer->count; i++)
        if (gradients[i]) return cm_device_of(optimizer->variables[i]);
    return NULL;
}

/* The norm is zero unless it `measures` the gradients. */
static cm_tensor *decide(const cm_optimizer *optimizer, cm_tensor *const gradients[],
                         bool measures) {
    cm_device *device = device_for(optimizer, gradients);
    cm_tensor **inputs = cm_temporary(CM_STEP_GRADIENTS + optimizer->count, sizeof(cm_tensor *));
    float *taken = cm_temporary(optimizer->count, sizeof *taken);
    if (!inputs || !taken) return cm_failure();
    int count = CM_STEP_GRADIENTS;
    for (size_t i = 0; i < optimizer->count; i++) {
        taken[i] = gradients[i] != NULL;
        if (gradients[i] && measures) inputs[count++] = cm_to(smallest_form(gradients[i]), device);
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
    const cm_trainee *trainee = &optimizer->trainees[i];
    cm_tensor *rate = cm_member_at(controls, CM_STEP_RATE);
    cm_tensor *inputs[CM_UPDATE_VALUES + CM_MOST_UPDATED] = {
        [CM_UPDATE_RATE] =
            trainee->rate_factor == 1 ? rate : cm_mul(rate, cm_scalar(trainee->rate_factor)),
        [CM_UPDATE_FACTOR] = cm_member_at(controls, CM_STEP_FACTOR),
        [CM_UPDATE_STEP] = cm_squeeze(cm_slice(steps, 0, i, i + 1), 0),
        [CM_UPDATE_GRADIENT] = smallest_form(gradient),
    };
    int count = CM_UPDATE_VALUES;
    for (size_t v = 0; v < optimizer->width; v++)
        inputs[count++] = optimizer->variables[v * optimizer->count + i];
    for (int at = 0; at < count; at++) {
        inputs[at] = cm_to(inputs[at], cm_device_of(parameter));
        if (at != CM_UPDATE_GRADIENT) inputs[at] = cm_cast(inputs[at], cm_working_dtype(parameter));
    }
    return cm_scope_return(scope, cm_apply(optimizer->method.op, &trainee->update, inputs, count));
}

static void change_counters(const cm_optimizer *optimizer, cm_tensor *controls,
                            struct changes *changes) {
    cm_tensor *unused = cm_member_at(controls, CM_STEP_RATE);
    for (int i = CM_STEP_STEPS; i < CM_STEP_OUTPUTS; i++) {
        cm_tensor *counter = optimizer->controls[i], *value = cm_member_at(controls, i);
        if (!counter || (i == CM_STEP_SCHEDULED && optimizer->method.manual_schedule)) continue;
        if (!cm_is_eager())
            value = CM_APPLY(&cm_update_ops[CM_UPDATE_REPLACE], &(cm_update_attributes){0}, unused,
                             unused, unused, value, counter);
        change(changes, counter, value);
    }
}

/* An index that is out of range is the failure that every provider can raise. */
static cm_tensor *if_finite(const cm_optimizer *optimizer, cm_tensor *loss, cm_tensor *controls) {
    loss = cm_reshape(cm_cast(loss, CM_F32), CM_SHAPE(1));
    cm_tensor *tested = loss;
    if (!optimizer->controls[CM_STEP_SCALE])
        tested = cm_add(loss, cm_to(cm_member_at(controls, CM_STEP_NORM), cm_device_of(loss)));
    cm_tensor *index = cm_cast(cm_logical_not(cm_isfinite(tested)), CM_I64);
    return cm_squeeze(cm_gather(loss, 0, index), 0);
}

static cm_status check_reached(const cm_optimizer *optimizer, cm_tensor *const gradients[]) {
    if (device_for(optimizer, gradients)) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the loss depends on none of the optimizer's parameters");
}

cm_tensor *cm_finite_loss(cm_optimizer *optimizer, cm_tensor *loss, cm_tensor *gradients[]) {
    CM_REQUIRE(check_reached(optimizer, gradients));
    cm_tensor *controls = decide(optimizer, gradients, !optimizer->controls[CM_STEP_SCALE]);
    return cm_status_of(controls) ? controls : if_finite(optimizer, loss, controls);
}

/* An exported step is one process's. */
static cm_status average(cm_optimizer *optimizer, cm_tensor *gradients[]) {
    if (cm_tracing() && cm_tracing()->for_export) return CM_OK;
    if (!cm_read_flag(optimizer, &optimizer->clusters_joined)) return CM_OK;
    return cm_average_gradients(optimizer->cluster, optimizer->variables, gradients,
                                optimizer->count);
}

/* A NULL gradient leaves its parameter alone. A loss at `checked` is replaced by its
 * cm_finite_loss. */
static cm_status take_step(cm_optimizer *optimizer, cm_tensor *gradients[], cm_tensor **checked) {
    if (!device_for(optimizer, gradients))
        return checked ? check_reached(optimizer, gradients) : CM_OK;
    CM_TRY(average(optimizer, gradients));
    size_t most = optimizer->count * optimizer->width + CM_STEP_OUTPUTS;
    cm_tensor **room = cm_temporary(2 * most, sizeof(cm_tensor *));
    if (!room) return CM_ERROR_MEMORY;
    struct changes changes = {room, room + most};
    cm_tensor *controls =
        decide(optimizer, gradients, checked || optimizer->controls[CM_STEP_NORM]);
    CM_TRY(cm_status_of(controls));
    if (checked) CM_TRY(cm_status_of(*checked = if_finite(optimizer, *checked, controls)));
    for (size_t i = 0; i < optimizer->count; i++) {
        if (!gradients[i]) continue;
        CM_TRY(cm_make_moments(optimizer, i));
        cm_tensor *values = updated(optimizer, i, gradients[i], controls);
        for (size_t v = 0; v < optimizer->width; v++)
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

/* With no `loss`, they are those that have accumulated. */
cm_tensor **cm_scaled_gradients(cm_optimizer *optimizer, cm_tensor *loss, const char *function) {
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
    return cm_scope_status() ? NULL : gradients;
}

static cm_status step(cm_optimizer *optimizer, cm_tensor *loss, const char *function) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, function));
    if (cm_scope_is_open()) CM_TRY(cm_scope_status());
    cm_scope scope = cm_scope_begin();
    cm_tensor **gradients = cm_scaled_gradients(optimizer, loss, function);
    if (gradients) take_step(optimizer, gradients, NULL);
    return cm_scope_leave(scope);
}

cm_status cm_minimize(cm_optimizer *optimizer, cm_tensor *loss) {
    CM_TRY(cm_check_tensor(loss, __func__));
    return step(optimizer, loss, __func__);
}

cm_tensor *cm_minimize_finite(cm_optimizer *optimizer, cm_tensor *loss) {
    cm_scope scope = cm_scope_begin();
    cm_tensor **gradients = cm_scaled_gradients(optimizer, loss, "the trainer");
    if (gradients) take_step(optimizer, gradients, &loss);
    return cm_scope_return(scope, loss);
}

cm_status cm_optimizer_step(cm_optimizer *optimizer) {
    return step(optimizer, NULL, __func__);
}

cm_status cm_zero_grad(cm_optimizer *optimizer) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, __func__));
    for (size_t i = 0; i < optimizer->count; i++) CM_TRY(cm_clear_grad(optimizer->variables[i]));
    return CM_OK;
}
