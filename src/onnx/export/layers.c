/* The rows of the composites that layers are made of. Below its lowest opset, each is its body. */
#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/embedding.h"
#include "ops/norm.h"
#include "ops/resize.h"
#include "ops/window.h"

#define FLOATS (UINT32_C(1) << CM_F16 | UINT32_C(1) << CM_F32 | UINT32_C(1) << CM_F64)

static const char *plain(cm_builder *builder, const cm_export_task *task) {
    return cm_emit(builder, task->op_type, task->inputs);
}

/* ---- Activations ---- */

static const char *relu6(cm_builder *builder, const cm_export_task *task) {
    const char *low = cm_emit_constant(builder, cm_constant(builder->type->dtype, 0));
    const char *high = cm_emit_constant(builder, cm_constant(builder->type->dtype, 6));
    return cm_emit(builder, task->op_type, CM_NAMES(task->inputs[0], low, high));
}

static const char *with_alpha(cm_builder *builder, const cm_export_task *task) {
    const cm_activation_attributes *activation = task->request->attributes;
    int variant = task->request->op->variant;
    const char *result = plain(builder, task);
    cm_emit_float(builder, "alpha", activation->alpha);
    if (variant == CM_SELU) cm_emit_float(builder, "gamma", activation->beta);
    if (variant == CM_HARD_SIGMOID) cm_emit_float(builder, "beta", activation->beta);
    return result;
}

static const char *gelu_tanh(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    cm_emit_text(builder, "approximate", "tanh");
    return result;
}

/* ONNX Runtime cannot load Swish in a file of a later opset than the one that brought it. */
static cm_tensor *swish_after_24(const cm_request *request, int opset) {
    return opset > 24 ? cm_decompose(request) : NULL;
}

/* ---- Normalizations ---- */

static const char *norm(cm_builder *builder, const cm_export_task *task) {
    const cm_norm_attributes *attributes = task->request->attributes;
    const cm_op *op = task->request->op;
    const char *result = plain(builder, task);
    if (op == &cm_op_layer_norm || op == &cm_op_rms_norm)
        cm_emit_integer(builder, "axis", attributes->axis - builder->type->shape.rank);
    if (op == &cm_op_group_norm) cm_emit_integer(builder, "num_groups", attributes->groups);
    cm_emit_float(builder, "epsilon", attributes->epsilon);
    return result;
}

/* These operators take their statistics in F32, whatever the type. */
static cm_tensor *unless_double(const cm_request *request, int opset) {
    (void)opset;
    return request->inputs[0]->type.dtype == CM_F64 ? cm_decompose(request) : NULL;
}

/* ---- Resizing ---- */

static float scale_of(const cm_resize_attributes *resize, int axis) {
    return (float)((double)resize->numerators[axis] / (double)resize->denominators[axis]);
}

static const char *resize(cm_builder *builder, const cm_export_task *task) {
    static const char *const coordinates[] = {"half_pixel", "pytorch_half_pixel", "align_corners",
                                              "asymmetric"};
    static const char *const neighbours[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                             "ceil"};
    const cm_resize_attributes *attributes = task->request->attributes;
    const cm_shape *shape = &builder->type->shape;
    const char *inputs[] = {task->inputs[0], "", "", NULL, NULL};
    if (attributes->shape.rank) {
        inputs[3] = cm_emit_sizes(builder, shape->dims, shape->rank);
    } else {
        float scales[CM_MAX_RANK] = {0};
        for (int axis = 0; axis < shape->rank; axis++) scales[axis] = scale_of(attributes, axis);
        inputs[2] = cm_emit_constant(builder, cm_tensor_new(CM_F32, CM_SHAPE(shape->rank), scales));
    }
    const char *result = cm_emit(builder, task->op_type, inputs);
    bool blends = attributes->sampling == CM_SAMPLE_LINEAR;
    cm_emit_text(builder, "mode", blends ? "linear" : "nearest");
    cm_emit_text(builder, "coordinate_transformation_mode", coordinates[attributes->coordinates]);
    if (!blends) cm_emit_text(builder, "nearest_mode", neighbours[attributes->sampling]);
    return result;
}

static bool is_exact_in_f32(int64_t numerator, int64_t denominator) {
    double ratio = (double)numerator / (double)CM_MAX(denominator, 1);
    return (float)ratio == ratio;
}

static bool has_exact_scale(const cm_resize_attributes *resize, int axis, cm_dim from) {
    if (!resize->shape.rank)
        return is_exact_in_f32(resize->numerators[axis], resize->denominators[axis]);
    cm_dim to = resize->shape.dims[axis];
    if (!from.expression && !to.expression) return is_exact_in_f32(to.size, from.size);
    for (int64_t factor = 1; factor <= 32; factor++)
        if (cm_dim_same(to, cm_dim_mul(from, cm_fixed(factor)))) return true;
    return false;
}

/* A runtime works with a scale in F32. If that is rounded, it may come to another size, or take
 * another neighbour. */
