#include "ops/arrange.h"

#include "ops/create.h"
#include "ops/view.h"

#include <cameo/ops.h>

static bool is_negative(cm_dim count) {
    return !count.expression && count.size < 0;
}

/* ---- Stacking and rolling ---- */

cm_tensor *cm_stack(cm_tensor *const parts[], int axis) {
    int count = cm_list_length(parts);
    if (!count) return cm_fail(CM_ERROR_ARGUMENT, "cm_stack: there is nothing to join");
    for (int i = 0; i < count; i++) {
        CM_REQUIRE_TENSOR(parts[i]);
        if (cm_shape_differs(&parts[i]->type.shape, &parts[0]->type.shape))
            return cm_fail(CM_ERROR_SHAPE, "stack: part 0 is %s, but part %d is %s",
                           cm_type_text(&parts[0]->type).chars, i,
                           cm_type_text(&parts[i]->type).chars);
    }
    CM_REQUIRE(cm_resolve_axis(&axis, parts[0]->type.shape.rank + 1, __func__));
    cm_scope scope = cm_scope_begin();
    cm_tensor **layers = cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
    for (int i = 0; layers && i < count; i++) layers[i] = cm_unsqueeze(parts[i], axis);
    return cm_scope_return(scope, layers ? cm_concat(layers, axis) : NULL);
}

cm_tensor *cm_roll_dim(cm_tensor *x, cm_dim shift, int axis) {
    CM_REQUIRE(cm_check_tensor(x, "cm_roll") ||
               cm_resolve_axis(&axis, x->type.shape.rank, "cm_roll"));
    cm_dim size = x->type.shape.dims[axis], period = cm_dim_max(size, cm_fixed(1));
    cm_dim wrapped = cm_dim_sub(shift, cm_dim_mul(cm_dim_div(shift, period), period));
    cm_dim rest = cm_dim_sub(size, wrapped);
    return cm_concat(
        CM_TENSORS(cm_narrow(x, axis, rest, wrapped), cm_narrow(x, axis, cm_fixed(0), rest)), axis);
}

/* ---- Repeating ---- */

/* Multiplies the size of `axis` by `count`. What repeats is a block of the axes from `block` on. */
static cm_tensor *repeat_blocks(cm_tensor *x, int axis, int block, cm_dim count) {
    if (cm_status_of(x) || cm_dim_is(count, 1)) return cm_share(cm_resolve(x, "repeat"));
    cm_shape shape = x->type.shape;
    cm_dim outer = cm_shape_product(&shape, 0, block);
    cm_dim inner = cm_shape_product(&shape, block, shape.rank);
    shape.dims[axis] = cm_dim_mul(shape.dims[axis], count);
    cm_tensor *blocks = cm_reshape(x, CM_SHAPE(outer, 1, inner));
    return cm_reshape(cm_expand(blocks, CM_SHAPE(outer, count, inner)), shape);
}

cm_tensor *cm_repeat_interleave_dim(cm_tensor *x, cm_dim count, int axis) {
    const char *name = "cm_repeat_interleave";
    CM_REQUIRE(cm_check_tensor(x, name) || cm_resolve_axis(&axis, x->type.shape.rank, name));
    if (is_negative(count)) return cm_fail(CM_ERROR_ARGUMENT, "%s: the count is negative", name);
    return repeat_blocks(x, axis, axis + 1, count);
}

static const char *infer_tile(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *counts = &((const cm_tile_attributes *)signature->attributes)->counts;
    outputs[0] = *signature->inputs[0];
    for (int axis = 0; axis < counts->rank; axis++) {
        if (is_negative(counts->dims[axis])) return "a count is negative";
        outputs[0].shape.dims[axis] = cm_dim_mul(outputs[0].shape.dims[axis], counts->dims[axis]);
    }
    return NULL;
}

