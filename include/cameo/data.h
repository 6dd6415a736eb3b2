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

/* ---- Loaders ----
 * One thread at a time may use a loader. */

typedef struct cm_loader cm_loader;

/* Gives the batch to use in place of `batch`, a list, as a tensor or a tuple with as many rows. It
 * runs as a cm_rows_callback does. `is_held_out` is for the part that cm_loader_split returns,
 * which should not be augmented. */
typedef cm_tensor *cm_batch_transform(void *context, cm_tensor *const batch[], bool is_held_out);

typedef struct cm_loader_options {
    size_t struct_size;
    cm_device *device; /* where batches go: the host by default */
    bool shuffle;      /* in a new order each epoch, which cm_seed fixes when the loader is made */
    bool drop_last;    /* leave out a last, smaller batch */
    /* How many batches a thread of the loader's prepares ahead, within the epoch. By default two
     * of images and none of anything else; -1 is none. The batches are the same either way. */
    int prefetch;
    cm_batch_transform *transform;
    void *transform_context; /* it must outlive the loader */
    char end_;
} cm_loader_options;

/* Batches along the first axis, which all of `tensors` share. */
#define cm_loader_new(...) CM_LOADER_NEW_(__VA_ARGS__, CM_SIZED_(cm_loader_options))
#define CM_LOADER_NEW_(tensors, batch_size, ...) \
    cm_loader_new_with(tensors, batch_size, CM_OPTIONS_(cm_loader_options, __VA_ARGS__))
CM_API cm_loader *cm_loader_new_with(cm_tensor *const tensors[], int64_t batch_size,
                                     const cm_loader_options *options);

/* Returns these rows as a tensor or a tuple, whose first axes are `count` long. Other axes may
 * change from batch to batch. It runs in a scope of its own without history, one call at a time,
 * and with `prefetch` on another thread. The random numbers that it draws follow from the loader's
 * state, so augmented batches too are repeatable. */
typedef cm_tensor *cm_rows_callback(void *context, const int64_t rows[], int64_t count);

/* Batches of rows 0 to `rows` - 1 from a callback. `context` must outlive the loader. */
#define cm_callback_loader(...) CM_CALLBACK_LOADER_(__VA_ARGS__, CM_SIZED_(cm_loader_options))
#define CM_CALLBACK_LOADER_(callback, context, rows, batch_size, ...) \
    cm_callback_loader_with(callback, context, rows, batch_size,      \
                            CM_OPTIONS_(cm_loader_options, __VA_ARGS__))
CM_API cm_loader *cm_callback_loader_with(cm_rows_callback *callback, void *context, int64_t rows,
                                          int64_t batch_size, const cm_loader_options *options);

/* The next batch, a list with a tensor for each of the loader's. The loader owns it until the next
 * call. NULL ends an epoch, and the call after that starts another. A failure also gives NULL,
 * fails the scope, and leaves the loader where it was. */
CM_API cm_tensor *const *cm_loader_next(cm_loader *loader);

/* Goes back to the start of this epoch. */
CM_API cm_status cm_loader_rewind(cm_loader *loader);

/* The rows of an epoch, over all ranks; its batches; and how many of those have been taken. */
CM_API int64_t cm_loader_rows(const cm_loader *loader);
CM_API int64_t cm_loader_batches(const cm_loader *loader);
CM_API int64_t cm_loader_position(const cm_loader *loader);

/* Takes that fraction of the rows out of a loader, between epochs, and returns a loader that gives
 * all of them in order: a validation set. They are scattered, and depend on no seed, so every run
 * and every rank holds out the same. */
CM_API cm_loader *cm_loader_split(cm_loader *loader, double fraction);

/* From now on, gives one rank's part of each batch of `ranks` times the batch size. A last batch is
 * shared out evenly, with rows from the epoch's start to fill it up, so all ranks take the same
 * number of steps. They must have the same state. */
CM_API cm_status cm_loader_shard(cm_loader *loader, int rank, int ranks);

/* Where the loader is, as a short I64 vector. Another over the same rows goes on exactly from
 * there, whatever its seed, batch size and number of ranks. A failure to restore changes nothing.
 */
CM_API cm_tensor *cm_loader_state(const cm_loader *loader);
CM_API cm_status cm_loader_restore(cm_loader *loader, cm_tensor *state);

#endif
