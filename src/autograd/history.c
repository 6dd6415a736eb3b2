/* Choosing what has history, and the gradients that variables accumulate. */
#include "autograd/autograd.h"
#include "trace/apply.h"
#include "trace/variable.h"

#include <cameo/autograd.h>

static cm_status check_float(const cm_tensor *x, const char *function) {
    if (cm_dtype_is_float(x->type.dtype)) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "%s: only floats have gradients, not %s", function,
                    cm_type_text(&x->type).chars);
}

cm_status cm_set_trainable(cm_tensor *variable, bool trainable) {
    CM_TRY(cm_check_variable(variable, __func__));
    if (trainable) CM_TRY(check_float(variable, __func__));
    variable->slot->trainable = trainable;
    return CM_OK;
}

cm_tensor *cm_parameter(cm_tensor *value) {
    CM_REQUIRE_TENSOR(value);
    CM_REQUIRE(check_float(value, __func__));
    cm_tensor *variable = cm_variable(value);
    return cm_set_trainable(variable, true) ? cm_failure() : variable;
}

cm_tensor *cm_watch(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(check_float(x, __func__));
    return cm_alias(cm_resolve(x, __func__), true);
}

cm_tensor *cm_detach(cm_tensor *x) {
    x = cm_resolve(x, __func__);
    return cm_status_of(x) || x->requires_grad ? cm_alias(x, false) : cm_share(x);
}

bool cm_requires_grad(const cm_tensor *x) {
    if (cm_check_tensor(x, __func__)) return false;
    return x->slot ? cm_variable_is_trainable((cm_tensor *)x) : x->requires_grad;
}

cm_tensor *cm_gradient_slot(cm_tensor *variable) {
    if (variable->slot->gradient) return variable->slot->gradient;
    cm_tensor *slot = cm_variable_empty(&variable->type);
    if (!cm_status_of(slot)) variable->slot->gradient = cm_retain(slot);
    return slot;
}

cm_tensor *cm_grad(cm_tensor *variable) {
    CM_REQUIRE(cm_check_variable(variable, __func__));
    cm_tensor *slot = cm_gradient_slot(variable);
    if (cm_status_of(slot)) return slot;
    return cm_variable_is_filled(slot) ? cm_variable_read(slot) : NULL;
}

cm_status cm_clear_grad(cm_tensor *variable) {
    CM_TRY(cm_check_variable(variable, __func__));
    cm_tensor *slot = cm_gradient_slot(variable);
    CM_TRY(cm_status_of(slot));
    return cm_assign_all(&slot, &(cm_tensor *){NULL}, 1);
}
