/* Conversions as cm_cast defines them, among all types but F64. Rounding is done on the bits, since
 * Vulkan leaves that of its own conversions to the device. */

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

bool is_float(uint type) {
    return type == F32 || type == F16 || type == BF16;
}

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
