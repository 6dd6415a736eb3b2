/* Storing weights in less memory: as F16, BF16 or Q8.
 *
 * A variable's storage is apart from its type. An F32 weight that is stored as F16 or Q8 still
 * reads as F32, so every op takes it, and the model's inputs, activations and outputs stay as they
 * were. On the CPU, products, convolutions and row look-ups read the small form directly.
 *
 * Q8 is symmetric int8. Each row (everything after the first axis) is cut into blocks, of which the
 * last may be short, and each block has an F32 scale: its largest magnitude over 127. A variable is
 * frozen while it is Q8, and gradients pass through it to the activations.
 *
 * cm_assign rounds a value to the variable's storage. See docs/storage.md. */
#ifndef CAMEO_STORAGE_H
#define CAMEO_STORAGE_H

#include <cameo/module.h>

typedef struct cm_store_options {
    size_t struct_size;
    int block; /* Q8: elements that share a scale; 32 */
    /* Q8: lets the CPU round both factors of a product to 16-bit integers, where that is faster. It
     * adds far less error than the weights have. */
    bool quantize_activations;
    char end_;
} cm_store_options;

/* Stores a module's float parameters as CM_F32, CM_F16, CM_BF16 or CM_Q8: all of them or, on
 * failure, none. They stay the same variables, so tied weights stay tied. Compiled functions that
 * use them are traced again; a session keeps its snapshot.
 *
 * It leaves alone a parameter whose values the storage cannot hold, such as a mask of -1e9 as F16.
 * Q8 is for parameters with two axes longer than 1 and rows of 4 or more: not biases and norms. */
#define cm_convert_weights(...) \
    CM_STORE_(cm_convert_weights_with, __VA_ARGS__, CM_SIZED_(cm_store_options))
#define CM_STORE_(function, what, storage, ...) \
    function(what, storage, CM_OPTIONS_(cm_store_options, __VA_ARGS__))
CM_API cm_status cm_convert_weights_with(cm_module *module, cm_dtype storage,
                                         const cm_store_options *options);

/* The same for one variable, which it returns. Values that do not fit are an error. */
#define cm_store_as(...) CM_STORE_(cm_store_as_with, __VA_ARGS__, CM_SIZED_(cm_store_options))
CM_API cm_tensor *cm_store_as_with(cm_tensor *variable, cm_dtype storage,
                                   const cm_store_options *options);

/* How a variable is stored, and in how many bytes. Of another tensor, its type and its size. */
CM_API cm_dtype cm_stored_as(const cm_tensor *x);
CM_API int64_t cm_stored_bytes(const cm_tensor *x);

#endif
