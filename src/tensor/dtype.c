#include "tensor/dtype.h"

#include "tensor/narrow.h"

#include <math.h>

static const struct facts {
    const char *name;
    size_t size;
    cm_kind kind;
    int bits; /* if under 8 */
} table[CM_DTYPE_LIMIT] = {
    [CM_F32] = {"F32", 4, CM_KIND_FLOAT},
    [CM_F64] = {"F64", 8, CM_KIND_FLOAT},
    [CM_F16] = {"F16", 2, CM_KIND_FLOAT},
    [CM_BF16] = {"BF16", 2, CM_KIND_FLOAT},
    [CM_I8] = {"I8", 1, CM_KIND_SIGNED},
    [CM_I16] = {"I16", 2, CM_KIND_SIGNED},
    [CM_I32] = {"I32", 4, CM_KIND_SIGNED},
    [CM_I64] = {"I64", 8, CM_KIND_SIGNED},
    [CM_U8] = {"U8", 1, CM_KIND_UNSIGNED},
    [CM_U16] = {"U16", 2, CM_KIND_UNSIGNED},
    [CM_U32] = {"U32", 4, CM_KIND_UNSIGNED},
    [CM_U64] = {"U64", 8, CM_KIND_UNSIGNED},
    [CM_BOOL] = {"BOOL", 1, CM_KIND_BOOL},
    [CM_STRING] = {"STRING", sizeof(char *)},
    [CM_F8_E4M3] = {"F8_E4M3", 1, CM_KIND_FLOAT},
    [CM_F8_E4M3FNUZ] = {"F8_E4M3FNUZ", 1, CM_KIND_FLOAT},
    [CM_F8_E5M2] = {"F8_E5M2", 1, CM_KIND_FLOAT},
    [CM_F8_E5M2FNUZ] = {"F8_E5M2FNUZ", 1, CM_KIND_FLOAT},
    [CM_F8_E8M0] = {"F8_E8M0", 1, CM_KIND_FLOAT},
    [CM_F4_E2M1] = {"F4_E2M1", 1, CM_KIND_FLOAT, 4},
    [CM_I4] = {"I4", 1, CM_KIND_SIGNED, 4},
    [CM_U4] = {"U4", 1, CM_KIND_UNSIGNED, 4},
    [CM_I2] = {"I2", 1, CM_KIND_SIGNED, 2},
    [CM_U2] = {"U2", 1, CM_KIND_UNSIGNED, 2},
};

static const struct facts *facts_of(cm_dtype dtype) {
    return &table[(unsigned)dtype < CM_DTYPE_LIMIT ? dtype : CM_NO_DTYPE];
}

const char *cm_dtype_name(cm_dtype dtype) {
    if (dtype == CM_Q8) return "Q8";
    return facts_of(dtype)->name ? facts_of(dtype)->name : "?";
}

size_t cm_dtype_size(cm_dtype dtype) {
    return facts_of(dtype)->size;
}

cm_kind cm_dtype_kind(cm_dtype dtype) {
    return facts_of(dtype)->kind;
}

bool cm_dtype_is_float(cm_dtype dtype) {
    return cm_dtype_kind(dtype) == CM_KIND_FLOAT;
}

int cm_dtype_bits(cm_dtype dtype) {
    return facts_of(dtype)->bits ? facts_of(dtype)->bits : 8 * (int)cm_dtype_size(dtype);
}

cm_dtype cm_dtype_widened(cm_dtype dtype) {
    if (!cm_dtype_is_narrow(dtype)) return dtype;
    if (cm_dtype_is_float(dtype)) return CM_F32;
    return cm_dtype_kind(dtype) == CM_KIND_SIGNED ? CM_I8 : CM_U8;
}

cm_dtype cm_dtype_promote(cm_dtype a, cm_dtype b) {
    if (a == b) return a;
    if (a == CM_STRING || b == CM_STRING) return CM_STRING;
    if ((cm_dtype_is_narrow(a) && b != CM_BOOL) || (cm_dtype_is_narrow(b) && a != CM_BOOL))
        return cm_dtype_promote(cm_dtype_widened(a), cm_dtype_widened(b));
    cm_dtype low = cm_dtype_kind(a) < cm_dtype_kind(b) ? a : b, high = low == a ? b : a;
    size_t low_size = cm_dtype_size(low), high_size = cm_dtype_size(high);
    if (cm_dtype_kind(low) == cm_dtype_kind(high))
        return low_size == high_size  ? CM_F32 /* F16 and BF16 */
               : low_size > high_size ? low
                                      : high;
    if (cm_dtype_kind(low) == CM_KIND_BOOL || cm_dtype_is_float(high) || high_size > low_size)
        return high;
    return low == CM_U8 ? CM_I16 : low == CM_U16 ? CM_I32 : CM_I64;
}

float cm_f16_to_float(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, wide = (uint32_t)(bits & 0x7fff) << 13;
    float value;
    if ((bits & 0x7c00) == 0) { /* subnormal */
        value = (float)(bits & 0x3ff) * 0x1p-24f;
        return sign ? -value : value;
    }
    wide = sign | ((bits & 0x7c00) == 0x7c00 ? wide | 0x7f800000 : wide + ((127 - 15) << 23));
    memcpy(&value, &wide, sizeof value);
    return value;
}

uint16_t cm_float_to_f16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000;
    float size = fabsf(value);
    if (isnan(value)) return (uint16_t)(sign | 0x7e00 | (bits >> 13 & 0x3ff));
    if (size >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    if (size < 0x1p-14f) return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24f));
    bits = (bits & 0x7fffffff) - ((127 - 15) << 23);
    return (uint16_t)(sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

double cm_element_load(cm_dtype dtype, const void *element) {
#define LOAD(name, type, lowest, highest) \
    if (dtype == (name)) return (double)*(const type *)element;
    CM_INTEGER_DTYPES(LOAD)
    LOAD(CM_F32, float, , )
    LOAD(CM_F64, double, , )
    if (dtype == CM_F16) return cm_f16_to_float(*(const uint16_t *)element);
    if (dtype == CM_BF16) return cm_bf16_to_float(*(const uint16_t *)element);
    if (cm_dtype_is_narrow(dtype)) return cm_narrow_load(dtype, *(const uint8_t *)element);
    return *(const uint8_t *)element != 0;
}

void cm_element_store(cm_dtype dtype, void *element, double value) {
#define STORE(name, type, lowest, highest) \
    if (dtype == (name)) *(type *)element = CM_SATURATE(type, lowest, highest, value);
    CM_INTEGER_DTYPES(STORE)
    if (dtype == CM_F32) *(float *)element = (float)value;
    if (dtype == CM_F64) *(double *)element = value;
    if (dtype == CM_F16) *(uint16_t *)element = cm_float_to_f16((float)value);
    if (dtype == CM_BF16) *(uint16_t *)element = cm_float_to_bf16((float)value);
    if (cm_dtype_is_narrow(dtype)) *(uint8_t *)element = cm_narrow_store(dtype, value);
    if (dtype == CM_BOOL) *(uint8_t *)element = value != 0;
}
