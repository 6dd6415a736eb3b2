#version 450
#extension GL_GOOGLE_include_directive : require
/* The softmax family over dense rows. LANES invocations share a row. */
#include "common.glsl"
#include "element.glsl"
#include "failure.glsl"
#include "math.glsl"
#define OWN_PARAMETERS uint task; int classes;
#include "walk.glsl"

/* cm_softmax_variant */
const uint SOFTMAX = 0, LOG_SOFTMAX = 1, CROSS_ENTROPY = 2, CROSS_ENTROPY_GRADIENT = 3;

layout(constant_id = 2) const uint VARIANT = SOFTMAX;
layout(constant_id = 3) const uint LANES = 1;

FLOAT_OUTPUT(1, y);
FLOAT_INPUT(2, x);
INPUT(3, labels)
FLOAT_INPUT(4, upstream);

shared float partial[GROUP_SIZE];

/* The maximum or the sum over the lanes of a row, for each of them. */
float across_lanes(float value, bool maximum) {
    if (LANES == 1) return value;
    uint self = gl_LocalInvocationIndex;
    [[unroll]] for (uint gap = LANES / 2; gap > 0; gap /= 2) {
        partial[self] = value;
        barrier();
        value = maximum ? max(value, partial[self ^ gap]) : value + partial[self ^ gap];
        barrier();
    }
    return value;
}

void main() {
    uint row = invocation_index() / LANES;
    int lane = int(invocation_index() % LANES), lanes = int(LANES);
    /* Invocations past the last row stay for the barriers. */
    int end = row < count ? classes : 0;
    ivec4 at = locate(row);

    /* Whatever `max` makes of a NaN, it reaches the total. */
    float top = -INFINITY, total = 0;
    for (int i = lane; i < end; i += lanes) top = max(top, x[at[1] + i]);
    top = across_lanes(top, true);
    for (int i = lane; i < end; i += lanes) total += exponential(x[at[1] + i] - top);
    total = across_lanes(total, false);
    if (row >= count) return;

    int label = -1;
    if (VARIANT >= CROSS_ENTROPY)
        label = checked_position(load_labels(I64, at[2]), classes, false, task);
    float log_total = logarithm(total);
    if (VARIANT == CROSS_ENTROPY) {
        if (lane != 0) return;
        precise float loss = label < 0 ? 0 : log_total - (x[at[1] + label] - top);
        y[at[0]] = loss;
        return;
    }
    float scale = VARIANT == CROSS_ENTROPY_GRADIENT ? upstream[at[3]] : 1;
    for (int i = lane; i < end; i += lanes) {
        precise float shifted = x[at[1] + i] - top;
        y[at[0] + i] = VARIANT == LOG_SOFTMAX
                           ? shifted - log_total
                           : scale * (exponential(shifted) / total - float(i == label));
    }
}
