#include "train/optimizer.h"

#include "autograd/autograd.h"
#include "base/folder.h"
#include "nn/module.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>
#include <cameo/storage.h>

#include <math.h>
#include <stdlib.h>

struct cm_optimizer {
    cm_object object;
    cm_formula *formula;
    size_t count, width;   /* parameters, and variables for each */
    cm_tensor **variables; /* (width, count): the parameters, then each moment */
    char **paths;          /* of the parameters */
    const char *const *moments;
    cm_tensor *rate;      /* a scalar */
    cm_tensor *steps;     /* (count) */
    double learning_rate; /* as it was given */
    max_align_t settings[];
};

static void destroy_optimizer(void *object) {
    cm_optimizer *optimizer = object;
    for (size_t i = 0; optimizer->variables && i < optimizer->count * optimizer->width; i++)
        cm_release(optimizer->variables[i]);
    for (size_t i = 0; optimizer->paths && i < optimizer->count; i++) free(optimizer->paths[i]);
    free(optimizer->paths);
    free(optimizer->variables);
    cm_release(optimizer->rate);
    cm_release(optimizer->steps);
}

static const cm_class optimizer_class = {"optimizer", destroy_optimizer};

static cm_dtype working_dtype(const cm_tensor *parameter) {
    return cm_dtype_promote(parameter->type.dtype, CM_F32);
}

static cm_tensor *zeroed_variable(cm_dtype dtype, cm_shape shape, cm_device *device) {
    return cm_retain(cm_variable(cm_to(cm_full(dtype, shape, 0), device)));
}

static void make_state(cm_optimizer *optimizer, const cm_named parameters[]) {
    size_t count = optimizer->count;
    optimizer->variables = cm_allocate(count * optimizer->width, sizeof(cm_tensor *));
    for (size_t i = 0; optimizer->variables && i < count; i++) {
        cm_tensor *parameter = optimizer->variables[i] = cm_retain(parameters[i].tensor);
        for (size_t moment = 1; moment < optimizer->width; moment++)
            optimizer->variables[moment * count + i] = zeroed_variable(
                working_dtype(parameter), parameter->type.shape, cm_device_of(parameter));
    }
    optimizer->paths = cm_allocate(count, sizeof(char *));
    for (size_t i = 0; optimizer->paths && i < count; i++)
        optimizer->paths[i] = cm_copy_string(parameters[i].name);
    optimizer->rate = zeroed_variable(CM_F32, CM_SCALAR_SHAPE, cm_cpu());
    optimizer->steps = zeroed_variable(CM_F32, CM_SHAPE(count), cm_device_of(parameters[0].tensor));
}

/* All but those in Q8, whose moments would take more memory than Q8 saves. */
static const cm_named *parameters_of(cm_module *module) {
    cm_named *list = (cm_named *)cm_parameters(module), *end = list;
    for (const cm_named *named = list; named->name; named++)
        if (cm_storage_of(named->tensor) != CM_Q8) *end++ = *named;
    if (end->name) end->name = NULL;
    return list;
}

cm_optimizer *cm_optimizer_new(cm_module *module, double rate, cm_formula *formula,
                               const char *const moments[], const void *settings,
                               size_t settings_size, const char *function) {
    CM_REQUIRE(cm_check_module(module, function));
    if (cm_tracing())
        return cm_fail(CM_ERROR_TRACE, "%s: make the optimizer before tracing", function);
    cm_scope scope = cm_scope_begin();
    const cm_named *parameters = parameters_of(module);
    if (!parameters->name)
        return cm_scope_return(
            scope,
            cm_fail(CM_ERROR_ARGUMENT, "%s: the module has no parameters to train", function));
    cm_optimizer *optimizer = cm_object_new(&optimizer_class, sizeof *optimizer + settings_size);
    if (optimizer) {
        memcpy(optimizer->settings, settings, settings_size);
        optimizer->formula = formula;
        optimizer->moments = moments;
        optimizer->width = 1;
        while (moments[optimizer->width - 1]) optimizer->width++;
        while (parameters[optimizer->count].name) optimizer->count++;
        make_state(optimizer, parameters);
        cm_set_learning_rate(optimizer, rate);
    }
    return cm_scope_return(scope, optimizer);
}

cm_status cm_set_learning_rate(cm_optimizer *optimizer, double rate) {
    CM_TRY(cm_check(optimizer, &optimizer_class, __func__));
    if (!(rate >= 0 && isfinite(rate)))
        return cm_raise(CM_ERROR_ARGUMENT, "%g is not a learning rate", rate);
    if (cm_tracing())
        return cm_raise(CM_ERROR_TRACE, "%s: a trace would freeze the rate; set it between calls",
                        __func__);
    cm_scope scope = cm_scope_begin();
    if (!cm_assign(optimizer->rate, cm_scalar(rate))) optimizer->learning_rate = rate;
    return cm_scope_leave(scope);
}

