/* Operators that cut images of any rank into blocks, or put them together again. */
#include "onnx/import/sampling.h"
#include "ops/norm.h"

struct blocks {
    cm_shape image, kernel, places; /* by spatial axis; `places` is how many blocks fit */
    int64_t strides[CM_MAX_RANK], dilations[CM_MAX_RANK], pads[2 * CM_MAX_RANK];
};

static cm_status read_steps(const cm_onnx_node *node, int count, struct blocks *blocks) {
    if (count < 1 || count > CM_MAX_RANK - 2)
        return cm_raise(CM_ERROR_SHAPE, "it needs 1 to %d spatial axes", CM_MAX_RANK - 2);
    for (int i = 0; i < count; i++) blocks->strides[i] = blocks->dilations[i] = 1;
    CM_TRY(cm_read_integers(node, "strides", count, 1, blocks->strides));
    CM_TRY(cm_read_integers(node, "dilations", count, 1, blocks->dilations));
    return cm_read_integers(node, "pads", 2 * count, 0, blocks->pads);
}

/* Fills in the rest, from the image and the kernel. */
static cm_status read_blocks(const cm_onnx_node *node, struct blocks *blocks) {
    int count = blocks->places.rank = blocks->image.rank;
    CM_TRY(read_steps(node, count, blocks));
    if (blocks->kernel.rank != count)
        return cm_raise(CM_ERROR_SHAPE, "the image and the kernel differ in rank");
    for (int i = 0; i < count; i++) {
        cm_dim kernel = blocks->kernel.dims[i], one = cm_fixed(1);
        cm_dim last = cm_dim_add(blocks->image.dims[i],
                                 cm_fixed(blocks->pads[i] + blocks->pads[count + i] - 1));
        cm_dim room =
            cm_dim_sub(last, cm_dim_mul(cm_dim_sub(kernel, one), cm_fixed(blocks->dilations[i])));
        if ((!kernel.expression && kernel.size < 1) || (!room.expression && room.size < 0))
            return cm_raise(CM_ERROR_SHAPE, "the kernel is empty, or larger than the padded image");
        blocks->places.dims[i] = cm_dim_add(cm_dim_div(room, cm_fixed(blocks->strides[i])), one);
    }
    return cm_scope_status();
}

/* For each element of a shape in turn, its place along one axis times `step`. */
static cm_tensor *coordinates(const cm_shape *shape, int axis, int64_t step, cm_tensor *beside) {
    cm_tensor *line = cm_count_along(shape->dims[axis], axis, shape->rank, beside);
    return cm_flatten(cm_expand(cm_mul(line, cm_dim_tensor(cm_fixed(step))), *shape), 0);
}

/* I64 (taps, blocks): where each tap of each block lies along one axis of the image. */
static cm_tensor *tap_places(const struct blocks *blocks, int axis, cm_tensor *beside) {
    cm_tensor *taps = coordinates(&blocks->kernel, axis, blocks->dilations[axis], beside);
    taps = cm_sub(cm_unsqueeze(taps, 1), cm_dim_tensor(cm_fixed(blocks->pads[axis])));
    return cm_add(taps, coordinates(&blocks->places, axis, blocks->strides[axis], beside));
}

static cm_shape spatial_sizes(const cm_tensor *x) {
    return cm_shape_splice(x->type.shape, 0, CM_MIN(x->type.shape.rank, 2), CM_SCALAR_SHAPE);
}

