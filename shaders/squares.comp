#version 450
#extension GL_GOOGLE_include_directive : require
/* Each workgroup sums the squares of a stretch of one of up to SLOTS gradients, unscaled. One that
 * has no stretch gives zero. */
#include "common.glsl"
#include "element.glsl"
#include "lanes.glsl"
#include "quads.glsl"

const uint SLOTS = 14, TURNS = 2, AT_ONCE = 4, GROUP_VECTORS = TURNS * AT_ONCE * GROUP_SIZE;
const uint WINDOW_SHIFT = 29, HALVES = 1u << 31;

DEFINE_ACROSS(total_of, float, PLUS)

/* A place is the gradient's first 16-byte vector in its window, with the window and the flag. */
layout(push_constant) uniform parameters {
    uint counts[SLOTS], places[SLOTS];
    uint groups, scale_at, is_scaled;
};

FLOAT_OUTPUT(0, sums);
FLOAT_INPUT(1, scales);

#define EACH_WINDOW(DO) DO(0) DO(1) DO(2) DO(3)
#define DECLARE(n) layout(binding = 2 + n) readonly buffer window##n##_block { uvec4 window##n[]; };
EACH_WINDOW(DECLARE)

#define LOAD(n)                                                                       \
    case n:                                                                           \
        [[unroll]] for (uint j = 0; j < AT_ONCE; j++)                                 \
            words[j] = window##n[start + min(first + j * GROUP_SIZE, vectors - 1)];   \
        break;

uint vectors_in(uint count, uint place) {
    return (place & HALVES) != 0 ? (count + 7) / 8 : (count + 3) / 4;
}

/* Of the elements from `at` that come before `count`. */
vec4 squares_of(vec4 x, uint at, uint count) {
    return mix(vec4(0), x * x, lessThan(at + uvec4(0, 1, 2, 3), uvec4(count)));
}

void main() {
    uint group = group_index(), count = 0, place = 0;
    [[unroll]] for (uint s = 0; s < SLOTS; s++) {
        uint its_groups = (vectors_in(counts[s], places[s]) + GROUP_VECTORS - 1) / GROUP_VECTORS;
        if (count == 0 && group < its_groups) {
            count = counts[s];
            place = places[s];
        }
        if (count == 0) group -= its_groups;
    }
    float unscale = is_scaled != 0 ? 1 / scales[scale_at] : 1;
    uint vectors = vectors_in(count, place), start = place & ((1u << WINDOW_SHIFT) - 1);
    uint end = count == 0 ? 0 : min(vectors, (group + 1) * GROUP_VECTORS);
    vec4 sum = vec4(0);
    for (uint first = group * GROUP_VECTORS + gl_LocalInvocationIndex; first < end;
         first += AT_ONCE * GROUP_SIZE) {
        uvec4 words[AT_ONCE];
        switch (place >> WINDOW_SHIFT & 3) { EACH_WINDOW(LOAD) }
        [[unroll]] for (uint j = 0; j < AT_ONCE; j++) {
            uint i = first + j * GROUP_SIZE;
            if ((place & HALVES) != 0)
                sum += squares_of(from_halves(words[j].xy) * unscale, 8 * i, count) +
                       squares_of(from_halves(words[j].zw) * unscale, 8 * i + 4, count);
            else
                sum += squares_of(uintBitsToFloat(words[j]) * unscale, 4 * i, count);
        }
    }
    float total = total_of(sum_of(sum), 1, THREADS);
    if (gl_LocalInvocationIndex == 0 && group_index() < groups) sums[group_index()] = total;
}
