#include "train/optimizer.h"

#include "base/folder.h"
#include "base/pattern.h"
#include "nn/module.h"
#include "trace/provider.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/ops.h>
#include <cameo/storage.h>

#include <math.h>
#include <stdlib.h>

static void destroy_optimizer(void *object) {
    cm_optimizer *optimizer = object;
    cm_release(optimizer->cluster);
    for (size_t i = 0; optimizer->variables && i < optimizer->count * optimizer->width; i++)
        cm_release(optimizer->variables[i]);
    for (size_t i = 0; optimizer->trainees && i < optimizer->count; i++)
        free(optimizer->trainees[i].path);
    free(optimizer->trainees);
    free(optimizer->variables);
    for (int i = 0; i < CM_STEP_OUTPUTS; i++) cm_release(optimizer->controls[i]);
}

const cm_class cm_optimizer_class = {"optimizer", destroy_optimizer};

static cm_tensor *filled_variable(cm_dtype dtype, cm_shape shape, double value, cm_device *device) {
    return cm_retain(cm_variable(cm_to(cm_full(dtype, shape, value), device)));
}

static void make_controls(cm_optimizer *optimizer, cm_device *device) {
    const cm_method *method = &optimizer->method;
    cm_tensor **controls = optimizer->controls;
    controls[CM_STEP_RATE] = filled_variable(CM_F32, CM_SCALAR_SHAPE, 0, cm_cpu());
    controls[CM_STEP_STEPS] = filled_variable(CM_F32, CM_SHAPE(optimizer->count), 0, device);
    if (cm_has_schedule(&method->step))
        controls[CM_STEP_SCHEDULED] = filled_variable(CM_F32, CM_SCALAR_SHAPE, 0, device);
    if (method->update.rescales)
        controls[CM_STEP_NORM] = filled_variable(CM_F32, CM_SCALAR_SHAPE, 0, device);
    if (!method->step.growth_interval) return;
    controls[CM_STEP_SCALE] =
        filled_variable(CM_F32, CM_SCALAR_SHAPE, method->initial_scale, device);
    controls[CM_STEP_STREAK] = filled_variable(CM_F32, CM_SCALAR_SHAPE, 0, device);
}

cm_tensor *cm_zeros_for(cm_tensor *parameter, cm_dtype dtype) {
    cm_trace *trace = cm_trace_switch(NULL);
    cm_tensor *zeros =
        cm_compact(cm_full(dtype, parameter->type.shape, 0), cm_device_of(parameter));
    cm_trace_switch(trace);
    return zeros;
}

cm_status cm_make_moments(cm_optimizer *optimizer, size_t i) {
    cm_tensor *parameter = optimizer->variables[i];
    for (size_t moment = 1; moment < optimizer->width; moment++) {
        cm_tensor **place = &optimizer->variables[moment * optimizer->count + i];
        if (*place) continue;
        cm_scope scope = cm_scope_begin();
        cm_tensor *zeros = cm_zeros_for(parameter, cm_working_dtype(parameter));
        cm_tensor *variable = cm_status_of(zeros) ? zeros : cm_variable_empty(&zeros->type);
        if (!cm_status_of(variable)) cm_variable_set(*place = cm_retain(variable), zeros);
        CM_TRY(cm_scope_leave(scope));
    }
    return CM_OK;
}

static cm_status make_state(cm_optimizer *optimizer, const cm_named parameters[]) {
    optimizer->variables = cm_allocate(optimizer->count * optimizer->width, sizeof(cm_tensor *));
    optimizer->trainees = cm_allocate(optimizer->count, sizeof(cm_trainee));
    if (!optimizer->variables || !optimizer->trainees) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < optimizer->count; i++) {
        optimizer->variables[i] = cm_retain(parameters[i].tensor);
        optimizer->trainees[i] =
            (cm_trainee){cm_copy_string(parameters[i].name), optimizer->method.update, 1};
    }
    make_controls(optimizer, cm_device_of(parameters[0].tensor));
    return cm_scope_status();
}

static cm_status apply_group(cm_optimizer *optimizer, const cm_parameter_group *group, bool taken[],
                             const char *function) {
    if (!(group->rate_factor >= 0 && group->weight_decay >= 0 &&
          isfinite(group->rate_factor + group->weight_decay)))
        return cm_raise(
            CM_ERROR_ARGUMENT,
            "%s: the group '%s' cannot have a rate_factor of %g and a weight_decay of %g", function,
            group->pattern, group->rate_factor, group->weight_decay);
    bool found = false;
    for (size_t i = 0; i < optimizer->count; i++) {
        cm_trainee *trainee = &optimizer->trainees[i];
        if (taken[i] || !cm_matches(group->pattern, trainee->path)) continue;
        taken[i] = found = true;
        if (group->rate_factor > 0) trainee->rate_factor = group->rate_factor;
        if (group->no_decay || group->weight_decay > 0)
            cm_set_decay(&trainee->update, &optimizer->method,
                         group->no_decay ? 0 : group->weight_decay);
    }
    if (found) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: no parameter falls into the group '%s'", function,
                    group->pattern);
}

static cm_status apply_groups(cm_optimizer *optimizer, const cm_parameter_group groups[],
                              const char *function) {
    bool *taken = cm_temporary(optimizer->count, sizeof *taken);
    if (!taken) return CM_ERROR_MEMORY;
    for (; groups && groups->pattern; groups++)
        CM_TRY(apply_group(optimizer, groups, taken, function));
    return CM_OK;
}