/* What falls in the padding is added to a spare element past the end. */
static cm_tensor *columns_to_image(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct blocks blocks = {0};
    CM_REQUIRE(cm_read_shape(node, "image_shape", x[1], &blocks.image) ||
               cm_read_shape(node, "block_shape", x[2], &blocks.kernel) ||
               read_blocks(node, &blocks));
    cm_dim taps = cm_shape_count(&blocks.kernel), count = cm_shape_count(&blocks.places);
    cm_dim batch = cm_dim_of(x[0], 0), channels = cm_dim_div(cm_dim_of(x[0], 1), taps);
    cm_dim size = cm_shape_count(&blocks.image), planes = cm_dim_mul(batch, channels);
    cm_tensor *places = cm_constant(CM_I64, 0), *inside = cm_constant(CM_BOOL, true);
    for (int i = 0; i < blocks.image.rank; i++) {
        cm_tensor *own = tap_places(&blocks, i, x[0]);
        places = cm_add(cm_mul(places, cm_dim_tensor(blocks.image.dims[i])), own);
        inside = cm_logical_and(inside, cm_is_inside(own, blocks.image.dims[i]));
    }
    places = cm_flatten(cm_where(inside, places, cm_dim_tensor(size)), 0);
    cm_shape lines = CM_SHAPE(planes, cm_dim_mul(taps, count));
    cm_tensor *terms = cm_shaped(x[0], CM_SHAPE(batch, cm_dim_mul(channels, taps), count), "input");
    if (x[0]->type.dtype == CM_BOOL) terms = cm_cast(terms, CM_I32);
    cm_tensor *zeros =
        cm_full(cm_dtype_of(terms), CM_SHAPE(planes, cm_dim_add(size, cm_fixed(1))), 0);
    zeros = cm_to(zeros, cm_device_of(terms));
    cm_tensor *y = cm_scatter_add(zeros, 1, cm_expand(places, lines), cm_reshape(terms, lines));
    return cm_reshape(cm_cast(cm_narrow(y, 1, cm_fixed(0), size), x[0]->type.dtype),
                      cm_shape_splice(blocks.image, 0, 0, CM_SHAPE(batch, channels)));
}

/* The indices count through the whole result. */
static cm_tensor *max_unpool(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape shape = x[0]->type.shape;
    int count = shape.rank - 2;
    struct blocks blocks = {0};
    int64_t kernel[CM_MAX_RANK] = {0};
    CM_REQUIRE(read_steps(node, count, &blocks) ||
               cm_read_integers(node, "kernel_shape", count, 1, kernel));
    for (int i = 0; i < count; i++)
        shape.dims[2 + i] = cm_dim_add(
            cm_dim_mul(shape.dims[2 + i], cm_fixed(blocks.strides[i])),
            cm_fixed(kernel[i] - blocks.strides[i] - blocks.pads[i] - blocks.pads[count + i]));
    if (x[2]) CM_REQUIRE(cm_read_shape(node, "output_shape", x[2], &shape));
    cm_tensor *zeros = cm_to(cm_full(x[0]->type.dtype, shape, 0), cm_device_of(x[0]));
    cm_tensor *places = cm_flatten(cm_shaped(x[1], x[0]->type.shape, "I"), 0);
    places = cm_checked_places(places, cm_shape_count(&shape), false);
    return cm_reshape(cm_scatter(cm_flatten(zeros, 0), 0, places, cm_flatten(x[0], 0)), shape);
}

/* ---- DeformConv: the taps are sampled, and a product does the rest ---- */

enum { IMAGE, WEIGHT, OFFSETS, BIAS, MASK };

/* (batch, channels * taps, blocks). Each group of channels counts as an image of its own. */
static cm_tensor *deformed_taps(cm_tensor *const x[], const struct blocks *blocks, int64_t groups) {
    int count = blocks->image.rank;
    cm_dim batch = cm_dim_of(x[IMAGE], 0), channels = cm_dim_of(x[IMAGE], 1);
    cm_dim taps = cm_shape_count(&blocks->kernel), places = cm_shape_count(&blocks->places);
    cm_dim images = cm_dim_mul(batch, cm_fixed(groups)), each = cm_dim_mul(taps, cm_fixed(groups));
    cm_shape grouped = CM_SHAPE(images, cm_dim_div(channels, cm_fixed(groups)));
    cm_images planes = cm_images_of(cm_reshape_axes(x[IMAGE], 0, 2, grouped));
    cm_shape wanted =
        cm_shape_splice(blocks->places, 0, 0, CM_SHAPE(batch, cm_dim_mul(each, cm_fixed(count))));
    cm_tensor *offsets =
        cm_reshape(cm_shaped(x[OFFSETS], wanted, "offset"), CM_SHAPE(images, taps, count, places));
    cm_taps corners[CM_MAX_RANK];
    for (int i = 0; i < count; i++)
        corners[i] = cm_taps_at(cm_add(cm_select(offsets, 2, i), tap_places(blocks, i, offsets)), 2,
                                blocks->image.dims[i], CM_BORDER_ZEROS);
    cm_tensor *y = cm_sample(&planes, cm_count_along(images, 0, 3, offsets), corners, CM_ADD);
    wanted.dims[1] = each;
    if (x[MASK])
        y = cm_mul(y,
                   cm_reshape(cm_shaped(x[MASK], wanted, "mask"), CM_SHAPE(images, taps, places)));
    return cm_reshape(cm_transpose(y, 0, 1), CM_SHAPE(batch, cm_dim_mul(channels, taps), places));
}

