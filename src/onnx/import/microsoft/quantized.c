/* ONNX Runtime's packed weights, and its operators from quantised tensors to a quantised tensor.
 * Its integer products are in ../integer_products.c. */
#include "onnx/import/quantized.h"

#include "ops/elementwise.h"
#include "ops/packed.h"
#include "ops/view.h"

#include <inttypes.h>

/* ---- Packed weights ---- */

static cm_status read_packing(const cm_onnx_node *node, int64_t *bits, int64_t *block) {
    *bits = cm_integer_attribute(node, "bits", 4);
    *block = cm_integer_attribute(node, "block_size", 128);
    if (*bits != 2 && *bits != 4 && *bits != 8)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%" PRId64 " bits are not supported", *bits);
    if (*block >= 16 && *block <= 1 << 24 && !(*block & (*block - 1))) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "the block_size must be a power of 2, from 16");
}

/* The accuracy level is only the least that the file will accept. */
static cm_tensor *packed_matmul(const cm_onnx_node *node, cm_tensor *const x[]) {
    enum { A, VALUES, SCALES, ZEROS, GROUPS, BIAS };
    if (x[GROUPS] || cm_integer_attribute(node, "weight_prepacked", 0))
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s is not supported",
                       x[GROUPS] ? "g_idx" : "weight_prepacked");
    int64_t bits, block, k = cm_integer_attribute(node, "K", 0),
                         n = cm_integer_attribute(node, "N", 0);
    CM_REQUIRE(read_packing(node, &bits, &block));
    cm_shape leading = x[A]->type.shape;
    if (k < 1 || n < 1 || !leading.rank-- ||
        cm_dim_differs(leading.dims[leading.rank], cm_fixed(k)))
        return cm_fail(CM_ERROR_SHAPE, "K and N must be positive, and K the input's last size");
    cm_dim blocks = cm_fixed((k - 1) / block + 1);
    cm_tensor *inputs[] = {
        cm_reshape(cm_cast(x[A], CM_F32), CM_SHAPE(cm_shape_count(&leading), k)),
        cm_reshape(x[VALUES], CM_SHAPE(n, blocks, block * bits / 8)),
        cm_reshape(x[SCALES], CM_SHAPE(n, blocks)),
        x[ZEROS] ? cm_reshape(x[ZEROS], CM_SHAPE(n, -1)) : NULL,
    };
    cm_tensor *y =
        cm_apply(&cm_op_packed_product, &(cm_packed_attributes){bits}, inputs, x[ZEROS] ? 4 : 3);
    if (x[BIAS]) y = cm_add(y, x[BIAS]);
    return cm_cast(cm_reshape_axes(y, 0, 1, leading), x[A]->type.dtype);
}

/* An embedding: rows are chosen first, and only those are expanded. */
static cm_tensor *packed_gather(const cm_onnx_node *node, cm_tensor *const x[]) {
    enum { DATA, INDICES, SCALES, ZEROS };
    int64_t bits, block, along = cm_integer_attribute(node, "quantize_axis", 1),
                         across = cm_integer_attribute(node, "gather_axis", 0);
    CM_REQUIRE(read_packing(node, &bits, &block));
    if (cm_rank(x[DATA]) != 2 || (across != 0 && across != -2) || (along != 1 && along != -1))
        return cm_fail(CM_ERROR_UNSUPPORTED, "anything but rows of a matrix is not supported");
    cm_dtype dtype = x[DATA]->type.dtype;
    if (dtype != CM_U8 && dtype != CM_U4 && dtype != CM_I4)
        return cm_fail(CM_ERROR_UNSUPPORTED, "data of %s is not supported", cm_dtype_name(dtype));
    cm_tensor *index = cm_reshape(x[INDICES], CM_SHAPE(cm_shape_count(&x[INDICES]->type.shape)));
    cm_tensor *scales = cm_index_select(x[SCALES], 0, index);
    cm_tensor *zeros = x[ZEROS] ? cm_index_select(x[ZEROS], 0, index) : NULL;

    /* To whole blocks. Those of U8 are still packed. */
    cm_dim size = cm_fixed(dtype == CM_U8 ? block * bits / 8 : block),
           width = cm_dim_of(x[DATA], 1), blocks = cm_dim_of(x[SCALES], 1);
    cm_tensor *values = cm_pad(cm_index_select(x[DATA], 0, index), CM_SHAPE(0),
                               CM_SHAPE(cm_dim_sub(cm_dim_mul(blocks, size), width)), 0);
    values = cm_reshape_axes(values, 1, 1, CM_SHAPE(blocks, size));
    CM_REQUIRE(cm_scope_status());
    cm_tensor *rows =
        dtype == CM_U8
            ? cm_unpack_weight(bits, cm_dim_mul(width, cm_fixed(8 / bits)), values, scales, zeros)
            : cm_narrow(cm_flatten(cm_dequantized(values, cm_unsqueeze(scales, 2),
                                                  zeros ? cm_unsqueeze(zeros, 2) : NULL),
                                   1),
                        1, cm_fixed(0), width);
    return cm_cast(cm_reshape_axes(rows, 0, 1, x[INDICES]->type.shape), x[SCALES]->type.dtype);
}

