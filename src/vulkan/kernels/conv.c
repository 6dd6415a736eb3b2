/* The convolution and its two gradients: shaders/conv.comp has the table of their products. */
#include "ops/stored.h"
#include "vulkan/kernels/product.h"
#include "vulkan/kernels/window.h"

typedef struct cm_vk_course course;

/* x or y, with its channels along one axis of the product, `taps` indices to each, and its images
 * and their `positions` along another. Read through a window, an element is anywhere in its plane.
 */
static void describe_images(cm_vk_factor *factor, const cm_geometry *g, int64_t channels,
                            int64_t plane, int channel_axis, int64_t taps, int position_axis,
                            int64_t positions, bool windowed) {
    factor->axes[CM_VK_MATRIX] = (course){channels * plane};
    factor->axes[channel_axis] = (course){plane, taps};
    factor->axes[position_axis] = (course){g->groups * channels * plane, positions, !windowed};
    factor->slack = windowed ? plane - 1 : 0;
    factor->runs_deep = (positions > 1) == (position_axis == CM_VK_DEPTH);
}

static bool is_pointwise(const cm_geometry *g) {
    bool pointwise = g->taps == 1;
    for (int i = 0; i < CM_MAX_SPATIAL; i++)
        pointwise &= g->strides[i] == 1 && !g->before[i] && g->x[i] == g->y[i];
    return pointwise;
}

static void describe(cm_vk_product *product, const cm_geometry *g, cm_conv_variant variant) {
    enum { ROW = CM_VK_ROW, COLUMN = CM_VK_COLUMN, DEPTH = CM_VK_DEPTH };
    bool windowed = !is_pointwise(g);
    int64_t filter = g->x_channels * g->taps;
    cm_vk_factor *w = variant == CM_CONV_WEIGHT ? &product->c : &product->a;
    w->axes[CM_VK_MATRIX] = (course){g->y_channels * filter};
    product->sizes[CM_VK_MATRIX] = g->groups;
    if (variant == CM_CONV_TRANSPOSE) {
        w->axes[ROW] = (course){g->taps};
        w->axes[DEPTH] = (course){filter, g->taps, g->taps > 1};
        w->runs_deep = g->taps > 1;
        describe_images(&product->b, g, g->y_channels, g->y_plane, DEPTH, g->taps, COLUMN,
                        g->x_plane, windowed);
        describe_images(&product->c, g, g->x_channels, g->x_plane, ROW, 1, COLUMN, g->x_plane,
                        false);
        product->sizes[ROW] = g->x_channels;
        product->sizes[COLUMN] = g->batch * g->x_plane;
        product->sizes[DEPTH] = g->y_channels * g->taps;
        return;
    }
    /* The weight's gradient is the forward product with its columns and its depth exchanged. */
    int taps = variant == CM_CONV_WEIGHT ? COLUMN : DEPTH, positions = COLUMN + DEPTH - taps;
    w->axes[ROW] = (course){filter};
    w->axes[taps] = (course){1};
    w->runs_deep = true;
    describe_images(&product->b, g, g->x_channels, g->x_plane, taps, g->taps, positions, g->y_plane,
                    windowed);
    describe_images(variant == CM_CONV_WEIGHT ? &product->a : &product->c, g, g->y_channels,
                    g->y_plane, ROW, 1, positions, g->y_plane, false);
    product->sizes[ROW] = g->y_channels;
    product->sizes[taps] = filter;
    product->sizes[positions] = g->batch * g->y_plane;
}

static cm_status record_conv(const cm_vk_job *job, const cm_window *attributes,
                             cm_conv_variant variant) {
    cm_vk_product product = {CM_VK_PRODUCT_SHADERS(CM_VK_CONV), .b.view = cm_vk_input(job, 0),
                             .c.view = cm_vk_output(job, 0)};
    product.a.view = cm_vk_product_weight(job, &product);
    const cm_layout *a = &product.a.view.layout, *b = &product.b.view.layout,
                    *c = &product.c.view.layout;
    const cm_layout *const x_w_y[][3] = {[CM_CONV_FORWARD] = {b, a, c},
                                         [CM_CONV_TRANSPOSE] = {c, a, b},
                                         [CM_CONV_WEIGHT] = {b, c, a}};
    cm_geometry g =
        cm_geometry_of(attributes, x_w_y[variant][0], x_w_y[variant][1], x_w_y[variant][2]);
    cm_vk_window window;
    CM_TRY(cm_vk_window_of(&g, &window));
    describe(&product, &g, variant);

    const int32_t *x = window.x, *y = window.y, *before = window.before;
    int32_t parameters[] = {x[0],
                            x[1],
                            x[2],
                            y[0],
                            y[1],
                            y[2],
                            before[1],
                            before[2],
                            (int32_t)g.groups,
                            (int32_t)g.x_channels,
                            (int32_t)g.y_channels};
    memcpy(product.parameters, parameters, sizeof parameters);
    uint32_t *constant = product.constants;
    *constant++ = variant;
    *constant++ = cm_vk_is_volumetric(&g);
    const int32_t *triples[] = {window.kernels, window.strides, window.dilations};
    for (size_t i = 0; i < CM_COUNT(triples); i++)
        for (int axis = 0; axis < CM_MAX_SPATIAL; axis++)
            *constant++ = (uint32_t)CM_MAX(triples[i][axis], 1);
    *constant = (uint32_t)before[0];
    return cm_vk_product_record(job, &product);
}

static cm_status record(const cm_vk_job *job) {
    return record_conv(job, job->task->attributes, (cm_conv_variant)job->task->op->variant);
}

cm_status cm_vk_record_stored_conv(const cm_vk_job *job) {
    return record_conv(job, &((const cm_stored_conv *)job->task->attributes)->window,
                       CM_CONV_FORWARD);
}

const cm_vk_kernel cm_vk_conv_kernel = {cm_vk_takes_product, record, cm_vk_takes_any};
