/* Operators that depend on the order along an axis. */
#include "onnx/import/operators.h"
#include "ops/assemble.h"
#include "ops/view.h"

static cm_status read_one(const cm_onnx_node *node, const char *name, cm_tensor *input,
                          cm_dim *value) {
    cm_shape list;
    CM_TRY(cm_read_shape(node, name, cm_flatten(input, 0), &list));
    *value = list.dims[0];
    if (list.rank == 1) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "'%s' must be one integer, not %d", name, list.rank);
}

/* Any order will do when "sorted" is 0, so it is sorted then too. */
static cm_tensor *top_k(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dim k = cm_fixed(cm_integer_attribute(node, "k", 0));
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[0]->type.shape.rank, &axis) ||
               (x[1] && read_one(node, "K", x[1], &k)));
    return cm_topk(x[0], k, axis, .smallest = !cm_integer_attribute(node, "largest", 1));
}

static cm_tensor *cumulative_sum(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axis", cm_flatten(x[1], 0), x[0]->type.shape.rank, &axes));
    if (axes.count != 1) return cm_fail(CM_ERROR_SHAPE, "it needs one axis, not %d", axes.count);
    int axis = axes.items[0];
    cm_axes reversed = cm_integer_attribute(node, "reverse", 0) ? axes : (cm_axes){0};
    cm_tensor *y = cm_cast(cm_cumsum(cm_flip(x[0], reversed), axis), x[0]->type.dtype);
    if (cm_integer_attribute(node, "exclusive", 0))
        y = cm_narrow(cm_pad_axis(y, axis, cm_fixed(1), cm_fixed(0)), axis, cm_fixed(0),
                      cm_dim_of(x[0], axis));
    return cm_flip(y, reversed);
}

const cm_operator cm_ordering_operators[] = {
    {"TopK", 1, 9, "T", "axis:i k:i!", top_k},
    {"TopK", 10, 10, "TH", "axis:i", top_k},
    {"TopK", 11, 0, "TH", "axis:i largest:i sorted:i", top_k},
    {"CumSum", 11, 0, "TH", "exclusive:i reverse:i", cumulative_sum},
    {0},
};
