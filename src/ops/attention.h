/* The composites that a transformer adds. */
#ifndef CM_OPS_ATTENTION_H
#define CM_OPS_ATTENTION_H

#include "trace/apply.h"

/* attention(query, key, value, optional mask), as cm_attention describes it. A mask is BOOL, or of
 * the others' type. */
typedef struct cm_attention_attributes {
    double scale; /* zero for 1 / sqrt(width) */
    int64_t causal;
    cm_dim past;
    int64_t heads_last; /* only in plans: the result is (batch, length, heads, width) */
} cm_attention_attributes;
extern const cm_op cm_op_attention;

/* Of (y, g, query, key, value, optional mask), where y is the op's result, which a kernel may use.
 * It gives the gradients of the query, key and value, each as (batch, length, heads, width). */
extern const cm_op cm_op_attention_gradient;

/* The request's mask and its causal rule as one tensor to add to the scores, or NULL for neither.
 */
cm_tensor *cm_attention_bias(const cm_request *request);

/* rotary(x (batch, heads, length, width), cosines, sines), both (batch, length, width / 2). */
typedef struct cm_rotary_attributes {
    int64_t interleaved;
} cm_rotary_attributes;
extern const cm_op cm_op_rotary;

#endif
