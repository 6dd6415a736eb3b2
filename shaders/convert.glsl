/* Conversions as cm_cast defines them, among all types. Rounding is done on the bits, since
 * Vulkan leaves that of its own conversions to the device. */
#ifndef CONVERT_GLSL
#define CONVERT_GLSL

/* bits / 2^places, to the nearest, ties to even; for 1 to 31 places. */
uint round_off(uint bits, int places) {
    uint kept = bits >> places, dropped = bits << (32 - places);
    return kept + uint(dropped > 0x80000000u || (dropped == 0x80000000u && (kept & 1) != 0));
}

const uint F16_REBIAS = (127 - 15) << 23;

float f16_to_float(uint bits) {
    uint size = bits & 0x7fff;
    float magnitude = size < 0x400    ? float(size) * (1.0 / 16777216)
                      : size < 0x7c00 ? uintBitsToFloat((size << 13) + F16_REBIAS)
                                      : uintBitsToFloat(size << 13 | 0x7f800000u);
    return with_sign(magnitude, bits != size);
}

uint float_to_f16(float value) {
    uint bits = floatBitsToUint(value), sign = bits >> 16 & 0x8000, size = bits & 0x7fffffffu;
    int exponent = int(size >> 23) - 127;
    if (is_nan(value)) return sign | 0x7e00 | (size >> 13 & 0x3ff);
    if (exponent >= -14) return sign | min(round_off(size - F16_REBIAS, 13), 0x7c00);
    return sign | round_off((size & 0x7fffff) | 0x800000, min(-1 - exponent, 31));
}

uint float_to_bf16(float value) {
    uint bits = floatBitsToUint(value);
    return is_nan(value) ? bits >> 16 | 0x40 : round_off(bits, 16);
}

/* A half as F32, and back. Other types stay as they are. These compile faster than `convert`. */
uvec2 from_half(uint type, uvec2 value) {
    if (type == F16) return from_float(f16_to_float(value.x));
    return type == BF16 ? value << 16 : value;
}

uvec2 to_half(uint type, uvec2 value) {
    if (type == F16) return uvec2(float_to_f16(as_float(value)), 0);
    return type == BF16 ? uvec2(float_to_bf16(as_float(value)), 0) : value;
}

float integer_to_float(uint type, uvec2 value) {
    if (bits_of(type) <= 16) return float(int(value.x));
    if (value == ZERO) return 0;
    bool negative = is_signed(type) && is_negative(value);
    value = negate64_if(negative, value);
    int exponent = value.y != 0 ? 32 + findMSB(value.y) : findMSB(value.x);
    value = shift_left64(value, 63 - exponent);
    /* The leading one adds the last unit to the exponent. */
    uint bits = (uint(126 + exponent) << 23) + round_off(value.y | uint(value.x != 0), 8);
    return with_sign(uintBitsToFloat(bits), negative);
}

uvec2 float_to_integer(uint type, float value) {
    uint bits = floatBitsToUint(value), mantissa = (bits & 0x7fffff) | 0x800000;
    int exponent = int(bits >> 23 & 0xff) - 127;
    if (is_nan(value) || exponent < 0 || (has_sign(value) && !is_signed(type))) return ZERO;
    if (exponent >= bits_of(type) - int(is_signed(type)))
        return has_sign(value) ? lowest(type) : highest(type);
    uvec2 size = exponent < 23 ? uvec2(mantissa >> (23 - exponent), 0)
                               : shift_left64(uvec2(mantissa, 0), exponent - 23);
    return negate64_if(has_sign(value), size);
}

#include "narrow.glsl"

/* ---- F64, as bits ---- */

/* size * 2^scale, which must be in the normal range. */
uvec2 scaled_to_f64(uvec2 size, int scale, bool negative) {
    uvec2 sign = uvec2(0, uint(negative) << 31);
    if (size == ZERO) return sign;
    int exponent = size.y != 0 ? 32 + findMSB(size.y) : findMSB(size.x);
    size = shift_left64(size, 63 - exponent);
    uint rounds_up = round_off(size.x & 0xfff, 11) - (size.x >> 11 & 1);
    uvec2 mantissa = add64(shift_right64(size, 11), uvec2(rounds_up, 0));
    return mantissa + uvec2(0, uint(1022 + exponent + scale) << 20) | sign;
}

