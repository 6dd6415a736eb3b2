#version 450
#extension GL_GOOGLE_include_directive : require
/* Each element of y is picked by its index from a line of x. Only a window of the line is bound,
 * and elements that come from outside it are left to other dispatches. */
#include "common.glsl"
#include "element.glsl"
#include "failure.glsl"
#define OWN_PARAMETERS uint task; int x_size, x_stride, window_first; uint window_size;
#include "walk.glsl"

const uint TURNS = RUN / GROUP_SIZE;

layout(constant_id = 2) const uint TYPE = F32;
/* Each place is then 16 bytes, and counts as two elements of the type. */
layout(constant_id = 3) const bool IN_VECTORS = false;

RESULT(1, y)
INPUT(2, x)
INPUT(3, indices)
layout(binding = 1) writeonly buffer y_vectors_block { uvec4 y_vectors[]; };
layout(binding = 2) readonly buffer x_vectors_block { uvec4 x_vectors[]; };

void main() {
    uint first = group_index() * RUN + gl_LocalInvocationIndex;
    if (first >= count) return;
    ivec4 at[TURNS];
    uvec2 index[TURNS];
    [[unroll]] for (uint i = 0; i < TURNS; i++) {
        at[i] = locate(min(first + i * GROUP_SIZE, count - 1));
        index[i] = load_indices(I64, at[i][2]);
    }
    int positions[TURNS];
    [[unroll]] for (uint i = 0; i < TURNS; i++)
        positions[i] = checked_position(index[i], x_size, true, task);

    uvec4 values[TURNS];
    [[unroll]] for (uint i = 0; i < TURNS; i++) {
        int from = at[i][1] + (positions[i] - window_first) * x_stride;
        values[i] = uvec4(0);
        if (uint(positions[i] - window_first) < window_size)
            values[i] = IN_VECTORS ? x_vectors[from >> 1] : load_x(TYPE, from).xyxy;
    }
    [[unroll]] for (uint i = 0; i < TURNS; i++) {
        bool is_ours = positions[i] < 0 || uint(positions[i] - window_first) < window_size;
        if (!is_ours || first + i * GROUP_SIZE >= count) continue;
        if (IN_VECTORS)
            y_vectors[at[i][0] >> 1] = values[i];
        else
            store_y(TYPE, at[i][0], values[i].xy);
    }
}
