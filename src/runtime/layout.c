#include "runtime/layout.h"

#include "ops/channels_last.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/view.h"
#include "runtime/matching.h"
#include "runtime/patterns.h"

#include <cameo/arrange.h>

#include <stddef.h>

/* Fewer channels leave most of a vector empty. An input with no more is read as it lies. */
enum { FEW_CHANNELS = 4 };

/* ---- Permutations ---- */

static const int64_t *order_of(const cm_tensor *x) {
    if (!x->trace || !x->node || x->node->request.op != &cm_op_permute) return NULL;
    return ((const cm_permute_attributes *)x->node->request.attributes)->order;
}

/* Whether it is a view, with the channels first, of something that has them last. With three axes
 * the opposite looks the same, so only the views that were made here count. */
static bool is_laid_out(const cm_mover *mover, const cm_tensor *x) {
    const int64_t *order = order_of(x);
    int rank = x->type.shape.rank;
    for (int axis = 0; order && axis < rank; axis++)
        if (order[axis] != cm_axis_when_last(axis, rank)) return false;
    return order && (rank > 3 || cm_map_get(&mover->results, x->id));
}

static cm_tensor *permuted(cm_tensor *x, bool to_last) {
    CM_REQUIRE(cm_status_of(x));
    cm_permute_attributes permute = {{0}};
    for (int axis = 0, rank = x->type.shape.rank; axis < rank; axis++) {
        int last = cm_axis_when_last(axis, rank);
        permute.order[to_last ? last : axis] = to_last ? axis : last;
    }
    return CM_APPLY(&cm_op_permute, &permute, x);
}

/* For an operand that broadcasts to an image of that rank. */
static cm_tensor *to_last(cm_tensor *x, int rank) {
    cm_shape shape = x->type.shape;
    if (!shape.rank) return x;
    while (shape.rank < rank) shape = cm_shape_splice(shape, 0, 0, CM_SHAPE(1));
    return permuted(cm_reshape(x, shape), true);
}

/* Applies an op to its first `images` inputs with their channels last, and the rest as they are. */
static cm_tensor *apply_to_last(cm_mover *mover, const cm_op *op, const void *attributes,
                                const cm_request *request, int first_image, int images, int rank,
                                bool gives_images) {
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++)
        inputs[i] =
            i >= first_image && i < images ? to_last(request->inputs[i], rank) : request->inputs[i];
    cm_tensor *y = cm_apply(op, attributes, inputs, request->input_count);
    if (!gives_images || cm_status_of(y)) return y;
    cm_tensor *results[CM_MAX_OUTPUTS];
    for (int i = 0; i < cm_output_count(op); i++) {
        results[i] = permuted(cm_member_at(y, i), false);
        CM_REQUIRE(cm_status_of(results[i]) || !cm_map_put(&mover->results, results[i]->id, mover));
    }
    return cm_pack(results, cm_output_count(op));
}

/* ---- Window ops ---- */

static int variant_of(const cm_request *request) {
    const cm_op *op = request->op == &cm_op_stored_conv ? &cm_op_conv : request->op;
    int variant = 0;
    while (variant < CM_CHANNELS_LAST_COUNT && cm_channels_first[variant].op != op) variant++;
    return variant < CM_CHANNELS_LAST_COUNT && request->inputs[0]->type.dtype == CM_F32 ? variant
                                                                                        : -1;
}

static cm_channels_last attributes_of(const cm_request *request) {
    if (request->op != &cm_op_stored_conv)
        return (cm_channels_last){.window = *(const cm_window *)request->attributes};
    const cm_stored_conv *stored = request->attributes;
    return (cm_channels_last){stored->packing, stored->window};
}

/* A vector spans the result's channels within a group or, with one channel to each, the groups. */
static bool fills_vectors(const cm_request *request, int variant) {
    cm_window window = attributes_of(request).window;
    const cm_shape *w =
        variant == CM_LAST_CONV_WEIGHT ? &window.result : &request->inputs[1]->type.shape;
    if (w->dims[0].expression || w->dims[1].expression) return false;
    int64_t in = w->dims[1].size, out = w->dims[0].size / window.groups;
    if (in == 1 && out == 1) return window.groups >= FEW_CHANNELS;
    return (variant == CM_LAST_CONV_TRANSPOSE ? in : out) >= FEW_CHANNELS;
}

