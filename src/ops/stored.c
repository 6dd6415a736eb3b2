#include "ops/stored.h"

#include "ops/assemble.h"
#include "ops/matmul.h"
#include "ops/view.h"
#include "trace/deferred.h"

/* ---- Expanding ---- */

static cm_dim row_length(const cm_shape *shape) {
    return cm_shape_product(shape, 1, shape->rank);
}

static cm_dim block_count(const cm_shape *shape, int64_t block) {
    return cm_dim_add(cm_dim_div(cm_dim_sub(row_length(shape), cm_fixed(1)), cm_fixed(block)),
                      cm_fixed(1));
}

static const char *infer_weight(const cm_packing *packing, const cm_type *const parts[],
                                cm_type *weight) {
    const cm_shape *shape = &parts[0]->shape;
    *weight = (cm_type){CM_F32, *shape};
    if (!packing->block) return cm_dtype_is_half(parts[0]->dtype) ? NULL : "it needs halves";
    if (packing->block < 0 || !shape->rank || parts[0]->dtype != CM_I8 || parts[1]->dtype != CM_F32)
        return "it needs rows of I8 values, and F32 scales";
    cm_shape scales = CM_SHAPE(shape->dims[0], block_count(shape, packing->block));
    if (!cm_shape_differs(&parts[1]->shape, &scales)) return NULL;
    return cm_problem("the scales must be %s", cm_shape_text(&scales).chars);
}

static const char *infer_dequantize(const cm_signature *signature, cm_type outputs[]) {
    return infer_weight(signature->attributes, signature->inputs, &outputs[0]);
}

static cm_tensor *dequantize_body(const cm_request *request) {
    cm_tensor *values = request->inputs[0], *scales = request->inputs[1];
    const cm_shape *shape = &values->type.shape;
    cm_dim block = cm_fixed(((const cm_packing *)request->attributes)->block);
    cm_dim rows = shape->dims[0], blocks = scales->type.shape.dims[1];
    cm_tensor *each = cm_expand(cm_unsqueeze(scales, 2), CM_SHAPE(rows, blocks, block));
    each = cm_reshape(each, CM_SHAPE(rows, cm_dim_mul(blocks, block)));
    each = cm_reshape(cm_narrow(each, 1, cm_fixed(0), row_length(shape)), *shape);
    return cm_mul(cm_cast(values, CM_F32), each);
}

const cm_op cm_op_dequantize = {
    .name = "dequantize",
    CM_ATTRIBUTES(cm_packing, CM_FIELD(cm_packing, INTEGER, block),
                  CM_FIELD(cm_packing, INTEGER, quantizes)),
    .infer = infer_dequantize,
    .family = CM_FAMILY_STORED,
    .variant = CM_STORED_EXPAND,
    .body = dequantize_body,
};

cm_tensor *cm_weight_from(const cm_packing *packing, cm_tensor *const parts[]) {
    return packing->block ? cm_defer(&cm_op_dequantize, packing, parts, 2) : cm_widened(parts[0]);
}

bool cm_is_unpacking(const cm_request *request) {
    bool widens = request->op == &cm_op_cast && cm_dtype_is_half(request->inputs[0]->type.dtype) &&
                  ((const cm_cast_attributes *)request->attributes)->dtype == CM_F32;
    return (widens || request->op == &cm_op_dequantize) && request->inputs[0]->type.shape.rank > 1;
}

cm_tensor *cm_beside(cm_tensor *x, const cm_tensor *other) {
    if (cm_current_precision()) return x; /* the op converts both */
    return cm_is(other, &cm_tensor_class) && other->type.dtype == CM_F32 ? cm_widened(x) : x;
}

/* ---- Ops on the small form. Their attributes start with a cm_packing. ---- */

/* The shape rule of `plain`, given the expanded weight. */
static const char *infer_as(const cm_op *plain, const void *attributes, bool transposes,
                            const cm_signature *signature, cm_type outputs[]) {
    cm_type weight;
    const char *problem = infer_weight(signature->attributes, signature->inputs + 1, &weight);
    if (problem) return problem;
    if (transposes && weight.shape.rank == 2)
        weight.shape = CM_SHAPE(weight.shape.dims[1], weight.shape.dims[0]);
    int count = signature->input_count + 1 - cm_part_count(signature->attributes);
    const cm_type *inputs[] = {signature->inputs[0], &weight,
                               signature->inputs[signature->input_count - 1]};
    return plain->infer(&(cm_signature){plain, attributes, inputs, count}, outputs);
}

static cm_tensor *apply_as(const cm_op *plain, const void *attributes, bool transposes,
                           const cm_request *request) {
    cm_tensor *weight =
        cm_resolve(cm_weight_from(request->attributes, request->inputs + 1), plain->name);
    cm_tensor *inputs[] = {request->inputs[0], transposes ? cm_transpose(weight, 0, 1) : weight,
                           request->inputs[request->input_count - 1]};
    return cm_apply(plain, attributes, inputs,
                    request->input_count + 1 - cm_part_count(request->attributes));
}

static const char *infer_product(const cm_signature *signature, cm_type outputs[]) {
    const cm_stored_product *product = signature->attributes;
    return infer_as(&cm_op_linear, NULL, !product->by_rows, signature, outputs);
}

static cm_tensor *product_body(const cm_request *request) {
    const cm_stored_product *product = request->attributes;
    return apply_as(&cm_op_linear, NULL, !product->by_rows, request);
}

const cm_op cm_op_stored_product = {
    .name = "stored_product",
    CM_ATTRIBUTES(cm_stored_product, CM_FIELD(cm_stored_product, INTEGER, packing),
                  CM_FIELD(cm_stored_product, INTEGER, by_rows)),
    .infer = infer_product,
    .family = CM_FAMILY_STORED,
    .variant = CM_STORED_PRODUCT,
    .body = product_body,
};

static const char *infer_conv(const cm_signature *signature, cm_type outputs[]) {
    const cm_stored_conv *conv = signature->attributes;
    return infer_as(&cm_op_conv, &conv->window, false, signature, outputs);
}

static cm_tensor *conv_body(const cm_request *request) {
    const cm_stored_conv *conv = request->attributes;
    return apply_as(&cm_op_conv, &conv->window, false, request);
}

const cm_op cm_op_stored_conv = {
    .name = "stored_conv",
    CM_ATTRIBUTES(cm_stored_conv, CM_FIELD(cm_stored_conv, INTEGER, packing),
                  CM_FIELD(cm_stored_conv, INTEGER, window.strides),
                  CM_FIELD(cm_stored_conv, INTEGER, window.dilations),
                  CM_FIELD(cm_stored_conv, INTEGER, window.before),
                  CM_FIELD(cm_stored_conv, INTEGER, window.after),
                  CM_FIELD(cm_stored_conv, INTEGER, window.groups)),
    .infer = infer_conv,
    .family = CM_FAMILY_STORED,
    .variant = CM_STORED_CONV,
    .body = conv_body,
};
