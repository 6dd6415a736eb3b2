#version 450
#extension GL_GOOGLE_include_directive : require
/* An optimizer's update of up to SLOTS parameters: see src/ops/update.h. Each has whole workgroups,
 * and whole vectors of four, the last of which reaches into its storage's padding. */
#include "common.glsl"
#include "gate.glsl"
#include "integer.glsl"
#include "math.glsl"

const uint SGD = 0, MOMENTUM = 1, ADAM = 2, REPLACE = 3;
const uint SLOTS = 6, TURNS = 2, GROUP_VECTORS = TURNS * GROUP_SIZE;
const uint NESTEROV = 1, RESCALES = 2, IN_PLACE = 4; /* if not, slot 1 takes slot 0's results */
const uint SECOND_WINDOW = 1u << 30, HALVES = 1u << 31;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint METHOD = ADAM;

/* What is close to 1 comes as its distance from 1, or its logarithm, which F32 holds far better.
 * A gradient's place is its first vector in its window, with the two flags. */
layout(push_constant) uniform parameters {
    uint vector_counts[SLOTS], gradient_places[SLOTS], step_places[SLOTS];
    uint rate_at, factor_at, flags;
    float beta1, beta2, rest1, rest2, log_beta1, log_beta2, epsilon, decay, penalty, limit;
};

FLOAT_INPUT(1, rates);
FLOAT_INPUT(2, factors);
FLOAT_INPUT(3, steps);

#define WINDOW(slot, name)                                                             \
    layout(binding = slot) readonly buffer name##_wide { vec4 name##_floats[]; };      \
    layout(binding = slot) readonly buffer name##_narrow { uvec2 name##_halves[]; };
WINDOW(4, first)
WINDOW(5, second)

#define EACH_SLOT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5)
#define DECLARE(n)                                                  \
    layout(binding = 6 + 3 * n) buffer p##n##_block { vec4 p##n[]; }; \
    layout(binding = 7 + 3 * n) buffer m##n##_block { vec4 m##n[]; }; \
    layout(binding = 8 + 3 * n) buffer v##n##_block { vec4 v##n[]; };
EACH_SLOT(DECLARE)

const bool HAS_M = METHOD == MOMENTUM || METHOD == ADAM, HAS_V = METHOD == ADAM;

#define LOAD(n)                 \
    case n:                     \
        p = p##n[i];            \
        if (HAS_M) m = m##n[i]; \
        if (HAS_V) v = v##n[i]; \
        break;
#define STORE(n)                \
    case n:                     \
        p##n[i] = p;            \
        if (HAS_M) m##n[i] = m; \
        if (HAS_V) v##n[i] = v; \
        break;

vec4 gradient_at(uint place, uint i) {
    uint at = (place & (SECOND_WINDOW - 1)) + i;
    bool second = (place & SECOND_WINDOW) != 0;
    if ((place & HALVES) == 0) return second ? second_floats[at] : first_floats[at];
    uvec2 words = second ? second_halves[at] : first_halves[at];
    return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
}

/* NaN stays. */
vec4 clipped(vec4 g) {
    uvec4 size = floatBitsToUint(g) & 0x7fffffffu;
    return mix(clamp(g, -limit, limit), g, greaterThan(size, uvec4(0x7f800000u)));
}

void main() {
    if (is_cancelled()) return;
    uint group = group_index(), slot = SLOTS, count = 0, gradient_place = 0, step_place = 0;
    [[unroll]] for (uint s = 0; s < SLOTS; s++) {
        uint groups = (vector_counts[s] + GROUP_VECTORS - 1) / GROUP_VECTORS;
        if (slot == SLOTS && group < groups) {
            slot = s;
            count = vector_counts[s];
            gradient_place = gradient_places[s];
            step_place = step_places[s];
        }
        if (slot == SLOTS) group -= groups;
    }
    float rate = rates[rate_at], factor = (flags & RESCALES) != 0 ? factors[factor_at] : 1;
    bool skips = factor < 0 && !is_nan(factor);
    float step = steps[step_place];
    float unbias1 = METHOD == ADAM ? -1 / exponential_minus_one(step * log_beta1) : 1;
    float unbias2 = METHOD == ADAM ? -1 / exponential_minus_one(step * log_beta2) : 1;

    uint end = slot == SLOTS ? 0 : min(count, (group + 1) * GROUP_VECTORS);
    for (uint i = group * GROUP_VECTORS + gl_LocalInvocationIndex; i < end; i += GROUP_SIZE) {
        vec4 p = vec4(0), m = p, v = p;
        switch (slot) { EACH_SLOT(LOAD) }
        vec4 g = gradient_at(gradient_place, i);
        if (METHOD == REPLACE) {
            p = g;
        } else if (!skips) {
            g *= factor;
            if (limit > 0) g = clipped(g);
            if (penalty > 0) g += penalty * p;
            if (METHOD == MOMENTUM) {
                m = beta1 * m + g;
                g = (flags & NESTEROV) != 0 ? g + beta1 * m : m;
            } else if (METHOD == ADAM) {
                m = beta1 * m + rest1 * g;
                v = beta2 * v + rest2 * (g * g);
                g = m * unbias1 / (sqrt(v * unbias2) + epsilon) + p * decay;
            }
            p -= rate * g;
        }
        switch ((flags & IN_PLACE) != 0 ? slot : 1) { EACH_SLOT(STORE) }
    }
}
