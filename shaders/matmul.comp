#version 450
#extension GL_GOOGLE_include_directive : require
/* Products of strided matrices, whose broadcast leading axes are listed from the innermost. */
#include "common.glsl"
#define OWN_PARAMETERS                                                             \
    int a_row_stride, a_depth_stride, b_column_stride, b_depth_stride, bias_stride; \
    int leading_sizes[6], a_strides[6], b_strides[6];
#include "product.glsl"

layout(constant_id = 8) const int LEADING_RANK = 1;

/* In a and in b. */
ivec2 matrix_offsets(int matrix) {
    ivec2 at = ivec2(a_offset, b_offset);
    EACH(axis, LEADING_RANK) {
        at += matrix % leading_sizes[axis] * ivec2(a_strides[axis], b_strides[axis]);
        matrix /= leading_sizes[axis];
    }
    return at;
}

ivec4 step_at(int k) {
    return ivec4(k, 0, 0, 0);
}

void advance(inout ivec4 step) {
    step.x++;
}

int a_row(int matrix, int row) {
    return matrix_offsets(matrix).x + row * a_row_stride;
}

int a_step(ivec4 step) {
    return step.x * a_depth_stride;
}

ivec4 b_column(int matrix, int column) {
    return ivec4(matrix_offsets(matrix).y + column * b_column_stride, 0, 0, 0);
}

ivec4 b_step(ivec4 step) {
    return ivec4(step.x * b_depth_stride, 0, 0, 0);
}

float b_element(ivec4 sum) {
    return READ(b, sum.x);
}

ivec2 c_row(int matrix, int row) {
    return ivec2((matrix * rows + row) * columns, 0);
}

ivec2 c_column(int column) {
    return ivec2(column, column * bias_stride);
}
