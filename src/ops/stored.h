/* Weights in small storage: the op that expands Q8, and the ops that use Q8 or half weights as they
 * are. Traces, tapes and exports hold only `dequantize` or a cast, and then the plain op. Its
 * `fuse` rule finds that pair, eagerly or when a plan is made. */
#ifndef CM_OPS_STORED_H
#define CM_OPS_STORED_H

#include "ops/window.h"

/* A weight is I8 `values` of its own shape and F32 `scales` (rows, blocks in a row); or, where
 * `block` is 0, halves alone. */
typedef struct cm_packing {
    int64_t block;
    int64_t quantizes; /* a kernel may round both factors to 16-bit integers */
} cm_packing;

/* For `quantizes`: not even if a session asks for it. */
enum { CM_NEVER_QUANTIZES = -1 };

static inline int cm_part_count(const cm_packing *packing) {
    return packing->block ? 2 : 1;
}

/* dequantize(values, scales), with a cm_packing: a composite. */
extern const cm_op cm_op_dequantize;

typedef enum cm_stored_variant {
    CM_STORED_EXPAND,
    CM_STORED_PRODUCT,
    CM_STORED_CONV
} cm_stored_variant;

/* stored_product(x (M, K), a weight's parts, optional bias (N)): a composite in F32. */
typedef struct cm_stored_product {
    cm_packing packing;
    int64_t by_rows; /* the weight is (N, K), as in linear, rather than (K, N) */
} cm_stored_product;
extern const cm_op cm_op_stored_product;

/* stored_conv(x, a weight's parts, optional bias): a composite in F32. */
typedef struct cm_stored_conv {
    cm_packing packing;
    cm_window window;
} cm_stored_conv;
extern const cm_op cm_op_stored_conv;

/* The weight in F32, deferred if eager. */
cm_tensor *cm_weight_from(const cm_packing *packing, cm_tensor *const parts[]);

/* Whether it expands a weight of two or more axes, which folding would undo the point of. */
bool cm_is_unpacking(const cm_request *request);

/* For the public products: a half beside an F32 `other` is widened without being expanded. */
cm_tensor *cm_beside(cm_tensor *x, const cm_tensor *other);

/* The `fuse` rules. */
cm_tensor *cm_fuse_linear(const cm_request *request, cm_device *device);
cm_tensor *cm_fuse_matmul(const cm_request *request, cm_device *device);
cm_tensor *cm_fuse_conv(const cm_request *request, cm_device *device);
cm_tensor *cm_fuse_index_select(const cm_request *request, cm_device *device);
cm_tensor *cm_fuse_slice(const cm_request *request, cm_device *device);

#endif
