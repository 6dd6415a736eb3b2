#version 450
#extension GL_GOOGLE_include_directive : require
/* Copies between any two layouts, converting the type. */
#include "common.glsl"
#include "element.glsl"
#include "convert.glsl"
#include "gate.glsl"
#include "walk.glsl"

layout(constant_id = 2) const uint FROM = F32;
layout(constant_id = 3) const uint TO = F32;

OUTPUT(1, y)
INPUT(2, x)

void main() {
    if (is_cancelled()) return;
    FOR_EACH_ELEMENT(index) {
        ivec4 at = locate(index);
        store_y(TO, at[0], convert(FROM, TO, load_x(FROM, at[1])));
    }
}
