/* Pools that are composites: averages over windows, and pools to a given size. */
#include "ops/elementwise.h"
#include "ops/resize.h"
#include "ops/view.h"
#include "ops/window.h"

#include <cameo/functional.h>

/* ---- Windows of one size ---- */

static int64_t reach_of(const cm_window *window, int i) {
    return (window->kernels[i] - 1) * window->dilations[i];
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_window *window = signature->attributes;
    const cm_type *given = signature->inputs[0];
    bool is_gradient = signature->op->variant == CM_POOL_AVERAGE_GRADIENT;
    cm_shape y;
    const char *problem = cm_pool_infer(window, is_gradient ? &window->result : &given->shape, &y);
    if (problem) return problem;
    if (is_gradient && cm_shape_differs(&y, &given->shape))
        return cm_problem("the pool's output is %s", cm_shape_text(&y).chars);
    outputs[0] = (cm_type){given->dtype, is_gradient ? window->result : y};
    return cm_dtype_is_float(given->dtype) ? NULL : "it needs floats";
}

/* Each plane must be a group of its own. Where the channels cannot count those, it is an image of
 * its own instead: (batch * channels, 1, spatial...). */
static cm_shape as_planes(const cm_shape *shape) {
    if (!shape->dims[1].expression && shape->dims[1].size) return *shape;
    return cm_shape_splice(*shape, 0, 2, CM_SHAPE(cm_shape_product(shape, 0, 2), 1));
}

/* Convolves each of `planes` with ones, forwards or transposed. */
static cm_tensor *with_ones(const cm_op *op, cm_tensor *planes, cm_window window) {
    CM_REQUIRE(cm_status_of(planes));
    cm_shape ones = CM_SHAPE(cm_dim_of(planes, 1), 1);
    while (ones.rank < cm_rank(planes)) {
        ones.dims[ones.rank] = cm_fixed(window.kernels[ones.rank - 2]);
        ones.rank++;
    }
    memset(window.kernels, 0, sizeof window.kernels);
    window.groups = ones.dims[0].size;
    window.ceil_mode = window.counts_padding = false;
    window.result = op == &cm_op_conv ? CM_SCALAR_SHAPE : as_planes(&window.result);
    return CM_APPLY(op, &window, planes, cm_full(cm_dtype_of(planes), ones, 1));
}

/* ceil_mode is the same as more padding at the end, up to the last window that starts on an
 * element. That much is never counted. */
static cm_window summed_window(const cm_window *own) {
    cm_window summed = *own;
    for (int i = 0; own->ceil_mode && i < CM_MAX_SPATIAL; i++)
        summed.after[i] = CM_MIN(own->after[i] + own->strides[i] - 1, reach_of(own, i));
    return summed;
}

/* What each window's sum over an x of this shape is divided by, to go with `like`. */
static cm_tensor *counts_of(const cm_window *own, const cm_shape *x, cm_tensor *like) {
    cm_window counted = summed_window(own);
    cm_shape plane = cm_shape_splice(*x, 0, 2, CM_SHAPE(1, 1));
    bool all_count = true;
    double taps = 1;
    for (int i = 0; i < plane.rank - 2; i++) {
        if (own->counts_padding) {
            plane.dims[2 + i] =
                cm_dim_add(plane.dims[2 + i], cm_fixed(own->before[i] + own->after[i]));
            counted.before[i] = 0;
            counted.after[i] -= own->after[i];
        }
        all_count &= !counted.before[i] && !counted.after[i];
        taps *= (double)own->kernels[i];
    }
    if (all_count) return cm_scalar(taps);
    cm_tensor *counts = with_ones(&cm_op_conv, cm_full(like->type.dtype, plane, 1), counted);
    return cm_to(counts, cm_device_of(like));
}

static cm_tensor *body(const cm_request *request) {
    const cm_window *own = request->attributes;
    cm_tensor *given = request->inputs[0], *y = cm_reshape(given, as_planes(&given->type.shape));
    cm_type result;
    CM_REQUIRE(cm_infer_request(request, &result));
    if (request->op->variant == CM_POOL_AVERAGE)
        y = cm_div(with_ones(&cm_op_conv, y, summed_window(own)),
                   counts_of(own, &given->type.shape, given));
    else
        y = with_ones(&cm_op_conv_transpose, cm_div(y, counts_of(own, &own->result, given)),
                      summed_window(own));
    return cm_reshape(y, result.shape);
}

/* Each of the two is linear, and the other's gradient. */
static void gradient(const cm_pullback *pullback) {
    cm_window window = *(const cm_window *)pullback->attributes;
    bool forward = pullback->op->variant == CM_POOL_AVERAGE;
    window.result = forward ? pullback->inputs[0]->type.shape : CM_SCALAR_SHAPE;
    pullback->results[0] = CM_APPLY(forward ? &cm_op_average_pool_gradient : &cm_op_average_pool,
                                    &window, pullback->upstream[0]);
}

#define AVERAGE(its_name, its_variant)                                                    \
    {                                                                                     \
        .name = its_name, CM_WINDOW_ATTRIBUTES, .infer = infer, .family = CM_FAMILY_POOL, \
        .variant = its_variant, .body = body, .gradient = gradient                        \
    }

const cm_op cm_op_average_pool = AVERAGE("average_pool", CM_POOL_AVERAGE);
const cm_op cm_op_average_pool_gradient =
    AVERAGE("average_pool_gradient", CM_POOL_AVERAGE_GRADIENT);

