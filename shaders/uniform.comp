#version 450
#extension GL_GOOGLE_include_directive : require
/* An invocation makes one block of four numbers, as cm_philox does. */
#include "common.glsl"
#include "element.glsl"

layout(local_size_x = GROUP_SIZE) in;

layout(push_constant) uniform parameters {
    uvec2 draw, first_block;
    uint count;
    int y_offset, key_offset;
};

FLOAT_OUTPUT(0, y);
INPUT(1, key)

void main() {
    uint block = invocation_index();
    if (4 * block >= count) return;
    uvec2 seed = load_key(I64, key_offset);
    uvec4 words = uvec4(add64(first_block, uvec2(block, 0)),
                        add64(load_key(I64, key_offset + 1), draw));
    [[unroll]] for (int round = 0; round < 10; round++, seed += uvec2(0x9e3779b9u, 0xbb67ae85u)) {
        uvec2 first = full_product(words.x, 0xd2511f53u);
        uvec2 second = full_product(words.z, 0xcd9e8d57u);
        words = uvec4(second.y ^ words.y ^ seed.x, second.x, first.y ^ words.w ^ seed.y, first.x);
    }
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (4 * block + i < count)
            y[y_offset + 4 * block + i] = float(words[i] >> 8) * (1.0 / 16777216);
}
