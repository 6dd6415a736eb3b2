#version 450
#extension GL_GOOGLE_include_directive : require
/* An invocation adds a line of the source into a line of y, in order, so that the sums are the same
 * in every run. Unless it ADDS, it overwrites. Only a window of y's line is bound. */
#include "common.glsl"
#include "element.glsl"
#include "convert.glsl"
#include "failure.glsl"
#define OWN_PARAMETERS \
    uint task; int y_size, y_stride, index_stride, source_stride, window_first, window_size, steps;
#include "walk.glsl"

layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint SOURCE_TYPE = F32;
layout(constant_id = 4) const bool ADDS = true;

OUTPUT(1, y)
INPUT(2, indices)
INPUT(3, source)

void main() {
    if (invocation_index() >= count) return;
    ivec4 at = locate(invocation_index());
    for (int i = 0; i < steps; i++) {
        uvec2 index = load_indices(I64, at[1] + i * index_stride);
        int position = checked_position(index, y_size, true, task) - window_first;
        if (uint(position) >= uint(window_size)) continue;
        int target = at[0] + position * y_stride;
        uvec2 term = load_source(SOURCE_TYPE, at[2] + i * source_stride);
        if (ADDS) term = add(TYPE, load_y(TYPE, target), from_half(SOURCE_TYPE, term));
        store_y(TYPE, target, term);
    }
}
