#version 450
#extension GL_GOOGLE_include_directive : require
/* Copies or casts matrices that lie by columns to ones that lie by rows. A workgroup passes a tile
 * through its memory, so that both sides are read and written in runs. */
#include "common.glsl"
#include "gate.glsl"

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint OTHER_AXES = 0;
layout(constant_id = 2) const bool IN_FOURS = false; /* sizes, strides and offsets all are */
layout(constant_id = 3) const uint TILE = 64;

layout(push_constant) uniform parameters {
    uint other_sizes[4], to_strides[4], from_strides[4];
    uint rows, columns, row_stride, column_stride, matrices;
    uint chain_words[4];
};

#define CHAIN_INPUT_ACCESS restrict readonly
#include "chain.glsl"

const uint LANES = IN_FOURS ? 4 : 1, ABREAST = TILE / LANES, TURNS = TILE * ABREAST / GROUP_SIZE;

shared uint tile[TILE * TILE];

/* Each column is rotated, which spreads a row over the memory's banks. */
uint in_tile(uint row, uint column) {
    return column * TILE + (row + (column >> 2) * 2 + (column & 3)) % TILE;
}

void main() {
    uint across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    uint left = group_index() % across * TILE, top = group_index() / across % down * TILE;
    uint matrix = group_index() / across / down, to = 0, from = 0;
    if (is_cancelled() || matrix >= matrices) return;
    EACH_OF(axis, OTHER_AXES) {
        to += matrix % other_sizes[axis] * to_strides[axis];
        from += matrix % other_sizes[axis] * from_strides[axis];
        matrix /= other_sizes[axis];
    }
    uint along = gl_LocalInvocationIndex % ABREAST * LANES, line = gl_LocalInvocationIndex / ABREAST;
    const uint APART = GROUP_SIZE / ABREAST;

    /* Past an edge the last elements are loaded again, and never stored. */
    for (uint turn = 0; turn < TURNS; turn += 8) {
        Quad loaded[8];
        EACH_OF(i, min(TURNS, 8)) {
            uint column = min(left + line + (turn + i) * APART, columns - 1);
            uint at = from + column * column_stride + min(top + along, rows - LANES);
            loaded[i] = chain_load(0, chain_place(at, LANES), LANES);
        }
        EACH_OF(i, min(TURNS, 8)) EACH_OF(lane, LANES)
            tile[in_tile(along + lane, line + (turn + i) * APART)] = loaded[i].low[lane];
    }
    barrier();
    for (uint row = line; row < TILE && top + row < rows && left + along < columns; row += APART) {
        Quad given[8];
        EACH_OF(lane, LANES) given[0].low[lane] = tile[in_tile(row, along + lane)];
        given[0].high = uvec4(0);
        chain_run(given, chain_place(to + (top + row) * row_stride + left + along, LANES), LANES);
    }
}
