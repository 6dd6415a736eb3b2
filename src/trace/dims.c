/* Small integer tensors that hold dynamic sizes. Ops on them fold into new expressions, so a chain
 * such as Shape, Gather, Concat, Reshape leaves only the reshape. */
#include "trace/apply.h"

static const char *infer_dims(const cm_signature *signature, cm_type outputs[]) {
    const cm_dims_attributes *dims = signature->attributes;
    outputs[0] = (cm_type){CM_I64, dims->is_scalar ? CM_SCALAR_SHAPE : CM_SHAPE(dims->values.rank)};
    return NULL;
}

static void generate_dims(const void *attributes, void *elements) {
    const cm_shape *values = &((const cm_dims_attributes *)attributes)->values;
    for (int i = 0; i < values->rank; i++) ((int64_t *)elements)[i] = values->dims[i].size;
}

const cm_op cm_op_dims = {
    .name = "dims",
    CM_ATTRIBUTES(cm_dims_attributes, CM_FIELD(cm_dims_attributes, SHAPE, values),
                  CM_FIELD(cm_dims_attributes, INTEGER, is_scalar)),
    .infer = infer_dims,
    .generate = generate_dims,
    .no_gradient = "sizes are integers",
};

cm_tensor *cm_dims_tensor(cm_shape values, bool is_scalar) {
    return cm_apply(&cm_op_dims, &(cm_dims_attributes){values, is_scalar}, NULL, 0);
}

static bool is_dims(const cm_tensor *x) {
    return x->trace && x->node && x->node->request.op == &cm_op_dims;
}

static bool is_short(const cm_type *type) {
    const cm_shape *shape = &type->shape;
    return shape->rank <= 1 && cm_shape_is_fixed(shape) &&
           cm_shape_count(shape).size <= CM_MAX_RANK;
}

bool cm_known_dims(const cm_tensor *x, cm_shape *values) {
    if (!cm_is(x, &cm_tensor_class)) return false;
    if (is_dims(x)) {
        *values = ((const cm_dims_attributes *)x->node->request.attributes)->values;
        return true;
    }
    cm_dtype dtype = x->type.dtype;
    if (!x->storage || x->storage->device || !is_short(&x->type)) return false;
    if (dtype != CM_I64 && dtype != CM_I32) return false;
    *values = (cm_shape){.rank = (int)cm_layout_count(&x->layout)};
    for (int i = 0; i < values->rank; i++) {
        const void *memory = x->storage->memory;
        int64_t at = cm_layout_locate(&x->layout, i);
        values->dims[i].size =
            dtype == CM_I64 ? ((const int64_t *)memory)[at] : ((const int32_t *)memory)[at];
    }
    return true;
}

static cm_tensor *fold_pairs(const cm_request *request, const cm_type *type) {
    cm_shape a, b, result = {.rank = (int)cm_shape_count(&type->shape).size};
    if (!cm_known_dims(request->inputs[0], &a) || !cm_known_dims(request->inputs[1], &b))
        return NULL;
    for (int i = 0; i < result.rank; i++)
        if (!request->op->fold(a.dims[a.rank > 1 ? i : 0], b.dims[b.rank > 1 ? i : 0],
                               &result.dims[i]))
            return NULL;
    cm_tensor *folded = cm_dims_tensor(result, type->shape.rank == 0);
    if (type->dtype == CM_I64) return folded;
    return CM_APPLY(&cm_op_cast, &(cm_cast_attributes){type->dtype}, folded);
}

/* Runs the op on the elements' numbers, to see where each ends up. */
static cm_tensor *fold_moves(const cm_request *request, const cm_type *type) {
    cm_dim elements[CM_FEW_INPUTS * CM_MAX_RANK];
    cm_tensor *numbered[CM_FEW_INPUTS];
    int64_t count = 0;
    if (request->input_count > CM_FEW_INPUTS || type->dtype != CM_I64) return NULL;
    for (int i = 0; i < request->input_count; i++) {
        numbered[i] = request->inputs[i];
        if (!(request->op->moves >> i & 1)) continue;
        cm_shape values;
        int64_t numbers[CM_MAX_RANK];
        if (!cm_known_dims(numbered[i], &values)) return NULL;
        for (int j = 0; j < values.rank; j++) {
            numbers[j] = count;
            elements[count++] = values.dims[j];
        }
        numbered[i] = cm_tensor_new(CM_I64, numbered[i]->type.shape, numbers);
        if (cm_status_of(numbered[i])) return numbered[i];
    }
    cm_request probe = {request->op, request->attributes, numbered, request->input_count};
    if (!cm_is_constant(&probe)) return NULL;
    cm_tensor *moved = cm_evaluate(&probe);
    cm_shape result;
    if (!cm_known_dims(moved, &result)) return moved;
    for (int i = 0; i < result.rank; i++) result.dims[i] = elements[result.dims[i].size];
    return cm_dims_tensor(result, type->shape.rank == 0);
}

cm_tensor *cm_fold_dims(const cm_request *request) {
    const cm_op *op = request->op;
    bool any = false;
    for (int i = 0; i < request->input_count; i++) any |= is_dims(request->inputs[i]);
    if (!any || !(op->fold || op->moves)) return NULL;
    cm_type types[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, types));
    if (!is_short(&types[0])) return NULL;
    return op->fold ? fold_pairs(request, &types[0]) : fold_moves(request, &types[0]);
}
