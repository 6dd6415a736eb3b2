#include "ops/low_rank.h"

#include "ops/view.h"
#include "trace/deferred.h"
#include "trace/variable.h"

#include <cameo/ops.h>

enum { BASE, LEFT, RIGHT, TERMS };

static const char *infer_sum(const cm_signature *signature, cm_type outputs[]) {
    const cm_type *const *x = signature->inputs;
    for (int i = 0; i < TERMS; i++)
        if (x[i]->shape.rank != 2 || !cm_dtype_is_float(x[i]->dtype))
            return "it needs matrices of floats";
    outputs[0] = *x[BASE];
    bool fits = !cm_shape_differs(&x[BASE]->shape,
                                  &CM_SHAPE(x[LEFT]->shape.dims[0], x[RIGHT]->shape.dims[1]));
    return fits ? NULL : "the factors do not make the base's shape";
}

/* The scale goes on `thin`, which is the smallest of the three. */
static cm_tensor *plus_product(cm_tensor *y, cm_tensor *thin, cm_tensor *other, double scale,
                               bool thin_is_left) {
    thin = cm_mul(thin, cm_scalar(scale));
    cm_tensor *update = thin_is_left ? cm_matmul(thin, other) : cm_matmul(other, thin);
    return cm_cast(cm_add(y, update), cm_dtype_of(y));
}

static cm_tensor *sum_body(const cm_request *request) {
    cm_tensor *const *x = request->inputs;
    const cm_low_rank_attributes *sum = request->attributes;
    return plus_product(x[BASE], x[LEFT], x[RIGHT], sum->scale, true);
}

const cm_op cm_op_low_rank_sum = {
    .name = "low_rank_sum",
    CM_ATTRIBUTES(cm_low_rank_attributes, CM_FIELD(cm_low_rank_attributes, FLOAT, scale)),
    .infer = infer_sum,
    .body = sum_body,
};

/* ---- Using the terms ---- */

struct terms {
    cm_tensor *base, *left, *right;
    double scale;
};

static cm_tensor *transposed(cm_tensor *x) {
    return cm_transpose(x, 0, 1);
}

/* No model puts this many views between a weight and its product. */
enum { MOST_VIEWS = 8 };

static bool find(cm_tensor *x, int views, struct terms *terms) {
    if (!cm_is(x, &cm_tensor_class)) return false;
    if (x->slot && x->slot->adapter) x = cm_refer(x, "a product");
    if (cm_status_of(x) || x->storage || !x->node || x->type.shape.rank != 2) return false;
    const cm_request *request = &x->node->request;
    cm_tensor *const *inputs = request->inputs;
    if (request->op == &cm_op_low_rank_sum) {
        const cm_low_rank_attributes *sum = request->attributes;
        *terms = (struct terms){inputs[BASE], inputs[LEFT], inputs[RIGHT], sum->scale};
        return true;
    }
    bool is_slice = request->op == &cm_op_slice;
    if ((!is_slice && request->op != &cm_op_permute) || !views ||
        !find(inputs[0], views - 1, terms))
        return false;
    if (is_slice) {
        const cm_slice_attributes *slice = request->attributes;
        cm_tensor **factor = slice->axis ? &terms->right : &terms->left;
        terms->base = CM_APPLY(&cm_op_slice, slice, terms->base);
        *factor = CM_APPLY(&cm_op_slice, slice, *factor);
    } else if (((const cm_permute_attributes *)request->attributes)->order[0]) {
        *terms = (struct terms){transposed(terms->base), transposed(terms->right),
                                transposed(terms->left), terms->scale};
    }
    return true;
}

/* Activations may be halves, where the factors are not. */
static cm_tensor *like(cm_tensor *x, cm_tensor *factor) {
    return cm_cast(x, cm_dtype_of(factor));
}

cm_tensor *cm_low_rank_matmul(cm_tensor *a, cm_tensor *b) {
    struct terms t;
    if (find(b, MOST_VIEWS, &t))
        return plus_product(cm_matmul(a, t.base), cm_matmul(like(a, t.left), t.left), t.right,
                            t.scale, true);
    if (find(a, MOST_VIEWS, &t))
        return plus_product(cm_matmul(t.base, b), cm_matmul(t.right, like(b, t.right)), t.left,
                            t.scale, false);
    return NULL;
}

cm_tensor *cm_low_rank_linear(cm_tensor *x, cm_tensor *weight, cm_tensor *bias) {
    struct terms t;
    if (!find(weight, MOST_VIEWS, &t)) return NULL;
    return plus_product(cm_linear(x, t.base, bias), cm_linear(like(x, t.right), t.right, NULL),
                        transposed(t.left), t.scale, true);
}

cm_tensor *cm_low_rank_rows(cm_tensor *table, cm_tensor *index) {
    struct terms t;
    if (!find(table, MOST_VIEWS, &t)) return NULL;
    return plus_product(cm_index_select(t.base, 0, index), cm_index_select(t.left, 0, index),
                        t.right, t.scale, true);
}