static cm_tensor *deform_conv(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct blocks blocks = {spatial_sizes(x[IMAGE]), spatial_sizes(x[WEIGHT])};
    int64_t groups = 1, offset_groups = 1;
    cm_shape kernel;
    CM_REQUIRE(read_blocks(node, &blocks) || cm_read_integers(node, "group", 1, 1, &groups) ||
               cm_read_integers(node, "offset_group", 1, 1, &offset_groups) ||
               cm_read_shape(node, "kernel_shape", NULL, &kernel));
    if (kernel.rank && cm_shape_differs(&kernel, &blocks.kernel))
        return cm_fail(CM_ERROR_SHAPE, "'kernel_shape' is not that of the weight");
    const cm_shape *w = &x[WEIGHT]->type.shape;
    cm_dim width = cm_shape_product(w, 1, w->rank), batch = cm_dim_of(x[IMAGE], 0);
    cm_tensor *weight =
        cm_reshape(x[WEIGHT], CM_SHAPE(groups, cm_dim_div(w->dims[0], cm_fixed(groups)), width));
    cm_tensor *taps =
        cm_reshape_axes(deformed_taps(x, &blocks, offset_groups), 1, 1, CM_SHAPE(groups, width));
    cm_tensor *y = cm_reshape(cm_matmul(weight, taps),
                              cm_shape_splice(blocks.places, 0, 0, CM_SHAPE(batch, w->dims[0])));
    if (!x[BIAS]) return y;
    return cm_add(y, cm_by_channel(cm_shaped(x[BIAS], CM_SHAPE(w->dims[0]), "B"), w->rank));
}

/* ---- Square blocks, to and from channels ---- */

static cm_status read_block_size(const cm_onnx_node *node, const cm_tensor *x, cm_dim *size) {
    *size = cm_fixed(1);
    if (x->type.shape.rank != 4) return cm_raise(CM_ERROR_SHAPE, "it needs four axes");
    return cm_read_integers(node, "blocksize", 1, 1, &size->size);
}

static cm_tensor *depth_to_space(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dim side;
    int channels_first;
    CM_REQUIRE(read_block_size(node, x[0], &side) ||
               cm_choice_attribute(node, "mode", CM_NAMES("DCR", "CRD"), &channels_first));
    const cm_dim *from = x[0]->type.shape.dims;
    cm_dim channels = cm_dim_div(from[1], cm_dim_mul(side, side));
    cm_tensor *y = cm_reshape_axes(x[0], 1, 1,
                                   channels_first ? CM_SHAPE(channels, side, side)
                                                  : CM_SHAPE(side, side, channels));
    y = cm_permute(y, channels_first ? CM_AXES(0, 1, 4, 2, 5, 3) : CM_AXES(0, 3, 4, 1, 5, 2));
    return cm_reshape_axes(y, 2, 4, CM_SHAPE(cm_dim_mul(from[2], side), cm_dim_mul(from[3], side)));
}

static cm_tensor *space_to_depth(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dim side;
    CM_REQUIRE(read_block_size(node, x[0], &side));
    const cm_dim *from = x[0]->type.shape.dims;
    cm_tensor *y = cm_reshape_axes(
        x[0], 2, 2, CM_SHAPE(cm_dim_div(from[2], side), side, cm_dim_div(from[3], side), side));
    return cm_reshape_axes(cm_permute(y, CM_AXES(0, 3, 5, 1, 2, 4)), 1, 3,
                           CM_SHAPE(cm_dim_mul(from[1], cm_dim_mul(side, side))));
}

#define STEPS "pads:I strides:I "

const cm_operator cm_block_operators[] = {
    {"Col2Im", 18, 0, "THH", STEPS "dilations:I", columns_to_image},
    {"MaxUnpool", 9, 0, "TTh", STEPS "kernel_shape:I!", max_unpool},
    {"DeformConv", 19, 0, "TTTtt", STEPS "dilations:I kernel_shape:I group:i offset_group:i",
     deform_conv, .in_f32 = true},
    {"DepthToSpace", 1, 10, "T", "blocksize:i!", depth_to_space},
    {"DepthToSpace", 11, 0, "T", "blocksize:i! mode:s", depth_to_space},
    {"SpaceToDepth", 1, 0, "T", "blocksize:i!", space_to_depth},
    {0},
};
