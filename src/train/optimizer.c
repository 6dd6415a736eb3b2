#include "train/optimizer.h"

#include "base/folder.h"
#include "nn/module.h"
#include "trace/trace.h"

#include <cameo/ops.h>
#include <cameo/storage.h>

#include <math.h>
#include <stdlib.h>

static void destroy_optimizer(void *object) {
    cm_optimizer *optimizer = object;
    for (size_t i = 0; optimizer->variables && i < optimizer->count * optimizer->width; i++)
        cm_release(optimizer->variables[i]);
    for (size_t i = 0; optimizer->paths && i < optimizer->count; i++) free(optimizer->paths[i]);
    free(optimizer->paths);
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

static void make_state(cm_optimizer *optimizer, const cm_named parameters[]) {
    size_t count = optimizer->count;
    optimizer->variables = cm_allocate(count * optimizer->width, sizeof(cm_tensor *));
    for (size_t i = 0; optimizer->variables && i < count; i++) {
        cm_tensor *parameter = optimizer->variables[i] = cm_retain(parameters[i].tensor);
        for (size_t moment = 1; moment < optimizer->width; moment++)
            optimizer->variables[moment * count + i] = filled_variable(
                cm_working_dtype(parameter), parameter->type.shape, 0, cm_device_of(parameter));
    }
    optimizer->paths = cm_allocate(count, sizeof(char *));
    for (size_t i = 0; optimizer->paths && i < count; i++)
        optimizer->paths[i] = cm_copy_string(parameters[i].name);
    make_controls(optimizer, cm_device_of(parameters[0].tensor));
}

/* All but those in Q8, whose moments would take more memory than Q8 saves. */
static const cm_named *parameters_of(cm_module *module) {
    cm_named *list = (cm_named *)cm_parameters(module), *end = list;
    for (const cm_named *named = list; named->name; named++)
        if (cm_storage_of(named->tensor) != CM_Q8) *end++ = *named;
    if (end->name) end->name = NULL;
    return list;
}

cm_optimizer *cm_optimizer_new(cm_module *module, double rate, const cm_method *method,
                               const char *function) {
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
        make_state(optimizer, parameters);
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
        for (size_t moment = 1; moment < optimizer->width; moment++) {
            const char *name =
                cm_format("%s.%s", optimizer->paths[i], optimizer->method.moments[moment - 1]);
            if (!name) return &none;
            list[length++] = (cm_named){name, cm_share(optimizer->variables[moment * count + i])};
        }
    }
    return list;
}
