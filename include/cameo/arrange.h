/* Rearranging elements: views, cutting, joining, padding and indexing. */
#ifndef CAMEO_ARRANGE_H
#define CAMEO_ARRANGE_H

#include <cameo/tensor.h>

/* ---- Views: no elements move, except to reshape a tensor that is not row-major ---- */

/* One size may be -1, to be worked out from the others. */
CM_API cm_tensor *cm_reshape(cm_tensor *x, cm_shape shape);
/* Merges the axes from `first` to the last. */
CM_API cm_tensor *cm_flatten(cm_tensor *x, int first);
CM_API cm_tensor *cm_squeeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_unsqueeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_permute(cm_tensor *x, cm_axes order);
CM_API cm_tensor *cm_transpose(cm_tensor *x, int a, int b);
/* Broadcasts to `shape`. */
CM_API cm_tensor *cm_expand(cm_tensor *x, cm_shape shape);

/* Python's x[start:stop:step] along an axis: negative bounds count from the end, and both bounds
 * are clamped. They are integers or cm_dim values. */
#define CM_END INT64_MAX
#define cm_slice(x, axis, start, stop) cm_slice_by(x, axis, CM_DIM(start), CM_DIM(stop), 1)
CM_API cm_tensor *cm_slice_by(cm_tensor *x, int axis, cm_dim start, cm_dim stop, int64_t step);

/* ---- Joining and indexing ---- */

CM_API cm_tensor *cm_concat(cm_tensor *const parts[], int axis);

/* Adds `before` and `after` elements of `value` to the last axes: one count for each. */
CM_API cm_tensor *cm_pad(cm_tensor *x, cm_shape before, cm_shape after, double value);

/* result[i][j] = x[i][index[i][j]] for axis 1, and likewise for the others. A negative index
 * counts from the end; one out of range is an error. */
CM_API cm_tensor *cm_gather(cm_tensor *x, int axis, cm_tensor *index);
/* x, with source[i][j] added to [i][index[i][j]]. */
CM_API cm_tensor *cm_scatter_add(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source);
/* Whole slices along `axis`; the shape of `index` takes that axis's place. */
CM_API cm_tensor *cm_index_select(cm_tensor *x, int axis, cm_tensor *index);

#endif
