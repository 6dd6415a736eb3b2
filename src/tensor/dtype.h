/* Element types, and single elements of them. */
#ifndef CM_TENSOR_DTYPE_H
#define CM_TENSOR_DTYPE_H

#include <cameo/tensor.h>

#include <string.h>

/* As bits, so that a rule can name the kinds that it takes. */
typedef enum cm_kind {
    CM_KIND_BOOL = 1,
    CM_KIND_UNSIGNED = 2,
    CM_KIND_SIGNED = 4,
    CM_KIND_FLOAT = 8,
    CM_KIND_INTEGER = CM_KIND_UNSIGNED | CM_KIND_SIGNED,
    CM_KIND_NUMBER = CM_KIND_INTEGER | CM_KIND_FLOAT,
    CM_KIND_ANY = CM_KIND_NUMBER | CM_KIND_BOOL,
} cm_kind;

enum { CM_DTYPE_LIMIT = CM_I2 + 1 };

/* Zero for a number that is no type. */
cm_kind cm_dtype_kind(cm_dtype dtype);

/* These compute as F32. */
static inline bool cm_dtype_is_half(cm_dtype dtype) {
    return dtype == CM_F16 || dtype == CM_BF16;
}

/* See tensor/narrow.h. */
static inline bool cm_dtype_is_narrow(cm_dtype dtype) {
    return dtype >= CM_F8_E4M3 && dtype <= CM_I2;
}

/* What a narrow type computes as: F32, I8 or U8. Any other type is its own. */
cm_dtype cm_dtype_widened(cm_dtype dtype);

/* Of an element in a file. */
int cm_dtype_bits(cm_dtype dtype);

/* The type of an op between two types, by PyTorch's rule. */
cm_dtype cm_dtype_promote(cm_dtype a, cm_dtype b);

/* Room for one element of any type. */
typedef union cm_element {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} cm_element;

/* Storing converts as cm_cast does. */
double cm_element_load(cm_dtype dtype, const void *element);
void cm_element_store(cm_dtype dtype, void *element, double value);

/* Narrowing rounds to the nearest, ties to even. */
float cm_f16_to_float(uint16_t bits);
uint16_t cm_float_to_f16(float value);

static inline float cm_bf16_to_float(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline uint16_t cm_float_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (value != value) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* X(type, its C type, lowest, highest) */
#define CM_INTEGER_DTYPES(X)                 \
    X(CM_U8, uint8_t, 0, UINT8_MAX)          \
    X(CM_I8, int8_t, INT8_MIN, INT8_MAX)     \
    X(CM_U16, uint16_t, 0, UINT16_MAX)       \
    X(CM_I16, int16_t, INT16_MIN, INT16_MAX) \
    X(CM_U32, uint32_t, 0, UINT32_MAX)       \
    X(CM_I32, int32_t, INT32_MIN, INT32_MAX) \
    X(CM_U64, uint64_t, 0, UINT64_MAX)       \
    X(CM_I64, int64_t, INT64_MIN, INT64_MAX)

#define CM_SATURATE(type, lowest, highest, value)     \
    ((value) != (value)             ? (type)0         \
     : (value) <= (double)(lowest)  ? (type)(lowest)  \
     : (value) >= (double)(highest) ? (type)(highest) \
                                    : (type)(value))

#endif
