/* Convolutions and pools. */
#include "onnx/import/common.h"
#include "ops/window.h"

#include <math.h>

enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

/* A node's window. Its padding is kept apart, since it may depend on dynamic sizes. */
struct sliding {
    int count; /* of spatial axes */
    int auto_pad;
    cm_window window;
    cm_shape sizes, reaches, before, after; /* by spatial axis; a reach is a span less 1 */
};

/* `weight` is NULL for a pool. */
static cm_status read_window(const cm_onnx_node *node, const cm_tensor *x, const cm_tensor *weight,
                             struct sliding *sliding) {
    int count = x->type.shape.rank - 2;
    if (count < 1 || count > CM_MAX_SPATIAL)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%d spatial axes are not supported", count);
    if (weight && weight->type.shape.rank != x->type.shape.rank)
        return cm_raise(CM_ERROR_SHAPE, "the input and the weight must have the same rank");
    *sliding = (struct sliding){count,   EXPLICIT, cm_window_from(NULL, 0), {count}, {count},
                                {count}, {count}};
    cm_window *window = &sliding->window;
    window->groups = cm_integer_attribute(node, "group", 1);
    window->ceil_mode = cm_integer_attribute(node, "ceil_mode", 0) != 0;
    int64_t pads[2 * CM_MAX_SPATIAL] = {0}, kernels[CM_MAX_SPATIAL] = {0};
    CM_TRY(cm_choice_attribute(node, "auto_pad",
                               CM_NAMES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
                               &sliding->auto_pad));
    CM_TRY(cm_read_integers(node, "kernel_shape", count, 1, kernels));
    CM_TRY(cm_read_integers(node, "strides", count, 1, window->strides));
    CM_TRY(cm_read_integers(node, "dilations", count, 1, window->dilations));
    CM_TRY(cm_read_integers(node, "pads", 2 * count, 0, pads));
    /* The specification's sizes for automatic padding are the same with either rounding. */
    if (sliding->auto_pad) window->ceil_mode = false;
    for (int i = 0; i < count; i++) {
        cm_dim kernel = weight ? weight->type.shape.dims[2 + i] : cm_fixed(kernels[i]);
        if (kernels[i] && cm_dim_differs(kernel, cm_fixed(kernels[i])))
            return cm_raise(CM_ERROR_SHAPE, "'kernel_shape' is not that of the weight");
        if (sliding->auto_pad && (pads[i] || pads[count + i]))
            return cm_raise(CM_ERROR_FORMAT, "it has both 'pads' and 'auto_pad'");
        window->kernels[i] = weight ? 0 : kernels[i];
        sliding->sizes.dims[i] = x->type.shape.dims[2 + i];
        sliding->reaches.dims[i] =
            cm_dim_mul(cm_dim_sub(kernel, cm_fixed(1)), cm_fixed(window->dilations[i]));
        sliding->before.dims[i] = cm_fixed(pads[i]);
        sliding->after.dims[i] = cm_fixed(pads[count + i]);
    }
    return CM_OK;
}

/* An odd element goes at the end for SAME_UPPER, and otherwise in front. */
static void share_padding(struct sliding *sliding, int i, cm_dim total) {
    cm_dim rounded = cm_dim_add(total, cm_fixed(sliding->auto_pad != SAME_UPPER));
    sliding->before.dims[i] = cm_dim_max(cm_dim_div(rounded, cm_fixed(2)), cm_fixed(0));
    sliding->after.dims[i] = cm_dim_sub(total, sliding->before.dims[i]);
}

/* For a window that slides over `x`, where SAME asks for ceil(size / stride) places. */
static cm_status read_sliding(const cm_onnx_node *node, const cm_tensor *x, const cm_tensor *weight,
                              struct sliding *sliding) {
    CM_TRY(read_window(node, x, weight, sliding));
    for (int i = 0; sliding->auto_pad >= SAME_UPPER && i < sliding->count; i++) {
        cm_dim stride = cm_fixed(sliding->window.strides[i]);
        cm_dim last = cm_dim_sub(sliding->sizes.dims[i], cm_fixed(1));
        cm_dim end =
            cm_dim_add(cm_dim_mul(cm_dim_div(last, stride), stride), sliding->reaches.dims[i]);
        share_padding(sliding, i, cm_dim_max(cm_dim_sub(end, last), cm_fixed(0)));
    }
    return cm_scope_status();
}

static bool has_fixed_padding(const struct sliding *sliding) {
    return cm_shape_is_fixed(&sliding->before) && cm_shape_is_fixed(&sliding->after);
}

static cm_status require_fixed_padding(const struct sliding *sliding) {
    if (has_fixed_padding(sliding)) return CM_OK;
    return cm_raise(CM_ERROR_TRACE, "its padding must not depend on a dynamic size");
}

