/* The activations, normalizations and products that ONNX Runtime's optimizer fuses. */
#include "onnx/import/operators.h"
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/norm.h"

/* ---- Activations ---- */

static cm_tensor *gelu(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_activate((cm_activation)node->variant, x[1] ? CM_MAP(CM_ADD, x[0], x[1]) : x[0], 0,
                       0);
}

static cm_tensor *quick_gelu(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_activate(CM_SWISH, x[0], cm_float_attribute(node, "alpha", 1.702f), 0);
}

/* What the attribute "activation" names, given `count` parameters. */
static cm_tensor *activated(const cm_onnx_node *node, cm_tensor *x, const float given[],
                            size_t count) {
    enum {
        NONE,
        RELU,
        TANH,
        SIGMOID,
        SOFTPLUS,
        HARD_SWISH,
        LEAKY_RELU,
        ELU,
        HARD_SIGMOID,
        SELU,
        CLIP
    };
    static const cm_activation composites[] = {
        [SOFTPLUS] = CM_SOFTPLUS, [HARD_SWISH] = CM_HARD_SWISH,     [LEAKY_RELU] = CM_LEAKY_RELU,
        [ELU] = CM_ELU,           [HARD_SIGMOID] = CM_HARD_SIGMOID, [SELU] = CM_SELU};
    int choice;
    CM_REQUIRE(cm_choice_attribute(node, "activation",
                                   CM_NAMES("", "Relu", "Tanh", "Sigmoid", "Softplus", "HardSwish",
                                            "LeakyRelu", "Elu", "HardSigmoid", "Selu", "Clip"),
                                   &choice));
    size_t needed = choice >= HARD_SIGMOID ? 2 : choice >= LEAKY_RELU ? 1 : 0;
    if (count < needed)
        return cm_fail(CM_ERROR_FORMAT, "its activation needs %zu parameters, not %zu", needed,
                       count);
    if (choice == NONE) return x;
    if (choice == CLIP) return cm_clamp(x, given[0], given[1]);
    if (choice < SOFTPLUS)
        return (choice == RELU ? cm_relu : choice == TANH ? cm_tanh : cm_sigmoid)(x);
    return cm_activate(composites[choice], x, needed ? given[0] : 0, needed > 1 ? given[1] : 0);
}

/* ---- Products ---- */

static cm_tensor *fused_conv(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_attribute_proto *given = cm_attribute(node, "activation_params");
    cm_tensor *y = cm_lower_as(node, "Conv", CM_TENSORS(x[0], x[1], x[2]));
    return activated(node, x[3] ? CM_MAP(CM_ADD, y, x[3]) : y, given ? given->floats : NULL,
                     given ? given->n_floats : 0);
}

static cm_tensor *fused_gemm(const cm_onnx_node *node, cm_tensor *const x[]) {
    const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    float given[CM_COUNT(names)];
    size_t count = 0;
    for (size_t i = 0; i < CM_COUNT(names); i++)
        if (cm_attribute(node, names[i])) given[count++] = cm_attribute(node, names[i])->f;
    return activated(node, cm_lower_as(node, "Gemm", x), given, count);
}

/* With `batch` set, the first axis is the matrices' rows, and comes before the batch's. */
static cm_tensor *turned(const cm_onnx_node *node, cm_tensor *x, const char *batch,
                         const char *matrix) {
    int rank = cm_rank(x);
    for (int axis = 0; cm_integer_attribute(node, batch, 0) && axis < rank - 2; axis++)
        x = cm_transpose(x, axis, axis + 1);
    return rank > 1 && cm_integer_attribute(node, matrix, 0) ? cm_transpose(x, -1, -2) : x;
}

static cm_tensor *fused_matmul(const cm_onnx_node *node, cm_tensor *const x[]) {
    double alpha = cm_float_attribute(node, "alpha", 1);
    cm_tensor *y = cm_matmul(turned(node, x[0], "transBatchA", "transA"),
                             turned(node, x[1], "transBatchB", "transB"));
    return alpha == 1 ? y : cm_mul(y, cm_scalar(alpha));
}

/* ---- Normalizations ---- */

static cm_tensor *layer_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_lower_as(node, "LayerNormalization", x);
}

static cm_tensor *simplified_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *y = cm_lower_as(node, "RMSNormalization", x);
    if (!cm_wants_output(node, 1)) return y;
    int axis, rank = cm_rank(x[0]);
    CM_REQUIRE(cm_axis_attribute(node, -1, rank, &axis));
    cm_tensor *squares = cm_mean(cm_square(cm_cast(x[0], CM_F32)),
                                 .axes = cm_axes_between(axis, rank), .keep_dims = true);
    return cm_tuple(
        y, cm_rsqrt(cm_add(squares, cm_scalar(cm_float_attribute(node, "epsilon", 1e-5f)))));
}

/* Sums are made in F32, so that halves do not overflow on their way to a norm. */
static cm_tensor *plus(cm_tensor *sum, cm_tensor *term) {
    sum = cm_cast(sum, cm_dtype_promote(cm_dtype_of(sum), CM_F32));
    return term ? cm_add(sum, term) : sum;
}

