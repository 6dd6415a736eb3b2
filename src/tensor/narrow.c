#include "tensor/narrow.h"

#include <math.h>

/* A float is a sign bit and a size, which is a biased exponent and then a mantissa. The sizes are
 * in the order of their values. shaders/narrow.glsl has the same table. */
static const struct format {
    int mantissa_bits, bias;
    unsigned sign;     /* its bit */
    unsigned largest;  /* the last finite size */
    unsigned overflow; /* what a larger number becomes: infinity, NaN or the largest */
    unsigned nan;      /* where this is the sign bit, there is no negative zero */
} formats[CM_DTYPE_LIMIT] = {
    [CM_F8_E4M3] = {3, 7, 0x80, 0x7e, 0x7f, 0x7f},
    [CM_F8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, 0x80},
    [CM_F8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [CM_F8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, 0x80},
    [CM_F8_E8M0] = {0, 127, 0, 0xfe, 0xff, 0xff},
    [CM_F4_E2M1] = {1, 1, 0x8, 0x7, 0x7, 0x8}, /* it has no NaN, and makes -0 of one */
};

static double decode(const struct format *format, unsigned bits) {
    unsigned size = bits & ~format->sign, unit = 1u << format->mantissa_bits;
    int exponent = (int)(size / unit);
    double value;
    if (size > format->largest || (bits == format->nan && format->overflow == format->nan))
        value = size == format->overflow && size != format->nan ? INFINITY : NAN;
    else if (exponent || !format->mantissa_bits)
        value = ldexp(unit + size % unit, exponent - format->bias - format->mantissa_bits);
    else
        value = ldexp(size, 1 - format->bias - format->mantissa_bits);
    return bits & format->sign ? -value : value;
}

/* To the nearest. A tie goes to an even mantissa, or up where there is none. */
static unsigned encode(const struct format *format, double value) {
    unsigned sign = signbit(value) ? format->sign : 0;
    if (isnan(value)) return format->nan | sign;
    double size = fmin(fabs(value), 0x1p200);
    int lowest = (format->mantissa_bits ? 1 : 0) - format->bias;
    int exponent = ilogb(fmax(size, ldexp(1, lowest)));
    /* The leading one adds the last unit to the exponent. */
    double bits = ldexp(exponent + format->bias - 1, format->mantissa_bits) +
                  rint(ldexp(size, format->mantissa_bits - exponent));
    if (bits > format->largest) return format->overflow | sign;
    if (bits < 1) return format->overflow == format->sign ? 0 : sign;
    return (unsigned)bits | sign;
}

static bool is_signed(cm_dtype dtype) {
    return cm_dtype_kind(dtype) == CM_KIND_SIGNED;
}

double cm_narrow_load(cm_dtype dtype, uint8_t element) {
    if (cm_dtype_is_float(dtype)) return decode(&formats[dtype], element);
    return is_signed(dtype) ? (int8_t)element : element;
}

uint8_t cm_narrow_store(cm_dtype dtype, double value) {
    if (cm_dtype_is_float(dtype)) return (uint8_t)encode(&formats[dtype], value);
    int values = 1 << cm_dtype_bits(dtype), lowest = is_signed(dtype) ? -values / 2 : 0;
    return (uint8_t)CM_SATURATE(int, lowest, lowest + values - 1, value);
}

uint8_t cm_narrow_wrap(cm_dtype dtype, uint64_t bits) {
    unsigned values = 1u << cm_dtype_bits(dtype), low = (unsigned)bits & (values - 1);
    return (uint8_t)(is_signed(dtype) && low >= values / 2 ? low - values : low);
}

double cm_narrow_largest(cm_dtype dtype) {
    return decode(&formats[dtype], formats[dtype].largest);
}

void cm_narrow_pack(cm_dtype dtype, uint8_t *packed, const uint8_t *elements, size_t count) {
    size_t bits = (size_t)cm_dtype_bits(dtype);
    for (size_t i = 0; i < count; i++)
        packed[i * bits / 8] |= (uint8_t)((elements[i] & ((1u << bits) - 1)) << i * bits % 8);
}

void cm_narrow_unpack(cm_dtype dtype, uint8_t *elements, const uint8_t *packed, size_t stride,
                      size_t count) {
    size_t bits = (size_t)cm_dtype_bits(dtype);
    uint8_t wrapped[256];
    for (unsigned byte = 0; byte < sizeof wrapped; byte++)
        wrapped[byte] = cm_narrow_wrap(dtype, byte);
    for (size_t i = 0; i < count; i++)
        elements[i] = wrapped[packed[i * bits / 8 * stride] >> i * bits % 8];
}
