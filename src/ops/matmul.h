/* Matrix products. An empty inner dimension gives zeros, plus the bias. */
#ifndef CM_OPS_MATMUL_H
#define CM_OPS_MATMUL_H

#include "trace/apply.h"

typedef enum cm_product { CM_PRODUCT_MATMUL, CM_PRODUCT_LINEAR } cm_product;

/* matmul(a (..., M, K), b (..., K, N)), broadcasting the leading axes. */
extern const cm_op cm_op_matmul;

/* linear(x (M, K), weight (N, K), optional bias (N)): a composite. */
extern const cm_op cm_op_linear;

#endif