static cm_tensor *tile_body(const cm_request *request) {
    const cm_shape *counts = &((const cm_tile_attributes *)request->attributes)->counts;
    cm_tensor *y = request->inputs[0];
    for (int axis = counts->rank; axis--;) y = repeat_blocks(y, axis, axis, counts->dims[axis]);
    return y;
}

const cm_op cm_op_tile = {
    .name = "tile",
    CM_ATTRIBUTES(cm_tile_attributes, CM_FIELD(cm_tile_attributes, SHAPE, counts)),
    .infer = infer_tile,
    .body = tile_body,
};

/* `shape` behind as many sizes of `filler` as bring it to `rank`. */
static cm_shape lengthened(cm_shape shape, int rank, int64_t filler) {
    while (shape.rank < rank) shape = cm_shape_splice(shape, 0, 0, CM_SHAPE(filler));
    return shape;
}

cm_tensor *cm_tile(cm_tensor *x, cm_shape counts) {
    CM_REQUIRE_TENSOR(x);
    CM_REQUIRE(cm_check_rank(counts.rank, __func__));
    cm_tile_attributes tile = {lengthened(counts, x->type.shape.rank, 1)};
    x = cm_reshape(x, lengthened(x->type.shape, counts.rank, 1));
    for (int axis = 0; axis < counts.rank; axis++)
        if (!cm_dim_is(counts.dims[axis], 1)) return CM_APPLY(&cm_op_tile, &tile, x);
    return x;
}

cm_tensor *cm_repeat(cm_tensor *x, cm_shape counts) {
    CM_REQUIRE_TENSOR(x);
    if (counts.rank >= x->type.shape.rank) return cm_tile(x, counts);
    return cm_fail(CM_ERROR_SHAPE, "repeat of %s: it needs a count for each axis, and has %d",
                   cm_type_text(&x->type).chars, counts.rank);
}

/* ---- Padding with the edges ---- */

static const char *check_edge(cm_edge_mode mode, cm_dim count, cm_dim size) {
    if (is_negative(count)) return "a count is negative";
    if (count.expression || size.expression || !count.size) return NULL;
    if (mode == CM_PAD_REFLECT && count.size >= size.size)
        return "a reflection must be shorter than its axis";
    if (mode == CM_PAD_CIRCULAR && count.size > size.size) return "it can wrap around only once";
    return size.size ? NULL : "an empty axis has no edge";
}

static const char *infer_pad_edges(const cm_signature *signature, cm_type outputs[]) {
    const cm_pad_edges_attributes *pad = signature->attributes;
    outputs[0] = *signature->inputs[0];
    for (int axis = 0; axis < pad->before.rank; axis++) {
        cm_dim before = pad->before.dims[axis], after = pad->after.dims[axis];
        cm_dim *size = &outputs[0].shape.dims[axis];
        const char *problem = check_edge((cm_edge_mode)pad->mode, before, *size);
        if (!problem) problem = check_edge((cm_edge_mode)pad->mode, after, *size);
        if (problem) return problem;
        *size = cm_dim_add(*size, cm_dim_add(before, after));
    }
    return NULL;
}

/* The `count` elements that go before an axis, or after it. */
static cm_tensor *margin(cm_tensor *x, int axis, cm_edge_mode mode, cm_dim count, bool after) {
    cm_dim inset = cm_fixed(mode == CM_PAD_REFLECT),
           length = mode == CM_PAD_REPLICATE ? cm_fixed(1) : count;
    bool from_end = after != (mode == CM_PAD_CIRCULAR);
    cm_dim start = from_end ? cm_dim_sub(cm_dim_of(x, axis), cm_dim_add(inset, length)) : inset;
    cm_tensor *strip = cm_narrow(x, axis, start, length);
    if (mode != CM_PAD_REPLICATE)
        return mode == CM_PAD_REFLECT ? cm_flip(strip, CM_AXES(axis)) : strip;
    return cm_expand(strip, cm_shape_splice(cm_shape_of(x), axis, 1, CM_SHAPE(count)));
}

