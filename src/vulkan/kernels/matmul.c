#include "ops/matmul.h"

#include "vulkan/kernels/product.h"

#include <stdlib.h>

enum { MOST_LEADING = CM_MAX_RANK - 2 };

struct parameters {
    int32_t a_row_stride, a_depth_stride, b_column_stride, b_depth_stride, bias_stride;
    int32_t leading_sizes[MOST_LEADING], a_strides[MOST_LEADING], b_strides[MOST_LEADING];
};
CM_VK_PRODUCT_PARAMETERS(struct parameters);

/* The axes before a matrix's two, broadcast to those of `c`. */
static cm_layout leading_axes(cm_layout x, cm_layout c) {
    x.rank -= 2;
    c.rank -= 2;
    cm_layout_broadcast(&x, &c);
    return c;
}

static cm_status record(const cm_vk_job *job) {
    struct parameters parameters;
    cm_vk_product product = {
        CM_VK_MATMUL,
        CM_VK_MATMUL_TEXELS,
        .c = cm_vk_output(job, 0),
        .a = cm_vk_input(job, 0),
        .b = cm_vk_input(job, 1),
        .bias = cm_vk_input(job, 2),
        .parameters = &parameters,
        .parameter_bytes = sizeof parameters,
    };
    const cm_layout *a = &product.a.layout, *b = &product.b.layout, *c = &product.c.layout;
    /* A linear layer's weight is b transposed. */
    int transposed = job->task->op->variant == CM_PRODUCT_LINEAR;
    parameters = (struct parameters){
        (int32_t)a->strides[a->rank - 2], (int32_t)a->strides[a->rank - 1],
        (int32_t)b->strides[b->rank - 1 - transposed],
        (int32_t)b->strides[b->rank - 2 + transposed], (int32_t)product.bias.layout.strides[0]};

    cm_layout leading[] = {leading_axes(*a, *c), leading_axes(*b, *c)};
    cm_layout_collapse(leading, 2);
    for (int axis = 0, from = leading[0].rank - 1; from >= 0; axis++, from--) {
        parameters.leading_sizes[axis] = (int32_t)leading[0].sizes[from];
        parameters.a_strides[axis] = (int32_t)leading[0].strides[from];
        parameters.b_strides[axis] = (int32_t)leading[1].strides[from];
    }
    product.constants[0] = (uint32_t)leading[0].rank;
    product.matrices = cm_layout_count(&leading[0]);
    product.rows = c->sizes[c->rank - 2];
    product.columns = c->sizes[c->rank - 1];
    product.depth = a->sizes[a->rank - 1];
    product.a_runs_deep = labs(parameters.a_depth_stride) < labs(parameters.a_row_stride);
    product.b_runs_deep = labs(parameters.b_depth_stride) < labs(parameters.b_column_stride);
    return cm_vk_product_record(job, &product);
}

const cm_vk_kernel cm_vk_matmul_kernel = {cm_vk_takes_f32, record};
