/* The narrow types, as src/tensor/narrow.c defines them. */

struct narrow_format {
    int mantissa_bits, bias;
    uint sign, largest, overflow, nan;
};

narrow_format format_of(uint type) {
    if (type == F8_E4M3) return narrow_format(3, 7, 0x80, 0x7e, 0x7f, 0x7f);
    if (type == F8_E4M3FNUZ) return narrow_format(3, 8, 0x80, 0x7f, 0x80, 0x80);
    if (type == F8_E5M2) return narrow_format(2, 15, 0x80, 0x7b, 0x7c, 0x7e);
    if (type == F8_E5M2FNUZ) return narrow_format(2, 16, 0x80, 0x7f, 0x80, 0x80);
    if (type == F8_E8M0) return narrow_format(0, 127, 0, 0xfe, 0xff, 0xff);
    return narrow_format(1, 1, 0x8, 0x7, 0x7, 0x8);
}

bool is_narrow_integer(uint type) {
    return type == U4 || type == I4 || type == U2 || type == I2;
}

bool is_narrow_float(uint type) {
    return is_narrow(type) && !is_narrow_integer(type);
}

float narrow_to_float(uint type, uint bits) {
    narrow_format f = format_of(type);
    uint size = bits & ~f.sign, wide = (size << (23 - f.mantissa_bits)) + ((127 - f.bias) << 23);
    if (size > f.largest || (bits == f.nan && f.overflow == f.nan))
        wide = size == f.overflow && size != f.nan ? 0x7f800000u : 0x7fc00000u;
    else if (size >> f.mantissa_bits == 0)
        wide = type == F8_E8M0 ? 0x400000u
                               : floatBitsToUint(float(size) / float(1 << (f.bias + f.mantissa_bits - 1)));
    return uintBitsToFloat(wide | ((bits & f.sign) != 0 ? 0x80000000u : 0));
}

uint float_to_narrow(uint type, float value) {
    narrow_format f = format_of(type);
    uint size = floatBitsToUint(value) & 0x7fffffffu, sign = has_sign(value) ? f.sign : 0, bits;
    int exponent = int(size >> 23) - 127 + f.bias, dropped = 23 - f.mantissa_bits;
    if (is_nan(value)) return f.nan | sign;
    if (type == F8_E8M0)
        bits = size < 0x600000u ? 0 : (size + 0x400000u) >> 23;
    else if (exponent > 0)
        bits = round_off(size - ((127 - f.bias) << 23), dropped);
    else
        bits = round_off((size & 0x7fffff) | 0x800000, min(dropped + 1 - exponent, 31));
    if (bits > f.largest) return f.overflow | sign;
    return bits == 0 && f.overflow == f.sign ? 0 : bits | sign;
}

/* An integer wraps into a narrow one, and a float saturates. */
uvec2 integer_to_narrow(uint type, int value, bool saturates) {
    int values = type == U4 || type == I4 ? 16 : 4, low = is_signed(type) ? -values / 2 : 0;
    value = saturates ? clamp(value, low, low + values - 1) : ((value - low) & (values - 1)) + low;
    return uvec2(value, value >> 31);
}
