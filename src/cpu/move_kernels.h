/* The loops that move elements without computing. */
#ifndef CM_CPU_MOVE_KERNELS_H
#define CM_CPU_MOVE_KERNELS_H

#include "tensor/dtype.h"

typedef struct cm_move_kernels {
    /* to[i * to_stride + j] = from[i * row_stride + j * column_stride], for elements of 4 bytes */
    void (*matrix)(void *to, int64_t to_stride, const void *from, int64_t row_stride,
                   int64_t column_stride, int64_t rows, int64_t columns);
    /* To and from F32, as cm_cast does. For a type that they lack, they return false. */
    bool (*widen)(float *to, cm_dtype dtype, const void *from, int64_t count);
    bool (*narrow)(cm_dtype dtype, void *to, const float *from, int64_t count);
} cm_move_kernels;

#endif
