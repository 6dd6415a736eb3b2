/* Activation functions. */
#include "onnx/import/operators.h"
#include "ops/activation.h"

#define ZERO cm_scalar(0)
#define ONE cm_scalar(1)

static double setting(const cm_onnx_node *node, const char *name, float otherwise) {
    return cm_float_attribute(node, name, otherwise);
}

static cm_tensor *widened_elu(cm_tensor *x, cm_tensor *width) {
    return cm_where(cm_greater(x, ZERO), x, cm_mul(cm_elu(cm_div(x, width), 1), width));
}

#define ACTIVATION(name, formula)                                            \
    static cm_tensor *name(const cm_onnx_node *node, cm_tensor *const x[]) { \
        (void)node;                                                          \
        return formula;                                                      \
    }

ACTIVATION(leaky_relu, cm_leaky_relu(x[0], setting(node, "alpha", 0.01f)))
ACTIVATION(prelu, cm_where(cm_less(x[0], ZERO), cm_mul(x[0], x[1]), x[0]))
ACTIVATION(thresholded_relu,
           cm_where(cm_greater(x[0], cm_scalar(setting(node, "alpha", 1))), x[0], ZERO))
ACTIVATION(elu, cm_elu(x[0], setting(node, "alpha", 1)))
ACTIVATION(celu, widened_elu(x[0], cm_scalar(setting(node, "alpha", 1))))
ACTIVATION(selu, cm_activate(CM_SELU, x[0], setting(node, "alpha", 1.67326319f),
                             setting(node, "gamma", 1.05070102f)))
ACTIVATION(hard_sigmoid, cm_activate(CM_HARD_SIGMOID, x[0], setting(node, "alpha", 0.2f),
                                     setting(node, "beta", 0.5f)))
ACTIVATION(hard_swish, cm_hardswish(x[0]))
ACTIVATION(swish, cm_activate(CM_SWISH, x[0], setting(node, "alpha", 1), 0))
ACTIVATION(softsign, cm_div(x[0], cm_add(cm_abs(x[0]), ONE)))
ACTIVATION(softplus, cm_softplus(x[0]))
ACTIVATION(mish, cm_mish(x[0]))

static cm_tensor *gelu(const cm_onnx_node *node, cm_tensor *const x[]) {
    int approximate;
    CM_REQUIRE(cm_choice_attribute(node, "approximate", CM_NAMES("none", "tanh"), &approximate));
    return approximate ? cm_gelu_tanh(x[0]) : cm_gelu(x[0]);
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
    {"LeakyRelu", 6, 0, "T", "alpha:f", leaky_relu},
    {"PRelu", 7, 0, "TT", "", prelu},
    {"ThresholdedRelu", 10, 0, "T", "alpha:f", thresholded_relu, .in_f32 = true},
    {"Elu", 6, 0, "T", "alpha:f", elu},
    {"Celu", 12, 0, "T", "alpha:f", celu, .in_f32 = true},
    {"Selu", 6, 0, "T", "alpha:f gamma:f", selu},
    {"HardSigmoid", 6, 0, "T", "alpha:f beta:f", hard_sigmoid},
    {"HardSwish", 14, 0, "T", "", hard_swish},
    {"Swish", 24, 0, "T", "alpha:f", swish},
    {"Softsign", 1, 0, "T", "", softsign, .in_f32 = true},
    {"Softplus", 1, 0, "T", "", softplus},
    {"Mish", 18, 0, "T", "", mish},
    {"Gelu", 20, 0, "T", "approximate:s", gelu},
    {"Softmax", 1, 0, "T", "axis:i", softmax, false},
    {"LogSoftmax", 1, 0, "T", "axis:i", softmax, true},
    {0},
};