static cm_tensor *pad_edges_body(const cm_request *request) {
    const cm_pad_edges_attributes *pad = request->attributes;
    cm_edge_mode mode = (cm_edge_mode)pad->mode;
    cm_tensor *y = cm_share(request->inputs[0]);
    for (int axis = 0; axis < pad->before.rank && !cm_status_of(y); axis++) {
        cm_dim before = pad->before.dims[axis], after = pad->after.dims[axis];
        cm_tensor *parts[4] = {NULL}, **next = parts;
        if (!cm_dim_is(before, 0)) *next++ = margin(y, axis, mode, before, false);
        *next++ = y;
        if (!cm_dim_is(after, 0)) *next = margin(y, axis, mode, after, true);
        if (parts[1]) y = cm_concat(parts, axis);
    }
    return y;
}

const cm_op cm_op_pad_edges = {
    .name = "pad_edges",
    CM_ATTRIBUTES(cm_pad_edges_attributes, CM_FIELD(cm_pad_edges_attributes, SHAPE, before),
                  CM_FIELD(cm_pad_edges_attributes, SHAPE, after),
                  CM_FIELD(cm_pad_edges_attributes, INTEGER, mode)),
    .infer = infer_pad_edges,
    .body = pad_edges_body,
};

cm_tensor *cm_pad_edges(cm_tensor *x, cm_shape before, cm_shape after, cm_edge_mode mode) {
    CM_REQUIRE_TENSOR(x);
    int rank = x->type.shape.rank;
    if ((unsigned)mode > CM_PAD_CIRCULAR)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_pad_edges: %d is not a mode", mode);
    if (before.rank != after.rank || before.rank < 0 || before.rank > rank)
        return cm_fail(CM_ERROR_SHAPE, "pad_edges of %s: there are %d counts before and %d after",
                       cm_type_text(&x->type).chars, before.rank, after.rank);
    cm_pad_edges_attributes pad = {lengthened(before, rank, 0), lengthened(after, rank, 0), mode};
    return CM_APPLY(&cm_op_pad_edges, &pad, x);
}

/* ---- Triangles ---- */

static const char *infer_triangle(const cm_signature *signature, cm_type outputs[]) {
    if (signature->inputs[0]->shape.rank < 2) return "it needs matrices";
    return cm_infer_same(signature, outputs);
}

static cm_tensor *triangle_body(const cm_request *request) {
    const cm_triangle_attributes *triangle = request->attributes;
    cm_tensor *x = request->inputs[0], *edge = cm_dim_tensor(triangle->diagonal);
    int last = x->type.shape.rank - 1;
    cm_tensor *diagonals = cm_sub(cm_places_along(x, last), cm_places_along(x, last - 1));
    return cm_masked_fill(
        x, triangle->upper ? cm_less(diagonals, edge) : cm_greater(diagonals, edge), 0);
}

static void triangle_gradient(const cm_pullback *pullback) {
    pullback->results[0] = CM_APPLY(pullback->op, pullback->attributes, pullback->upstream[0]);
}

const cm_op cm_op_triangle = {
    .name = "triangle",
    CM_ATTRIBUTES(cm_triangle_attributes, CM_FIELD(cm_triangle_attributes, DIM, diagonal),
                  CM_FIELD(cm_triangle_attributes, INTEGER, upper)),
    .infer = infer_triangle,
    .body = triangle_body,
    .gradient = triangle_gradient,
};

cm_tensor *cm_tril_dim(cm_tensor *x, cm_dim diagonal) {
    return CM_APPLY(&cm_op_triangle, (&(cm_triangle_attributes){diagonal, false}), x);
}

cm_tensor *cm_triu_dim(cm_tensor *x, cm_dim diagonal) {
    return CM_APPLY(&cm_op_triangle, (&(cm_triangle_attributes){diagonal, true}), x);
}
