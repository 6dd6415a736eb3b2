/* Sizes and shapes. A size read into a C integer forgets where it came from, and would be frozen
 * into a trace. So a shape holds dimension values: a plain size or, under a trace, an expression
 * over named axes, such as `batch` or `(height - 1) / 2 + 1`. They are plain values with no owner.
 */
#ifndef CAMEO_SHAPE_H
#define CAMEO_SHAPE_H

#include <cameo/base.h>

#define CM_MAX_RANK 8

typedef struct cm_dim {
    int64_t size;                           /* meaningful when `expression` is NULL */
    const struct cm_expression *expression; /* set for a dynamic size */
} cm_dim;

typedef struct cm_shape {
    int rank;
    cm_dim dims[CM_MAX_RANK];
} cm_shape;

/* A list of axes. Everywhere, a negative axis counts from the last. */
typedef struct cm_axes {
    int count;
    int items[CM_MAX_RANK];
} cm_axes;

/* CM_DIM makes a dimension value of an integer, an axis name or a cm_dim. CM_SHAPE takes any
 * mixture of them: CM_SHAPE("batch", cm_dim_of(x, 1), 64). */
#define CM_SHAPE(...) CM_VALUE_(cm_shape, CM_COUNT_(__VA_ARGS__), {CM_EACH_DIM_(__VA_ARGS__)})
#define CM_SCALAR_SHAPE CM_VALUE_(cm_shape, 0, {{0, NULL}})
#define CM_AXES(...) CM_VALUE_(cm_axes, CM_COUNT_(__VA_ARGS__), {__VA_ARGS__})

CM_API cm_dim cm_dim_fixed(int64_t size);
CM_API cm_dim cm_dim_named(const char *axis);

/* Arithmetic. Division rounds down. Overflow and division by zero are errors, and give a value
 * that fails the call that receives it. */
CM_API cm_dim cm_dim_add(cm_dim a, cm_dim b);
CM_API cm_dim cm_dim_sub(cm_dim a, cm_dim b);
CM_API cm_dim cm_dim_mul(cm_dim a, cm_dim b);
CM_API cm_dim cm_dim_div(cm_dim a, cm_dim b);
CM_API cm_dim cm_dim_min(cm_dim a, cm_dim b);
CM_API cm_dim cm_dim_max(cm_dim a, cm_dim b);

/* Write text such as "batch" or "[batch, 10]", cut to fit `capacity`, and return `buffer`. */
CM_API char *cm_dim_format(cm_dim dim, char *buffer, size_t capacity);
CM_API char *cm_shape_format(cm_shape shape, char *buffer, size_t capacity);

/* What follows makes the macros above work. */

static inline cm_dim cm_dim_itself_(cm_dim dim) {
    return dim;
}

static inline cm_dim cm_dim_unsigned_(uint64_t size) {
    return cm_dim_fixed(size > INT64_MAX ? INT64_MAX : (int64_t)size);
}

#ifdef __cplusplus
static inline cm_dim cm_dim_from_(cm_dim dim) {
    return dim;
}
static inline cm_dim cm_dim_from_(const char *axis) {
    return cm_dim_named(axis);
}
template <typename Integer, int = sizeof(Integer() % 2)> cm_dim cm_dim_from_(Integer size) {
    return cm_dim_fixed(static_cast<int64_t>(size));
}
#define CM_DIM(x) cm_dim_from_(x)
#define CM_VALUE_(type, ...) (type{__VA_ARGS__})
#else
/* clang-format off */
#define CM_DIM(x) \
    _Generic((x), cm_dim: cm_dim_itself_, char *: cm_dim_named, const char *: cm_dim_named, \
             unsigned long: cm_dim_unsigned_, unsigned long long: cm_dim_unsigned_, \
             default: cm_dim_fixed)(x)
/* clang-format on */
#define CM_VALUE_(type, ...) ((type){__VA_ARGS__})
#endif

#define CM_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define CM_COUNT_(...) CM_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define CM_EACH_DIM_(...)                                                                     \
    CM_NINTH_(__VA_ARGS__, CM_D8_, CM_D7_, CM_D6_, CM_D5_, CM_D4_, CM_D3_, CM_D2_, CM_DIM, 0) \
    (__VA_ARGS__)
#define CM_D2_(a, b) CM_DIM(a), CM_DIM(b)
#define CM_D3_(a, ...) CM_DIM(a), CM_D2_(__VA_ARGS__)
#define CM_D4_(a, ...) CM_DIM(a), CM_D3_(__VA_ARGS__)
#define CM_D5_(a, ...) CM_DIM(a), CM_D4_(__VA_ARGS__)
#define CM_D6_(a, ...) CM_DIM(a), CM_D5_(__VA_ARGS__)
#define CM_D7_(a, ...) CM_DIM(a), CM_D6_(__VA_ARGS__)
#define CM_D8_(a, ...) CM_DIM(a), CM_D7_(__VA_ARGS__)

#endif
