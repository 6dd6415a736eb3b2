/* How a product stores its sums: through the chain that follows it, if there is one. Include this
 * after the push constants, which must have `uint chain_words[8]`. See kernels/epilogue.h.
 *
 * An index is an element's row-major place in the product's result, counted from the start of the
 * stretch that was bound. Each call is a copy of much code, so keep them few, in loops. */
#define CHAIN_INPUT_ACCESS restrict readonly
#include "chain.glsl"

/* Up to four neighbours, which may span rows. Four start at a multiple of 4. */
void finish_lanes(uint index, vec4 sums, uint count) {
    /* As a specialized bound, which the shader compiler leaves rolled. */
    uint lanes = CHAIN_OUTPUTS != 0 ? count : 0;
    ChainPlace place = chain_place(index, count);
    Quad given[8];
    EACH_OF(i, CHAIN_INPUTS) given[i] = chain_load(i, place, lanes);
    given[CHAIN_HEAD].high = uvec4(0);
    EACH_OF(lane, lanes)
        given[CHAIN_HEAD].low[lane] = settled(CHAIN_HEAD_TYPE, from_float(sums[lane])).x;
    chain_run(given, place, lanes);
}

void finish(uint index, float sum) {
    finish_lanes(index, vec4(sum), 1);
}
