#version 450
#extension GL_GOOGLE_include_directive : require
/* An invocation finds the winner of one window. A dispatch covers a lattice of the windows; for the
 * gradient they are far enough apart not to overlap, so each can add to its winner. */
#include "common.glsl"
#include "element.glsl"
#include "window.glsl"

/* cm_pool_variant */
const uint MAX = 0, INDICES = 1, GRADIENT = 2;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint VARIANT = MAX;
layout(constant_id = 1) const uint TYPE = F32;
layout(constant_id = 2) const bool VOLUMETRIC = false;

layout(push_constant) uniform parameters {
    Window window;
    int firsts[3], gaps[3], counts[3]; /* the lattice */
    int planes, result_offset, x_offset, upstream_offset;
};

OUTPUT(0, result)
INPUT(1, x)
INPUT(2, upstream)

#define LATTICE(field, neutral) ivec3(VOLUMETRIC ? field[0] : neutral, field[1], field[2])

void main() {
    ivec4 digits = digits_of(invocation_index(), LATTICE(counts, 1));
    if (digits.x >= planes) return;
    ivec3 position = LATTICE(firsts, 0) + digits.yzw * LATTICE(gaps, 1);
    int x_plane = digits.x * volume(X_SIZES);
    int y_at = digits.x * volume(Y_SIZES) + place_in(position, Y_SIZES);

    uvec2 best = lowest(TYPE);
    int winner = -1;
    ivec3 corner = position * STRIDES - BEFORE;
    for (ivec4 tap = ivec4(0); tap.x == 0; count_up(tap, KERNELS)) {
        ivec3 point = corner + tap.yzw * DILATIONS;
        if (!is_inside(point, X_SIZES)) continue;
        int place = place_in(point, X_SIZES);
        uvec2 value = load_x(TYPE, x_offset + x_plane + place);
        if (winner < 0 || beats(TYPE, true, value, best)) {
            best = value;
            winner = place;
        }
    }

    if (VARIANT == MAX) store_result(TYPE, result_offset + y_at, best);
    if (VARIANT == INDICES) store_result(I64, result_offset + y_at, uvec2(max(winner, 0), 0));
    if (VARIANT == GRADIENT && winner >= 0) {
        int target = result_offset + x_plane + winner;
        uvec2 term = load_upstream(TYPE, upstream_offset + y_at);
        store_result(TYPE, target, add(TYPE, load_result(TYPE, target), term));
    }
}
