/* A matrix with an update of low rank, as a weight with LoRA reads. It is deferred, and products
 * and row look-ups take its terms one at a time, so that the sum is not formed. */
#ifndef CM_OPS_LOW_RANK_H
#define CM_OPS_LOW_RANK_H

#include "trace/apply.h"

/* low_rank_sum(base (M, N), left (M, R), right (R, N)) = base + scale * left right: a composite.
 * The factors may be wider than the base, whose type it has. */
typedef struct cm_low_rank_attributes {
    double scale;
} cm_low_rank_attributes;
extern const cm_op cm_op_low_rank_sum;

/* What cm_matmul, cm_linear and cm_index_select of rows give. Each is NULL
 * unless a matrix among them is such a sum, or a transpose or slice of one. */
cm_tensor *cm_low_rank_matmul(cm_tensor *a, cm_tensor *b);
cm_tensor *cm_low_rank_linear(cm_tensor *x, cm_tensor *weight, cm_tensor *bias);
cm_tensor *cm_low_rank_rows(cm_tensor *table, cm_tensor *index);

#endif
