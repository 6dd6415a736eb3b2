#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
/* Attention by cooperative matrices, for F16 in aligned runs of eight. A subgroup has TILE own
 * rows, and keeps them and their results as matrices. Which lane holds which element is not
 * specified, so scores go through workgroup memory to lanes that each take a part of one row. */
#include "common.glsl"
#include "element.glsl"
#include "attention.glsl"

layout(constant_id = 9) const int TILE = 16;
layout(constant_id = 10) const int SUBGROUP = 32;
layout(constant_id = 11) const int OTHERS = 32;
layout(constant_id = 12) const int SUBGROUPS = 4;

const int GROUP = SUBGROUPS * SUBGROUP, OWN = SUBGROUPS * TILE, PARTS = SUBGROUP / TILE;
const int FIRST_TILES = (FIRST_WIDTH + TILE - 1) / TILE;
const int SECOND_TILES = (SECOND_WIDTH + TILE - 1) / TILE;
/* Memory is counted in runs of 16 bytes. Rows an odd number apart lie in different banks. */
const int TILE_RUNS = TILE / 8, FIRST_RUNS = FIRST_TILES * TILE_RUNS;
const int SECOND_RUNS = SECOND_TILES * TILE_RUNS, PART_RUNS = OTHERS / 8 / PARTS;
const int FIRST_PITCH = FIRST_RUNS | 1, SECOND_PITCH = SECOND_RUNS | 1;
const int WIDE_PITCH = OTHERS / 4 | 1, PITCH = OTHERS / 8 | 1;

shared uvec4 firsts[OTHERS * FIRST_PITCH], seconds[OTHERS * SECOND_PITCH];
shared vec4 products[OWN * WIDE_PITCH], effects[PULLS ? OWN * WIDE_PITCH : 1];
shared uvec4 weights[MIXES ? OWN * PITCH : 1], slopes[PULLS ? OWN * PITCH : 1];
shared vec4 known[OTHERS];

VIEW(0, readonly, uvec4, own_first_runs)
VIEW(1, readonly, uvec4, own_second_runs)
VIEW(2, readonly, uvec4, first_runs)
VIEW(3, readonly, uvec4, second_runs)

#define LEFT coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseA>
#define RIGHT coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseB>
#define SUMS coopmat<float, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define FOR(i, count) [[unroll]] for (int i = 0; i < (count); i++)

/* ---- Tiles of OTHERS rows come through registers, so that the next is read ahead ---- */

uvec4 next_firsts[(OTHERS * FIRST_RUNS + GROUP - 1) / GROUP];
uvec4 next_seconds[(OTHERS * SECOND_RUNS + GROUP - 1) / GROUP];
vec4 next_known;

#define FOR_SHARE(runs, statement)                              \
    FOR(turn, (OTHERS * runs + GROUP - 1) / GROUP) {            \
        uint index = turn * GROUP + thread_index();             \
        int row = int(index / runs), run = int(index % runs);   \
        if (OTHERS * runs % GROUP == 0 || row < OTHERS) statement; \
    }

/* Rows past the end repeat the last, and have no weight. */
#define FETCH(next, source, operand, runs, width, head, start, end)                          \
    FOR_SHARE(runs, next[turn] = 8 * run < width                                             \
                        ? source[(start_of(operand, head, min(start + row, end - 1)) >> 3) + run] \
                        : uvec4(0))

void fetch(int step) {
    ivec2 at = streamed_at(step, OTHERS);
    FETCH(next_firsts, first_runs, FIRST, FIRST_RUNS, FIRST_WIDTH, at.x, at.y, other_rows)
    FETCH(next_seconds, second_runs, SECOND, SECOND_RUNS, SECOND_WIDTH, at.x, at.y, other_rows)
    if (PASS == KEYS) next_known = statistics_of(at, int(thread_index()) % OTHERS);
}

