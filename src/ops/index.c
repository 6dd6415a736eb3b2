#include "ops/index.h"

#include "ops/create.h"
#include "ops/low_rank.h"
#include "ops/stored.h"
#include "ops/view.h"

#include <cameo/ops.h>

#include <inttypes.h>

cm_status cm_raise_index(const cm_op *op, int64_t index, int64_t size) {
    if (op->family == CM_FAMILY_SOFTMAX)
        return cm_raise(CM_ERROR_RANGE,
                        "cross_entropy: label %" PRId64 " is not one of %" PRId64 " classes", index,
                        size);
    return cm_raise(CM_ERROR_RANGE, "%s: index %" PRId64 " is out of range for size %" PRId64,
                    op->name, index, size);
}

static int axis_of(const void *attributes) {
    return (int)((const cm_axis_attributes *)attributes)->axis;
}

/* ---- Gather and scatter ---- */

static const char *infer_gather(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0], *index = signature->inputs[1];
    if (index->dtype != CM_I64) return "the index must hold integers";
    if (index->shape.rank != x->shape.rank) return "the ranks differ";
    for (int axis = 0; axis < x->shape.rank; axis++) {
        cm_dim a = x->shape.dims[axis], b = index->shape.dims[axis];
        if (axis != axis_of(signature->attributes) && cm_dim_differs(a, b) && a.size < b.size)
            return cm_problem("the index is too large on axis %d", axis);
    }
    outputs[0] = (cm_type){x->dtype, index->shape};
    return NULL;
}

static const char *infer_scatter(const cm_signature *signature, cm_type outputs[]) {
    const char *problem = infer_gather(signature, outputs);
    const cm_type *source = signature->inputs[2];
    if (problem) return problem;
    if (source->dtype != outputs[0].dtype) return "the source must have the tensor's type";
    if (source->dtype == CM_BOOL && signature->op == &cm_op_scatter_add) return "it needs numbers";
    if (cm_shape_differs(&source->shape, &outputs[0].shape))
        return "the source must have the index's shape";
    return cm_infer_same(signature, outputs);
}

static void gather_gradient(const cm_pullback *pullback) {
    const cm_type *x = &pullback->inputs[0]->type;
    pullback->results[0] =
        cm_scatter_add(cm_full(x->dtype, x->shape, 0), axis_of(pullback->attributes),
                       pullback->inputs[1], pullback->upstream[0]);
}

static void scatter_add_gradient(const cm_pullback *pullback) {
    cm_tensor *g = pullback->results[0] = pullback->upstream[0];
    if (pullback->needs[2])
        pullback->results[2] = cm_gather(g, axis_of(pullback->attributes), pullback->inputs[1]);
}

static void scatter_gradient(const cm_pullback *pullback) {
    int axis = axis_of(pullback->attributes);
    cm_tensor *g = pullback->upstream[0], *index = pullback->inputs[1];
    if (pullback->needs[0]) pullback->results[0] = cm_scatter(g, axis, index, cm_scalar(0));
    if (!pullback->needs[2]) return;
    /* Scattering the source's own positions shows which of them were overwritten. */
    cm_tensor *places = cm_expand(cm_places_along(index, axis), index->type.shape);
    cm_tensor *winners = cm_scatter(cm_full(CM_I64, cm_shape_of(g), 0), axis, index, places);
    pullback->results[2] = cm_where(cm_equal(cm_gather(winners, axis, index), places),
                                    cm_gather(g, axis, index), cm_scalar(0));
}

const cm_op cm_op_gather = {
    .name = "gather",
    CM_AXIS_ATTRIBUTES,
    .infer = infer_gather,
    .family = CM_FAMILY_GATHER,
    .gradient = gather_gradient,
    .strided = true,
    .can_fail = true,
    .moves = 1,
};

const cm_op cm_op_scatter_add = {
    .name = "scatter_add",
    CM_AXIS_ATTRIBUTES,
    .infer = infer_scatter,
    .family = CM_FAMILY_SCATTER_ADD,
    .gradient = scatter_add_gradient,
    .strided = true,
    .can_fail = true,
};

const cm_op cm_op_scatter = {
    .name = "scatter",
    CM_AXIS_ATTRIBUTES,
    .infer = infer_scatter,
    .family = CM_FAMILY_SCATTER_ADD,
    .gradient = scatter_gradient,
    .strided = true,
    .can_fail = true,
};

/* ---- Whole slices ---- */

static const char *infer_index_select(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[0], *index = signature->inputs[1];
    if (index->dtype != CM_I64) return "the index must hold integers";
    outputs[0].dtype = x->dtype;
    outputs[0].shape = cm_shape_splice(x->shape, axis_of(signature->attributes), 1, index->shape);
    return NULL;
}

