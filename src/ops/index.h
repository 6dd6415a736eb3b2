/* Ops that take I64 indices along an axis (cm_axis_attributes). An index of -size to -1 counts from
 * the end, and one outside -size to size - 1 fails with CM_ERROR_RANGE. */
#ifndef CM_OPS_INDEX_H
#define CM_OPS_INDEX_H

#include "ops/assemble.h"

/* gather(x, index) and scatter_add(x, index, source). On the other axes the index is no larger than
 * x; the source has the index's shape. Sums are taken in the order of the index. */
extern const cm_op cm_op_gather, cm_op_scatter_add;

/* scatter(x, index, source) sets where scatter_add adds, so the last of a repeated index wins. The
 * two share their kernels. */
extern const cm_op cm_op_scatter;

/* index_select(x, index): a composite. */
extern const cm_op cm_op_index_select;

/* Integers of any type as I64. Anything else is left for a shape rule to refuse. */
cm_tensor *cm_as_index(cm_tensor *index, const char *function);

/* For providers: raises the error for such an index, or for a bad cross-entropy label. */
cm_status cm_raise_index(const cm_op *op, int64_t index, int64_t size);

#endif
