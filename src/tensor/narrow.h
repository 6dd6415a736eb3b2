/* The narrow types: floats of 8 and 4 bits, and integers of 4 and 2. In memory each element takes a
 * byte, which holds a float's bits or an integer's value. Kernels only move and convert them. */
#ifndef CM_TENSOR_NARROW_H
#define CM_TENSOR_NARROW_H

#include "tensor/dtype.h"

/* As cm_element_load and cm_element_store. */
double cm_narrow_load(cm_dtype dtype, uint8_t element);
uint8_t cm_narrow_store(cm_dtype dtype, double value);

/* The element that the low bits of `bits` are. */
uint8_t cm_narrow_wrap(cm_dtype dtype, uint64_t bits);

/* Whether some bytes are no element of the type, and whether this one is an element. Kernels count
 * on that, and on a BOOL being 0 or 1. */
static inline bool cm_has_spare_bits(cm_dtype dtype) {
    return dtype == CM_BOOL || cm_dtype_bits(dtype) < 8;
}

static inline bool cm_is_element(cm_dtype dtype, uint8_t byte) {
    return dtype == CM_BOOL ? byte <= 1 : byte == cm_narrow_wrap(dtype, byte);
}

/* The largest finite value of a narrow float. */
double cm_narrow_largest(cm_dtype dtype);

/* Files pack elements of under 8 bits, the first into the lowest bits of a byte. */
static inline uint64_t cm_packed_size(cm_dtype dtype, uint64_t count) {
    uint64_t bits = (uint64_t)cm_dtype_bits(dtype);
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

/* `packed` starts as zeros. */
void cm_narrow_pack(cm_dtype dtype, uint8_t *packed, const uint8_t *elements, size_t count);
/* The packed bytes are `stride` apart. */
void cm_narrow_unpack(cm_dtype dtype, uint8_t *elements, const uint8_t *packed, size_t stride,
                      size_t count);

#endif
