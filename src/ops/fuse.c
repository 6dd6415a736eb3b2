/* Finding a stored weight behind an op's input, and using it without expanding it. */
#include "ops/index.h"
#include "ops/stored.h"
#include "ops/view.h"
#include "trace/provider.h"

struct weight {
    cm_packing packing;
    cm_tensor *parts[2];
    bool transposed; /* what was asked about is the transpose of the matrix that the parts hold */
};

static bool swaps_axes(const cm_request *request) {
    return request->op == &cm_op_permute && request->inputs[0]->type.shape.rank == 2 &&
           ((const cm_permute_attributes *)request->attributes)->order[0];
}

static bool lies_in_columns(const cm_tensor *x) {
    if (!x->storage) return x->node && swaps_axes(&x->node->request);
    return x->layout.rank == 2 && x->layout.strides[0] == 1 && x->layout.strides[1] > 1;
}

static bool find(const cm_tensor *x, struct weight *weight);

/* Through transposes and ranges of rows. The parts may carry errors. */
static bool find_in(const cm_request *request, struct weight *weight) {
    if (cm_is_unpacking(request)) {
        cm_tensor *values = request->inputs[0];
        if (request->op == &cm_op_dequantize)
            *weight = (struct weight){*(const cm_packing *)request->attributes,
                                      {values, request->inputs[1]}};
        else if (lies_in_columns(values))
            *weight = (struct weight){.parts = {cm_transpose(values, 0, 1)}, .transposed = true};
        else
            *weight = (struct weight){.parts = {values}};
        return true;
    }
    if (!request->op->view || !find(request->inputs[0], weight)) return false;
    if (request->op != &cm_op_slice) {
        weight->transposed ^= swaps_axes(request);
        return swaps_axes(request) || request->op == &cm_op_identity;
    }
    cm_slice_attributes slice = *(const cm_slice_attributes *)request->attributes;
    if (slice.axis != weight->transposed) return false;
    slice.axis = 0;
    for (int i = 0; i < cm_part_count(&weight->packing); i++)
        weight->parts[i] = CM_APPLY(&cm_op_slice, &slice, weight->parts[i]);
    return true;
}

/* What has elements already is cheaper to use as it is. */
static bool find(const cm_tensor *x, struct weight *weight) {
    return x->node && !x->storage && find_in(&x->node->request, weight);
}

/* NULL if the device has no kernel for it. */
static cm_tensor *apply_to(const cm_op *op, const void *attributes, cm_tensor *x,
                           const struct weight *weight, cm_tensor *bias, cm_device *device) {
    cm_tensor *inputs[4] = {x};
    int count = 1;
    for (int i = 0; i < cm_part_count(&weight->packing); i++) inputs[count++] = weight->parts[i];
    if (bias) inputs[count++] = bias;
    for (int i = 0; i < count; i++) CM_REQUIRE(cm_status_of(inputs[i]));
    if (!device) device = cm_device_of(weight->parts[0]);
    if (!cm_has_kernel(device, &(cm_request){op, attributes, inputs, count})) return NULL;
    return cm_apply(op, attributes, inputs, count);
}

static cm_tensor *bias_of(const cm_request *request) {
    return request->input_count > 2 ? request->inputs[2] : NULL;
}

static cm_tensor *product(cm_tensor *x, const cm_tensor *matrix, bool by_rows, cm_tensor *bias,
                          cm_device *device) {
    struct weight weight;
    if (matrix->type.shape.rank != 2 || !find(matrix, &weight)) return NULL;
    CM_REQUIRE_TENSOR(x);
    cm_shape leading = x->type.shape;
    leading.rank--;
    x = cm_reshape_axes(x, 0, leading.rank, CM_SHAPE(cm_shape_count(&leading)));
    cm_stored_product attributes = {weight.packing, by_rows != weight.transposed};
    cm_tensor *y = apply_to(&cm_op_stored_product, &attributes, x, &weight, bias, device);
    return y ? cm_reshape_axes(y, 0, 1, leading) : NULL;
}

cm_tensor *cm_fuse_linear(const cm_request *request, cm_device *device) {
    return product(request->inputs[0], request->inputs[1], true, bias_of(request), device);
}

cm_tensor *cm_fuse_matmul(const cm_request *request, cm_device *device) {
    cm_tensor *a = request->inputs[0], *b = request->inputs[1];
    cm_tensor *y = product(a, b, false, NULL, device);
    if (y || !find(a, &(struct weight){0})) return y;
    y = product(cm_transpose(b, -1, -2), a, true, NULL, device);
    return y ? cm_transpose(y, -1, -2) : NULL;
}

cm_tensor *cm_fuse_conv(const cm_request *request, cm_device *device) {
    struct weight weight;
    if (!find(request->inputs[1], &weight)) return NULL;
    cm_stored_conv attributes = {weight.packing, *(const cm_window *)request->attributes};
    return apply_to(&cm_op_stored_conv, &attributes, request->inputs[0], &weight, bias_of(request),
                    device);
}

/* ---- Rows are chosen first, and only those are expanded ---- */

cm_tensor *cm_fuse_index_select(const cm_request *request, cm_device *device) {
    (void)device;
    struct weight weight;
    if (((const cm_axis_attributes *)request->attributes)->axis ||
        !find(request->inputs[0], &weight) || weight.transposed)
        return NULL;
    cm_tensor *index = request->inputs[1], *flat = cm_flatten(index, 0);
    for (int i = 0; i < cm_part_count(&weight.packing); i++)
        weight.parts[i] = cm_index_select(weight.parts[i], 0, flat);
    return cm_reshape_axes(cm_weight_from(&weight.packing, weight.parts), 0, 1, index->type.shape);
}

cm_tensor *cm_fuse_slice(const cm_request *request, cm_device *device) {
    (void)device;
    struct weight weight;
    if (!find_in(request, &weight)) return NULL;
    cm_tensor *rows = cm_weight_from(&weight.packing, weight.parts);
    return weight.transposed ? cm_transpose(rows, 0, 1) : rows;
}
