/* The convolution and its two gradients: shaders/conv.comp has the table of their products. */
#include "vulkan/kernels/product.h"
#include "vulkan/kernels/window.h"

struct parameters {
    cm_vk_window window;
    int32_t x_channels, y_channels;
};
CM_VK_PRODUCT_PARAMETERS(struct parameters);

static cm_status record(const cm_vk_job *job) {
    int variant = job->task->op->variant;
    struct parameters parameters;
    cm_vk_product product = {
        CM_VK_CONV,
        CM_VK_CONV_TEXELS,
        .c = cm_vk_output(job, 0),
        .a = cm_vk_input(job, 1),
        .b = cm_vk_input(job, 0),
        .bias = cm_vk_input(job, 2),
        .a_runs_deep = true,
        .b_runs_deep = variant == CM_CONV_WEIGHT,
        .parameters = &parameters,
        .parameter_bytes = sizeof parameters,
    };
    const cm_layout *a = &product.a.layout, *b = &product.b.layout, *c = &product.c.layout;
    const cm_layout *const x_w_y[][3] = {[CM_CONV_FORWARD] = {b, a, c},
                                         [CM_CONV_TRANSPOSE] = {c, a, b},
                                         [CM_CONV_WEIGHT] = {b, c, a}};
    cm_geometry g = cm_geometry_of(job->task->attributes, x_w_y[variant][0], x_w_y[variant][1],
                                   x_w_y[variant][2]);
    CM_TRY(cm_vk_window_of(&g, &parameters.window));
    parameters.x_channels = (int32_t)g.x_channels;
    parameters.y_channels = (int32_t)g.y_channels;

    const int64_t rows_columns_depth[][3] = {
        [CM_CONV_FORWARD] = {g.y_channels, g.batch * g.y_plane, g.x_channels * g.taps},
        [CM_CONV_TRANSPOSE] = {g.x_channels, g.batch * g.x_plane, g.y_channels * g.taps},
        [CM_CONV_WEIGHT] = {g.y_channels, g.x_channels * g.taps, g.batch * g.y_plane},
    };
    product.matrices = g.groups;
    product.rows = rows_columns_depth[variant][0];
    product.columns = rows_columns_depth[variant][1];
    product.depth = rows_columns_depth[variant][2];
    bool strided = g.strides[0] > 1 || g.strides[1] > 1 || g.strides[2] > 1;
    product.constants[0] = (uint32_t)variant;
    product.constants[1] = cm_vk_is_volumetric(&g);
    product.constants[2] = variant == CM_CONV_TRANSPOSE && strided;
    return cm_vk_product_record(job, &product);
}

const cm_vk_kernel cm_vk_conv_kernel = {cm_vk_takes_f32, record};
