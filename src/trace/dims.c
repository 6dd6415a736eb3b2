/* Small integer tensors that hold dynamic sizes. Ops on them fold into new expressions, so a chain
 * such as Shape, Gather, Concat, Reshape leaves only the reshape. */
#include "trace/apply.h"
#include "trace/trace.h"

#include <cameo/create.h>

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

/* ---- Looking back through the ops that did not fold ---- */

enum { MOST_ELEMENTS = 64, MOST_PARTS = 32, MOST_STEPS = 64 };

static cm_dim *find_dims(cm_tensor *x, int *steps);

static cm_dim *read_dims(cm_tensor *x, size_t count) {
    cm_trace *trace = cm_trace_switch(NULL);
    const int64_t *values = cm_data(cm_cast(x, CM_I64));
    cm_trace_switch(trace);
    cm_dim *dims = values ? cm_temporary(count, sizeof *dims) : NULL;
    for (size_t i = 0; dims && i < count; i++) dims[i] = cm_fixed(values[i]);
    return dims;
}

/* As fold_moves does. */
static cm_dim *follow_moves(const cm_request *request, size_t count, int *steps) {
    uint32_t moved = request->op->view ? 1 : request->op->moves;
    if (!moved || request->input_count > MOST_PARTS) return NULL;
    const cm_dim *sources[MOST_PARTS];
    cm_tensor *numbered[MOST_PARTS];
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *x = numbered[i] = request->inputs[i];
        if (!(moved >> i & 1)) continue;
        sources[i] = find_dims(x, steps);
        if (!sources[i] || cm_shape_count(&x->type.shape).size > MOST_ELEMENTS) return NULL;
        int64_t numbers[MOST_ELEMENTS];
        for (int j = 0; j < MOST_ELEMENTS; j++) numbers[j] = i * MOST_ELEMENTS + j;
        numbered[i] = cm_tensor_new(CM_I64, x->type.shape, numbers);
        if (cm_status_of(numbered[i])) return NULL;
    }
    cm_request probe = {request->op, request->attributes, numbered, request->input_count};
    cm_dim *dims = cm_is_constant(&probe) ? read_dims(cm_evaluate(&probe), count) : NULL;
    for (size_t i = 0; dims && i < count; i++)
        dims[i] = sources[dims[i].size / MOST_ELEMENTS][dims[i].size % MOST_ELEMENTS];
    return dims;
}

static cm_dim *find_dims(cm_tensor *x, int *steps) {
    if (!cm_shape_is_fixed(&x->type.shape) || ++*steps > MOST_STEPS) return NULL;
    size_t count = (size_t)cm_shape_count(&x->type.shape).size;
    if (!x->trace) return read_dims(x, count);
    cm_shape values;
    if (cm_known_dims(x, &values)) {
        cm_dim *dims = cm_temporary(count, sizeof *dims);
        return dims ? memcpy(dims, values.dims, count * sizeof *dims) : NULL;
    }
    cm_dtype dtype = x->type.dtype;
    if (!x->node || (dtype != CM_I64 && dtype != CM_I32)) return NULL;
    const cm_request *request = &x->node->request;
    if (request->op != &cm_op_cast) return follow_moves(request, count, steps);
    /* A dynamic size is taken to fit an I32. */
    cm_dim *dims = find_dims(request->inputs[0], steps);
    for (size_t i = 0; dims && dtype == CM_I32 && i < count; i++)
        if (!dims[i].expression && dims[i].size != (int32_t)dims[i].size) return NULL;
    return dims;
}

cm_dim *cm_find_dims(cm_tensor *x) {
    return find_dims(x, &(int){0});
}
