/* What the operators of the domain ai.onnx.ml share. Their models are in their attributes. */
#ifndef CM_ONNX_IMPORT_ML_ML_H
#define CM_ONNX_IMPORT_ML_ML_H

#include "onnx/import/operators.h"

/* The first of these attributes that the node has, as a vector on the host, or NULL. It may be a
 * list, a tensor or one item. */
#define CM_GIVEN(node, ...) cm_vector_attribute(node, CM_NAMES(__VA_ARGS__))
cm_tensor *cm_vector_attribute(const cm_onnx_node *node, const char *const names[]);

/* Its length, which is 0 for NULL. */
int64_t cm_vector_length(const cm_tensor *vector);

/* Floats (rows, features) from numbers (rows, features) or (features). Only F64 stays wide. */
cm_tensor *cm_as_samples(cm_tensor *x);

/* With the type and the device of `x`. NULL stays NULL. */
cm_tensor *cm_matching(cm_tensor *constant, cm_tensor *x);

typedef enum cm_transform {
    CM_NO_TRANSFORM,
    CM_SOFTMAX_TRANSFORM,
    CM_LOGISTIC_TRANSFORM,
    CM_SOFTMAX_ZERO_TRANSFORM,
    CM_PROBIT_TRANSFORM,
} cm_transform;

/* The attribute "post_transform", which is a name or a number. */
cm_status cm_read_transform(const cm_onnx_node *node, cm_transform *transform);

/* Scores (rows, targets) after that transform. */
cm_tensor *cm_transformed(const cm_onnx_node *node, cm_tensor *scores);

/* A classifier's labels, which are integers or strings. */
cm_tensor *cm_class_labels(const cm_onnx_node *node);

/* Its results: the label with the first greatest merit in each row, and the transformed scores. */
cm_tensor *cm_classified(const cm_onnx_node *node, cm_tensor *merits, cm_tensor *scores);

/* The scores of two classes, [-s, s], from a column for the second. */
cm_tensor *cm_both_signs(cm_tensor *column);

/* For each element of `x`, the I64 place of the last key that equals it, or the number of keys.
 * Both are strings, integers or floats, where NaN equals NaN. It reads them on the host. */
cm_tensor *cm_places_among(cm_tensor *keys, cm_tensor *x);

#endif
