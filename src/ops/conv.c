/* The convolution and its two gradients. Each is linear in both inputs, so the gradients of any
 * one are the other two. */
#include "ops/norm.h"
#include "ops/stored.h"
#include "ops/view.h"
#include "ops/window.h"

#include <cameo/functional.h>

static const char *infer_y(const cm_window *window, const cm_shape *x, const cm_shape *w,
                           cm_shape *y) {
    if (w->rank != x->rank) return "the input and the weight must have the same rank";
    const char *problem = cm_window_infer(window, x, &w->dims[2], y);
    if (problem) return problem;
    if (window->groups < 1 || (!w->dims[0].expression && w->dims[0].size % window->groups))
        return cm_problem("the output channels do not make %lld groups", (long long)window->groups);
    cm_dim channels = cm_dim_mul(w->dims[1], cm_fixed(window->groups));
    if (cm_dim_differs(x->dims[1], channels))
        return cm_problem("the weight takes %lld channels, not %lld", (long long)channels.size,
                          (long long)x->dims[1].size);
    y->dims[1] = w->dims[0];
    return NULL;
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_window *window = signature->attributes;
    const cm_type *const *inputs = signature->inputs;
    int variant = signature->op->variant;
    for (int i = 0; i < signature->input_count; i++)
        if (inputs[i]->dtype != inputs[0]->dtype || !cm_dtype_is_float(inputs[i]->dtype))
            return "it needs floats of one type";
    const cm_shape *x = variant == CM_CONV_TRANSPOSE ? &window->result : &inputs[0]->shape;
    const cm_shape *w = variant == CM_CONV_WEIGHT ? &window->result : &inputs[1]->shape;
    cm_shape y;
    const char *problem = infer_y(window, x, w, &y);
    if (problem) return problem;
    outputs[0] = (cm_type){inputs[0]->dtype, variant == CM_CONV_FORWARD ? y : window->result};
    if (variant != CM_CONV_FORWARD &&
        cm_shape_differs(&y, &inputs[variant == CM_CONV_WEIGHT]->shape))
        return cm_problem("the convolution's output is %s", cm_shape_text(&y).chars);
    cm_shape channels = CM_SHAPE(outputs[0].shape.dims[1]);
    if (signature->input_count > 2 && cm_shape_differs(&inputs[2]->shape, &channels))
        return "the bias must have one element for each output channel";
    return NULL;
}

/* One of the three ops, giving something of the shape of `like`. */
static cm_tensor *partner(const cm_op *op, const cm_pullback *pullback, cm_tensor *a, cm_tensor *b,
                          int like) {
    if (!pullback->needs[like]) return NULL;
    cm_window window = *(const cm_window *)pullback->attributes;
    window.result = op == &cm_op_conv ? CM_SCALAR_SHAPE : pullback->inputs[like]->type.shape;
    return CM_APPLY(op, &window, a, b);
}

static void conv_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0], *w = pullback->inputs[1], *g = pullback->upstream[0];
    pullback->results[0] = partner(&cm_op_conv_transpose, pullback, g, w, 0);
    pullback->results[1] = partner(&cm_op_conv_weight_gradient, pullback, x, g, 1);
    if (pullback->input_count < 3 || !pullback->needs[2]) return;
    cm_axes others = {x->type.shape.rank - 1, {0, 2, 3, 4}};
    pullback->results[2] = cm_sum(g, .axes = others);
}

static void transpose_gradient(const cm_pullback *pullback) {
    cm_tensor *y = pullback->inputs[0], *w = pullback->inputs[1], *g = pullback->upstream[0];
    pullback->results[0] = partner(&cm_op_conv, pullback, g, w, 0);
    pullback->results[1] = partner(&cm_op_conv_weight_gradient, pullback, g, y, 1);
}

static void weight_gradient_gradient(const cm_pullback *pullback) {
    cm_tensor *x = pullback->inputs[0], *y = pullback->inputs[1], *g = pullback->upstream[0];
    pullback->results[0] = partner(&cm_op_conv_transpose, pullback, y, g, 0);
    pullback->results[1] = partner(&cm_op_conv, pullback, x, g, 1);
}

/* A convolution of x by y, where batch and channels trade places, as do stride and dilation. */
static cm_tensor *weight_gradient_body(const cm_request *request) {
    const cm_window *window = request->attributes;
    cm_window traded = *window;
    memcpy(traded.strides, window->dilations, sizeof traded.strides);
    memcpy(traded.dilations, window->strides, sizeof traded.dilations);
    traded.result = CM_SCALAR_SHAPE;

    cm_dim batch = request->inputs[0]->type.shape.dims[0], groups = cm_fixed(window->groups);
    cm_tensor *x =
        cm_reshape_axes(request->inputs[0], 1, 1, CM_SHAPE(groups, window->result.dims[1]));
    x = cm_reshape_axes(cm_transpose(x, 0, 2), 1, 2, CM_SHAPE(cm_dim_mul(groups, batch)));
    cm_tensor *w = CM_APPLY(&cm_op_conv, &traded, x, cm_transpose(request->inputs[1], 0, 1));
    for (int axis = 2; axis < window->result.rank; axis++)
        w = cm_narrow(w, axis, cm_fixed(0), window->result.dims[axis]);
    return cm_transpose(w, 0, 1);
}

