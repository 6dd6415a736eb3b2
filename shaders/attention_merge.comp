#version 450
#extension GL_GOOGLE_include_directive : require
/* Joins the dense F32 results of attention over two halves of the streamed rows. Those that were
 * each divided by a total of their own are weighed by their statistics; the others are added. */
#include "common.glsl"
#include "element.glsl"
#include "quads.glsl"

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint RESULT = F32;
layout(constant_id = 1) const bool WEIGHS = false;
layout(constant_id = 2) const bool KEEPS_STATISTICS = false;

/* Axes are batch, head, row and width. Offsets are by binding. */
layout(push_constant) uniform parameters {
    ivec4 sizes, result_strides, statistics_strides;
    int offsets[6];
    uint count;
};

QUAD_OUTPUT(0, result)
VIEW(1, writeonly, vec4, statistics)
FLOAT_INPUT(2, early);
VIEW(3, readonly, vec4, early_statistics)
FLOAT_INPUT(4, late);
VIEW(5, readonly, vec4, late_statistics)

int place_of(ivec4 digits, ivec4 strides) {
    ivec4 terms = digits * strides;
    return terms.x + terms.y + terms.z + terms.w;
}

void main() {
    FOR_EACH_ELEMENT(index) {
        ivec4 digits = digits_of(index, sizes.yzw);
        vec2 shares = vec2(1);
        if (WEIGHS) {
            int row = int(index) / sizes.w;
            vec4 a = early_statistics[offsets[3] / 4 + row];
            vec4 b = late_statistics[offsets[5] / 4 + row];
            float top = max(a.x, b.x);
            shares = vec2(a.y, b.y) * exp(vec2(a.x, b.x) - top);
            float total = shares.x + shares.y;
            if (total != 0) shares /= total;
            if (KEEPS_STATISTICS && digits.w == 0)
                statistics[offsets[1] + place_of(digits, statistics_strides) >> 2] =
                    vec4(top, total, a.z, 0);
        }
        write_result(RESULT, offsets[0] + place_of(digits, result_strides),
                     shares.x * early[offsets[2] + index] + shares.y * late[offsets[4] + index]);
    }
}
