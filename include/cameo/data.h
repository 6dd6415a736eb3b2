/* Tensors in files, and batches of them. */
#ifndef CAMEO_DATA_H
#define CAMEO_DATA_H

#include <cameo/device.h>

/* The format of MNIST and its relatives, gzipped or not. */
CM_API cm_tensor *cm_read_idx(const char *path);

/* NumPy's format, in either byte order and either axis order. Writing replaces the file
 * atomically. It has no BF16. */
CM_API cm_tensor *cm_read_npy(const char *path);
CM_API cm_status cm_write_npy(const char *path, cm_tensor *x);

typedef struct cm_loader cm_loader;

typedef struct cm_loader_options {
    size_t size;
    cm_device *device; /* where batches go: the host by default */
    bool shuffle;      /* in a new order each epoch, which cm_seed fixes when the loader is made */
    bool drop_last;    /* leave out a last, smaller batch */
    char end_;
} cm_loader_options;

/* Batches along the first axis, which all of `tensors` share. */
#define cm_loader_new(...) CM_LOADER_NEW_(__VA_ARGS__, CM_SIZED_(cm_loader_options))
#define CM_LOADER_NEW_(tensors, batch_size, ...) \
    cm_loader_new_with(tensors, batch_size, &(cm_loader_options){__VA_ARGS__})
CM_API cm_loader *cm_loader_new_with(cm_tensor *const tensors[], int64_t batch_size,
                                     const cm_loader_options *options);

/* The next batch, a list with a tensor for each of the loader's. The loader owns it until the next
 * call. NULL ends an epoch, and the call after that starts another. A failure also gives NULL, and
 * fails the scope. */
CM_API cm_tensor *const *cm_loader_next(cm_loader *loader);

/* How many batches make an epoch. */
CM_API int64_t cm_loader_batches(const cm_loader *loader);

#endif