static cm_tensor *lay_out_window(cm_mover *mover, const cm_request *request, int variant) {
    cm_tensor *x = request->inputs[0];
    cm_channels_last attributes = attributes_of(request);
    bool is_pool = variant >= CM_LAST_MAX_POOL, alone = attributes.window.groups == 1;
    if (!(is_laid_out(mover, x) && (is_pool || alone)) &&
        (is_pool || !fills_vectors(request, variant)))
        return NULL;
    cm_dim channels = x->type.shape.dims[1];
    attributes.reads_planes = !is_laid_out(mover, x) && alone &&
                              variant != CM_LAST_CONV_TRANSPOSE && !channels.expression &&
                              channels.size <= FEW_CHANNELS;
    const struct cm_channels_first *plain = &cm_channels_first[variant];
    return apply_to_last(mover, &cm_channels_last_ops[variant], &attributes, request,
                         (int)attributes.reads_planes, plain->images, x->type.shape.rank,
                         plain->gives_image);
}

bool cm_gains_by_layout(const cm_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const cm_request *request = &graph->nodes.items[n]->request;
        int variant = request->input_count ? variant_of(request) : -1;
        if (variant >= 0 && variant < CM_LAST_MAX_POOL && fills_vectors(request, variant))
            return true;
    }
    return false;
}

/* ---- Ops that pass the layout on ---- */

/* An image that is only broadcast does not decide how a larger one is read. */
static cm_tensor *pass_pointwise(cm_mover *mover, const cm_request *request) {
    bool any = false;
    for (int i = 0; i < request->input_count; i++) any |= is_laid_out(mover, request->inputs[i]);
    if (!any) return NULL;
    cm_type result;
    CM_REQUIRE(cm_infer_request(request, &result));
    for (int i = 0; i < request->input_count; i++) {
        const cm_shape *shape = &request->inputs[i]->type.shape;
        if (is_laid_out(mover, request->inputs[i]) && shape->rank == result.shape.rank &&
            !cm_shape_differs(shape, &result.shape))
            return apply_to_last(mover, request->op, request->attributes, request, 0,
                                 request->input_count, shape->rank, true);
    }
    return NULL;
}

/* A convolution that becomes integers is one of integers, whose sums in F32 must be exact. */
static cm_tensor *pass_cast(cm_mover *mover, const cm_request *request) {
    cm_tensor *x = request->inputs[0];
    if (!is_laid_out(mover, x)) return NULL;
    const cm_node *source = x->node->request.inputs[0]->node;
    cm_dtype dtype = (cm_dtype)((const cm_cast_attributes *)request->attributes)->dtype;
    if (source && source->request.op == &cm_channels_last_ops[CM_LAST_CONV] &&
        !cm_dtype_is_float(dtype)) {
        const cm_request *conv = &source->request;
        cm_channels_last direct = *(const cm_channels_last *)conv->attributes;
        direct.is_direct = true;
        x = permuted(cm_apply(conv->op, &direct, conv->inputs, conv->input_count), false);
        CM_REQUIRE(cm_status_of(x));
    }
    cm_request cast = {request->op, request->attributes, &x, 1};
    return apply_to_last(mover, cast.op, cast.attributes, &cast, 0, 1, x->type.shape.rank, true);
}

static cm_tensor *pass_reduction(cm_mover *mover, const cm_request *request, int rank) {
    cm_reduce_attributes reduce = *(const cm_reduce_attributes *)request->attributes;
    int64_t axes = reduce.axes, spatial = (INT64_C(1) << rank) - 4;
    if (!reduce.keep_dims && !(axes & 2) && (axes & spatial) != spatial) return NULL;
    reduce.axes = 0;
    for (int axis = 0; axis < rank; axis++)
        reduce.axes |= (axes >> axis & 1) << cm_axis_when_last(axis, rank);
    return apply_to_last(mover, request->op, &reduce, request, 0, 1, rank, reduce.keep_dims);
}

