#version 450
#extension GL_GOOGLE_include_directive : require
/* Attention in registers. A team of LANES threads has ROWS own rows. Of each, the first SCORERS
 * lanes work out four scores apiece; then every lane sums some quads of the row's results. */
#include "common.glsl"
#include "element.glsl"
#include "attention.glsl"

layout(constant_id = 9) const int LANES = 8;
layout(constant_id = 10) const int ROWS = 1; /* up to four, each a component of the vectors below */
layout(constant_id = 11) const int SCORERS = 8;
layout(constant_id = 12) const bool UNROLLS = true;

const int GROUP = int(GROUP_SIZE), TEAMS = GROUP / LANES, OWN = TEAMS * ROWS, OTHERS = 4 * SCORERS;
const int FIRST_QUADS = (FIRST_WIDTH + 3) / 4, SECOND_QUADS = (SECOND_WIDTH + 3) / 4;
/* Rows an odd number of quads apart lie in different banks. */
const int FIRST_PITCH = FIRST_QUADS | 1, SECOND_PITCH = SECOND_QUADS | 1, PITCH = SCORERS | 1;
const int PULLED_QUADS = (FIRST_QUADS + LANES - 1) / LANES;
const int MIXED_QUADS = (SECOND_QUADS + LANES - 1) / LANES;

shared vec4 own_firsts[OWN * FIRST_PITCH], own_seconds[PULLS ? OWN * SECOND_PITCH : 1];
shared vec4 firsts[OTHERS * FIRST_PITCH], seconds[OTHERS * SECOND_PITCH];
shared vec4 weights[MIXES ? OWN * PITCH : 1], slopes[PULLS ? OWN * PITCH : 1];
shared vec4 known[OTHERS];

DEFINE_ACROSS(maximum_across, vec4, max)
DEFINE_ACROSS_BESIDE(sum_across, maximum_across, vec4, PLUS)

/* This thread's share of a tile of `rows` rows of `quads`. */
#define FOR_SHARE(rows, quads)                                                                  \
    [[unroll]] for (int turn = 0; turn < (rows * quads + GROUP - 1) / GROUP; turn++)            \
        if (locate(turn, quads) < rows)
int tile_row, tile_quad;

int locate(int turn, int quads) {
    uint index = turn * GROUP + thread_index();
    tile_quad = int(index % quads);
    return tile_row = int(index / quads);
}

/* Rows past the end repeat the last, and have no weight. */
#define READ_TILE(name, operand, width, head, start, end)                                        \
    inside_or(read_quad_##name(INPUTS, start_of(operand, head, min(start + tile_row, end - 1)), \
                               4 * tile_quad, width),                                            \
              width % 4 == 0 ? 0 : 4 * tile_quad, width, 0)

/* The next streamed tile is read while this one is in use. */
vec4 next_firsts[(OTHERS * FIRST_QUADS + GROUP - 1) / GROUP];
vec4 next_seconds[(OTHERS * SECOND_QUADS + GROUP - 1) / GROUP], next_known;

void fetch(int step) {
    ivec2 at = streamed_at(step, OTHERS);
    FOR_SHARE(OTHERS, FIRST_QUADS)
        next_firsts[turn] = READ_TILE(first, FIRST, FIRST_WIDTH, at.x, at.y, other_rows);
    FOR_SHARE(OTHERS, SECOND_QUADS)
        next_seconds[turn] = READ_TILE(second, SECOND, SECOND_WIDTH, at.x, at.y, other_rows);
    if (PASS == KEYS) next_known = statistics_of(at, int(thread_index()) % OTHERS);
}

void share_fetched() {
    FOR_SHARE(OTHERS, FIRST_QUADS) firsts[tile_row * FIRST_PITCH + tile_quad] = next_firsts[turn];
    FOR_SHARE(OTHERS, SECOND_QUADS)
        seconds[tile_row * SECOND_PITCH + tile_quad] = next_seconds[turn];
    if (PASS == KEYS && thread_index() < OTHERS) known[thread_index()] = next_known;
}

void share_own() {
    FOR_SHARE(OWN, FIRST_QUADS)
        own_firsts[tile_row * FIRST_PITCH + tile_quad] =
            READ_TILE(own_first, OWN_FIRST, FIRST_WIDTH, own_head, own_start, own_rows);
    if (!PULLS) return;
    FOR_SHARE(OWN, SECOND_QUADS)
        own_seconds[tile_row * SECOND_PITCH + tile_quad] =
            READ_TILE(own_second, OWN_SECOND, SECOND_WIDTH, own_head, own_start, own_rows);
}

#define FOR_ROWS(r) [[unroll]] for (int r = 0; r < ROWS; r++)
#define FOUR_ROWS(tile, pitch, row, quad)                                       \
    mat4(tile[row * pitch + quad], tile[(row + SCORERS) * pitch + quad],        \
         tile[(row + 2 * SCORERS) * pitch + quad], tile[(row + 3 * SCORERS) * pitch + quad])

/* A software device takes far longer to compile the products unrolled than it saves. */
int bound(int count) {
    return UNROLLS ? count : count + min(batches, 0);
}

