/* Tensors of strings. The elements point into the same storage, past its `bytes`, so they must
 * never be copied as numbers are. Such a tensor is therefore always dense and on the host, and
 * cm_check_type refuses the type: this is the only place that makes one. */
#ifndef CM_TENSOR_STRINGS_H
#define CM_TENSOR_STRINGS_H

#include "tensor/tensor.h"

/* Text that need not end in NUL. */
typedef struct cm_string {
    const char *chars;
    size_t length;
} cm_string;

/* Copies one for each element. A NUL among the characters is an error. */
cm_tensor *cm_strings_new(cm_shape shape, const cm_string strings[]);
/* The same from C strings. */
cm_tensor *cm_strings_copy(cm_shape shape, const char *const strings[]);

static inline const char *const *cm_strings_of(const cm_tensor *x) {
    return cm_elements(x);
}

#endif
