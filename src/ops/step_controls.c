#include "ops/step_controls.h"

#include <cameo/ops.h>
#include <cameo/optimizer.h>

#include <math.h>

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

/* ---- The gradients' norm ---- */

static const char *infer_squares(const cm_signature *signature, cm_type outputs[]) {
    outputs[0] = *signature->inputs[1];
    bool alike = signature->inputs[0]->dtype == outputs[0].dtype;
    if (!alike || !cm_dtype_is_float(outputs[0].dtype)) return "it needs floats of one type";
    return outputs[0].shape.rank ? "the factor must be a scalar" : NULL;
}

static cm_tensor *squares_body(const cm_request *request) {
    return cm_sum(cm_square(cm_mul(request->inputs[0], request->inputs[1])));
}

const cm_op cm_op_sum_of_squares = {
    .name = "sum_of_squares",
    .infer = infer_squares,
    .family = CM_FAMILY_OPTIMIZER,
    .variant = CM_SUM_OF_SQUARES,
    .body = squares_body,
};

/* Unscaling first keeps a large scale from overflowing the squares. */
static cm_tensor *norm_of(cm_tensor *const gradients[], int count, cm_tensor *unscale) {
    cm_tensor *total = NULL;
    for (int i = 0; i < count; i++) {
        cm_tensor *factor = cm_cast(unscale, gradients[i]->type.dtype);
        cm_tensor *squares = CM_APPLY(&cm_op_sum_of_squares, NULL, gradients[i], factor);
        total = i ? cm_add(total, squares) : squares;
    }
    return count ? cm_cast(cm_sqrt(total), CM_F32) : cm_constant(CM_F32, 0);
}

/* ---- The schedule ---- */

static cm_tensor *decay_after(const cm_step_attributes *with, cm_tensor *done) {
    cm_tensor *since = cm_relu(cm_sub(done, cm_scalar((double)with->warmup_steps)));
    cm_tensor *spans = cm_div(since, cm_scalar((double)with->decay_steps));
    if (with->schedule == CM_STEP_DECAY)
        return cm_pow(cm_scalar(with->decay_factor), cm_floor(spans));
    cm_tensor *left = cm_relu(cm_sub(ONE, spans));
    /* This is (1 + cos(pi spans)) / 2, and does not cancel near the end. */
    if (with->schedule == CM_COSINE_DECAY)
        left = cm_square(cm_sin(cm_mul(left, cm_scalar(M_PI_2))));
    return cm_add(cm_mul(left, cm_scalar(1 - with->decay_factor)), cm_scalar(with->decay_factor));
}

cm_tensor *cm_rate_after(const cm_step_attributes *attributes, cm_tensor *rate, cm_tensor *done) {
    if (attributes->warmup_steps) {
        cm_tensor *share = cm_div(cm_add(done, ONE), cm_scalar((double)attributes->warmup_steps));
        rate = cm_mul(rate, cm_minimum(share, ONE));
    }
    return attributes->schedule ? cm_mul(rate, decay_after(attributes, done)) : rate;
}

/* ---- The whole ---- */

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *steps = &signature->inputs[CM_STEP_STEPS]->shape;
    for (int i = 0; i < signature->input_count; i++) {
        const cm_type *input = signature->inputs[i];
        if (!cm_dtype_is_float(input->dtype)) return "it needs floats";
        if (i >= CM_STEP_GRADIENTS) continue;
        bool counts = i == CM_STEP_STEPS || i == CM_STEP_TAKEN;
        if (input->dtype != CM_F32 ||
            cm_shape_differs(&input->shape, counts ? steps : &CM_SCALAR_SHAPE))
            return "the counters must be F32, and scalars but for the steps";
    }
    for (int i = 0; i < CM_STEP_OUTPUTS; i++)
        outputs[i] = (cm_type){CM_F32, i == CM_STEP_STEPS ? *steps : CM_SCALAR_SHAPE};
    return NULL;
}

/* Takes back a step whose gradients are not finite, and moves the scale as GradScaler does. */
static void settle_scale(const cm_request *request, cm_tensor *out[]) {
    const cm_step_attributes *with = request->attributes;
    cm_tensor *const *in = request->inputs, *finite = cm_isfinite(out[CM_STEP_NORM]);
    out[CM_STEP_FACTOR] = cm_where(finite, out[CM_STEP_FACTOR], cm_scalar(-1));
    for (int i = CM_STEP_STEPS; i <= CM_STEP_SCHEDULED; i++)
        out[i] = cm_where(finite, out[i], in[i]);
    cm_tensor *streak = cm_where(finite, cm_add(in[CM_STEP_STREAK], ONE), ZERO);
    cm_tensor *is_due = cm_greater_equal(streak, cm_scalar((double)with->growth_interval));
    cm_tensor *scale = in[CM_STEP_SCALE], *doubled = cm_add(scale, scale);
    cm_tensor *grown = cm_where(is_due, cm_where(cm_isfinite(doubled), doubled, scale), scale);
    out[CM_STEP_SCALE] = cm_where(finite, grown, cm_mul(scale, cm_scalar(0.5)));
    out[CM_STEP_STREAK] = cm_where(is_due, ZERO, streak);
}

static cm_tensor *body(const cm_request *request) {
    const cm_step_attributes *with = request->attributes;
    cm_tensor *const *in = request->inputs, *out[CM_STEP_OUTPUTS];
    for (int i = 0; i < CM_STEP_SHARED; i++) out[i] = in[i];
    out[CM_STEP_RATE] = cm_rate_after(with, in[CM_STEP_RATE], in[CM_STEP_SCHEDULED]);
    out[CM_STEP_STEPS] = cm_add(in[CM_STEP_STEPS], in[CM_STEP_TAKEN]);
    if (cm_has_schedule(with)) out[CM_STEP_SCHEDULED] = cm_add(in[CM_STEP_SCHEDULED], ONE);

    cm_tensor *factor =
        with->growth_interval ? cm_reciprocal(in[CM_STEP_SCALE]) : cm_constant(CM_F32, 1);
    cm_tensor *norm =
        norm_of(in + CM_STEP_GRADIENTS, request->input_count - CM_STEP_GRADIENTS, factor);
    if (with->clip_norm > 0) {
        cm_tensor *share = cm_div(cm_scalar(with->clip_norm), cm_add(norm, cm_scalar(1e-6)));
        factor = cm_mul(factor, cm_minimum(share, ONE));
    }
    out[CM_STEP_FACTOR] = factor;
    out[CM_STEP_NORM] = norm;
    if (with->growth_interval) settle_scale(request, out);
    return cm_tuple_new(out, CM_STEP_OUTPUTS);
}

#define FIELD(kind, name) CM_FIELD(cm_step_attributes, kind, name)

const cm_op cm_op_step_controls = {
    .name = "step_controls",
    CM_ATTRIBUTES(cm_step_attributes, FIELD(FLOAT, clip_norm), FIELD(FLOAT, decay_factor),
                  FIELD(INTEGER, schedule), FIELD(INTEGER, warmup_steps),
                  FIELD(INTEGER, decay_steps), FIELD(INTEGER, growth_interval)),
    .extra_outputs = CM_STEP_OUTPUTS - 1,
    .infer = infer,
    .family = CM_FAMILY_OPTIMIZER,
    .variant = CM_STEP_CONTROLS,
    .body = body,
};