double cm_learning_rate(cm_optimizer *optimizer) {
    if (cm_check(optimizer, &optimizer_class, __func__)) return NAN;
    double held = cm_item(optimizer->rate); /* which may have been assigned since */
    return held == (double)(float)optimizer->learning_rate ? optimizer->learning_rate : held;
}

const cm_named *cm_optimizer_variables(cm_optimizer *optimizer) {
    static const cm_named none;
    if (cm_check(optimizer, &optimizer_class, __func__)) return &none;
    size_t count = optimizer->count, length = 2;
    cm_named *list = cm_temporary(count * optimizer->width + 3, sizeof *list);
    if (!list) return &none;
    list[0] = (cm_named){"optimizer.learning_rate", cm_share(optimizer->rate)};
    list[1] = (cm_named){"optimizer.steps", cm_share(optimizer->steps)};
    for (size_t i = 0; i < count; i++) {
        for (size_t moment = 1; moment < optimizer->width; moment++) {
            const char *name =
                cm_format("%s.%s", optimizer->paths[i], optimizer->moments[moment - 1]);
            if (!name) return &none;
            list[length++] = (cm_named){name, cm_share(optimizer->variables[moment * count + i])};
        }
    }
    return list;
}

/* ---- Stepping ---- */

static cm_tensor *next_steps(const cm_optimizer *optimizer, cm_tensor *const gradients[]) {
    float *taken = cm_temporary(optimizer->count, sizeof *taken);
    if (!taken) return cm_failure();
    for (size_t i = 0; i < optimizer->count; i++) taken[i] = gradients[i] != NULL;
    cm_tensor *increments = cm_tensor_new(CM_F32, optimizer->steps->type.shape, taken);
    return cm_add(optimizer->steps, cm_to(increments, cm_device_of(optimizer->steps)));
}

static cm_tensor *new_values(const cm_optimizer *optimizer, size_t i, cm_tensor *gradient,
                             cm_tensor *steps) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *parameter = optimizer->variables[i];
    cm_device *device = cm_device_of(parameter);
    cm_dtype dtype = working_dtype(parameter);
    cm_update update = {
        .gradient = cm_cast(gradient, dtype),
        .rate = cm_cast(optimizer->rate, dtype),
        .step = cm_cast(cm_to(cm_squeeze(cm_slice(steps, 0, i, i + 1), 0), device), dtype),
    };
    for (size_t v = 0; v < optimizer->width; v++)
        update.values[v] =
            cm_cast(cm_to(optimizer->variables[v * optimizer->count + i], device), dtype);
    return cm_scope_return(scope, optimizer->formula(optimizer->settings, &update));
}

/* A NULL gradient leaves its parameter alone. */
static cm_status take_step(const cm_optimizer *optimizer, cm_tensor *const gradients[]) {
    size_t most = optimizer->count * optimizer->width + 1, count = 0;
    cm_tensor **variables = cm_temporary(2 * most, sizeof(cm_tensor *));
    if (!variables) return CM_ERROR_MEMORY;
    cm_tensor **values = variables + most, *steps = next_steps(optimizer, gradients);
    for (size_t i = 0; i < optimizer->count; i++) {
        cm_tensor *updated = gradients[i] ? new_values(optimizer, i, gradients[i], steps) : NULL;
        for (size_t v = 0; updated && v < optimizer->width; v++, count++) {
            variables[count] = optimizer->variables[v * optimizer->count + i];
            values[count] = cm_cast(cm_at(updated, (int)v), variables[count]->type.dtype);
        }
    }
    variables[count] = optimizer->steps;
    values[count] = steps;
    CM_TRY(cm_scope_status());
    return cm_assign_all(variables, values, count + 1);
}

/* With no `loss`, the gradients are those that have accumulated. */
static cm_status step(cm_optimizer *optimizer, cm_tensor *loss, const char *function) {
    CM_TRY(cm_check(optimizer, &optimizer_class, function));
    if (cm_scope_is_open()) CM_TRY(cm_scope_status());
    cm_scope scope = cm_scope_begin();
    cm_tensor **gradients = cm_temporary(optimizer->count, sizeof(cm_tensor *));
    if (gradients && loss)
        cm_loss_gradients(loss, optimizer->variables, optimizer->count, gradients, function);
    cm_no_grad();
    cm_set_precision(NULL);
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
    CM_TRY(cm_check(optimizer, &optimizer_class, __func__));
    for (size_t i = 0; i < optimizer->count; i++) CM_TRY(cm_clear_grad(optimizer->variables[i]));
    return CM_OK;
}
