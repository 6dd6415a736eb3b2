/* What all optimizers share. A method supplies only its formula, written with ops. */
#ifndef CM_TRAIN_OPTIMIZER_H
#define CM_TRAIN_OPTIMIZER_H

#include "tensor/tensor.h"

#include <cameo/optimizer.h>

enum { CM_MOST_MOMENTS = 2 };

/* One parameter's update. All are on its device and of one type, F32 for a half. */
typedef struct cm_update {
    cm_tensor *values[1 + CM_MOST_MOMENTS]; /* the parameter, then its moments */
    cm_tensor *gradient, *rate;
    cm_tensor *step; /* from 1, counting only the steps that this parameter took */
} cm_update;

/* Returns a tuple of the new values. */
typedef cm_tensor *cm_formula(const void *settings, const cm_update *update);

/* Moments start at zero, and `moments`, a static list, names them. The optimizer keeps a copy of
 * `settings`. */
cm_optimizer *cm_optimizer_new(cm_module *module, double rate, cm_formula *formula,
                               const char *const moments[], const void *settings,
                               size_t settings_size, const char *function);

#endif
