#include "ops/window.h"

#include "base/options.h"

const cm_field cm_window_fields[] = {
    CM_FIELD(cm_window, INTEGER, strides),        CM_FIELD(cm_window, INTEGER, dilations),
    CM_FIELD(cm_window, INTEGER, before),         CM_FIELD(cm_window, INTEGER, after),
    CM_FIELD(cm_window, INTEGER, kernels),        CM_FIELD(cm_window, INTEGER, ceil_mode),
    CM_FIELD(cm_window, INTEGER, groups),         CM_FIELD(cm_window, SHAPE, result),
    CM_FIELD(cm_window, INTEGER, counts_padding), {0},
};

static int64_t first_set(int64_t own, int64_t common, int64_t otherwise) {
    return own ? own : common ? common : otherwise;
}

cm_status cm_read_window_options(cm_window_options *options, const cm_window_options *given,
                                 unsigned taker, const char *function) {
#define RULE(field, takers) CM_OPTION_RULE(cm_window_options, field, takers)
    static const cm_option_rule rules[] = {
        RULE(groups, CM_FOR_CONV | CM_FOR_TRANSPOSE),
        RULE(no_bias, CM_FOR_CONV_LAYER),
        RULE(ceil_mode, CM_FOR_MAX_POOL | CM_FOR_AVERAGE_POOL),
        RULE(exclude_padding, CM_FOR_AVERAGE_POOL),
        RULE(output_padding, CM_FOR_TRANSPOSE),
        RULE(output_paddings, CM_FOR_TRANSPOSE),
        {0},
    };
    CM_TRY_OPTIONS(cm_window_options, known, given);
    *options = known;
    return cm_check_taken(rules, options, taker, function);
}

cm_window cm_window_from(const cm_window_options *given, int kernel) {
    cm_window_options options = given ? *given : (cm_window_options){0};
    cm_window window = {.groups = first_set(options.groups, 0, 1), .ceil_mode = options.ceil_mode};
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        window.kernels[i] = first_set(options.kernels[i], kernel, 0);
        window.strides[i] =
            first_set(options.strides[i], options.stride, kernel ? window.kernels[i] : 1);
        window.dilations[i] = first_set(options.dilations[i], options.dilation, 1);
        window.before[i] = window.after[i] = first_set(options.paddings[i], options.padding, 0);
    }
    return window;
}

static bool within(int64_t value, int64_t lowest) {
    return value >= lowest && value <= INT32_MAX;
}

const char *cm_window_infer(const cm_window *window, const cm_shape *x, const cm_dim kernels[],
                            cm_shape *y) {
    if (x->rank < 3 || x->rank > 2 + CM_MAX_SPATIAL)
        return "it needs a batch axis, a channel axis and one to three more";
    *y = *x;
    for (int i = 0; i < x->rank - 2; i++) {
        if (!within(window->strides[i], 1) || !within(window->dilations[i], 1) ||
            !(kernels[i].expression || within(kernels[i].size, 1)))
            return "kernel sizes, strides and dilations must be positive";
        if (!within(window->before[i], 0) || !within(window->after[i], 0))
            return "padding must not be negative";
        cm_dim one = cm_fixed(1), stride = cm_fixed(window->strides[i]);
        cm_dim reach = cm_dim_mul(cm_dim_sub(kernels[i], one), cm_fixed(window->dilations[i]));
        cm_dim last = cm_dim_add(x->dims[2 + i], cm_fixed(window->before[i] - 1));
        int64_t slack = window->after[i] + (window->ceil_mode ? stride.size - 1 : 0);
        cm_dim room = cm_dim_add(cm_dim_sub(last, reach), cm_fixed(slack));
        /* A window that hangs over the edge must still start on an element, or before one. */
        if (window->ceil_mode) room = cm_dim_min(room, last);
        if (!room.expression && room.size < 0) return "the kernel is larger than the padded input";
        y->dims[2 + i] = cm_dim_add(cm_dim_div(room, stride), one);
    }
    return NULL;
}

const char *cm_pool_infer(const cm_window *window, const cm_shape *x, cm_shape *y) {
    cm_dim kernels[CM_MAX_SPATIAL];
    for (int i = 0; i < CM_MAX_SPATIAL; i++) kernels[i] = cm_fixed(window->kernels[i]);
    const char *problem = cm_window_infer(window, x, kernels, y);
    for (int i = 0; !problem && i < x->rank - 2; i++)
        if (CM_MAX(window->before[i], window->after[i]) >
            (window->kernels[i] - 1) * window->dilations[i])
            problem = "the padding must be smaller than the kernel";
    return problem;
}

cm_geometry cm_geometry_of(const cm_window *window, const cm_layout *x, const cm_layout *w,
                           const cm_layout *y) {
    int64_t groups = w ? window->groups : 1;
    cm_geometry geometry = {
        x->sizes[0],  groups,   x->sizes[1] / groups, y->sizes[1] / groups, .x_plane = 1,
        .y_plane = 1, .taps = 1};
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        int own = i - (CM_MAX_SPATIAL - (x->rank - 2));
        geometry.x_plane *= geometry.x[i] = own < 0 ? 1 : x->sizes[2 + own];
        geometry.y_plane *= geometry.y[i] = own < 0 ? 1 : y->sizes[2 + own];
        geometry.taps *= geometry.kernels[i] = own < 0 ? 1
                                               : w     ? w->sizes[2 + own]
                                                       : window->kernels[own];
        geometry.strides[i] = own < 0 ? 1 : window->strides[own];
        geometry.dilations[i] = own < 0 ? 1 : window->dilations[own];
        geometry.before[i] = own < 0 ? 0 : window->before[own];
    }
    return geometry;
}
