/* Elements of any type, in buffers of 32-bit words.
 *
 * A loaded element is a uvec2: an integer extended to 64 bits, or a float's own bits. Types are
 * specialization constants, so the choices among them fold away. */
#ifndef ELEMENT_GLSL
#define ELEMENT_GLSL
#include "integer.glsl"

/* cm_dtype */
const uint F32 = 1, U8 = 2, I8 = 3, U16 = 4, I16 = 5, I32 = 6, I64 = 7, BOOL = 9, F16 = 10,
           F64 = 11, U32 = 12, U64 = 13, BF16 = 16;
const uint F8_E4M3 = 17, F8_E4M3FNUZ = 18, F8_E5M2 = 19, F8_E5M2FNUZ = 20, U4 = 21, I4 = 22,
           F4_E2M1 = 23, F8_E8M0 = 24, U2 = 25, I2 = 26;

bool is_narrow(uint type) {
    return type >= F8_E4M3 && type <= I2;
}

/* Sets of types are masks, since a shader compiles more slowly for each branch in it. */
bool is_among(uint type, uint types) {
    return (types >> type & 1) != 0;
}

int bits_of(uint type) {
    const uint bytes = 1u << U8 | 1u << I8 | 1u << BOOL | (2u << I2) - (1u << F8_E4M3);
    const uint shorts = 1u << U16 | 1u << I16 | 1u << F16 | 1u << BF16;
    const uint longs = 1u << I64 | 1u << U64 | 1u << F64;
    return 32 - 24 * int(bytes >> type & 1) - 16 * int(shorts >> type & 1) + 32 * int(longs >> type & 1);
}

bool is_signed(uint type) {
    return is_among(type, 1u << I8 | 1u << I16 | 1u << I32 | 1u << I64 | 1u << I4 | 1u << I2);
}

/* The element at bit `shift` of a word. */
uvec2 extract(uint type, uint word, int shift) {
    int spare = 32 - bits_of(type);
    uint top = word << (spare - shift);
    return mix(uvec2(top >> spare, 0), uvec2(int(top) >> spare, int(top) >> 31), bvec2(is_signed(type)));
}

#define DEFINE_LOAD(name)                                                  \
    uvec2 load_##name(uint type, int at) {                                 \
        int bits = bits_of(type);                                          \
        if (bits == 64) return uvec2(name[2 * at], name[2 * at + 1]);      \
        return extract(type, name[uint(at) / (32 / bits)], at * bits & 31); \
    }

/* Declares a buffer, and load_NAME(type, at). */
#define INPUT(slot, name)                                                 \
    layout(binding = slot) readonly buffer name##_block { uint name[]; }; \
    DEFINE_LOAD(name)

/* The same, with store_NAME(type, at, value). Narrow elements share their word with those of other
 * invocations, so they are written atomically. */
#define OUTPUT(slot, name)                                       \
    layout(binding = slot) buffer name##_block { uint name[]; }; \
    DEFINE_LOAD(name)                                            \
    void store_##name(uint type, int at, uvec2 value) {          \
        int bits = bits_of(type), shift = at * bits & 31;        \
        if (bits == 64) {                                        \
            name[2 * at] = value.x;                              \
            name[2 * at + 1] = value.y;                          \
        } else if (bits == 32) {                                 \
            name[at] = value.x;                                  \
        } else {                                                 \
            uint word = uint(at) / (32 / bits);                  \
            uint mask = ((1u << bits) - 1) << shift;             \
            atomicAnd(name[word], ~mask);                        \
            atomicOr(name[word], value.x << shift & mask);       \
        }                                                        \
    }

/* An output that the shader does not read, and so can write in narrow stores where there are any. */
#ifdef FULL
#define RESULT(slot, name)                                                                 \
    layout(binding = slot) writeonly buffer name##_block { uint name[]; };                 \
    layout(binding = slot) writeonly buffer name##_short_block { uint16_t name##_short[]; }; \
    layout(binding = slot) writeonly buffer name##_byte_block { uint8_t name##_byte[]; };  \
    void store_##name(uint type, int at, uvec2 value) {                                    \
        int bits = bits_of(type);                                                          \
        if (bits == 8) name##_byte[at] = uint8_t(value.x);                                 \
        if (bits == 16) name##_short[at] = uint16_t(value.x);                              \
        if (bits >= 32) name[at * (bits / 32)] = value.x;                                  \
        if (bits == 64) name[2 * at + 1] = value.y;                                        \
    }
#else
#define RESULT(slot, name) OUTPUT(slot, name)
#endif

/* ---- Arithmetic, on F32 and the integers ---- */

float as_float(uvec2 a) {
    return uintBitsToFloat(a.x);
}

uvec2 from_float(float a) {
    return uvec2(floatBitsToUint(a), 0);
}

uvec2 from_bool(bool a) {
    return uvec2(a, 0);
}

bool is_nan(uint type, uvec2 a) {
    return type == F32 && is_nan(as_float(a));
}

uvec2 add(uint type, uvec2 a, uvec2 b) {
    return type == F32 ? from_float(as_float(a) + as_float(b)) : add64(a, b);
}

bool less(uint type, uvec2 a, uvec2 b) {
    if (is_nan(type, a) || is_nan(type, b)) return false;
    return type == F32 ? as_float(a) < as_float(b) : less64(a, b, is_signed(type));
}

/* Whether `a` displaces `b` as the maximum or the minimum. A NaN beats every number. */
bool beats(uint type, bool maximum, uvec2 a, uvec2 b) {
    if (is_nan(type, a)) return !is_nan(type, b);
    return maximum ? less(type, b, a) : less(type, a, b);
}

uvec2 highest(uint type) {
    if (type == F32) return from_float(INFINITY);
    if (type == BOOL) return ONE;
    int bits = bits_of(type) - int(is_signed(type));
    return bits == 64 ? ~ZERO : ~shift_left64(~ZERO, bits);
}

uvec2 lowest(uint type) {
    if (type == F32) return from_float(-INFINITY);
    return is_signed(type) ? ~highest(type) : ZERO;
}

#endif