static cm_tensor *pass_pad(cm_mover *mover, const cm_request *request, int rank) {
    const cm_pad_attributes *pad = request->attributes;
    cm_pad_attributes moved = {cm_shape_channels_last(pad->before),
                               cm_shape_channels_last(pad->after)};
    return apply_to_last(mover, request->op, &moved, request, 1, 2, rank, true);
}

/* Their attributes start with an axis. */
static cm_tensor *pass_along_axis(cm_mover *mover, const cm_request *request, int images,
                                  int rank) {
    _Static_assert(!offsetof(cm_slice_attributes, axis), "a slice is like the others");
    cm_slice_attributes moved;
    memcpy(&moved, request->attributes, request->op->attributes_size);
    moved.axis = cm_axis_when_last((int)moved.axis, rank);
    return apply_to_last(mover, request->op, &moved, request, 0, images, rank, true);
}

/* A shuffle splits the channels into groups, swaps those two axes, and merges them again. */
static cm_tensor *pass_shuffle(const cm_mover *mover, const cm_request *request) {
    cm_tensor *swapped = request->inputs[0];
    cm_tensor *split = input(made_by(swapped, &cm_op_permute), 0),
              *x = input(made_by(split, &cm_op_reshape), 0);
    if (!x || !is_laid_out(mover, x)) return NULL;
    const cm_shape *shape = &x->type.shape, *parts = &split->type.shape;
    int rank = shape->rank;
    if (parts->rank != rank + 1 ||
        !cm_shape_same(shape, &((const cm_shape_attributes *)request->attributes)->shape))
        return NULL;
    for (int axis = 0; axis <= rank; axis++)
        if (order_of(swapped)[axis] != (axis == 1 || axis == 2 ? 3 - axis : axis) ||
            (axis != 1 && axis != 2 &&
             !cm_dim_same(parts->dims[axis], shape->dims[axis ? axis - 1 : 0])))
            return NULL;
    cm_tensor *groups =
        cm_reshape_axes(to_last(x, rank), rank - 1, 1, CM_SHAPE(parts->dims[1], parts->dims[2]));
    return permuted(cm_reshape(cm_transpose(groups, -1, -2), cm_shape_channels_last(*shape)),
                    false);
}

static cm_tensor *move_channels(cm_mover *mover, const cm_request *request) {
    const cm_op *op = request->op;
    if (variant_of(request) >= 0) return lay_out_window(mover, request, variant_of(request));
    if (op == &cm_op_reshape) return pass_shuffle(mover, request);
    if (op->family == CM_FAMILY_ELEMENTWISE) return pass_pointwise(mover, request);
    if (op == &cm_op_cast) return pass_cast(mover, request);

    cm_tensor *x = request->inputs[op == &cm_op_pad];
    for (int i = 1; op == &cm_op_concat && !is_laid_out(mover, x) && i < request->input_count; i++)
        x = request->inputs[i];
    if (!is_laid_out(mover, x)) return NULL;
    int rank = x->type.shape.rank;
    if (op->family == CM_FAMILY_REDUCE) return pass_reduction(mover, request, rank);
    if (op == &cm_op_pad) return pass_pad(mover, request, rank);
    if (op == &cm_op_index_select)
        return request->inputs[1]->type.shape.rank == 1 ? pass_along_axis(mover, request, 1, rank)
                                                        : NULL;
    if (op == &cm_op_concat || op == &cm_op_slice || op == &cm_op_gather ||
        op == &cm_op_scatter_add)
        return pass_along_axis(mover, request, request->input_count, rank);
    return NULL;
}

cm_tensor *cm_lay_out(cm_mover *mover, const cm_request *request) {
    if (request->op == &cm_op_permute) return cm_merge_permutations(request);
    if (!request->input_count || mover->is_moving) return NULL;
    mover->is_moving = true;
    cm_tensor *result = move_channels(mover, request);
    mover->is_moving = false;
    return result;
}