/* A scorer's four others are SCORERS apart. */
#define MULTIPLY(products, own_tile, tile, quads, pitch)                        \
    for (int quad = 0; quad < bound(quads); quad++) {                           \
        mat4 others = FOUR_ROWS(tile, pitch, scorer, quad);                     \
        FOR_ROWS(r) products[r] += own_tile[(r * TEAMS + team) * pitch + quad] * others; \
    }

#define ACCUMULATE(sums, count, factors, tile, quads, pitch)                              \
    for (int from = 0; from < bound(SCORERS); from++) {                                   \
        [[unroll]] for (int i = 0; i < count; i++) {                                      \
            mat4 others = FOUR_ROWS(tile, pitch, from, min(i * LANES + lane, quads - 1)); \
            FOR_ROWS(r) sums[r * count + i] +=                                            \
                others * factors[(r * TEAMS + team) * PITCH + from];                      \
        }                                                                                 \
    }

void main() {
    if (!find_tile(OWN, OTHERS)) return;
    int lane = int(thread_index() % LANES), team = int(thread_index() / LANES);
    int scorer = min(lane, SCORERS - 1);
    if (steps > 0) fetch(0);
    share_own();

    vec4 tops = vec4(LOWEST), totals = vec4(0), expected = vec4(0);
    if (PASS == QUERIES) {
        FOR_ROWS(r) expected[r] = expected_part(own_start + r * TEAMS + team, lane, LANES);
        expected = sum_across(expected, 1, LANES);
    }
    vec4 mixed[ROWS * MIXED_QUADS], pulled[ROWS * PULLED_QUADS];
    [[unroll]] for (int i = 0; i < ROWS * MIXED_QUADS; i++) mixed[i] = vec4(0);
    [[unroll]] for (int i = 0; i < ROWS * PULLED_QUADS; i++) pulled[i] = vec4(0);

    for (int step = 0; step < steps; step++) {
        share_fetched();
        barrier();
        if (step + 1 < steps) fetch(step + 1);

        vec4 scores[ROWS], effects[ROWS], highs = tops;
        FOR_ROWS(r) scores[r] = effects[r] = vec4(0);
        MULTIPLY(scores, own_firsts, firsts, FIRST_QUADS, FIRST_PITCH)
        if (PULLS) MULTIPLY(effects, own_seconds, seconds, SECOND_QUADS, SECOND_PITCH)
        ivec2 at = streamed_at(step, OTHERS);
        FOR_ROWS(r) {
            int own = own_start + r * TEAMS + team;
            int first = at.y + scorer;
            ivec4 others = ivec4(first, first + SCORERS, first + 2 * SCORERS, first + 3 * SCORERS);
            scores[r] = scores_of(scores[r], own, met_by(own), at.x, others);
            highs[r] = max(highs[r], largest_of(scores[r]));
        }
        if (PASS != KEYS) highs = maximum_across(highs, 1, LANES);
        vec4 decays = exp(tops - highs);
        tops = highs;
        mat4 queries = PASS == KEYS ? transpose(FOUR_ROWS(known, 1, scorer, 0)) : mat4(0);
        FOR_ROWS(r) {
            vec4 shares = PASS == KEYS ? exp(scores[r] - queries[0]) * queries[1]
                                       : exp(scores[r] - tops[r]);
            vec4 surplus = effects[r] - (PASS == KEYS ? queries[2] : vec4(expected[r]));
            if (lane < SCORERS) {
                if (MIXES) weights[(r * TEAMS + team) * PITCH + lane] = shares;
                if (PULLS) slopes[(r * TEAMS + team) * PITCH + lane] = shares * surplus;
                totals[r] = totals[r] * decays[r] + sum_of(shares);
            }
            if (PASS == KEYS) continue;
            [[unroll]] for (int i = 0; i < MIXED_QUADS; i++)
                mixed[r * MIXED_QUADS + i] *= decays[r];
            [[unroll]] for (int i = 0; i < PULLED_QUADS; i++)
                pulled[r * PULLED_QUADS + i] *= decays[r];
        }
        barrier();
        if (MIXES) ACCUMULATE(mixed, MIXED_QUADS, weights, seconds, SECOND_QUADS, SECOND_PITCH)
        if (PULLS) ACCUMULATE(pulled, PULLED_QUADS, slopes, firsts, FIRST_QUADS, FIRST_PITCH)
        barrier();
    }

    if (PASS != KEYS) totals = sum_across(totals, 1, LANES);
    FOR_ROWS(r) {
        int own = own_start + r * TEAMS + team;
        float share = PASS == KEYS ? 1 : share_of(totals[r]);
        if (lane == 0) keep_statistics(own, tops[r], totals[r], expected[r]);
        [[unroll]] for (int i = 0; i < (MIXES ? MIXED_QUADS : 0); i++)
            write_result(MIXED, own, 4 * (i * LANES + lane), mixed[r * MIXED_QUADS + i] * share);
        [[unroll]] for (int i = 0; i < (PULLS ? PULLED_QUADS : 0); i++)
            write_result(PULLED, own, 4 * (i * LANES + lane), pulled[r * PULLED_QUADS + i] * share);
    }
}
