/* Where a tensor's elements lie in its storage. Strides and the offset count elements. A stride is
 * zero along a broadcast axis, and negative along a reversed one. */
#ifndef CM_TENSOR_LAYOUT_H
#define CM_TENSOR_LAYOUT_H

#include "tensor/type.h"

typedef struct cm_layout {
    cm_dtype dtype;
    int rank;
    int64_t offset;
    int64_t sizes[CM_MAX_RANK], strides[CM_MAX_RANK];
} cm_layout;

/* Row-major from offset 0, for a fixed shape; and the type of a layout. */
void cm_layout_of(const cm_type *type, cm_layout *layout);
void cm_type_of(const cm_layout *layout, cm_type *type);

int64_t cm_layout_count(const cm_layout *layout);
size_t cm_layout_bytes(const cm_layout *layout); /* of its elements, packed */

/* Row-major with no gaps, from any offset. */
bool cm_layout_is_dense(const cm_layout *layout);

/* How many elements lie from the lowest one it uses, at `*first`, to the highest. */
int64_t cm_layout_span(const cm_layout *layout, int64_t *first);

/* These set the strides and offset of `view`, whose sizes are given. Reshaping returns false when
 * no strides can do it. Broadcasting aligns the last axes. */
bool cm_layout_reshape(const cm_layout *source, cm_layout *view);
void cm_layout_broadcast(const cm_layout *source, cm_layout *view);

/* For a kernel that walks `count` layouts of the same sizes together: drops axes of size 1, and
 * merges neighbours that all of them step through evenly. At least one axis is left. */
void cm_layout_collapse(cm_layout layouts[], int count);

/* The place of the element that is `index`-th in row-major order. */
int64_t cm_layout_locate(const cm_layout *layout, int64_t index);

#endif
