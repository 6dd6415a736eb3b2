#version 450
#extension GL_GOOGLE_include_directive : require
/* Elementwise functions, casts and copies, alone or in a chain. */
#include "common.glsl"
#include "gate.glsl"

layout(local_size_x = GROUP_SIZE) in;
/* An invocation has TURNS runs of LANES neighbours, and loads them all before it computes. */
layout(constant_id = 0) const uint LANES = 4;
layout(constant_id = 2) const uint TURNS = 1;
layout(constant_id = 3) const bool IS_RAGGED = false; /* the last run is short */

layout(push_constant) uniform parameters {
    uint count;
    uint chain_words[31];
};

#define CHAIN_INPUT_ACCESS readonly
#include "chain.glsl"

uint index_at(uint turn) {
    return ((group_index() * TURNS + turn) * GROUP_SIZE + gl_LocalInvocationIndex) * LANES;
}

/* A run past the end is loaded from the last, so that no branch comes between the loads. */
ChainPlace place_at(uint turn) {
    uint index = min(index_at(turn), (count - 1) / LANES * LANES);
    return chain_place(index, IS_RAGGED ? min(count - index, LANES) : LANES);
}

void main() {
    if (is_cancelled() || index_at(0) >= count) return;
    Quad given[4][8];
    EACH_OF(turn, TURNS) {
        ChainPlace place = place_at(turn);
        EACH_OF(i, CHAIN_INPUTS) given[turn][i] = chain_load(i, place, LANES);
    }
    EACH_OF(turn, TURNS) {
        if (index_at(turn) < count) chain_run(given[turn], place_at(turn), LANES);
    }
}
