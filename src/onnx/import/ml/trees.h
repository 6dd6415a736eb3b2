/* Reading the two forms of tree ensemble into the tables of ops/forest.h. */
#ifndef CM_ONNX_IMPORT_ML_TREES_H
#define CM_ONNX_IMPORT_ML_TREES_H

#include "onnx/import/ml/ml.h"
#include "ops/forest.h"

typedef struct cm_trees {
    cm_object object;
    cm_forest_attributes attributes;
    cm_tensor *tables[CM_FOREST_INPUTS]; /* all but x */
    bool averages, has_negative_weights;
    bool is_one_sided; /* of two classes: all the weights name one, and score the second */
} cm_trees;

/* Both give a cm_trees. In the first form nodes have ids, and leaves are among them. In the second,
 * TreeEnsemble's, nodes and leaves are two lists. */
void *cm_read_trees_by_id(const cm_onnx_node *node);
void *cm_read_trees_by_place(const cm_onnx_node *node);

#endif
