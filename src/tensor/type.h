/* A value's type: its element type and its shape, which may be dynamic. */
#ifndef CM_TENSOR_TYPE_H
#define CM_TENSOR_TYPE_H

#include "tensor/dim.h"
#include "tensor/dtype.h"

typedef struct cm_type {
    cm_dtype dtype;
    cm_shape shape;
} cm_type;

/* Checks a rank, and a type whose bytes must fit an int64_t. Errors start with `function`. */
cm_status cm_check_rank(int rank, const char *function);
cm_status cm_check_type(const cm_type *type, const char *function);

bool cm_shape_is_fixed(const cm_shape *shape);
/* As cm_dim_same and cm_dim_differs. */
bool cm_shape_same(const cm_shape *a, const cm_shape *b);
bool cm_shape_differs(const cm_shape *a, const cm_shape *b);

/* The product of the sizes of axes `first` to `end` - 1, and of all. */
cm_dim cm_shape_product(const cm_shape *shape, int first, int end);
cm_dim cm_shape_count(const cm_shape *shape);

/* Widens `shape` to its broadcast with `other`, or returns false if that cannot be. */
bool cm_shape_broadcast(cm_shape *shape, const cm_shape *other);

/* `shape` with `removed` axes at `axis` replaced by those of `inserted`. When that is too many,
 * the rank is one past the limit, and whatever receives the shape refuses it. */
cm_shape cm_shape_splice(cm_shape shape, int axis, int removed, cm_shape inserted);

/* Turns a negative axis around, or raises an error if it is out of range. */
cm_status cm_resolve_axis(int *axis, int rank, const char *function);

/* "[batch, 10]" and "F32 [batch, 10]". */
cm_text cm_shape_text(const cm_shape *shape);
cm_text cm_type_text(const cm_type *type);

#endif
