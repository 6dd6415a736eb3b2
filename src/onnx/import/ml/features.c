/* Operators that prepare features, which lie along the last axis. */
#include "onnx/import/common.h"
#include "onnx/import/ml/ml.h"
#include "ops/view.h"

#include <math.h>

/* One for all features, or one for each. */
static cm_tensor *by_feature(cm_tensor *vector, cm_tensor *x) {
    if (cm_vector_length(vector) == 1) return cm_matching(cm_reshape(vector, CM_SCALAR_SHAPE), x);
    return cm_reshape(cm_matching(vector, x), CM_SHAPE(cm_dim_of(x, -1)));
}

static cm_tensor *as_floats(cm_tensor *x) {
    return cm_cast(x, x->type.dtype == CM_F64 ? CM_F64 : CM_F32);
}

static cm_tensor *scaler(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_tensor *offset = CM_GIVEN(node, "offset"), *scale = CM_GIVEN(node, "scale"),
              *y = as_floats(x[0]);
    if (offset) y = cm_sub(y, by_feature(offset, y));
    if (scale) y = cm_mul(y, by_feature(scale, y));
    return cm_cast(y, CM_F32);
}

static cm_tensor *normalizer(const cm_onnx_node *node, cm_tensor *const x[]) {
    int order;
    CM_REQUIRE(cm_choice_attribute(node, "norm", CM_NAMES("MAX", "L1", "L2"), &order));
    cm_tensor *y = as_floats(x[0]);
    cm_tensor *size = order ? cm_vector_norm(y, order, .axes = CM_AXES(-1), .keep_dims = true)
                            : cm_max(y, .axes = CM_AXES(-1), .keep_dims = true);
    return cm_cast(cm_div(y, cm_masked_fill(size, cm_equal(size, cm_scalar(0)), 1)), CM_F32);
}

static cm_tensor *imputer(const cm_onnx_node *node, cm_tensor *const x[]) {
    bool is_float = cm_dtype_is_float(x[0]->type.dtype);
    cm_tensor *values = CM_GIVEN(node, is_float ? "imputed_value_floats" : "imputed_value_int64s");
    cm_tensor *marker = CM_GIVEN(node, is_float ? "replaced_value_float" : "replaced_value_int64");
    if (!values)
        return cm_fail(CM_ERROR_FORMAT, "it has no values for %s", cm_dtype_name(x[0]->type.dtype));
    cm_tensor *missing = is_float && isnan(cm_float_attribute(node, "replaced_value_float", 0))
                             ? cm_isnan(x[0])
                             : cm_equal(x[0], marker ? by_feature(marker, x[0]) : cm_scalar(0));
    return cm_where(missing, by_feature(values, x[0]), x[0]);
}

static cm_tensor *binarizer(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_cast(cm_greater(x[0], cm_scalar(cm_float_attribute(node, "threshold", 0))),
                   x[0]->type.dtype);
}

static cm_tensor *extractor(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    cm_tensor *indices = cm_reshape(x[1], CM_SHAPE(cm_shape_count(&x[1]->type.shape)));
    cm_tensor *rows = cm_rank(x[0]) == 1 ? cm_unsqueeze(x[0], 0) : x[0];
    return cm_index_select(rows, -1, cm_checked_places(indices, cm_dim_of(rows, -1), false));
}

/* Each input is cut to its width, or filled up with zeros. */
static cm_tensor *vectorizer(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_attribute_proto *widths = cm_attribute(node, "inputdimensions");
    size_t count = node->proto->n_input;
    if (widths->n_ints != count) return cm_fail(CM_ERROR_FORMAT, "it needs a width for each input");
    cm_tensor **parts = cm_temporary(count + 1, sizeof(cm_tensor *));
    if (!parts) return cm_failure();
    for (size_t i = 0; i < count; i++) {
        cm_tensor *rows = cm_cast(
            cm_rank(x[i]) < 2 ? cm_reshape(x[i], CM_SHAPE(1, -1)) : cm_flatten(x[i], 1), CM_F32);
        cm_dim width = cm_fixed(widths->ints[i]), kept = cm_dim_min(width, cm_dim_of(rows, 1));
        parts[i] = cm_pad(cm_narrow(rows, 1, cm_fixed(0), kept), CM_SHAPE(0),
                          CM_SHAPE(cm_dim_sub(width, kept)), 0);
    }
    return cm_concat(parts, 1);
}

const cm_operator cm_ml_feature_operators[] = {
    {"ai.onnx.ml.Scaler", 1, 0, "T", "offset:F scale:F", scaler},
    {"ai.onnx.ml.Normalizer", 1, 0, "T", "norm:s", normalizer},
    {"ai.onnx.ml.Imputer", 1, 0, "T",
     "imputed_value_floats:F imputed_value_int64s:I replaced_value_float:f replaced_value_int64:i",
     imputer},
    {"ai.onnx.ml.Binarizer", 1, 0, "T", "threshold:f", binarizer},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, 0, "TT", "", extractor},
    {"ai.onnx.ml.FeatureVectorizer", 1, 0, "T*", "inputdimensions:I!", vectorizer},
    {0},
};
