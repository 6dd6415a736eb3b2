#include "base/pattern.h"
#include "nn/module.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>
#include <cameo/parameters.h>

/* ---- Freezing ---- */

static cm_status set_matching(cm_module *module, const char *pattern, bool trainable,
                              const char *function) {
    CM_TRY(cm_check_module(module, function));
    if (!pattern) return cm_raise(CM_ERROR_ARGUMENT, "%s: the pattern is NULL", function);
    cm_scope scope = cm_scope_begin();
    const cm_named *first = cm_parameters(module), *named = first;
    bool found = false;
    for (; named->name; named++) {
        if (!cm_matches(pattern, named->name)) continue;
        cm_set_trainable(named->tensor, trainable);
        found = true;
    }
    if (!found && first->name)
        cm_fail(CM_ERROR_ARGUMENT, "no parameter matches '%s'; their paths run from '%s' to '%s'",
                pattern, first->name, named[-1].name);
    else if (!found)
        cm_fail(CM_ERROR_ARGUMENT, "no parameter matches '%s': the model has none", pattern);
    return cm_scope_leave(scope);
}

cm_status cm_freeze(cm_module *module, const char *pattern) {
    return set_matching(module, pattern, false, __func__);
}

cm_status cm_unfreeze(cm_module *module, const char *pattern) {
    return set_matching(module, pattern, true, __func__);
}

/* ---- Flat buffers ---- */

struct selection {
    cm_tensor **variables;
    size_t count, size;
};

static cm_status select_set(cm_module *module, cm_parameter_set set, struct selection *selection,
                            const char *function) {
    CM_TRY(cm_check_module(module, function));
    if (set != CM_ALL_PARAMETERS && set != CM_TRAINABLE_PARAMETERS)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: %d is not a set of parameters", function, (int)set);
    const cm_named *all = cm_parameters(module);
    size_t count = 0;
    while (all[count].name) count++;
    selection->variables = cm_temporary(count, sizeof(cm_tensor *));
    CM_TRY(cm_scope_status());
    for (; all->name; all++) {
        if (set == CM_TRAINABLE_PARAMETERS && !cm_requires_grad(all->tensor)) continue;
        selection->variables[selection->count++] = all->tensor;
        selection->size += (size_t)cm_element_count(all->tensor);
    }
    return CM_OK;
}

static cm_status check_buffer(const struct selection *selection, const float buffer[], size_t size,
                              const char *function) {
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "%s: call it outside a trace", function);
    if (size != selection->size)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the parameters take %zu floats, not %zu", function,
                        selection->size, size);
    return buffer || !size ? CM_OK
                           : cm_raise(CM_ERROR_ARGUMENT, "%s: the buffer is NULL", function);
}

size_t cm_flat_size(cm_module *module, cm_parameter_set set) {
    cm_scope scope = cm_scope_begin();
    struct selection selection = {0};
    select_set(module, set, &selection, __func__);
    return cm_scope_leave(scope) ? 0 : selection.size;
}

static cm_status copy_out(const struct selection *selection, float *next) {
    cm_no_grad();
    for (size_t i = 0; i < selection->count; i++) {
        cm_scope scope = cm_scope_begin();
        size_t count = (size_t)cm_element_count(selection->variables[i]);
        const float *elements = cm_data(cm_cast(selection->variables[i], CM_F32));
        if (elements && count) next = mempcpy(next, elements, count * sizeof *next);
        CM_TRY(cm_scope_leave(scope));
    }
    return CM_OK;
}

cm_status cm_get_flat(cm_module *module, cm_parameter_set set, float buffer[], size_t size) {
    cm_scope scope = cm_scope_begin();
    struct selection selection = {0};
    if (!select_set(module, set, &selection, __func__) &&
        !check_buffer(&selection, buffer, size, __func__))
        copy_out(&selection, buffer);
    return cm_scope_leave(scope);
}

static cm_status copy_in(const struct selection *selection, const float *next) {
    cm_tensor **values = cm_temporary(selection->count, sizeof(cm_tensor *));
    if (!values) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < selection->count; i++) {
        const cm_type *type = &selection->variables[i]->type;
        values[i] = cm_cast(cm_tensor_new(CM_F32, type->shape, next), type->dtype);
        if (next) next += cm_element_count(selection->variables[i]);
    }
    return cm_assign_all(selection->variables, values, selection->count);
}

cm_status cm_set_flat(cm_module *module, cm_parameter_set set, const float buffer[], size_t size) {
    cm_scope scope = cm_scope_begin();
    struct selection selection = {0};
    if (!select_set(module, set, &selection, __func__) &&
        !check_buffer(&selection, buffer, size, __func__))
        copy_in(&selection, buffer);
    return cm_scope_leave(scope);
}
