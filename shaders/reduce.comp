#version 450
#extension GL_GOOGLE_include_directive : require
/* One pass of a reduction. The items of each result are cut into slices, LANES invocations combine
 * a slice, and y is (slices, results).
 *
 * Passes of an argmax or argmin hand on only positions: a later one takes the winners of the one
 * before as its items, and looks their values up in x. */
#include "common.glsl"
#include "element.glsl"

/* cm_reducer */
const uint SUM = 0, PRODUCT = 1, MAX = 2, MIN = 3, ARGMAX = 4, ARGMIN = 5;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint REDUCER = SUM;
layout(constant_id = 1) const uint TYPE = F32;
layout(constant_id = 2) const uint LANES = 1;
layout(constant_id = 3) const int KEPT_RANK = 1;
layout(constant_id = 4) const int REDUCED_RANK = 1;
layout(constant_id = 5) const bool HAS_WINNERS = false;

/* Axes are listed from the innermost. */
layout(push_constant) uniform parameters {
    uvec4 kept_sizes, kept_strides, reduced_sizes, reduced_strides;
    uint results, items, slices, slice_items;
    int y_offset, x_offset, winners_offset;
};

OUTPUT(0, y)
INPUT(1, x)
INPUT(2, winners)

const bool FINDS_POSITION = REDUCER >= ARGMAX, FINDS_MAXIMUM = REDUCER == MAX || REDUCER == ARGMAX;

int locate(uint index, int rank, uvec4 sizes, uvec4 strides) {
    uint at = 0;
    [[unroll]] for (int axis = 0; axis < rank - 1; axis++) {
        uint outer = index / sizes[axis];
        at += (index - outer * sizes[axis]) * strides[axis];
        index = outer;
    }
    return int(at + index * strides[rank - 1]);
}

/* A candidate is a value and its position. */
uvec3 combine(uvec3 a, uvec3 b) {
    if (REDUCER == SUM) return uvec3(add(TYPE, a.xy, b.xy), 0);
    if (REDUCER == PRODUCT)
        return uvec3(
            TYPE == F32 ? from_float(as_float(a.xy) * as_float(b.xy)) : multiply64(a.xy, b.xy), 0);
    if (beats(TYPE, FINDS_MAXIMUM, b.xy, a.xy)) return b;
    return FINDS_POSITION && b.z < a.z && !beats(TYPE, FINDS_MAXIMUM, a.xy, b.xy) ? b : a;
}

shared uvec3 partial[LANES > 1 ? GROUP_SIZE : 1];

void main() {
    uint place = invocation_index() / LANES, lane = invocation_index() % LANES;
    uint slice = place / results, result = place - slice * results;
    int start = x_offset + locate(result, KEPT_RANK, kept_sizes, kept_strides);
    /* Invocations past the last slice stay for the barriers. */
    uint end = slice < slices ? min(items, (slice + 1) * slice_items) : 0;

    uvec3 best = uvec3(REDUCER == SUM ? ZERO : FINDS_MAXIMUM ? lowest(TYPE) : highest(TYPE), ~0u);
    if (REDUCER == PRODUCT) best.xy = TYPE == F32 ? from_float(1) : ONE;
    for (uint item = slice * slice_items + lane; item < end; item += LANES) {
        uint position = item;
        if (HAS_WINNERS)
            position = load_winners(I64, winners_offset + int(item * results + result)).x;
        int at = start + locate(position, REDUCED_RANK, reduced_sizes, reduced_strides);
        best = combine(best, uvec3(load_x(TYPE, at), position));
    }
    [[unroll]] for (uint gap = LANES / 2; gap > 0; gap /= 2) {
        partial[gl_LocalInvocationIndex] = best;
        barrier();
        best = combine(best, partial[gl_LocalInvocationIndex ^ gap]);
        barrier();
    }
    if (slice >= slices || lane != 0) return;
    store_y(FINDS_POSITION ? I64 : TYPE, y_offset + int(place),
            FINDS_POSITION ? uvec2(best.z, 0) : best.xy);
}
