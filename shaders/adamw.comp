#version 450
#extension GL_GOOGLE_include_directive : require
/* One AdamW step: see src/ops/adamw.h. The results may be in the inputs' place. */
#include "common.glsl"
#include "gate.glsl"
#include "integer.glsl"
#include "math.glsl"

layout(local_size_x = GROUP_SIZE) in;

/* What is close to 1 comes as its distance from 1, or its logarithm, which F32 holds far better. */
layout(push_constant) uniform parameters {
    int p_at, m_at, v_at, g_at, rate_at, step_at, new_p_at, new_m_at, new_v_at;
    uint count;
    float beta1, beta2, rest1, rest2, log_beta1, log_beta2, epsilon, decay;
};

FLOAT_INPUT(1, p);
FLOAT_INPUT(2, m);
FLOAT_INPUT(3, v);
FLOAT_INPUT(4, g);
FLOAT_INPUT(5, rates);
FLOAT_INPUT(6, steps);
FLOAT_OUTPUT(7, new_p);
FLOAT_OUTPUT(8, new_m);
FLOAT_OUTPUT(9, new_v);

void main() {
    if (is_cancelled()) return;
    float rate = rates[rate_at], step = steps[step_at];
    float unbias1 = -1 / exponential_minus_one(step * log_beta1);
    float unbias2 = -1 / exponential_minus_one(step * log_beta2);
    FOR_EACH_ELEMENT(i) {
        float weight = p[p_at + i], gradient = g[g_at + i];
        float mean = beta1 * m[m_at + i] + rest1 * gradient;
        float square = beta2 * v[v_at + i] + rest2 * (gradient * gradient);
        float change = mean * unbias1 / (sqrt(square * unbias2) + epsilon) + weight * decay;
        new_p[new_p_at + i] = weight - rate * change;
        new_m[new_m_at + i] = mean;
        new_v[new_v_at + i] = square;
    }
}
