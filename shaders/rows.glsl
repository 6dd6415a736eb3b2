/* For shaders over dense rows: see src/vulkan/kernels/rows.h. A team of `lanes` threads shares a
 * row, and holds a chunk of it in registers, HELD quads each. Most rows are one chunk, and are read
 * once. Passes over a longer one alternate in direction, so each starts with the chunk in hand. */
#include "quads.glsl"
#include "lanes.glsl"

layout(constant_id = 1) const uint VARIANT = 0;
layout(constant_id = 2) const uint Y = F32;
layout(constant_id = 3) const uint X = F32;
layout(constant_id = 4) const uint G = F32;

layout(push_constant) uniform parameters {
    int rows, size, chunks;
    uint lanes;
    int y_offset, x_offset, g_offset;
    OWN_PARAMETERS
};

QUAD_OUTPUT(1, y)
QUAD_INPUT(2, x)
QUAD_INPUT(3, g)

const int HELD = 4;
#define FOR_HELD(i) [[unroll]] for (int i = 0; i < HELD; i++)

uint lane_index() {
    return thread_index() & lanes - 1;
}

int team_index() {
    uint shift = findLSB(lanes);
    return int(group_index() * (THREADS >> shift) + (thread_index() >> shift));
}

int column_of(int chunk, int held) {
    return 4 * ((chunk * HELD + held) * int(lanes) + int(lane_index()));
}
