/* Ensembles of decision trees. */
#ifndef CM_OPS_FOREST_H
#define CM_OPS_FOREST_H

#include "trace/apply.h"

/* How a feature compares with a node's split. */
typedef enum cm_outcome { CM_BELOW, CM_AT, CM_ABOVE, CM_MISSING, CM_OUTCOME_COUNT } cm_outcome;

/* forest(x, ...): a composite that sends each row of x down every tree, and combines the rows of
 * `leaves` that it reaches. The nodes are numbered with the leaves first, and a leaf leads to
 * itself. Whoever makes the tables checks that each entry is in range. */
enum {
    CM_FOREST_X,        /* F32 or F64 (rows, at least `width`) */
    CM_FOREST_ROOTS,    /* I32 (trees) */
    CM_FOREST_FEATURES, /* I32 (nodes) */
    CM_FOREST_SPLITS,   /* (nodes), of x's type */
    CM_FOREST_NEXT,     /* I32 (nodes, CM_OUTCOME_COUNT) */
    CM_FOREST_LEAVES,   /* (leaves, targets), of x's type */
    CM_FOREST_INPUTS,
};

typedef enum cm_combination { CM_COMBINE_SUM, CM_COMBINE_MIN, CM_COMBINE_MAX } cm_combination;

typedef struct cm_forest_attributes {
    int64_t combination;
    int64_t depth; /* the most steps from a root to a leaf */
    int64_t width; /* every feature is less */
} cm_forest_attributes;
extern const cm_op cm_op_forest;

#endif
