/* For shaders that walk up to four strided operands together: see src/vulkan/kernels/walk.h. */

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const int RANK = 1;

#ifndef OWN_PARAMETERS
#define OWN_PARAMETERS
#endif

/* An ivec4 has a component for each operand. Axes are listed from the innermost. */
layout(push_constant) uniform parameters {
    ivec4 offsets;
    ivec4 strides[4];
    uvec3 sizes; /* the outermost is not needed */
    uint count;
    OWN_PARAMETERS
};

/* Where each operand has the element that is `index`-th in row-major order. */
ivec4 locate(uint index) {
    ivec4 at = offsets;
    [[unroll]] for (int axis = 0; axis < RANK - 1; axis++) {
        uint outer = index / sizes[axis];
        at += int(index - outer * sizes[axis]) * strides[axis];
        index = outer;
    }
    return at + int(index) * strides[RANK - 1];
}