/* Fixed padding is the op's own. Any other is added to x[0] first, as `fill`. */
static cm_tensor *slide(const cm_op *op, const struct sliding *sliding, double fill,
                        cm_tensor *const x[]) {
    cm_window window = sliding->window;
    cm_tensor *inputs[3] = {NULL};
    int count = cm_list_length(x);
    memcpy(inputs, x, (size_t)count * sizeof(cm_tensor *));
    if (!has_fixed_padding(sliding))
        inputs[0] = cm_pad(x[0], sliding->before, sliding->after, fill);
    for (int i = 0; has_fixed_padding(sliding) && i < sliding->count; i++) {
        window.before[i] = sliding->before.dims[i].size;
        window.after[i] = sliding->after.dims[i].size;
    }
    return cm_apply(op, &window, inputs, count);
}

/* ---- Convolutions ---- */

static cm_tensor *conv(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct sliding sliding;
    CM_REQUIRE(read_sliding(node, x[0], x[1], &sliding));
    return slide(&cm_op_conv, &sliding, 0, x);
}

/* Sets the padding that a transposed convolution cuts from its result, less the output padding, and
 * `sizes` to what the windows reach before any is cut. */
static cm_status read_cropping(const cm_onnx_node *node, struct sliding *sliding) {
    int64_t extra[CM_MAX_SPATIAL] = {0}, wanted[CM_MAX_SPATIAL] = {0};
    CM_TRY(cm_read_integers(node, "output_padding", sliding->count, 0, extra));
    CM_TRY(cm_read_integers(node, "output_shape", sliding->count, 1, wanted));
    for (int i = 0; i < sliding->count; i++) {
        int64_t stride = sliding->window.strides[i];
        cm_dim spread = cm_dim_mul(sliding->sizes.dims[i], cm_fixed(stride));
        cm_dim whole =
            cm_dim_add(cm_dim_add(spread, cm_fixed(1 - stride)), sliding->reaches.dims[i]);
        sliding->sizes.dims[i] = whole;
        if (wanted[i] || sliding->auto_pad >= SAME_UPPER) {
            cm_dim total = cm_dim_sub(cm_dim_add(whole, cm_fixed(extra[i])),
                                      wanted[i] ? cm_fixed(wanted[i]) : spread);
            share_padding(sliding, i, total);
        }
        sliding->after.dims[i] = cm_dim_sub(sliding->after.dims[i], cm_fixed(extra[i]));
    }
    return require_fixed_padding(sliding);
}

static cm_tensor *conv_transpose(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct sliding sliding;
    CM_REQUIRE(read_window(node, x[0], x[1], &sliding) || read_cropping(node, &sliding));
    cm_window *window = &sliding.window;
    cm_dim channels = cm_dim_mul(x[1]->type.shape.dims[1], cm_fixed(window->groups));
    window->result = CM_SHAPE(x[0]->type.shape.dims[0], channels);
    cm_shape none = {sliding.count}, zeros = none, bias_shape = CM_SHAPE(channels);
    for (int i = 0; i < sliding.count; i++) {
        /* The op can add less than a stride at the end. Zeros make up the rest. */
        int64_t after = sliding.after.dims[i].size, cut = CM_MAX(after, 1 - window->strides[i]);
        window->before[i] = sliding.before.dims[i].size;
        window->after[i] = CM_MAX(after, 0);
        window->result.dims[window->result.rank++] =
            cm_dim_sub(sliding.sizes.dims[i], cm_dim_add(sliding.before.dims[i], cm_fixed(cut)));
        zeros.dims[i] = cm_fixed(cut - after);
        bias_shape.dims[bias_shape.rank++] = cm_fixed(1);
    }
    if (x[2] && cm_shape_same(&zeros, &none))
        return CM_APPLY(&cm_op_biased_conv_transpose, window, x[0], x[1], x[2]);
    cm_tensor *y = cm_pad(CM_APPLY(&cm_op_conv_transpose, window, x[0], x[1]), none, zeros, 0);
    return x[2] ? cm_add(y, cm_reshape(x[2], bias_shape)) : y;
}

/* ---- Pools ---- */

/* Places in a plane, counted with the first axis changing fastest instead of the last. */
static cm_tensor *by_columns(cm_tensor *places, const cm_shape *sizes) {
    cm_tensor *y = cm_constant(CM_I64, 0);
    for (int i = sizes->rank; i--;) {
        cm_tensor *size = cm_dim_tensor(sizes->dims[i]);
        y = cm_add(cm_mul(y, size), cm_fmod(places, size));
        places = CM_MAP(CM_DIV, places, size);
    }
    return y;
}

