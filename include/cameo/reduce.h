/* Combining and ordering the elements along axes: cm_sum(x), or
 * cm_sum(x, .axes = CM_AXES(1), .keep_dims = true). */
#ifndef CAMEO_REDUCE_H
#define CAMEO_REDUCE_H

#include <cameo/tensor.h>

/* ---- Reductions ---- */

typedef struct cm_reduce_options {
    size_t struct_size;
    cm_axes axes; /* all by default */
    bool keep_dims;
    char end_;
} cm_reduce_options;

#define CM_REDUCE_(function, x, ...) function(x, CM_OPTIONS_(cm_reduce_options, __VA_ARGS__))
#define cm_sum(...) CM_REDUCE_(cm_sum_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_prod(...) CM_REDUCE_(cm_prod_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_mean(...) CM_REDUCE_(cm_mean_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_max(...) CM_REDUCE_(cm_max_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_min(...) CM_REDUCE_(cm_min_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_any(...) CM_REDUCE_(cm_any_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_all(...) CM_REDUCE_(cm_all_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define cm_logsumexp(...) CM_REDUCE_(cm_logsumexp_with, __VA_ARGS__, CM_SIZED_(cm_reduce_options))

/* Integers and bools sum and multiply to I64, and average to F32. */
CM_API cm_tensor *cm_sum_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_prod_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_mean_with(cm_tensor *x, const cm_reduce_options *options);
/* Of no elements, the type's lowest or highest value. Equal extremes share the gradient. */
CM_API cm_tensor *cm_max_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_min_with(cm_tensor *x, const cm_reduce_options *options);
/* BOOL: whether any element is not zero, and whether none is zero. */
CM_API cm_tensor *cm_any_with(cm_tensor *x, const cm_reduce_options *options);
CM_API cm_tensor *cm_all_with(cm_tensor *x, const cm_reduce_options *options);
/* log(sum(exp(x))), without overflow. */
CM_API cm_tensor *cm_logsumexp_with(cm_tensor *x, const cm_reduce_options *options);

/* The vector norm sum(|x|^p)^(1/p), as in cm_vector_norm(x, 2). A `p` of INFINITY or -INFINITY
 * gives the largest or least |x|, and 0 counts what is not zero. The gradient of a norm of zero is
 * zero. */
#define cm_vector_norm(...) CM_VECTOR_NORM_(__VA_ARGS__, CM_SIZED_(cm_reduce_options))
#define CM_VECTOR_NORM_(x, p, ...) \
    cm_vector_norm_with(x, p, CM_OPTIONS_(cm_reduce_options, __VA_ARGS__))
CM_API cm_tensor *cm_vector_norm_with(cm_tensor *x, double p, const cm_reduce_options *options);

typedef struct cm_variance_options {
    size_t struct_size;
    cm_axes axes; /* all by default */
    bool keep_dims;
    bool biased;       /* a correction of 0 */
    double correction; /* 1 */
    char end_;
} cm_variance_options;

/* sum((x - mean)^2) / max(count - correction, 0), and its root. */
#define cm_var(...) CM_VARIANCE_(cm_var_with, __VA_ARGS__, CM_SIZED_(cm_variance_options))
#define cm_std(...) CM_VARIANCE_(cm_std_with, __VA_ARGS__, CM_SIZED_(cm_variance_options))
#define CM_VARIANCE_(function, x, ...) function(x, CM_OPTIONS_(cm_variance_options, __VA_ARGS__))
CM_API cm_tensor *cm_var_with(cm_tensor *x, const cm_variance_options *options);
CM_API cm_tensor *cm_std_with(cm_tensor *x, const cm_variance_options *options);

/* The I64 position of the first extreme along an axis, which is dropped. */
CM_API cm_tensor *cm_argmax(cm_tensor *x, int axis);
CM_API cm_tensor *cm_argmin(cm_tensor *x, int axis);

/* Running totals along an axis. Integers and bools give I64. */
CM_API cm_tensor *cm_cumsum(cm_tensor *x, int axis);

/* ---- Ordering: cm_sort(x, -1, .descending = true), or cm_topk(x, 5, -1) ----
 * Equal elements keep their order, and NaN is larger than any number. */

typedef struct cm_sort_options {
    size_t struct_size;
    bool descending;
    char end_;
} cm_sort_options;

#define cm_sort(...) CM_SORT_(cm_sort_with, __VA_ARGS__, CM_SIZED_(cm_sort_options))
#define cm_argsort(...) CM_SORT_(cm_argsort_with, __VA_ARGS__, CM_SIZED_(cm_sort_options))
#define CM_SORT_(function, x, axis, ...) \
    function(x, axis, CM_OPTIONS_(cm_sort_options, __VA_ARGS__))

/* A tuple of the sorted values and the I64 positions that they came from; and those alone. */
CM_API cm_tensor *cm_sort_with(cm_tensor *x, int axis, const cm_sort_options *options);
CM_API cm_tensor *cm_argsort_with(cm_tensor *x, int axis, const cm_sort_options *options);

typedef struct cm_topk_options {
    size_t struct_size;
    bool smallest;
    char end_;
} cm_topk_options;

/* The same tuple for the `k` largest, the largest first. `k` is an integer or a cm_dim. */
#define cm_topk(...) CM_TOPK_(__VA_ARGS__, CM_SIZED_(cm_topk_options))
#define CM_TOPK_(x, k, axis, ...) \
    cm_topk_with(x, CM_DIM(k), axis, CM_OPTIONS_(cm_topk_options, __VA_ARGS__))
CM_API cm_tensor *cm_topk_with(cm_tensor *x, cm_dim k, int axis, const cm_topk_options *options);

#endif
