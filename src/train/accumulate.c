/* The mean gradient of several batches, kept where cm_backward keeps its sum. */
#include "autograd/autograd.h"
#include "trace/variable.h"
#include "train/optimizer.h"

#include <cameo/ops.h>

/* Sets `*filled` if the slot was empty. */
static cm_status fill(cm_tensor *parameter, bool *filled) {
    cm_tensor *slot = cm_gradient_slot(parameter);
    CM_TRY(cm_status_of(slot));
    if (slot->slot->value) return CM_OK;
    cm_tensor *zeros = cm_zeros_for(parameter, parameter->type.dtype);
    CM_TRY(cm_status_of(zeros));
    cm_variable_set(slot, zeros);
    *filled = true;
    return CM_OK;
}

cm_status cm_refill_gradients(cm_optimizer *optimizer, bool *cleared) {
    for (size_t i = 0; i < optimizer->count; i++)
        if (optimizer->trainees[i].accumulates) CM_TRY(fill(optimizer->variables[i], cleared));
    return CM_OK;
}

/* The old mean may be infinite, after an overflow, so it is dropped by choice and not by weight. */
static cm_tensor *blend(cm_tensor *mean, cm_tensor *gradient, cm_tensor *share) {
    share = cm_to(share, cm_device_of(mean));
    cm_tensor *moved = cm_add(mean, cm_mul(cm_sub(gradient, mean), share));
    return cm_cast(cm_where(cm_less(share, cm_scalar(1)), moved, gradient), mean->type.dtype);
}

cm_status cm_accumulate(cm_optimizer *optimizer, cm_tensor *const gradients[], cm_tensor *share) {
    cm_tensor **slots = cm_temporary(2 * optimizer->count, sizeof(cm_tensor *));
    if (!slots) return CM_ERROR_MEMORY;
    cm_tensor **means = slots + optimizer->count;
    size_t count = 0;
    for (size_t i = 0; i < optimizer->count; i++) {
        cm_tensor *parameter = optimizer->variables[i];
        bool *accumulates = &optimizer->trainees[i].accumulates;
        if (gradients[i]) *accumulates = true;
        if (!*accumulates || !cm_variable_is_trainable(parameter)) continue;
        CM_TRY(fill(parameter, &(bool){false}));
        slots[count] = cm_gradient_slot(parameter);
        means[count] = blend(slots[count], gradients[i] ? gradients[i] : cm_scalar(0), share);
        count++;
    }
    CM_TRY(cm_scope_status());
    return cm_assign_all(slots, means, count);
}
