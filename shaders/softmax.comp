#version 450
#extension GL_GOOGLE_include_directive : require
/* The softmax family. A row's quads are those of x's memory, so the first may start before it. */
#include "common.glsl"
#include "element.glsl"
#include "failure.glsl"
#include "math.glsl"
#define OWN_PARAMETERS int labels_offset, g_stride; uint task;
#include "rows.glsl"

/* cm_softmax_variant */
const uint SOFTMAX = 0, LOG_SOFTMAX = 1, SOFTMAX_GRADIENT = 2, LOG_SOFTMAX_GRADIENT = 3,
           CROSS_ENTROPY = 4, CROSS_ENTROPY_GRADIENT = 5;
const bool PULLS_BACK = VARIANT == SOFTMAX_GRADIENT || VARIANT == LOG_SOFTMAX_GRADIENT;

INPUT(4, labels)

DEFINE_ACROSS(maximum_across, float, max)
DEFINE_ACROSS_BESIDE(sum_across, maximum_across, float, PLUS)

int start, early;
vec4 xs[HELD], gs[HELD];

void hold(int chunk) {
    FOR_HELD(i) {
        int column = column_of(chunk, i) - early;
        xs[i] = read_quad_x(X, x_offset + start, column, size);
        xs[i] = inside_or(xs[i], column, size, PULLS_BACK ? 0 : -INFINITY);
        if (PULLS_BACK)
            gs[i] = inside_or(read_quad_g(G, g_offset + start, column, size), column, size, 0);
    }
}

void main() {
    /* Teams past the last row repeat it, for the barriers. */
    int row = min(team_index(), rows - 1);
    start = row * size;
    early = x_offset + start & 3;
    uvec2 given = VARIANT >= CROSS_ENTROPY ? load_labels(I64, labels_offset + row) : ZERO;
    float scale = VARIANT == CROSS_ENTROPY_GRADIENT ? read_g(G, g_offset + row * g_stride) : 1;

    /* `total` is the sum of exp(x - top). Whatever `max` makes of a NaN, it reaches that. */
    float top = -3.40282347e38, total = 0;
    for (int chunk = 0; chunk < chunks; chunk++) {
        hold(chunk);
        vec4 sums = vec4(0), tops = vec4(top);
        if (PULLS_BACK) {
            FOR_HELD(i) sums += VARIANT == SOFTMAX_GRADIENT ? gs[i] * xs[i] : gs[i];
        } else {
            FOR_HELD(i) tops = max(tops, xs[i]);
            float next = max(max(tops.x, tops.y), max(tops.z, tops.w));
            FOR_HELD(i) sums += exp(xs[i] - next);
            total *= exp(top - next);
            top = next;
        }
        total += sum_of(sums);
    }
    if (!PULLS_BACK) {
        float own = top;
        top = maximum_across(top, 1, lanes);
        total *= exp(own - top);
    }
    total = sum_across(total, 1, lanes);
    if (team_index() >= rows) return;

    int label = VARIANT >= CROSS_ENTROPY ? checked_position(given, size, false, task) : -1;
    float log_total = logarithm(total), share = 1 / total;
    if (VARIANT == CROSS_ENTROPY) {
        if (lane_index() != 0) return;
        precise float loss =
            label < 0 ? 0 : log_total - (read_x(X, x_offset + start + label) - top);
        write_y(Y, y_offset + row, loss);
        return;
    }
    for (int chunk = chunks - 1; chunk >= 0; chunk--) {
        if (chunk < chunks - 1) hold(chunk);
        FOR_HELD(i) {
            int column = column_of(chunk, i) - early;
            precise vec4 shifted = xs[i] - top, logarithms = shifted - log_total;
            vec4 result = VARIANT == SOFTMAX_GRADIENT       ? xs[i] * (gs[i] - total)
                          : VARIANT == LOG_SOFTMAX_GRADIENT ? gs[i] - exp(xs[i]) * total
                          : VARIANT == LOG_SOFTMAX          ? logarithms
                                                            : exp(shifted) * share;
            if (VARIANT == CROSS_ENTROPY_GRADIENT)
                result = scale * (result - vec4(equal(columns_of(column), ivec4(label))));
            write_quad_y(Y, y_offset + start, column, size, result);
        }
    }
}