/* All but those in Q8, whose moments would take more memory than Q8 saves. */
static const cm_named *parameters_of(cm_module *module) {
    cm_named *list = (cm_named *)cm_parameters(module), *end = list;
    for (const cm_named *named = list; named->name; named++)
        if (cm_stored_as(named->tensor) != CM_Q8) *end++ = *named;
    if (end->name) end->name = NULL;
    return list;
}

cm_optimizer *cm_optimizer_new(cm_module *module, double rate, const cm_method *method,
                               const cm_parameter_group groups[], const char *function) {
    CM_REQUIRE(cm_check_module(module, function));
    if (cm_tracing())
        return cm_fail(CM_ERROR_TRACE, "%s: make the optimizer before tracing", function);
    cm_scope scope = cm_scope_begin();
    const cm_named *parameters = parameters_of(module);
    if (!parameters->name)
        return cm_scope_return(
            scope,
            cm_fail(CM_ERROR_ARGUMENT, "%s: the module has no parameters to train", function));
    cm_optimizer *optimizer = cm_object_new(&cm_optimizer_class, sizeof *optimizer);
    if (optimizer) {
        optimizer->method = *method;
        optimizer->width = (size_t)cm_output_count(method->op);
        while (parameters[optimizer->count].name) optimizer->count++;
        if (!make_state(optimizer, parameters) && !apply_groups(optimizer, groups, function))
            cm_set_learning_rate(optimizer, rate);
    }
    return cm_scope_return(scope, optimizer);
}

cm_status cm_set_learning_rate(cm_optimizer *optimizer, double rate) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, __func__));
    if (!(rate >= 0 && isfinite(rate)))
        return cm_raise(CM_ERROR_ARGUMENT, "%g is not a learning rate", rate);
    if (cm_tracing())
        return cm_raise(CM_ERROR_TRACE, "%s: a trace would freeze the rate; set it between calls",
                        __func__);
    cm_scope scope = cm_scope_begin();
    if (!cm_assign(optimizer->controls[CM_STEP_RATE], cm_scalar(rate)))
        optimizer->learning_rate = rate;
    return cm_scope_leave(scope);
}

cm_status cm_scheduler_step(cm_optimizer *optimizer) {
    CM_TRY(cm_check(optimizer, &cm_optimizer_class, __func__));
    if (!optimizer->method.manual_schedule)
        return cm_raise(CM_ERROR_ARGUMENT,
                        "%s: a schedule moves with each step, unless it is a manual_schedule",
                        __func__);
    cm_scope scope = cm_scope_begin();
    cm_tensor *done = optimizer->controls[CM_STEP_SCHEDULED];
    cm_assign(done, cm_add(done, cm_scalar(1)));
    return cm_scope_leave(scope);
}

/* ---- Reading the state ---- */

static double control_or(double otherwise, cm_optimizer *optimizer, int control,
                         const char *function) {
    if (cm_check(optimizer, &cm_optimizer_class, function)) return NAN;
    return optimizer->controls[control] ? cm_item(optimizer->controls[control]) : otherwise;
}

double cm_learning_rate(cm_optimizer *optimizer) {
    double held = control_or(NAN, optimizer, CM_STEP_RATE, __func__);
    if (isnan(held)) return held;
    /* The variable may have been assigned since. */
    return held == (double)(float)optimizer->learning_rate ? optimizer->learning_rate : held;
}

double cm_scheduled_rate(cm_optimizer *optimizer) {
    double done = control_or(0, optimizer, CM_STEP_SCHEDULED, __func__);
    if (isnan(done)) return done;
    cm_scope scope = cm_scope_begin();
    cm_tensor *rate = cm_constant(CM_F64, cm_learning_rate(optimizer));
    double now = cm_item(cm_rate_after(&optimizer->method.step, rate, cm_constant(CM_F64, done)));
    return cm_scope_leave(scope) ? NAN : now;
}

double cm_loss_scale(cm_optimizer *optimizer) {
    return control_or(1, optimizer, CM_STEP_SCALE, __func__);
}

double cm_gradient_norm(cm_optimizer *optimizer) {
    return control_or(NAN, optimizer, CM_STEP_NORM, __func__);
}

const cm_named *cm_optimizer_variables(cm_optimizer *optimizer) {
    static const char *const names[CM_STEP_OUTPUTS] = {
        [CM_STEP_RATE] = "optimizer.learning_rate",
        [CM_STEP_STEPS] = "optimizer.steps",
        [CM_STEP_SCHEDULED] = "optimizer.schedule_steps",
        [CM_STEP_SCALE] = "optimizer.loss_scale",
        [CM_STEP_STREAK] = "optimizer.finite_steps",
        [CM_STEP_NORM] = "optimizer.gradient_norm",
    };
    static const cm_named none;
    if (cm_check(optimizer, &cm_optimizer_class, __func__)) return &none;
    size_t count = optimizer->count, length = 0;
    cm_named *list = cm_temporary(count * optimizer->width + CM_STEP_OUTPUTS, sizeof *list);
    if (!list) return &none;
    for (int i = 0; i < CM_STEP_OUTPUTS; i++)
        if (optimizer->controls[i])
            list[length++] = (cm_named){names[i], cm_share(optimizer->controls[i])};
    for (size_t i = 0; i < count; i++) {
        if (cm_variable_is_trainable(optimizer->variables[i]) && cm_make_moments(optimizer, i))
            return &none;
        for (size_t moment = 1; moment < optimizer->width; moment++) {
            cm_tensor *variable = optimizer->variables[moment * count + i];
            if (!variable) continue;
            const char *name = cm_format("%s.%s", optimizer->trainees[i].path,
                                         optimizer->method.moments[moment - 1]);
            if (!name) return &none;
            list[length++] = (cm_named){name, cm_share(variable)};
        }
    }
    return list;
}