static cm_tensor *rounded_scales(const cm_request *request, int opset) {
    (void)opset;
    const cm_resize_attributes *resize = request->attributes;
    const cm_shape *shape = &request->inputs[0]->type.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool matters = !resize->shape.rank || resize->sampling != CM_SAMPLE_LINEAR;
        if (matters && !has_exact_scale(resize, axis, shape->dims[axis]))
            return cm_decompose(request);
    }
    return NULL;
}

/* ---- Sequences ---- */

static cm_tensor *left_out(const cm_request *request, int opset) {
    (void)opset;
    return request->inputs[0];
}

static const char *attention(cm_builder *builder, const cm_export_task *task) {
    const cm_attention_attributes *attributes = task->request->attributes;
    const char *result = plain(builder, task);
    if (attributes->causal) cm_emit_integer(builder, "is_causal", 1);
    if (attributes->scale != 0) cm_emit_float(builder, "scale", attributes->scale);
    return result;
}

/* The operator has no past but its own cache's, does not broadcast a mask along the queries and
 * keys, and takes the root of its scale. */
static cm_tensor *whole_mask(const cm_request *request, int opset) {
    (void)opset;
    const cm_attention_attributes *attributes = request->attributes;
    cm_tensor *const *x = request->inputs, *mask = request->input_count > 3 ? x[3] : NULL;
    if (attributes->scale < 0) return cm_decompose(request);
    if (attributes->causal && (mask || !cm_dim_is(attributes->past, 0)))
        mask = cm_attention_bias(request);
    if (!mask || cm_status_of(mask)) return mask;
    int leading = CM_MAX(mask->type.shape.rank - 2, 0);
    cm_shape whole = cm_shape_splice(mask->type.shape, leading, mask->type.shape.rank - leading,
                                     CM_SHAPE(cm_dim_of(x[0], 2), cm_dim_of(x[1], 2)));
    if (!attributes->causal && cm_shape_same(&whole, &mask->type.shape)) return NULL;
    cm_attention_attributes masked = {attributes->scale};
    return CM_APPLY(request->op, &masked, x[0], x[1], x[2], cm_expand(mask, whole));
}

static const char *rotary(cm_builder *builder, const cm_export_task *task) {
    const char *result = plain(builder, task);
    if (((const cm_rotary_attributes *)task->request->attributes)->interleaved)
        cm_emit_integer(builder, "interleaved", 1);
    return result;
}

/* ---- The table ---- */

#define ACTIVATION(variant) &cm_activation_ops[variant]

const cm_export_row cm_layer_rows[] = {
    {ACTIVATION(CM_RELU6), "Clip", FLOATS, relu6},
    {ACTIVATION(CM_LEAKY_RELU), "LeakyRelu", FLOATS, with_alpha},
    {ACTIVATION(CM_ELU), "Elu", FLOATS, with_alpha},
    {ACTIVATION(CM_SELU), "Selu", FLOATS, with_alpha},
    {ACTIVATION(CM_GELU), "Gelu", FLOATS, plain, .lowest_opset = 20},
    {ACTIVATION(CM_GELU_TANH), "Gelu", FLOATS, gelu_tanh, .lowest_opset = 20},
    {ACTIVATION(CM_SWISH), "Swish", FLOATS, with_alpha, swish_after_24, 24},
    {ACTIVATION(CM_SOFTPLUS), "Softplus", FLOATS, plain},
    {ACTIVATION(CM_MISH), "Mish", FLOATS, plain, .lowest_opset = 18},
    {ACTIVATION(CM_HARD_SIGMOID), "HardSigmoid", FLOATS, with_alpha},
    {ACTIVATION(CM_HARD_SWISH), "HardSwish", FLOATS, plain, .lowest_opset = 14},

    {&cm_op_batch_norm, "BatchNormalization", FLOATS, norm},
    {&cm_op_instance_norm, "InstanceNormalization", FLOATS, norm},
    {&cm_op_group_norm, "GroupNormalization", FLOATS, norm, unless_double, 21},
    {&cm_op_layer_norm, "LayerNormalization", FLOATS, norm, unless_double, 17},
    {&cm_op_rms_norm, "RMSNormalization", FLOATS, norm, unless_double, 23},

    {&cm_op_biased_conv_transpose, "ConvTranspose", FLOATS, cm_write_conv_transpose,
     cm_conv_transpose_fallback},
    {&cm_op_average_pool, "AveragePool", FLOATS, cm_write_average_pool, cm_average_pool_fallback},
    {&cm_op_global_average_pool, "GlobalAveragePool", FLOATS, plain},
    {&cm_op_resize, "Resize", UINT32_MAX, resize, rounded_scales},

    {&cm_op_row_number, "", 0, NULL, left_out},
    {&cm_op_attention, "Attention", FLOATS, attention, whole_mask, 23},
    {&cm_op_rotary, "RotaryEmbedding", FLOATS, rotary, unless_double, 23},
    {0},
};