/* The index as gather wants it: flat along the axis, and broadcast across the others. */
static cm_tensor *spread(cm_tensor *index, const cm_shape *x, int axis) {
    cm_shape line = *x, block = *x;
    for (int i = 0; i < x->rank; i++) line.dims[i] = cm_fixed(1);
    line.dims[axis] = block.dims[axis] = cm_shape_count(&index->type.shape);
    return cm_expand(cm_reshape(index, line), block);
}

static cm_tensor *index_select_body(const cm_request *request) {
    cm_tensor *x = request->inputs[0], *index = request->inputs[1];
    int axis = axis_of(request->attributes);
    cm_tensor *slices = cm_gather(x, axis, spread(index, &x->type.shape, axis));
    return cm_reshape_axes(slices, axis, 1, index->type.shape);
}

static void index_select_gradient(const cm_pullback *pullback) {
    const cm_type *x = &pullback->inputs[0]->type;
    int axis = axis_of(pullback->attributes);
    cm_tensor *index = spread(pullback->inputs[1], &x->shape, axis);
    pullback->results[0] = cm_scatter_add(cm_full(x->dtype, x->shape, 0), axis, index,
                                          cm_reshape(pullback->upstream[0], cm_shape_of(index)));
}

const cm_op cm_op_index_select = {
    .name = "index_select",
    CM_AXIS_ATTRIBUTES,
    .infer = infer_index_select,
    .body = index_select_body,
    .fuse = cm_fuse_index_select,
    .gradient = index_select_gradient,
    .can_fail = true,
    .moves = 1,
};

/* ---- Public functions ---- */

cm_tensor *cm_as_index(cm_tensor *index, const char *function) {
    CM_REQUIRE(cm_check_tensor(index, function));
    return cm_dtype_kind(index->type.dtype) & CM_KIND_INTEGER ? cm_cast(index, CM_I64) : index;
}

static cm_tensor *indexed(const cm_op *op, cm_tensor *x, int axis, cm_tensor *index,
                          cm_tensor *source) {
    CM_REQUIRE(cm_check_tensor(x, op->name) ||
               cm_resolve_axis(&axis, x->type.shape.rank, op->name));
    cm_tensor *inputs[] = {x, cm_as_index(index, op->name), source};
    return cm_apply(op, &(cm_axis_attributes){axis}, inputs,
                    op->family == CM_FAMILY_SCATTER_ADD ? 3 : 2);
}

cm_tensor *cm_gather(cm_tensor *x, int axis, cm_tensor *index) {
    return indexed(&cm_op_gather, x, axis, index, NULL);
}

cm_tensor *cm_scatter_add(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source) {
    return indexed(&cm_op_scatter_add, x, axis, index, source);
}

cm_tensor *cm_index_select(cm_tensor *x, int axis, cm_tensor *index) {
    cm_tensor *by_terms = axis ? NULL : cm_low_rank_rows(x, index);
    return by_terms ? by_terms : indexed(&cm_op_index_select, x, axis, index, NULL);
}

cm_tensor *cm_scatter(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE_TENSOR(index);
    CM_REQUIRE_TENSOR(source);
    if (!source->type.shape.rank)
        source = cm_expand(cm_cast(source, x->type.dtype), index->type.shape);
    return indexed(&cm_op_scatter, x, axis, index, source);
}

cm_tensor *cm_one_hot_dim(cm_tensor *labels, cm_dim classes) {
    CM_REQUIRE(cm_check_tensor(labels, "cm_one_hot"));
    if (!(cm_dtype_kind(labels->type.dtype) & CM_KIND_INTEGER))
        return cm_fail(CM_ERROR_SHAPE, "one_hot of %s: the labels must be integers",
                       cm_type_text(&labels->type).chars);
    cm_scope scope = cm_scope_begin();
    cm_shape shape = cm_shape_splice(labels->type.shape, cm_rank(labels), 0, CM_SHAPE(classes));
    /* A negative label must be out of range, not counted from the end. */
    labels = cm_cast(labels, CM_I64);
    labels = cm_where(cm_less(labels, cm_scalar(0)), cm_dim_tensor(classes), labels);
    cm_tensor *y =
        cm_scatter(cm_full(CM_I64, shape, 0), -1, cm_unsqueeze(labels, -1), cm_scalar(1));
    if (cm_status_of(y) == CM_ERROR_RANGE)
        cm_explain("one_hot needs labels from 0 to %" PRId64, classes.size - 1);
    return cm_scope_return(scope, y);
}
