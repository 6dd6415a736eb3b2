#version 450
#extension GL_GOOGLE_include_directive : require
/* Uniform numbers in blocks of four, as cm_philox makes them; or, if it DROPS, the dropout of x by
 * those numbers. The last block reaches into its storage's padding. */
#include "common.glsl"
#include "element.glsl"
#include "quads.glsl"

const uint TURNS = RUN / GROUP_SIZE;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool DROPS = false;
layout(constant_id = 1) const uint TYPE = F32;

layout(push_constant) uniform parameters {
    uvec2 draw, first_block;
    int blocks, y_at, key_at, x_at;
    float probability, scale;
};

QUAD_OUTPUT(0, y)
INPUT(1, key)
QUAD_INPUT(2, x)

vec4 numbers_of(uvec2 seed, uvec4 words) {
    [[unroll]] for (int round = 0; round < 10; round++, seed += uvec2(0x9e3779b9u, 0xbb67ae85u)) {
        uvec2 first = full_product(words.x, 0xd2511f53u);
        uvec2 second = full_product(words.z, 0xcd9e8d57u);
        words = uvec4(second.y ^ words.y ^ seed.x, second.x, first.y ^ words.w ^ seed.y, first.x);
    }
    return vec4(words >> 8) * (1.0 / 16777216);
}

void main() {
    int first = int(group_index() * RUN + gl_LocalInvocationIndex);
    if (first >= blocks) return;
    uvec2 seed = load_key(I64, key_at), own_draw = add64(load_key(I64, key_at + 1), draw);
    vec4 quads[TURNS];
    [[unroll]] for (int i = 0; i < TURNS; i++)
        if (DROPS) quads[i] = read_quad_x(TYPE, x_at, 4 * (first + i * int(GROUP_SIZE)), 4 * blocks);
    [[unroll]] for (int i = 0; i < TURNS; i++) {
        int block = first + i * int(GROUP_SIZE);
        if (block >= blocks) continue;
        vec4 y = numbers_of(seed, uvec4(add64(first_block, uvec2(block, 0)), own_draw));
        if (DROPS) y = mix(quads[i] * scale, vec4(0), lessThan(y, vec4(probability)));
        if (TYPE == F16)
            y_halves[(y_at >> 2) + block] = to_halves(y);
        else
            y_quads[(y_at >> 2) + block] = y;
    }
}
