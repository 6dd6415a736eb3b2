#version 450
#extension GL_GOOGLE_include_directive : require
/* One workgroup does all of src/ops/step_controls.h, from the sums that squares.comp left. */
#include "common.glsl"
#include "integer.glsl"
#include "lanes.glsl"
#include "math.glsl"

const uint CONSTANT_RATE = 0, LINEAR_DECAY = 1, COSINE_DECAY = 2, STEP_DECAY = 3;

DEFINE_ACROSS(total_of, float, PLUS)

layout(push_constant) uniform parameters {
    int rate_at, steps_at, scheduled_at, scale_at, streak_at, taken_at;
    int new_rate_at, new_steps_at, new_scheduled_at, new_scale_at, new_streak_at, factor_at, norm_at;
    uint sum_vectors, count, schedule, warmup_steps, decay_steps, growth_interval;
    float clip_norm, decay_factor;
};

layout(binding = 0) readonly buffer sums_block { vec4 sums[]; };
FLOAT_INPUT(1, rates);
FLOAT_INPUT(2, steps);
FLOAT_INPUT(3, scheduled);
FLOAT_INPUT(4, scales);
FLOAT_INPUT(5, streaks);
FLOAT_INPUT(6, taken);
FLOAT_OUTPUT(7, new_rates);
FLOAT_OUTPUT(8, new_steps);
FLOAT_OUTPUT(9, new_scheduled);
FLOAT_OUTPUT(10, new_scales);
FLOAT_OUTPUT(11, new_streaks);
FLOAT_OUTPUT(12, factors);
FLOAT_OUTPUT(13, norms);

float share_of_rate(uint done) {
    if (done < warmup_steps) return float(done + 1) / float(warmup_steps);
    if (schedule == CONSTANT_RATE) return 1;
    uint since = done - warmup_steps;
    if (schedule == STEP_DECAY) return power(decay_factor, float(since / decay_steps));
    float left = float(decay_steps - min(since, decay_steps)) / float(decay_steps);
    float height = sine(left * 1.57079633);
    return (schedule == COSINE_DECAY ? height * height : left) * (1 - decay_factor) + decay_factor;
}

void main() {
    float rate = rates[rate_at], done = scheduled[scheduled_at];
    float scale = scales[scale_at], streak = streaks[streak_at];
    vec4 sum = vec4(0);
    for (uint first = gl_LocalInvocationIndex; first < sum_vectors; first += 4 * GROUP_SIZE) {
        [[unroll]] for (uint j = 0; j < 4; j++) {
            uint i = first + j * GROUP_SIZE;
            sum += mix(vec4(0), sums[min(i, sum_vectors - 1)], bvec4(i < sum_vectors));
        }
    }
    float squares = total_of((sum.x + sum.y) + (sum.z + sum.w), 1, THREADS);
    float norm = is_finite(squares) ? sqrt(squares) : squares;
    bool skips = growth_interval != 0 && !is_finite(squares);
    for (uint i = gl_LocalInvocationIndex; i < count; i += GROUP_SIZE)
        new_steps[new_steps_at + i] = steps[steps_at + i] + (skips ? 0 : taken[taken_at + i]);
    if (gl_LocalInvocationIndex != 0) return;

    float factor = growth_interval != 0 ? 1 / scale : 1;
    if (clip_norm > 0 && (is_nan(norm) || norm + 1e-6 > clip_norm))
        factor *= clip_norm / (norm + 1e-6);
    if (growth_interval != 0) {
        streak = skips ? 0 : streak + 1;
        bool is_due = streak >= float(growth_interval);
        scale = skips ? scale / 2 : is_due && is_finite(2 * scale) ? 2 * scale : scale;
        streak = is_due ? 0 : streak;
    }
    bool counts = !skips && (schedule != CONSTANT_RATE || warmup_steps != 0);
    new_rates[new_rate_at] = rate * share_of_rate(uint(done));
    new_scheduled[new_scheduled_at] = done + float(counts);
    new_scales[new_scale_at] = scale;
    new_streaks[new_streak_at] = streak;
    factors[factor_at] = skips ? -1 : factor;
    norms[norm_at] = norm;
}
