/* Activation functions. No branch of a `where` may overflow, or it would spoil the gradient. */
#include "onnx/import/operators.h"

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

static cm_tensor *setting(const cm_onnx_node *node, const char *name, float otherwise) {
    return cm_scalar(cm_float_attribute(node, name, otherwise));
}

static cm_tensor *leaky(cm_tensor *x, cm_tensor *slope) {
    return cm_where(cm_less(x, ZERO), cm_mul(x, slope), x);
}

/* alpha (exp(x / width) - 1) below zero. */
static cm_tensor *exponential(cm_tensor *x, cm_tensor *alpha, cm_tensor *width) {
    cm_tensor *above = cm_greater(x, ZERO), *low = cm_where(above, ZERO, x);
    return cm_where(above, x, cm_mul(cm_sub(cm_exp(width ? cm_div(low, width) : low), ONE), alpha));
}

static cm_tensor *ramp(cm_tensor *x, cm_tensor *alpha, cm_tensor *beta) {
    return cm_minimum(cm_relu(cm_add(cm_mul(x, alpha), beta)), ONE);
}

/* log(1 + t) for t = exp(-|x|). Adding back what 1 + t rounds away keeps the tail accurate. */
static cm_tensor *softplus_of(cm_tensor *x) {
    cm_tensor *t = cm_exp(cm_neg(cm_abs(x))), *sum = cm_add(t, ONE);
    cm_tensor *lost = cm_div(cm_sub(t, cm_sub(sum, ONE)), sum);
    return cm_add(cm_maximum(x, ZERO), cm_add(cm_log(sum), lost));
}

#define ACTIVATION(name, formula)                                            \
    static cm_tensor *name(const cm_onnx_node *node, cm_tensor *const x[]) { \
        (void)node;                                                          \
        return formula;                                                      \
    }

ACTIVATION(leaky_relu, leaky(x[0], setting(node, "alpha", 0.01f)))
ACTIVATION(prelu, leaky(x[0], x[1]))
ACTIVATION(thresholded_relu, cm_where(cm_greater(x[0], setting(node, "alpha", 1)), x[0], ZERO))
ACTIVATION(elu, exponential(x[0], setting(node, "alpha", 1), NULL))
ACTIVATION(celu, exponential(x[0], setting(node, "alpha", 1), setting(node, "alpha", 1)))
ACTIVATION(selu, cm_mul(exponential(x[0], setting(node, "alpha", 1.67326319f), NULL),
                        setting(node, "gamma", 1.05070102f)))
ACTIVATION(hard_sigmoid, ramp(x[0], setting(node, "alpha", 0.2f), setting(node, "beta", 0.5f)))
ACTIVATION(hard_swish, cm_mul(x[0], ramp(x[0], cm_scalar(1.0 / 6), cm_scalar(0.5))))
ACTIVATION(swish, cm_mul(x[0], cm_sigmoid(cm_mul(x[0], setting(node, "alpha", 1)))))
ACTIVATION(softsign, cm_div(x[0], cm_add(cm_abs(x[0]), ONE)))
ACTIVATION(softplus, softplus_of(x[0]))
ACTIVATION(mish, cm_mul(x[0], cm_tanh(softplus_of(x[0]))))

static cm_tensor *gelu(const cm_onnx_node *node, cm_tensor *const x[]) {
    static const double root_half = 0.7071067811865476, root_two_over_pi = 0.7978845608028654;
    int approximate;
    CM_REQUIRE(cm_choice_attribute(node, "approximate", CM_NAMES("none", "tanh"), &approximate));
    cm_tensor *step;
    if (approximate) {
        cm_tensor *bend = cm_add(cm_mul(cm_mul(x[0], x[0]), cm_scalar(0.044715)), ONE);
        step = cm_tanh(cm_mul(cm_mul(x[0], bend), cm_scalar(root_two_over_pi)));
    } else {
        step = cm_erf(cm_mul(x[0], cm_scalar(root_half)));
    }
    return cm_mul(cm_mul(x[0], cm_scalar(0.5)), cm_add(step, ONE));
}

/* Before opset 13 it spans every axis from "axis" on. The variant asks for the logarithm. */
static cm_tensor *softmax(const cm_onnx_node *node, cm_tensor *const x[]) {
    bool spans = node->opset < 13;
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, spans ? 1 : -1, x[0]->type.shape.rank, &axis));
    cm_tensor *rows = spans ? cm_flatten(x[0], axis) : x[0];
    return cm_reshape(node->variant ? cm_log_softmax(rows, axis) : cm_softmax(rows, axis),
                      x[0]->type.shape);
}

const cm_operator cm_activation_operators[] = {
    {"LeakyRelu", 6, 0, "T", "alpha:f", leaky_relu, .in_f32 = true},
    {"PRelu", 7, 0, "TT", "", prelu},
    {"ThresholdedRelu", 10, 0, "T", "alpha:f", thresholded_relu, .in_f32 = true},
    {"Elu", 6, 0, "T", "alpha:f", elu, .in_f32 = true},
    {"Celu", 12, 0, "T", "alpha:f", celu, .in_f32 = true},
    {"Selu", 6, 0, "T", "alpha:f gamma:f", selu, .in_f32 = true},
    {"HardSigmoid", 6, 0, "T", "alpha:f beta:f", hard_sigmoid, .in_f32 = true},
    {"HardSwish", 14, 0, "T", "", hard_swish, .in_f32 = true},
    {"Swish", 24, 0, "T", "alpha:f", swish, .in_f32 = true},
    {"Softsign", 1, 0, "T", "", softsign, .in_f32 = true},
    {"Softplus", 1, 0, "T", "", softplus, .in_f32 = true},
    {"Mish", 18, 0, "T", "", mish, .in_f32 = true},
    {"Gelu", 20, 0, "T", "approximate:s", gelu, .in_f32 = true},
    {"Softmax", 1, 0, "T", "axis:i", softmax, false},
    {"LogSoftmax", 1, 0, "T", "axis:i", softmax, true},
    {0},
};