void fetch_own(int start) {
    FETCH(next_firsts, own_first_runs, OWN_FIRST, FIRST_RUNS, FIRST_WIDTH, own_head, start,
          own_rows)
    if (PULLS)
        FETCH(next_seconds, own_second_runs, OWN_SECOND, SECOND_RUNS, SECOND_WIDTH, own_head, start,
              own_rows)
}

void share_fetched(bool both) {
    FOR_SHARE(FIRST_RUNS, firsts[row * FIRST_PITCH + run] = next_firsts[turn])
    if (both) FOR_SHARE(SECOND_RUNS, seconds[row * SECOND_PITCH + run] = next_seconds[turn])
}

/* ---- Products, for the subgroup whose rows start at `base` in the workgroup's ---- */

#define MULTIPLY(results, owns, tiles, streamed, pitch)                                      \
    FOR(n, OTHERS / TILE) {                                                                  \
        SUMS sums = SUMS(0);                                                                 \
        FOR(k, tiles) {                                                                      \
            RIGHT right;                                                                     \
            coopMatLoad(right, streamed, n * TILE * pitch + k * TILE_RUNS, pitch, BY_COLUMNS); \
            sums = coopMatMulAdd(owns[k], right, sums);                                      \
        }                                                                                    \
        coopMatStore(sums, results, base * WIDE_PITCH + n * TILE / 4, WIDE_PITCH, BY_ROWS);  \
    }

#define ACCUMULATE(sums, tiles, factors, streamed, pitch)                                  \
    FOR(k, OTHERS / TILE) {                                                                \
        LEFT left;                                                                         \
        coopMatLoad(left, factors, base * PITCH + k * TILE_RUNS, PITCH, BY_ROWS);          \
        FOR(n, tiles) {                                                                    \
            RIGHT right;                                                                   \
            coopMatLoad(right, streamed, k * TILE * pitch + n * TILE_RUNS, pitch, BY_ROWS); \
            sums[n] = coopMatMulAdd(left, right, sums[n]);                                 \
        }                                                                                  \
    }

#define WRITE(operand, sums, tiles)                                                        \
    FOR(n, tiles) {                                                                        \
        coopMatStore(sums[n], products, base * WIDE_PITCH, WIDE_PITCH, BY_ROWS);           \
        subgroupBarrier();                                                                 \
        FOR(i, TILE / 4 / PARTS) {                                                         \
            int quad = part * (TILE / 4 / PARTS) + i;                                      \
            write_result(operand, own, n * TILE + 4 * quad, products[place + quad] * share); \
        }                                                                                  \
        subgroupBarrier();                                                                 \
    }

float across_parts(float value, bool maximum) {
    [[unroll]] for (int gap = TILE; gap < SUBGROUP; gap *= 2) {
        float other = subgroupShuffleXor(value, gap);
        value = maximum ? max(value, other) : value + other;
    }
    return value;
}

