/* Matmul, linear, and the product with a stored weight. */
#include "ops/matmul.h"

#include "ops/stored.h"
#include "vulkan/kernels/chain.h"
#include "vulkan/kernels/product.h"

#include <stdlib.h>

/* The axes before a matrix's two, broadcast to those of `c`. */
static cm_layout leading_axes(cm_layout x, cm_layout c) {
    x.rank -= 2;
    c.rank -= 2;
    cm_layout_broadcast(&x, &c);
    return c;
}

/* The shader walks two leading axes. More are made one, in a copy. */
static cm_status spread(const cm_vk_job *job, cm_vk_view *x, const cm_layout *c) {
    cm_layout wide = *c;
    for (int i = 1; i <= 2; i++) wide.sizes[c->rank - i] = x->layout.sizes[x->layout.rank - i];
    wide.dtype = x->layout.dtype;
    cm_layout_broadcast(&x->layout, &wide);
    x->layout = wide;
    return cm_vk_make_dense(job, x);
}

static void describe(cm_vk_factor *factor, const cm_layout *leading, int lines,
                     bool depth_is_last) {
    const cm_layout *layout = &factor->view.layout;
    int depth_axis = layout->rank - 2 + depth_is_last, line_axis = layout->rank - 1 - depth_is_last;
    int inner = leading->rank - 1;
    factor->axes[CM_VK_MATRIX] = (struct cm_vk_course){
        inner ? leading->strides[0] : 0, leading->sizes[inner], leading->strides[inner]};
    factor->axes[lines].outer = layout->strides[line_axis];
    factor->axes[CM_VK_DEPTH].outer = layout->strides[depth_axis];
    factor->runs_deep = layout->sizes[line_axis] == 1 ||
                        llabs(layout->strides[depth_axis]) < llabs(layout->strides[line_axis]);
}

static cm_status record_product(const cm_vk_job *job, bool b_is_by_rows) {
    cm_vk_product product = {CM_VK_PRODUCT_SHADERS(CM_VK_MATMUL), .a.view = cm_vk_input(job, 0),
                             .c.view = cm_vk_output(job, 0)};
    product.b.view = cm_vk_product_weight(job, &product);
    cm_vk_factor *a = &product.a, *b = &product.b;
    const cm_layout *c = &product.c.view.layout;
    cm_layout leading[2];
    for (;;) {
        leading[0] = leading_axes(a->view.layout, *c);
        leading[1] = leading_axes(b->view.layout, *c);
        cm_layout_collapse(leading, 2);
        if (leading[0].rank <= 2 || !cm_layout_count(&a->view.layout)) break;
        CM_TRY(spread(job, &a->view, c));
        CM_TRY(spread(job, &b->view, c));
    }
    describe(a, &leading[0], CM_VK_ROW, true);
    describe(b, &leading[1], CM_VK_COLUMN, b_is_by_rows);
    if (product.block) b->runs_deep = b_is_by_rows;

    int64_t rows = c->sizes[c->rank - 2], columns = c->sizes[c->rank - 1];
    int64_t matrices = cm_layout_count(&leading[0]);
    /* Where the matrices of a follow on and share one b, they are one tall matrix. */
    if (leading[0].rank == 1 && !leading[1].strides[0] && matrices > 1 &&
        (rows == 1 || leading[0].strides[0] == rows * a->axes[CM_VK_ROW].outer)) {
        if (rows == 1) a->axes[CM_VK_ROW].outer = leading[0].strides[0];
        rows *= matrices;
        matrices = 1;
    }
    int64_t sizes[] = {matrices, rows, columns, a->view.layout.sizes[a->view.layout.rank - 1]};
    memcpy(product.sizes, sizes, sizeof sizes);
    product.c.axes[CM_VK_MATRIX].outer = rows * columns;
    product.c.axes[CM_VK_ROW].outer = columns;
    product.c.axes[CM_VK_COLUMN].outer = 1;

    const struct cm_vk_course *of_a = a->axes, *of_b = b->axes;
    int64_t parameters[] = {
        rows,
        columns,
        of_a[CM_VK_MATRIX].period,
        of_a[CM_VK_ROW].outer,
        of_a[CM_VK_DEPTH].outer,
        of_b[CM_VK_COLUMN].outer,
        of_b[CM_VK_DEPTH].outer,
        of_a[CM_VK_MATRIX].inner,
        of_a[CM_VK_MATRIX].outer,
        of_b[CM_VK_MATRIX].inner,
        of_b[CM_VK_MATRIX].outer,
    };
    for (size_t i = 0; i < CM_COUNT(parameters); i++)
        product.parameters[i] = (int32_t)parameters[i];
    return cm_vk_product_record(job, &product);
}

bool cm_vk_takes_product(const cm_request *request) {
    cm_dtype dtype = request->inputs[0]->type.dtype;
    return cm_vk_takes_arithmetic(request) || cm_dtype_is_half(dtype);
}

static cm_status record(const cm_vk_job *job) {
    return record_product(job, job->task->op->variant == CM_PRODUCT_LINEAR);
}

cm_status cm_vk_record_stored_product(const cm_vk_job *job) {
    return record_product(job, ((const cm_stored_product *)job->task->attributes)->by_rows);
}

const cm_vk_kernel cm_vk_matmul_kernel = {cm_vk_takes_product, record, cm_vk_takes_any};
