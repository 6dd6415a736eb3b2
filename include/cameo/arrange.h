/* Rearranging elements: views, cutting, joining, padding and indexing. */
#ifndef CAMEO_ARRANGE_H
#define CAMEO_ARRANGE_H

#include <cameo/tensor.h>

/* ---- Views: no elements move, except to reshape a tensor that is not row-major ---- */

/* One size may be -1, to be worked out from the others. */
CM_API cm_tensor *cm_reshape(cm_tensor *x, cm_shape shape);
/* Merges the axes from `first` to the last. */
CM_API cm_tensor *cm_flatten(cm_tensor *x, int first);
/* Splits one axis into several, of which one may be -1. */
CM_API cm_tensor *cm_unflatten(cm_tensor *x, int axis, cm_shape sizes);
CM_API cm_tensor *cm_squeeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_unsqueeze(cm_tensor *x, int axis);
CM_API cm_tensor *cm_permute(cm_tensor *x, cm_axes order);
CM_API cm_tensor *cm_transpose(cm_tensor *x, int a, int b);
/* Broadcasts to `shape`. */
CM_API cm_tensor *cm_expand(cm_tensor *x, cm_shape shape);

/* Python's x[start:stop:step] along an axis: negative bounds count from the end, and both bounds
 * are clamped. They are integers or cm_dim values. */
#define CM_END INT64_MAX
#define cm_slice(x, axis, start, stop) cm_slice_by(x, axis, start, stop, 1)
#define cm_slice_by(x, axis, start, stop, step) \
    cm_slice_by_dims(x, axis, CM_DIM(start), CM_DIM(stop), step)
CM_API cm_tensor *cm_slice_by_dims(cm_tensor *x, int axis, cm_dim start, cm_dim stop, int64_t step);

/* The slice at `index`, without the axis. A negative index counts from the end. */
CM_API cm_tensor *cm_select(cm_tensor *x, int axis, int64_t index);
/* Reverses each of the axes. */
CM_API cm_tensor *cm_flip(cm_tensor *x, cm_axes axes);

/* ---- Cutting, into a tuple of views: see cm_at ---- */

/* Parts of the given lengths, which add up to the axis and may be dynamic. */
CM_API cm_tensor *cm_split_sizes(cm_tensor *x, cm_shape lengths, int axis);

/* For these the axis has a fixed size, since that decides how many parts there are. */

/* Parts of `length`; the last may be shorter. */
CM_API cm_tensor *cm_split(cm_tensor *x, int64_t length, int axis);
/* Parts of size / count, rounded up. So there may be fewer than `count`. */
CM_API cm_tensor *cm_chunk(cm_tensor *x, int count, int axis);
/* cm_select at each index. */
CM_API cm_tensor *cm_unbind(cm_tensor *x, int axis);

/* ---- Joining, repeating and padding ---- */

/* Along an axis that the parts have, and along a new one. Types are promoted. */
CM_API cm_tensor *cm_concat(cm_tensor *const parts[], int axis);
CM_API cm_tensor *cm_stack(cm_tensor *const parts[], int axis);

/* Whole copies side by side, with a count for each of the last axes: [1, 2] to [1, 2, 1, 2]. More
 * counts than axes add axes in front. cm_repeat is the same, but refuses fewer counts than axes. */
CM_API cm_tensor *cm_tile(cm_tensor *x, cm_shape counts);
CM_API cm_tensor *cm_repeat(cm_tensor *x, cm_shape counts);
/* Each slice `count` times in a row: [1, 2] to [1, 1, 2, 2]. It is an integer or a cm_dim. */
#define cm_repeat_interleave(x, count, axis) cm_repeat_interleave_dim(x, CM_DIM(count), axis)
CM_API cm_tensor *cm_repeat_interleave_dim(cm_tensor *x, cm_dim count, int axis);

/* Moves elements `shift` places up the axis; those that leave it come back at the other end. */
#define cm_roll(x, shift, axis) cm_roll_dim(x, CM_DIM(shift), axis)
CM_API cm_tensor *cm_roll_dim(cm_tensor *x, cm_dim shift, int axis);

/* Adds `before` and `after` elements of `value` to the last axes: one count for each. */
CM_API cm_tensor *cm_pad(cm_tensor *x, cm_shape before, cm_shape after, double value);

/* The same with the tensor's own elements. Here [1, 2, 3] gets two more at each end. */
typedef enum cm_edge_mode {
    CM_PAD_REFLECT,   /* 3 2 [1 2 3] 2 1; a count is less than the axis's size */
    CM_PAD_REPLICATE, /* 1 1 [1 2 3] 3 3 */
    CM_PAD_CIRCULAR,  /* 2 3 [1 2 3] 1 2; a count is at most the axis's size */
} cm_edge_mode;
CM_API cm_tensor *cm_pad_edges(cm_tensor *x, cm_shape before, cm_shape after, cm_edge_mode mode);

/* ---- Triangles of the last two axes ---- */

/* Keep [i][j] where j - i <= diagonal (lower) or j - i >= diagonal (upper), and zero the rest.
 * `diagonal` is an integer or a cm_dim. This is the causal mask of queries that follow `past` keys:
 *
 *     cm_tril(cm_full(CM_BOOL, CM_SHAPE(queries, keys), true), past) */
#define cm_tril(x, diagonal) cm_tril_dim(x, CM_DIM(diagonal))
#define cm_triu(x, diagonal) cm_triu_dim(x, CM_DIM(diagonal))
CM_API cm_tensor *cm_tril_dim(cm_tensor *x, cm_dim diagonal);
CM_API cm_tensor *cm_triu_dim(cm_tensor *x, cm_dim diagonal);

/* ---- Indexing ---- */

/* result[i][j] = x[i][index[i][j]] for axis 1, and likewise for the others. A negative index
 * counts from the end; one out of range is an error. */
CM_API cm_tensor *cm_gather(cm_tensor *x, int axis, cm_tensor *index);
/* x, with source[i][j] added to [i][index[i][j]]. */
CM_API cm_tensor *cm_scatter_add(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source);
/* x, with [i][index[i][j]] set to source[i][j], or to a source of rank 0. Where an index repeats,
 * the last wins and gets the gradient; ONNX leaves that choice to whatever runs an export. */
CM_API cm_tensor *cm_scatter(cm_tensor *x, int axis, cm_tensor *index, cm_tensor *source);
/* Whole slices along `axis`; the shape of `index` takes that axis's place. */
CM_API cm_tensor *cm_index_select(cm_tensor *x, int axis, cm_tensor *index);

/* I64 (..., classes), with a one at each label (...). One outside 0 to classes - 1 is an error. */
#define cm_one_hot(labels, classes) cm_one_hot_dim(labels, CM_DIM(classes))
CM_API cm_tensor *cm_one_hot_dim(cm_tensor *labels, cm_dim classes);

/* ---- Selecting by value ----
 * The size of a result depends on the data, so these wait for the device, and cannot be traced. */

/* I64 (count, rank): the coordinates of each element that is not zero, in row-major order. */
CM_API cm_tensor *cm_nonzero(cm_tensor *x);
/* The elements where a BOOL mask is true, in a row. The two broadcast. */
CM_API cm_tensor *cm_masked_select(cm_tensor *x, cm_tensor *mask);
/* A tuple of the distinct elements, sorted; the I64 place among them of each element of `x`; and
 * the I64 count of each. All NaNs count as one, which comes last. */
CM_API cm_tensor *cm_unique(cm_tensor *x);
/* The same for whole slices along an axis, such as the rows of a matrix. */
CM_API cm_tensor *cm_unique_slices(cm_tensor *x, int axis);

#endif
