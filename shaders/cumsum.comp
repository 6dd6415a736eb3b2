#version 450
#extension GL_GOOGLE_include_directive : require
/* Running totals along the middle axis of (outer, size, inner). A workgroup has a tile of TILE
 * elements: a stretch of 2^length_shift from each of several lines. Either it writes only each
 * stretch's sum, or it writes the totals, starting from those of the sums before. */
#include "common.glsl"
#include "element.glsl"
#include "convert.glsl"

const uint EACH = 8, TILE = EACH * GROUP_SIZE;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint TYPE = F32;
layout(constant_id = 1) const uint SUM_TYPE = F32;

/* `stretches` is a line's, and so the middle size of the sums. This dispatch has those from
 * `first_stretch`, at which x and y start; the carries start at the one before. */
layout(push_constant) uniform parameters {
    int x_at, y_at, sums_at, carries_at;
    uint lines, size, inner, outer_stride, stretches, first_stretch, length_shift, writes_sums;
};

INPUT(0, x)
RESULT(1, y)
OUTPUT(2, sums)
INPUT(3, carries)

/* A word of padding after each invocation's share keeps them in different banks. */
shared uvec2 tile[TILE + GROUP_SIZE], totals[GROUP_SIZE];

uint padded(uint at) {
    return at + at / EACH;
}

/* Where a line starts, in something with `stride` between its outer places. */
int start_of(uint line, uint stride) {
    return int(inner == 1 ? line * stride : line / inner * stride + line % inner);
}

/* The line in the tile and the item in the stretch, such that neighbours lie together in x. */
uvec2 element_of(uint turn) {
    uint index = turn * GROUP_SIZE + gl_LocalInvocationIndex, width = TILE >> length_shift;
    if (inner == 1) return uvec2(index >> length_shift, index & (1u << length_shift) - 1);
    return uvec2(index & width - 1, index >> findMSB(width));
}

void main() {
    uint own = gl_LocalInvocationIndex, tile_lines = TILE >> length_shift;
    uint across = (lines + tile_lines - 1) / tile_lines, stretch = group_index() / across;
    uint first_line = group_index() % across * tile_lines, first_item = stretch << length_shift;
    int places[EACH];
    int column = start_of(first_line + element_of(0).x, outer_stride);
    [[unroll]] for (uint i = 0; i < EACH; i++) {
        uvec2 element = element_of(i), value = ZERO;
        uint line = first_line + element.x, item = first_item + element.y;
        places[i] = (inner == 1 ? int(line * outer_stride) : column) + int(item * inner);
        if (line < lines && item < size)
            value = from_half(TYPE, load_x(TYPE, x_at + places[i]));
        else
            places[i] = -1;
        tile[padded((element.x << length_shift) + element.y)] = value;
    }
    barrier();

    uvec2 running[EACH];
    [[unroll]] for (uint i = 0; i < EACH; i++) {
        running[i] = tile[padded(own * EACH) + i];
        if (i > 0) running[i] = add(SUM_TYPE, running[max(i, 1) - 1], running[i]);
    }
    uint lanes = (1u << length_shift) / EACH, lane = own & lanes - 1;
    uvec2 through = running[EACH - 1], before = ZERO;
    for (uint gap = 1; gap < lanes; gap *= 2) {
        totals[own] = through;
        barrier();
        uvec2 earlier = lane >= gap ? totals[own - gap] : ZERO;
        through = add(SUM_TYPE, earlier, through);
        before = add(SUM_TYPE, earlier, before);
        barrier();
    }

    uint line = first_line + own * EACH / (1u << length_shift);
    bool is_live = line < lines && first_item < size;
    int sum_place = start_of(line, stretches * inner) + int(stretch * inner);
    if (writes_sums != 0 && is_live && lane == lanes - 1)
        store_sums(SUM_TYPE, sums_at + sum_place, through);
    if (writes_sums == 0 && is_live && first_stretch + stretch > 0)
        before = add(SUM_TYPE, load_carries(SUM_TYPE, carries_at + sum_place), before);
    [[unroll]] for (uint i = 0; i < EACH; i++)
        tile[padded(own * EACH) + i] = add(SUM_TYPE, before, running[i]);
    barrier();
    [[unroll]] for (uint i = 0; i < EACH; i++) {
        uvec2 element = element_of(i);
        uvec2 total = tile[padded((element.x << length_shift) + element.y)];
        if (writes_sums == 0 && places[i] >= 0)
            store_y(TYPE, y_at + places[i], to_half(TYPE, total));
    }
}
