#include "ops/matmul.h"

#include "ops/low_rank.h"
#include "ops/stored.h"
#include "ops/view.h"

#include <cameo/ops.h>

static const char *check_dtypes(const cm_signature *signature) {
    for (int i = 0; i < signature->input_count; i++)
        if (signature->inputs[i]->dtype != signature->inputs[0]->dtype) return "the types differ";
    return signature->inputs[0]->dtype == CM_BOOL ? "it needs numbers" : NULL;
}

/* (..., K) as (M, K). */
static cm_tensor *as_rows(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    int leading = x->type.shape.rank - 1;
    return cm_reshape_axes(x, 0, leading, CM_SHAPE(cm_shape_product(&x->type.shape, 0, leading)));
}

static cm_tensor *transposed(cm_tensor *x) {
    return cm_transpose(x, -1, -2);
}

/* ---- Matmul ---- */

static const char *infer_matmul(const cm_signature *signature, cm_type outputs[]) {
    cm_shape a = signature->inputs[0]->shape, b = signature->inputs[1]->shape;
    if (a.rank < 2 || b.rank < 2) return "it needs matrices";
    cm_shape matrix = CM_SHAPE(a.dims[a.rank - 2], b.dims[b.rank - 1]);
    if (cm_dim_differs(a.dims[a.rank - 1], b.dims[b.rank - 2])) return "the inner sizes differ";
    a.rank -= 2;
    b.rank -= 2;
    if (!cm_shape_broadcast(&a, &b)) return "the leading axes do not broadcast";
    outputs[0] = (cm_type){signature->inputs[0]->dtype, cm_shape_splice(a, a.rank, 0, matrix)};
    return check_dtypes(signature);
}

static void matmul_gradient(const cm_pullback *pullback) {
    cm_tensor *a = pullback->inputs[0], *b = pullback->inputs[1], *g = pullback->upstream[0];
    if (pullback->needs[0]) pullback->results[0] = cm_matmul(g, transposed(b));
    if (!pullback->needs[1]) return;
    /* For a matrix shared by the batch, one long product replaces many and their sum. */
    bool shared = b->type.shape.rank == 2;
    pullback->results[1] = cm_matmul(transposed(shared ? as_rows(a) : a), shared ? as_rows(g) : g);
}

const cm_op cm_op_matmul = {
    .name = "matmul",
    .infer = infer_matmul,
    .family = CM_FAMILY_MATMUL,
    .variant = CM_PRODUCT_MATMUL,
    .fuse = cm_fuse_matmul,
    .gradient = matmul_gradient,
    .strided = true,
};

cm_tensor *cm_matmul(cm_tensor *a, cm_tensor *b) {
    CM_REQUIRE_TENSOR(a);
    CM_REQUIRE_TENSOR(b);
    cm_tensor *by_terms = cm_low_rank_matmul(a, b);
    if (by_terms) return by_terms;
    a = cm_beside(a, b);
    b = cm_beside(b, a);
    CM_REQUIRE(cm_status_of(a) || cm_status_of(b));
    bool row = a->type.shape.rank == 1, column = b->type.shape.rank == 1;
    cm_tensor *y = CM_APPLY(&cm_op_matmul, NULL, row ? cm_unsqueeze(a, 0) : a,
                            column ? cm_unsqueeze(b, 1) : b);
    if (row) y = cm_squeeze(y, -2);
    return column ? cm_squeeze(y, -1) : y;
}

/* ---- Linear ---- */

static const char *infer_linear(const cm_signature *signature, cm_type outputs[]) {
    const cm_shape *x = &signature->inputs[0]->shape, *weight = &signature->inputs[1]->shape;
    if (x->rank != 2 || weight->rank != 2) return "the weight must be a matrix, and x have an axis";
    if (cm_dim_differs(x->dims[1], weight->dims[1]))
        return cm_problem("the weight takes %lld features, not %lld",
                          (long long)weight->dims[1].size, (long long)x->dims[1].size);
    if (signature->input_count > 2 &&
        cm_shape_differs(&signature->inputs[2]->shape, &CM_SHAPE(weight->dims[0])))
        return "the bias must have one element for each row of the weight";
    outputs[0] = (cm_type){signature->inputs[0]->dtype, CM_SHAPE(x->dims[0], weight->dims[0])};
    return check_dtypes(signature);
}

static cm_tensor *linear_body(const cm_request *request) {
    cm_tensor *y = cm_matmul(request->inputs[0], transposed(request->inputs[1]));
    return request->input_count > 2 ? cm_add(y, request->inputs[2]) : y;
}

static void linear_gradient(const cm_pullback *pullback) {
    cm_tensor *g = pullback->upstream[0];
    if (pullback->needs[0]) pullback->results[0] = cm_matmul(g, pullback->inputs[1]);
    if (pullback->needs[1]) pullback->results[1] = cm_matmul(transposed(g), pullback->inputs[0]);
    if (pullback->input_count > 2) pullback->results[2] = g;
}

const cm_op cm_op_linear = {
    .name = "linear",
    .infer = infer_linear,
    .family = CM_FAMILY_MATMUL,
    .variant = CM_PRODUCT_LINEAR,
    .body = linear_body,
    .fuse = cm_fuse_linear,
    .gradient = linear_gradient,
    .strided = true,
    .dense_inputs = 1 << 2,
};

cm_tensor *cm_linear(cm_tensor *x, cm_tensor *weight, cm_tensor *bias) {
    CM_REQUIRE_TENSOR(x);
    cm_tensor *by_terms = cm_low_rank_linear(x, weight, bias);
    if (by_terms) return by_terms;
    cm_shape leading = x->type.shape;
    cm_tensor *inputs[] = {leading.rank-- ? as_rows(x) : x, cm_beside(weight, x),
                           cm_beside(bias, x)};
    cm_tensor *y = cm_apply(&cm_op_linear, NULL, inputs, bias ? 3 : 2);
    return cm_status_of(y) ? y : cm_reshape_axes(y, 0, 1, leading);
}
