#version 450
#extension GL_GOOGLE_include_directive : require
/* Each element of y is picked by its index from a line of x. */
#include "common.glsl"
#include "element.glsl"
#include "failure.glsl"
#define OWN_PARAMETERS uint task; int x_size, x_stride;
#include "walk.glsl"

layout(constant_id = 2) const uint TYPE = F32;

OUTPUT(1, y)
INPUT(2, x)
INPUT(3, indices)

void main() {
    FOR_EACH_ELEMENT(index) {
        ivec4 at = locate(index);
        int position = checked_position(load_indices(I64, at[2]), x_size, true, task);
        store_y(TYPE, at[0], position < 0 ? ZERO : load_x(TYPE, at[1] + position * x_stride));
    }
}
