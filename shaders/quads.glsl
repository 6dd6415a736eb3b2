/* Lines of F32 or F16, read and written as F32 four elements at a time. It follows element.glsl.
 *
 * A line has `size` elements from `start`, and a quad is the four from `column`, which may reach
 * outside it: those read as something arbitrary, and are not written. An operand's format is its
 * type, plus SCATTERED unless start + column is always a multiple of four. */
#include "halves.glsl"

const uint SCATTERED = 256;

bool is_half(uint format) {
    return (format & ~SCATTERED) == F16;
}

bool is_scattered(uint format) {
    return (format & SCATTERED) != 0;
}

ivec4 columns_of(int column) {
    return column + ivec4(0, 1, 2, 3);
}

/* `otherwise` for the elements that are outside the line. */
vec4 inside_or(vec4 quad, int column, int size, float otherwise) {
    return mix(vec4(otherwise), quad, lessThan(uvec4(columns_of(column)), uvec4(size)));
}

float sum_of(vec4 quad) {
    return (quad.x + quad.y) + (quad.z + quad.w);
}

vec4 from_halves(uvec2 bits) {
    return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
}

uvec2 to_halves(vec4 quad) {
    return uvec2(pack_halves(quad.xy), pack_halves(quad.zw));
}

#define VIEW(slot, access, type, name) \
    layout(binding = slot) restrict access buffer name##_block { type name[]; };

/* Declares read_NAME(format, at) and read_quad_NAME(format, start, column, size). */
#define QUAD_INPUT(slot, name)                                                            \
    VIEW(slot, readonly, uint, name##_words)                                              \
    VIEW(slot, readonly, uvec2, name##_halves)                                            \
    VIEW(slot, readonly, vec4, name##_quads)                                              \
    float read_##name(uint format, int at) {                                              \
        if (!is_half(format)) return uintBitsToFloat(name##_words[at]);                   \
        return unpackHalf2x16(name##_words[at >> 1] >> (at & 1) * 16).x;                  \
    }                                                                                     \
    vec4 read_quad_##name(uint format, int start, int column, int size) {                 \
        int last = max(size - 1, 0), quad = start + min(column, last) >> 2;               \
        if (!is_scattered(format))                                                        \
            return is_half(format) ? from_halves(name##_halves[quad]) : name##_quads[quad]; \
        ivec4 at = start + clamp(columns_of(column), 0, last);                            \
        return vec4(read_##name(format, at.x), read_##name(format, at.y),                 \
                    read_##name(format, at.z), read_##name(format, at.w));                \
    }

#ifdef FULL
#define HALF_VIEW(slot, name) VIEW(slot, writeonly, uint16_t, name##_shorts)
#define WRITE_HALF(name, at, bits) name##_shorts[at] = uint16_t(bits)
#else
#define HALF_VIEW(slot, name)
#define WRITE_HALF(name, at, bits)                                  \
    atomicAnd(name##_words[at >> 1], 0xffff0000u >> (at & 1) * 16); \
    atomicOr(name##_words[at >> 1], bits << (at & 1) * 16)
#endif

/* Declares write_NAME(format, at, value) and write_quad_NAME(format, start, column, size, quad). */
#define QUAD_OUTPUT(slot, name)                                                       \
    layout(binding = slot) buffer name##_words_block { uint name##_words[]; };        \
    VIEW(slot, writeonly, uvec2, name##_halves)                                       \
    VIEW(slot, writeonly, vec4, name##_quads)                                         \
    HALF_VIEW(slot, name)                                                             \
    void write_##name(uint format, int at, float value) {                             \
        if (is_half(format)) {                                                        \
            WRITE_HALF(name, at, pack_halves(vec2(value, 0)));                        \
        } else {                                                                      \
            name##_words[at] = floatBitsToUint(value);                                \
        }                                                                             \
    }                                                                                 \
    void write_quad_##name(uint format, int start, int column, int size, vec4 quad) { \
        if (is_scattered(format) || column < 0 || column + 4 > size) {                \
            [[unroll]] for (int i = 0; i < 4; i++)                                    \
                if (uint(column + i) < uint(size))                                    \
                    write_##name(format, start + column + i, quad[i]);                \
        } else if (is_half(format)) {                                                 \
            name##_halves[start + column >> 2] = to_halves(quad);                     \
        } else {                                                                      \
            name##_quads[start + column >> 2] = quad;                                 \
        }                                                                             \
    }
