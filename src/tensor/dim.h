/* Dimension values. Expressions are interned for the life of the process, in a normal form (a sum
 * of products), so that two which are alike are the same pointer. */
#ifndef CM_TENSOR_DIM_H
#define CM_TENSOR_DIM_H

#include "base/text.h"

#include <cameo/error.h>
#include <cameo/shape.h>

typedef enum cm_expression_kind {
    CM_DIM_NAMED,
    CM_DIM_ADD,
    CM_DIM_MUL,
    CM_DIM_DIV, /* rounds down */
    CM_DIM_MIN,
    CM_DIM_MAX,
    CM_DIM_BROADCAST, /* b where a is 1, else a */
    CM_DIM_INVALID,   /* the result of arithmetic that failed */
} cm_expression_kind;

typedef struct cm_expression {
    cm_expression_kind kind;
    cm_dim a, b;
    uint64_t hash; /* of its structure, so the same in every run */
    /* Both are bounded. The algebra writes out sums, products and broadcasts, and takes any other
     * part as one node; `weight` counts the nodes that makes. */
    int weight, depth;
    bool nonnegative;
    const struct cm_expression *next; /* in the intern table */
    char name[];
} cm_expression;

static inline cm_dim cm_fixed(int64_t size) {
    return (cm_dim){size, NULL};
}

static inline bool cm_dim_is(cm_dim dim, int64_t size) {
    return !dim.expression && dim.size == size;
}

/* Known to be equal at every size. */
static inline bool cm_dim_same(cm_dim a, cm_dim b) {
    return a.expression == b.expression && (a.expression || a.size == b.size);
}

/* Known to differ. Shape rules refuse these, and see the rest again when sizes are bound. */
static inline bool cm_dim_differs(cm_dim a, cm_dim b) {
    return !a.expression && !b.expression && a.size != b.size;
}

/* Of two that must be equal, the one that says more. */
static inline cm_dim cm_dim_either(cm_dim a, cm_dim b) {
    return b.expression ? a : b;
}

static inline bool cm_dim_is_nonnegative(cm_dim dim) {
    return dim.expression ? dim.expression->nonnegative : dim.size >= 0;
}

static inline bool cm_dim_is_invalid(cm_dim dim) {
    return dim.expression && dim.expression->kind == CM_DIM_INVALID;
}

cm_dim cm_dim_invalid(void);

/* The expression with these parts, as it stands. Only dim_algebra.c should need it. */
cm_dim cm_dim_intern(cm_expression_kind kind, cm_dim a, cm_dim b);

/* The simplified result of any of the two-sided kinds. */
cm_dim cm_dim_combine(cm_expression_kind kind, cm_dim a, cm_dim b);

typedef struct cm_binding {
    const cm_expression *axis;
    int64_t size;
} cm_binding;

/* The fixed value of `dim`. It is invalid, with the error raised, if an axis is not bound. */
cm_dim cm_dim_evaluate(cm_dim dim, const cm_binding bindings[], size_t count);

uint64_t cm_dim_hash(uint64_t hash, cm_dim dim);
cm_text cm_dim_text(cm_dim dim);

#endif