static cm_tensor *max_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct sliding sliding;
    CM_REQUIRE(read_sliding(node, x[0], NULL, &sliding));
    /* F32 holds every byte, and has the kernels. */
    cm_dtype dtype = x[0]->type.dtype;
    cm_tensor *const pooled[] = {cm_dtype_size(dtype) == 1 ? cm_cast(x[0], CM_F32) : x[0], NULL};
    cm_tensor *y = cm_cast(slide(&cm_op_max_pool, &sliding, -INFINITY, pooled), dtype);
    if (!cm_wants_output(node, 1)) return y;
    CM_REQUIRE(require_fixed_padding(&sliding));
    cm_tensor *places = slide(&cm_op_max_pool_indices, &sliding, 0, pooled);
    if (cm_integer_attribute(node, "storage_order", 0)) places = by_columns(places, &sliding.sizes);
    /* The op counts through one plane, and ONNX through the whole tensor. */
    cm_shape planes = x[0]->type.shape;
    for (int axis = 2; axis < planes.rank; axis++) planes.dims[axis] = cm_fixed(1);
    cm_tensor *numbers = cm_to(cm_arange(cm_shape_count(&planes)), cm_device_of(x[0]));
    cm_tensor *starts =
        cm_mul(cm_reshape(numbers, planes), cm_dim_tensor(cm_shape_count(&sliding.sizes)));
    return cm_tuple(y, cm_add(places, starts));
}

static cm_tensor *average_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct sliding sliding;
    CM_REQUIRE(read_sliding(node, x[0], NULL, &sliding));
    bool counts_padding = cm_integer_attribute(node, "count_include_pad", 0);
    for (int i = 0; has_fixed_padding(&sliding) && i < sliding.count; i++)
        sliding.window.counts_padding |=
            counts_padding && (sliding.before.dims[i].size || sliding.after.dims[i].size);
    cm_tensor *y = slide(&cm_op_average_pool, &sliding, 0, x);
    if (counts_padding || has_fixed_padding(&sliding)) return y;
    /* Padding that was added beforehand has been counted. */
    cm_tensor *ones =
        cm_full(x[0]->type.dtype, cm_shape_splice(sliding.sizes, 0, 0, CM_SHAPE(1, 1)), 1);
    cm_tensor *shares = slide(&cm_op_average_pool, &sliding, 0, CM_TENSORS(ones));
    return cm_div(y, cm_to(shares, cm_device_of(x[0])));
}

/* A window's sum is its mean times its size, once all that it covers has been filled with zeros. */
static cm_tensor *norm_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct sliding sliding;
    CM_REQUIRE(read_sliding(node, x[0], NULL, &sliding));
    double p = node->opset < 2 ? cm_float_attribute(node, "p", 2)
                               : (double)cm_integer_attribute(node, "p", 2);
    if (!(p > 0)) return cm_fail(CM_ERROR_FORMAT, "'p' must be positive");
    cm_window *window = &sliding.window;
    double taps = 1;
    for (int i = 0; i < sliding.count; i++) {
        cm_dim *after = &sliding.after.dims[i];
        if (window->ceil_mode)
            after->size =
                CM_MIN(after->size + window->strides[i] - 1, sliding.reaches.dims[i].size);
        taps *= (double)window->kernels[i];
    }
    window->ceil_mode = false;
    cm_tensor *powers =
        cm_pad(cm_pow(cm_abs(x[0]), cm_scalar(p)), sliding.before, sliding.after, 0);
    cm_tensor *sums = cm_mul(CM_APPLY(&cm_op_average_pool, window, powers), cm_scalar(taps));
    /* The root has no slope at zero, where that of a norm is zero. */
    cm_tensor *empty = cm_equal(sums, cm_scalar(0));
    return cm_where(empty, cm_scalar(0),
                    cm_pow(cm_where(empty, cm_scalar(1), sums), cm_scalar(1 / p)));
}

static cm_tensor *global_average_pool(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return x[0]->type.shape.rank > 2 ? CM_APPLY(&cm_op_global_average_pool, NULL, x[0]) : x[0];
}

#define WINDOW "auto_pad:s pads:I strides:I "
#define CONV WINDOW "kernel_shape:I dilations:I group:i"
#define POOL WINDOW "kernel_shape:I!"

const cm_operator cm_window_operators[] = {
    {"Conv", 1, 0, "TTt", CONV, conv},
    {"ConvTranspose", 1, 0, "TTt", CONV " output_padding:I output_shape:I", conv_transpose},
    {"MaxPool", 1, 7, "T", POOL, max_pool},
    {"MaxPool", 8, 9, "T", POOL " storage_order:b", max_pool},
    {"MaxPool", 10, 0, "T", POOL " storage_order:b ceil_mode:b dilations:I", max_pool},
    {"AveragePool", 1, 6, "T", POOL, average_pool},
    {"AveragePool", 7, 9, "T", POOL " count_include_pad:b", average_pool},
    {"AveragePool", 10, 18, "T", POOL " count_include_pad:b ceil_mode:b", average_pool},
    {"AveragePool", 19, 0, "T", POOL " count_include_pad:b ceil_mode:b dilations:I", average_pool},
    {"LpPool", 1, 1, "T", WINDOW "kernel_shape:I p:f", norm_pool, .in_f32 = true},
    {"LpPool", 2, 17, "T", POOL " p:i", norm_pool, .in_f32 = true},
    {"LpPool", 18, 0, "T", POOL " p:i ceil_mode:b dilations:I", norm_pool, .in_f32 = true},
    {"GlobalAveragePool", 1, 0, "T", "", global_average_pool},
    {0},
};
