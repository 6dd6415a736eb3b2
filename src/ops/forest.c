#include "ops/forest.h"

#include <cameo/ops.h>

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *x = signature->inputs[CM_FOREST_X],
                  *leaves = signature->inputs[CM_FOREST_LEAVES];
    int64_t width = ((const cm_forest_attributes *)signature->attributes)->width;
    if (x->shape.rank != 2 || !cm_dtype_is_float(x->dtype) || leaves->dtype != x->dtype ||
        signature->inputs[CM_FOREST_SPLITS]->dtype != x->dtype)
        return "it needs a matrix, splits and leaves of one float type";
    if (!x->shape.dims[1].expression && x->shape.dims[1].size < width)
        return cm_problem("the trees read %lld features", (long long)width);
    outputs[0] = (cm_type){x->dtype, CM_SHAPE(x->shape.dims[0], leaves->shape.dims[1])};
    return NULL;
}

/* Every row takes a step in every tree at once. */
static cm_tensor *step(cm_tensor *const in[], cm_tensor *nodes) {
    cm_tensor *values =
        cm_gather(in[CM_FOREST_X], 1, cm_index_select(in[CM_FOREST_FEATURES], 0, nodes));
    cm_tensor *splits = cm_index_select(in[CM_FOREST_SPLITS], 0, nodes);
    cm_tensor *outcomes =
        cm_add(cm_cast(cm_greater_equal(values, splits), CM_I32), cm_greater(values, splits));
    outcomes = cm_masked_fill(outcomes, cm_isnan(values), CM_MISSING);
    cm_tensor *rows = cm_mul(cm_cast(nodes, CM_I64), cm_scalar(CM_OUTCOME_COUNT));
    return cm_index_select(cm_flatten(in[CM_FOREST_NEXT], 0), 0, cm_add(rows, outcomes));
}

static cm_tensor *body(const cm_request *request) {
    const cm_forest_attributes *forest = request->attributes;
    cm_tensor *const *in = request->inputs, *roots = in[CM_FOREST_ROOTS];
    cm_tensor *nodes =
        cm_expand(roots, CM_SHAPE(cm_dim_of(in[CM_FOREST_X], 0), cm_dim_of(roots, 0)));
    for (int64_t level = 0; level < forest->depth; level++) {
        cm_scope scope = cm_scope_begin();
        nodes = cm_scope_return(scope, step(in, nodes));
    }
    cm_tensor *reached = cm_index_select(in[CM_FOREST_LEAVES], 0, nodes);
    return forest->combination == CM_COMBINE_SUM   ? cm_sum(reached, .axes = CM_AXES(1))
           : forest->combination == CM_COMBINE_MIN ? cm_min(reached, .axes = CM_AXES(1))
                                                   : cm_max(reached, .axes = CM_AXES(1));
}

const cm_op cm_op_forest = {
    .name = "forest",
    CM_ATTRIBUTES(cm_forest_attributes, CM_FIELD(cm_forest_attributes, INTEGER, combination),
                  CM_FIELD(cm_forest_attributes, INTEGER, depth),
                  CM_FIELD(cm_forest_attributes, INTEGER, width)),
    .infer = infer,
    .family = CM_FAMILY_FOREST,
    .body = body,
};
