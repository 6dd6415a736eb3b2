/* All that an optimizer decides once a step, as one composite: the scheduled rate, what the
 * gradients are multiplied by, whether the step is taken, and the counters afterwards. */
#ifndef CM_OPS_STEP_CONTROLS_H
#define CM_OPS_STEP_CONTROLS_H

#include "ops/update.h"

/* The first inputs, and the first outputs: F32, and scalars but for the steps. */
enum {
    CM_STEP_RATE,      /* as it was set; afterwards, as it is scheduled */
    CM_STEP_STEPS,     /* a count for each parameter */
    CM_STEP_SCHEDULED, /* the steps that the schedule has seen */
    CM_STEP_SCALE,     /* of the loss */
    CM_STEP_STREAK,    /* finite steps since the scale changed */
    CM_STEP_SHARED,
};
/* The other inputs: 1 for each parameter that has a gradient, else 0; then any gradients, scaled.
 */
enum { CM_STEP_TAKEN = CM_STEP_SHARED, CM_STEP_GRADIENTS };
/* The other outputs: the factor of ops/update.h, and the norm of the unscaled gradients. */
enum { CM_STEP_FACTOR = CM_STEP_SHARED, CM_STEP_NORM, CM_STEP_OUTPUTS };

/* As in cm_optimizer_options, with the defaults put in. */
typedef struct cm_step_attributes {
    double clip_norm, decay_factor;
    int64_t schedule, warmup_steps, decay_steps;
    int64_t growth_interval; /* 0 without loss scaling */
} cm_step_attributes;
extern const cm_op cm_op_step_controls;

static inline bool cm_has_schedule(const cm_step_attributes *attributes) {
    return attributes->schedule || attributes->warmup_steps;
}

/* The rate of the step that follows `done` others. */
cm_tensor *cm_rate_after(const cm_step_attributes *attributes, cm_tensor *rate, cm_tensor *done);

/* A composite: (x, a scalar factor) gives the sum of (factor x)^2. */
extern const cm_op cm_op_sum_of_squares;

#endif
