#include "ops/attention.h"
#include "ops/index.h"
#include "ops/view.h"
#include "ops/window.h"
#include "runtime/matching.h"
#include "runtime/patterns.h"

#include <cameo/ops.h>

enum { MOST_FOLDED_PADDING = 1024 };

static cm_tensor *as_view(const cm_request *request) {
    int axis = (int)((const cm_axis_attributes *)request->attributes)->axis;
    cm_tensor *x = request->inputs[0], *index = request->inputs[1];
    cm_dim size = x->type.shape.dims[axis];
    double place = number(index);
    if (size.expression || !(place >= -(double)size.size && place < (double)size.size)) return NULL;
    return cm_reshape(cm_select(x, axis, (int64_t)place),
                      cm_shape_splice(x->type.shape, axis, 1, index->type.shape));
}

/* A convolution pads with zeros itself. */
static cm_tensor *without_pad(const cm_request *request) {
    const cm_request *pad = made_by(input(request, 0), &cm_op_pad);
    if (number(input(pad, 0)) != 0 || !cm_attributes_are_fixed(pad->op, pad->attributes))
        return NULL;
    const cm_pad_attributes *counts = pad->attributes;
    cm_window window = *(const cm_window *)request->attributes;
    for (int axis = 0; axis < counts->before.rank; axis++) {
        int64_t before = counts->before.dims[axis].size, after = counts->after.dims[axis].size;
        if (CM_MAX(before, after) > (axis < 2 ? 0 : MOST_FOLDED_PADDING)) return NULL;
        if (axis < 2) continue;
        window.before[axis - 2] += before;
        window.after[axis - 2] += after;
    }
    cm_tensor *inputs[] = {input(pad, 1), input(request, 1),
                           input(request, request->input_count - 1)};
    return cm_apply(request->op, &window, inputs, request->input_count);
}

/* How many keys more than its place each query sees, if the mask does nothing but hide the rest. */
static int64_t triangle_of(const cm_tensor *mask) {
    const cm_layout *layout = &mask->layout;
    int64_t queries = layout->sizes[layout->rank - 2], keys = layout->sizes[layout->rank - 1];
    bool is_bool = layout->dtype == CM_BOOL;
    if (keys < queries || cm_layout_count(layout) != queries * keys) return -1;
    for (int64_t query = 0; query < queries; query++) {
        for (int64_t key = 0; key < keys; key++) {
            int64_t at = layout->offset + query * layout->strides[layout->rank - 2] +
                         key * layout->strides[layout->rank - 1];
            double value =
                cm_element_load(layout->dtype, (const char *)mask->storage->memory +
                                                   at * (int64_t)cm_dtype_size(layout->dtype));
            if (value != (key <= query + keys - queries ? is_bool : is_bool ? 0 : -INFINITY))
                return -1;
        }
    }
    return keys - queries;
}

/* `first` is the query's place among the inputs. */
static cm_tensor *as_causal(const cm_request *request, int first) {
    cm_attention_attributes attention = *(const cm_attention_attributes *)request->attributes;
    if (request->input_count < first + 4 || attention.causal) return NULL;
    const cm_tensor *mask = request->inputs[first + 3];
    if (mask->trace || mask->storage->device || cm_rank(mask) < 2 ||
        !cm_dim_same(cm_dim_of(mask, -2), cm_dim_of(request->inputs[first], 2)) ||
        !cm_dim_same(cm_dim_of(mask, -1), cm_dim_of(request->inputs[first + 1], 2)))
        return NULL;
    attention.causal = true;
    attention.past = cm_fixed(triangle_of(mask));
    return attention.past.size < 0 ? NULL
                                   : cm_apply(request->op, &attention, request->inputs, first + 3);
}

/* ---- Views ---- */

static const int64_t *order_of(const cm_request *permute) {
    return permute ? ((const cm_permute_attributes *)permute->attributes)->order : NULL;
}

cm_tensor *cm_merge_permutations(const cm_request *request) {
    cm_tensor *x = request->inputs[0];
    const int64_t *inner = order_of(made_by(x, &cm_op_permute));
    if (!inner) return NULL;
    cm_permute_attributes merged = *(const cm_permute_attributes *)request->attributes;
    bool moves = false;
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        moves |= (merged.order[axis] = inner[merged.order[axis]]) != axis;
    x = x->node->request.inputs[0];
    return moves ? CM_APPLY(&cm_op_permute, &merged, x) : x;
}

/* Whether `to` only splits the axes of `from`, of which axis i becomes ends[i - 1] to ends[i]. */
static bool splits(const cm_shape *from, const cm_shape *to, int ends[]) {
    int end = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        cm_dim product = cm_fixed(1);
        while (end < to->rank &&
               (axis == from->rank - 1 || !cm_dim_same(product, from->dims[axis])))
            product = cm_dim_mul(product, to->dims[end++]);
        if (!cm_dim_same(product, from->dims[axis])) return false;
        ends[axis] = end;
    }
    return from->rank;
}

/* Merging axes may take a copy, which is needless if they are split again, perhaps after a
 * permutation: exporters fold the heads into the batch in that way. */
static cm_tensor *without_merging(const cm_request *request) {
    const cm_shape *shape = &((const cm_shape_attributes *)request->attributes)->shape;
    cm_tensor *x = request->inputs[0];
    const cm_request *permute = made_by(x, &cm_op_permute);
    cm_tensor *source = input(made_by(permute ? input(permute, 0) : x, &cm_op_reshape), 0);
    int ends[CM_MAX_RANK] = {0};
    if (!source || (permute && !splits(&x->type.shape, shape, ends))) return NULL;
    if (!permute) return cm_reshape(source, *shape);
    cm_shape split = {0};
    cm_axes order = {shape->rank};
    for (int inner = 0; inner < x->type.shape.rank; inner++) {
        int outer = 0;
        while (order_of(permute)[outer] != inner) outer++;
        for (int axis = outer ? ends[outer - 1] : 0; axis < ends[outer]; axis++) {
            order.items[axis] = split.rank;
            split.dims[split.rank++] = shape->dims[axis];
        }
    }
    return cm_permute(cm_reshape(source, split), order);
}

cm_tensor *cm_simplify(const cm_request *request) {
    if (request->op == &cm_op_permute) return cm_merge_permutations(request);
    if (request->op == &cm_op_reshape) return without_merging(request);
    if (request->op->family == CM_FAMILY_ATTENTION)
        return as_causal(request, request->op == &cm_op_attention ? 0 : 2);
    if (request->op == &cm_op_conv) return without_pad(request);
    if (request->op == &cm_op_index_select) return as_view(request);
    if (request->op != FUNCTION(POW)) return NULL;
    cm_tensor *x = request->inputs[0];
    if (factor(request, 1) == 2) return cm_mul(x, x);
    return factor(request, 1) == 3 && x->type.dtype == CM_F32 ? cm_mul(cm_mul(x, x), x) : NULL;
}
