#version 450
#extension GL_GOOGLE_include_directive : require
/* A scatter along the middle axis of (outer, size, inner), whose indices have been sorted into runs
 * of equal keys. An invocation has CHUNK of them, and one element or quad of `inner`.
 *
 * It adds to y the part that it has of each run that starts in its chunk, so no two share a place.
 * Its part of a run that started earlier it leaves as a rest. The rests are a shorter list of the
 * same kind, with every CHUNK-th key, and the next level takes that for its source.
 *
 * Unless it ADDS, the last of each run is written, and there are no rests. */
#include "common.glsl"
#include "element.glsl"
#include "convert.glsl"

const int CHUNK = 16;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint TYPE = F32;
layout(constant_id = 1) const uint SOURCE_TYPE = F32;
layout(constant_id = 2) const bool ADDS = true;
layout(constant_id = 3) const bool IN_QUADS = false; /* of F32, from F32 or F16 */
/* Left for the driver to unroll, which keeps the shader small. */
layout(constant_id = 4) const int AT_ONCE = 8;

/* Each operand has its three strides, and then its offset. Only a window of y's lines is bound. */
layout(push_constant) uniform parameters {
    ivec4 y_layout, source_layout, keys_layout, rests_layout;
    int positions_at, size, chunks;
    uint columns, count, window_first, window_size, is_first_level;
};

OUTPUT(0, y)
INPUT(1, source)
INPUT(2, keys)
INPUT(3, positions)
OUTPUT(4, rests)
layout(binding = 0) buffer y_quads_block { uvec4 y_quads[]; };
layout(binding = 1) readonly buffer source_quads_block { uvec4 source_quads[]; };
layout(binding = 1) readonly buffer source_halves_block { uvec2 source_halves[]; };
layout(binding = 4) writeonly buffer rests_quads_block { uvec4 rests_quads[]; };

uvec4 read_source(int at) {
    if (!IN_QUADS) return from_half(ADDS ? SOURCE_TYPE : F32, load_source(SOURCE_TYPE, at)).xyxy;
    if (SOURCE_TYPE == F32) return source_quads[at >> 2];
    uvec2 words = source_halves[at >> 2];
    return floatBitsToUint(vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)));
}

uvec4 plus(uvec4 a, uvec4 b) {
    if (!IN_QUADS) return add(TYPE, a.xy, b.xy).xyxy;
    return floatBitsToUint(uintBitsToFloat(a) + uintBitsToFloat(b));
}

#define WRITE(name, at, value)          \
    if (IN_QUADS)                       \
        name##_quads[at >> 2] = value;  \
    else                                \
        store_##name(TYPE, at, value.xy)

ivec2 line;

int place_of(ivec4 operand, int item) {
    return operand.w + line.x * operand.x + item * operand.y + line.y * operand.z;
}

/* Its row in the window, or -1 for an item that has none. */
int row_of(int item) {
    uint row = keys[place_of(keys_layout, clamp(item, 0, size - 1))] - window_first;
    return uint(item) < uint(size) && row < window_size ? int(row) : -1;
}

void main() {
    uint index = invocation_index(), others = index / columns;
    if (index >= count) return;
    line = ivec2(others / uint(chunks), (index - others * columns) * (IN_QUADS ? 4 : 1));
    int chunk = int(others) - line.x * chunks, end = (chunk + 1) * CHUNK;

    /* While `is_own`, the sum holds y's element as well. */
    bool is_own = false;
    uvec4 sum = uvec4(0), rest = sum;
    for (int first = chunk * CHUNK; first < min(end, size); first += AT_ONCE) {
        int rows[AT_ONCE + 2];
        [[unroll]] for (int i = 0; i < AT_ONCE + 2; i++) rows[i] = row_of(first + i - 1);
        uvec4 terms[AT_ONCE], starts[AT_ONCE];
        [[unroll]] for (int i = 0; i < AT_ONCE; i++) {
            int item = min(first + i, size - 1), row = rows[i + 1];
            if (is_first_level != 0)
                item = int(positions[positions_at - keys_layout.w + place_of(keys_layout, item)]);
            terms[i] = read_source(place_of(source_layout, item));
            starts[i] = uvec4(0);
            int at = place_of(y_layout, row);
            if (ADDS && row >= 0 && row != rows[i])
                starts[i] = IN_QUADS ? y_quads[at >> 2] : load_y(TYPE, at).xyxy;
        }
        [[unroll]] for (int i = 0; i < AT_ONCE; i++) {
            int row = rows[i + 1];
            if (row < 0) continue;
            if (row != rows[i]) {
                is_own = true;
                sum = starts[i];
            }
            sum = ADDS ? plus(sum, terms[i]) : terms[i];
            bool ends = row != rows[i + 2] || (ADDS && first + i + 1 == end);
            int at = place_of(y_layout, row);
            if (ADDS && !is_own) {
                rest = sum;
            } else if (ends) {
                WRITE(y, at, sum);
            }
        }
    }
    int at = place_of(rests_layout, chunk);
    if (ADDS && chunks > 1) {
        WRITE(rests, at, rest);
    }
}