cm_tensor *cm_avg_pool_with(cm_tensor *x, int kernel, const cm_window_options *given) {
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_AVERAGE_POOL, "cm_avg_pool"));
    cm_window window = cm_window_from(&options, kernel);
    for (int i = 0; i < CM_MAX_SPATIAL; i++)
        window.counts_padding |= window.before[i] && !options.exclude_padding;
    return CM_APPLY(&cm_op_average_pool, &window, x);
}

/* ---- One window for the whole plane ---- */

static const char *infer_global(const cm_signature *signature, cm_type outputs[]) {
    outputs[0] = *signature->inputs[0];
    if (outputs[0].shape.rank < 3) return "it needs a batch axis, a channel axis and more";
    for (int axis = 2; axis < outputs[0].shape.rank; axis++)
        outputs[0].shape.dims[axis] = cm_fixed(1);
    return cm_dtype_is_float(outputs[0].dtype) ? NULL : "it needs floats";
}

static cm_tensor *global_body(const cm_request *request) {
    cm_axes spatial = {request->inputs[0]->type.shape.rank - 2, {2, 3, 4, 5, 6, 7}};
    return cm_mean(request->inputs[0], .axes = spatial, .keep_dims = true);
}

const cm_op cm_op_global_average_pool = {
    .name = "global_average_pool",
    .infer = infer_global,
    .body = global_body,
};

/* ---- Adaptive pools. Window i is from floor(i * from / to) up to ceil((i + 1) * from / to). ----
 */

/* Gathers each window, filled out to the longest with its last element. */
static cm_tensor *adapt_axis(cm_tensor *x, int axis, cm_dim to, bool averages) {
    cm_device *device = cm_device_of(x);
    cm_dim from = cm_dim_of(x, axis), one = cm_fixed(1), divisor = cm_dim_max(to, one);
    cm_dim longest = cm_dim_add(cm_dim_div(cm_dim_sub(from, one), divisor), cm_fixed(2));
    cm_tensor *edges = cm_mul(cm_unsqueeze(cm_arange(to), 1), cm_dim_tensor(from));
    cm_tensor *first = CM_MAP(CM_DIV, edges, cm_dim_tensor(divisor));
    cm_tensor *last =
        CM_MAP(CM_DIV, cm_add(edges, cm_dim_tensor(cm_dim_sub(from, one))), cm_dim_tensor(divisor));
    cm_tensor *places = cm_add(first, cm_arange(longest));
    cm_tensor *windows = cm_index_select(x, axis, cm_to(cm_minimum(places, last), device));
    if (!averages) {
        cm_tensor *winners = cm_unsqueeze(cm_argmax(windows, axis + 1), axis + 1);
        return cm_squeeze(cm_gather(windows, axis + 1, winners), axis + 1);
    }
    cm_shape table = CM_SHAPE(to, longest);
    while (table.rank < cm_rank(windows) - axis) table.dims[table.rank++] = one;
    cm_tensor *inside = cm_to(cm_reshape(cm_less_equal(places, last), table), device);
    return cm_div(cm_sum(cm_where(inside, windows, cm_scalar(0)), .axes = CM_AXES(axis + 1)),
                  cm_sum(cm_cast(inside, cm_dtype_of(x)), .axes = CM_AXES(1)));
}

/* Whether the windows are all of one size, which `options` then has. */
static bool divides_evenly(const cm_shape *x, const cm_shape *sizes, cm_window_options *options) {
    if (sizes->rank > CM_MAX_SPATIAL || !cm_shape_is_fixed(sizes)) return false;
    for (int i = 0; i < sizes->rank; i++) {
        int64_t from = x->dims[2 + i].size, to = sizes->dims[i].size;
        if (x->dims[2 + i].expression || !to || from % to || from / to > INT32_MAX) return false;
        options->kernels[i] = (int)(from / to);
    }
    return true;
}

static cm_tensor *adapt(cm_tensor *x, const cm_shape *sizes, bool averages, const char *function) {
    CM_REQUIRE(cm_check_spatial_sizes(x, sizes, function));
    const cm_shape *shape = &x->type.shape;
    if (!cm_dtype_is_float(x->type.dtype) || cm_dim_is(cm_shape_product(shape, 2, shape->rank), 0))
        return cm_fail(CM_ERROR_SHAPE, "%s of %s: it needs floats, and some in each plane",
                       function, cm_type_text(&x->type).chars);
    if (averages && cm_dim_is(cm_shape_count(sizes), 1))
        return CM_APPLY(&cm_op_global_average_pool, NULL, x);
    cm_window_options even = {CM_SIZED_(cm_window_options)};
    if (divides_evenly(shape, sizes, &even))
        return (averages ? cm_avg_pool_with : cm_max_pool_with)(x, 1, &even);
    /* With the last axis first, a tie goes to the first maximum in row-major order. */
    cm_tensor *y = cm_cast(x, cm_dtype_promote(x->type.dtype, CM_F32));
    for (int i = sizes->rank; i-- && !cm_status_of(y);)
        y = adapt_axis(y, 2 + i, sizes->dims[i], averages);
    return cm_cast(y, x->type.dtype);
}

cm_tensor *cm_adaptive_avg_pool(cm_tensor *x, cm_shape sizes) {
    return adapt(x, &sizes, true, __func__);
}

cm_tensor *cm_adaptive_max_pool(cm_tensor *x, cm_shape sizes) {
    return adapt(x, &sizes, false, __func__);
}
