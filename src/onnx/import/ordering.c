/* Operators that depend on the order along an axis. */
#include "onnx/import/common.h"

/* Any order will do when "sorted" is 0, so it is sorted then too. */
static cm_tensor *top_k(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dim k = cm_fixed(cm_integer_attribute(node, "k", 0));
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, -1, x[0]->type.shape.rank, &axis) ||
               cm_read_size(node, "K", x[1], &k));
    return cm_topk(x[0], k, axis, .smallest = !cm_integer_attribute(node, "largest", 1));
}

static cm_tensor *cumulative(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_axes axes;
    CM_REQUIRE(cm_read_axes(node, "axis", cm_flatten(x[1], 0), x[0]->type.shape.rank, &axes));
    if (axes.count != 1) return cm_fail(CM_ERROR_SHAPE, "it needs one axis, not %d", axes.count);
    int axis = axes.items[0];
    bool multiplies = node->variant == CM_MUL;
    cm_axes reversed = cm_integer_attribute(node, "reverse", 0) ? axes : (cm_axes){0};
    cm_tensor *y = cm_flip(x[0], reversed);
    y = multiplies ? cm_running(CM_MUL, y, axis, NULL) : cm_cumsum(y, axis);
    if (cm_integer_attribute(node, "exclusive", 0)) {
        cm_shape none = {x[0]->type.shape.rank - axis}, first = {none.rank, {cm_fixed(1)}};
        y = cm_narrow(cm_pad(y, first, none, multiplies), axis, cm_fixed(0), cm_dim_of(x[0], axis));
    }
    return cm_cast(cm_flip(y, reversed), x[0]->type.dtype);
}

const cm_operator cm_ordering_operators[] = {
    {"TopK", 1, 9, "T", "axis:i k:i!", top_k},
    {"TopK", 10, 10, "TH", "axis:i", top_k},
    {"TopK", 11, 0, "TH", "axis:i largest:b sorted:b", top_k},
    {"CumSum", 11, 0, "TH", "exclusive:b reverse:b", cumulative, CM_ADD},
    {"CumProd", 26, 0, "TH", "exclusive:b reverse:b", cumulative, CM_MUL, .in_f32 = true},
    {0},
};