#define CONV(its_name, its_variant, ...)                                                  \
    {                                                                                     \
        .name = its_name, CM_WINDOW_ATTRIBUTES, .infer = infer, .family = CM_FAMILY_CONV, \
        .variant = its_variant, __VA_ARGS__                                               \
    }

const cm_op cm_op_conv =
    CONV("conv", CM_CONV_FORWARD, .fuse = cm_fuse_conv, .gradient = conv_gradient);
const cm_op cm_op_conv_transpose =
    CONV("conv_transpose", CM_CONV_TRANSPOSE, .gradient = transpose_gradient);
const cm_op cm_op_conv_weight_gradient =
    CONV("conv_weight_gradient", CM_CONV_WEIGHT, .body = weight_gradient_body,
         .gradient = weight_gradient_gradient);

cm_tensor *cm_conv_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                        const cm_window_options *given) {
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_CONV, "cm_conv"));
    cm_window window = cm_window_from(&options, 0);
    cm_tensor *inputs[] = {x, cm_beside(weight, x), cm_beside(bias, x)};
    return cm_apply(&cm_op_conv, &window, inputs, bias ? 3 : 2);
}

/* ---- The transposed convolution as a layer has it ---- */

static cm_tensor *biased_transpose_body(const cm_request *request) {
    cm_tensor *const *x = request->inputs;
    cm_tensor *y = CM_APPLY(&cm_op_conv_transpose, request->attributes, x[0], x[1]);
    return cm_add(y, cm_by_channel(x[2], x[0]->type.shape.rank));
}

const cm_op cm_op_biased_conv_transpose = {
    .name = "biased_conv_transpose",
    CM_WINDOW_ATTRIBUTES,
    .infer = infer,
    .variant = CM_CONV_TRANSPOSE,
    .body = biased_transpose_body,
};

/* Sets the shape of the result, or returns what is wrong. */
static const char *spread_window(cm_window *window, const cm_window_options *options,
                                 const cm_shape *x, const cm_shape *w) {
    if (x->rank < 3 || x->rank > 2 + CM_MAX_SPATIAL)
        return "it needs a batch axis, a channel axis and one to three more";
    if (w->rank != x->rank) return "the input and the weight must have the same rank";
    if (cm_dim_differs(x->dims[1], w->dims[0]))
        return "the weight's first axis must have the input's channels";
    if (window->ceil_mode) return "ceil_mode is for pools";
    window->result = CM_SHAPE(x->dims[0], cm_dim_mul(w->dims[1], cm_fixed(window->groups)));
    for (int i = 0; i < x->rank - 2; i++) {
        int extra =
            options->output_paddings[i] ? options->output_paddings[i] : options->output_padding;
        if (extra < 0 || (extra && extra >= window->strides[i]))
            return "the output padding must be from 0 to the stride less 1";
        cm_dim one = cm_fixed(1);
        cm_dim steps = cm_dim_mul(cm_dim_sub(x->dims[2 + i], one), cm_fixed(window->strides[i]));
        cm_dim reach = cm_dim_mul(cm_dim_sub(w->dims[2 + i], one), cm_fixed(window->dilations[i]));
        cm_dim size =
            cm_dim_add(cm_dim_add(steps, reach),
                       cm_fixed(1 + (int64_t)extra - window->before[i] - window->after[i]));
        if (!size.expression && size.size < 1) return "the result would be empty";
        window->result.dims[window->result.rank++] = size;
    }
    return NULL;
}

cm_tensor *cm_conv_transpose_with(cm_tensor *x, cm_tensor *weight, cm_tensor *bias,
                                  const cm_window_options *given) {
    const char *name = "cm_conv_transpose";
    cm_window_options options;
    CM_REQUIRE(cm_read_window_options(&options, given, CM_FOR_TRANSPOSE, name));
    CM_REQUIRE(cm_check_tensor(x, name) || cm_check_tensor(weight, name));
    cm_window window = cm_window_from(&options, 0);
    const char *problem = spread_window(&window, &options, &x->type.shape, &weight->type.shape);
    if (problem)
        return cm_fail(CM_ERROR_SHAPE, "conv_transpose of %s and %s: %s",
                       cm_type_text(&x->type).chars, cm_type_text(&weight->type).chars, problem);
    weight = cm_beside(weight, x);
    if (!bias) return CM_APPLY(&cm_op_conv_transpose, &window, x, weight);
    return CM_APPLY(&cm_op_biased_conv_transpose, &window, x, weight, cm_beside(bias, x));
}
