/* At a kink, the gradient is the one that PyTorch takes. No branch of a `where` may overflow, or it
 * would spoil the gradient. */
#include "ops/activation.h"

#include <cameo/functional.h>

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

static cm_tensor *times(cm_tensor *x, double factor) {
    return factor == 1 ? x : cm_mul(x, cm_scalar(factor));
}

static cm_tensor *capped(cm_tensor *x, double cap) {
    return cm_where(cm_greater_equal(x, cm_scalar(cap)), cm_scalar(cap), cm_relu(x));
}

static cm_tensor *exponential(cm_tensor *x, double alpha) {
    cm_tensor *above = cm_greater(x, ZERO);
    return cm_where(above, x, times(cm_sub(cm_exp(cm_where(above, ZERO, x)), ONE), alpha));
}

/* x times a step that rises from -1 to 1, taken from 0 to 1. */
static cm_tensor *gated(cm_tensor *x, cm_tensor *step) {
    return cm_mul(times(x, 0.5), cm_add(step, ONE));
}

static cm_tensor *bent(cm_tensor *x) {
    return cm_mul(x, cm_add(times(cm_mul(x, x), CM_GELU_BEND), ONE));
}

/* log(1 + t) for t = exp(-|x|). Adding back what 1 + t rounds away keeps the tail accurate. */
static cm_tensor *soft_ramp(cm_tensor *x) {
    cm_tensor *t = cm_exp(cm_neg(cm_abs(x))), *sum = cm_add(t, ONE);
    cm_tensor *lost = cm_div(cm_sub(t, cm_sub(sum, ONE)), sum);
    return cm_add(cm_relu(x), cm_add(cm_log(sum), lost));
}

/* The body's two kinks cancel at zero, but their gradients do not. */
static void softplus_gradient(const cm_pullback *pullback) {
    pullback->results[0] = cm_mul(pullback->upstream[0], cm_sigmoid(pullback->inputs[0]));
}

/* With s the step, it is (1 + s + x s') / 2, in half the steps that the body's gradient takes. */
static void gelu_gradient(const cm_pullback *pullback) {
    cm_tensor *x =
        cm_cast(pullback->inputs[0], cm_dtype_promote(pullback->inputs[0]->type.dtype, CM_F32));
    cm_tensor *square = cm_mul(x, x), *step, *slope;
    if (pullback->op->variant == CM_GELU) {
        step = cm_erf(times(x, CM_ROOT_HALF));
        slope = times(cm_exp(times(square, -0.5)), CM_ROOT_TWO_OVER_PI);
    } else {
        step = cm_tanh(times(bent(x), CM_ROOT_TWO_OVER_PI));
        cm_tensor *inner = cm_add(times(square, 3 * CM_GELU_BEND), ONE);
        slope = cm_mul(cm_sub(ONE, cm_mul(step, step)), times(inner, CM_ROOT_TWO_OVER_PI));
    }
    pullback->results[0] =
        cm_mul(pullback->upstream[0], times(cm_add(cm_add(step, ONE), cm_mul(x, slope)), 0.5));
}

#define BODY(name, formula)                                         \
    static cm_tensor *name##_body(const cm_request *request) {      \
        const cm_activation_attributes *with = request->attributes; \
        cm_tensor *x = request->inputs[0];                          \
        (void)with;                                                 \
        return formula;                                             \
    }

BODY(relu6, capped(x, 6))
BODY(leaky_relu, cm_where(cm_greater(x, ZERO), x, times(x, with->alpha)))
BODY(elu, exponential(x, with->alpha))
BODY(selu, times(exponential(x, with->alpha), with->beta))
BODY(gelu, gated(x, cm_erf(times(x, CM_ROOT_HALF))))
BODY(gelu_tanh, gated(x, cm_tanh(times(bent(x), CM_ROOT_TWO_OVER_PI))))
BODY(swish, cm_mul(x, cm_sigmoid(times(x, with->alpha))))
BODY(softplus, soft_ramp(x))
BODY(mish, cm_mul(x, cm_tanh(cm_softplus(x))))
BODY(hard_sigmoid, capped(cm_add(times(x, with->alpha), cm_scalar(with->beta)), 1))
BODY(hard_swish, cm_mul(x, cm_hardsigmoid(x)))

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    if (!cm_dtype_is_float(signature->inputs[0]->dtype)) return "it needs floats";
    return cm_infer_same(signature, outputs);
}

#define ROW(activation, its_name, ...)                                              \
    [activation] = {.name = #its_name,                                              \
                    CM_ATTRIBUTES(cm_activation_attributes,                         \
                                  CM_FIELD(cm_activation_attributes, FLOAT, alpha), \
                                  CM_FIELD(cm_activation_attributes, FLOAT, beta)), \
                    .infer = infer,                                                 \
                    .variant = activation,                                          \
                    .body = its_name##_body,                                        \
                    __VA_ARGS__}

const cm_op cm_activation_ops[CM_ACTIVATION_COUNT] = {
    ROW(CM_RELU6, relu6, ),
    ROW(CM_LEAKY_RELU, leaky_relu, ),
    ROW(CM_ELU, elu, ),
    ROW(CM_SELU, selu, ),
    ROW(CM_GELU, gelu, .gradient = gelu_gradient),
    ROW(CM_GELU_TANH, gelu_tanh, .gradient = gelu_gradient),
    ROW(CM_SWISH, swish, ),
    ROW(CM_SOFTPLUS, softplus, .gradient = softplus_gradient),
    ROW(CM_MISH, mish, ),
    ROW(CM_HARD_SIGMOID, hard_sigmoid, ),
    ROW(CM_HARD_SWISH, hard_swish, ),
};

cm_tensor *cm_activate(cm_activation activation, cm_tensor *x, double alpha, double beta) {
    return CM_APPLY(&cm_activation_ops[activation], (&(cm_activation_attributes){alpha, beta}), x);
}

#define FUNCTION(name, activation, alpha, beta)         \
    cm_tensor *name(cm_tensor *x) {                     \
        return cm_activate(activation, x, alpha, beta); \
    }

FUNCTION(cm_relu6, CM_RELU6, 0, 0)
FUNCTION(cm_selu, CM_SELU, 1.6732632423543772, 1.0507009873554805)
FUNCTION(cm_gelu, CM_GELU, 0, 0)
FUNCTION(cm_gelu_tanh, CM_GELU_TANH, 0, 0)
FUNCTION(cm_silu, CM_SWISH, 1, 0)
FUNCTION(cm_softplus, CM_SOFTPLUS, 0, 0)
FUNCTION(cm_mish, CM_MISH, 0, 0)
FUNCTION(cm_hardsigmoid, CM_HARD_SIGMOID, 1.0 / 6, 0.5)
FUNCTION(cm_hardswish, CM_HARD_SWISH, 0, 0)

cm_tensor *cm_leaky_relu(cm_tensor *x, double slope) {
    return cm_activate(CM_LEAKY_RELU, x, slope, 0);
}

cm_tensor *cm_elu(cm_tensor *x, double alpha) {
    return cm_activate(CM_ELU, x, alpha, 0);
}