static cm_tensor *normalized(const cm_onnx_node *node, const cm_op *op, cm_tensor *const inputs[]) {
    CM_REQUIRE_TENSOR(inputs[0]);
    cm_norm_attributes norm = {cm_float_attribute(node, "epsilon", 1e-12f), cm_rank(inputs[0]) - 1};
    if (norm.axis < 0) return cm_fail(CM_ERROR_SHAPE, "it needs an axis to normalize");
    return cm_normalize(op, norm, inputs);
}

enum { CENTRED, SIMPLIFIED };

/* Of x, the skip, a weight, a bias unless it is simplified, and a bias to add first. */
static cm_tensor *skip_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (cm_wants_output(node, 1) || cm_wants_output(node, 2))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the statistics as outputs are not supported");
    bool centres = node->variant == CENTRED;
    cm_tensor *sum = plus(plus(x[0], x[1]), x[centres ? 4 : 3]);
    cm_tensor *y = normalized(node, centres ? &cm_op_layer_norm : &cm_op_rms_norm,
                              CM_TENSORS(sum, x[2], centres ? x[3] : NULL));
    y = cm_cast(y, x[0]->type.dtype);
    return cm_tuple(y, y, y, cm_cast(sum, x[0]->type.dtype));
}

/* The start of BERT. It also gives the number of tokens in each row of the mask. */
static cm_tensor *embed_norm(const cm_onnx_node *node, cm_tensor *const x[]) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, WEIGHT, BIAS, MASK, POSITION_IDS };
    if (cm_rank(x[IDS]) != 2 || !x[SEGMENT_IDS] != !x[SEGMENTS])
        return cm_fail(CM_ERROR_SHAPE, "it needs ids (batch, length), and segments with their ids");
    int64_t mask_type = cm_integer_attribute(node, "mask_index_type", 1);
    if (mask_type != 0 && mask_type != 1)
        return cm_fail(CM_ERROR_UNSUPPORTED, "that mask_index_type is not supported");
    cm_device *device = cm_device_of(x[IDS]);
    cm_tensor *places =
        x[POSITION_IDS] ? x[POSITION_IDS] : cm_to(cm_arange(cm_dim_of(x[IDS], 1)), device);
    cm_tensor *sum = plus(cm_embedding(x[IDS], x[WORDS]), cm_embedding(places, x[POSITIONS]));
    if (x[SEGMENTS]) sum = plus(sum, cm_embedding(x[SEGMENT_IDS], x[SEGMENTS]));
    cm_tensor *y = normalized(node, &cm_op_layer_norm, CM_TENSORS(sum, x[WEIGHT], x[BIAS]));
    cm_tensor *lengths = x[MASK] ? cm_sum(cm_equal(x[MASK], cm_scalar(1)), .axes = CM_AXES(1))
                                 : cm_full(CM_I32, CM_SHAPE(cm_dim_of(x[IDS], 0)), 0);
    cm_dtype dtype = x[WORDS]->type.dtype;
    return cm_tuple(cm_cast(y, dtype), cm_cast(lengths, CM_I32), cm_cast(sum, dtype));
}

#define NORM "axis:i epsilon:f stash_type:i"
#define GEMM "alpha:f transA:i transB:i "

const cm_operator cm_microsoft_layer_operators[] = {
    {"com.microsoft.Gelu", 1, 0, "T", "", gelu, CM_GELU},
    {"com.microsoft.BiasGelu", 1, 0, "TT", "", gelu, CM_GELU, .in_f32 = true},
    {"com.microsoft.FastGelu", 1, 0, "Tt", "", gelu, CM_GELU_TANH, .in_f32 = true},
    {"com.microsoft.QuickGelu", 1, 0, "T", "alpha:f", quick_gelu},

    {"com.microsoft.FusedConv", 1, 0, "TTtt",
     "auto_pad:s pads:I strides:I kernel_shape:I dilations:I group:i activation:s "
     "activation_params:F",
     fused_conv},
    {"com.microsoft.FusedGemm", 1, 0, "TTt",
     GEMM "beta:f activation:s activation_alpha:f activation_beta:f activation_gamma:f",
     fused_gemm},
    {"com.microsoft.FusedMatMul", 1, 0, "TT", GEMM "transBatchA:i transBatchB:i", fused_matmul,
     .in_f32 = true},

    /* ONNX Runtime put these two in the default domain. */
    {"LayerNormalization", 1, 16, "TTt", NORM, layer_norm},
    {"SimplifiedLayerNormalization", 1, 0, "TT", NORM, simplified_norm},
    {"com.microsoft.SkipLayerNormalization", 1, 0, "TTTtt", "epsilon:f", skip_norm, CENTRED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 0, "TTTt", "epsilon:f", skip_norm,
     SIMPLIFIED},
    {"com.microsoft.EmbedLayerNormalization", 1, 0, "TtTTtTTtt", "epsilon:f mask_index_type:i",
     embed_norm},
    {0},
};
