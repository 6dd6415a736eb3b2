/* The tree ensembles. Their tables are made once, at load: see trees.h. */
#include "onnx/import/ml/trees.h"

static cm_tensor *scores_of(const cm_trees *trees, cm_tensor *x) {
    x = cm_as_samples(x);
    x = cm_cast(x, cm_dtype_promote(cm_dtype_of(x), cm_dtype_of(trees->tables[CM_FOREST_SPLITS])));
    cm_tensor *inputs[CM_FOREST_INPUTS] = {x};
    for (int i = CM_FOREST_ROOTS; i < CM_FOREST_INPUTS; i++) {
        cm_tensor *table = trees->tables[i];
        inputs[i] = cm_dtype_is_float(table->type.dtype) ? cm_matching(table, x)
                                                         : cm_to(table, cm_device_of(x));
    }
    cm_tensor *y = cm_apply(&cm_op_forest, &trees->attributes, inputs, CM_FOREST_INPUTS);
    if (trees->averages) y = cm_div(y, cm_scalar((double)cm_size(inputs[CM_FOREST_ROOTS], 0)));
    /* A target that no leaf has named is zero. */
    return trees->attributes.combination == CM_COMBINE_SUM ? y : cm_masked_fill(y, cm_isinf(y), 0);
}

static cm_tensor *with_base(const cm_onnx_node *node, cm_tensor *scores) {
    cm_tensor *base = CM_GIVEN(node, "base_values_as_tensor", "base_values");
    if (!base) return scores;
    return cm_add(scores, cm_matching(cm_expand(base, CM_SHAPE(cm_dim_of(scores, 1))), scores));
}

static cm_tensor *ensemble(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_cast(cm_transformed(node, scores_of(node->prepared, x[0])), x[0]->type.dtype);
}

static cm_tensor *regressor(const cm_onnx_node *node, cm_tensor *const x[]) {
    return cm_cast(cm_transformed(node, with_base(node, scores_of(node->prepared, x[0]))), CM_F32);
}

/* A lone score is the second class's probability, unless it can be negative or is yet to be
 * transformed: then it is its margin. */
static cm_tensor *classifier(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_trees *trees = node->prepared;
    cm_transform transform = CM_NO_TRANSFORM;
    CM_REQUIRE(cm_read_transform(node, &transform));
    cm_tensor *scores = with_base(node, scores_of(trees, x[0]));
    bool is_margin = trees->has_negative_weights ||
                     (transform != CM_NO_TRANSFORM && transform != CM_PROBIT_TRANSFORM);
    if (trees->is_one_sided)
        scores = is_margin ? cm_both_signs(scores)
                           : cm_concat(CM_TENSORS(cm_sub(cm_scalar(1), scores), scores), 1);
    return cm_classified(node, scores, scores);
}

/* Hit rates are only a hint of which way to lay a tree out. */
#define BRANCHES                                                   \
    "nodes_featureids:I nodes_truenodeids:I nodes_falsenodeids:I " \
    "nodes_missing_value_tracks_true:I "
#define BY_ID                                                                                      \
    BRANCHES "nodes_treeids:I nodes_nodeids:I nodes_modes:S nodes_values:F "                       \
             "nodes_values_as_tensor:t nodes_hitrates:F nodes_hitrates_as_tensor:t base_values:F " \
             "base_values_as_tensor:t post_transform:s "

const cm_operator cm_ml_ensemble_operators[] = {
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, 0, "T",
     BY_ID "class_treeids:I class_nodeids:I class_ids:I! class_weights:F class_weights_as_tensor:t "
           "classlabels_int64s:I classlabels_strings:S",
     classifier, .prepare = cm_read_trees_by_id},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, 0, "T",
     BY_ID "target_treeids:I target_nodeids:I target_ids:I target_weights:F "
           "target_weights_as_tensor:t n_targets:i aggregate_function:s",
     regressor, .prepare = cm_read_trees_by_id},
    {"ai.onnx.ml.TreeEnsemble", 5, 0, "T",
     BRANCHES "nodes_trueleafs:I nodes_falseleafs:I nodes_modes:t nodes_splits:t nodes_hitrates:t "
              "membership_values:t tree_roots:I leaf_targetids:I leaf_weights:t n_targets:i "
              "aggregate_function:i post_transform:i",
     ensemble, .prepare = cm_read_trees_by_place},
    {0},
};
