/* Products with a weight of 2, 4 or 8 bits an element, which stays packed in memory. */
#ifndef CM_OPS_PACKED_H
#define CM_OPS_PACKED_H

#include "trace/apply.h"

/* packed_product(x F32 (M, K), values, scales, optional zeros): a composite. It is x times the
 * transpose of (value - zero) * scale, less whatever of the last block lies past K.
 *   values  U8 (N, blocks, bytes in a block), with the first of a byte in its lowest bits
 *   scales  floats (N, blocks)
 *   zeros   likewise, or U8 (N, bytes in a row) packed as the values are; by default 2^(bits - 1)
 */
typedef struct cm_packed_attributes {
    int64_t bits;
} cm_packed_attributes;
extern const cm_op cm_op_packed_product;

/* The weight (N, K) in F32, from such parts. `zeros` may be NULL. */
cm_tensor *cm_unpack_weight(int64_t bits, cm_dim length, cm_tensor *values, cm_tensor *scales,
                            cm_tensor *zeros);

#endif