uvec2 float_to_f64(float value) {
    uint bits = floatBitsToUint(value), fraction = bits & 0x7fffff;
    int exponent = int(bits >> 23 & 0xff);
    if (exponent == 0xff) return uvec2(bits << 29, bits & 0x80000000u | 0x7ff00000u | fraction >> 3);
    return scaled_to_f64(uvec2(fraction | uint(exponent != 0) << 23, 0), max(exponent, 1) - 150,
                         has_sign(value));
}

bool f64_is_nan(uvec2 value) {
    return (value.y & 0x7fffffffu | uint(value.x != 0)) > 0x7ff00000u;
}

float f64_to_float(uvec2 value) {
    if (f64_is_nan(value)) return NAN;
    int exponent = int(value.y >> 20 & 0x7ff) - 1023, places = 6 + max(-126 - exponent, 0);
    /* The first 30 bits, the last of which also stands for the rest. */
    uint top = 1u << 29 | (value.y & 0xfffff) << 9 | value.x >> 23 | uint(value.x << 9 != 0);
    uint bits = (uint(clamp(exponent, -126, 128) + 126) << 23) + round_off(top, min(places, 31));
    return with_sign(uintBitsToFloat(min(bits, 0x7f800000u)), is_negative(value));
}

uvec2 f64_to_integer(uint type, uvec2 value) {
    int exponent = int(value.y >> 20 & 0x7ff) - 1023;
    bool negative = is_negative(value);
    if (f64_is_nan(value) || exponent < 0 || (negative && !is_signed(type))) return ZERO;
    if (exponent >= bits_of(type) - int(is_signed(type)))
        return negative ? lowest(type) : highest(type);
    uvec2 top = shift_left64(value, 11) | uvec2(0, 0x80000000u);
    return negate64_if(negative, shift_right64(top, 63 - exponent));
}

/* ---- Any two types ---- */

/* Of those that compute as F32. */
bool is_float(uint type) {
    return is_among(type, 1u << F32 | 1u << F16 | 1u << BF16);
}

/* Where one is F64, and the other is no half. */
uvec2 convert_f64(uint from, uint to, uvec2 value) {
    if (to == F32) return from_float(f64_to_float(value));
    if (to == BOOL) return from_bool((value.x | value.y << 1) != 0);
    if (to != F64) return f64_to_integer(to, value);
    if (from == F32) return float_to_f64(as_float(value));
    bool negative = is_signed(from) && is_negative(value);
    return scaled_to_f64(negate64_if(negative, value), 0, negative);
}

/* Where neither is F64. */
uvec2 convert(uint from, uint to, uvec2 value) {
    if (from == to) return value;
    if (is_narrow_float(from)) {
        value = from_float(narrow_to_float(from, value.x));
        from = F32;
    }
    if (is_narrow_integer(to) && !is_float(from)) return integer_to_narrow(to, int(value.x), false);
    if (!is_float(from) && !is_float(to) && !is_narrow_float(to))
        return to == BOOL ? from_bool(value != ZERO) : value;
    float wide = from == F32    ? as_float(value)
                 : from == F16  ? f16_to_float(value.x)
                 : from == BF16 ? uintBitsToFloat(value.x << 16)
                                : integer_to_float(from, value);
    if (to == F32) return from_float(wide);
    if (to == F16) return uvec2(float_to_f16(wide), 0);
    if (to == BF16) return uvec2(float_to_bf16(wide), 0);
    if (to == BOOL) return from_bool(floatBitsToUint(wide) << 1 != 0);
    if (is_narrow_float(to)) return uvec2(float_to_narrow(to, wide), 0);
    if (is_narrow(to)) return integer_to_narrow(to, int(float_to_integer(I32, wide).x), true);
    return float_to_integer(to, wide);
}

#endif
