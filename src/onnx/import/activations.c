/* Activation functions. */
#include "onnx/import/common.h"
#include "ops/activation.h"
#include "ops/norm.h"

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
ACTIVATION(thresholded_relu,
           cm_where(cm_greater(x[0], cm_scalar(setting(node, "alpha", 1))), x[0], ZERO))
ACTIVATION(elu, cm_elu(x[0], setting(node, "alpha", 1)))
ACTIVATION(celu, widened_elu(x[0], cm_scalar(setting(node, "alpha", 1))))
ACTIVATION(selu, cm_activate(CM_SELU, x[0],
                             setting(node, "alpha", node->opset < 6 ? 1.6732f : 1.67326319f),
                             setting(node, "gamma", node->opset < 6 ? 1.0507f : 1.05070102f)))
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

/* Before opset 7, a vector of slopes has one for each channel. */
static cm_tensor *prelu(const cm_onnx_node *node, cm_tensor *const x[]) {
    bool by_channel = node->opset < 7 && x[1]->type.shape.rank == 1;
    cm_tensor *slopes = by_channel ? cm_by_channel(x[1], x[0]->type.shape.rank) : x[1];
    return cm_where(cm_less(x[0], ZERO), cm_mul(x[0], slopes), x[0]);
}

static cm_tensor *shrink(const cm_onnx_node *node, cm_tensor *const x[]) {
    double limit = setting(node, "lambd", 0.5f);
    cm_tensor *wide = cm_cast(x[0], cm_working_float(x[0]->type.dtype));
    cm_tensor *bias = cm_scalar(setting(node, "bias", 0));
    cm_tensor *y = cm_where(cm_greater(wide, cm_scalar(limit)), cm_sub(wide, bias), ZERO);
    y = cm_where(cm_less(wide, cm_scalar(-limit)), cm_add(wide, bias), y);
    return cm_cast(y, x[0]->type.dtype);
}

/* ---- Along an axis ---- */

enum { SOFT, LOGARITHM, HARD };

static cm_tensor *hardmax(cm_tensor *x, int axis) {
    if (cm_dim_is(cm_dim_of(x, axis), 0)) return x;
    cm_tensor *places = cm_count_along(cm_dim_of(x, axis), axis, cm_rank(x), x);
    return cm_cast(cm_equal(places, cm_unsqueeze(cm_argmax(x, axis), axis)), cm_dtype_of(x));
}

/* Before opset 13 it spans every axis from "axis" on. */
static cm_tensor *softmax(const cm_onnx_node *node, cm_tensor *const x[]) {
    static cm_tensor *(*const functions[])(cm_tensor *, int) = {
        [SOFT] = cm_softmax, [LOGARITHM] = cm_log_softmax, [HARD] = hardmax};
    bool spans = node->opset < 13;
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, spans ? 1 : -1, x[0]->type.shape.rank, &axis));
    cm_tensor *rows = spans ? cm_flatten(x[0], axis) : x[0];
    return cm_reshape(functions[node->variant](rows, axis), x[0]->type.shape);
}

const cm_operator cm_activation_operators[] = {
    CM_ROWS_SINCE_1("LeakyRelu", 0, "T", "alpha:f", leaky_relu),
    CM_ROWS_SINCE_1("PRelu", 0, "TT", "", prelu),
    {"Shrink", 9, 0, "T", "lambd:f bias:f", shrink},
    {"ThresholdedRelu", 10, 0, "T", "alpha:f", thresholded_relu, .in_f32 = true},
    CM_ROWS_SINCE_1("Elu", 0, "T", "alpha:f", elu),
    {"Celu", 12, 0, "T", "alpha:f", celu, .in_f32 = true},
    CM_ROWS_SINCE_1("Selu", 0, "T", "alpha:f gamma:f", selu),
    CM_ROWS_SINCE_1("HardSigmoid", 0, "T", "alpha:f beta:f", hard_sigmoid),
    {"HardSwish", 14, 0, "T", "", hard_swish},
    {"Swish", 24, 0, "T", "alpha:f", swish},
    {"Softsign", 1, 0, "T", "", softsign, .in_f32 = true},
    {"Softplus", 1, 0, "T", "", softplus},
    {"Mish", 18, 0, "T", "", mish},
    {"Gelu", 20, 0, "T", "approximate:s", gelu},
    {"Softmax", 1, 0, "T", "axis:i", softmax, SOFT},
    {"LogSoftmax", 1, 0, "T", "axis:i", softmax, LOGARITHM},
    {"Hardmax", 1, 0, "T", "axis:i", softmax, HARD},
    {0},
};
