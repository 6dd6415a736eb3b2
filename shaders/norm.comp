#version 450
#extension GL_GOOGLE_include_directive : require
/* Layer and RMS norms, and their gradients. For those a team takes `turns` rows, and each workgroup
 * leaves in `sums` its share of the weight's gradient and then of the bias's, each padded to whole
 * quads. */
#include "common.glsl"
#include "element.glsl"
#define OWN_PARAMETERS int weight_offset, bias_offset, sums_offset, turns, teams; float epsilon;
#include "rows.glsl"

/* cm_norm_variant */
const uint LAYER = 0, RMS = 1, LAYER_GRADIENT = 2, RMS_GRADIENT = 3;
const bool CENTRES = VARIANT == LAYER || VARIANT == LAYER_GRADIENT;
const bool PULLS_BACK = VARIANT >= LAYER_GRADIENT;

/* Zero where there is none. */
layout(constant_id = 5) const uint WEIGHT = 0;
layout(constant_id = 6) const uint BIAS = 0;
const bool HAS_SUMS = PULLS_BACK && WEIGHT != 0;

QUAD_INPUT(4, weight)
QUAD_INPUT(5, bias)
layout(binding = 0) restrict buffer sums_block { vec4 sums[]; };

DEFINE_ACROSS(sum_across, float, PLUS)
DEFINE_ACROSS(sums_across, vec4, PLUS)

vec4 xs[HELD], gs[HELD], weight_sums[HELD], bias_sums[HELD];

void hold(int start, int chunk) {
    FOR_HELD(i) {
        int column = column_of(chunk, i);
        xs[i] = inside_or(read_quad_x(X, x_offset + start, column, size), column, size, 0);
        if (PULLS_BACK)
            gs[i] = inside_or(read_quad_g(G, g_offset + start, column, size), column, size, 0);
    }
}

vec4 weight_at(int column) {
    if (WEIGHT == 0) return vec4(1);
    vec4 weights = read_quad_weight(WEIGHT, weight_offset, column, size);
    return PULLS_BACK ? inside_or(weights, column, size, 0) : weights;
}

void clear_sums() {
    FOR_HELD(i) weight_sums[i] = bias_sums[i] = vec4(0);
}

void leave_sum(int stacked, int column, vec4 own, bool adds) {
    vec4 sum = sums_across(own, lanes, THREADS);
    int quads = size + 3 >> 2;
    int at = (int(group_index()) * (CENTRES ? 2 : 1) + stacked) * quads +
             (sums_offset + column >> 2);
    if (thread_index() < lanes && column < size) sums[at] = adds ? sums[at] + sum : sum;
}

void leave_sums(int chunk, bool adds) {
    FOR_HELD(i) {
        leave_sum(0, column_of(chunk, i), weight_sums[i], adds);
        if (CENTRES) leave_sum(1, column_of(chunk, i), bias_sums[i], adds);
    }
    clear_sums();
}

/* A team past the last row repeats it, for the barriers. */
void normalize_row(int turn) {
    int row = turn * teams + team_index(), start = min(row, rows - 1) * size;
    vec4 sum = vec4(0);
    for (int chunk = CENTRES ? 0 : chunks - 1; chunk < chunks; chunk++) {
        hold(start, chunk);
        FOR_HELD(i) sum += xs[i];
    }
    float mean = CENTRES ? sum_across(sum_of(sum), 1, lanes) / size : 0;

    /* With c = x - mean and h = g * weight, the means of c c, h and h c. */
    vec4 means = vec4(0);
    for (int chunk = chunks - 1; chunk >= 0; chunk--) {
        if (chunk < chunks - 1) hold(start, chunk);
        FOR_HELD(i) {
            vec4 c = inside_or(xs[i] - mean, column_of(chunk, i), size, 0);
            vec4 h = PULLS_BACK ? gs[i] * weight_at(column_of(chunk, i)) : vec4(0);
            means.xyz += vec3(dot(c, c), sum_of(h), dot(h, c));
        }
    }
    means = PULLS_BACK ? sums_across(means, 1, lanes) : vec4(sum_across(means.x, 1, lanes));
    means /= size;
    float scale = inversesqrt(means.x + epsilon);

    for (int chunk = 0; chunk < chunks; chunk++) {
        if (chunk > 0) hold(start, chunk);
        FOR_HELD(i) {
            int column = column_of(chunk, i);
            vec4 normalized = (xs[i] - mean) * scale;
            if (PULLS_BACK) {
                vec4 h = gs[i] * weight_at(column) - (CENTRES ? means.y : 0);
                xs[i] = (h - normalized * (means.z * scale)) * scale;
            } else {
                xs[i] = normalized * weight_at(column);
                if (BIAS != 0) xs[i] += read_quad_bias(BIAS, bias_offset, column, size);
            }
            if (HAS_SUMS && row < rows) {
                weight_sums[i] += gs[i] * normalized;
                bias_sums[i] += gs[i];
            }
        }
        if (row < rows) {
            FOR_HELD(i) write_quad_y(Y, y_offset + start, column_of(chunk, i), size, xs[i]);
        }
        if (HAS_SUMS && (chunks > 1 || turn == turns - 1))
            leave_sums(chunk, chunks > 1 && turn > 0);
    }
}

void main() {
    if (team_index() >= teams) return; /* a whole workgroup, beyond those that were asked for */
    clear_sums();
    for (int turn = 0; turn < (HAS_SUMS ? turns : 1); turn++) normalize_row(turn);
}
