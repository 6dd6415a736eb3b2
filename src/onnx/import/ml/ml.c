#include "onnx/import/ml/ml.h"

#include "onnx/tensor.h"

#include <math.h>

static cm_tensor *vector_of(const cm_onnx_node *node, const cm_attribute_proto *given) {
    switch (given->type) {
    case CM_ATTRIBUTE_TYPE(FLOAT):
        return cm_tensor_new(CM_F32, CM_SHAPE(1), &given->f);
    case CM_ATTRIBUTE_TYPE(INT):
        return cm_tensor_new(CM_I64, CM_SHAPE(1), &given->i);
    case CM_ATTRIBUTE_TYPE(STRING):
        return cm_decode_strings(CM_SHAPE(1), &given->s);
    case CM_ATTRIBUTE_TYPE(FLOATS):
        return cm_tensor_new(CM_F32, CM_SHAPE(given->n_floats), given->floats);
    case CM_ATTRIBUTE_TYPE(INTS):
        return cm_tensor_new(CM_I64, CM_SHAPE(given->n_ints), given->ints);
    case CM_ATTRIBUTE_TYPE(STRINGS):
        return cm_decode_strings(CM_SHAPE(given->n_strings), given->strings);
    default: {
        cm_tensor *x = cm_decode_tensor(given->t, node->arena);
        return cm_rank(x) == 1 ? x : cm_reshape(x, CM_SHAPE(cm_element_count(x)));
    }
    }
}

/* Converters write an empty list for one that does not apply. */
cm_tensor *cm_vector_attribute(const cm_onnx_node *node, const char *const names[]) {
    for (; *names; names++) {
        const cm_attribute_proto *given = cm_attribute(node, *names);
        cm_tensor *vector = given ? vector_of(node, given) : NULL;
        if (vector && (cm_status_of(vector) || cm_size(vector, 0))) return vector;
    }
    return NULL;
}

int64_t cm_vector_length(const cm_tensor *vector) {
    return vector ? cm_size(vector, 0) : 0;
}

cm_tensor *cm_as_samples(cm_tensor *x) {
    if (cm_rank(x) != 1 && cm_rank(x) != 2)
        return cm_fail(CM_ERROR_SHAPE, "it needs one or two axes, not %s",
                       cm_type_text(&x->type).chars);
    x = cm_cast(x, x->type.dtype == CM_F64 ? CM_F64 : CM_F32);
    return cm_rank(x) == 1 ? cm_unsqueeze(x, 0) : x;
}

cm_tensor *cm_matching(cm_tensor *constant, cm_tensor *x) {
    return constant ? cm_to(cm_cast(constant, cm_dtype_of(x)), cm_device_of(x)) : NULL;
}

/* ---- Scores ---- */

cm_status cm_read_transform(const cm_onnx_node *node, cm_transform *transform) {
    const cm_attribute_proto *given = cm_attribute(node, "post_transform");
    int choice = 0;
    if (!given || given->type == CM_ATTRIBUTE_TYPE(STRING))
        CM_TRY(cm_choice_attribute(
            node, "post_transform",
            CM_NAMES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"), &choice));
    else if (given->i < 0 || given->i > CM_PROBIT_TRANSFORM)
        return cm_raise(CM_ERROR_UNSUPPORTED, "that post_transform is not supported");
    else
        choice = (int)given->i;
    *transform = (cm_transform)choice;
    return CM_OK;
}

/* sqrt(2) erfinv(2p - 1): Winitzki's approximation, then Newton's method where erf is steep
 * enough for F32 to tell. */
static cm_tensor *probit(cm_tensor *p) {
    const double a = 0.147;
    cm_tensor *one = cm_scalar(1), *x = cm_sub(cm_add(p, p), one);
    cm_tensor *log = cm_log(cm_mul(cm_mul(p, cm_sub(one, p)), cm_scalar(4)));
    cm_tensor *t = cm_add(cm_mul(log, cm_scalar(0.5)), cm_scalar(2 / (M_PI * a)));
    cm_tensor *root = cm_sqrt(cm_sub(cm_square(t), cm_div(log, cm_scalar(a))));
    cm_tensor *y = cm_mul(cm_sign(x), cm_sqrt(cm_relu(cm_sub(root, t))));
    for (int i = 0; i < 2; i++) {
        cm_tensor *slope = cm_mul(cm_exp(cm_neg(cm_square(y))), cm_scalar(M_2_SQRTPI));
        cm_tensor *better = cm_sub(y, cm_div(cm_sub(cm_erf(y), x), slope));
        y = cm_where(cm_less(cm_abs(y), cm_scalar(3)), better, y);
    }
    return cm_mul(y, cm_scalar(M_SQRT2));
}

cm_tensor *cm_transformed(const cm_onnx_node *node, cm_tensor *scores) {
    cm_transform transform = CM_NO_TRANSFORM;
    CM_REQUIRE(cm_read_transform(node, &transform));
    if (transform == CM_LOGISTIC_TRANSFORM) return cm_sigmoid(scores);
    if (transform == CM_PROBIT_TRANSFORM) return probit(scores);
    if (transform == CM_SOFTMAX_ZERO_TRANSFORM)
        scores = cm_masked_fill(scores, cm_less_equal(cm_abs(scores), cm_scalar(1e-7)), -INFINITY);
    return transform == CM_NO_TRANSFORM ? scores : cm_softmax(scores, -1);
}

cm_tensor *cm_class_labels(const cm_onnx_node *node) {
    cm_tensor *labels =
        CM_GIVEN(node, "classlabels_strings", "classlabels_ints", "classlabels_int64s");
    return labels ? labels : cm_fail(CM_ERROR_FORMAT, "it has no class labels");
}

cm_tensor *cm_classified(const cm_onnx_node *node, cm_tensor *merits, cm_tensor *scores) {
    cm_tensor *labels = cm_class_labels(node);
    scores = cm_cast(cm_transformed(node, scores), CM_F32);
    CM_REQUIRE(cm_scope_status());
    if (cm_dim_differs(cm_dim_of(merits, 1), cm_dim_of(labels, 0)))
        return cm_fail(CM_ERROR_FORMAT, "it needs one label for each class");
    cm_device *device = labels->type.dtype == CM_STRING ? cm_cpu() : cm_device_of(merits);
    return cm_tuple(cm_index_select(cm_to(labels, device), 0, cm_to(cm_argmax(merits, 1), device)),
                    scores);
}

cm_tensor *cm_both_signs(cm_tensor *column) {
    return cm_concat(CM_TENSORS(cm_neg(column), column), 1);
}