/* ---- A float operator between quantised tensors ---- */

/* Of a tensor, its scale and its zero point. */
static cm_tensor *real(cm_tensor *const x[]) {
    return cm_dequantized(x[0], cm_per_tensor(x[1]), cm_per_tensor(x[2]));
}

/* By a scale and a zero point, to the type of `like`. */
static cm_tensor *quantized(cm_tensor *y, cm_tensor *const x[], const cm_tensor *like) {
    cm_dtype dtype = like->type.dtype;
    if (dtype != CM_U8 && dtype != CM_I8) return cm_fail(CM_ERROR_SHAPE, "it needs U8 or I8");
    return cm_from_steps(cm_div(y, cm_per_tensor(x[0])), cm_per_tensor(x[1]), dtype);
}

static cm_tensor *binary(const cm_onnx_node *node, cm_tensor *const x[]) {
    return quantized(CM_MAP(node->variant, real(x), real(x + 3)), x + 6, x[0]);
}

/* QLinearNAME is the standard NAME. */
static cm_tensor *unary(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *y = real(x);
    int last = cm_integer_attribute(node, "channels_last", 0) ? cm_rank(x[0]) - 1 : 0;
    for (int axis = last; axis > 1; axis--) y = cm_transpose(y, axis, axis - 1);
    y = cm_lower_as(node, node->proto->op_type + strlen("QLinear"), CM_TENSORS(y));
    for (int axis = 1; axis < last; axis++) y = cm_transpose(y, axis, axis + 1);
    return quantized(y, x + 3, x[0]);
}

static cm_tensor *softmax(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (cm_integer_attribute(node, "opset", 0) >= 13) return unary(node, x);
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 1, cm_rank(x[0]), &axis));
    cm_tensor *y = cm_reshape(cm_softmax(cm_flatten(real(x), axis), -1), x[0]->type.shape);
    return quantized(y, x + 3, x[0]);
}

static cm_tensor *concat(const cm_onnx_node *node, cm_tensor *const x[]) {
    size_t count = (node->proto->n_input - 2) / 3;
    if (node->proto->n_input != 2 + 3 * count)
        return cm_fail(CM_ERROR_FORMAT, "each part needs a scale and a zero point");
    cm_tensor **parts = cm_temporary(count + 1, sizeof(cm_tensor *));
    if (!parts) return cm_failure();
    for (size_t i = 0; i < count; i++) parts[i] = real(x + 2 + 3 * i);
    return quantized(cm_lower_as(node, "Concat", parts), x, x[1]);
}

const cm_operator cm_microsoft_quantized_operators[] = {
    {"com.microsoft.MatMulNBits", 1, 0, "TTSstt",
     "K:i! N:i! bits:i block_size:i! accuracy_level:i weight_prepacked:i", packed_matmul},
    {"com.microsoft.GatherBlockQuantized", 1, 0, "TTSt",
     "bits:i block_size:i gather_axis:i quantize_axis:i", packed_gather},

    {"com.microsoft.QLinearAdd", 1, 0, "TStTStSt", "", binary, CM_ADD},
    {"com.microsoft.QLinearMul", 1, 0, "TStTStSt", "", binary, CM_MUL},
    {"com.microsoft.QLinearSigmoid", 1, 0, "TStSt", "", unary},
    {"com.microsoft.QLinearLeakyRelu", 1, 0, "TStSt", "alpha:f", unary},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 0, "TSTST", "channels_last:b", unary},
    {"com.microsoft.QLinearAveragePool", 1, 0, "TStSt",
     "auto_pad:s pads:I strides:I kernel_shape:I! ceil_mode:b count_include_pad:b channels_last:b",
     unary},
    {"com.microsoft.QLinearSoftmax", 1, 0, "TStST", "axis:i opset:i!", softmax},
    {"com.microsoft.QLinearConcat", 1, 0, "STTTT*", "axis:i!", concat},
    {0},
};
