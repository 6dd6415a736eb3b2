/* Blocks of history that keep only their inputs. The backward pass applies a block's nodes again,
 * and not the code that made them, so the same random numbers are drawn and nothing is assigned.
 *
 * Eagerly, a block is a copy of the history without its elements. In a graph it is a mark on the
 * nodes, and what is computed again comes late in the plan, which is what frees the first values.
 */
#ifndef CM_AUTOGRAD_RECOMPUTE_H
#define CM_AUTOGRAD_RECOMPUTE_H

#include "base/map.h"
#include "trace/node.h"

static inline uint64_t cm_block_begin(void) {
    return cm_new_ids(1);
}

/* Makes a block of what has been computed for `values` since it began. Each is NULL or holds a
 * reference, and may be replaced by an equal. */
cm_status cm_block_end(uint64_t block, cm_tensor *values[], size_t count);
/* The same for a tensor or a tuple, giving its equal. */
cm_tensor *cm_block_result(uint64_t block, cm_tensor *result);

/* What a gradient rule of a block's node is to see in place of `x`, one of the node's inputs or
 * outputs. It is borrowed from `remade`, which holds a reference to each such value by its id. */
cm_tensor *cm_remake(cm_map *remade, uint64_t block, cm_tensor *x);

#endif
