/* Sharing elements, with no copy, with the rest of a program and with other libraries.
 *
 * Cameo never writes to memory that it is lent: a variable takes a copy. But views, history and
 * compiled functions that captured the tensor go on reading it, so change the elements only when
 * you have done with those. Refilling a buffer between calls that take it as an input is fine. */
#ifndef CAMEO_MEMORY_H
#define CAMEO_MEMORY_H

#include <cameo/tensor.h>

typedef struct cm_borrow_options {
    size_t struct_size;
    /* In elements, one for each axis, and of any sign. Row-major by default. */
    const int64_t *strides;
    /* Runs exactly once, even if the call fails, on the thread that lets go last. Without it, the
     * memory must outlast every use. */
    void (*release)(void *context);
    void *context;
    char end_;
} cm_borrow_options;

/* A host tensor over your memory, which is aligned to the element's size. A BOOL is 0 or 1.
 *
 *     cm_tensor_borrow(CM_F32, CM_SHAPE(rows, 3), points, .release = free, .context = points) */
#define cm_tensor_borrow(...) CM_BORROW_(__VA_ARGS__, CM_SIZED_(cm_borrow_options))
#define CM_BORROW_(dtype, shape, elements, ...) \
    cm_tensor_borrow_with(dtype, shape, elements, CM_OPTIONS_(cm_borrow_options, __VA_ARGS__))
CM_API cm_tensor *cm_tensor_borrow_with(cm_dtype dtype, cm_shape shape, const void *elements,
                                        const cm_borrow_options *options);

/* ---- DLPack 1 ----
 * The struct is the one that dlpack.h defines, and a "dltensor_versioned" capsule holds. */

struct DLManagedTensorVersioned;

/* A tensor over its host memory. This takes ownership, even if it fails: the deleter runs as
 * `release` does above. */
CM_API cm_tensor *cm_from_dlpack(struct DLManagedTensorVersioned *managed);

/* The value that `x` has now, marked read-only, or NULL on failure. It lasts until its deleter is
 * called, from any thread. It is a copy only if `x` is on a device or has a reversed axis. */
CM_API struct DLManagedTensorVersioned *cm_to_dlpack(cm_tensor *x);

#endif