void main() {
    if (!find_tile(OWN, OTHERS)) return;
    int base = int(gl_SubgroupID) * TILE, part = int(gl_SubgroupInvocationID / TILE);
    int local = base + int(gl_SubgroupInvocationID % TILE), own = own_start + local;
    int place = local * WIDE_PITCH;
    ivec2 met = met_by(own);

    LEFT own_firsts[FIRST_TILES], own_seconds[SECOND_TILES];
    fetch_own(own_start);
    float top = LOWEST, total = 0;
    float expected = PASS == QUERIES ? across_parts(expected_part(own, part, PARTS), false) : 0;
    [[unroll]] for (int done = 0; done < OWN; done += OTHERS) {
        share_fetched(PULLS);
        barrier();
        if (done + OTHERS < OWN)
            fetch_own(own_start + done + OTHERS);
        else if (steps > 0)
            fetch(0);
        int row = base - done;
        if (row >= 0 && row < OTHERS) {
            FOR(k, FIRST_TILES)
                coopMatLoad(own_firsts[k], firsts, row * FIRST_PITCH + k * TILE_RUNS, FIRST_PITCH,
                            BY_ROWS);
            FOR(k, PULLS ? SECOND_TILES : 0)
                coopMatLoad(own_seconds[k], seconds, row * SECOND_PITCH + k * TILE_RUNS,
                            SECOND_PITCH, BY_ROWS);
        }
        barrier();
    }
    SUMS mixed[SECOND_TILES], pulled[FIRST_TILES];
    FOR(n, SECOND_TILES) mixed[n] = SUMS(0);
    FOR(n, FIRST_TILES) pulled[n] = SUMS(0);

    for (int step = 0; step < steps; step++) {
        share_fetched(true);
        if (PASS == KEYS && thread_index() < OTHERS) known[thread_index()] = next_known;
        barrier();
        if (step + 1 < steps) fetch(step + 1);
        MULTIPLY(products, own_firsts, FIRST_TILES, firsts, FIRST_PITCH)
        if (PULLS) MULTIPLY(effects, own_seconds, SECOND_TILES, seconds, SECOND_PITCH)
        subgroupBarrier();

        ivec2 at = streamed_at(step, OTHERS);
        vec4 scores[2 * PART_RUNS];
        float high = top;
        FOR(i, 2 * PART_RUNS) {
            int quad = 2 * PART_RUNS * part + i;
            scores[i] =
                scores_of(products[place + quad], own, met, at.x, columns_of(at.y + 4 * quad));
            high = max(high, largest_of(scores[i]));
        }
        if (PASS != KEYS) high = across_parts(high, true);
        float decay = exp(top - high);
        top = high;
        total *= decay;
        FOR(run, PART_RUNS) {
            uvec2 run_weights[2], run_slopes[2];
            FOR(i, 2) {
                int quad = 2 * (PART_RUNS * part + run) + i;
                mat4 queries = mat4(0);
                if (PASS == KEYS)
                    queries = transpose(mat4(known[4 * quad], known[4 * quad + 1],
                                             known[4 * quad + 2], known[4 * quad + 3]));
                vec4 shares = PASS == KEYS ? exp(scores[2 * run + i] - queries[0]) * queries[1]
                                           : exp(scores[2 * run + i] - top);
                vec4 surplus = PULLS ? effects[place + quad] : vec4(0);
                surplus -= PASS == KEYS ? queries[2] : vec4(expected);
                total += sum_of(shares);
                run_weights[i] = to_halves(shares);
                run_slopes[i] = to_halves(shares * surplus);
            }
            int to = local * PITCH + PART_RUNS * part + run;
            if (MIXES) weights[to] = uvec4(run_weights[0], run_weights[1]);
            if (PULLS) slopes[to] = uvec4(run_slopes[0], run_slopes[1]);
        }
        subgroupBarrier();

        /* Even where all are 1, since lavapipe needs every subgroup to meet the same barriers. */
        if (PASS != KEYS && step > 0) {
            FOR(i, TILE / 4 / PARTS) products[place + part * (TILE / 4 / PARTS) + i] = vec4(decay);
            subgroupBarrier();
            SUMS decays;
            coopMatLoad(decays, products, base * WIDE_PITCH, WIDE_PITCH, BY_ROWS);
            FOR(n, MIXES ? SECOND_TILES : 0) mixed[n] = mixed[n] * decays;
            FOR(n, PULLS ? FIRST_TILES : 0) pulled[n] = pulled[n] * decays;
        }
        if (MIXES) ACCUMULATE(mixed, SECOND_TILES, weights, seconds, SECOND_PITCH)
        if (PULLS) ACCUMULATE(pulled, FIRST_TILES, slopes, firsts, FIRST_PITCH)
        barrier();
    }

    total = across_parts(total, false);
    float share = PASS == KEYS ? 1 : share_of(total);
    if (part == 0) keep_statistics(own, top, total, expected);
    if (MIXES) WRITE(MIXED, mixed, SECOND_TILES)
    if (PULLS) WRITE(PULLED, pulled, FIRST_TILES)
}
